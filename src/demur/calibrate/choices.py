"""What `--calibrator` can name: auto, a registered method, or multicalibration.

Loading a policy imports this, so each choice imports its own fit, which needs SciPy.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np

from demur.calibrate.base import FitOptions, Fitted
from demur.calibrate.base_rate import BaseRate
from demur.calibrate.classes import PerClass, PerClassTrace
from demur.calibrate.methods import METHODS, CalibrationMethod, PlainCalibrator, PlainTrace
from demur.calibrate.multicalibration import Multicalibration, PopulationTrace, SampleTrace
from demur.core.errors import DemurError
from demur.core.predictions import Kind, Predictions
from demur.options import Numeric, choice, proportion, whole_number

if TYPE_CHECKING:
    from demur.metrics.variance import Design


@dataclass(frozen=True, kw_only=True)
class CalibratorChoice:
    """A choice of calibrator, and what the fit of a policy must know of it.

    Attributes:
        fit: Takes the rows, their design, a source of splits, and whether to keep a trace.
        learns: Whether it uses the labels, so that a guarantee needs other rows.
        reads_groups: Whether it needs groups or features.
        sums: The tallies that it can be fitted to.
        held_out_from: If it cannot be cross-validated, the rows from which a fifth is held out.
        is_needed: If it may choose to change nothing, whether some rows plainly call for a change.
        can_fall: Whether it is named so as to turn a rating round, if it must be.
    """

    name: str
    fit: Callable[[Predictions, "Design", np.random.Generator, bool], Fitted]
    sums: Literal["any", "unweighted", "none"]
    learns: bool = True
    on_logits: bool = True
    takes_ratings: bool = True
    takes_classes: bool = True
    reads_groups: bool = False
    held_out_from: float | None = None
    is_needed: Callable[[Predictions, "Design", np.random.Generator], bool] | None = None
    can_fall: bool = False

    def reorders(self, kind: Kind) -> bool:
        """Whether it is there to rank rows in another order than the model does."""
        return self.reads_groups or (self.can_fall and kind is Kind.RATING)


def _auto() -> CalibratorChoice:
    from demur.calibrate.select import fit_auto, is_plainly_miscalibrated

    return CalibratorChoice(
        name="auto", fit=fit_auto, sums="unweighted", is_needed=is_plainly_miscalibrated
    )


def _named(method: CalibrationMethod) -> CalibratorChoice:
    from demur.calibrate.select import fit_method

    return CalibratorChoice(
        name=method.name,
        fit=lambda rows, _, __, trace: fit_method(method, rows, FitOptions(trace=trace)),
        sums="any",
        learns=method.parameters > 0,
        on_logits=method.on_logits,
        takes_ratings=method.takes_ratings,
        takes_classes=method.classes != "never",
        can_fall=method.takes_ratings and method.on_logits,
    )


def _multicalibration(
    *, max_residual: Numeric = 0.01, min_mass: Numeric = 0.01, buckets: int = 10
) -> CalibratorChoice:
    from demur.calibrate import boosting

    limits = boosting.Limits(
        proportion("--max-residual", max_residual, ends=False),
        proportion("--min-mass", min_mass, ends=False),
        whole_number("--buckets", buckets, least=1, most=1000),
    )
    return CalibratorChoice(
        name="multicalibration",
        fit=partial(boosting.fit_multicalibration, limits),
        sums="none",
        takes_ratings=False,
        takes_classes=False,
        reads_groups=True,
        held_out_from=1.25 * boosting.FEWEST_ROWS,
    )


# The keywords of each entry are that calibrator's options.
CHOICES: dict[str, Callable[..., CalibratorChoice]] = {
    "auto": _auto,
    **{name: partial(_named, m) for name, m in METHODS.items() if m.offered != "by auto"},
    "multicalibration": _multicalibration,
}
CALIBRATOR_TYPES = (*get_args(PlainCalibrator), PerClass, Multicalibration, BaseRate)
TRACE_TYPES = (PlainTrace, PerClassTrace, PopulationTrace, SampleTrace)


def calibrator_for(name: object, options: Mapping[str, object]) -> CalibratorChoice:
    """The named choice, with the options that were given."""
    make = CHOICES[choice("--calibrator", name, list(CHOICES))]
    for option in options:
        if option not in signature(make).parameters:
            owner = next(n for n, other in CHOICES.items() if option in signature(other).parameters)
            flag = option.replace("_", "-")
            raise DemurError(f"--{flag} is for --calibrator {owner}. Give that too.")
    return make(**options)
