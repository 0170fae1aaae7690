"""Whether the scores mean what they say: outcomes by score, and the parts of the Brier score."""

from collections.abc import Iterator, Sequence

from demur import words
from demur.core.estimate import best_value
from demur.core.predictions import Kind
from demur.metrics.curves import Curve
from demur.metrics.results import Results, ScoreBand, Slice
from demur.report.blocks import Block, Chart, Charts, Lines, Text, TextTable, Waterfall
from demur.report.pictures import for_rare_events
from demur.report.sections.audit import EVERYONE, beside_everyone, cap_line, outline, witnesses
from demur.report.tables import by_column, cell, foremost, sampled
from demur.report.wording import mass_text, share, shortened, value_text

_MOST_PANELS = 12


@outline.section(300, "Do the scores mean what they say?")
def scores(audit: Results) -> Iterator[Block]:
    overall, is_sample = audit.overall, audit.mode == "sample"
    charts = []
    if curve := (audit.curves or {}).get("reliability"):
        legend = "If the scores are right, the solid line follows the dashed diagonal."
        if is_sample:
            legend += " The shaded band is where chance alone would keep it, point by point."
        yield Text(legend, "legend")
        charts = [
            _reliability("reliability", EVERYONE, curve, overall, audit),
            *_smooth(audit),
            *_brier(overall),
        ]
    elif audit.settings.kind is Kind.RATING and _rated(overall):
        yield Text("A rating should carry the same outcome rate in every group.")
        if is_sample:
            yield Text("The shaded band joins the intervals of the points.", "legend")
        charts = [_by_rating("by_score", EVERYONE, overall, overall)]
    if not charts and not overall.by_score:
        return
    yield Charts(charts)
    if not audit.groups:
        yield from _score_table(audit, None)
    yield by_column(audit.groups, lambda c: [*_panels(audit, c), *_score_table(audit, c)])


def _panels(audit: Results, column: str) -> Iterator[Block]:
    """A chart for each of the groups that verdicts name, and for the largest."""
    groups, curves = audit.groups[column], (audit.group_curves or {}).get(column, {})
    is_rating, named = audit.settings.kind is Kind.RATING, witnesses(audit, column)
    drawable = {n: p for n, p in groups.items() if (_rated(p) if is_rating else curves.get(n))}
    most = _MOST_PANELS if len(audit.groups) == 1 else _MOST_PANELS // 2
    shown, charts = foremost(drawable, lambda n: (n not in named, -groups[n].count), most), []
    for name, part in shown.items():
        title = f"{shortened(name)} ({words.counted(part.count, 'row')})"
        key = f"{column}/{name}"
        if is_rating:
            charts.append(_by_rating(f"by_score/{key}", title, part, audit.overall))
        else:
            charts.append(_reliability(f"reliability/{key}", title, curves[name], part, audit))
    yield Charts(charts)
    if len(charts) < len(groups):
        yield Text(f"The charts show {len(charts)} of {len(groups):,} groups.", "legend")


def _reliability(key: str, title: str, curve: Curve, part: Slice, audit: Results) -> Chart:
    points = list(zip(curve["score"], curve["outcome_rate"], strict=True))
    band = list(zip(curve["score"], curve.get("low", ()), curve.get("high", ()), strict=False))
    is_binary = audit.settings.kind.is_binary
    titles = ("Score", "Outcome rate") if is_binary else ("Confidence", "Accuracy")
    series = {"Observed": points, "Calibrated": [(0.0, 0.0), (1.0, 1.0)]}
    plot = Lines(series, titles, band=band, dots=points if len(points) <= 12 else ())
    events = audit.overall.base_rate
    plot = for_rare_events(plot, events.value if events and is_binary else None)
    rows = [[share(score), share(rate)] for score, rate in points]
    for row, (_, low, high) in zip(rows, band, strict=False):
        row.append(f"{share(low)} to {share(high)}")
    # Scores that crowd against 0 or 1 would all read the same.
    rows = list({row[0]: row for row in rows}.values())
    numbers = TextTable([*titles, "Noise band"] if band else titles, sampled(rows, 4))
    return Chart(key, title, plot, part.calibration.summary if part.calibration else "", numbers)


def _smooth(audit: Results) -> Iterator[Chart]:
    if not (curve := (audit.curves or {}).get("smooth")):
        return
    band = list(zip(curve["score"], curve["low"], curve["high"], strict=True))
    points = list(zip(curve["score"], curve["outcome_rate"], strict=True))
    is_binary = audit.settings.kind.is_binary
    titles = ("Score", "Outcome rate") if is_binary else ("Confidence", "Accuracy")
    top = min(1.05 * max(curve["score"][-1], *curve["high"]), 1.0)
    series = {"Smoothed": points, "Calibrated": [(0.0, 0.0), (top, top)]}
    rows = [
        [share(score), share(rate), f"{share(low)} to {share(high)}"]
        for (score, rate), (_, low, high) in zip(points, band, strict=True)
    ]
    numbers = TextTable([*titles, "Interval"], sampled(list({r[0]: r for r in rows}.values()), 4))
    sentence = "Here the shaded band is the interval of the smoothed curve itself, point by point."
    plot = Lines(series, titles, x=(0, top), y=(0, top), band=band)
    yield Chart("smooth", "Smoothed, with its interval", plot, sentence, numbers)


