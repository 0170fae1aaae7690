"""Charts that several reports share: by group, by segment, by period and against a threshold."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from demur import words
from demur.core.estimate import Estimate
from demur.metrics.curves import Curve
from demur.report.blocks import Chart, Intervals, Lines, Range, TextTable
from demur.report.tables import sampled, spread
from demur.report.wording import value_text

# Under this share of the rows, an event cannot be seen on an axis from 0 to 100%.
RARE = 0.05
_MOST_LABELLED, _MOST_DOTS = 12, 40

Figures = Mapping[str, Estimate | None]


def by_group(
    key: str,
    title: str,
    figures: Figures,
    *,
    axis: str = "",
    reference: str | float | None = None,
    marked: Collection[str] = (),
    sentence: str = "",
) -> Chart:
    """One figure in each group, with its interval and its value, on an axis from zero.

    A dashed line stands at the `reference`: a group's name, or a value. The `marked` are in red.
    """
    if isinstance(reference, str):
        own = figures.get(reference)
        reference = None if own is None else own.value
    is_labelled = len(figures) <= _MOST_LABELLED
    plot = Intervals(
        [(name, [figure] if figure else []) for name, figure in figures.items()],
        axis or title,
        reference=reference,
        style=_style(figures),
        labels=[label(figure) for figure in figures.values()] if is_labelled else (),
        marked=[place for place, name in enumerate(figures) if name in marked],
    )
    return Chart(key, title, plot, sentence or spread(figures))


def forest(
    key: str,
    title: str,
    figures: Figures,
    *,
    axis: str = "",
    reference: float | None = None,
    marked: Collection[str] = (),
    sentence: str = "",
) -> Chart:
    """`by_group` on an axis that spans only the intervals and the `reference`."""
    chart = by_group(
        key, title, figures, axis=axis, reference=reference, marked=marked, sentence=sentence
    )
    assert isinstance(chart.plot, Intervals)
    return replace(chart, plot=replace(chart.plot, from_zero=False))


def trend(
    key: str,
    title: str,
    figures: Figures,
    *,
    axis: str = "",
    reference: tuple[str, float] | None = None,
    marked: Collection[str] = (),
    sentence: str = "",
) -> Chart:
    """One figure in each period, in their order, with its interval as a band.

    `reference` is a dashed level, with its name for the legend.
    """
    names = list(figures)
    known = {at: f for at, f in enumerate(figures.values()) if f and f.value is not None}
    points = [(at, figure.value or 0.0) for at, figure in known.items()]
    band = [
        (at, f.low, math.inf if f.high is None else f.high)
        for at, f in known.items()
        if f.low is not None
    ]
    across = (-0.25, len(names) - 0.75)
    series: dict[str, Sequence[tuple[float, float]]] = {"Observed": points}
    if reference is not None:
        series[reference[0]] = [(end, reference[1]) for end in across]
    plot = Lines(
        series,
        ("Period", axis or title),
        x=across,
        y=_around([y for line in series.values() for _, y in line], band),
        formats=("", _style(figures)),
        band=band,
        dots=points if len(points) <= _MOST_DOTS else (),
        marked=[point for point in points if names[point[0]] in marked],
        names=names,
    )
    if known and not sentence:
        first, last = (f"{label(known[at])} in {names[at]}" for at in (min(known), max(known)))
        sentence = f"It was {first}, and {last}." if len(known) > 1 else f"It was {last}."
    return Chart(key, title, plot, sentence)


def recall_by_threshold(
    curve: Curve, thresholds: Sequence[float], *, is_rating: bool = False, key: str = "threshold"
) -> Chart:
    """The events caught and the rows selected at each threshold. Lines mark the `thresholds`."""
    at, caught, selected = curve["threshold"], curve["tpr"], curve["selection_rate"]
    series = {
        "Events caught": list(zip(at, caught, strict=True)),
        "Rows selected": list(zip(at, selected, strict=True)),
    }
    plot = _against_threshold(Lines(series, ("Threshold", "Share")), thresholds, is_rating)
    nearest = (min(range(len(at)), key=lambda n: abs(caught[n] - r)) for r in (0.95, 0.8, 0.5))
    rows = [
        [f"{at[n]:.3g}", words.percent(caught[n]), words.percent(selected[n])]
        for n in dict.fromkeys(nearest)
    ]
    sentence = "Catching more of the events takes selecting more rows."
    if plot.rules:
        sentence += " A vertical line marks the threshold in use."
    numbers = TextTable(("Threshold", "Caught", "Selected"), rows)
    return Chart(key, "Recall against the threshold", plot, sentence, numbers)


def cost_by_threshold(
    curve: Curve,
    thresholds: Sequence[float],
    costs: tuple[float, float],
    base_rate: float,
    *,
    is_rating: bool = False,
    key: str = "cost",
) -> Chart:
    """The cost of a row at each threshold, given that of a false positive and a false negative."""
    everyone, no_one = costs[0] * (1 - base_rate), costs[1] * base_rate
    points = [
        (at, everyone * fpr + no_one * (1 - tpr))
        for at, fpr, tpr in zip(curve["threshold"], curve["fpr"], curve["tpr"], strict=True)
    ]
    best, plain = min(points, key=lambda point: point[1]), min(everyone, no_one)
    # Far from the best threshold, a rare event's high costs would flatten the rest.
    top = 1.05 * min(max(plain, *(cost for _, cost in points)), 3 * plain) or 1
    name = "Select all" if everyone < no_one else "Select none"
    series = {"Model": points, name: [(points[0][0], plain), (points[-1][0], plain)]}
    plot = Lines(series, ("Threshold", "Cost of a row"), y=(0, top), dots=[best])
    plot = _against_threshold(replace(plot, formats=("", ",~f")), thresholds, is_rating)
    sentence = (
        f"On these rows the cost is lowest near a threshold of {best[0]:.3g}, at "
        f"{words.number(best[1])} a row (the dot)."
    )
    if plot.rules:
        sentence += " A vertical line marks the threshold in use."
    rows = [[f"{at:.3g}", words.number(cost)] for at, cost in sampled(points, 4)]
    return Chart(key, "Cost against the threshold", plot, sentence, TextTable(plot.titles, rows))


def for_rare_events(plot: Lines, base_rate: float | None, axes: str = "xy") -> Lines:
    """The plot with these axes of shares made logarithmic, if the event is rare."""
    if not base_rate or base_rate >= RARE:
        return plot
    start = 10.0 ** math.floor(math.log10(base_rate)) / 2
    x, y = (
        start if name in axes and ends[1] > 20 * start else None
        for name, ends in zip("xy", (plot.x, plot.y), strict=True)
    )
    return replace(plot, log_from=(x, y))


def label(figure: Estimate | None) -> str:
    """A figure's value as a chart shows it."""
    if figure is None or figure.value is None or figure.denominator is None:
        return value_text(figure, 2)
    return words.percent(figure.value)


