"""Signs that an audit may answer another question than the one meant, and what each withholds."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from demur import words
from demur.core.groups import MISSING
from demur.core.predictions import Kind
from demur.core.reasons import MISREAD, TRAINED_NOTE
from demur.core.tally import Sums
from demur.metrics.between_groups import GroupResults
from demur.metrics.figures import FIGURES, OF_EVERY_ROW
from demur.metrics.grouping import Grouping, Names
from demur.metrics.impact import all_or_none, direction_doubt, favourable, reference_doubt
from demur.metrics.lone_clusters import lone_reason
from demur.metrics.missing_labels import lost_labels_doubt, scores_doubt
from demur.metrics.repeats import repeats_doubt
from demur.metrics.results import Doubt, Fairness, Results, Slice
from demur.metrics.settings import Settings
from demur.metrics.variance import Population
from demur.metrics.verdicts import Finding

AnySlice = TypeVar("AnySlice", bound=Slice)

OF_GOOD_NEWS = ("impact_ratio", "favourable_rate", "demographic_parity")
_OF_THE_DECISION = {
    *(name for name, figure in FIGURES.items() if figure.topic == "decisions"),
    *("demographic_parity", "equal_opportunity", "equalized_odds"),
} - {"base_rate", "selection_rate"}
# Hardly anyone is selected if they are under this share of all, and under this of the events.
_SCARCE, _OF_EVENTS = 0.01, 0.05
# Fewer clusters all err the same way by chance more than once in 20 times.
_FEWEST_CLUSTERS = 6
_GOOD_NEWS = re.compile(r"(n|no|num|number|total)?(selected|hire[ds]|advanced|offer(s|ed)|passed)")
_TOTALS = ("total", "all", "overall", "subtotal", "grand total")


def find_doubts(
    tally: Sums,
    every_row: Sums,
    grouped: Sequence[Grouping],
    compared: Mapping[str, GroupResults],
    overall: Slice,
    settings: Settings,
    *,
    hiring: bool,
    of_labels: Sequence[Doubt | None],
) -> list[Doubt]:
    """Every doubt that the sums give reason for, with those `of_labels`, the gravest first."""
    design = settings.design
    found = [
        Doubt("trained", TRAINED_NOTE) if TRAINED_NOTE in tally.notes else None,
        *(Doubt("reading", note) for note in tally.notes if note.startswith(MISREAD)),
        scores_doubt(tally, every_row, design),
        lost_labels_doubt(tally),
        *of_labels,
        _clusters_doubt(tally),
        repeats_doubt(tally),
        *_column_doubts(tally, grouped),
        _ranking_doubt(overall, settings),
        _scarcity_doubt(overall) if grouped else None,
    ]
    # A hiring table's column called "hired" says which way is good.
    heading = re.sub(r"[\W_]", "", tally.columns.get("selected", "").lower())
    if settings.adverse is None and not (hiring and _GOOD_NEWS.fullmatch(heading)):
        # A hiring table takes its ratios as exact.
        exact = Population() if hiring else design
        each = (direction_doubt(title, own.selected, exact) for title, own in compared.items())
        found.append(next(filter(None, each), None))
    for own in compared.values():
        rates = favourable(own.selected, settings.adverse, own.reference)
        found.append(reference_doubt(rates, design))
    return [doubt for doubt in found if doubt is not None]


def cluster_count(tally: Sums) -> int | None:
    own = (tally.with_every_row() if tally.layout.chance else tally).cells.replicates
    return None if own is None else own.sizes.count


def _clusters_doubt(tally: Sums) -> Doubt | None:
    count = cluster_count(tally)
    if count is None or count >= _FEWEST_CLUSTERS or count == tally.cells.totals["rows"].sum():
        return None
    return Doubt(
        "clusters",
        f"With {words.counted(count, 'cluster')}, the rows cannot show what holds in others: a "
        f"verdict needs at least {_FEWEST_CLUSTERS}. To judge just those that are here, give the "
        "column as --segment, and as --cluster any smaller unit whose rows are alike.",
    )


def unshared_clusters(tally: Sums) -> Iterator[str]:
    """A note, if --cluster changes nothing."""
    own = tally.with_every_row().cells.replicates if tally.layout.clustered else None
    if own is not None and own.sizes.rows.max() <= 1:
        yield (
            f"No two rows share a value of {words.quoted(tally.columns['cluster'])}, so --cluster "
            "changes nothing. Check that it names what rows share, and not each row's own id."
        )


def obstacle(results: Results, name: str) -> str | None:
    """Why a claim, or a bound on the figure of that name, cannot be shown to hold."""
    about, overall = {doubt.about for doubt in results.doubts or ()}, results.overall
    if "leak" in about:
        return "The label is given as the model's output too, so this shows nothing of the model."
    if "trained" in about:
        return "The model was made from some of these rows, so they cannot show this of new ones."
    if "rows" in about:
        return "Some kinds of row are left out, so the rest cannot show this of all."
    if "clusters" in about:
        return f"Too few clusters to tell: a verdict needs at least {_FEWEST_CLUSTERS} clusters."
    # Under weights it is not known whether rows with no label are counted twice.
    is_of_every_row = name in (*OF_EVERY_ROW, "demographic_parity", "psi")
    is_counted_twice = "weight" in results.columns and not results.settings.chance
    if "labels" in about and (not is_of_every_row or is_counted_twice):
        return "The rows that have labels are not like the rest, so they cannot show this of all."
    if "ranking" in about and name in OF_GOOD_NEWS:
        return "The scores rank the wrong way, so those selected may be the wrong ones."
    if name not in _OF_THE_DECISION:
        return None
    rates = (overall.selection_rate,) if is_of_every_row else (overall.tpr, overall.fpr)
    if who := all_or_none(rate.value for rate in rates if rate) or _hardly_anyone(overall):
        return f"{who} is selected, so this shows nothing of the model. Check --threshold."
    return None


def withheld(results: Results) -> Results:
    """The results with each claim undecided that a doubt keeps from holding. A failure stands,
    except that of a slice which is one cluster."""
    lone = results.settings.lone
    if not results.doubts and not lone:
        return results

    def undecided(found: Finding, why: str) -> Finding:
        return replace(found, verdict="undecided", summary=why, rows_needed=None)

    def finding(claim: str, found: Finding, alone: Names | None = None) -> Finding:
        why = lone_reason(alone) if alone else results.doubts and obstacle(results, claim)
        return undecided(found, why) if why and found.verdict != "fails" else found

    def part(own: AnySlice, columns: Names = (), names: Names = ()) -> AnySlice:
        if own.calibration is None:
            return own
        if (columns, names) in lone:
            return replace(own, calibration=undecided(own.calibration, lone_reason()))
        return replace(own, calibration=finding("calibration", own.calibration))

    def parts(slices: Mapping[str, AnySlice], column: str = "") -> dict[str, AnySlice]:
        return {name: part(own, (column,), (name,)) for name, own in slices.items()}

    def claims(own: Fairness, columns: Names) -> Fairness:
        alone = min((n for c, n in lone if c == columns and MISSING not in n), default=None)
        return Fairness(
            **{
                claim: finding(claim, found, alone if found.verdict == "undecided" else None)
                for claim, found in own.items()
            }
        )

    crossed, segments, by = results.intersection_fairness, results.segments, tuple(results.groups)
    return replace(
        results,
        overall=part(results.overall),
        groups={column: parts(own, column) for column, own in results.groups.items()},
        fairness={column: claims(own, (column,)) for column, own in results.fairness.items()},
        intersections=results.intersections
        and [part(own, by, tuple(own.groups.values())) for own in results.intersections],
        intersection_fairness=crossed and claims(crossed, by),
        classes=results.classes and parts(results.classes),
        segments=segments and {column: parts(own, column) for column, own in segments.items()},
        periods=results.periods and parts(results.periods, results.columns["time"]),
    )


def _column_doubts(tally: Sums, grouped: Sequence[Grouping]) -> Iterator[Doubt]:
    """The label given as the prediction too, and counts that include their own total."""
    label, others = tally.columns.get("label"), dict(tally.columns)
    own = [role for role in ("score", "prediction") if label and others.get(role) == label]
    if own and not tally.layout.population:
        yield Doubt("leak", f"--label and --{own[0]} are one column, so every figure is perfect.")
    names = (name for each in grouped for names in each.names for name in names)
    total = next((name for name in names if words.folded(name) in _TOTALS), None)
    if total is not None and "count" in tally.columns:
        yield Doubt(
            "columns",
            f"A group is called {words.quoted(total)}. If its row adds up the others, everyone is "
            "counted twice: leave it out with --where.",
        )


def _ranking_doubt(overall: Slice, settings: Settings) -> Doubt | None:
    """A doubt, if the scores surely rank the wrong way."""
    auc = overall.auc
    if auc is None or auc.value is None or (auc.value if auc.high is None else auc.high) >= 0.5:
        return None
    summary = "Higher scores mean fewer events: the AUC is under 0.5. Check --positive."
    if settings.reversed:
        summary = "Lower ratings mean fewer events: the AUC is under 0.5. Check --reversed."
    elif settings.kind is Kind.RATING:
        summary += " If a lower rating means that the event is likelier, give --reversed."
    return Doubt("ranking", summary + " Outcomes that are not known must be blank, not 0.")


def _hardly_anyone(overall: Slice) -> str | None:
    """Who is selected, if one side of the threshold is tiny beside the outcome that it is for."""
    selected, events = (r.value if r else None for r in (overall.selection_rate, overall.base_rate))
    if selected is None or events is None:
        return None
    if 0 < selected < min(_SCARCE, _OF_EVENTS * events):
        return "Almost nobody"
    return (
        "Almost everybody" if 0 < 1 - selected < min(_SCARCE, _OF_EVENTS * (1 - events)) else None
    )


def _scarcity_doubt(overall: Slice) -> Doubt | None:
    if (who := _hardly_anyone(overall)) is None or overall.selection_rate is None:
        return None
    share, events = (
        words.percent(r.value or 0) for r in (overall.selection_rate, overall.base_rate) if r
    )
    return Doubt(
        "selection",
        f"{who} is selected: {share} of rows, where {events} have the event. Groups are then alike "
        "by default, so no claim about the decision can hold. Check --threshold, and whether the "
        "rows on one side of it were dropped.",
    )
