"""The account of where every row went, and the reasons for which one is left out.

The reasons are keys in the JSON and in saved tallies, so their spelling is fixed. Only this module
spells or recognises them.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

FILTERED = "filtered out by --where"
WEIGHTLESS = "weight or count of 0"
GATED, LEARNT = "handed over by --abstain-on", "trained the model"
_MISSING = "missing "
# The column under which `Rows.unscored` counts periods, as their own may be a segment too.
OF_PERIODS = "--time"


def lacking(noun: str) -> str:
    """The reason for a row with a missing value, such as its "label"."""
    return _MISSING + noun


def unweighed(column: str) -> str:
    """The column under which `Rows.unscored` counts those of a column that lack a weight."""
    return f"--weight {column}"


@dataclass(frozen=True)
class Rows:
    """Where each row went: `read` is `used` plus all that were `left_out`, by reason.

    `unscored` counts the rows with no score again, by column and name: of each group, segment and
    period. The column '' has their weight by label: each class's name, or '0' and '1'. Where rows
    were picked for a label by a known chance, those without one are `used` too, and `labelled`
    counts the others.
    """

    used: int = 0
    left_out: Mapping[str, int] = field(default_factory=dict)
    unscored: tuple[tuple[str, str, float], ...] = field(default=(), compare=False, repr=False)
    labelled: int | None = None

    @property
    def read(self) -> int:
        return self.used + sum(self.left_out.values())

    @property
    def missing(self) -> dict[str, int]:
        """The rows left out for a missing value, by the noun that `lacking` was given."""
        return {
            reason.removeprefix(_MISSING): count
            for reason, count in self.left_out.items()
            if reason.startswith(_MISSING)
        }

    def __add__(self, other: "Rows") -> "Rows":
        reasons = Counter(self.left_out) + Counter(other.left_out)
        unscored: dict[tuple[str, str], float] = defaultdict(float)
        for column, name, count in (*self.unscored, *other.unscored):
            unscored[column, name] += count
        counts = tuple((*key, count) for key, count in sorted(unscored.items()))
        known = [rows.labelled for rows in (self, other) if rows.labelled is not None]
        labelled = sum(known) if known else None
        return Rows(self.used + other.used, dict(sorted(reasons.items())), counts, labelled)

    def to_dict(self) -> dict[str, object]:
        labelled = {} if self.labelled is None else {"labelled": self.labelled}
        return {"read": self.read, "used": self.used, **labelled, "left_out": dict(self.left_out)}
