"""Design effects: how many times the variance is that of independent rows, all with a label.

A figure gives its influence: how far a row of each outcome and score moves it. Under clusters, its
variance is the delete-one jackknife's over the replicates (Korn and Graubard, 1998). Under few
labels, it gains the noise of the labels' residuals. Either ratio rests on few events where events
are rare, so each gets one made-up event at its worst: one that a whole cluster shares, or one label
that the model of the labels did not foresee.
"""

import numpy as np

from demur.core.arithmetic import Array, floats, running_total, totals_by
from demur.core.histogram import Histogram
from demur.core.predictions import Predictions
from demur.core.replicates import SliceReplicates
from demur.core.runs import Runs
from demur.metrics.intervals import Effect

# A model of the labels can do harm, but an estimate of much more than this is noise.
_MOST_HARM = 2.0
_TINY = 1e-200
_ROUNDING = 1e-9


def of_figure(histogram: Histogram, influence: Array, among: Array) -> Effect:
    """The effect on Σ weight × influence. Both arrays go by outcome and score, and `among` says
    how far each row counts in the figure's denominator."""
    squared = influence**2
    variance = max(_dot(histogram.squares, squared), 0.0)
    labels, surprises = 1.0, np.zeros(len(histogram))
    if histogram.label_noise is not None:
        swing = abs(influence[1] - influence[0])
        surprises = histogram.label_noise * swing**2
        # Where no label could move the figure, the weights do not matter either.
        step = histogram.label_weight * swing
        worst = int(step.argmax())
        labels = _of_labels(histogram, variance, surprises.sum(), worst, swing[worst] ** 2)
    if (own := histogram.replicates) is None:
        return Effect(labels)

    # A band's rows get their mean influence. What that leaves out is taken to be shared by all
    # the rows of one replicate in that band.
    weight = np.maximum(np.diff(own.edges), _TINY)
    by_band, counted, squared_by_band = (
        _by_band(histogram, v * histogram.weight) / weight for v in (influence, among, squared)
    )
    squares = _by_band(histogram, histogram.squares)
    spread = np.maximum(squared_by_band - by_band**2, 0)
    together = float(_alike(own, _dot(own.mass, own.mass) / max(squares.sum(), _TINY)))
    left_out = max(_dot(squares, spread), 0.0) * together
    event = _event(histogram, squared)
    found = _of_sums(
        own,
        np.einsum("ybk,yk->b", own.mass, by_band),
        np.einsum("ybk,yk->b", own.mass, counted),
        _dot(histogram.squares, among**2),
        variance + float(surprises.sum()),
        event,
        float(left_out),
    )
    return found.with_labels(labels, histogram.rows)


def of_loss(histogram: Histogram, loss: str, weight: float, variance: float) -> Effect:
    """The effect of clusters on the mean of a loss that each replicate summed row by row.

    `weight` is that of the rows that have the loss, and `variance` that of their sum.
    """
    own = histogram.replicates
    assert own is not None
    sizes = own.losses.get("loss_weight", own.weight.sum(axis=1))
    sums = own.losses[loss] - sizes * own.losses[loss].sum() / weight
    squares = histogram.totals.get("squares.loss_weight", histogram.weight_squares.sum())
    # A loss is skewed, and an event is about as large as a confident mistake.
    event = float(squares) / weight * float(squares) / weight / 2
    found = _of_sums(own, sums, sizes, float(squares), variance, event)
    return found.with_labels(1.0, histogram.rows)


def of_rows(rows: Predictions, influence: Array, among: Array | float) -> Effect:
    """The effect of clusters on Σ weight × influence, where the rows are at hand."""
    if "cluster" not in rows.extras:
        return Effect()
    keys, cluster = np.unique(np.asarray(rows.extras["cluster"]), return_inverse=True)
    largest = float(totals_by(cluster, rows.counts, len(keys)).max())
    sums, sizes = (totals_by(cluster, rows.mass * v, len(keys)) for v in (influence, among))
    variance = _dot(rows.squares, influence**2)
    event = _event(rows, influence**2)
    deviations, df = _jackknife(sums, sizes)
    alike = _dot(sizes, sizes) / max(float(np.sum(rows.squares * among**2)), _TINY)
    factor = _ratio(_dot(deviations, deviations), variance, event, alike)
    return Effect(1.0, factor, min(df, _uneven_df(sizes, factor)), largest)


