"""Applying a policy on Spark's executors: to a DataFrame, or from files to a folder of parts."""

import secrets
import shutil
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import add
from pathlib import Path
from typing import Any

import pyarrow as pa

from demur.core.errors import DemurError
from demur.core.rows import FILTERED
from demur.policy.apply import Application
from demur.policy.decisions import Written, added_columns, summarised, write
from demur.policy.policy import FittedPolicy
from demur.saved.atomic import PathLike
from demur.tables.extend import Extender
from demur.tables.formats.frames import is_spark_frame
from demur.tables.read import Reader
from demur.tables.spark.engine import is_address
from demur.tables.spark.parts import Part
from demur.tables.spark.reading import SparkReader
from demur.tables.spark.session import explained_failures
from demur.tables.spark.sources import FrameSource
from demur.tables.table import Batch
from demur.words import printable

# Each part has this many positions to itself, so no two rows share a draw.
_POSITIONS_PER_PART = 2**40


@dataclass(frozen=True)
class _Applier:
    """Applies the policy to one part. The seed is settled once, so a rerun draws the same."""

    policy: FittedPolicy
    seed: int

    def application(self, reader: Reader, number: int) -> Application:
        application = Application(self.policy, reader, self.seed, from_files=False)
        application.first_position = number * _POSITIONS_PER_PART
        return application


def check_destination(data: Any, out: PathLike | None, *, from_local_files: bool) -> None:
    if out is None:
        if not is_spark_frame(data):
            raise DemurError(
                "With --engine spark the results stay off this machine, so they need --out. "
                "Give a Spark DataFrame to get one back."
            )
        return
    title, is_remote = printable(str(out)), is_address(out)
    if out == "-":
        raise DemurError("Spark's executors cannot print their rows. Give --out a folder's name.")
    if from_local_files and is_remote:
        raise DemurError(f"To write to {title}, name the rows by an address too, such as file://.")
    if not from_local_files and Path(out).suffix.lower() not in (".parquet", ".pq"):
        raise DemurError(
            "Rows that Spark reads are written as Parquet, so end --out in .parquet. For another "
            "format, apply the policy to a DataFrame and use its .write."
        )
    if not is_remote and (Path(out).exists() or not Path(out).parent.is_dir()):
        raise DemurError(
            f"On Spark, {title} is made as a folder of parts, and nothing is replaced. Give a "
            "new name, in a folder that exists."
        )


def apply_on_spark(
    whole: Application, out: PathLike | None, *, raw_text: bool
) -> tuple[Any | Written, list[str]]:
    """Applies a policy. Gives a DataFrame or the summary of `out`, and notes on the columns."""
    reader, applier = whole.reader, _Applier(whole.policy, whole.seed)
    assert isinstance(reader, SparkReader)
    header, empty = reader.source.header, whole.empty_step()
    added = added_columns(whole.policy, empty)
    extender = Extender([header], list(added))
    if not isinstance(reader.source, FrameSource):
        assert out is not None
        whole.counts += _write_parts(reader, applier, Path(out), raw_text)
        return summarised(whole), extender.notes

    def check(own: Reader, number: int) -> Counter[str]:
        application = applier.application(own, number)
        for _ in application.steps(whole=False):
            pass
        return application.counts

    def extend(part: Part) -> Iterator[tuple[Batch, Sequence[pa.Array]]]:
        for step in applier.application(recipe.reader(part), part.number).steps(whole=True):
            yield step.batch, list(added_columns(applier.policy, step).values())

    # The result is lazy, so without this pass bad input would surface later, in a Java trace.
    whole.counts += reader.fold(check, add) or Counter()
    recipe = reader.recipe
    names = [column.name for column in extender.columns(header, empty.batch, added)]
    schema = pa.schema({name: values.type for name, values in added.items()})
    binding = reader.bindings[0]
    frame = reader.source.extended(binding.table.stored(binding.positions), extend, schema, names)
    if out is None:
        return frame, extender.notes
    with explained_failures():
        frame.write.parquet(str(out) if is_address(out) else f"file://{Path(out).absolute()}")
    return summarised(whole), extender.notes


def _write_parts(reader: SparkReader, applier: _Applier, out: Path, raw_text: bool) -> Counter[str]:
    """Writes a file for each part. The folder takes its name only once every part is whole."""
    draft = out.absolute().with_name(f".{out.name[:100]}.{secrets.token_hex(4)}.part")
    zipped = ".gz" if out.suffix.lower() == ".gz" else ""
    suffix = (Path(out.stem if zipped else out.name).suffix or ".csv") + zipped

    def path_of(number: int) -> Path:
        return draft / f"part-{number:06}{suffix}"

    def work(own: Reader, number: int) -> Counter[str]:
        application = applier.application(own, number)
        write(application, path_of(number), raw_text=raw_text)
        # A part with no rows has no types either, and would clash with the others.
        if own.rows.read == own.rows.left_out.get(FILTERED, 0):
            path_of(number).unlink()
        return application.counts

    try:
        draft.mkdir()
        counts = reader.fold(work, add) or Counter()
        # An executor that was lost leaves its own draft behind.
        for unfinished in draft.glob(".*"):
            unfinished.unlink()
        if not any(draft.iterdir()):
            header = reader.recipe.reader(Part(0, "", []))
            write(applier.application(header, 0), path_of(0), raw_text=raw_text)
        draft.rename(out)
    except OSError as error:
        raise DemurError(f"{printable(str(out))} cannot be written: {error.strerror}.") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return counts
