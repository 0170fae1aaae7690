"""Describes a report's three kinds of plot in Vega-Lite, to be drawn as SVG or handed to Altair.

Names reach a chart only as data in text marks, never as field names or expressions. Series differ
in dash or shape as well as in colour, so that a photocopy can be read. A chart is about 320 pixels
wide, so that a phone does not shrink its text.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from demur import words
from demur.report.blocks import Intervals, Lines, Points, Range, Waterfall

if TYPE_CHECKING:
    import altair as alt

Plot: TypeAlias = Lines | Intervals | Waterfall
_Spec: TypeAlias = dict[str, Any]

_INK, _GREY, _BAND, _ALERT, _GRID = "#1d4e89", "#5b6470", "#c9d8ea", "#a4262c", "#eceef1"
_DASHES, _SHAPES = [[1, 0], [6, 3], [2, 3]], ["square", "circle"]
_FONT, _FONT_SIZE = "Arial, Liberation Sans, Helvetica, sans-serif", 13
_WIDTH, _BESIDE_AXIS, _BESIDE_NAMES = 292, 232, 160
_NAME_LENGTH, _LINE_LENGTH = 20, 46
_MOST_NAMED_TICKS = 3
_CONFIG = {
    "font": _FONT,
    "aria": False,
    "view": {"stroke": None},
    "text": {"fontSize": _FONT_SIZE},
    "axis": {
        "gridColor": _GRID,
        "labelFontSize": _FONT_SIZE,
        "titleFontSize": _FONT_SIZE,
        "titleFontWeight": "normal",
        "labelFlush": False,
        "labelPadding": 6,
        "labelSeparation": 6,
        "labelOverlap": True,
        "labelLimit": 0,
    },
    "legend": {
        "labelFontSize": _FONT_SIZE,
        "labelLimit": 0,
        "offset": 8,
        "orient": "top",
        "title": None,
    },
}


def draw(plot: Plot) -> "alt.LayerChart":
    """The plot as an Altair chart."""
    import altair as alt

    spec = _spec(plot)
    # The rows go in afterwards, since Altair's check of each would take most of the time.
    layers = [
        alt.Chart(
            layer["data"],
            mark=alt.MarkDef(**layer["mark"]),
            encoding=alt.FacetedEncoding.from_dict(layer["encoding"]),
        )
        for layer in spec["layer"]
    ]
    spec |= {"layer": layers, "config": alt.Config(**spec["config"])}
    return alt.LayerChart(**spec)


def svg(plot: Plot) -> str:
    """The plot as SVG. No chart clips or shades, so Vega writes no ids and the bytes repeat."""
    import vl_convert

    drawn = vl_convert.vegalite_to_svg(_spec(plot), allowed_base_urls=[])
    return re.sub(r"<[^>]*>", lambda tag: _lean(tag[0]), drawn)


def _lean(tag: str) -> str:
    tag = re.sub(r' (class|role|aria-[a-z]+|pointer-events|xmlns(:xlink)?)="[^"]*"', "", tag)
    if tag.startswith("<path") and 'd=""' in tag:
        return "" if tag.endswith("/>") else tag
    return re.sub(r"(\.\d\d)\d+(?![\de])", r"\1", tag)


def _spec(plot: Plot) -> _Spec:
    match plot:
        case Lines():
            layers, width, height = _lines(plot), _BESIDE_AXIS, 190
        case Intervals(labels=labels):
            row = (30 if plot.stages else 21) + (16 if labels else 0)
            layers, width = _intervals(plot), _WIDTH if labels else _BESIDE_NAMES
            height = row * len(plot.rows)
        case Waterfall():
            layers, width, height = _waterfall(plot), _BESIDE_NAMES + 30, 28 * len(plot.rows)
    drawn = list(layers)
    drawn = [layer for layer in drawn if layer["data"]["values"]] or drawn
    return {"layer": drawn, "width": width, "height": height, "padding": 6, "config": _CONFIG}


def _lines(plot: Lines) -> Iterator[_Spec]:
    x, y = (
        _position(*each)
        for each in zip(
            "xy", plot.titles, (plot.x, plot.y), plot.formats, plot.log_from, strict=True
        )
    )
    if plot.names:
        named = _named_ticks(plot.names)
        x["axis"] = {"values": list(named), "labels": False, "titlePadding": 24}
        ticks = [{"x": at, "name": name} for at, name in named.items()]
        yield _layer(ticks, {"type": "text", "dy": 16}, x=x, y={"value": "height"}, text=_NAME)
    (left, right), (bottom, top) = plot.x, plot.y
    band = [
        {"x": at, "y": min(max(low, bottom), top), "high": max(min(high, top), bottom)}
        for at, low, high in plot.band
        if left <= at <= right
    ]
    yield _layer(band, {"type": "area", "color": _BAND}, x=x, y=y, y2={"field": "high"})

    def within(points: Points) -> list[_Spec]:
        return [{"x": a, "y": b} for a, b in points if left <= a <= right and bottom <= b <= top]

    names = list(plot.series)
    drawn = [
        point | {"series": name, "order": order}
        for name in reversed(names)
        for order, point in enumerate(within(plot.series[name]))
    ]
    legend = {"symbolType": "stroke", "symbolSize": 300}
    yield _layer(
        drawn,
        {"type": "line", "strokeWidth": 1.8},
        x=x,
        y=y,
        order={"field": "order", "type": "quantitative"},
        color=_keyed("series", names, [_INK, _GREY, _GREY], legend),
        strokeDash=_keyed("series", names, _DASHES, legend),
    )
    rules, alarms = ([{"x": at} for at in places] for places in (plot.rules, plot.alarms))
    yield _layer(rules, {"type": "rule", "color": "black"}, x=x)
    yield _layer(alarms, {"type": "rule", "color": _ALERT}, x=x)
    yield _layer(alarms, _point("triangle-down", _ALERT, 80), x=x, y={"value": 0})
    yield _layer(within(plot.dots), _point("circle", _INK, 45), x=x, y=y)
    yield _layer(within(plot.marked), _point("diamond", _ALERT, 130), x=x, y=y)


def _named_ticks(names: Sequence[str]) -> dict[int, str]:
    """As many of the names as have room along an axis, from the last one back."""
    room = max(_LINE_LENGTH * 2 // 3 // (max(map(len, names)) + 1), _MOST_NAMED_TICKS)
    step = max(math.ceil((len(names) - 1) / (room - 1)), 1)
    return {at: _short(names[at], 10) for at in range(len(names) - 1, -1, -step)}


def _intervals(plot: Intervals) -> Iterator[_Spec]:
    stages, has_labels = plot.stages, bool(plot.labels)
    middle, apart = (0.2, 0.24) if has_labels else (0.0, 0.36)
    values: list[_Spec] = [
        {
            "row": row + middle + (apart * (place - 0.5) if stages else 0),
            "stage": stages[place] if stages else "",
            "x": figure.value,
            "low": figure.low,
            "high": figure.high,
            "colour": _ALERT if row in plot.marked else _INK,
            "shape": "diamond" if row in plot.marked else "circle",
        }
        for row, (_, figures) in enumerate(plot.rows)
        for place, figure in enumerate(figures)
        if figure.value is not None
    ]
    least, most = _extent(plot)
    x, y = _position("x", plot.title, (least, most), plot.style, ticks=3), _down(len(plot.rows))
    x["axis"]["grid"] = not has_labels
    tracks = [{"row": row + middle} for row in range(len(plot.rows))]
    yield _layer(tracks, {"type": "rule", "color": "#d8dce2" if has_labels else _GRID}, y=y)
    if plot.reference is not None:
        # Where names stand over the rows, the line stops short of them.
        reach = 0.26 if has_labels else 0.5
        pieces = [
            {"x": plot.reference, "row": t["row"] - reach, "to": t["row"] + reach} for t in tracks
        ]
        dashed = {"type": "rule", "color": _GREY, "strokeDash": [4, 3]}
        yield _layer(pieces, dashed, x=x, y=y, y2={"field": "to"})
    yield from _labelled(plot) if has_labels else [_names([name for name, _ in plot.rows])]

    colour = {"field": "colour", "type": "nominal", "scale": None}
    spans: list[_Spec] = []
    arrows: list[_Spec] = []
    for entry in values:
        if (low := entry["low"]) is not None:
            high = math.inf if entry["high"] is None else entry["high"]
            spans.append(entry | {"x": max(low, least), "high": min(high, most)})
            cut = (("left", least, low < least), ("right", most, high > most))
            arrows += [entry | {"x": at, "shape": f"triangle-{to}"} for to, at, is_ in cut if is_]
    span = {"type": "rule", "strokeWidth": 2}
    yield _layer(spans, span, x=x, y=y, x2={"field": "high"}, stroke=colour)
    shape = {"field": "shape", "type": "nominal", "scale": None}
    mark = {"type": "point", "size": 70 if has_labels else 45, "opacity": 1}
    plain = {"x": x, "y": y, "stroke": colour, "fill": colour, "shape": shape}
    yield _layer(arrows, mark | {"size": 30}, **plain)
    if stages:
        # With a stroke of its own for each point, the legend's symbols would have none.
        legend, plain["stroke"] = {"symbolStrokeWidth": 2}, {"value": _INK}
        plain["shape"] = _keyed("stage", stages, _SHAPES, legend)
        plain["fill"] = _keyed("stage", stages, ["white", _INK], legend)
    yield _layer(values, mark, **plain)


def _extent(plot: Intervals) -> Range:
    """The axis. One tiny group's interval must not squeeze the rest, so it may run off the edge."""
    figures = [figure for _, own in plot.rows for figure in own if figure.value is not None]
    points = [figure.value or 0.0 for figure in figures]
    points += [] if plot.reference is None else [plot.reference]
    points += [0.0] if plot.from_zero or not points else []
    ends = [end for figure in figures for end in (figure.low, figure.high) if end is not None]
    widths = sorted(f.high - f.low for f in figures if f.low is not None and f.high is not None)
    slack = max(max(points) - min(points), widths[(len(widths) - 1) // 2] if widths else 0)
    least = max(min(points + ends), min(points) - slack)
    most = min(max(points + ends), max(points) + slack)
    return (least, most) if most > least else (least, least + 1)


def _labelled(plot: Intervals) -> Iterator[_Spec]:
    """Over each row, its name at the left and its label at the right."""
    rows = [
        {"row": row - 0.24, "name": _short(name, _LINE_LENGTH - len(label)), "label": label}
        for row, ((name, _), label) in enumerate(zip(plot.rows, plot.labels, strict=True))
    ]
    y, label = _down(len(rows)), {"field": "label", "type": "nominal"}
    room = _WIDTH - 10 - 0.56 * _FONT_SIZE * max(map(len, plot.labels))
    names = {"type": "text", "align": "left", "limit": room}
    yield _layer(rows, names, x={"value": 0}, y=y, text=_NAME)
    for is_marked, style in ((False, {}), (True, {"fontWeight": "bold", "color": _ALERT})):
        own = [entry for row, entry in enumerate(rows) if (row in plot.marked) == is_marked]
        mark = {"type": "text", "align": "right"} | style
        yield _layer(own, mark, x={"value": "width"}, y=y, text=label)


def _waterfall(plot: Waterfall) -> Iterator[_Spec]:
    values = [{"row": row, "x": start, "end": end} for row, (_, start, end) in enumerate(plot.rows)]
    ends = [0, *(end for row in plot.rows for end in row[1:])]
    x = _position("x", plot.title, (min(ends), max(ends) or 1), ",~f", ticks=3)
    yield _names([row[0] for row in plot.rows])
    bar = {"type": "rule", "color": _INK, "strokeWidth": 16}
    yield _layer(values, bar, x=x, y=_down(len(values)), x2={"field": "end"})


_NAME = {"field": "name", "type": "nominal"}


def _layer(values: Sequence[Mapping[str, Any]], mark: _Spec, **encoding: _Spec) -> _Spec:
    return {"data": {"values": list(values)}, "mark": mark, "encoding": encoding}


def _point(shape: str, colour: str, size: int) -> _Spec:
    filled = {"type": "point", "filled": True, "opacity": 1}
    return filled | {"shape": shape, "color": colour, "size": size}


def _keyed(field: str, names: Sequence[str], looks: Sequence[Any], legend: _Spec) -> _Spec:
    scale = {"domain": list(names), "range": list(looks)}
    return {"field": field, "type": "nominal", "scale": scale, "legend": legend}


def _names(names: Sequence[str]) -> _Spec:
    values = [{"row": row, "name": _short(name, _NAME_LENGTH)} for row, name in enumerate(names)]
    mark = {"type": "text", "align": "right", "dx": -8, "limit": 128}
    return _layer(values, mark, x={"value": 0}, y=_down(len(names)), text=_NAME)


def _short(name: str, most: int) -> str:
    """The name without its middle if it is long, since long names often differ only at the end."""
    name = "".join(c if c.isprintable() else " " for c in words.printable(name))
    return name if len(name) <= most else f"{name[: max(most - 9, 1)]}…{name[-8:]}"


def _down(rows: int) -> _Spec:
    return _position("row", "", (rows - 0.5, -0.5), "") | {"axis": None}


def _position(
    field: str, title: str, ends: Range, style: str, log_from: float | None = None, ticks: int = 4
) -> _Spec:
    scale: _Spec = {"domain": list(ends), "nice": False, "zero": False}
    axis: _Spec = {"format": style, "tickCount": ticks}
    if log_from is not None:
        scale |= {"type": "symlog", "constant": log_from}
        powers = range(math.floor(math.log10(ends[1])), math.ceil(math.log10(log_from)), -1)
        values = [0, *sorted(10.0**power for power in powers[:: 1 + len(powers) // 5])]
        axis = {"values": values, "labelExpr": "format(datum.value, '~%')"}
        title = f"{title} (log scale)"
    return {"field": field, "type": "quantitative", "title": title, "scale": scale, "axis": axis}