def of_residuals(histogram: Histogram) -> Effect:
    """The effect on the running sum of Y − S: the largest variance of any range's sum, over the
    variance of the whole sum among independent rows. The sums are not centred, as the claim is
    that they have mean 0."""
    plain, surprises = _residual_variances(histogram)
    labels = 1.0
    if histogram.label_noise is not None:
        worst = int(histogram.label_weight.argmax())
        labels = _of_labels(histogram, max(plain.sum(), 0.0), surprises.sum(), worst, 1.0)
    if (own := histogram.replicates) is None:
        return Effect(labels)
    paths = running_total(own.mass[1] - own.expected)
    places = np.arange(paths.shape[1])
    widest = float(_over_ranges(paths, paths, places[:, None], places[None, :]).max())
    sizes = own.weight.sum(axis=1)
    alike = _alike(own, _dot(sizes, sizes) / float(histogram.weight_squares.sum()))
    variance = max(plain.sum(), 0.0) + surprises.sum()
    factor = _ratio(widest, variance, histogram.unit**2, alike)
    df = min(sizes.sum() ** 2 / _dot(sizes, sizes) - 1, _uneven_df(sizes, factor))
    return Effect(1.0, factor, df, own.sizes.largest).with_labels(labels, histogram.rows)


def of_ranges(bands: Histogram, first: Array, stop: Array) -> Effect:
    """The effect on Σ (Y − S) over each run of bands, from `first` up to `stop`."""
    plain, surprises = _residual_variances(bands)
    labels = np.ones(len(first))
    if bands.label_noise is not None:
        size = len(bands)
        heaviest = np.maximum.accumulate(np.triu(np.tile(bands.label_weight, (size, 1))), axis=1)
        variance, noise = (_summed_over(v, first, stop) for v in (plain, surprises))
        labels = _label_ratio(np.maximum(variance, 0), noise, heaviest[first, stop - 1], bands.unit)
    if (own := bands.replicates) is None:
        return Effect(labels)

    # Each run is widened to whole bands of the replicates.
    reached, slack = running_total(bands.weight), _ROUNDING * own.edges[-1]
    last = len(own.edges) - 1
    low = np.clip(np.searchsorted(own.edges, reached[first] + slack) - 1, 0, last - 1)
    high = np.clip(np.searchsorted(own.edges, reached[stop] - slack), low + 1, last)
    residual, weight = running_total(own.mass[1] - own.expected), running_total(own.weight)
    variance, squares = (
        _summed_over(_by_band(bands, values), low, high)
        for values in (plain + surprises, bands.weight_squares)
    )
    mass = np.maximum(own.edges[high] - own.edges[low], _TINY)
    excess = residual.sum(axis=0)
    rate = (excess[high] - excess[low]) / mass
    together = _over_ranges(weight, weight, low, high)
    centred = _over_ranges(residual, residual, low, high) + rate**2 * together
    centred -= 2 * rate * _over_ranges(residual, weight, low, high)
    share = np.clip(together / mass / mass, _ROUNDING, 1)
    centred = np.maximum(centred, 0) / np.maximum(1 - share, _ROUNDING)
    alike = _alike(own, together / np.maximum(squares, _TINY))
    factor = _ratio(centred, np.maximum(variance, 0), bands.unit**2, alike)
    return Effect(1.0, factor, 1 / share - 1, own.sizes.largest).with_labels(labels, bands.rows)


def on_pairs(own: SliceReplicates) -> float:
    """How far the AUC moves when pairs from one replicate are left out.

    Two rows of a cluster are more alike than two of the population, and where one cluster is
    large such pairs are many.
    """
    negative, positive = np.maximum(own.mass, 0)
    outscored = running_total(negative)[:, :-1] + negative / 2
    right, right_within = positive.sum(axis=0) @ outscored.sum(axis=0), _dot(positive, outscored)
    pairs, within = positive.sum() * negative.sum(), positive.sum(axis=1) @ negative.sum(axis=1)
    if not pairs - within > _ROUNDING * pairs:
        return 0.0
    return float((right - right_within) / (pairs - within) - right / pairs)


def _event(rows: Histogram | Predictions, squared: Array) -> float:
    """The variance of a made-up event like those seen, from each row's `squared` influence."""
    typical = _dot(abs(rows.squares), squared**2)
    return rows.unit * typical / max(_dot(abs(rows.mass), squared), _TINY)


def _residual_variances(histogram: Histogram) -> tuple[Array, Array]:
    """At each score, the variance of Σ (Y − S) were every row labelled; and what few labels add."""
    score, noise = histogram.mean_score, histogram.label_noise
    plain = histogram.squares[0] * score**2 + histogram.squares[1] * (1 - score) ** 2
    return plain, np.zeros(len(score)) if noise is None else noise


