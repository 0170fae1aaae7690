"""Whether the parts of a table can share the one chance of a label that `uniform` gives them."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import NormalDist

from demur.core.errors import DemurError
from demur.words import percent

# Rows that would have had so many labels have none by chance once in a thousand times.
SURELY_LABELLED = 7
_PLAINLY_FEWER, _SURELY = 0.9, 0.001


@dataclass(eq=False)
class LabelShare:
    """One part's rows, and those with a label, by period. Without --time the period is ''."""

    rows: Counter[str] = field(default_factory=Counter)
    labels: Counter[str] = field(default_factory=Counter)

    def add(self, other: "LabelShare") -> None:
        self.rows.update(other.rows)
        self.labels.update(other.labels)


def check_alike(parts: Mapping[str, LabelShare]) -> None:
    """Refuses parts of which one's labelled share is surely under 9/10 of the rest's, or over.

    A period with no labels yet is in no figure that needs one, so it does not count.
    """
    whole = LabelShare()
    for part in parts.values():
        whole.add(part)
    if len(parts) < 2 or not (labels := whole.labels.total()):
        return
    usual = labels / whole.rows.total()
    counted = {p for p, n in whole.rows.items() if whole.labels[p] or usual * n < SURELY_LABELLED}
    rows = {
        title: sum(n for p, n in own.rows.items() if p in counted) for title, own in parts.items()
    }
    every, limit = sum(rows.values()), NormalDist().inv_cdf(1 - _SURELY / 2 / len(parts))
    surprise = {
        title: _surprise(parts[title].labels.total(), labels, size / (every - size))
        for title, size in rows.items()
        if 0 < size < every
    }
    worst = max(surprise, key=surprise.__getitem__, default=None)
    if worst is None or surprise[worst] <= limit:
        return
    own, size = parts[worst].labels.total(), rows[worst]
    raise DemurError(
        f"Labels are on {percent(own / size)} of the rows of {worst} but "
        f"{percent((labels - own) / (every - size))} of the others, so they have no one chance, "
        "which --chance uniform or --proxy alone assumes. Add a column with each row's chance, "
        "such as its own file's labelled share, and give it as --chance. If one sample was drawn "
        "from all the rows together, put them in one file."
    )


def _surprise(own: int, labels: int, odds: float) -> float:
    """How many standard deviations a part's labels are beyond what its odds of a row allow.

    It is the root of the binomial deviance, which stays right for small counts.
    """
    least, most = (o / (1 + o) for o in (odds * _PLAINLY_FEWER, odds / _PLAINLY_FEWER))
    allowed = min(max(own / labels, least), most)
    sides = ((own, allowed), (labels - own, 1 - allowed))
    return math.sqrt(max(2 * sum(n * math.log(n / labels / p) for n, p in sides if n), 0))
