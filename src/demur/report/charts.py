"""Draws a report's three kinds of plot with Altair, and turns a drawing into SVG.

Names reach a chart only as data in text marks, never as field names or expressions. Series differ
in dash or shape as well as in colour, so that a photocopy can be read.
"""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import altair as alt
import vl_convert

from demur import words
from demur.report.blocks import Intervals, Lines, Range, Waterfall

_INK, _GREY, _BAND, _ALERT = "#1d4e89", "#5b6470", "#c9d8ea", "#a4262c"
_DASHES, _SHAPES = [[1, 0], [6, 3], [2, 3]], ["square", "circle"]
_FONT = "Arial, Liberation Sans, Helvetica, sans-serif"
_NAME_LENGTH = 22


def draw(plot: Lines | Intervals | Waterfall) -> alt.LayerChart:
    """The plot as an Altair chart."""
    if isinstance(plot, Lines):
        return _lines(plot)
    return _intervals(plot) if isinstance(plot, Intervals) else _waterfall(plot)


def _lines(plot: Lines) -> alt.LayerChart:
    across = alt.X("x:Q", title=plot.titles[0], scale=_scale(plot.x), axis=_axis(plot.formats[0]))
    up = alt.Y("y:Q", title=plot.titles[1], scale=_scale(plot.y), axis=_axis(plot.formats[1]))
    names, layers = list(plot.series), []
    if plot.band:
        values = [{"x": at, "y": low, "high": high} for at, low, high in plot.band]
        layers.append(_of(values).mark_area(color=_BAND).encode(across, up, alt.Y2("high:Q")))
    drawn = [
        {"x": a, "y": b, "series": name, "order": order}
        for name in reversed(names)
        for order, (a, b) in enumerate(plot.series[name])
        if plot.y[0] <= b <= plot.y[1]
    ]
    legend = alt.Legend(title=None, orient="top", symbolType="stroke", symbolSize=300)
    colours = alt.Color("series:N", legend=legend).scale(domain=names, range=[_INK, _GREY, _GREY])
    dashes = alt.StrokeDash("series:N", legend=legend).scale(domain=names, range=_DASHES)
    line = _of(drawn).mark_line(strokeWidth=1.8)
    layers.append(line.encode(across, up, alt.Order("order:Q"), colours, dashes))
    if plot.dots:
        values = [{"x": a, "y": b} for a, b in plot.dots]
        layers.append(_of(values).mark_circle(color=_INK, size=45, opacity=1).encode(across, up))
    if plot.alarms:
        marked = _of([{"x": at} for at in plot.alarms])
        layers.append(marked.mark_rule(color=_ALERT).encode(across))
        flag = marked.mark_point(shape="triangle-down", color=_ALERT, filled=True, size=80)
        layers.append(flag.encode(across, y=alt.value(0)))
    return _finished(layers, 255, 200)


def _intervals(plot: Intervals) -> alt.LayerChart:
    rows, stages, reference = plot.rows, plot.stages, plot.reference
    values: list[dict[str, Any]] = [
        {
            "row": row + (0.36 * place - 0.18 if stages else 0),
            "stage": stages[place] if stages else "",
            "x": figure.value,
            "low": figure.low,
            "high": figure.high,
        }
        for row, (_, figures) in enumerate(rows)
        for place, figure in enumerate(figures)
        if figure.value is not None
    ]
    # One tiny group's interval must not squeeze the rest, so it may run off the edge.
    points = [0, reference or 0, *(entry["x"] for entry in values)]
    ends = [entry[end] for entry in values for end in ("low", "high") if entry[end] is not None]
    least, most = min(points + ends), min(max(points + ends), max(1, 1.5 * max(points)))
    most = most if most > least else least + 1
    spans = [
        entry
        | {"x": entry["low"], "high": most if entry["high"] is None else min(entry["high"], most)}
        for entry in values
        if entry["low"] is not None
    ]
    across = alt.X("x:Q", title=plot.title, scale=_scale((least, most)), axis=_axis(plot.style, 3))
    down = _down(len(rows))
    layers = [
        _of([{"row": row} for row in range(len(rows))]).mark_rule(color="#eceef1").encode(down),
        _names([name for name, _ in rows]),
        _of(spans).mark_rule(color=_INK, strokeWidth=1.5).encode(across, down, alt.X2("high:Q")),
    ]
    if reference is not None:
        line = _of([{"x": reference}]).mark_rule(color=_GREY, strokeDash=[4, 3])
        layers.append(line.encode(across))
    marks = _of(values).mark_point(size=45, opacity=1, stroke=_INK, fill=_INK).encode(across, down)
    if stages:
        legend = alt.Legend(title=None, orient="top")
        shapes = alt.Shape("stage:N", legend=legend).scale(domain=list(stages), range=_SHAPES)
        fills = alt.Fill("stage:N", legend=legend).scale(domain=list(stages), range=["white", _INK])
        marks = marks.encode(shapes, fills)
    return _finished([*layers, marks], 175, len(rows) * (30 if stages else 20))


