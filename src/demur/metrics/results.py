"""What an audit finds. A figure that does not apply is None, and is left out of the JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from demur.core.about import About
from demur.core.estimate import Estimate
from demur.core.records import Record
from demur.core.tally import Rows
from demur.metrics.curves import Curve
from demur.metrics.settings import Settings
from demur.metrics.tradeoff import Tradeoff
from demur.metrics.verdicts import Finding, Verdict

FORMAT = "demur.audit/1"
# An unknown group is in no comparison. A small one is left out of the impact ratios alone.
Exclusion: TypeAlias = Literal["unknown", "small"]


@dataclass(frozen=True)
class ScoreBand(Record):
    """The outcomes at one score or rating, or at a run of them from `score` to `score_high`."""

    score: Estimate
    score_high: Estimate
    outcome_rate: Estimate
    residual: Estimate | None = None


@dataclass(frozen=True)
class Slice(Record):
    """The figures of all the rows, or of one group. docs/audit.md defines each."""

    count: int
    effective_count: float | None = None
    calibration: Finding | None = None
    base_rate: Estimate | None = None
    mean_score: Estimate | None = None
    brier: Estimate | None = None
    reliability: Estimate | None = None
    resolution: Estimate | None = None
    uncertainty: Estimate | None = None
    log_loss: Estimate | None = None
    auc: Estimate | None = None
    ece: Estimate | None = None
    ece_if_calibrated: Estimate | None = None
    calibration_slope: Estimate | None = None
    calibration_intercept: Estimate | None = None
    certain_count: int | None = None
    accuracy: Estimate | None = None
    selection_rate: Estimate | None = None
    tpr: Estimate | None = None
    fpr: Estimate | None = None
    fnr: Estimate | None = None
    ppv: Estimate | None = None
    npv: Estimate | None = None
    impact_ratio: Estimate | None = None
    mean_score_positive: Estimate | None = None
    mean_score_negative: Estimate | None = None
    answer_rate: Estimate | None = None
    answered_wrong: Estimate | None = None
    selective_risk: Estimate | None = None
    total_cost: Estimate | None = None
    by_score: Sequence[ScoreBand] | None = field(default=None, repr=False)
    favourable_rate: Estimate | None = None
    excluded: Exclusion | None = None
    observed_expected: Estimate | None = None
    average_precision: Estimate | None = None
    ks: Estimate | None = None
    specificity: Estimate | None = None
    expected_cost: Estimate | None = None
    labelled: int | None = None

    def __repr__(self) -> str:
        shown = (f"{k}={v!r}" for k, v in vars(self).items() if v is not None and k != "by_score")
        return f"{type(self).__name__}({', '.join(shown)})"


@dataclass(frozen=True, repr=False)
class Intersection(Slice):
    """The slice where several groups meet. `groups` maps each column to its group's name."""

    groups: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, repr=False)
class Period(Slice):
    """The slice of one period. All but the reference have the population stability index beside
    what noise alone would give, and the `change` in some figures since the reference."""

    psi: Estimate | None = None
    psi_if_stable: Estimate | None = None
    change: Mapping[str, Estimate] | None = None


@dataclass(frozen=True)
class Fairness(Record):
    """The claims about one way of grouping the rows."""

    calibration_within_groups: Finding | None = None
    demographic_parity: Finding | None = None
    equal_opportunity: Finding | None = None
    equalized_odds: Finding | None = None
    predictive_parity: Finding | None = None
    positive_balance: Finding | None = None
    negative_balance: Finding | None = None

    def items(self) -> list[tuple[str, Finding]]:
        """The claims that apply, with their findings."""
        return [(claim, finding) for claim, finding in vars(self).items() if finding is not None]


@dataclass(frozen=True)
class Subgroup(Record):
    """`gap` is the outcome rate less the mean score, on the rows that confirmed the rule."""

    rule: str
    count: int
    gap: Estimate
    p_value: float | None
    summary: str


@dataclass(frozen=True)
class Comparison(Record):
    """The candidate's figures less those of the baseline in `column`."""

    column: str
    summary: str
    overall: Mapping[str, Estimate]
    groups: Mapping[str, Mapping[str, Mapping[str, Estimate]]]


