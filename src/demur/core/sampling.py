"""Rows in an order of their own, and splits of them that do not depend on how they arrived."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core import limits
from demur.core.arithmetic import Array, floats, fractions, run_starts
from demur.core.cells import compact
from demur.core.draws import mixed, text_keys
from demur.core.errors import DemurError
from demur.core.matrix import Matrix
from demur.core.predictions import Categories, Feature, Kind, Predictions

# NumPy's hypergeometric sampler takes fewer than this many.
_LARGEST_URN = 10**9
_WORTH_LISTING = 20_000


def concatenated(batches: Sequence[Predictions]) -> Predictions:
    """The batches as one, without their ids. Logits beside probabilities become probabilities."""
    if len({batch.is_logit for batch in batches}) > 1:
        batches = [batch.with_probabilities(batch.by_class) for batch in batches]
    first = batches[0]

    return replace(
        first,
        given=Matrix.stacked([batch.matrix for batch in batches])
        if any(isinstance(batch.given, Matrix) for batch in batches)
        else np.concatenate([batch.values for batch in batches]),
        label=_joined([batch.label for batch in batches]),
        weight=_joined([batch.weight for batch in batches]),
        count=_joined([batch.count for batch in batches]),
        groups={name: _joined([b.groups[name] for b in batches]) for name in first.groups},
        ids=None,
        features={name: _joined([b.features[name] for b in batches]) for name in first.features},
        baseline=_joined([batch.baseline for batch in batches]),
        extras={role: _joined([b.extras[role] for b in batches]) for role in first.extras},
    )


def canonical(rows: Predictions) -> tuple[Predictions, str]:
    """The distinct rows with their counts, in the order of their hashes; and a hash of all.

    Shuffling the rows, or writing repeats as a count, gives the same result.
    """
    if rows.weight is not None and not rows.is_exact and np.ptp(rows.weight) == 0:
        rows = replace(rows, weight=None)
    rows = replace(rows, extras={r: c for r, c in rows.extras.items() if r not in rows.incidental})
    if rows.total_count > limits.DRAWN_ROWS:
        raise DemurError(
            f"The --count adds up to over {limits.DRAWN_ROWS:.0e} rows, too many to split. If "
            "these are not numbers of rows, give the column as --weight."
        )
    keys = _row_keys(rows)
    order = np.argsort(keys)
    starts = run_starts(keys[order])
    count = np.add.reduceat(floats(rows.counts)[order], starts)
    digest = hashlib.sha256(keys[order[starts]].astype("<u8").tobytes())
    digest.update(count.astype("<f8").tobytes())
    count = fractions(count.astype(np.int64)) if rows.is_exact else count
    return replace(rows.take(order[starts]), count=count), digest.hexdigest()


def has_clusters(rows: Predictions) -> bool:
    return "cluster" in rows.extras


def cluster_numbers(rows: Predictions) -> Array | None:
    """Each row's cluster, numbered from 0; or None if the rows are independent."""
    if not has_clusters(rows):
        return None
    ids = np.asarray(rows.extras["cluster"])
    if ids.dtype == np.intp:
        return compact(ids, int(ids.max(initial=0)) + 1)[1]
    numbers: Array = np.unique(ids, return_inverse=True)[1]
    return numbers


def with_numbered_clusters(rows: Predictions) -> Predictions:
    """The rows with small numbers in place of their clusters' hashes, which saves many sorts."""
    cluster = cluster_numbers(rows)
    return rows if cluster is None else replace(rows, extras={**rows.extras, "cluster": cluster})


def independent_units(rows: Predictions) -> int:
    """How many clusters there are, or without them how many rows."""
    cluster = cluster_numbers(rows)
    return rows.total_count if cluster is None else int(cluster.max(initial=-1)) + 1


