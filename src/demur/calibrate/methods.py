"""The registry of calibration methods that map a score, or a row of scores, by itself.

An entry here is all that fitting, auto, use on each class, the policy file and SQL need.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, Union

from demur.calibrate.base import Calibrator, FitOptions, Fitted, Identity, Trace, fit_identity
from demur.calibrate.isotonic import Isotonic, IsotonicTrace, fit_isotonic
from demur.calibrate.logistic import Beta, Platt, fit_beta, fit_platt, fit_platt_on_probability
from demur.calibrate.temperature import Temperature, fit_temperature
from demur.core.predictions import Predictions


@dataclass(frozen=True)
class CalibrationMethod:
    """A way to fit a `calibrator`, and the `trace` that the fit can keep.

    Attributes:
        parameters: How much it learns. Of methods that nearly tie, auto takes the least.
        classes: Whether it fits several classes "together", or "each" against the rest.
        on_logits: Whether it starts from the logit, so needs a floor and never gives 0.
        takes_ratings: Whether it can start from a score that is no probability.
        offered: Whether `--calibrator` can name it, auto can choose it, or both.
    """

    name: str
    calibrator: type[Calibrator]
    fit: Callable[[Predictions, FitOptions], Fitted]
    parameters: int
    classes: Literal["together", "each", "never"]
    on_logits: bool
    takes_ratings: bool
    offered: Literal["by name", "by auto", "both"] = "both"
    trace: type[Trace] | None = None


_METHODS = (
    CalibrationMethod(
        "none", Identity, fit_identity, 0, "together", on_logits=False, takes_ratings=False
    ),
    CalibrationMethod(
        "temperature", Temperature, fit_temperature, 1, "together",
        on_logits=True, takes_ratings=False,
    ),
    CalibrationMethod("platt", Platt, fit_platt, 2, "each", on_logits=True, takes_ratings=True),
    CalibrationMethod(
        "platt on probability", Platt, fit_platt_on_probability, 2, "never",
        on_logits=False, takes_ratings=False, offered="by auto",
    ),
    CalibrationMethod("beta", Beta, fit_beta, 3, "each", on_logits=True, takes_ratings=False),
    CalibrationMethod(
        "isotonic", Isotonic, fit_isotonic, 4, "each",
        on_logits=False, takes_ratings=True, trace=IsotonicTrace,
    ),
)  # fmt: skip
METHODS = {method.name: method for method in _METHODS}

# Loading a file needs the union of the registered types, where a type checker needs only the base.
if TYPE_CHECKING:
    PlainCalibrator = Calibrator
    PlainTrace = Trace
else:
    PlainCalibrator = Union[*(method.calibrator for method in _METHODS)]
    PlainTrace = Union[*(method.trace for method in _METHODS if method.trace)]
