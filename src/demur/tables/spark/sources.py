"""A DataFrame or files, as parts that tasks work on and whose results merge in a tree."""

import math
import pickle
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cache, reduce
from itertools import chain
from typing import Any, TypeVar

import pyarrow as pa

from demur.core.errors import DemurError
from demur.tables.files import File, open_table
from demur.tables.formats.frames import TITLE, is_spark_frame
from demur.tables.request import Request
from demur.tables.spark.parts import Part, PartitionTable, Piece, partition, tasks_for
from demur.tables.spark.session import check_pandas, explained_failures, is_connect
from demur.tables.table import Batch
from demur.words import printable, quoted

Result = TypeVar("Result")
# A task opens its part itself, so that it can catch what opening refuses.
Work = Callable[[int, Callable[[], Part]], Result]
_Batches = Iterator[pa.RecordBatch]
_Task = Callable[[int, _Batches], _Batches]

_BRANCHES = 8
_NOT_PARQUET = re.compile(r"\.(csv|tsv|txt|jsonl?|ndjson|xlsx?|ods)(\.\w+)?/?$", re.IGNORECASE)
_FOLDER_TYPES = "spark.sql.sources.partitionColumnTypeInference.enabled"


class SparkSource(ABC):
    """Rows that Spark reads. `header` names the columns, and `title` is what messages call them."""

    header: PartitionTable
    title: str

    def fold(
        self,
        positions: Sequence[int],
        work: Work[Result],
        merge: Callable[[Result, Result], Result],
        nothing: Result,
    ) -> Result:
        """The merged results of work that reads these columns."""
        self._start()
        with explained_failures():
            results = self._results(positions, work)
            if isinstance(results, Iterator):
                return reduce(merge, results, nothing)
            depth = math.ceil(math.log(max(results.getNumPartitions(), 2), _BRANCHES))
            merged: Result = results.treeAggregate(nothing, merge, merge, depth)
        return merged

    def _start(self) -> None:  # noqa: B027
        """Makes sure that Spark is running."""

    @abstractmethod
    def _results(self, positions: Sequence[int], work: Work[Any]) -> Any:
        """An RDD of each part's result; or on Spark Connect, which has none, an iterator."""


class FrameSource(SparkSource):
    """A DataFrame, of which each partition is a part."""

    def __init__(self, frame: Any) -> None:
        if frame.isStreaming:
            raise DemurError("A streaming DataFrame has no end. Call demur inside foreachBatch.")
        check_pandas()
        self.header, self.title = PartitionTable(TITLE, frame.columns), TITLE
        # Spark parses dots and backticks in a name, and cannot choose between equal names.
        self._frame = frame.toDF(*(f"c{at}" for at in range(len(frame.columns))))

    def extended(
        self,
        positions: Sequence[int],
        work: Callable[[Part], Iterator[tuple[Batch, Sequence[pa.Array]]]],
        added: pa.Schema,
        names: Sequence[str],
    ) -> Any:
        """A lazy DataFrame of the rows that the work gives back, with the columns that it adds.

        The work reads the columns at `positions`. `names` are for all the columns.
        """
        from pyspark.sql.pandas.types import from_arrow_type
        from pyspark.sql.types import StructField, StructType

        own, frame = self.header.names, self._frame
        # A vector is read as a list, so it travels a second time, as it is, after the others.
        vectors = [at for at in positions if self._is_vector(at)]
        sent = [self._column(at) if at in vectors else frame[at] for at in range(len(own))]
        sent += [frame[at] for at in vectors]
        kept = [len(own) + vectors.index(at) if at in vectors else at for at in range(len(own))]
        new = [StructField(f"a{at}", from_arrow_type(kind)) for at, kind in enumerate(added.types)]
        schema = StructType([*frame.schema.fields, *new])
        plain, unnamed = schema.names, [""] * len(vectors)

        def task(number: int, rows: _Batches) -> _Batches:
            part = partition(number, [*own, *unnamed], range(len(kept) + len(unnamed)), rows)
            for batch, results in work(part):
                yield pa.record_batch([*(batch.columns[at] for at in kept), *results], plain)

        with explained_failures():
            return self._mapped(sent, task, schema).toDF(*names)

    def _results(self, positions: Sequence[int], work: Work[Any]) -> Any:
        names = self.header.names

        def task(number: int, rows: _Batches) -> _Batches:
            result = work(number, lambda: partition(number, names, positions, rows))
            # A refusal leaves rows unread, and pyspark ends a worker that has any.
            for _ in rows:
                pass
            yield pa.record_batch({"result": pa.array([pickle.dumps(result)], pa.binary())})

        results = self._mapped([self._column(at) for at in positions], task, "result binary")
        if is_connect(results):
            return (pickle.loads(row[0]) for row in results.toLocalIterator())
        return results.rdd.map(lambda row: pickle.loads(row[0]))

    def _mapped(self, columns: Sequence[Any], task: _Task, schema: Any) -> Any:
        """A DataFrame of what the task gives for each partition's number and rows, if it has any.

        The number travels as a last column, because after a coalesce Spark's task runs several.
        """
        from pyspark.sql.functions import spark_partition_id

        def numbered(batches: _Batches) -> _Batches:
            first = next((batch for batch in batches if batch.num_rows), None)
            if first is not None:
                yield from task(first["partition"][0].as_py(), chain([first], batches))

        named = (column.alias(f"s{at}") for at, column in enumerate(columns))
        frame = self._frame.select(*named, spark_partition_id().alias("partition"))
        return frame.mapInArrow(numbered, schema)

    def _is_vector(self, position: int) -> bool:
        return type(self._frame.schema[position].dataType).__name__ == "VectorUDT"

    def _column(self, position: int) -> Any:
        """The column, as lists where it holds Spark ML's vectors."""
        column = self._frame[position]
        if not self._is_vector(position):
            return column
        from pyspark.ml.functions import vector_to_array
        from pyspark.sql.functions import when

        return when(column.isNotNull(), vector_to_array(column))


