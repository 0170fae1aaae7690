"""Whether the labelled rows, weighted by their stated chances, add up to all the rows.

They do not where the chances are wrong, where some rows had none, or where picked rows were left
without a label. No estimate is then right.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import special

from demur import words
from demur.core.arithmetic import Array, floats, totals_by
from demur.core.histogram import whole_histogram
from demur.core.tally import Sums
from demur.metrics.grouping import Grouping
from demur.metrics.missing_labels import Gap
from demur.metrics.rates import first_selected
from demur.metrics.results import Doubt
from demur.metrics.settings import Settings

_PLAINLY_OFF, _SURELY = 0.9, 0.01
_BANDS = 10

# The names of some sets of rows, and which set each entry is in: of the labelled, and of all.
Partition = tuple[Sequence[str], Array, Array]


def chances_doubt(tally: Sums, grouped: Sequence[Grouping], settings: Settings) -> Doubt | None:
    if (gap := chances_gap(tally, grouped, settings)) is None:
        return None
    effect = "So figures that need a label may be wrong, and no claim that needs one can hold."
    return Doubt("labels", f"{gap.cause} {effect} {gap.remedy}")


def chances_gap(tally: Sums, grouped: Sequence[Grouping], settings: Settings) -> Gap | None:
    """How the labels fall short, if in some set of rows the two sums surely differ by over a tenth.

    The tally is one `with_chances`. Each sum of inverse chances is bounded as a gamma variable.
    """
    assert tally.unlabelled is not None
    labelled, frame = tally.cells, tally.unlabelled.cells
    assert labelled.squares is not None
    assert labelled.heaviest is not None
    partitions, heaviest = list(_partitions(tally, grouped, settings)), labelled.heaviest.max()
    for names, own, every in partitions:
        stood_for, squares = (
            totals_by(own, sums.sum(axis=0), len(names))
            for sums in (labelled.mass, labelled.squares)
        )
        there = totals_by(every, frame.mass.sum(axis=0), len(names))
        tail = _SURELY / 2 / len(partitions) / len(names)
        most = _gamma(stood_for + heaviest, squares + heaviest**2, 1 - tail)
        least = _gamma(stood_for, squares, tail)
        off = np.maximum(
            _PLAINLY_OFF * there / most, _PLAINLY_OFF * least / np.maximum(there, 1e-99)
        )
        if off.max() > 1:
            worst = int(off.argmax())
            share = words.percent(stood_for[worst] / there[worst])
            return _gap(tally, names[worst], share)
    return None


def _gap(tally: Sums, name: str, share: str) -> Gap:
    cause = "The --chance does not fit the labels"
    fix = (
        "Check that it is the chance of being picked, that every row had one, and that every "
        "picked row was labelled."
    )
    if tally.layout.chance == "uniform":
        cause = "The labels are no uniform sample"
        fix = "Give the column of chances as --chance, or pick rows with demur sample."
    found = f"among {name}, the labelled rows stand for {share} of the rows that there are."
    return Gap("Labels", f"{cause}: {found}", fix)


def _partitions(
    tally: Sums, grouped: Sequence[Grouping], settings: Settings
) -> Iterator[Partition]:
    assert tally.unlabelled is not None
    sheets = tally.cells, tally.unlabelled.cells
    whole = whole_histogram(sheets[1])

    def by_score(names: Sequence[str], starts: Array) -> Partition:
        own, every = (np.searchsorted(whole.score[starts], s.score, "right") - 1 for s in sheets)
        return names, own, every

    def by_group(names: Sequence[str]) -> Partition:
        distinct, number = np.unique(names, return_inverse=True)
        return distinct.tolist(), number[sheets[0].group], number[sheets[1].group]

    yield by_score(["all the rows"], np.array([0]))
    cut = first_selected(settings.oriented(whole), settings)
    if settings.selects and 0 < cut < len(whole):
        sides, turn = ["the rows not selected", "the selected rows"], -1 if settings.reversed else 1
        yield by_score(sides[::turn], np.array([0, turn * cut % len(whole)]))
    starts = whole.band_starts(_BANDS)
    ends = zip(whole.score[starts], whole.score[np.append(starts[1:], len(whole)) - 1], strict=True)
    yield by_score([f"the rows scored from {low:.6g} to {high:.6g}" for low, high in ends], starts)
    for each in grouped:
        yield by_group([words.quoted(" & ".join(each.name_of[g])) for g in tally.groups])
    if tally.layout.has_proxy:
        near = [f"near {g[-1]}" if g[-1] else "missing" for g in tally.groups]
        yield by_group([f"the rows whose proxy is {value}" for value in near])


def _gamma(mean: Array, variance: Array, level: float) -> Array:
    scale = variance / np.maximum(mean, 1e-99)
    return floats(
        np.nan_to_num(special.gammaincinv(mean / np.maximum(scale, 1e-99), level)) * scale
    )
