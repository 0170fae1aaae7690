"""What to do about an audit's findings, in their order, with commands that run as printed."""

from collections.abc import Iterator

from demur import words
from demur.core.estimate import best_value
from demur.core.predictions import Kind
from demur.metrics.impact import FOUR_FIFTHS
from demur.metrics.results import Hiring, Results
from demur.metrics.verdicts import scarcest, would_settle
from demur.report.blocks import Block, Entries, Entry, Text
from demur.report.sections.audit import outline
from demur.report.sections.audit.commands import PLACEHOLDER, fit_command, fit_groups
from demur.report.sections.audit.findings import claims_tested, ranked
from demur.report.sections.audit.hiring import small_benchmarks
from demur.report.sections.audit.terms import Concern, is_rare, named, selected
from demur.report.wording import shortened

_MOST_STEPS = 3
_FAIR = {
    "selection_rate": ("demographic-parity", "selection rates"),
    "fnr": ("equal-opportunity", "shares of true cases missed"),
    "fpr": ("equalized-odds", "error rates"),
}
_DEFAULT_RECALL = 0.8


@outline.section(50, "What to do next", "advice")
def advice(audit: Results) -> Iterator[Block]:
    later = "These findings describe the rows given. Repeat the audit as new outcomes arrive."
    steps = list(next_steps(audit))[:_MOST_STEPS] or [Entry("Audit again later", later)]
    yield Entries(steps)
    if audit._reading is None and any(step.command for step in steps):
        hint = f"In each command, {PLACEHOLDER} stands for a file of the audited rows."
        yield Text(hint, "quiet")


def next_steps(audit: Results) -> Iterator[Entry]:
    """What the findings call for, each step once."""
    steps: dict[str, Entry] = {}
    for step in _steps(audit):
        # Two commands must not write one file.
        steps.setdefault(step.command[-1] if step.command else step.title, step)
    return iter(steps.values())


def _steps(audit: Results) -> Iterator[Entry]:
    about = {doubt.about for doubt in audit.doubts or ()}
    if "labels" in about:
        text = (
            "More rows of this kind will not help, and a policy fitted to them would promise "
            "nothing of the rest. Have a random sample of all the rows labelled: demur sample "
            "picks one."
        )
        yield Entry("Get outcomes for every kind of row", text)
        return
    if about:
        text = "It may change the findings. Audit again before you act on them."
        yield Entry("Settle the doubt at the top first", text)
    if audit.hiring:
        yield from _for_hiring(audit.hiring)
    found = ranked(audit)
    for concern in found:
        yield from _for(audit, concern)
    if audit.hiring:
        return
    if not audit.settings.labelled:
        text = "Errors and calibration can be measured only against what happened: give --label."
        yield Entry("Collect outcomes", text)
        return
    yield from _more_evidence(audit)
    if not any(concern.entry.verdict or concern.about == "missed" for concern in found):
        yield from _improvements(audit)


def _for(audit: Results, concern: Concern) -> Iterator[Entry]:
    if concern.about == "gap":
        yield _close_gap(audit, concern)
    elif concern.about == "calibration":
        yield _repair(audit, concern)
    elif concern.about == "missed":
        recall = audit.overall.tpr and audit.overall.tpr.value
        if concern.figure == "fnr" and (recall or 0) < _DEFAULT_RECALL:
            text = (
                f"A fit finds the one that catches {_DEFAULT_RECALL:.0%} of the true cases, "
                f"and shows how many more rows would be {selected(audit)}."
            )
            command = fit_command(audit, "recall", "--min-recall", str(_DEFAULT_RECALL))
            title = "Choose the threshold by what it must catch"
            yield Entry(title, text if command else "It decides what is missed.", command=command)
    elif concern.about == "subgroup":
        features = audit._reading.features if audit._reading else ()
        flags = ["--calibrator", "multicalibration"]
        flags += [word for name in features for word in ("--feature", name)]
        can_fit = features and audit.settings.kind is Kind.PROBABILITY
        command = fit_command(audit, "subgroups", *flags) if can_fit else ()
        text = "Check how its data is gathered. Multicalibration can correct its scores."
        yield Entry("Look into the hidden subgroup", text, command=command)
    elif concern.about == "change":
        text = "Check how the data was gathered then, and whether the model still fits it."
        yield Entry(f"Find out what changed in {concern.names[0]}", text)


