"""The steps of a calibrator's fit, written out."""

from collections.abc import Mapping
from typing import Any

from demur import words
from demur.report.page import Page
from demur.report.restore import restore_estimate
from demur.report.wording import value_text

_MOST_LINES = 200


def trace_account(page: Page, trace: Mapping[str, Any]) -> None:
    if "steps" in trace:
        _steps(page, trace)
    for name, own in trace.get("classes", {"": trace} if "merges" in trace else {}).items():
        page.heading(f"Isotonic trace{f' of {words.quoted(name)}' if name else ''}")
        _merges(page, own)


def _merges(page: Page, trace: Mapping[str, Any]) -> None:
    page.say("Positions count the distinct scores from the lowest. A falling pair is pooled.")
    merges = [[f"{m['first']}-{m['last']}", _value(m["mean"])] for m in trace["merges"]]
    _limited_table(page, ["Positions merged", "Mean"], merges)
    points = zip(trace["scores"], trace["fitted"], trace["certificate"], strict=True)
    rows = [[str(n), f"{s:.6g}", _value(q), _value(c)] for n, (s, q, c) in enumerate(points, 1)]
    _limited_table(page, ["Position", "Score", "Fit", "Certificate"], rows)
    page.gap()
    outcome = (
        "It does, so no rising fit is closer to these rows" if trace["verified"] else "It does NOT"
    )
    page.say(
        "The certificate is the running sum of weight times (label - fit). It must never be "
        f"negative, and must be 0 at the end and wherever the fit rises. {outcome}."
    )


def _steps(page: Page, trace: Mapping[str, Any]) -> None:
    page.heading("Multicalibration trace")
    is_exact = "total_drop" in trace
    figures = ("mass", "residual", "drop") if is_exact else ("shift", "evidence")
    rows = [
        [
            ", ".join(f"{column} {name}" for column, name in step["group"].items()) or "everyone",
            f"{step['low']:.3g} to {step['high']:.3g}",
            *(_value(step[name]) if is_exact else f"{step[name]:.3f}" for name in figures),
        ]
        for step in trace["steps"]
    ]
    _limited_table(page, ["Group", "Scores", *map(str.capitalize, figures)], rows)
    page.gap()
    if is_exact:
        page.say(
            "Each step lowers the mean squared distance to the true probability by at least mass "
            f"times residual squared. The drops total {_value(trace['total_drop'])}."
        )
    else:
        page.say("Shifts are in log-odds, and evidence is in standard errors.")


def _limited_table(page: Page, header: list[str], rows: list[list[str]]) -> None:
    page.table(header, rows[:_MOST_LINES] or [["none"]])
    if len(rows) > _MOST_LINES:
        page.say(f"Showing {_MOST_LINES} of {len(rows):,}. --json has them all.")


def _value(entry: Mapping[str, Any]) -> str:
    return value_text(restore_estimate(entry))
