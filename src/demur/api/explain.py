"""A trained head as users hold it: it prints, saves and explains."""

from collections import Counter
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from demur.api.explained_rows import ExplainedRows, Highlights
from demur.core.errors import DemurError
from demur.core.tally import Rows
from demur.evidential import trained
from demur.evidential.explain import ACTIONS, Explanations, explain
from demur.evidential.file import FORMAT, save_head
from demur.options import whole_number
from demur.report.progress import reading_progress
from demur.report.showing import Printed
from demur.saved.atomic import PathLike
from demur.tables.features import MATRICES, FeatureReader
from demur.tables.files import check_outputs, find_files
from demur.tables.request import warn_of
from demur.tables.sources import paths_in
from demur.words import quoted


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
        progress: bool = False,
        raw_text: bool = False,
        html: PathLike | None = None,
        out: PathLike | None = None,
    ) -> Any:
        """`Explanations` for new rows; or with `out`, a `Summary` of those streamed to that file.

        The head remembers its columns. `html` is a page of the cases most worth a look. `top`
        keeps only that many rows in `out`, in order of their priority for labelling.
        """
        summary, parts = run_explain(self, dict(locals()), keep=out is None)
        return Explanations.joined(parts) if out is None else summary

    def save(self, path: PathLike) -> None:
        """Writes a safetensors file. It holds the training rows' features and texts."""
        save_head(self, path)

    def to_dict(self) -> dict[str, Any]:
        """The settings and the validation figures, without the weights."""
        return {"format": FORMAT, **self.settings.model_dump(mode="json")}


def run_explain(
    head: Head, keywords: Mapping[str, Any], *, keep: bool
) -> tuple[Summary, list[Explanations]]:
    """`keep` says whether to hold on to each batch's explanations, which grow with the rows."""
    data, out, html, top = map(keywords.get, ("data", "out", "html", "top"))
    if top is not None and out is None:
        raise DemurError("--top chooses the rows of --out. Give --out too.")
    top = None if top is None else whole_number("--top", top, least=1, most=10**7)
    head.network.to(chosen_device(keywords.get("device", "auto")))
    own = head.settings.columns
    if data is None and keywords.get("early") is None and "early" in own:
        raise DemurError("This head was trained with an early layer's features. Pass early= too.")
    given = {**keywords, **{role: own.get(role) for role in MATRICES if keywords.get(role) is None}}

    parts, reasons, cases, table = [], Counter(dict.fromkeys(ACTIONS, 0)), Highlights(), None
    with ExitStack() as cleanup:
        files = find_files(paths_in(data) or (), cleanup)
        check_outputs([html, None if out == "-" else out], [file.path for file in files])
        on_progress = cleanup.enter_context(reading_progress(keywords["progress"]))
        reader = FeatureReader(given, files, on_progress, labelled=False, usual_text=own["text"])
        if out is not None:
            raw_text = bool(keywords.get("raw_text"))
            table = cleanup.enter_context(
                ExplainedRows(head, reader.tables, out, top, raw_text=raw_text)
            )
        for batch in reader.batches(whole=out is not None):
            found = explain(head, batch.matrices)
            reasons.update(found.rows.reason.tolist())
            parts += [found.rows] * keep
            if html is not None:
                cases.add(batch, found)
            if table is not None:
                table.add(batch, found.rows)
        if html is not None:
            cases.save(html, reasons, head.settings)
    warn_of([*reader.notes, *(table.notes if table else ())])
    return Summary(reader.rows, dict(reasons)), parts


def chosen_device(name: str) -> str:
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
