"""Opening the JSON of an audit."""

from typing import Any

from demur.api.audit import Audit
from demur.core.predictions import Kind
from demur.core.tally import Cutpoints
from demur.metrics.results import FORMAT, Results
from demur.metrics.settings import Settings
from demur.saved.results import as_written, read_through, restored
from demur.saved.versions import Strict, check_format


class _SavedSettings(Strict):
    kind: Kind
    labelled: bool
    threshold: float | None
    reject_cost: float | None
    bins: int
    confidence_level: float | None
    tolerance: dict[str, float]
    adverse: bool | None = None
    reversed: bool = False
    reference: dict[str, str] | None = None
    cost_fp: float | None = None
    cost_fn: float | None = None
    chance: str | None = None
    period: str | None = None

    def restored(self) -> Settings:
        threshold, cost, level = (
            None if value is None else as_written(value)
            for value in (self.threshold, self.reject_cost, self.confidence_level)
        )
        threshold = Cutpoints().threshold if threshold is None else threshold
        tolerance = {claim: as_written(value) for claim, value in self.tolerance.items()}
        costs = None
        if self.cost_fp is not None and self.cost_fn is not None:
            costs = as_written(self.cost_fp), as_written(self.cost_fn)
        return Settings(
            self.kind,
            self.labelled,
            Cutpoints(threshold, cost, self.bins),
            tolerance,
            level,
            adverse=self.adverse,
            reversed=self.reversed,
            reference=self.reference,
            costs=costs,
            chance=self.chance,
            period=self.period,
            has_threshold=self.threshold is not None or self.kind is not Kind.RATING,
        )


def audit_from(document: Any, title: str) -> Audit:
    check_format(document, FORMAT, title)
    fields = {key: value for key, value in document.items() if key not in ("format", "mode")}
    return Audit(**vars(restored(Results, fields, title)))


read_through(Settings, _SavedSettings, _SavedSettings.restored)