def _by_rating(key: str, title: str, part: Slice, overall: Slice) -> Chart:
    def points(bands: Sequence[ScoreBand]) -> list[tuple[float, float]]:
        return [(float(best_value(b.score)), float(best_value(b.outcome_rate))) for b in bands]

    bands = _rated(part)
    series = {"Observed": points(bands)}
    if part is not overall:
        series[EVERYONE] = points(_rated(overall))
    ratings = [rating for line in series.values() for rating, _ in line]
    plot = Lines(
        series,
        ("Rating", "Outcome rate"),
        x=(min(ratings), max(ratings)),
        formats=(",~f", "%"),
        band=[
            (float(best_value(band.score)), band.outcome_rate.low, band.outcome_rate.high or 0)
            for band in bands
            if band.outcome_rate.low is not None
        ],
        dots=series["Observed"],
    )
    first, last = bands[0], bands[-1]
    sentence = (
        f"The outcome rate is {value_text(first.outcome_rate)} at a rating of {_span(first)}, "
        f"and {value_text(last.outcome_rate)} at {_span(last)}."
    )
    rows = [(_span(band), cell(band.outcome_rate)) for band in sampled(bands, 4)]
    return Chart(key, title, plot, sentence, TextTable(plot.titles, rows))


def _rated(part: Slice) -> list[ScoreBand]:
    return [band for band in part.by_score or () if band.outcome_rate.value is not None]


def _score_table(audit: Results, column: str | None) -> Iterator[Block]:
    """The outcome rate at each score or rating, for all the rows and for the column's groups."""
    if not (bands := audit.overall.by_score):
        return
    shown = beside_everyone(audit, column)
    found = [{best_value(b.score): b for b in part.by_score or ()} for _, part in shown]
    rows = [
        [_span(band), *(_outcomes(own.get(best_value(band.score))) for own in found)]
        for band in bands
    ]
    is_rating = audit.settings.kind is Kind.RATING
    yield Text("Outcome rate by rating:" if is_rating else "Outcome rate (and residual) by score:")
    yield TextTable(["Rating" if is_rating else "Score", *(title for title, _ in shown)], rows)
    yield from cap_line(audit, column)


def _outcomes(band: ScoreBand | None) -> str:
    if band is None:
        return "no rows"
    if band.residual is None:
        rate = best_value(band.outcome_rate)
        text = words.percent(rate) if words.is_readable_fraction(rate) else f"{float(rate):.0%}"
        return f"{text} of {mass_text(band.outcome_rate.denominator or 0)}"
    sign = "+" if best_value(band.residual) > 0 else ""
    return f"{value_text(band.outcome_rate, 4)} ({sign}{value_text(band.residual, 4)})"


def _span(band: ScoreBand) -> str:
    show = words.number if band.residual else lambda rating: f"{float(rating):.6g}"
    low, high = (show(best_value(end)) for end in (band.score, band.score_high))
    return low if low == high else f"{low} to {high}"


def _brier(overall: Slice) -> Iterator[Chart]:
    parts = (overall.uncertainty, overall.resolution, overall.reliability, overall.brier)
    values = [part.value for part in parts if part and part.value is not None]
    if len(values) < len(parts):
        return
    start, gained, lost, total = values
    bars = [
        ("Uncertainty", 0, start),
        ("− Resolution", start, start - gained),
        ("+ Reliability", start - gained, start - gained + lost),
        ("= Brier score", 0, total),
    ]
    sentence = (
        f"Giving everyone the base rate would score {value_text(overall.uncertainty)} (the "
        "uncertainty); lower is better. Telling cases apart takes off "
        f"{value_text(overall.resolution)} (the resolution), and miscalibration adds "
        f"{value_text(overall.reliability)} (the reliability). Recalibrating can recover only that."
    )
    plot = Waterfall(bars, "Mean squared error")
    yield Chart("brier", "Where the error comes from", plot, sentence, is_news=True)


@outline.section(590, "The parts of the Brier score", "appendix")
def brier_identities(audit: Results) -> Iterator[Block]:
    """The Brier score three ways, in the audit's own numbers."""
    overall, brier = audit.overall, value_text(audit.overall.brier, 4)
    if overall.reliability is None:
        return
    parts = (overall.reliability, overall.resolution, overall.uncertainty)
    rows = [
        ("Brier score", f"mean squared error = {brier}"),
        ("Decomposed", "reliability - resolution + uncertainty"),
        ("", "= {} - {} + {} = {}".format(*(value_text(p, 4) for p in parts), brier)),
    ]
    if ideal := audit.ideal:
        rows += [
            ("Against the ideal", "ideal Brier score + mean squared distance to it"),
            ("", f"= {value_text(ideal.overall.brier, 4)} + {value_text(ideal.gain, 4)} = {brier}"),
        ]
    yield TextTable((), rows)
