"""Signs in the sums that rows repeat each other, and so are not the independent draws that every
interval takes them for."""

import numpy as np

from demur import words
from demur.core.arithmetic import dot, floats
from demur.core.histogram import whole_histogram
from demur.core.tally import Sums
from demur.metrics.results import Doubt

# So many counts are all even by chance once in a billion times.
_MANY_SCORES = 30
_MANY_DISAGREEMENTS, _NEARLY_NONE, _WORTH_SAYING = 20, 0.1, 0.2
_BANDS = 20
_FIX = (
    "Repeats are no new evidence, so the intervals are too narrow and the verdicts too sure. Drop "
    "them, or name the column that they share with --cluster."
)


def repeats_doubt(tally: Sums) -> Doubt | None:
    """A doubt, if every row comes several times, or rows with one score nearly always agree."""
    layout, cells = tally.layout, tally.cells
    is_plain = not (layout.population or layout.clustered or layout.chance)
    if not is_plain or "count" in tally.columns or len(cells) < _MANY_SCORES:
        return None
    # Where an entry's rows weigh alike, this is their number.
    mass = cells.mass
    rows = mass if cells.squares is None else mass**2 / np.where(mass > 0, cells.squares, 1)
    times = int(
        np.gcd.reduce(np.rint(rows[:, :: len(cells) // 1000 + 1]).astype(np.int64), axis=None)
    )
    if times > 1 and np.allclose(rows / times, np.rint(rows / times)):
        return Doubt("repeats", f"Every row seems to be there {times:,} times. {_FIX}")
    if cells.on_grid or not layout.labelled or layout.weighted:
        return None
    return _agreement_doubt(tally)


def _agreement_doubt(tally: Sums) -> Doubt | None:
    """Independent rows with one score disagree as often as any two rows with about that score."""
    if tally.cells.totals["rows"].sum() < (1 + _WORTH_SAYING / 2) * len(tally.cells):
        return None
    whole = whole_histogram(tally.cells)
    starts = whole.band_starts(_BANDS)
    bands = whole.pooled(starts)
    rate = np.repeat(floats(bands.positive / bands.weight), np.diff(starts, append=len(whole)))
    # Each score's rows count as one sample, so that a few crowded scores cannot decide.
    is_tied, size = whole.weight > 1, whole.weight
    expected = dot(2 * rate * (1 - rate), floats(is_tied))
    seen = dot(2 * whole.positive * whole.negative, is_tied / np.maximum(size * (size - 1), 1))
    added = dot(size * (size - 1), rate * (1 - rate)) / max(dot(size, rate * (1 - rate)), 1e-9)
    if expected < _MANY_DISAGREEMENTS or seen > _NEARLY_NONE * expected or added < _WORTH_SAYING:
        return None
    tied = words.percent(dot(size, floats(is_tied)) / size.sum())
    return Doubt(
        "repeats",
        f"Rows with the same score ({tied} of all) nearly always have the same outcome, so they "
        f"seem to be repeats of one case. {_FIX}",
    )
