"""The sections of a policy's HTML report, from its JSON."""

from collections.abc import Iterator, Mapping
from itertools import islice

from demur import words
from demur.policy.file import from_document
from demur.report import drawing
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
from demur.report.policy import (
    FIGURE_NAMES,
    RULE_FIGURES,
    STAGED_FIGURES,
    basis_sentence,
    description_lines,
    remark_sentences,
)


def policy_report(document: Json) -> Report:
    policy, report = from_document(dict(document), "the policy"), document["report"]
    overall, described = report["overall"], description_lines(policy)
    promise = dict(described)["Guarantee"]
    calibration = [
        Item(f"Calibration {stage}", found["summary"], found["verdict"])
        for stage in _stages(overall)
        if (found := overall[stage].get("calibration"))
    ]
    for column, groups in islice(report["groups"].items(), MOST_COLUMNS):
        failing = [
            name
            for name, part in groups.items()
            if part["after"].get("calibration", {}).get("verdict") == "fails"
        ]
        if failing:
            text = f"The probabilities are off for {words.listed(failing)}."
            calibration.append(Item(f"Calibration after, by {name_text(column)}", text, "fails"))
    use = Item(
        "Apply it to new rows",
        "The guarantee lasts only while new rows resemble these, so keep auditing the outcomes.",
        command="demur apply policy.json FILE --out decisions.csv",
    )
    facts = [("Rows", rows_text(report["rows"])), ("Seed", str(document["seed"]))]
    facts += [("Note", note) for note in document["notes"][:MOST_ROWS]]
    facts.append(("Data's SHA-256", document["data"]["sha256"]))
    rest = Table((), [line for line in described if line[0] != "Guarantee"])
    changes: list[Block] = [
        Figures(_figures("overall", {"All rows": overall})),
        _stage_table("Figure", overall),
    ]
    sections = [
        Section("What it promises", [Text(promise, "lead"), rest, Items(calibration)]),
        Section("What to do next", [Items([use])]),
        Section("Before and after", [*changes, *map(Text, remark_sentences(policy))]),
        Section("By group", list(_groups(report))),
        Section("Method and data", [Text(basis_sentence(policy)), Table((), facts)]),
    ]
    subtitle = f"Fitted on {words.counted(policy.data.rows, 'row')}"
    return Report("Decision policy", subtitle, [section for section in sections if section.blocks])


def _stages(part: Json) -> list[str]:
    return [stage for stage in ("before", "after") if stage in part]


def _stage_table(corner: str, part: Json) -> Table:
    stages = _stages(part)
    rows: list[list[Cell | str]] = [
        [FIGURE_NAMES[name], *(cell(part[stage].get(name)) for stage in stages)]
        for name in part["after"]
    ]
    return Table([corner, *map(str.capitalize, stages)], rows)


def _rule_figures(part: Json) -> list[str]:
    return [name for names in RULE_FIGURES for name in names if name in part["after"]]


def _groups(report: Json) -> Iterator[Block]:
    for column, groups in islice(report["groups"].items(), MOST_COLUMNS):
        shown = largest(groups)
        yield Text(f"By {name_text(column)}", "heading")
        yield from capped(len(shown), len(groups), "groups, the largest")
        yield Figures(_figures(f"groups/{column}", shown))
        flat: dict[str, Json] = {
            group: {"count": part["count"], **part["after"]}
            | {f"{name} {s}": entry for s in _stages(part) for name, entry in part[s].items()}
            for group, part in shown.items()
        }
        staged = {
            f"{name} {stage}": f"{FIGURE_NAMES[name]} {stage}"
            for name in STAGED_FIGURES
            for stage in ("before", "after")
        }
        yield from slice_tables(column, flat, list(staged), staged)
        others = [name for name in _rule_figures(report["overall"]) if name not in STAGED_FIGURES]
        yield from slice_tables(column, flat, others, FIGURE_NAMES)
        if gaps := report.get("gaps", {}).get(column):
            yield _stage_table("Largest gap in", gaps)
    yield from capped(MOST_COLUMNS, len(report["groups"]), "group columns")


def _figures(key: str, parts: Mapping[str, Json]) -> list[Figure]:
    figures = []
    for name in ("calibration", "accuracy", *_rule_figures(next(iter(parts.values())))[:2]):
        rows = [
            (
                group,
                [part[s][name].get("gap", part[s][name]) for s in _stages(part) if name in part[s]],
            )
            for group, part in parts.items()
        ]
        known = [(group, found) for group, found in rows if found and is_defined(found[-1])]
        if not known:
            continue
        known.sort(key=lambda row: row[1][-1]["value"])
        is_staged = len(known[0][1]) == 2
        if len(parts) == 1 and not is_staged:
            continue
        if len(known) == 1:
            moved = f"{value(known[0][1][0])} before, and " * is_staged
            sentence = f"It is {moved}{value(known[0][1][-1])} with the policy."
        else:
            low, high = (f"{value(f[-1])} for {words.quoted(g)}" for g, f in (known[0], known[-1]))
            sentence = f"With the policy, it runs from {low} to {high}."
        chart = drawing.intervals(
            rows,
            FIGURE_NAMES[name],
            stages=("Before", "After") if is_staged else (),
            style=",~f" if name in ("calibration", "mean_set_size") else "%",
        )
        figures.append(Figure(f"{key}/{name}", FIGURE_NAMES[name], chart, sentence))
    return figures
