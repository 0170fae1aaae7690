"""Fitting multicalibration: find the worst cell, correct it, and look again.

A cell is a group crossed with a range of the current score. Groups overlap: everyone, each
value of each column, and their intersections.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import astuple, dataclass, replace
from fractions import Fraction

import numpy as np

from demur.calibrate.base import Fitted, Identity
from demur.calibrate.multicalibration import (
    EDGE_SLACK,
    Multicalibration,
    PopulationStep,
    PopulationTrace,
    SampleStep,
    SampleTrace,
    Step,
    as_groups,
)
from demur.calibrate.select import fit_auto
from demur.core import losses
from demur.core.arithmetic import Array, dot, floats, fractions, running_total, total, totals_by
from demur.core.cells import compact
from demur.core.estimate import estimate
from demur.core.groups import combinations
from demur.core.logistic import fit_logistic
from demur.core.predictions import Predictions, logit, sigmoid
from demur.core.sampling import folds
from demur.metrics.intervals import sum_margin
from demur.metrics.subgroups import Conditions, confirmed_rules, search
from demur.metrics.variance import Design, Population, Sample

FEWEST_ROWS = 200
# The evidence, in standard errors, at which a sample's steps may stop. Validation picks one.
_STOPS = (np.inf, 8.0, 6.0, 5.0, 4.5, 4.0, 3.5, 3.0, 2.5, 2.0, 1.75, 1.5)
# Many short steps share an error between overlapping groups better than a few full ones.
_DAMPING = 0.3
_MOST_STEPS = 300
_MOST_RANGE_EDGES = 20
# A pool spans at most 0.008 in probability, and the steps cost the same for any number of rows.
_WORTH_POOLING, _POOL_WIDTH = 30_000, 1 / 32


@dataclass(frozen=True)
class Limits:
    """Which cells are corrected: those with a mass of at least `min_mass`, and a mean residual
    further from zero than `max_residual`."""

    max_residual: Fraction
    min_mass: Fraction
    buckets: int


class GroupBuckets:
    """Sums over every group and bucket, made from sums over the groups' smallest parts."""

    def __init__(self, rows: Predictions, buckets: int, rules: Sequence[Conditions] = ()) -> None:
        columns = {**rows.groups, **as_groups(rules, rows)}
        self.buckets, by, named = buckets, tuple(columns), len(rows.groups)
        atoms, self.atom = combinations(columns.values(), len(rows))
        self.groups: list[dict[str, str]] = []
        group_of_atom = []
        for size in sorted({0, 1, min(2, named), named}):
            for places in itertools.combinations(range(len(by) if size == 1 else named), size):
                keys = [tuple(names[place] for place in places) for names in atoms]
                number = {key: len(self.groups) + n for n, key in enumerate(sorted(set(keys)))}
                self.groups += [
                    {by[p]: name for p, name in zip(places, key, strict=True)} for key in number
                ]
                group_of_atom.append([number[key] for key in keys])
        self._group_of_atom = np.array(group_of_atom)

    def members(self, group: int, atom: Array) -> Array:
        is_member: Array = (self._group_of_atom == group).any(axis=0)[atom]
        return is_member

    def sums(self, atom: Array, bucket: Array, values: Array) -> Array:
        """One row for each group and one column for each bucket."""
        groupings, atoms = self._group_of_atom.shape
        parts = totals_by(atom * self.buckets + bucket, values, atoms * self.buckets)
        cell = self._group_of_atom[:, :, None] * self.buckets + np.arange(self.buckets)
        size = len(self.groups) * self.buckets
        return totals_by(cell.ravel(), np.tile(parts, groupings), size).reshape(-1, self.buckets)

    def bucket_of(self, logits: Array) -> Array:
        edges = logit(np.arange(1, self.buckets) / self.buckets) - EDGE_SLACK
        return np.searchsorted(edges, logits, side="right")

    def step(self, group: int, first: int, stop: int, shift: float) -> Step:
        return Step(self.groups[group], first / self.buckets, stop / self.buckets, shift)


def fit_multicalibration(
    limits: Limits, rows: Predictions, design: Design, random: np.random.Generator, trace: bool
) -> Fitted:
    """The fit that suits the design. Its trace costs nothing, so is always kept."""
    if isinstance(design, Population):
        return _fit_population(rows, limits)
    return _fit_sample(rows, limits, design, random)


