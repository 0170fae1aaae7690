"""A policy's report: what it does, what it promises, and how it did."""

from collections.abc import Iterator, Mapping

from demur import words
from demur.metrics.verdicts import Finding
from demur.policy import layout
from demur.policy.policy import FittedPolicy, fit_report
from demur.policy.results import ClassFigures, Compared
from demur.report.blocks import (
    Block,
    Cell,
    Chart,
    Charts,
    Entries,
    Entry,
    Intervals,
    Section,
    Subsections,
    Text,
    TextTable,
)
from demur.report.sections import Outline, price
from demur.report.tables import MOST_ROWS, Named, capped, cell, estimate_of, foremost, spread
from demur.report.wording import by, counts_text, rows_sentence, shortened, value_text

_BASES = {
    "held out": "on rows that the fit did not use",
    "cross-validated": "by five-fold cross-validation",
    "fitting rows": "on the fitting rows themselves",
}
_MOST_STEPS, _MOST_ADVICE = 200, 4


@Outline
def outline(policy: FittedPolicy) -> tuple[str, str]:
    return "Decision policy", f"Fitted on {words.counted(policy.data.rows, 'row')}"


outline.is_printed_whole = lambda policy: (
    fit_report(policy).confidence_level is None or policy._trace is not None
)


@outline.section(10, "Check this first", "doubts")
def notes(policy: FittedPolicy) -> Iterator[Block]:
    yield from map(Text, policy.notes[:MOST_ROWS])


@outline.section(20, "The price and the promise", "lead")
def promise(policy: FittedPolicy) -> Iterator[Block]:
    level = policy.guarantee.confidence
    sure = "" if level is None else f" (With {100 * level:g}% confidence.)"
    promised = Entry("The promise", f"{policy.guarantee.claim}{sure}")
    failed = [
        each for each in _calibration(policy) if each.verdict == "fails" and "after" in each.title
    ]
    yield Entries([price.price(policy), *price.worse_entries(policy), promised, *failed[:2]])


@outline.section(25, place="picture")
def picture(policy: FittedPolicy) -> Iterator[Block]:
    if chart := price.picture(policy):
        yield Charts([chart])


@outline.section(50, "What it does", "overview")
def description(policy: FittedPolicy) -> Iterator[Block]:
    yield TextTable((), list(_description(policy)))


def _description(policy: FittedPolicy) -> Iterator[tuple[str, str]]:
    inputs = policy.columns
    reads = f"{inputs.role} {words.quoted(inputs.column)}"
    if inputs.prediction is not None:
        reads += f" of the top label {words.quoted(inputs.prediction)}"
    if policy.groups:
        reads += f", and the groups in {words.listed(policy.groups)}"
    if policy.calibrator.features:
        reads += f", and the features {words.listed(policy.calibrator.features)}"
    yield "Reads", f"The {reads}."
    if inputs.prediction is not None:
        yield "Classes", "The top label stands. The probability is that it is right."
    elif policy.is_binary:
        negative, positive = map(words.quoted, policy.classes)
        yield "Classes", f"{positive} is the event, against {negative}."
    else:
        yield "Classes", f"{words.listed(policy.classes)}."
    yield "Calibrator", policy.calibrator.describe()
    rule = policy.rule.describe()
    if policy.rule_reads == "model" and not policy.calibrator.is_idle:
        rule += " It reads what the model gave, not the calibrated probability."
    if policy.abstain_on:
        rule = f"What is {' or '.join(policy.abstain_on)} is handed over. Of the rest: {rule}"
    yield "Rule", rule
    if layout.is_promising(policy):
        yield "Assumes", policy.guarantee.assumes
    if policy.rule.is_randomised:
        keyed = f"{words.quoted(inputs.id)}, so each id always gets the same result"
        yield "Draws", f"Keyed on {keyed if inputs.id else 'position; --id keys them on a person'}."


def _calibration(policy: FittedPolicy) -> Iterator[Entry]:
    report = fit_report(policy)
    for stage, figures in report.overall.stages.items():
        if isinstance(finding := figures.get("calibration"), Finding):
            yield Entry(f"Calibration {stage}", finding.summary, finding.verdict)
    for column, groups in report.groups.items():
        found = {name: part.after.get("calibration") for name, part in groups.items()}
        if off := [n for n, f in found.items() if isinstance(f, Finding) and f.verdict == "fails"]:
            text = f"The probabilities are off for {words.listed(off)}."
            yield Entry(f"Calibration after, by {shortened(column)}", text, "fails")


