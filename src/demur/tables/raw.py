"""Texts and images as an encoder takes them: from a column, or from a folder for each class."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from demur.core.errors import DemurError
from demur.tables.binding import Binding
from demur.tables.cells import CellError
from demur.tables.files import File
from demur.tables.formats.frames import frame_table
from demur.tables.picks import VERSION
from demur.tables.table import Batch, Table, Wanted, without_views
from demur.words import counted

Item = str | bytes | Path | None
_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")


def items_of(binding: Binding, batch: Batch, kind: str, folder: Path) -> list[Item]:
    """A batch's texts, or its images. A relative path is sought in `folder`, and then here."""
    column = without_views(batch.columns[binding.roles[kind]])
    with binding.blamed(batch, binding.roles[kind]):
        if kind == "image":
            return [_image(row, cell, folder) for row, cell in enumerate(column.to_pylist())]
        try:
            texts: list[Item] = column.cast(pa.large_string()).to_pylist()
        except pa.ArrowException:
            raise CellError(0, "this is no text. For an embedding, give --feature.") from None
        return texts


def _image(row: int, cell: Any, folder: Path) -> Item:
    if isinstance(cell, dict):  # As Hugging Face's datasets hold an image.
        cell = cell.get("bytes") or cell.get("path") or None
    if isinstance(cell, str):
        path = Path(cell.strip())
        beside = folder / path
        return (beside if os.path.isfile(beside) else path) if cell.strip() else None  # noqa: PTH113
    if cell is None or isinstance(cell, bytes):
        return cell
    raise CellError(row, "--image takes an image file's bytes, or its path.")


def image_table(files: Sequence[File]) -> Table | None:
    """The image files among these as a table, if there are any.

    Its `image` is each one's path. If they lie in folders side by side, `label` is the folder.
    """
    paths = [file.path for file in files if file.path.suffix.lower() in _IMAGE_SUFFIXES]
    if not paths:
        return None
    columns = {"image": [str(path) for path in paths]}
    folders = {path.absolute().parent for path in paths}
    if len(folders) > 1 and len({folder.parent for folder in folders}) == 1:
        columns["label"] = [path.absolute().parent.name for path in paths]
    try:
        table = frame_table(pa.table(columns), {})
    except UnicodeError:
        raise DemurError("The name of an image file is not UTF-8 text. Rename it.") from None
    table.title = "the folder of images"
    if others := len(files) - len(paths):
        endings = ", ".join(_IMAGE_SUFFIXES)
        table.notes.append(f"Passed over {counted(others, 'file')} not ending in {endings}.")
    return table


def as_training_rows(table: Table, roles: Mapping[str, Any]) -> Table:
    """A monitor's export with its `item` and `label` under the names that the call gives them.

    It can then train a head beside the files that trained the last one.
    """
    wanted = {"item": roles["text"], "label": roles["label"]}
    names = {own: n for own, n in wanted.items() if isinstance(n, str) and n not in table.names}
    return _Renamed(table, names) if VERSION in table.names else table


class _Renamed(Table):
    is_supplement = True

    def __init__(self, table: Table, names: Mapping[str, str]) -> None:
        super().__init__(table.title, [names.get(name, name) for name in table.names])
        self._table, self.notes = table, table.notes

    def batches(self, wanted: Wanted) -> Iterator[Batch]:
        return self._table.batches(wanted)
