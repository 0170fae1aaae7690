"""The sections of an audit's HTML report, from its JSON. One with nothing to say is dropped."""

from collections.abc import Iterator, Mapping
from itertools import islice

from demur import words
from demur.report import advice, audit_curves, drawing, wording
from demur.report.blocks import (
    MOST_COLUMNS,
    MOST_ROWS,
    Block,
    Cell,
    Figure,
    Figures,
    Item,
    Items,
    Report,
    Section,
    Table,
    Text,
    capped,
    cell,
    is_defined,
    largest,
    name_text,
    rows_text,
    slice_tables,
    value,
)
from demur.report.drawing import Json

_NAMES = wording.FIGURES | {
    "calibration": "Calibration gap",
    "scoring_rate": "Scoring rate",
    "scoring_impact_ratio": "Scoring impact ratio",
}
_CHARTED = ("selection_rate", "tpr", "fpr", "ppv")
_TABLED = ("selection_rate", "impact_ratio", "base_rate", "accuracy", "tpr", "fpr", "ppv", "auc")
_MOST_PANELS = 12
_MOST_SCOPES = 8


def audit_report(audit: Json) -> Report:
    kind = "the whole population" if audit["mode"] == "population" else "a sample"
    subtitle = f"{words.counted(audit['rows']['used'], 'row')}, treated as {kind}"
    subtitle += "".join(f" · {role}: {name_text(name)}" for role, name in audit["columns"].items())
    steps = advice.next_steps(audit)
    hint = "FILE is the audited data. Repeat any flag that said how to read it, such as --decimal."
    opening: list[Block] = [Text(advice.headline(audit), "lead"), Items(advice.findings(audit))]
    hints = [Text(hint, "quiet")] if any(step.command for step in steps) else []
    builders = {
        "Requirements": _requirements,
        "Verdicts": _verdicts,
        "Against the model in use": _baseline,
        "Hidden subgroups": _subgroups,
        "Do the scores mean what they say?": _reliability,
        "How the groups are treated": _groups,
        "Selection rates and impact ratios": _hiring,
        "The trade-off that cannot be escaped": _tradeoffs,
        "How useful the model is": _usefulness,
        "Classes": _classes,
        "All the overall figures": _overall,
        "Method and data": _method,
    }
    sections = [
        Section("What was found", opening),
        Section("What to do next", [Items(steps), *hints]),
    ]
    sections += [Section(title, list(build(audit))) for title, build in builders.items()]
    return Report("Model audit", subtitle, [section for section in sections if section.blocks])


def _requirements(audit: Json) -> Iterator[Block]:
    if required := audit.get("requirements"):
        shown = sorted(required, key=lambda entry: entry["verdict"] == "holds")[: 2 * MOST_ROWS]
        yield Items([Item(e["requirement"], e["summary"], e["verdict"]) for e in shown])
        yield from capped(len(shown), len(required), "requirements")


def _verdicts(audit: Json) -> Iterator[Block]:
    scopes = advice.comparisons(audit)
    if "calibration" in audit["overall"]:
        scopes.insert(0, ("overall", {"calibration": audit["overall"]["calibration"]}))
    for scope, claims in scopes[:_MOST_SCOPES]:
        yield Text(scope[0].upper() + scope[1:], "heading")
        yield Items(
            [Item(wording.claim_name(c), f["summary"], f["verdict"]) for c, f in claims.items()]
        )
    yield from capped(_MOST_SCOPES, len(scopes), "sets of verdicts")


def _baseline(audit: Json) -> Iterator[Block]:
    if not (baseline := audit.get("baseline")):
        return
    yield Text(baseline["summary"])
    yield Text(
        f"Each figure is the candidate's less that of {words.quoted(baseline['column'])}.", "quiet"
    )
    rows = [(_NAMES.get(name, name), cell(entry)) for name, entry in baseline["overall"].items()]
    yield Table(("Figure", "Difference"), rows)
    columns = baseline.get("groups", {})
    for column, groups in islice(columns.items(), MOST_COLUMNS):
        shown = dict(islice(groups.items(), MOST_ROWS))
        figures = list(dict.fromkeys(name for entry in shown.values() for name in entry))
        yield from slice_tables(column, shown, figures[:8], _NAMES)
        yield from capped(len(shown), len(groups), "groups")
    yield from capped(MOST_COLUMNS, len(columns), "group columns")


