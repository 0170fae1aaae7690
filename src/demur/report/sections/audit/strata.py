"""An audit's segments, and its periods with their change over time."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from demur import words
from demur.core.groups import MISSING
from demur.metrics.results import Period, Results, Slice
from demur.metrics.strata import surely_changed
from demur.metrics.verdicts import Finding
from demur.report.blocks import (
    Block,
    Cell,
    Chart,
    Charts,
    Entries,
    Entry,
    Text,
    TextTable,
)
from demur.report.pictures import forest, trend
from demur.report.sections.audit import is_sound, outline
from demur.report.tables import (
    MOST_ROWS,
    by_column,
    capped,
    cell,
    foremost,
    group_table,
    reasons,
    slice_cell,
    spread,
    title_of,
)
from demur.report.wording import mass_text, shortened, value_text

_MOST_SAID = 5
_BESIDE_EVENTS = ("observed_expected", "calibration", "auc")
_OF_THE_DECISION = ("selection_rate", "accuracy", "tpr", "ppv", "expected_cost")


@outline.section(420, "Segments")
def segments(audit: Results) -> Iterator[Block]:
    if not (found := audit.segments):
        return

    def of_column(column: str) -> Iterator[Block]:
        own = found[column]
        shown = foremost(own, lambda name: (is_sound(own[name]), -own[name].count))
        yield from _slices(column, f"segments/{column}", own, shown, audit.overall)
        yield from capped(len(shown), len(own), "segments: those that fail, and the largest")

    yield by_column(found, of_column)


@outline.section(430, "Over time")
def periods(audit: Results) -> Iterator[Block]:
    if not (found := audit.periods):
        return
    reference = reference_period(audit)
    latest = {name: -place for place, name in enumerate(found)}
    shown = foremost(found, lambda name: (name != reference, latest[name]))
    if moved := _moves(audit):
        yield Entries(moved[-_MOST_SAID:][::-1])
        yield from capped(_MOST_SAID, len(moved), "periods that changed: the latest")
    yield from _slices("Period", "periods", found, shown, audit.overall)
    if changed := {name: own for name, own in shown.items() if own.psi and own.change is not None}:
        yield Text(
            f"Each period minus {words.quoted(reference)}. The intervals of a change allow for "
            "the number of periods. PSI says how far the scores have moved."
        )
        yield from _changes(changed)
    yield from capped(len(shown), len(found), "periods: the reference, and the latest")


def strata_of(audit: Results) -> dict[str, Mapping[str, Slice]]:
    """The slices of each segment column, and under "period" the periods."""
    return {**(audit.segments or {}), **({"period": audit.periods} if audit.periods else {})}


def worst_calibration(slices: Mapping[str, Slice]) -> tuple[Finding, list[str]] | None:
    """A finding with the worst verdict among the slices, and the names of all that have it."""
    findings = {name: part.calibration for name, part in slices.items() if part.calibration}
    for verdict in ("fails", "undecided", "holds"):
        if names := [name for name, found in findings.items() if found.verdict == verdict]:
            text = f"It {'is ' * (verdict == 'undecided')}{verdict} in {len(names):,}"
            text += f" of {len(findings):,}"
            text += "." if len(names) == len(findings) else f": {words.listed(names, 4)}."
            return replace(findings[names[0]], summary=text, rows_needed=None), names
    return None


def strata_claims(audit: Results) -> Iterator[Entry]:
    """The verdict on calibration in all the segments of each column, and in all the periods."""
    for column, slices in strata_of(audit).items():
        if worst := worst_calibration(slices):
            found, _ = worst
            yield Entry(f"Calibration in each {shortened(column)}", found.summary, found.verdict)


def reference_period(audit: Results) -> str | None:
    return (audit.settings.reference or {}).get(audit.columns["time"])


def _slices(
    corner: str, key: str, every: Mapping[str, Slice], shown: Mapping[str, Slice], overall: Slice
) -> Iterator[Block]:
    """The verdicts, a chart and the tables of slices that are judged one by one."""
    findings = {name: part.calibration for name, part in every.items() if part.calibration}
    if counts := Counter(finding.verdict for finding in findings.values()):
        yield Text(
            f"Of {len(findings):,}, calibration fails for {counts['fails']}, holds for "
            f"{counts['holds']} and is undecided for {counts['undecided']}."
        )
    failing = [name for name in shown if not is_sound(shown[name])][-_MOST_SAID:]
    if failing:
        yield Entries([Entry(shortened(n), findings[n].summary, "fails") for n in failing])
    charted = [
        n
        for n in ("observed_expected", "base_rate", "auc", "selection_rate")
        if getattr(overall, n)
    ]
    drawn = every if key == "periods" else shown
    yield Charts([c for name in charted[:3] for c in _chart(f"{key}/{name}", name, drawn, overall)])

    figures = {name: vars(part) for name, part in shown.items()}
    counted = {"Labelled": _labelled, "Events": _events, "Expected": _expected}
    counted = {title: text for title, text in counted.items() if text(overall)}
    present = [name for name in _BESIDE_EVENTS if getattr(overall, name)]
    rows: list[list[Cell | str]] = [
        [
            shortened(name),
            f"{part.count:,}",
            *(text(part) for text in counted.values()),
            *(slice_cell(figures[name][each], each) for each in present),
        ]
        for name, part in shown.items()
    ]
    yield TextTable([shortened(corner), "Rows", *counted, *map(title_of, present)], rows)
    yield from reasons(figures, present)
    yield from group_table(corner, figures, ("mean_score", *_OF_THE_DECISION))


def _labelled(part: Slice) -> str:
    return "" if part.labelled is None else f"{part.labelled:,}"


def _events(part: Slice) -> str:
    rate = part.base_rate
    if rate is None or rate.value is None or rate.numerator is None:
        return ""
    return mass_text(rate.numerator if part.labelled is None else round(rate.numerator))


def _expected(part: Slice) -> str:
    rate, score = part.base_rate, part.mean_score
    if not (rate and rate.denominator and score and score.value is not None):
        return ""
    return mass_text(score.value * float(rate.denominator))


def _chart(key: str, name: str, slices: Mapping[str, Slice], overall: Slice) -> Iterator[Chart]:
    figures = {title: getattr(part, name) for title, part in slices.items()}
    if not (sentence := spread(figures)):
        return
    is_ratio = name == "observed_expected"
    line = 1.0 if is_ratio else getattr(overall, name).value
    marked = [title for title, part in slices.items() if is_ratio and not is_sound(part)]
    if marked:
        sentence += " A red diamond marks failed calibration."
    if key.startswith("periods") and len(dated := figures.keys() - {MISSING}) > 1:
        level = None if line is None else ("Calibrated" if is_ratio else "All rows", line)
        figures = {period: own for period, own in figures.items() if period in dated}
        yield trend(key, title_of(name), figures, reference=level, marked=marked, sentence=sentence)
    else:
        yield forest(key, title_of(name), figures, reference=line, marked=marked, sentence=sentence)


def _moves(audit: Results) -> list[Entry]:
    """For each period that surely differs from the reference, the figures in which it does."""
    found, entries = audit.periods or {}, []
    for name, figures in surely_changed(found, audit.settings.design).items():
        reference = str(reference_period(audit))
        moved = (
            f"{title_of(figure)} {value_text(getattr(found[name], figure))} "
            f"(was {value_text(getattr(found[reference], figure))})"
            for figure in figures
        )
        entries.append(Entry(name, f"Changed since {reference}: {'; '.join(moved)}."))
    return entries


def _changes(shown: Mapping[str, Period]) -> Iterator[Block]:
    changes = {name: own.change or {} for name, own in shown.items()}
    listed = ("base_rate", "observed_expected", "auc", "selection_rate", "accuracy")
    present = [name for name in listed if any(name in own for own in changes.values())]
    has_noise = any(own.psi_if_stable for own in shown.values())
    rows: list[list[Cell | str]] = [
        [
            name,
            cell(own.psi),
            *([cell(own.psi_if_stable)] if has_noise else []),
            *(cell(changes[name].get(figure)) for figure in present),
        ]
        for name, own in list(shown.items())[:MOST_ROWS]
    ]
    noise = ["PSI if stable"] if has_noise else []
    yield TextTable(["Period", "PSI", *noise, *map(title_of, present)], rows)
