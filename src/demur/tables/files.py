"""Finds the files that a user's paths stand for, and opens each as its content tells."""

import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from demur.core.errors import DemurError
from demur.saved import TALLY_HEADER
from demur.saved.atomic import PathLike
from demur.saved.databases import SQLITE_HEADER, check_no_database, is_held
from demur.tables.formats.header import Hints, name_key
from demur.tables.formats.unread import check_format_is_read, check_no_lake
from demur.tables.table import ReadOptions, Table
from demur.tables.widened import Partitioned
from demur.words import printable

_OWN_JSON = re.compile(rb'\s*\{\s*"format":\s*"demur\.')
_JSON = re.compile(rb"\s*(\{|\[(\s*\{|[\r\n]))")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_ZIP, _OLD_EXCEL, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
_ARROW_FILE, _ARROW_STREAM, _NUMPY = b"ARROW1", b"\xff\xff\xff\xff", b"\x93NUMPY"


@dataclass(frozen=True)
class File:
    """An input file.

    `title` is what messages call it. `partition` holds the `name=value` folders above it.
    """

    path: Path
    title: str
    partition: Mapping[str, str] = field(default_factory=dict)

    def start(self, size: int = 64) -> bytes:
        """The first bytes, which tell what kind of file it is."""
        try:
            if is_held(self.path):
                return SQLITE_HEADER[:size]
            with self.path.open("rb") as file:
                return file.read(size)
        except OSError as error:
            raise DemurError(f"{self.title} cannot be read: {error.strerror}.") from None

    @property
    def is_database(self) -> bool:
        return self.start().startswith(SQLITE_HEADER)

    @property
    def is_head(self) -> bool:
        """Whether it is a safetensors file, which opens with an eight-byte length and JSON."""
        return self.start()[5:9] == b"\0\0\0{" or self.path.suffix == ".safetensors"

    @property
    def is_workbook(self) -> bool:
        start = self.start()
        return start.startswith(_OLD_EXCEL) or (start.startswith(_ZIP) and not self._is_zipped_text)

    @property
    def _is_zipped_text(self) -> bool:
        from demur.tables.formats.streams import lone_member

        is_named_workbook = self.path.suffix.lower() in (".xlsx", ".xlsm", ".xlsb", ".ods")
        return not is_named_workbook and lone_member(self.path) is not None

    @property
    def is_array(self) -> bool:
        return self.start().startswith(_NUMPY)

    @property
    def is_tally(self) -> bool:
        # The name of an archive's first member starts at byte 30, so a cut-off file shows it too.
        start = self.start()
        return start.startswith(_ZIP) and start[30:].startswith(TALLY_HEADER.encode())


def find_files(paths: Iterable[PathLike], cleanup: ExitStack) -> list[File]:
    """Expands folders and globs, and copies pipes to disk so that they can be read twice."""
    files = [file for path in paths for file in _expand(os.fspath(path), cleanup)]
    seen: set[Path] = set()
    for file in files:
        if (real := file.path.resolve()) in seen:
            raise DemurError(f"{file.title} is given twice, so its rows would count double.")
        seen.add(real)
    return files


def existing_files(name: PathLike) -> list[Path]:
    """The files that a path, a folder or a glob stands for."""
    text = os.fspath(name)
    matches = [text] if os.path.exists(text) else sorted(glob.glob(text, recursive=True))  # noqa: PTH110, PTH207
    found = (_folder(path) if path.is_dir() else [path] for path in map(Path, matches))
    return list(dict.fromkeys(path for paths in found for path in paths if path.is_file()))


def open_table(file: File, hints: Hints, options: ReadOptions) -> Table:
    """The file as a table, with a note for each option that its format has no use for."""
    table, kind, taken = _opened(file, hints, options)
    for name in ("separator", "encoding", "sheet", "no_header"):
        if getattr(options, name) not in (None, False) and name not in taken:
            table.notes.append(f"--{name.replace('_', '-')} had no effect on {kind}.")
    stored = set(map(name_key, table.names)) if file.partition else set()
    if lacking := {n: value for n, value in file.partition.items() if name_key(n) not in stored}:
        return Partitioned(table, lacking)
    return table


