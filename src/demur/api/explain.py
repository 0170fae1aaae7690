"""A trained head as users hold it: it prints, saves and explains."""

import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from demur.api.encoded import EncodedReader, folder_of_images, raw_kind, with_folder
from demur.api.explained_rows import ExplainedRows, Highlights
from demur.api.source import open_source, warn_of
from demur.core.errors import DemurError
from demur.core.rows import Rows
from demur.evidential import trained
from demur.evidential.encoders import Encoder
from demur.evidential.explain import ACTIONS, Explanations, explain
from demur.evidential.file import FORMAT, save_head
from demur.options import whole_number
from demur.report.showing import Printed
from demur.saved.atomic import PathLike
from demur.tables.columns import Columns
from demur.tables.features import FeatureReader, feature_columns
from demur.tables.request import ColumnKeywords, Request, read_options
from demur.tables.roles import ROLES
from demur.tables.table import Table
from demur.tables.writers import row_writer
from demur.words import counted, quoted

# As `out`: neither write the explanations nor hold them, since they grow with the rows.
SUMMARY_ONLY: Any = object()
# Loading an encoder takes seconds, so each head keeps its own, by the name that it was given.
_ENCODERS: WeakKeyDictionary[trained.Trained, dict[str | None, Encoder]] = WeakKeyDictionary()


@dataclass(frozen=True)
class Summary:
    """How many rows got each reason, and how many of them the head was `trained` on."""

    rows: Rows
    reasons: dict[str, int]
    trained: int = 0

    def to_dict(self) -> dict[str, Any]:
        counts = {"reasons": self.reasons, "trained": self.trained}
        return {"format": "demur.explain/1", "rows": self.rows.to_dict(), **counts}


class Head(trained.Trained, Printed):
    """A network with its calibration, its reasons' thresholds and any training rows."""

    _subject = "head"

    def explain(
        self,
        data: Any = None,
        *,
        feature: Any = None,
        early: Any = None,
        text: Any = None,
        image: Any = None,
        encoder: PathLike | None = None,
        where: Any = None,
        top: int | None = None,
        device: str = "auto",
        separator: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        no_header: bool = False,
        progress: bool = False,
        raw_text: bool = False,
        html: PathLike | None = None,
        out: PathLike | None = None,
    ) -> Any:
        """`Explanations` for new rows; or with `out`, a `Summary` of those streamed to that file.

        The head remembers its columns and its encoder, of which `encoder` may name a copy. `html`
        is a page of the cases most worth a look. `top` keeps only that many rows in `out`:
        doubtful ones that are unlike each other, whose labels will teach the next head most.
        """
        data, image = with_folder(data, image)
        roles = {name: value for name, value in locals().items() if name in ROLES}
        path = None if out is SUMMARY_ONLY else out
        if top is not None and path is None:
            raise DemurError("--top chooses the rows of --out. Give --out too.")
        top = None if top is None else whole_number("--top", top, least=1, most=10**7)
        self.network.to(device := chosen_device(device))
        reading = read_options(separator, decimal, encoding, sheet, no_header)
        kind = _encoded_kind(self, feature, text, image, encoder)

        parts, reasons, cases, table = [], Counter(dict.fromkeys(ACTIONS, 0)), Highlights(), None
        with open_source(data, outputs=[html], rows_out=path, progress=progress) as source:
            folder = folder_of_images(source, image) if kind == "image" else None
            if kind is not None and roles[kind] is None:
                own = None if folder else self.settings.columns.get(kind)
                roles[kind] = own[0] if own else kind
            given = ColumnKeywords(roles, where, has_data=data is not None)
            request = Request(_columns(self, given, feature, early, kind), reading)
            tables = source.tables(request) if folder is None else [folder]
            request = _with_text(self, request, tables[0])
            reader, seen = FeatureReader(tables, request, source.on_progress), 0
            if kind is not None:
                model = encoder_of(self, encoder).to(device)
                reader = EncodedReader(source, tables, request, model, bar=progress)
            if path is not None:
                writer = source.cleanup.enter_context(row_writer(path, raw_text=raw_text))
                table = ExplainedRows(self, tables, writer, top)
            for batch in reader.batches(whole=table is not None):
                found = explain(self, batch.matrices)
                reasons.update(found.rows.reason.tolist())
                seen += int(found.rows.trained.sum())
                if out is None:
                    parts.append(found.rows)
                if html is not None:
                    cases.add(batch, found)
                if table is not None:
                    table.add(batch, found)
            if table is not None:
                table.finish()
            if html is not None:
                cases.save(html, reasons, seen, self.settings)
        warn_of([*_doubts(reader, seen, top), *reader.notes, *(table.notes if table else ())])
        if out is None:
            return Explanations.joined(parts)
        return Summary(reader.rows, dict(reasons), seen)

    def save(self, path: PathLike) -> None:
        """Writes a safetensors file. Unless `no_examples`, it holds the training rows too."""
        save_head(self, path)

    def to_dict(self) -> dict[str, Any]:
        """The settings and the validation figures, without the weights."""
        return {"format": FORMAT, **self.settings.model_dump(mode="json")}