class FileSource(SparkSource):
    """Files that every executor opens with demur's own readers, never with Spark's."""

    def __init__(self, files: Sequence[File], request: Request, start: Callable[[], Any]) -> None:
        self._hints, self._options = request.columns.hints, request.options
        first = open_table(files[0], self._hints, self._options)
        self.header = PartitionTable(first.title, first.names)
        self.title = first.title if len(files) == 1 else "the files"
        self._tasks, self._session = tasks_for(files), cache(start)

    def _start(self) -> None:
        if is_connect(self._session()):
            raise DemurError(
                "Spark Connect cannot run demur's own file readers. Give Parquet by an address "
                "such as s3a:// or file://, or pass a DataFrame."
            )

    def _results(self, positions: Sequence[int], work: Work[Any]) -> Any:
        hints, options = self._hints, self._options

        def task(numbered: tuple[int, list[Piece]]) -> Any:
            number, pieces = numbered
            title = pieces[0].file.title + (" or the files after it" if pieces[1:] else "")
            tables = (piece.opened(hints, options) for piece in pieces)
            return work(number, lambda: Part(number, title, list(tables)))

        tasks = list(enumerate(self._tasks))
        return self._session().sparkContext.parallelize(tasks, len(tasks)).map(task)


def spark_source(
    data: Any,
    files: Sequence[File],
    addresses: Sequence[str],
    request: Request,
    start: Callable[[], Any],
) -> SparkSource:
    """The local files, or else the addresses, or else the DataFrame. `start` gives a session."""
    if not (is_spark_frame(data) or files or addresses):
        raise DemurError(
            "--engine spark takes paths or a Spark DataFrame. These rows are already on this "
            "machine, so drop it."
        )
    if request.columns.arrays:
        raise DemurError(
            f"On Spark, {quoted(next(iter(request.columns.arrays)))} must be a column's name, "
            "not an array. Add it to the rows as a column."
        )
    if files and addresses:
        raise DemurError(
            f"{files[0].title} and {printable(addresses[0])} are read in different ways. Tally "
            "each, then give the tallies together."
        )
    if files:
        return FileSource(files, request, start)
    if addresses:
        _check_addresses(addresses)
        return FrameSource(_parquet_at(addresses, start()))
    return FrameSource(data)


def _check_addresses(addresses: Sequence[str]) -> None:
    for place, address in enumerate(addresses):
        if _NOT_PARQUET.search(address):
            raise DemurError(
                f"Only Parquet is read from an address such as {printable(address)}, because "
                "Spark's text readers guess types and mend bad rows silently. Give a path that "
                "every executor sees, or read it as text yourself and pass the DataFrame."
            )
        if address in addresses[:place]:
            raise DemurError(
                f"{printable(address)} is given twice, so its rows would count double."
            )


def _parquet_at(addresses: Sequence[str], session: Any) -> Any:
    """A DataFrame of every file's columns, in which a folder region=01 stays 01, not 1."""
    before = session.conf.get(_FOLDER_TYPES)
    session.conf.set(_FOLDER_TYPES, "false")
    try:
        with explained_failures():
            strict = {"ignoreCorruptFiles": False, "ignoreMissingFiles": False}
            return session.read.options(mergeSchema=True, **strict).parquet(*addresses)
    finally:
        session.conf.set(_FOLDER_TYPES, before)
