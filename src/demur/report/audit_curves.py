"""The charts of an audit's curves, each with its sentence and its numbers."""

from demur import words
from demur.report import drawing
from demur.report.blocks import Figure, Table, cell, is_defined, sampled, share, value
from demur.report.drawing import Json


def reliability(key: str, title: str, curve: Json, part: Json, is_top_label: bool) -> Figure:
    points = list(zip(curve["score"], curve["outcome_rate"], strict=True))
    band = (
        list(zip(curve["score"], curve["low"], curve["high"], strict=True))
        if "low" in curve
        else []
    )
    titles = ("Confidence", "Accuracy") if is_top_label else ("Score", "Outcome rate")
    chart = drawing.lines(
        {"Observed": points, "Calibrated": [(0, 0), (1, 1)]},
        titles,
        band=band,
        dots=points if len(points) <= 12 else (),
    )
    rows = [[share(score), share(rate)] for score, rate in points]
    for row, (_, low, high) in zip(rows, band, strict=False):
        row.append(f"{share(low)} to {share(high)}")
    # Scores that crowd against 0 or 1 would all read the same.
    rows = list({row[0]: row for row in rows}.values())
    header = [*titles, "Noise band"][: 3 if band else 2]
    sentence = part.get("calibration", {}).get("summary", "")
    return Figure(key, title, chart, sentence, Table(header, sampled(rows, 4)))


def by_rating(key: str, title: str, part: Json, overall: Json) -> Figure:
    def points(bands: list[Json]) -> list[tuple[float, float]]:
        return [(band["score"]["value"], band["outcome_rate"]["value"]) for band in bands]

    def name(band: Json) -> str:
        ends = (band["score"]["value"], band["score_high"]["value"])
        return " to ".join(dict.fromkeys(map(words.setting, ends)))

    bands = rated(part)
    series = {"Observed": points(bands)}
    if part is not overall:
        series["All rows"] = points(rated(overall))
    ratings = [rating for line in series.values() for rating, _ in line]
    chart = drawing.lines(
        series,
        ("Rating", "Outcome rate"),
        x=(min(ratings), max(ratings)),
        formats=(",~f", "%"),
        band=[
            (band["score"]["value"], band["outcome_rate"]["low"], band["outcome_rate"]["high"])
            for band in bands
            if "low" in band["outcome_rate"]
        ],
        dots=series["Observed"],
    )
    first, last = bands[0], bands[-1]
    sentence = (
        f"The outcome rate is {value(first['outcome_rate'])} at a rating of {name(first)}, "
        f"and {value(last['outcome_rate'])} at {name(last)}."
    )
    rows = [(name(band), cell(band["outcome_rate"])) for band in sampled(bands, 4)]
    return Figure(key, title, chart, sentence, Table(("Rating", "Outcome rate"), rows))


def rated(part: Json) -> list[Json]:
    return [band for band in part.get("by_score", []) if is_defined(band["outcome_rate"])]


def brier(overall: Json) -> Figure | None:
    names = ("uncertainty", "resolution", "reliability", "brier")
    if not all(is_defined(overall.get(name)) for name in names):
        return None
    start, gained, lost, total = (overall[name]["value"] for name in names)
    labels = ("Uncertainty", "− Resolution", "+ Reliability", "= Brier score")
    spans = (
        (0, start),
        (start, start - gained),
        (start - gained, start - gained + lost),
        (0, total),
    )
    chart = drawing.steps(
        [(label, *span) for label, span in zip(labels, spans, strict=True)], "Mean squared error"
    )
    sentence = (
        f"Giving everyone the base rate would score {value(overall['uncertainty'])}; lower is "
        f"better. Telling cases apart takes off {value(overall['resolution'])}, and miscalibration "
        f"adds {value(overall['reliability'])}. Recalibrating can recover only that last part."
    )
    rows = [(label, cell(overall[name])) for label, name in zip(labels, names, strict=True)]
    return Figure(
        "brier", "Where the error comes from", chart, sentence, Table(("Part", "Value"), rows)
    )


def roc(curve: Json, overall: Json) -> Figure:
    points = list(zip(curve["fpr"], curve["tpr"], strict=True))
    titles = ("False positive rate", "True positive rate")
    chart = drawing.lines(
        {"Model": points, "Chance": [(0, 0), (1, 1)]},
        titles,
        dots=[(overall["fpr"]["value"], overall["tpr"]["value"])],
    )
    sentence = (
        f"The chance that a true case outranks another case (AUC) is {value(overall['auc'])}. At "
        f"the threshold, marked by the dot, the model finds {value(overall['tpr'])} of true cases "
        f"and wrongly selects {value(overall['fpr'])} of the others."
    )
    rows = [[share(number) for number in point] for point in sampled(points)]
    return Figure("roc", "Ranking (ROC)", chart, sentence, Table(titles, rows))


def net_benefit(curve: Json) -> Figure:
    points = list(zip(curve["threshold"], curve["model"], curve["select_all"], strict=True))
    top = max(0.01, *curve["model"], *curve["select_all"])
    chart = drawing.lines(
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
    numbers = Table(("Threshold", "Model", "Select all"), rows)
    return Figure("net_benefit", "Is acting on it worthwhile?", chart, sentence, numbers)


def risk(curve: Json) -> Figure:
    points = list(zip(curve["answer_rate"], curve["selective_risk"], strict=True))
    titles = ("Share answered", "Error if answered")
    chart = drawing.lines(
        {"Surest cases first": points},
        titles,
        y=(0, 1.1 * max(0.01, *curve["selective_risk"])),
        dots=points if len(points) <= 12 else (),
    )
    sentence = f"Answering every case, the model is wrong {share(points[-1][1])} of the time."
    if len(points) > 1:
        answered, error = min(points[:-1], key=lambda point: abs(point[0] - 0.8))
        sentence += f" Answering only the surest {share(answered)}, it is wrong {share(error)}."
    rows = [[share(number) for number in point] for point in sampled(points)]
    return Figure("risk", "What abstaining would buy", chart, sentence, Table(titles, rows))
