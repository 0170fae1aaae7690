"""The rows of `train` and `explain` as features, through an encoder if they are raw."""

import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from demur.api.source import Source
from demur.core.errors import DemurError
from demur.evidential.encoders import Encoder, Kind
from demur.evidential.encoding import encode
from demur.evidential.feature_cache import FeatureCache
from demur.report.progress import encoding_progress
from demur.tables.features import FeatureBatch, FeatureReader
from demur.tables.raw import image_table, items_of
from demur.tables.request import Request
from demur.tables.table import Table
from demur.words import counted, printable


def raw_kind(feature: Any, text: Any, image: Any) -> Kind | None:
    """What is to be encoded: with no features, the images or else the texts."""
    if feature is not None and image is not None:
        raise DemurError("--image is encoded into features, so give it or --feature, not both.")
    if feature is not None:
        return None
    return "image" if image is not None else "text" if text is not None else None


def with_folder(data: Any, image: Any) -> tuple[Any, Any]:
    """The data and `image`, where that may be a folder in place of the data, or a list of paths."""
    if data is None and isinstance(image, str | os.PathLike):
        return image, None
    if isinstance(image, list | tuple):
        image = [os.fspath(each) if isinstance(each, os.PathLike) else each for each in image]
    return data, image


def folder_of_images(source: Source, image: Any) -> Table | None:
    """The source's image files as a table, unless `image` names a column."""
    return image_table(source.files) if image is None else None


class EncodedReader(FeatureReader):
    """Gives each batch its features. A row that cannot be read has NaN, and `notes` tell of it."""

    def __init__(
        self, source: Source, tables: list[Table], request: Request, encoder: Encoder, *, bar: bool
    ) -> None:
        super().__init__(tables, request)
        self._encoder, self._cache, self._has_bar = encoder, FeatureCache(encoder.key), bar
        folders = [file.path.parent for file in source.files]
        self._folders = dict(zip(map(id, tables), folders, strict=False))
        self._cut, self.unread, self.first_fault = 0, 0, ""

    def batches(self, *, whole: bool = False) -> Iterator[FeatureBatch]:
        kind = self._encoder.kind
        with encoding_progress(self._has_bar) as (expect, advance):
            for each in super().batches(whole=whole):
                binding, batch = each.binding, each.batch
                items = items_of(binding, batch, kind, self._folders.get(id(binding.table), Path()))
                if each.used is not None:
                    items = [
                        item if use else None for item, use in zip(items, each.used, strict=True)
                    ]
                expect(batch.size)
                features, faults = encode(self._encoder, items, self._cache, advance)
                bad = sorted(row for row in faults if each.used is None or each.used[row])
                if bad and not self.unread:
                    item, place = items[bad[0]], binding.table.origin(batch, bad[0], None)
                    file = f" ({printable(str(item))})" if isinstance(item, Path) else ""
                    self.first_fault = f"{place}{file}: {faults[bad[0]]}"
                if bad and self.request.strict:
                    raise DemurError(f"In {self.first_fault}. Mend that row, or drop --strict.")
                self.unread += len(bad)
                self._cut += sum(isinstance(x, str) and self._encoder.is_cut(x) for x in items)
                names = each.names
                if "text" not in names:
                    names = {
                        **names,
                        "text": [str(x) if isinstance(x, Path) else "" for x in items],
                    }
                yield replace(each, matrices={**each.matrices, "feature": features}, names=names)
        if self.unread == self.rows.used > 1:
            raise DemurError(f"No {kind} can be read. In {self.first_fault}. Check --{kind}.")

    def _findings(self) -> list[str]:
        notes = [*super()._findings(), *self._cache.notes]
        if self._cut:
            notes.append(
                f"The encoder reads {self._encoder.most_tokens} tokens, so it missed the end of "
                f"{counted(self._cut, 'text')}."
            )
        return notes