def split(rows: Predictions, shares: Sequence[float], random: np.random.Generator) -> Array:
    """The count of each row in each part. A row's count divides as its repeats would.

    A cluster is never divided, so with clusters the shares are of their number.
    """
    if (cluster := cluster_numbers(rows)) is not None:
        size = int(cluster.max()) + 1
        stops = np.round(np.cumsum(shares) / sum(shares) * size)
        place = np.searchsorted(stops, random.permutation(size), side="right")[cluster]
        return floats(rows.counts * (place == np.arange(len(shares))[:, None]))
    left, share_left = rows.counts.astype(np.int64), float(sum(shares))
    parts = []
    for share in shares[:-1]:
        size = int(left.sum(dtype=np.float64))
        if size < _LARGEST_URN:
            # Listing every repeat is far faster, where there are many rows and few repeats.
            is_listed = _WORTH_LISTING < len(left) > size / 4
            part = random.multivariate_hypergeometric(
                left, round(size * share / share_left), method="count" if is_listed else "marginals"
            )
        else:
            part = random.binomial(left, share / share_left)
        parts.append(part)
        left, share_left = left - part, share_left - share
    return floats(np.stack([*parts, left]))


def recounted(rows: Predictions, count: Array) -> Predictions:
    """The rows whose new count is above zero."""
    return replace(rows, count=count).take(np.flatnonzero(count))


def folds(rows: Predictions, random: np.random.Generator) -> list[tuple[Array, Array]]:
    """Five pairs of counts: the rows to fit on, and the rest. Under five clusters give fewer."""
    pairs = [(rows.counts - part, part) for part in split(rows, [1] * 5, random)]
    return [(train, test) for train, test in pairs if train.any() and test.any()]


def with_hard_labels(rows: Predictions) -> Predictions:
    """A population as floats, each row with a probable label split into its two outcomes."""
    if not rows.is_exact or rows.label is None:
        return rows
    mass = floats(rows.mass)
    plain = replace(rows, given=floats(rows.values), weight=mass, count=None)
    if rows.kind is Kind.CLASSES:
        return plain
    size, chance = len(rows), floats(rows.label)
    both = plain.take(np.tile(np.arange(size), 2))
    mass = np.concatenate([mass * (1 - chance), mass * chance])
    return replace(both, label=np.repeat([0.0, 1.0], size), weight=mass).take(np.flatnonzero(mass))


def _row_keys(rows: Predictions) -> Array:
    """A 64-bit hash of each row's values, label, weight, groups, features and extras."""
    matrix = rows.matrix if rows.kind is Kind.CLASSES else Matrix.of(rows.values[:, None])
    salt = mixed(np.arange(matrix.width, dtype=np.uint64))

    def key(block: Array) -> list[Array]:
        # Adding zero widens the type and turns −0.0 into 0.0, in one pass.
        bits = np.add(block, 0.0, dtype=np.float64, casting="unsafe").view(np.uint64)
        return [mixed(np.bitwise_xor(bits, salt, out=bits)).sum(axis=1)]

    (keys,) = matrix.per_row(key)
    columns = [part for part in (rows.label, rows.weight) if part is not None]
    named = (rows.groups, rows.features, rows.extras)
    for column in (*columns, *(each[name] for each in named for name in sorted(each))):
        for bits in np.atleast_2d(_bits(column).T):
            keys = mixed(mixed(keys) ^ bits)
    return keys


def _bits(column: Array | Categories) -> Array:
    if not isinstance(column, Categories):
        return column if column.dtype == np.uint64 else floats(column).view(np.uint64)
    keys = text_keys(column.names)
    if isinstance(column, Feature):
        # A number is the same however its source spells it.
        keys = np.where(np.isnan(column.numbers), keys, (column.numbers + 0.0).view(np.uint64))
    return keys[column.codes]


def _joined(parts: Sequence[Any]) -> Any:
    """One column from its parts, which are all arrays, all names, all features or all None."""
    if not isinstance(parts[0], Categories):
        return None if parts[0] is None else np.concatenate(parts)
    names = tuple(sorted({name for part in parts for name in part.names}))
    code = {name: place for place, name in enumerate(names)}
    codes = np.concatenate([np.array([code[name] for name in p.names])[p.codes] for p in parts])
    if not isinstance(parts[0], Feature):
        return Categories(codes, names)
    spelled = {name: value for p in parts for name, value in zip(p.names, p.numbers, strict=True)}
    return Feature(codes, names, np.array([spelled[name] for name in names]))