def _waterfall(plot: Waterfall) -> alt.LayerChart:
    rows = plot.rows
    values = [{"row": row, "x": start, "end": end} for row, (_, start, end) in enumerate(rows)]
    across = alt.X("x:Q", title=plot.title, axis=_axis(",~f", 3))
    bars = _of(values).mark_rule(color=_INK, strokeWidth=16)
    bars = bars.encode(across, _down(len(rows)), alt.X2("end:Q"))
    return _finished([_names([row[0] for row in rows]), bars], 200, 28 * len(rows))


def svg(chart: alt.LayerChart) -> str:
    """The chart as SVG. No chart clips or shades, so Vega writes no ids and the bytes repeat."""
    drawn = vl_convert.vegalite_to_svg(chart.to_dict(validate=False), allowed_base_urls=[])
    return re.sub(r"<[^>]*>", lambda tag: _lean(tag[0]), drawn)


def _lean(tag: str) -> str:
    tag = re.sub(r' (class|role|aria-[a-z]+|pointer-events|xmlns(:xlink)?)="[^"]*"', "", tag)
    if tag.startswith("<path") and 'd=""' in tag:
        return "" if tag.endswith("/>") else tag
    return re.sub(r"(\.\d\d)\d+(?![\de])", r"\1", tag)


def _of(values: Sequence[Mapping[str, Any]]) -> alt.Chart:
    # A plain dict skips altair's check of every row, which would take most of the time.
    return alt.Chart({"values": list(values)})


def _names(names: Sequence[str]) -> alt.Chart:
    values = [{"row": row, "name": _short(name)} for row, name in enumerate(names)]
    text = _of(values).mark_text(align="right", dx=-8, limit=135, fontSize=11, font=_FONT)
    chart: alt.Chart = text.encode(_down(len(names)), x=alt.value(0), text="name:N")
    return chart


def _short(name: str) -> str:
    """The name without its middle if it is long, since long names often differ only at the end."""
    name = "".join(c if c.isprintable() else " " for c in words.printable(name))
    return name if len(name) <= _NAME_LENGTH else f"{name[: _NAME_LENGTH - 9]}…{name[-8:]}"


def _down(rows: int) -> alt.Y:
    return alt.Y("row:Q", scale=_scale((rows - 0.5, -0.5)), axis=None)


def _scale(domain: Range) -> alt.Scale:
    return alt.Scale(domain=list(domain), nice=False, zero=False)


def _axis(style: str, ticks: int = 5) -> alt.Axis:
    return alt.Axis(
        format=style, tickCount=ticks, labelFlush=False, labelSeparation=6, labelOverlap=True
    )


def _finished(layers: Sequence[Any], width: int, height: int) -> alt.LayerChart:
    config = {
        "font": _FONT,
        "aria": False,
        "view": {"stroke": None},
        "axis": {"gridColor": "#eceef1", "labelFontSize": 11, "titleFontWeight": "normal"},
        "legend": {"labelFontSize": 11, "offset": 8},
    }
    return alt.LayerChart(layer=list(layers), width=width, height=height, config=config, padding=8)
