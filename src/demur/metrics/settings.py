"""The choices that an audit is judged under."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any, TypeAlias

from demur.core.errors import DemurError
from demur.core.histogram import Histogram
from demur.core.predictions import Kind
from demur.core.tally import Cutpoints, HasCutpoints
from demur.metrics.variance import Design, design_at
from demur.options import Numeric, proportion
from demur.words import quoted

CLAIMS = (
    "calibration",
    "calibration_within_groups",
    "demographic_parity",
    "equal_opportunity",
    "equalized_odds",
    "predictive_parity",
    "positive_balance",
    "negative_balance",
)
SAMPLE_TOLERANCE = Fraction(1, 20)

Tolerance: TypeAlias = Numeric | Mapping[str, Numeric] | Iterable[Numeric]


@dataclass(frozen=True)
class Settings(HasCutpoints):
    """What the rows are and how they are judged. A population has no `confidence_level`.

    `adverse` says that being selected is bad news, and is None where that was not given. `reversed`
    says that a lower rating means a likelier event. `reference` names a group for some columns.
    `costs` are those of a false positive and of a false negative. `chance` says how rows were
    picked for a label, and `scarce` is as in `Sample`. `lone` has the columns and names of the
    slices that are one cluster each.
    """

    kind: Kind
    labelled: bool
    cutpoints: Cutpoints
    tolerance: Mapping[str, Fraction]
    confidence_level: Fraction | None
    precision: str = "float64"
    adverse: bool | None = None
    reversed: bool = False
    has_threshold: bool = True
    reference: Mapping[str, str] | None = None
    costs: tuple[Fraction, Fraction] | None = None
    chance: str | None = None
    period: str | None = None
    scarce: tuple[str, float] = field(default=("rows", 1.0), compare=False)
    lone: frozenset[tuple[tuple[str, ...], tuple[str, ...]]] = field(
        default=frozenset(), compare=False, repr=False
    )

    @property
    def selects(self) -> bool:
        """Whether each row is selected or not."""
        return self.kind.is_binary and self.has_threshold

    @property
    def threshold(self) -> Fraction:
        """The threshold on the scale of `oriented` scores."""
        return -self.cutpoints.threshold if self.reversed else self.cutpoints.threshold

    @property
    def is_high_better(self) -> bool:
        """Whether a higher score or rating, as it was given, is the better one to get."""
        return bool(self.adverse) == self.reversed

    def oriented(self, histogram: Histogram) -> Histogram:
        """The rows on a scale where a higher score means that the event is likelier."""
        return histogram.negated() if self.reversed else histogram

    @cached_property
    def design(self) -> Design:
        return design_at(self.confidence_level, self.scarce)

    def to_dict(self) -> dict[str, Any]:
        cost, level = self.cutpoints.reject_cost, self.confidence_level
        has_threshold = self.has_threshold and self.kind in (Kind.PROBABILITY, Kind.RATING)
        stated = {
            "adverse": self.adverse,
            "reversed": self.reversed or None,
            "reference": self.reference,
            "cost_fp": self.costs and float(self.costs[0]),
            "cost_fn": self.costs and float(self.costs[1]),
            "chance": self.chance,
            "period": self.period,
        }
        return {
            "kind": self.kind.value,
            "labelled": self.labelled,
            "threshold": float(self.cutpoints.threshold) if has_threshold else None,
            "reject_cost": None if cost is None else float(cost),
            "bins": self.cutpoints.bins,
            "confidence_level": None if level is None else float(level),
            "tolerance": {claim: float(value) for claim, value in self.tolerance.items()},
        } | {name: value for name, value in stated.items() if value is not None}


def tolerances(given: Tolerance | None, *, population: bool) -> dict[str, Fraction]:
    """Each claim's tolerance, from a number, `CLAIM=VALUE` texts, or a mapping."""
    default = Fraction(0) if population else SAMPLE_TOLERANCE
    named: dict[str, Fraction] = {}
    for claim, value in _entries(given):
        if claim is None:
            default = proportion("--tolerance", value)
        elif (key := claim.strip().lower().replace("-", "_")) in CLAIMS:
            named[key] = proportion(f"--tolerance {key}", value)
        else:
            raise DemurError(
                f"--tolerance names no claim called {quoted(claim)}. "
                f"The claims are {', '.join(CLAIMS)}."
            )
    named.setdefault("calibration_within_groups", named.get("calibration", default))
    return {claim: named.get(claim, default) for claim in CLAIMS}


def _entries(given: Tolerance | None) -> list[tuple[str | None, object]]:
    """Pairs of a claim and its tolerance. A claim of None stands for all."""
    if given is None:
        return []
    if isinstance(given, Mapping):
        return [(str(claim), value) for claim, value in given.items()]
    if isinstance(given, str) and "=" in given:
        claim, _, value = given.partition("=")
        return [(claim, value)]
    if isinstance(given, str) or not isinstance(given, Iterable):
        return [(None, given)]
    return [entry for item in given for entry in _entries(item)]
