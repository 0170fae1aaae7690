"""Signs that the fitting rows are no plain sample of those to come, each as a note for the user.

Recall and precision rest on that more than other figures do, and rows cannot prove it. These
three ways of breaking it are common, and leave a mark.
"""

from collections.abc import Iterator

import numpy as np

from demur import words
from demur.core.arithmetic import Array, floats, ranks
from demur.core.predictions import Kind, Predictions, logit
from demur.core.sampling import has_clusters

_FEWEST_ROWS = 100
# On the logit scale, the lowest twentieth of a bell curve spans over half of its quartiles' range.
_ABRUPT = 0.2
_FEWEST_AT_EDGE, _SHARE_AT_EDGE = 3, 0.01
_FEWEST_COPIED = 10


def cut_off(rows: Predictions) -> Iterator[str]:
    """The scores stop abruptly, with positives at the edge: only flagged rows may be here."""
    if rows.kind is Kind.RATING or rows.total_count < _FEWEST_ROWS:
        return
    scores, positive, negative = _by_score(rows)
    if len(scores) < 2 or not 0 < scores[0] < scores[1] < 1:
        return
    reached = np.cumsum(positive + negative) / rows.total_count
    edge, tenth, low, high = np.searchsorted(reached, [0.05, 0.1, 0.25, 0.75])
    position = logit(np.minimum(scores[[0, max(edge, 1), low, high]], 1 - 1e-6))
    is_abrupt = position[1] - position[0] < _ABRUPT * (position[3] - position[2])
    at_edge = positive[: tenth + 1].sum()
    if is_abrupt and at_edge >= max(_FEWEST_AT_EDGE, _SHARE_AT_EDGE * positive.sum()):
        yield (
            f"The scores stop abruptly at {scores[0]:.3g}, with positives among the lowest. If "
            "only flagged rows are here, the positives under that score were never counted, and "
            "the true recall may be far lower. Label a random sample of the other rows too, and "
            "give each row's --chance."
        )


def copied(rows: Predictions) -> Iterator[str]:
    """Positives share scores with each other, but not with the negatives around them."""
    if has_clusters(rows):
        return
    _, positive, negative = _by_score(rows)
    # Coarse scores tie as well, but with both labels, wherever the two lie side by side.
    follows_negatives = (positive[1:] > 0) & (positive[:-1] == 0)
    copies = np.count_nonzero(follows_negatives & (positive[1:] > 1) & (negative[1:] == 0))
    if copies >= _FEWEST_COPIED and 2 * copies > np.count_nonzero(follows_negatives):
        yield (
            f"The {words.counted(positive.sum(), 'positive')} have only "
            f"{np.count_nonzero(positive):,} distinct scores, which hardly any negative has, so "
            "they seem to be copies. The promise counts each copy as new evidence, and is then too "
            "sure. Drop the copies, or name the column that they share with --cluster."
        )


def balanced(rows: Predictions) -> Iterator[str]:
    """Exactly half of the rows are positives, as after resampling."""
    positives = float(floats(rows.counts) @ floats(rows.outcome))
    if rows.weight is None and _FEWEST_ROWS <= rows.total_count == 2 * positives:
        yield (
            "Exactly half of these rows are positives. If they were resampled to that, the promise "
            "is for such a mix alone: give the share of positives in use as --base-rate."
        )


def _by_score(rows: Predictions) -> tuple[Array, Array, Array]:
    """The distinct scores from the lowest, and the positives and the negatives at each."""
    scores, place = ranks(floats(rows.score))
    count, label = floats(rows.counts), floats(rows.outcome)
    return scores, np.bincount(place, count * label), np.bincount(place, count * (1 - label))