@outline.section(30, "What to do next", "advice")
def advice(policy: FittedPolicy) -> Iterator[Block]:
    yield Entries([*_remedies(policy), *_next_steps(policy)][:_MOST_ADVICE])


def _remedies(policy: FittedPolicy) -> Iterator[Entry]:
    if (price.handed_over(policy) or 0) > 0.5:
        text = "Most rows go to a person. Ease the goal, fit on more rows, or improve the model."
        yield Entry("Weigh the price", text)
    if any("promises it for each" in note for note in policy.notes):
        yield Entry("Promise it in each group", "Some miss the goal. Fit again with --per.")
    if price.worse_groups(policy):
        text = "Decide whether what the policy gains is worth what those groups lose."
        yield Entry("Look at who fares worse", text)
    off = (
        each for each in _calibration(policy) if each.verdict == "fails" and ", by " in each.title
    )
    if any(off) and policy.is_binary and policy.calibrator.kind != "multicalibration":
        text = "--calibrator multicalibration corrects each group. It then reads the groups in use."
        yield Entry("Repair each group's probabilities", text)
    if not fit_report(policy).groups:
        yield Entry("See who pays", "Fit again with --by, for the price in each group.")


def _next_steps(policy: FittedPolicy) -> Iterator[Entry]:
    """How to use it. A command is given only where all its files are known."""
    if policy._path is None:
        yield Entry("Save it", "--out FILE, or save() in Python, writes the file that apply needs.")
        return
    path, *inputs = (f"./{n}" if n.startswith("-") else n for n in (policy._path, *policy._inputs))
    command = ("demur", "apply", path, *inputs, "--out", "decisions.csv") if inputs else ()
    text = "Its promise lasts only while new rows resemble these, so keep auditing the outcomes."
    yield Entry("Apply it", text, command=command)


@outline.section(100, "Before and after")
def changes(policy: FittedPolicy) -> Iterator[Block]:
    report = fit_report(policy)
    yield Text(" ".join(_basis(policy)))
    yield Entries(list(_calibration(policy)))
    yield Charts(list(_charts(policy, "overall", {"All rows": report.overall})))
    yield _stage_table(policy, "Figure", report.overall.stages)
    if report.confidence_level and (changed := report.overall.after.get("changed")):
        moved = counts_text(estimate_of(changed))
        yield Text(f"The class chosen, before any abstaining, changed for {moved}.")
    yield from map(Text, layout.remarks(policy))


def _basis(policy: FittedPolicy) -> Iterator[str]:
    """Which rows the figures were measured on."""
    report, data = fit_report(policy), policy.data
    if report.confidence_level is None:
        yield "The rows were declared to be the whole population, so these figures have no noise."
        return
    if data.calibrator_rows and data.calibrator_rows + data.rule_rows > data.rows:
        yield f"The rule owes nothing to the calibrator, and {data.rule_rows:,} rows set it."
    elif data.calibrator_rows and data.rule_rows:
        yield (
            f"{data.calibrator_rows:,} rows fitted the calibrator, and the other "
            f"{data.rule_rows:,} set the rule."
        )
    measured = f"The probabilities are measured {_BASES[report.basis]}"
    if report.rule_basis != report.basis:
        is_own = report.rule_basis == "fitting rows"
        measured += f", and the rule {'on its own rows' if is_own else _BASES[report.rule_basis]}"
    yield f"{measured}. Ranges are {100 * report.confidence_level:g}% intervals."
    if report.basis == "fitting rows":
        yield "The best fit to these rows is not calibration on new ones: check on more."


@outline.section(150, "By true class")
def classes(policy: FittedPolicy) -> Iterator[Block]:
    yield from _class_table(policy, "Class", fit_report(policy).overall.classes or {}, "classes")


def _class_table(
    policy: FittedPolicy, corner: str, found: Mapping[str, ClassFigures], what: str
) -> Iterator[Block]:
    """The rule's figures for each class. Of too many, those that it surely does worst for."""
    if not (figures := layout.class_columns(policy)):
        return

    def best_case(name: str) -> float:
        figure = found[name].after[policy.rule.class_figures[0]]
        return (figure.value if figure.high is None else figure.high) or 0.0

    shown = foremost(found, best_case)
    yield _figure_table(policy, corner, shown, figures)
    yield from capped(len(shown), len(found), f"{what}, the weakest")