def _opened(file: File, hints: Hints, options: ReadOptions) -> tuple[Table, str, list[str]]:
    """The table, its format and the options that it takes. A format is imported only if needed."""
    start = file.start()
    if start.startswith(SQLITE_HEADER):
        raise DemurError(
            f"{file.title} is a database, not a table. Export its rows as CSV or Parquet; for a "
            "monitor's state, use demur export, or give it alone to demur audit or demur show."
        )
    if start.startswith(_PARQUET) or file.path.suffix.lower() in (".parquet", ".pq"):
        from demur.tables.formats.parquet import ParquetTable

        return ParquetTable(file.path, file.title, file.partition), "Parquet", []
    check_format_is_read(file.path, file.title, file.start(2**12))
    if start.startswith((_ARROW_FILE, _ARROW_STREAM, _NUMPY)):
        from demur.tables.formats.arrays import ArrowTable, numpy_table

        if file.is_array:
            return numpy_table(file.path, file.title), "an array", []
        return ArrowTable(file.path, file.title, is_stream=start[:4] == _ARROW_STREAM), "Arrow", []
    hints = replace(hints, has_header=not options.no_header)
    if file.is_workbook:
        from demur.tables.formats.excel import ExcelTable

        sheet = ExcelTable(file.path, file.title, hints, options.sheet)
        return sheet, "a workbook", ["sheet", "no_header"]

    from demur.tables.formats.streams import TextFile

    text = TextFile(file.path, file.title, options.encoding)
    first_block = text.start()
    if _OWN_JSON.match(first_block):
        raise DemurError(
            f"{file.title} is a result that demur wrote, not rows. Open it with demur show."
        )
    if _JSON.match(first_block):
        from demur.tables.formats.jsonlines import JsonLinesTable

        return JsonLinesTable(text), "JSON", ["encoding"]
    from demur.tables.formats.delimited import DelimitedTable

    taken = ["separator", "encoding", "no_header"]
    return DelimitedTable(text, hints, options.separator), "CSV", taken


def _expand(name: str, cleanup: ExitStack) -> list[File]:
    if name == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise DemurError("'-' reads standard input, but nothing is piped in. Give a file.")
        return [_copied(sys.stdin.buffer, "standard input", cleanup)]
    path, title = Path(name), printable(name)
    try:
        if path.exists() and not (path.is_file() or path.is_dir()):
            with path.open("rb") as pipe:
                return [_copied(pipe, title, cleanup)]
        found = existing_files(name)
    except (OSError, ValueError) as error:
        raise DemurError(f"{title} cannot be read: {getattr(error, 'strerror', error)}.") from None
    if not found:
        lack = "holds no files" if path.is_dir() else "does not exist"
        raise DemurError(f"{title} {lack}. Check the name and the current folder.")
    check_no_lake(found)
    return [File(path, printable(str(path)), _partition(path)) for path in found]


def _folder(folder: Path) -> list[Path]:
    """The files under a folder, less the bookkeeping that starts with a dot or underscore."""
    return [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]


def _partition(path: Path) -> dict[str, str]:
    pairs = (unquote(part).partition("=") for part in path.parent.parts if "=" in part)
    return {name: "" if value == _NULL_PARTITION else value for name, _, value in pairs}


def _copied(stream: IO[bytes], title: str, cleanup: ExitStack) -> File:
    path = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="demur-"))) / "input"
    with path.open("wb") as copy:
        shutil.copyfileobj(stream, copy)
    return File(path, title)


def check_outputs(outputs: Iterable[PathLike | None], inputs: Iterable[PathLike]) -> None:
    """Refuses an output that has nowhere to go, or would destroy an input, output or database."""
    paths = [Path(output) for output in outputs if output is not None]
    sources = [path for name in inputs for path in existing_files(name)] if paths else []
    for place, path in enumerate(paths):
        title = printable(str(path))
        if os.path.isdir(path) or not os.path.isdir(path.parent):  # noqa: PTH112
            raise DemurError(f"{title} cannot be written: name a file in a folder that exists.")
        is_input = os.path.isfile(path) and any(map(path.samefile, sources))  # noqa: PTH113
        if is_input or path.resolve() in map(Path.resolve, paths[:place]):
            raise DemurError(
                f"{title} is also {'an input' if is_input else 'another output'}, and writing "
                "there would destroy it. Choose another name."
            )
        # One that cannot be looked at is refused when it is written.
        with suppress(OSError):
            check_no_database(path)