def _of_labels(
    histogram: Histogram, variance: float, noise: float, worst: int, swing: float
) -> float:
    """The effect of few labels, with a made-up one at the `worst` score. `swing` is the square of
    how far an outcome there moves the figure."""
    if not swing > 0:
        return 1.0
    heaviest = histogram.label_weight[worst]
    return float(_label_ratio(variance / swing, noise / swing, heaviest, histogram.unit))


def _label_ratio(
    variance: Array | float, noise: Array | float, heaviest: Array, unit: float
) -> Array:
    """(V + noise + h²) / (V + h·w), for a made-up label of weight h among rows of weight w.

    A model that foresees nothing has noise = (h/w − 1)·V, so this is h/w: the labels alone.
    """
    heaviest = np.maximum(heaviest, unit)
    ratio = (variance + noise + heaviest**2) / (variance + heaviest * unit)
    return floats(np.clip(ratio, 1, _MOST_HARM * heaviest / unit))


def _of_sums(
    own: SliceReplicates,
    sums: Array,
    sizes: Array,
    squares: float,
    variance: float,
    event: float,
    left_out: float = 0.0,
) -> Effect:
    """The effect of clusters, from each replicate's sum of influences and its denominator."""
    sizes = np.maximum(sizes, 0)
    deviations, df = _jackknife(sums, sizes)
    alike = _alike(own, _dot(sizes, sizes) / max(squares, _TINY))
    clustered = _dot(deviations, deviations) + left_out
    shared = np.zeros(own.total)
    shared[own.numbers] = deviations / max(clustered + float(alike) * event, _TINY) ** 0.5
    factor = _ratio(clustered, variance, event, alike)
    return Effect(1.0, factor, min(df, _uneven_df(sizes, factor)), own.sizes.largest, shared)


def _uneven_df(sizes: Array, factor: Array) -> float:
    """Satterthwaite's degrees of freedom, where what a cluster's rows share grows as the square
    of its size (Imbens and Kolesár, 2016). A few large clusters may then hold all the variance."""
    if not sizes.any():
        return 0.0
    share, own = sizes / sizes.sum(), 1 / max(float(factor), 1)
    variances = own * share + (1 - own) * share**2 / _dot(share, share)
    return 1 / _dot(variances, variances)


def _jackknife(sums: Array, sizes: Array) -> tuple[Array, float]:
    """How far leaving out each replicate moves a ratio, scaled so that the squares add up to its
    variance; and the degrees of freedom, (Σd)² / Σd² − 1, of the replicates' denominators d."""
    share = sizes / max(float(sizes.sum()), _TINY)
    # Lining bands up leaves crumbs in replicates that have none of the rows.
    is_used = (share > _ROUNDING) | (abs(sums) > _ROUNDING * abs(sums).max(initial=0))
    if (count := int(is_used.sum())) < 2 or not share.any():
        return np.zeros(len(sums)), 0.0
    moved = (sums - share * sums.sum()) / np.maximum(1 - share, _ROUNDING)
    deviations = (moved - moved.sum() / count) * is_used * ((count - 1) / count) ** 0.5
    return deviations, 1 / _dot(share, share) - 1


def _ratio(
    clustered: Array | float, variance: Array | float, event: float, alike: Array | float
) -> Array:
    """(clustered + alike·e) / (independent + e), for a made-up event of variance e that `alike`
    rows share. With no variance seen, each cluster so counts as one row."""
    event = max(event, _TINY)
    return floats(np.asarray((clustered + alike * event) / (variance + event)))


def _alike(own: SliceReplicates, in_a_replicate: Array | float) -> Array:
    """The rows in a typical row's cluster, given those in its replicate."""
    most = own.sizes.typical if own.folded else own.sizes.largest
    return floats(np.asarray(np.clip(in_a_replicate, 1, max(most, 1))))


def _by_band(histogram: Histogram, values: Array) -> Array:
    """Values for each score, summed over each band of the replicates.

    Both are in order of score, so they are lined up by the weight below.
    """
    assert histogram.replicates is not None
    edges, reached = histogram.replicates.edges, running_total(histogram.weight)
    sums = [np.interp(edges, reached, row) for row in np.atleast_2d(running_total(values))]
    return np.diff(sums).reshape(*values.shape[:-1], -1)


def _summed_over(values: Array, first: Array, stop: Array) -> Array:
    return Runs.of([len(values)]).over_ranges(values, first, stop)


def _over_ranges(first: Array, second: Array, low: Array, high: Array) -> Array:
    """Over the replicates, the sum of the products of two running sums' rises in each range."""
    products = first.T @ second
    return floats(
        products[high, high] + products[low, low] - products[low, high] - products[high, low]
    )


def _dot(first: Array, second: Array) -> float:
    return float(np.einsum("i,i->", first.ravel(), second.ravel()))
