"""What a fit finds of its own policy, as typed values and as JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias

from demur.core.about import About
from demur.core.estimate import Estimate
from demur.core.records import Record
from demur.core.tally import Rows
from demur.metrics.verdicts import Finding
from demur.policy.warm_start import WarmStart

Basis: TypeAlias = Literal["held out", "cross-validated", "fitting rows"]
# Only "calibration" is a finding.
StageFigures: TypeAlias = Mapping[str, Estimate | Finding]


@dataclass(frozen=True, kw_only=True)
class ClassFigures:
    """The rule's figures on the rows of one true class."""

    count: int
    before: Mapping[str, Estimate] | None = None
    after: Mapping[str, Estimate]

    @property
    def stages(self) -> dict[str, Mapping[str, Estimate]]:
        return ({} if self.before is None else {"before": self.before}) | {"after": self.after}


@dataclass(frozen=True, kw_only=True)
class Compared:
    """The figures of some rows `before` and `after` the policy. A rating has none before.

    Of many `classes`, a group keeps only those that the rule does worst for.
    """

    count: int
    before: StageFigures | None = None
    after: StageFigures
    classes: Mapping[str, ClassFigures] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.after.get("accuracy"), Estimate):
            raise ValueError("it has no accuracy")

    @property
    def stages(self) -> dict[str, StageFigures]:
        before = {} if self.before is None else {"before": self.before}
        return before | {"after": self.after}

    def estimates(self, stage: str) -> dict[str, Estimate]:
        """A stage's figures, less its findings."""
        return {n: found for n, found in self.stages[stage].items() if isinstance(found, Estimate)}


@dataclass(frozen=True, kw_only=True)
class FitReport(Record):
    """How a policy did, `overall` and in the `groups` of each column.

    Attributes:
        basis: The rows that the probabilities were judged on, as `rule_basis` is for the rule.
        confidence_level: That of the intervals. A population has none.
        gaps: The largest difference between groups, by column, stage and rate.
        candidates: The log loss of each method that auto compared, of which it took `chosen`.
        gated_share: What `abstain_on` hands over. Every other figure is of the rest.
        calibrator_figures: The calibrator's own. In JSON they stand beside the other fields.
    """

    rows: Rows
    basis: Basis
    rule_basis: Basis
    confidence_level: float | None
    overall: Compared
    groups: Mapping[str, Mapping[str, Compared]]
    gaps: Mapping[str, Mapping[str, Mapping[str, Estimate]]] | None = None
    candidates: Mapping[str, float | None] | None = None
    chosen: str | None = None
    warm_start: WarmStart | None = None
    about: About | None = None
    gated_share: float | None = None
    calibrator_figures: Mapping[str, float] = field(default_factory=dict)

    @cached_property
    def document(self) -> dict[str, Any]:
        """As it stands in JSON."""
        found = self.to_dict()
        found |= found.pop("calibrator_figures")
        return found
