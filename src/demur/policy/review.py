"""What a policy does to the rows that it is judged on: before and after, overall and by group."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from demur.core.arithmetic import dot, floats, fractions
from demur.core.estimate import Estimate, estimate
from demur.core.groups import MISSING, combinations, group_order, rows_of_each
from demur.core.histogram import histograms
from demur.core.predictions import Categories, Kind, Predictions
from demur.core.reduce import tally_batch, tally_top_labels
from demur.core.sampling import concatenated, has_clusters, with_hard_labels
from demur.core.stack import stacks
from demur.core.tally import Cutpoints, Layout
from demur.core.top_label import TopLabels
from demur.decide.per_group import title
from demur.decide.rule import Rule
from demur.decide.shares import Share, Shares, Trial
from demur.metrics.calibration import judge_calibration
from demur.metrics.figures import estimates, measure
from demur.metrics.measure import Measure
from demur.metrics.settings import SAMPLE_TOLERANCE, Settings
from demur.metrics.variance import Design, Population
from demur.metrics.verdicts import Finding
from demur.policy.cells import NO_ROWS, CellFigures, class_figures
from demur.policy.results import Compared, StageFigures

_UNJUDGED = (
    "A fit does not judge calibration on clustered rows. Apply the policy to other rows, and audit "
    "those with --cluster."
)


@dataclass(frozen=True)
class Judged:
    """The same rows `before` and `after` the calibrator, and the rule to judge on them.

    If the rule `reads_model`, it decides on the rows before.
    """

    before: Predictions
    after: Predictions
    rule: Rule
    reads_model: bool


@dataclass(frozen=True)
class _Stage:
    """The rows before or after the calibrator, with their `top` labels for several classes."""

    rows: Predictions
    top: TopLabels | None

    @classmethod
    def of(cls, rows: Predictions, design: Design) -> "_Stage":
        if isinstance(design, Population):
            # Undoes the last float rounding, so that 0.15 − 0.05 is 1/10 again.
            rows = replace(rows, given=fractions(np.round(floats(rows.score), 14)), is_logit=False)
        return cls(rows, TopLabels.of(rows, rough=True) if rows.kind is Kind.CLASSES else None)


def review(
    parts: Sequence[Judged], design: Design, random: np.random.Generator, per: Sequence[str]
) -> tuple[Compared, dict[str, dict[str, Compared]]]:
    """The figures of all the rows, and of each group by its column.

    Where a promise is made `per` several columns, their combinations are listed too.
    """
    rows = concatenated([part.before for part in parts])
    stages = {"after": _Stage.of(concatenated([part.after for part in parts]), design)}
    if rows.kind is not Kind.RATING:
        stages["before"] = _Stage.of(rows, design)
    stops = np.cumsum([len(part.before) for part in parts])[:-1]
    tops = {name: np.split(stage.top.choice, stops) for name, stage in stages.items() if stage.top}
    decided, shares = [], {name: list[Shares]() for name in stages}
    for place, part in enumerate(parts):
        top = {name: choices[place] for name, choices in tops.items()}
        before = after = with_hard_labels(part.before)
        if not part.reads_model:
            after = with_hard_labels(part.after)
        elif top:
            top["after"] = top["before"]
        trial = Trial(before, after, top, random)
        decided.append(trial.before)
        shares["after"].append(part.rule.shares_after(trial))
        if "before" in stages:
            shares["before"].append(part.rule.shares_before(trial))
    hard, joined = concatenated(decided), {name: _joined(own) for name, own in shares.items()}

    names = parts[0].rule.class_figures
    of_classes = {s: {n: own[n] for n in names if n in own} for s, own in joined.items()}

    def figures(stage: str, columns: Sequence[str]) -> list[StageFigures]:
        scores = _score_figures(stages[stage], _grouping(rows, columns), design)
        rates = _rule_figures(hard, _grouping(hard, columns), joined[stage], design)
        return [{**first, **second} for first, second in zip(scores, rates, strict=True)]

    def table(columns: Sequence[str]) -> dict[str, Compared]:
        groups, found = _grouping(rows, columns), {s: figures(s, columns) for s in stages}
        counts = np.bincount(groups.codes, floats(rows.counts))
        classes = class_figures(hard, _grouping(hard, columns), of_classes, _alpha(design))
        return {
            name: Compared(
                count=round(counts[code]),
                # A top label's rows are only known to be right or wrong.
                classes=None if rows.kind is Kind.TOP_LABEL else classes[code],
                **{stage: found[stage][code] for stage in stages},
            )
            for code, name in sorted(enumerate(groups.names), key=lambda e: group_order(e[1]))
        }

    listed = [*((column,) for column in rows.groups), *([tuple(per)] if len(per) > 1 else [])]
    return table(())[""], {title(columns): table(columns) for columns in listed}


def largest_gaps(
    groups: Mapping[str, Compared], rates: Sequence[str]
) -> dict[str, dict[str, Estimate]]:
    """The highest group's rate less the lowest's, at each stage. Rows with no group stay out."""

    def gap(stage: str, rate: str) -> Estimate:
        values = [own.estimates(stage)[rate].value for n, own in groups.items() if n != MISSING]
        defined = [value for value in values if value is not None] or [0.0]
        return estimate(max(defined) - min(defined))

    stages = next(iter(groups.values())).stages
    return {stage: {rate: gap(stage, rate) for rate in rates} for stage in stages}


def _grouping(rows: Predictions, columns: Sequence[str]) -> Categories:
    groups, group = combinations((rows.groups[column] for column in columns), len(rows))
    return Categories(group, tuple(map(title, groups)))


def _alpha(design: Design) -> float | None:
    return None if isinstance(design, Population) else design.alpha


def _score_figures(stage: _Stage, groups: Categories, design: Design) -> Iterator[StageFigures]:
    """Each group's figures of the probabilities, as an audit gives them."""
    rows, population = replace(stage.rows, groups={"": groups}), isinstance(design, Population)
    layout = Layout(
        rows.kind, population, True, rows.weight is not None, ("",), (), None, Cutpoints(), False
    )
    tally = tally_top_labels(rows, stage.top, layout) if stage.top else tally_batch(rows, layout)
    tolerance = Fraction(0) if population else SAMPLE_TOLERANCE
    settings = Settings(rows.kind, True, Cutpoints(), {}, design.confidence_level, rows.precision)
    size = len(groups.names)
    for stack in stacks(histograms(tally.cells, np.arange(size), size)):
        tests = judge_calibration(stack, settings, tolerance, size)
        found = estimates(measure(stack, settings, ("log_loss", "brier", "ece")), design)
        for (finding, _), figures in zip(tests, found, strict=True):
            if has_clusters(stage.rows):
                yield _unjudged(finding, figures)
            else:
                yield {"calibration": finding, **figures}