def _close_gap(audit: Results, concern: Concern) -> Entry:
    column, whose = concern.column, named(concern.column, concern.names[0])
    if concern.figure not in _FAIR or not audit.settings.labelled:
        text = "Check whether its data, or the way its outcomes are recorded, differs."
        return Entry(f"Find out why the model does worse for {whose}", text)
    claim, noun = _FAIR[concern.figure]
    groups = fit_groups(audit, [column])
    command = fit_command(audit, "fair", "--fair", claim, *groups) if groups else ()
    text = "Someone accountable must justify it or close it"
    tradeoff = (audit.tradeoffs or {}).get(column)
    text += (
        ": outcomes differ, so closing one gap opens another."
        if tradeoff and tradeoff.binds
        else "."
    )
    if command:
        text += f" A fit can price equal {noun}, by a rule that the law may forbid."
    return Entry(f"Decide on the gap by {shortened(column)}", text, command=command)


def _repair(audit: Results, concern: Concern) -> Entry:
    column = concern.column
    if column == "period" and audit.periods:
        text = "Recalibrate on the latest rows, and monitor the model in use."
        return Entry(f"Find out what changed in {concern.names[0]}", text)
    is_of_slice = bool(column) and not (column == "class" and audit.classes)
    if not is_of_slice:
        text = "Recalibrating needs no training. Read what is still off in its report."
        command = fit_command(audit, "repair", *fit_groups(audit, audit.groups))
        return Entry("Repair the scores", text, command=command)
    groups = fit_groups(
        audit, [column] if column in audit.groups or audit.segments else audit.groups
    )
    command = ()
    if groups and audit.settings.kind is Kind.PROBABILITY:
        command = fit_command(audit, "repair", "--calibrator", "multicalibration", *groups)
    text = "Recalibrate them within each group. That changes who is " + selected(audit)
    text += "." if column in (audit.segments or ()) else ", and the law may forbid using the group."
    return Entry(f"Repair the scores by {shortened(column)}", text, command=command)


def _for_hiring(hiring: Hiring) -> Iterator[Entry]:
    if small := small_benchmarks(hiring):
        text = (
            f"The highest rate is that of {words.listed(small, 2)}, with under 2% of the "
            "applicants. --omit-small leaves such categories out of the ratios."
        )
        yield Entry("Decide whether small categories count", text)
    ratios = (
        ratio
        for table in hiring.tables
        for each in table.categories
        for ratio in (each.impact_ratio, each.scoring_impact_ratio)
    )
    if any(r and r.value is not None and best_value(r) < FOUR_FIFTHS for r in ratios):
        text = "Find the step at which they drop out, and whether the job requires it."
        yield Entry("Look into the categories below 4/5", text)
    text = "--title and --note add the tool, the date and the source. --table writes a workbook."
    yield Entry("Publish the table with its counts", text)


def _more_evidence(audit: Results) -> Iterator[Entry]:
    overall = audit.overall
    scarce = scarcest(overall.count, overall.labelled, audit.clusters)
    needed = [found.rows_needed for *_, found in claims_tested(audit) if found.rows_needed]
    if needed and (clause := would_settle(min(needed), overall.count, scarce)):
        text = f"Undecided is not a pass. For the nearest claim, {clause}."
        yield Entry(f"Gather more {scarce[0]}", text)
    elif needed and scarce[0] == "labels":
        text = "Undecided is not a pass. demur sample picks the rows whose labels tell most."
        yield Entry("Gather more labels", text)


def _improvements(audit: Results) -> Iterator[Entry]:
    """What demur could add to a model in which it found no fault."""
    kind, accuracy = audit.settings.kind, audit.overall.accuracy
    groups = fit_groups(audit, audit.groups)
    if kind is Kind.RATING:
        text = "A rating only ranks cases. Calibrating it says how likely each outcome is."
        command = fit_command(audit, "repair", *groups)
        yield Entry("Turn the rating into a probability", text, command=command)
    elif kind in (Kind.PROBABILITY, Kind.CLASSES) and not is_rare(audit):
        error = float(f"{(1 - ((accuracy and accuracy.value) or 0.9)) / 2:.1g}") or 0.01
        goal = ("--max-error", f"{error:g}")
        if (cost := audit.settings.cutpoints.reject_cost) is not None:
            goal = ("--reject-cost", f"{float(cost):.12g}")
        text = "To make fewer mistakes, let the model answer only when it is sure enough."
        command = fit_command(audit, "review", *goal, *groups)
        yield Entry("Hand the doubtful cases to a person", text, command=command)