def _subgroups(audit: Json) -> Iterator[Block]:
    if (found := audit.get("subgroups")) is None:
        return
    if not found:
        yield Text(
            "The search confirmed no subgroup with scores that are off. It can miss small ones."
        )
        return
    shown = found[:10]
    yield Items(
        [Item(f"{n}. {entry['rule']}", entry["summary"]) for n, entry in enumerate(shown, 1)]
    )
    named = [(f"Subgroup {number}", entry) for number, entry in enumerate(shown, 1)]
    chart = drawing.intervals(
        [(name, [entry["gap"]]) for name, entry in named], "Outcome rate − mean score", reference=0
    )
    rows = [(name, f"{entry['count']:,}", cell(entry["gap"])) for name, entry in named]
    sentence = "Right of the dashed line the scores are too low; left of it they are too high."
    numbers = Table(("Subgroup", "Rows", "Gap"), rows)
    yield Figures([Figure("subgroups", "How far off they are", chart, sentence, numbers)])
    yield from capped(len(shown), len(found), "subgroups")


def _reliability(audit: Json) -> Iterator[Block]:
    overall, kind = audit["overall"], audit["settings"]["kind"]
    is_top, is_sample = kind in ("classes", "top_label"), audit["mode"] == "sample"
    if curve := audit.get("curves", {}).get("reliability"):
        noise = " The shaded band is where chance alone would keep it, point by point." * is_sample
        yield Text(f"If the scores are right, the solid line follows the dashed diagonal.{noise}")
        whole = audit_curves.reliability("reliability", "All rows", curve, overall, is_top)
        yield Figures([figure for figure in (whole, audit_curves.brier(overall)) if figure])
    elif kind == "rating" and audit_curves.rated(overall):
        noise = " The shaded band joins the intervals of the points." * is_sample
        yield Text(f"A rating should carry the same outcome rate in every group.{noise}")
        yield Figures([audit_curves.by_rating("by_score", "All rows", overall, overall)])
    else:
        return
    for column, groups in islice(audit["groups"].items(), MOST_COLUMNS):
        curves = audit.get("group_curves", {}).get(column, {})
        drawable = {
            name: part
            for name, part in groups.items()
            if (audit_curves.rated(part) if kind == "rating" else curves.get(name))
        }
        most = _MOST_PANELS if len(audit["groups"]) == 1 else _MOST_PANELS // 2
        figures = []
        for name, part in largest(drawable, most, _witnesses(audit, column)).items():
            title = f"{name_text(name)} ({words.counted(part['count'], 'row')})"
            figures.append(
                audit_curves.by_rating(f"by_score/{column}/{name}", title, part, overall)
                if kind == "rating"
                else audit_curves.reliability(
                    f"reliability/{column}/{name}", title, curves[name], part, is_top
                )
            )
        if figures:
            yield Text(f"By {name_text(column)}", "heading")
            yield Figures(figures)
            if len(figures) < len(groups):
                yield Text(f"Showing {len(figures)} of {len(groups):,} groups.", "quiet")


def _groups(audit: Json) -> Iterator[Block]:
    overall = audit["overall"]
    charted = [name for name in _CHARTED if name in overall] or ["accuracy"]
    charted += ["answer_rate"] * ("answer_rate" in overall)
    tabled = [*_TABLED, "calibration", "answer_rate", "selective_risk"]
    if audit["groups"]:
        ranges = " Bars, and the small print in tables, are intervals." * (
            audit["mode"] == "sample"
        )
        yield Text(f"The dashed line in each chart is the figure for all rows.{ranges}")
    for column, groups in islice(audit["groups"].items(), MOST_COLUMNS):
        shown = largest(groups, first=_witnesses(audit, column))
        yield Text(f"By {name_text(column)}", "heading")
        yield from capped(
            len(shown), len(groups), "groups: those named in verdicts, and the largest"
        )
        figures = (_rates(f"{name}/{column}", name, shown, overall) for name in charted)
        yield Figures([figure for figure in figures if figure])
        yield from slice_tables(column, shown, tabled, _NAMES)
    yield from capped(MOST_COLUMNS, len(audit["groups"]), "group columns")
    if crossed := audit.get("intersections"):
        shown = largest({" & ".join(part["groups"].values()): part for part in crossed})
        yield Text("By the groups combined", "heading")
        yield from capped(len(shown), len(crossed), "combinations, the largest")
        yield from slice_tables("Groups", shown, charted[:4], _NAMES)