def _unjudged(finding: Finding, figures: Mapping[str, Estimate]) -> StageFigures:
    """The figures with no interval: that of independent rows would make too much of clusters."""
    gap = replace(finding.gap, low=None, high=None)
    bare = {name: replace(own, low=None, high=None) for name, own in figures.items()}
    return {"calibration": Finding("undecided", gap, _UNJUDGED, finding.tolerance), **bare}


def _joined(parts: Sequence[Shares]) -> Shares:
    """The shares of the folds, end to end."""
    joined = {}
    for name, first in parts[0].items():
        pairs = (np.broadcast_arrays(part[name].value, part[name].among) for part in parts)
        value, among = np.hstack([np.stack(pair, dtype=np.float64) for pair in pairs])
        joined[name] = Share(value, among, first.most)
    return joined


def _rule_figures(
    rows: Predictions, groups: Categories, shares: Shares, design: Design
) -> Iterator[dict[str, Estimate]]:
    """Each group's figures of the rule, with the noise that the design gives them."""
    reason, size = NO_ROWS, len(groups.names)
    if has_clusters(rows):
        alpha = _alpha(design)
        cells = {n: CellFigures(rows, groups.codes, size, s, alpha) for n, s in shares.items()}
        yield from ({name: own[at] for name, own in cells.items()} for at in range(size))
        return
    for members in rows_of_each(groups.codes, size):
        own, measured = rows.take(members), {}
        for name, share in shares.items():
            value, among = share.value[members], np.asarray(share.among)[members]
            if share.most is None:
                hits, misses = (design.mass_of_rows(own, s) for s in (value, among - value))
                measured[name] = design.rate(hits, misses, reason)
            else:
                mean, weight = design.mean_of_rows(own, value, among), (own.mass * among).sum()
                measured[name] = Measure(
                    dot(own.mass, value), weight, mean, reason, most=share.most
                )
        yield from estimates([measured], design)
