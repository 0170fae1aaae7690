"""The audit's tables."""

from collections.abc import Iterable, Mapping, Sequence

from demur import words
from demur.core.estimate import Estimate, best_value
from demur.metrics.results import ScoreBand, Slice
from demur.report.page import Cell, Page, shortened
from demur.report.wording import FIGURES, counts_text, interval_text, value_text

MOST_ROWS = 25
GROUP_FIGURES = (
    *("base_rate", "selection_rate", "impact_ratio"),
    *("tpr", "fpr", "fnr"),
    *("ppv", "npv", "accuracy"),
    *("calibration", "brier", "auc"),
    *("mean_score", "mean_score_positive", "mean_score_negative"),
    *("answer_rate", "selective_risk", "total_cost"),
)
CLASS_FIGURES = ("calibration", "brier", "auc")
_ACROSS = 3


def overall_table(page: Page, overall: Slice, level: str) -> None:
    rows = [
        (title, value_text(figure), interval_text(figure), figure.reason or counts_text(figure))
        for name, title in FIGURES.items()
        if (figure := getattr(overall, name))
    ]
    page.table(("", "Value", f"{level} interval", ""), rows)


def group_tables(
    page: Page, column: str, slices: Mapping[str, Slice], figures: Sequence[str] = GROUP_FIGURES
) -> None:
    """One row for each group, and a few figures to a table."""
    first = next(iter(slices.values()))
    applicable = [name for name in figures if getattr(first, name) is not None]
    shown = _most_telling(slices)
    is_same_rows = figures is CLASS_FIGURES
    for start in range(0, len(applicable), _ACROSS):
        names = applicable[start : start + _ACROSS]
        titles = [FIGURES.get(name, "Calibration gap") for name in names]
        rows = [
            [
                _row_title(group, part, start == 0 and not is_same_rows),
                *(_cell(part, name) for name in names),
            ]
            for group, part in shown.items()
        ]
        page.table([column, *titles], rows)
    _footnotes(page, slices, shown, applicable)


def side_by_side(
    page: Page, slices: Sequence[tuple[str, Slice]], figures: Iterable[str] = tuple(FIGURES)
) -> None:
    """One column for each slice and one row for each figure, as a population is shown."""
    shown = slices[:MOST_ROWS]
    names = [name for name in figures if any(getattr(part, name) for _, part in shown)]
    for start in range(0, len(shown), _ACROSS):
        chosen = shown[start : start + _ACROSS]
        rows: list[list[Cell]] = [["Rows", *(f"{part.count:,}" for _, part in chosen)]]
        if chosen[0][1].calibration:
            rows.append(["Calibration gap", *(_cell(part, "calibration") for _, part in chosen)])
        rows += [[FIGURES[name], *(_cell(part, name) for _, part in chosen)] for name in names]
        page.table(["", *(shortened(title) for title, _ in chosen)], rows)
    _footnotes(page, dict(slices), dict(shown), names)


def score_table(page: Page, noun: str, slices: Sequence[tuple[str, Slice]]) -> None:
    """The outcome rate at each score or rating. The first slice is all the rows."""
    bands = slices[0][1].by_score or ()
    shown = slices[:MOST_ROWS]
    across = _ACROSS if bands and bands[0].residual else _ACROSS + 1
    for start in range(0, len(shown), across):
        chosen = shown[start : start + across]
        found = [{best_value(b.score): b for b in part.by_score or ()} for _, part in chosen]
        rows = [
            [_span(band), *(_band_cell(own.get(best_value(band.score))) for own in found)]
            for band in bands
        ]
        page.table([noun, *(shortened(title) for title, _ in chosen)], rows)


def _most_telling(slices: Mapping[str, Slice]) -> Mapping[str, Slice]:
    """All if they are few; otherwise those whose calibration fails, then the largest."""

    def rank(name: str) -> tuple[bool, int]:
        finding = slices[name].calibration
        return finding is None or finding.verdict != "fails", -slices[name].count

    kept = set(sorted(slices, key=rank)[:MOST_ROWS])
    return {name: part for name, part in slices.items() if name in kept}


def _row_title(group: str, part: Slice, with_count: bool) -> Cell:
    return [shortened(group), *[f"  {words.counted(part.count, 'row')}"] * with_count]


def _cell(part: Slice, name: str) -> Cell:
    if name == "calibration" and part.calibration:
        return [*_figure_cell(part.calibration.gap), part.calibration.verdict]
    figure = getattr(part, name)
    return "" if figure is None else _figure_cell(figure)


def _figure_cell(figure: Estimate) -> list[str]:
    value, counts = value_text(figure, 4 if figure.low is None else 3), counts_text(figure)
    if figure.low is not None:
        return [f"{value} ({interval_text(figure, 3, '-')})", *[f"  {counts}"] * bool(counts)]
    return [value, f"  {counts}"] if counts else [value]


def _band_cell(band: ScoreBand | None) -> Cell:
    if band is None:
        return "no rows"
    if band.residual is None:
        rate = band.outcome_rate
        share = best_value(rate)
        text = words.percent(share) if words.is_readable_fraction(share) else f"{float(share):.0%}"
        return f"{text} of {counts_text(rate).partition(' of ')[2]}"
    sign = "+" if best_value(band.residual) > 0 else ""
    return f"{value_text(band.outcome_rate)} ({sign}{value_text(band.residual)})"


def _span(band: ScoreBand) -> str:
    show = words.number if band.residual else lambda rating: f"{float(rating):.6g}"
    low, high = (show(best_value(end)) for end in (band.score, band.score_high))
    return low if low == high else f"{low} to {high}"


def _footnotes(
    page: Page, slices: Mapping[str, Slice], shown: Mapping[str, Slice], figures: Sequence[str]
) -> None:
    reasons: dict[str, dict[str, None]] = {}
    for group, part in shown.items():
        for name in figures:
            if reason := getattr(getattr(part, name), "reason", None):
                reasons.setdefault(reason, {})[group] = None
    if reasons or len(shown) < len(slices):
        page.gap()
    for reason, groups in reasons.items():
        page.say(f"No value for {words.listed(groups, 4)}: {reason}.")
    if len(shown) < len(slices):
        page.say(f"Showing {len(shown)} of {len(slices):,}. --json has them all.")
