"""A chart of the methods side by side. Bars reach one standard deviation over the seeds."""

import io
from pathlib import Path
from typing import Any

import altair as alt
import vl_convert

from benchmarks.evidential.comparison import Results
from benchmarks.evidential.scoring import ACCURACY
from benchmarks.evidential.verdict import columns_of, in_order, mean_and_spread

_FAMILIES = {
    "Softmax": "#5b6470",
    "The paper's methods": "#d55e00",
    "With our extensions": "#1d4e89",
}


def draw_comparison(tables: dict[str, Results], path: Path) -> None:
    """A panel for each column: the accuracy, or the AUROC."""
    softmax, papers, ours = _FAMILIES
    points = []
    for task, results in tables.items():
        for column in columns_of(results):
            figure = column if column == ACCURACY else f"{column} AUROC"
            for name in in_order(results):
                family = ours if "extended" in name else softmax if "Softmax" in name else papers
                place = {"panel": f"{task}|{figure}, %", "method": name, "family": family}
                points.append(place | _bar(*mean_and_spread(results[name], figure)))
    colours = alt.Scale(domain=list(_FAMILIES), range=list(_FAMILIES.values()))
    base = alt.Chart(alt.Data(values=points), width=140, height=180).encode(
        alt.Y("method:N", sort=_in_turn(points, "method"), title=None).axis(grid=True),
        alt.Color("family:N", scale=colours, title=None).legend(orient="top"),
    )
    free = alt.Scale(zero=False)
    dots = base.mark_circle(opacity=1).encode(alt.X("mean:Q", scale=free, title=None))
    bars = base.mark_rule().encode(alt.X("low:Q", scale=free), alt.X2("high:Q"))
    header = alt.Header(labelExpr="split(datum.value, '|')", labelFontSize=11, title=None)
    panels = alt.Facet("panel:N", sort=_in_turn(points, "panel"), header=header)
    _save((bars + dots).facet(panels, columns=5).resolve_scale(x="independent"), path)


def _bar(mean: float, spread: float) -> dict[str, Any]:
    return {"mean": mean, "low": mean - spread, "high": mean + spread}


def _in_turn(points: list[dict[str, Any]], key: str) -> list[str]:
    return list(dict.fromkeys(point[key] for point in points))


def _save(chart: Any, path: Path) -> None:
    """With a palette, which keeps the file small."""
    from PIL import Image

    path.parent.mkdir(parents=True, exist_ok=True)
    drawn = Image.open(
        io.BytesIO(vl_convert.vegalite_to_png(chart.to_dict(), allowed_base_urls=[]))
    )
    drawn.convert("RGB").quantize(128).save(path, optimize=True)