def _fit_population(rows: Predictions, limits: Limits) -> Fitted:
    """Adds the worst cell's mean residual δ to its scores, in exact fractions.

    The potential E[(f − η)²] falls by at least μδ² each time, so the steps must end
    (Hébert-Johnson, Kim, Reingold and Rothblum).
    """
    plain = replace(
        rows, label=floats(rows.outcome), weight=floats(rows.mass), count=np.ones(len(rows))
    )
    rules = tuple(search(plain, floats(rows.score), Population()))
    cells, steps, trace = GroupBuckets(rows, limits.buckets, rules), [], []
    score, share = fractions(rows.score).copy(), rows.mass / total(rows.mass)
    potential = start = dot(share, (score - rows.outcome) ** 2)
    while True:
        bucket = np.minimum(score * limits.buckets // 1, limits.buckets - 1).astype(np.intp)
        mass = cells.sums(cells.atom, bucket, share)
        excess = cells.sums(cells.atom, bucket, share * (rows.outcome - score))
        is_off = (mass >= limits.min_mass) & (abs(excess) > limits.max_residual * mass)
        if not is_off.any():
            break
        # Among equals, the narrowest group, which is listed last.
        worst = max(
            map(tuple, np.argwhere(is_off)[::-1].tolist()), key=lambda c: excess[c] ** 2 / mass[c]
        )
        shift = excess[worst] / mass[worst]
        moved = cells.members(worst[0], cells.atom) & (bucket == worst[1])
        score[moved] = [min(max(value + shift, Fraction(0)), Fraction(1)) for value in score[moved]]
        before, potential = potential, dot(share, (score - rows.outcome) ** 2)
        steps.append(cells.step(worst[0], worst[1], worst[1] + 1, float(shift)))
        figures = map(estimate, (mass[worst], shift, before - potential, potential))
        trace.append(PopulationStep(*astuple(steps[-1]), *figures))
    calibrator = Multicalibration(
        by=tuple(rows.groups),
        base=Identity(),
        scale="probability",
        steps=tuple(steps),
        subgroups=rules,
    )
    return Fitted(calibrator, trace=PopulationTrace(trace, estimate(start - potential)))


def _fit_sample(
    rows: Predictions, limits: Limits, design: Sample, random: np.random.Generator
) -> Fitted:
    """Starts from auto's calibrator, and shifts the cells whose residual is beyond noise.

    In a sample a cell's residual is mostly noise, and the potential proves nothing. So a cell
    may span several buckets, the one with the most evidence goes first, its logits move (which
    cannot make a probability 0 or 1), and cross-validation says when to stop.
    """
    base = fit_auto(rows, design, random, trace=False)
    start = base.calibrator
    calibrator = Multicalibration(by=tuple(rows.groups), base=start, scale="logit", steps=())
    if rows.total_count < FEWEST_ROWS:
        note = f"With under {FEWEST_ROWS} rows, no group is corrected apart. Fit on more."
        return Fitted(calibrator, (*base.notes, note), SampleTrace([]))

    logits = logit(start.apply(rows))
    # Only confirmed subgroups: cross-validation cannot see that a rule was chosen on its folds.
    based = replace(rows, given=sigmoid(logits), is_logit=False)
    rules = confirmed_rules(based) if rows.features else ()
    cells = GroupBuckets(rows, limits.buckets, rules)
    pools = _Pools.of(rows, design, cells, logits)
    validation = np.zeros(len(_STOPS))
    for train, test in folds(rows, random):
        validation += _losses_by_stop(cells, pools, train, test, limits)
    # A stop must earn its steps by more than one row's worth of log likelihood.
    unit = design.unit(rows)
    stop = _STOPS[int(np.argmax(validation <= validation.min() + unit))]

    path = itertools.takewhile(
        lambda found: found[1] > stop, _path(cells, pools, rows.counts, limits)
    )
    taken = [(step, evidence) for step, evidence, _ in path]
    trace = [SampleStep(**vars(step), evidence=evidence) for step, evidence in taken]
    calibrator = replace(calibrator, steps=tuple(step for step, _ in taken), subgroups=rules)

    def measure(held: Predictions, after: Predictions) -> dict[str, float]:
        return {"residual_bound": _residual_bound(held, after.score, limits.buckets, design, rules)}

    return Fitted(calibrator, base.notes, SampleTrace(trace), measure=measure)


def _residual_bound(
    rows: Predictions, probability: Array, buckets: int, design: Sample, rules: Sequence[Conditions]
) -> float:
    """An upper bound on the largest |E[(Y − f) · 1{cell}]|, from rows that no step has seen.

    The largest belongs to one fixed cell and sign, so the bound needs no correction.
    """
    cells, residual = GroupBuckets(rows, buckets, rules), rows.outcome - probability
    bucket = cells.bucket_of(logit(probability))
    excess = np.abs(cells.sums(cells.atom, bucket, rows.mass * residual)).ravel()
    variance = cells.sums(cells.atom, bucket, design.row_variances(rows, residual**2)).ravel()
    unit, alpha = design.unit(rows), design.alpha
    bounds = (e + sum_margin(v, unit, alpha) for e, v in set(zip(excess, variance, strict=True)))
    return float(max(bounds) / rows.mass.sum())


@dataclass(frozen=True)
class _Pools:
    """The rows, or for many rows their pools: those alike in groups, outcome and about in logit."""

    rows: Predictions
    design: Sample
    pool: Array
    logits: Array
    atom: Array
    label: Array

    @classmethod
    def of(cls, rows: Predictions, design: Sample, cells: GroupBuckets, logits: Array) -> "_Pools":
        if len(rows) <= _WORTH_POOLING:
            return cls(rows, design, np.arange(len(rows)), logits, cells.atom, rows.outcome)
        band = np.floor(logits / _POOL_WIDTH) + cells.bucket_of(logits)
        band = (band - band.min()).astype(np.intp)
        width = 2 * (int(band.max()) + 1)
        keys, pool = compact(
            cells.atom * width + 2 * band + rows.outcome.astype(np.intp),
            (int(cells.atom.max()) + 1) * width,
        )
        mean = totals_by(pool, rows.mass * logits, len(keys)) / totals_by(
            pool, rows.mass, len(keys)
        )
        return cls(rows, design, pool, mean, keys // width, floats(keys % 2))

    def weighed(self, count: Array) -> tuple[Array, Array]:
        """Each pool's sum of weights and of their squares, under these counts of the rows."""
        rows, size = replace(self.rows, count=count), len(self.logits)
        squares = self.design.row_variances(rows, 1.0)
        return totals_by(self.pool, rows.mass, size), totals_by(self.pool, squares, size)


def _losses_by_stop(
    cells: GroupBuckets, pools: _Pools, train: Array, test: Array, limits: Limits
) -> Array:
    """The log loss on the `test` counts, were the steps to end at each of the stops."""
    mass, _ = pools.weighed(test)
    held = np.flatnonzero(mass)

    def loss(current: Array) -> float:
        return float(
            dot(mass[held], losses.log_loss(current[held], pools.label[held], is_logit=True))
        )

    by_stop, weakest = np.full(len(_STOPS), loss(pools.logits)), np.inf
    for _, evidence, current in _path(cells, pools, train, limits):
        weakest = min(weakest, evidence)
        by_stop[np.array(_STOPS) < weakest] = loss(current)
    return by_stop


def _path(
    cells: GroupBuckets, pools: _Pools, count: Array, limits: Limits
) -> Iterator[tuple[Step, float, Array]]:
    """Each step, its evidence, and the logits after it. Rows with a count of 0 only follow."""
    logits, label, (mass, squares) = pools.logits.copy(), pools.label, pools.weighed(count)
    probability, bucket = sigmoid(logits), cells.bucket_of(logits)
    edges = np.unique(np.linspace(0, cells.buckets, _MOST_RANGE_EDGES + 1).round().astype(int))
    first, stop = (edges[side] for side in np.triu_indices(len(edges), k=1))
    unit = float(squares.sum() / mass.sum())

    def by_range(values: Array) -> Array:
        sums = running_total(cells.sums(pools.atom, bucket, values))
        return floats(sums[:, stop] - sums[:, first])

    for _ in range(_MOST_STEPS):
        weight, excess = by_range(mass), by_range(mass * (label - probability))
        # One row more of variance keeps a single surprise among tiny scores from being evidence.
        variance = np.maximum(by_range(squares * probability * (1 - probability)), 0) + unit**2
        is_off = (weight >= float(limits.min_mass) * mass.sum()) & (
            abs(excess) > float(limits.max_residual) * weight
        )
        evidence = np.where(is_off, abs(excess) / np.sqrt(variance), 0)
        group, span = np.unravel_index(evidence.argmax(), evidence.shape)
        if evidence[group, span] <= _STOPS[-1]:
            return
        moved = np.flatnonzero(
            cells.members(int(group), pools.atom) & (bucket >= first[span]) & (bucket < stop[span])
        )
        shift = _DAMPING * _balancing_shift(logits[moved], mass[moved], label[moved], unit)
        logits[moved] += shift
        probability[moved], bucket[moved] = sigmoid(logits[moved]), cells.bucket_of(logits[moved])
        step = cells.step(int(group), int(first[span]), int(stop[span]), shift)
        yield step, float(evidence[group, span]), logits


def _balancing_shift(logits: Array, mass: Array, label: Array, unit: float) -> float:
    """The shift that leaves no residual, with one made-up row of each outcome to keep it finite."""
    offset, weight = np.append(logits, 0.0), np.append(mass, 2 * unit)
    shift = fit_logistic(
        np.ones((1, len(weight))), np.append(mass * label, unit), weight, offset=offset
    )
    return 0.0 if shift is None else float(shift[0])
