"""A monitor's settings, checked once and kept as they were written."""

from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import cached_property
from typing import Any, Literal

from demur.core.errors import DemurError
from demur.monitor.learners.base import Learner
from demur.monitor.learners.ocpq import FIRST_HORIZON, Ocpq, dense_grid, even_grid
from demur.monitor.learners.tracker import Tracker
from demur.options import LARGEST_SEED, choice, confidence, proportion, whole_number
from demur.saved.versions import Strict
from demur.words import quoted

USUAL_QUERY_RATE = 0.05
_USUAL_THRESHOLDS, _MOST_THRESHOLDS = 21, 10_000
_USUAL_BASELINE_ROWS = 1000


class MonitorSettings(Strict):
    """`coverage` is a fraction's text. `query_rate` is None for OCPQ's own schedule."""

    method: Literal["tracker", "ocpq", "aci"] = "tracker"
    coverage: str = "9/10"
    query_rate: float | None = None
    seed: int = 0
    horizon: int | None = None
    thresholds: tuple[float, ...] | None = None
    confidence_level: float = 0.95
    baseline_accuracy: float | None = None
    baseline_rows: int | None = None

    @cached_property
    def learner(self) -> Learner[Any]:
        coverage = Fraction(self.coverage)
        if self.method == "ocpq":
            grid = self.thresholds or even_grid(_USUAL_THRESHOLDS)
            return Ocpq(float(coverage), grid, self.horizon or FIRST_HORIZON, self.query_rate)
        return Tracker(
            coverage, 1.0 if self.method == "aci" else self.query_rate or USUAL_QUERY_RATE
        )

    @property
    def baseline(self) -> tuple[float, float]:
        """The errors and rows that the alarm starts from."""
        if self.baseline_accuracy is None:
            return 0.0, 0.0
        rows = self.baseline_rows or _USUAL_BASELINE_ROWS
        return (1 - self.baseline_accuracy) * rows, rows

    def checked(self) -> "MonitorSettings":
        """Refuses what the method would silently ignore."""
        for name in ("horizon", "thresholds"):
            if self.method != "ocpq" and getattr(self, name) is not None:
                raise DemurError(f"--{name} is for --method ocpq. The {self.method} needs none.")
        if self.baseline_rows is not None and self.baseline_accuracy is None:
            raise DemurError(
                "--baseline-rows is how many rows --baseline-accuracy is from. Give both."
            )
        return self


def given_settings(keywords: Mapping[str, Any], methods: tuple[str, ...]) -> dict[str, Any]:
    """The settings among the keywords that are not None, each checked and in its saved form."""
    parsers = {
        "method": lambda value: choice("--method", value, methods),
        "coverage": lambda value: str(proportion("--coverage", value, ends=False)),
        "query_rate": _query_rate,
        "seed": lambda value: whole_number("--seed", value, least=0, most=LARGEST_SEED),
        "horizon": lambda value: whole_number("--horizon", value, least=2, most=10**15),
        "thresholds": _thresholds,
        "confidence_level": lambda value: float(confidence(value)),
        "baseline_accuracy": lambda value: float(proportion("--baseline-accuracy", value)),
        "baseline_rows": lambda value: whole_number("--baseline-rows", value, least=1, most=10**12),
    }
    return {n: parse(keywords[n]) for n, parse in parsers.items() if keywords.get(n) is not None}  # type: ignore[no-untyped-call]


def _query_rate(value: object) -> float:
    rate = float(proportion("--query-rate", value, ends=False))
    if not 1e-9 <= rate <= 1 - 1e-9:
        raise DemurError(f"--query-rate is too near 0 or 1 at {quoted(value)}. Try 0.05.")
    return rate


def _thresholds(value: object) -> tuple[float, ...]:
    """ "even", "dense", a number of evenly spaced thresholds, or a list."""
    if isinstance(value, str) and "," in value:
        value = value.split(",")
    if isinstance(value, Iterable) and not isinstance(value, str):
        grid = sorted({float(proportion("--thresholds", item)) for item in value})
        if 1 not in grid or len(grid) > _MOST_THRESHOLDS:
            raise DemurError(
                "--thresholds must include 1, whose set always covers and so gives the guarantee, "
                f"and can number {_MOST_THRESHOLDS:,} at most."
            )
        return tuple(grid)
    text = str(value).strip().lower()
    if text.isalpha():
        is_dense = choice("--thresholds", text, ("even", "dense")) == "dense"
        return dense_grid() if is_dense else even_grid(_USUAL_THRESHOLDS)
    return even_grid(whole_number("--thresholds", value, least=2, most=_MOST_THRESHOLDS))