def _figure_table(
    policy: FittedPolicy,
    corner: str,
    parts: Mapping[str, Compared | ClassFigures],
    figures: list[tuple[str, str]],
) -> TextTable:
    titles, names = layout.titles(policy), [name for _, name in figures]
    header = [
        f"{titles[name]} {stage}" if names.count(name) > 1 or len(names) == 1 else titles[name]
        for stage, name in figures
    ]
    rows: list[list[Cell | str]] = [
        [f"{shortened(name)} ({part.count:,})", *(cell(part.stages[s][n]) for s, n in figures)]
        for name, part in parts.items()
    ]
    return TextTable((f"{shortened(corner)} (rows)", *header), rows)


@outline.section(200, "By group")
def groups(policy: FittedPolicy) -> Iterator[Block]:
    if columns := fit_report(policy).groups:
        yield Subsections([Section(by(c), list(_by_column(policy, c))) for c in columns])


def _by_column(policy: FittedPolicy, column: str) -> Iterator[Block]:
    report = fit_report(policy)
    found = report.groups[column]
    shown = foremost(found, lambda name: -found[name].count)
    yield Charts(list(_charts(policy, f"groups/{column}", shown)))
    first, *others = (_figure_table(policy, column, shown, f) for f in layout.group_tables(policy))
    # A group's figure can hide its rare class's, so the two stand together.
    pairs = {
        f"{group} & {name}": own
        for group, part in found.items()
        for name, own in (part.classes or {}).items()
    }
    yield first
    yield from _class_table(policy, f"{column} & class", pairs, "groups' classes")
    yield from others
    yield from capped(len(shown), len(found), "groups, the largest")
    if gaps := (report.gaps or {}).get(column):
        yield _stage_table(policy, "Largest gap in", gaps)


def _stage_table(policy: FittedPolicy, corner: str, stages: Mapping[str, Named]) -> TextTable:
    titles = layout.titles(policy)
    rows: list[list[Cell | str]] = [
        [titles[name], *(cell(figures.get(name), 4) for figures in stages.values())]
        for name in stages["after"]
    ]
    return TextTable([corner, *map(str.capitalize, stages)], rows)


def _charts(policy: FittedPolicy, key: str, parts: Mapping[str, Compared]) -> Iterator[Chart]:
    """A chart of each main figure that has groups or stages to compare."""
    titles = layout.titles(policy)
    for name in layout.charted(policy):
        rows = {
            group: [estimate_of(own[name]) for own in part.stages.values() if name in own]
            for group, part in parts.items()
        }
        known = [found for found in rows.values() if found and found[-1].value is not None]
        if not known or len(parts) == len(known[0]) == 1:
            continue
        if len(parts) == 1:
            before, after = map(value_text, known[0])
            sentence = f"It is {before} before, and {after} with the policy."
        else:
            afters = {group: found[-1] for group, found in rows.items()}
            sentence = spread(afters, "the figure with the policy")
        plot = Intervals(
            list(rows.items()),
            titles[name],
            stages=("Before", "After") if len(known[0]) == 2 else (),
            style=",~f" if known[0][-1].denominator is None else "%",
        )
        yield Chart(f"{key}/{name}", titles[name], plot, sentence)


@outline.section(800, "The steps of the fit")
def trace(policy: FittedPolicy) -> Iterator[Block]:
    sections = []
    for part in layout.trace_parts(policy):
        blocks: list[Block] = [Text(part.opening)] if part.opening else []
        for header, steps in part.tables:
            shown = steps[:_MOST_STEPS]
            rows = [[v if isinstance(v, str) else value_text(v, 4) for v in step] for step in shown]
            blocks.append(TextTable(header, rows) if rows else Text(f"{header[0]}: none."))
            blocks += capped(_MOST_STEPS, len(steps), "lines")
        sections.append(Section(part.heading, [*blocks, Text(part.closing)]))
    if sections:
        yield Subsections(sections, "traces")


@outline.section(900, "Method and data", "appendix")
def method(policy: FittedPolicy) -> Iterator[Block]:
    yield Text(rows_sentence(fit_report(policy).rows))
    yield TextTable((), [("Seed", str(policy.seed)), ("Data's SHA-256", policy.data.sha256)])
