"""A monitor's settings: how each is checked, and their defaults."""

from collections.abc import Iterable
from typing import Any, Literal, Self

from demur.core.errors import DemurError
from demur.monitor.learners.ocpq import dense_grid, even_grid
from demur.options import LARGEST_SEED, choice, confidence, proportion, whole_number
from demur.saved.versions import Strict
from demur.words import quoted

LIVE_METHODS = ("tracker", "ocpq")
# ACI needs every label, which only a labelled history has.
REPLAY_METHODS = (*LIVE_METHODS, "aci")
USUAL_COVERAGE, USUAL_QUERY_RATE = "9/10", 0.05
USUAL_THRESHOLDS, _MOST_THRESHOLDS = 21, 10_000


class MonitorSettings(Strict):
    """The settings of a monitor or a replay, in the form that a state file keeps.

    None leaves a setting to the policy, or else to its default. `coverage` is a fraction's text.
    A monitor `from_format_1` keeps its learner and its policy's rule as they were, and its tracker
    is the method "window". The value remembers which settings were given, as only those must match
    a file that is reopened.
    """

    method: Literal["tracker", "ocpq", "aci", "window"] = "tracker"
    coverage: str | None = None
    max_error: float | None = None
    min_recall: float | None = None
    per: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    frozen: bool = False
    from_format_1: bool = False
    queries: Literal["uniform", "targeted"] | None = None
    query_rate: float | None = None
    seed: int = 0
    horizon: int | None = None
    thresholds: tuple[float, ...] | None = None
    confidence_level: float = 0.95
    baseline_accuracy: float | None = None
    baseline_rows: int | None = None

    def with_defaults(self, **defaults: object) -> Self:
        """These settings, with each default filling in for one that was not given."""
        return self.model_validate(defaults | self.model_dump(exclude_unset=True))

    def for_replay(self, rows: int) -> Self:
        """These settings for a history of T rows: OCPQ's horizon is T, or the rate T^(−1/3)."""
        rounds = max(rows, 2)
        if self.method == "ocpq":
            return self.with_defaults(horizon=rounds)
        return self.with_defaults(query_rate=rounds ** (-1 / 3))

    def checked(self) -> Self:
        """These settings, unless they hold one that would silently be ignored."""
        for name in ("horizon", "thresholds"):
            if self.method != "ocpq" and getattr(self, name) is not None:
                raise DemurError(f"--{name} is for --method ocpq. The {self.method} needs none.")
        if self.baseline_rows is not None and self.baseline_accuracy is None:
            raise DemurError(
                "--baseline-rows is how many rows --baseline-accuracy is from. Give both."
            )
        if self.max_error is not None and self.min_recall is not None:
            raise DemurError(
                "--max-error and --min-recall each set the decision, so a monitor keeps only one. "
                "To catch a class and be sure of what is selected, fit a policy with --min-recall "
                "and --min-precision."
            )
        if self.queries == "targeted" and self.method != "tracker":
            raise DemurError(f"--queries targeted is for the tracker, not --method {self.method}.")
        return self


def parse_settings(
    methods: tuple[str, ...],
    *,
    method: object = None,
    coverage: object = None,
    max_error: object = None,
    min_recall: object = None,
    per: object = None,
    by: object = None,
    frozen: object = None,
    queries: object = None,
    query_rate: object = None,
    seed: object = None,
    horizon: object = None,
    thresholds: object = None,
    confidence_level: object = None,
    baseline_accuracy: object = None,
    baseline_rows: object = None,
) -> MonitorSettings:
    """A caller's keywords as settings, each checked on its own. None means not given."""
    given: dict[str, Any] = {}
    if method is not None:
        given["method"] = choice("--method", method, methods)
    if coverage is not None:
        given["coverage"] = str(proportion("--coverage", coverage, ends=False))
    for name, level in (("max_error", max_error), ("min_recall", min_recall)):
        if level is not None:
            given[name] = float(proportion(f"--{name.replace('_', '-')}", level, ends=False))
    for name, columns in (("per", per), ("by", by)):
        if columns is not None:
            each = columns if isinstance(columns, list | tuple) else [columns]
            given[name] = tuple(dict.fromkeys(map(str, each)))
    if frozen is not None:
        given["frozen"] = bool(frozen)
    if queries is not None:
        given["queries"] = choice("--queries", queries, ("uniform", "targeted"))
    if query_rate is not None:
        given["query_rate"] = _query_rate(query_rate)
    if seed is not None:
        given["seed"] = whole_number("--seed", seed, least=0, most=LARGEST_SEED)
    if horizon is not None:
        given["horizon"] = whole_number("--horizon", horizon, least=2, most=10**15)
    if thresholds is not None:
        given["thresholds"] = _thresholds(thresholds)
    if confidence_level is not None:
        given["confidence_level"] = float(confidence(confidence_level))
    if baseline_accuracy is not None:
        given["baseline_accuracy"] = float(proportion("--baseline-accuracy", baseline_accuracy))
    if baseline_rows is not None:
        rows = whole_number("--baseline-rows", baseline_rows, least=1, most=10**12)
        given["baseline_rows"] = rows
    return MonitorSettings(**given)


def _query_rate(value: object) -> float:
    rate = float(proportion("--query-rate", value, ends=False))
    if not 1e-9 <= rate <= 1 - 1e-9:
        raise DemurError(f"--query-rate is too near 0 or 1 at {quoted(value)}. Try 0.05.")
    return rate


def _thresholds(value: object) -> tuple[float, ...]:
    """OCPQ's grid, from "even", "dense", a number of evenly spaced thresholds, or a list."""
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
        return dense_grid() if is_dense else even_grid(USUAL_THRESHOLDS)
    return even_grid(whole_number("--thresholds", value, least=2, most=_MOST_THRESHOLDS))