def _rates(key: str, name: str, slices: Mapping[str, Json], overall: Json) -> Figure | None:
    known = {group: part[name] for group, part in slices.items() if is_defined(part.get(name))}
    if not known:
        return None
    ranked = sorted(known, key=lambda group: known[group]["value"])
    low, high = (f"{value(known[g])} for {words.quoted(g)}" for g in (ranked[0], ranked[-1]))
    sentence = f"Among those shown, it runs from {low} to {high}."
    if known[ranked[0]]["value"] == known[ranked[-1]]["value"]:
        sentence = f"It is {value(known[ranked[0]])} for {words.listed(known, 3)}."
    if len(known) < len(slices):
        sentence += f" It is undefined for {len(slices) - len(known)} of those shown."
    chart = drawing.intervals(
        [(group, [part.get(name, {})]) for group, part in slices.items()],
        _NAMES[name],
        reference=overall.get(name, {}).get("value"),
    )
    return Figure(key, _NAMES[name], chart, sentence)


def _witnesses(audit: Json, column: str) -> list[str]:
    findings = audit["fairness"].get(column, {}).values()
    return [name for found in findings for name in found.get("witness", {}).get("groups", [])]


def _hiring(audit: Json) -> Iterator[Block]:
    if not (hiring := audit.get("hiring")):
        return
    yield Text(hiring["summary"])
    if (median := hiring.get("median")) is not None:
        yield Text(f"A scoring rate is the share scored above the median, {median:g}.", "quiet")
    figures = ["selection_rate", "impact_ratio"]
    figures += ["scoring_rate", "scoring_impact_ratio"] * (median is not None)
    for table in hiring["tables"][:4]:
        title, categories = name_text(" and ".join(table["columns"])), table["categories"]
        shown = largest(
            {str(place): entry for place, entry in enumerate(categories)},
            2 * MOST_ROWS,
            size=lambda entry: entry["applicants"],
        )
        rows = [
            [
                Cell(
                    name_text(" & ".join(entry["groups"].values())),
                    f"{entry['selected']:,.0f} selected of {entry['applicants']:,}"
                    + "; excluded from the comparison" * entry["excluded"],
                ),
                *(_decimal(name, entry.get(name)) for name in figures),
            ]
            for entry in shown.values()
        ]
        yield Text(f"By {title}", "heading")
        yield Table(["Category", *(_NAMES[name] for name in figures)], rows)
        yield Text(f"Applicants whose category is unknown: {table['unknown']:,}.", "quiet")
        yield from capped(len(shown), len(categories), "categories, the largest")
    yield from capped(4, len(hiring["tables"]), "tables")


def _decimal(name: str, entry: Json | None) -> Cell:
    """Not as a fraction, since 146/549 is hard to compare with the row above."""
    if entry is None or (number := entry["value"]) is None:
        return cell(entry)
    if not name.endswith("ratio"):
        return Cell(words.percent(number), cell(entry).detail)
    return Cell(words.impact_ratio(number), cell(entry).detail)


def _tradeoffs(audit: Json) -> Iterator[Block]:
    tradeoffs = audit.get("tradeoffs", {})
    names = _NAMES | {"spent": "Mean score", "forced_fpr": "Forced false positive rate"}
    if any(tradeoff["binds"] for tradeoff in tradeoffs.values()):
        yield Text(
            "When the outcome is more common in one group than in another, some kinds of fairness "
            "exclude each other. That is arithmetic, and holds for any model short of "
            "a perfect one."
        )
    for column, tradeoff in islice(tradeoffs.items(), _MOST_SCOPES):
        yield Text(f"By {name_text(column)}", "heading")
        yield Text(f"{tradeoff['summary']} {tradeoff.get('threshold_summary') or ''}")
        budgets = {budget["group"]: budget for budget in tradeoff.get("budgets", [])}
        yield from slice_tables(column, budgets, ("base_rate", "spent", "forced_fpr"), names)


