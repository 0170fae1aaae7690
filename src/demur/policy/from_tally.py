"""Fitting a policy to a tally: its cells become counted rows, and take the ordinary fit."""

from dataclasses import replace

import numpy as np

from demur.calibrate.choices import CHOICES
from demur.core.arithmetic import Array, floats, ranks, totals_by
from demur.core.cells import Cells
from demur.core.errors import DemurError
from demur.core.predictions import Categories, Kind, Predictions, logit
from demur.core.tally import Sums
from demur.decide.goal import flags, goals
from demur.policy.fit import fit_policy
from demur.policy.plan import Plan
from demur.policy.policy import FittedPolicy, Inputs

_WAY_ROUND = "Fit on the rows, or on a random sample of them that fits one machine."
_ON_GRID = "The tally is on the grid, so the fit and its report take each score as its cell's mean."
_WEIGHTED = (
    "A tally keeps sums of weights, not each one. The calibrator needs no more, but the report's "
    "counts and ranges are from each score's effective number of rows."
)


def check_plan(plan: Plan) -> None:
    """Refuses a goal or a calibrator that needs the rows."""
    if not plan.goal.works_on_sums:
        names = [name for goal in goals() if goal.works_on_sums for name in goal.required()]
        served = f"{', '.join(flags([name]) for name in names[:-1])} and {flags(names[-1:])}"
        raise DemurError(
            f"{flags(plan.goal.required())} sets its rule on rows, and here a tally or Spark gives "
            f"only sums, which serve {served}. {_WAY_ROUND}"
        )
    if plan.calibrator.sums == "none":
        raise DemurError(
            f"{plan.calibrator.name.capitalize()} needs the rows, and a tally or Spark gives only "
            f"sums. {_WAY_ROUND}"
        )


def check_sums(plan: Plan, kind: Kind, *, population: bool, weighted: bool) -> None:
    """Refuses sums that cannot stand in for the rows."""
    if kind is Kind.CLASSES:
        raise DemurError(
            "Calibrating several classes needs each row's probabilities together, which sums do "
            f"not keep. {_WAY_ROUND} On Spark, --positive calibrates one class."
        )
    if kind not in (Kind.PROBABILITY, Kind.RATING):
        raise DemurError(
            "A policy from sums needs a score, and this tally is of --prediction. Tally the rows "
            "again with --score, --logit or --rating, or fit on the rows."
        )
    if population:
        raise DemurError("A --population is fitted from its rows, on one machine. Give those.")
    if weighted and plan.calibrator.sums != "any":
        usable = ", ".join(name for name, make in CHOICES.items() if make().sums == "any")
        raise DemurError(
            f"--calibrator {plan.calibrator.name} holds rows out to compare methods, and sums of "
            f"weights cannot be split into rows again. Name one: {usable}."
        )
    plan.check_against(kind, ())


def fit_tally(
    sums: Sums, plan: Plan, columns: Inputs, classes: tuple[str, ...], *, keep_case: bool
) -> FittedPolicy:
    """The policy that the tally's rows would give, as far as its sums tell."""
    rows = _as_rows(sums)
    if columns.role in ("logit", "logits") and plan.calibrator.on_logits:
        rows = _as_logits(rows)
    policy = fit_policy(rows, plan, columns, classes, sums.rows, keep_case=keep_case)
    notes = [_ON_GRID] if sums.cells.on_grid else []
    total = round(float(sums.cells.totals["rows"].sum()))
    if rows.total_count != total:
        notes.append(_WEIGHTED)
    data = replace(policy.data, rows=total, calibrator_rows=total if plan.calibrator.learns else 0)
    return replace(policy, data=data, notes=(*notes, *policy.notes))


def _as_rows(sums: Sums) -> Predictions:
    """One row for each cell and outcome. With no weights and no grid, nothing has been lost."""
    cells = sums.cells
    label, cell = np.nonzero(cells.mass)
    mass = floats(cells.mass[label, cell])
    count, weight = mass, None
    if cells.squares is not None:
        count = np.maximum(np.round(mass / cells.squares[label, cell] * mass), 1)
        weight = mass / count
    groups = {}
    for place, column in enumerate(sums.layout.by):
        names = sorted({group[place] for group in sums.groups})
        code = {name: at for at, name in enumerate(names)}
        codes = np.array([code[group[place]] for group in sums.groups])
        groups[column] = Categories(codes[cells.group[cell]], tuple(names))
    return Predictions(
        sums.layout.kind,
        _scores(cells, is_probability=sums.layout.kind is Kind.PROBABILITY)[cell],
        floats(label),
        weight=weight,
        count=count,
        groups=groups,
        precision=sums.precision,
    )


def _scores(cells: Cells, *, is_probability: bool) -> Array:
    """Each cell's score. On the grid it is the mean over both outcomes, since one mean for each
    would give them away."""
    if cells.score_mass is None:
        return cells.score
    lowest, place = ranks(cells.score)
    sums, mass = (
        totals_by(place, s.sum(axis=0), len(lowest)) for s in (cells.score_mass, cells.mass)
    )
    mean = sums / mass
    # Rounding must not carry a mean out of its cell, or off the threshold that a cell is for.
    mean = np.where(np.isclose(mean, lowest, rtol=1e-10, atol=0), lowest, mean)
    beyond = np.append(lowest[1:], 1.0 if is_probability else np.inf)
    return floats(np.maximum(np.minimum(mean, np.nextafter(beyond, -np.inf)), lowest)[place])


def _as_logits(rows: Predictions) -> Predictions:
    logits = logit(rows.values)
    if np.isinf(logits).any():
        raise DemurError(
            "Some logits are so large that their probabilities, which are what a tally keeps, "
            "are exactly 0 or 1. Use --calibrator isotonic, or fit on the rows."
        )
    return replace(rows, given=logits, is_logit=True)
