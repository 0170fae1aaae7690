"""How well the model ranks, whether acting on it pays, and what abstaining would buy."""

from collections.abc import Iterator
from dataclasses import replace

from demur.core.estimate import best_value
from demur.core.predictions import Kind
from demur.metrics.curves import Curve
from demur.metrics.results import Results, Slice
from demur.report.blocks import Block, Chart, Charts, Lines, TextTable
from demur.report.pictures import cost_by_threshold, for_rare_events, recall_by_threshold
from demur.report.sections.audit import is_stored, outline
from demur.report.tables import sampled
from demur.report.wording import share, value_text


@outline.section(650, "How useful the model is")
def usefulness(audit: Results) -> Iterator[Block]:
    curves, charts = audit.curves or {}, list[Chart]()
    if curves.get("threshold"):
        charts += _by_threshold(curves["threshold"], audit)
    if curves.get("roc"):
        charts.append(_roc(curves["roc"], audit.overall))
    if curves.get("net_benefit"):
        charts.append(_net_benefit(curves["net_benefit"]))
    if curves.get("risk"):
        charts.append(_risk(curves["risk"]))
    if charts:
        yield Charts(charts)


def _by_threshold(curve: Curve, audit: Results) -> Iterator[Chart]:
    settings, events = audit.settings, audit.overall.base_rate
    used = [] if is_stored(audit) else [float(settings.threshold)]
    is_rating = settings.kind is Kind.RATING
    yield recall_by_threshold(curve, used, is_rating=is_rating)
    if settings.costs is not None and events is not None and events.value is not None:
        costs = float(settings.costs[0]), float(settings.costs[1])
        yield cost_by_threshold(curve, used, costs, events.value, is_rating=is_rating)


def _roc(curve: Curve, overall: Slice) -> Chart:
    points, tpr, fpr = list(zip(curve["fpr"], curve["tpr"], strict=True)), overall.tpr, overall.fpr
    plot = Lines(
        {"Model": points, "Chance": [(0, 0), (1, 1)]},
        ("False positive rate", "True positive rate"),
        dots=[(float(best_value(fpr)), float(best_value(tpr)))] if fpr and tpr else (),
    )
    plot = for_rare_events(plot, overall.base_rate.value if overall.base_rate else None, "x")
    if plot.log_from[0]:
        plot = replace(plot, series={"Model": points})
    sentence = (
        f"The chance that a true case outranks another case (AUC) is {value_text(overall.auc)}. At "
        f"the threshold, marked by the dot, the model finds {value_text(tpr)} of true cases and "
        f"wrongly selects {value_text(fpr)} of the others."
    )
    return Chart("roc", "Ranking (ROC)", plot, sentence, _numbers(plot, points))


def _net_benefit(curve: Curve) -> Chart:
    points = list(zip(curve["threshold"], curve["model"], curve["select_all"], strict=True))
    top = max(0.01, *curve["model"], *curve["select_all"])
    plot = Lines(
        {
            "Model": [(at, model) for at, model, _ in points],
            "Select all": [(at, everyone) for at, _, everyone in points],
            "None": [(0, 0), (1, 0)],
        },
        ("Threshold", "Net benefit"),
        y=(-top / 4, 1.05 * top),
        formats=("%", ",~f"),
    )
    better = [at for at, model, everyone in points if model > max(everyone, 0) + 1e-12]
    sentence = "Net benefit is true selections less false ones, weighed by the threshold's odds. "
    if better:
        sentence += (
            f"The model beats selecting everyone or no one at {len(better)} of {len(points)} "
            f"thresholds, between {better[0]:.0%} and {better[-1]:.0%}."
        )
    else:
        sentence += "At no threshold does the model beat selecting everyone or no one."
    rows = [[f"{at:.0%}", f"{a:.3f}", f"{b:.3f}"] for at, a, b in sampled(points[9:-9] or points)]
    numbers = TextTable(("Threshold", "Model", "Select all"), rows)
    title = "Is acting on it worthwhile?"
    return Chart("net_benefit", title, plot, sentence, numbers, is_news=True)


def _risk(curve: Curve) -> Chart:
    points = list(zip(curve["answer_rate"], curve["selective_risk"], strict=True))
    plot = Lines(
        {"Surest cases first": points},
        ("Share answered", "Error if answered"),
        y=(0, 1.1 * max(0.01, *curve["selective_risk"])),
        dots=points if len(points) <= 12 else (),
    )
    sentence = f"Answering every case, the model is wrong {share(points[-1][1])} of the time."
    if len(points) > 1:
        answered, error = min(points[:-1], key=lambda point: abs(point[0] - 0.8))
        sentence += f" Answering only the surest {share(answered)}, it is wrong {share(error)}."
    title = "What abstaining would buy"
    return Chart("risk", title, plot, sentence, _numbers(plot, points), is_news=True)


def _numbers(plot: Lines, points: list[tuple[float, float]]) -> TextTable:
    return TextTable(plot.titles, [[share(x), share(y)] for x, y in sampled(points)])
