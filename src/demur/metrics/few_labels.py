"""The sums of all the rows, estimated from a few that were labelled with known chances.

A model m = P(Y = 1 | score, proxy) stands in for the missing labels, and the labelled rows correct
it: each row's outcome is taken as m + L·(Y − m)/π, where L says that it was labelled and π is the
chance of that (Robins, Rotnitzky and Zhao, 1994). Any sum that is linear in Y is then right on
average, however poor the model is. A good one only lowers the noise. At a single score, such a sum
may be negative or exceed the rows there.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import special

from demur.core.arithmetic import Array, floats, running_total, totals_by
from demur.core.cells import Cells, joined
from demur.core.histogram import whole_histogram
from demur.core.logistic import combined, fit_logistic, information
from demur.core.predictions import Kind, logit, sigmoid
from demur.core.replicates import Replicates, joined_replicates
from demur.core.tally import Sums, settle

_FURTHEST_LOGIT = 8.0
# The prior's standard deviations about "the score is right": of the intercept, the slope, a proxy
# taken as a probability and as log-odds, and a proxy's being missing.
_PRIOR = np.array([1.0, 0.5, 6.0, 0.25, 1.0])
_OUTCOMES = np.array([[0.0], [1.0]])


@dataclass(frozen=True)
class _Model:
    """A logistic model of the label. `proxy` has each group's, and `known` lists scores beside
    the log-odds that they stand for."""

    proxy: Array
    known: tuple[Array, Array]
    has_offset: bool
    coefficients: Array
    covariance: Array

    def inputs(self, group: Array, score: Array) -> tuple[Array, Array]:
        """The regressors and the offset."""
        logits, proxy = np.interp(score, *self.known), self.proxy[group]
        is_missing = np.isnan(proxy)
        proxy = np.where(is_missing, 0.5, proxy)
        sure = np.clip(logit(proxy), -4, 4)
        regressors = np.stack([np.ones(len(score)), logits, proxy - 0.5, sure, is_missing])
        return regressors, logits * self.has_offset

    def chance(self, group: Array, score: Array) -> Array:
        regressors, offset = self.inputs(group, score)
        return sigmoid(combined(self.coefficients, regressors) + offset)

    def chance_without(self, cells: Cells, weight: Array) -> Array:
        """For a row of each entry and outcome, the chance from a fit that leaves that row out.

        It takes one Newton step from the whole fit (Pregibon, 1981). `weight` is the row's.
        """
        regressors, offset = self.inputs(cells.group, cells.score)
        logits = combined(self.coefficients, regressors) + offset
        chance = sigmoid(logits)
        leverage = weight * np.einsum("ik,ij,jk->k", regressors, self.covariance, regressors)
        rest = np.maximum(1 - leverage * chance * (1 - chance), 0.1)
        return sigmoid(logits - leverage * (_OUTCOMES - chance) / rest)


def with_chances(tally: Sums) -> Sums:
    """The tally with each labelled row weighted by the inverse of its chance, even where that is
    `uniform` and so known only now; and with the same groups and grid as all its rows have."""
    frame = tally.unlabelled
    assert frame is not None
    number = {group: place for place, group in enumerate(frame.groups)}
    cells = tally.cells.regrouped(np.array([number[g] for g in tally.groups]), len(number))
    if tally.layout.chance == "uniform":
        cells = _scaled(cells, frame.cells.totals["rows"].sum() / cells.totals["rows"].sum())
    if frame.cells.on_grid:
        cells = settle(cells, tally.layout, on_grid=True)
    return replace(tally, groups=frame.groups, cells=cells)


def estimated(tally: Sums) -> Sums:
    """The sums that all the rows would give if they had labels, from a tally `with_chances`."""
    assert tally.unlabelled is not None
    labelled, frame = tally.cells, tally.unlabelled.cells
    assert labelled.squares is not None
    assert labelled.label_noise is not None
    own_weight = labelled.squares / np.where(labelled.mass > 0, labelled.mass, 1)
    unit = float(labelled.squares.sum() / labelled.mass.sum())
    model = _fitted(tally, unit)

    # A labelled row stands for others too. For those, its residual is from a fit without it.
    for_others = labelled.label_noise / np.where(labelled.squares > 0, labelled.squares, 1)
    chance = model.chance(labelled.group, labelled.score)
    left_out = model.chance_without(labelled, own_weight / unit)
    residual = labelled.mass * (_OUTCOMES - chance - (left_out - chance) * for_others)
    weight = labelled.mass.sum(axis=0)
    score = (
        labelled.score if labelled.score_mass is None else labelled.score_mass.sum(axis=0) / weight
    )
    correction = replace(
        labelled,
        mass=_moved(residual),
        squares=None if frame.squares is None else _moved(residual * own_weight * (1 - for_others)),
        score_mass=_moved(residual * score) if frame.on_grid else None,
        heaviest=None if frame.squares is None else np.zeros(len(labelled)),
        label_noise=labelled.label_noise * (_OUTCOMES - left_out) ** 2,
        label_weight=labelled.heaviest,
        totals={"rows": 0 * frame.totals["rows"]},
        replicates=None,
    )
    guess = model.chance(frame.group, frame.score)
    modelled = replace(
        frame,
        mass=_split(frame.mass, guess),
        squares=_split(frame.squares, guess),
        score_mass=_split(frame.score_mass, guess),
        label_noise=np.zeros_like(frame.mass),
        label_weight=np.zeros(len(frame)),
        replicates=None,
    )
    cells = joined([modelled, correction]).pooled()
    replicates = None
    if frame.replicates is not None and labelled.replicates is not None:
        replicates = _replicates(frame.replicates, labelled.replicates, model, tally.layout.kind)
    totals = {**_losses(cells, labelled, tally.layout.kind), "labelled": labelled.totals["rows"]}
    cells = replace(cells, totals=totals | dict(cells.totals), replicates=replicates)
    return replace(tally, cells=cells, unlabelled=None)


def _fitted(tally: Sums, unit: float) -> _Model:
    """The model of the labels, with a ridge that pulls it toward the score itself."""
    assert tally.unlabelled is not None
    cells, kind = tally.cells, tally.layout.kind
    every = whole_histogram(replace(tally.unlabelled.cells, replicates=None))
    if kind.has_probabilities:
        logits = np.clip(logit(every.score), -_FURTHEST_LOGIT, _FURTHEST_LOGIT)
    else:
        # A rating's scale means nothing, so its rank is used.
        below = running_total(every.weight)[:-1] + every.weight / 2
        logits = 3 * special.ndtri(np.clip(below / every.weight.sum(), 1e-4, 1 - 1e-4))
    proxy = np.array(
        [float(g[-1] or "nan") if tally.layout.has_proxy else 0.5 for g in tally.groups]
    )
    precision = np.diag(_PRIOR**-2.0)
    model = _Model(proxy, (every.score, logits), kind.has_probabilities, 0 * _PRIOR, precision)
    regressors, offset = model.inputs(cells.group, cells.score)
    weight = cells.mass.sum(axis=0) / unit
    # Many made-up rows, each a short way along one regressor, act as a normal prior.
    rows = 400.0
    prior = np.diag(2 / _PRIOR / rows**0.5)
    coefficients = fit_logistic(
        np.hstack([regressors, prior]),
        np.append(cells.mass[1] / unit, np.full(len(prior), rows / 2)),
        np.append(weight, np.full(len(prior), rows)),
        offset=np.append(offset, np.zeros(len(prior))),
    )
    model = model if coefficients is None else replace(model, coefficients=coefficients)
    chance = model.chance(cells.group, cells.score)
    known = information(regressors, weight * chance * (1 - chance)) + precision
    return replace(model, covariance=np.linalg.inv(known))


def _scaled(cells: Cells, factor: float) -> Cells:
    """The labelled rows, each standing for `factor` rows."""
    assert cells.squares is not None
    assert cells.heaviest is not None
    losses = ("brier", "log_loss")
    powers = {n: 2 if n.startswith("squares.") else n.startswith(losses) for n in cells.totals}
    own = cells.replicates and replace(
        cells.replicates,
        mass=cells.replicates.mass * factor,
        score_mass=cells.replicates.score_mass * factor,
        losses={name: sums * factor for name, sums in cells.replicates.losses.items()},
    )
    return replace(
        cells,
        mass=cells.mass * factor,
        squares=cells.squares * factor**2,
        score_mass=None if cells.score_mass is None else cells.score_mass * factor,
        heaviest=cells.heaviest * factor,
        label_noise=cells.squares * factor * (factor - 1),
        totals={name: sums * factor ** powers[name] for name, sums in cells.totals.items()},
        replicates=own,
    )


def _split(sums: Array | None, chance: Array) -> Any:
    """Sums over both outcomes, shared between them by the chance of a positive."""
    return None if sums is None else sums.sum(axis=0) * np.stack([1 - chance, chance])


def _moved(residual: Array) -> Array:
    """Each entry's residuals, as so much mass taken from the negatives to the positives."""
    return floats(residual.sum(axis=0) * (2 * _OUTCOMES - 1))