def _usefulness(audit: Json) -> Iterator[Block]:
    curves, figures = audit.get("curves", {}), []
    if curves.get("roc"):
        figures.append(audit_curves.roc(curves["roc"], audit["overall"]))
    if curves.get("net_benefit"):
        figures.append(audit_curves.net_benefit(curves["net_benefit"]))
    if curves.get("risk"):
        figures.append(audit_curves.risk(curves["risk"]))
    if figures:
        yield Figures(figures)
    if ideal := audit.get("ideal"):
        yield Text(f"The true probabilities would lower the Brier score by {value(ideal['gain'])}.")


def _classes(audit: Json) -> Iterator[Block]:
    if not (classes := audit.get("classes")):
        return
    verdicts = [part.get("calibration", {}).get("verdict") for part in classes.values()]
    yield Text(
        f"Each class is tested against the rest. Calibration fails for {verdicts.count('fails')} "
        f"of {len(classes):,}, and holds for {verdicts.count('holds')}."
    )

    def missed(part: Json) -> float:
        return 1 - part["tpr"]["value"] if is_defined(part.get("tpr")) else -1

    # Every class has the same count, that of all the rows, so it is not worth showing.
    shown: dict[str, Json] = {
        name: {key: entry for key, entry in part.items() if key != "count"}
        for name, part in largest(classes, size=missed).items()
    }
    yield from capped(len(shown), len(classes), "classes, those most often missed")
    figures = (_rates(f"classes/{name}", name, shown, {}) for name in ("tpr", "ppv"))
    yield Figures([figure for figure in figures if figure])
    yield from slice_tables("Class", shown, ("tpr", "ppv", "auc", "calibration"), _NAMES)


def _overall(audit: Json) -> Iterator[Block]:
    overall = audit["overall"]
    rows = [
        (title, (shown := cell(overall[name])).text, overall[name].get("reason") or shown.detail)
        for name, title in wording.FIGURES.items()
        if name in overall
    ]
    width = 3 if any(row[2] for row in rows) else 2
    if rows:
        yield Table(("Figure", "Value", "Interval or note")[:width], [row[:width] for row in rows])


def _method(audit: Json) -> Iterator[Block]:
    settings = audit["settings"]
    if level := settings["confidence_level"]:
        yield Text(
            f"The rows are treated as independent draws, and intervals are at the {100 * level:g}% "
            "level. A claim fails when it is significantly untrue and its estimated gap exceeds "
            "the tolerance. It holds when the gap's upper bound is within the tolerance, and is "
            "otherwise undecided. The level covers each claim, not all of them at once."
        )
    else:
        yield Text(
            "The rows were declared to be the whole population, so no difference is noise. "
            "A claim holds when its gap is within the tolerance."
        )
    yield Text(
        "A range of scores that is off by more than 0.10, or a selection rate below four fifths of "
        "the highest, fails its claim whatever the gap. Rows with no group are not compared."
    )
    rows = [("Rows", rows_text(audit["rows"]))]
    rows += [
        ("The event" if role == "positive" else f"{role.capitalize()} column", name_text(name))
        for role, name in audit["columns"].items()
    ]
    rows += [("Sheet", name_text(audit["sheet"]))] if "sheet" in audit else []
    rows += [("Only rows where", name_text(each)) for each in audit.get("where", ())]
    rows += [
        (wording.claim_name(name), words.setting(settings[name]))
        for name in ("threshold", "reject_cost", "bins", "confidence_level")
        if settings.get(name) is not None
    ]
    limits = {wording.claim_name(c): words.setting(t) for c, t in settings["tolerance"].items()}
    distinct = set(limits.values())
    listed = "; ".join(f"{claim}: {limit}" for claim, limit in limits.items())
    rows.append(("Tolerance", distinct.pop() if len(distinct) == 1 else listed))
    if audit.get("on_grid"):
        rows.append(("Grid", "Nearly equal scores were pooled, so a few figures are approximate."))
    rows += [("Note", note) for note in audit.get("notes", [])[:MOST_ROWS]]
    if digest := audit.get("sha256"):
        rows.append(("Data's SHA-256", digest))
    yield Table((), rows)