def encoder_of(head: trained.Trained, copy: PathLike | None) -> Encoder:
    """The head's encoder, loaded once, from the `copy` if one is named."""
    assert head.settings.encoder is not None
    name, loaded = None if copy is None else os.fspath(copy), _ENCODERS.setdefault(head, {})
    if name not in loaded:
        loaded[name] = Encoder.recorded(head.settings.encoder, name)
    return loaded[name]


def _encoded_kind(head: Head, feature: Any, text: Any, image: Any, encoder: Any) -> str | None:
    """What the head's encoder is to read, or None if the rows bring their features."""
    record, asked = head.settings.encoder, raw_kind(feature, text, image)
    kind = None if record is None or feature is not None else record.kind
    if (encoder is not None and kind is None) or (asked == "image" and kind != "image"):
        reads = f"--{kind}" if kind else "--feature, ready-made"
        raise DemurError(f"This head reads {reads}, so it has no use for --image or --encoder.")
    return kind


def _doubts(reader: FeatureReader, seen: int, top: int | None) -> Iterator[str]:
    if seen and top is None:
        yield (
            f"The head was made from {seen:,} of these {counted(reader.rows.used, 'row')}, so it "
            "looks better on them than it is. They are marked as trained; judge it on the others."
        )
    if isinstance(reader, EncodedReader) and reader.unread:
        yield (
            f"{counted(reader.unread, 'row')} cannot be read, and got even chances and the reason "
            f"unfamiliar. In {reader.first_fault}."
        )
    if top is not None:
        yield (
            "These rows were chosen to teach a model, so their labels cannot evaluate one. "
            "demur sample picks rows for that."
        )


def _columns(
    head: Head, given: ColumnKeywords, feature: Any, early: Any, kind: str | None
) -> Columns:
    """The head's own features, wherever the call names no others."""
    own = head.settings.columns
    if not given.has_data and early is None and "early" in own:
        raise DemurError("This head was trained with an early layer's features. Pass early= too.")
    if kind is None and feature is None and not given.has_data and given.roles["text"] is not None:
        raise DemurError("This head has no encoder for texts. Pass their features as feature=.")
    feature = own.get("feature") if feature is None else feature
    return feature_columns(given, feature, own.get("early") if early is None else early)


def _with_text(head: Head, request: Request, table: Table) -> Request:
    """Takes the column of text that the head was trained with, if the table has it."""
    usual = head.settings.columns["text"]
    if not usual or usual[0] not in table.names:
        return request
    return request.with_columns(roles={"text": usual[0], **request.columns.roles})


def chosen_device(name: str) -> str:
    """The PyTorch device that --device stands for."""
    import torch

    if name == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    try:
        # The scores need float64, which not every kind of device has.
        is_usable = torch.empty(0, device=name).device.type in ("cpu", "cuda")
    except (AssertionError, ImportError, RuntimeError):
        is_usable = False
    if not is_usable:
        raise DemurError(f"--device {quoted(name)} is no CPU or CUDA device here. Use auto or cpu.")
    return name