@dataclass(frozen=True, kw_only=True)
class HiringCategory(Record):
    """One row of a hiring table. The scoring rate is the share on the median's better side.

    A rating with no threshold has that alone. `favourable_rate` is there if selection is adverse.
    """

    groups: Mapping[str, str]
    applicants: int | float
    selected: int | float | None = None
    selection_rate: Estimate | None = None
    impact_ratio: Estimate | None = None
    excluded: bool
    scoring_rate: Estimate | None = None
    scoring_impact_ratio: Estimate | None = None
    favourable_rate: Estimate | None = None


@dataclass(frozen=True)
class HiringTable(Record):
    """The categories of some columns, and how many applicants are in none."""

    columns: Sequence[str]
    unknown: int | float
    categories: Sequence[HiringCategory]


@dataclass(frozen=True)
class Hiring(Record):
    """Every hiring table, with the median score."""

    summary: str
    median: float | None
    tables: Sequence[HiringTable]


@dataclass(frozen=True)
class Doubt(Record):
    """A reason why the verdicts may answer another question than the one that was meant.

    It is `about` the `rows` that are in no figure, the `labels` that are missing, a `leak` of
    the label, the `columns` given, the scores' `ranking`, a `selection` of almost nobody or
    everybody, the `direction` of good news, the `reference` group, the `baseline`, rows that are
    `repeats`, too few `clusters`, `periods` with no labels, missing `dates`, rows that `trained`
    the model, or a `reading` of the file that is probably wrong.
    """

    about: Literal[
        "trained",
        "reading",
        "rows",
        "labels",
        "leak",
        "columns",
        "ranking",
        "selection",
        "direction",
        "reference",
        "baseline",
        "repeats",
        "clusters",
        "periods",
        "dates",
    ]
    summary: str


@dataclass(frozen=True)
class Requirement(Record):
    """The verdict on one `--require`."""

    requirement: str
    verdict: Verdict
    summary: str


@dataclass(frozen=True)
class Reading:
    """The `words` with which a command reads an audit's files again, and the columns that it
    `banded` or searched as `features`. Paths belong to one machine, so this is not in the JSON."""

    words: Sequence[str]
    banded: Sequence[str] = ()
    features: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True, repr=False)
class Breakdown(Record):
    """One score's figures, overall and by group, and its claims."""

    overall: Slice
    groups: Mapping[str, Mapping[str, Slice]]
    fairness: Mapping[str, Fairness]
    tradeoffs: Mapping[str, Tradeoff] | None = None
    intersections: Sequence[Intersection] | None = None
    intersection_fairness: Fairness | None = None


@dataclass(frozen=True, kw_only=True, repr=False)
class Ideal(Breakdown):
    """The audit of the true probability as a score; `gain` is what it takes off the Brier score."""

    gain: Estimate


@dataclass(frozen=True, kw_only=True, repr=False)
class Results(Breakdown):
    """Everything that an audit reports."""

    rows: Rows
    settings: Settings
    columns: Mapping[str, str]
    notes: Sequence[str]
    on_grid: bool
    doubts: Sequence[Doubt] | None = None
    sheet: str | None = None
    where: Sequence[str] | None = None
    classes: Mapping[str, Slice] | None = None
    ideal: Ideal | None = None
    subgroups: Sequence[Subgroup] | None = None
    baseline: Comparison | None = None
    hiring: Hiring | None = None
    requirements: Sequence[Requirement] | None = None
    sha256: str | None = None
    curves: Mapping[str, Curve] | None = None
    group_curves: Mapping[str, Mapping[str, Curve]] | None = None
    clusters: int | None = None
    segments: Mapping[str, Mapping[str, Slice]] | None = None
    periods: Mapping[str, Period] | None = None
    about: About | None = None
    _reading: Reading | None = field(default=None, compare=False)

    @property
    def mode(self) -> str:
        return "population" if self.settings.confidence_level is None else "sample"

    def to_dict(self) -> dict[str, Any]:
        """What `--json` writes."""
        document = {"format": FORMAT, "mode": self.mode, "rows": None} | super().to_dict()
        document.pop("_reading", None)
        return document