def _losses(cells: Cells, labelled: Cells, kind: Kind) -> dict[str, Array]:
    """Each group's sums of losses. A loss over several classes is no function of the top label's
    being right, so it is of the labelled rows alone, whose weight is then the `loss_weight`."""
    size = cells.group_count
    if kind is Kind.CLASSES:
        assert labelled.squares is not None
        return dict(labelled.totals) | {
            "loss_weight": totals_by(labelled.group, labelled.mass.sum(axis=0), size),
            "squares.loss_weight": totals_by(labelled.group, labelled.squares.sum(axis=0), size),
        }
    if kind is not Kind.PROBABILITY:
        return {}
    weight = cells.mass.sum(axis=0)
    score = cells.score if cells.score_mass is None else cells.score_mass.sum(axis=0) / weight
    found = {name: labelled.totals[name] for name in ("certain", "certain_and_wrong")}
    for name, loss in binary_losses(score).items():
        for prefix, mass in (("", cells.mass), ("squares.", cells.squares)):
            for suffix, values in (("", loss), (".squared", loss**2)):
                if mass is not None:
                    sums = totals_by(cells.group, (mass * values).sum(axis=0), size)
                    found[f"{prefix}{name}{suffix}"] = sums
    return found


def binary_losses(score: Array) -> dict[str, Array]:
    """The losses of a negative and of a positive at each score; 0 in place of an infinite one."""
    given = np.clip(np.stack([1 - score, score]), 0, 1)
    return {"brier": (1 - given) ** 2, "log_loss": -np.log(np.where(given > 0, given, 1))}


def _replicates(frame: Replicates, labelled: Replicates, model: _Model, kind: Kind) -> Replicates:
    """The same estimate for each replicate."""

    def chance(own: Replicates) -> Array:
        return model.chance(own.group, own.score_mass.sum(axis=0) / own.mass.sum(axis=0))

    losses = {}
    if kind is Kind.CLASSES:
        losses = {**labelled.losses, "loss_weight": labelled.mass.sum(axis=0)}
    guess = chance(frame)
    modelled = replace(
        frame,
        mass=_split(frame.mass, guess),
        losses={name: np.zeros(len(frame)) for name in losses},
    )
    correction = replace(
        labelled,
        mass=_moved(labelled.mass * (_OUTCOMES - chance(labelled))),
        score_mass=0 * labelled.score_mass,
        losses=losses,
    )
    return joined_replicates([modelled, correction], frame.sizes).pooled()