def _against_threshold(plot: Lines, thresholds: Sequence[float], is_rating: bool) -> Lines:
    """The plot with an x axis that spans its scores and the thresholds."""
    scores = [at for at, _ in next(iter(plot.series.values()))]
    rules = [at for at in thresholds if math.isfinite(at) and (is_rating or 0 <= at <= 1)]
    least, most = min(scores + rules), max(scores + rules)
    across = least if is_rating else 0, most if most > least else least + 1
    plot = replace(
        plot, x=across, rules=rules, formats=(",~f" if is_rating else "%", plot.formats[1])
    )
    # Half of a curve's scores are evenly spaced among the rows, so this is about their median.
    typical = scores[len(scores) // 4]
    return plot if is_rating else for_rare_events(plot, max(typical, 1e-6), "x")


def _style(figures: Figures) -> str:
    known = [figure for figure in figures.values() if figure and figure.value is not None]
    return "%" if known and known[0].denominator is not None else ",~f"


def _around(values: Sequence[float], band: Sequence[tuple[float, float, float]]) -> Range:
    """An axis for the values and most of their band. A thin period's interval may run off it."""
    widths = sorted(high - low for _, low, high in band if math.isfinite(high))
    least, most = min(values, default=0), max(values, default=1)
    slack = max((most - least) / 2, widths[(len(widths) - 1) // 2] if widths else 0)
    low = max(min([least, *(end for _, end, _ in band)]), least - slack)
    high = min(max([most, *(end for _, _, end in band)]), most + slack)
    margin = 0.05 * (high - low) or 0.05 * abs(high) or 0.01
    return (low - margin if low < 0 else max(low - margin, 0)), high + margin
