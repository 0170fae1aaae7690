"""A trained head as users hold it: it prints, saves and explains."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from demur.api.explained_rows import ExplainedRows, Highlights
from demur.api.source import open_source, warn_of
from demur.core.errors import DemurError
from demur.core.rows import Rows
from demur.evidential import trained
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
from demur.words import quoted

# As `out`: neither write the explanations nor hold them, since they grow with the rows.
SUMMARY_ONLY: Any = object()


@dataclass(frozen=True)
class Summary:
    """How many rows got each reason."""

    rows: Rows
    reasons: dict[str, int]

    def to_dict(self) -> dict[str, Any]:
        return {"format": "demur.explain/1", "rows": self.rows.to_dict(), "reasons": self.reasons}


class Head(trained.Trained, Printed):
    """A network with its calibration, its reasons' thresholds and its training rows."""

    _subject = "head"

    def explain(
        self,
        data: Any = None,
        *,
        feature: Any = None,
        early: Any = None,
        text: Any = None,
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

        The head remembers its columns. `html` is a page of the cases most worth a look. `top`
        keeps only that many rows in `out`, in order of their priority for labelling.
        """
        roles = {name: value for name, value in locals().items() if name in ROLES}
        path = None if out is SUMMARY_ONLY else out
        if top is not None and path is None:
            raise DemurError("--top chooses the rows of --out. Give --out too.")
        top = None if top is None else whole_number("--top", top, least=1, most=10**7)
        self.network.to(chosen_device(device))
        given = ColumnKeywords(roles, where, has_data=data is not None)
        reading = read_options(separator, decimal, encoding, sheet, no_header)
        request = Request(_columns(self, given, feature, early), reading)

        parts, reasons, cases, table = [], Counter(dict.fromkeys(ACTIONS, 0)), Highlights(), None
        with open_source(data, outputs=[html], rows_out=path, progress=progress) as source:
            tables = source.tables(request)
            reader = FeatureReader(tables, _with_text(self, request, tables[0]), source.on_progress)
            if path is not None:
                writer = source.cleanup.enter_context(row_writer(path, raw_text=raw_text))
                table = ExplainedRows(self, tables, writer, top)
            for batch in reader.batches(whole=table is not None):
                found = explain(self, batch.matrices)
                reasons.update(found.rows.reason.tolist())
                if out is None:
                    parts.append(found.rows)
                if html is not None:
                    cases.add(batch, found)
                if table is not None:
                    table.add(batch, found.rows)
            if table is not None:
                table.finish()
            if html is not None:
                cases.save(html, reasons, self.settings)
        warn_of([*reader.notes, *(table.notes if table else ())])
        return Explanations.joined(parts) if out is None else Summary(reader.rows, dict(reasons))

    def save(self, path: PathLike) -> None:
        """Writes a safetensors file. It holds the training rows' features and texts."""
        save_head(self, path)

    def to_dict(self) -> dict[str, Any]:
        """The settings and the validation figures, without the weights."""
        return {"format": FORMAT, **self.settings.model_dump(mode="json")}


def _columns(head: Head, given: ColumnKeywords, feature: Any, early: Any) -> Columns:
    """The head's own features, wherever the call names no others."""
    own = head.settings.columns
    if not given.has_data and early is None and "early" in own:
        raise DemurError("This head was trained with an early layer's features. Pass early= too.")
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
