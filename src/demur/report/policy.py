"""A policy for the terminal: what it does, what it promises, and how it did."""

from collections.abc import Mapping, Sequence
from typing import Any

from demur import words
from demur.policy.decisions import Written
from demur.policy.policy import FittedPolicy
from demur.report import wording
from demur.report.page import Cell, Page, shortened
from demur.report.restore import restore_estimate
from demur.report.trace import trace_account

FIGURE_NAMES = wording.FIGURES | {
    "calibration": "Calibration gap",
    "changed": "Decisions changed",
    "coverage": "Coverage",
    "mean_set_size": "Mean set size",
    "empty_sets": "Empty sets",
    "answered_positive_wrong": "Error if answered yes",
    "answered_negative_wrong": "Error if answered no",
    "positives_missed": "Events answered no",
}
RULE_FIGURES = (
    ("answer_rate", "selective_risk"),
    ("answered_positive_wrong", "answered_negative_wrong", "positives_missed"),
    ("coverage", "mean_set_size", "empty_sets"),
    ("selection_rate", "tpr", "fpr"),
)
STAGED_FIGURES = ("calibration", "accuracy", "selection_rate", "tpr", "fpr")
_BASES = {
    "held out": "on rows that the fit did not use",
    "cross-validated": "by five-fold cross-validation",
    "fitting rows": "on the fitting rows themselves",
}
_MOST_GROUPS = 25


def policy_page(policy: FittedPolicy) -> Page:
    page, report = Page(), policy.report
    page.heading(f"Policy, fitted on {words.counted(policy.data.rows, 'row')}")
    page.table(("", ""), description_lines(policy))
    if policy.notes:
        page.gap()
    for note in policy.notes:
        page.say(f"Note: {note}")

    page.heading("Before and after")
    page.say(basis_sentence(policy))
    overall = report["overall"]
    stages = [stage for stage in ("before", "after") if stage in overall]
    page.table(
        ("", *map(str.capitalize, stages)),
        [
            [FIGURE_NAMES[name], *(_cell(overall[s].get(name)) for s in stages)]
            for name in overall["after"]
        ],
    )
    for remark in remark_sentences(policy):
        page.gap()
        page.say(remark)
    for column, groups in report["groups"].items():
        page.heading(f"By {column}")
        _group_tables(page, column, groups, stages)
        if gaps := report.get("gaps", {}).get(column):
            rows = [
                [FIGURE_NAMES[name], *(_cell(gaps[s][name]) for s in stages)]
                for name in gaps["after"]
            ]
            page.table(("Largest gap in", *map(str.capitalize, stages)), rows)
    if policy.trace is not None:
        trace_account(page, policy.trace)
    return page


def description_lines(policy: FittedPolicy) -> list[tuple[str, str]]:
    inputs, guarantee = policy.columns, policy.guarantee
    reads = f"{inputs.role} {words.quoted(inputs.column)}"
    if policy.groups:
        reads += f", and the groups in {words.listed(policy.groups)}"
    if policy.calibrator.features:
        reads += f", and the features {words.listed(policy.calibrator.features)}"
    classes = words.listed(policy.classes)
    if policy.is_binary:
        negative, positive = map(words.quoted, policy.classes)
        classes = f"{positive} is the event, against {negative}"
    sure = (
        ""
        if guarantee.confidence is None
        else f" (With {100 * guarantee.confidence:g}% confidence.)"
    )
    lines = [
        ("Reads", f"The {reads}."),
        ("Classes", f"{classes}."),
        ("Calibrator", policy.calibrator.describe()),
        ("Rule", policy.rule.describe()),
        ("Guarantee", f"{guarantee.claim}{sure}"),
    ]
    if policy.rule.kind != "answer":
        lines.append(("Assumes", guarantee.assumes))
    if policy.rule.is_randomised:
        keyed = f"{words.quoted(inputs.id)}, so each id always gets the same result"
        lines.append(
            ("Draws", f"Keyed on {keyed if inputs.id else 'position; --id keys them on a person'}.")
        )
    return lines


def basis_sentence(policy: FittedPolicy) -> str:
    report, data = policy.report, policy.data
    if report["confidence_level"] is None:
        return "The rows were declared to be the whole population, so these figures have no noise."
    sentences = []
    if data.calibrator_rows and data.rule_rows:
        sentences.append(
            f"{data.calibrator_rows:,} rows fitted the calibrator, and the other "
            f"{data.rule_rows:,} set the rule."
        )
    measured = f"The probabilities are measured {_BASES[report['basis']]}"
    if report["rule_basis"] != report["basis"]:
        basis = _BASES[report["rule_basis"]].replace("the fitting rows themselves", "its own rows")
        measured += f", and the rule {basis}"
    sentences.append(f"{measured}. Ranges are {100 * report['confidence_level']:g}% intervals.")
    if report["basis"] == "fitting rows":
        sentences.append(
            "The best fit to these rows is not calibration on new ones: check on more."
        )
    return " ".join(sentences)


def remark_sentences(policy: FittedPolicy) -> list[str]:
    report, remarks = policy.report, []
    after = report["overall"]["after"]
    if report["confidence_level"] and (changed := after.get("changed")):
        moved = wording.counts_text(restore_estimate(changed))
        remarks.append(f"The class chosen, before any abstaining, changed for {moved}.")
    if candidates := report.get("candidates"):
        losses = (
            f"{name} {'n/a' if loss is None else words.number(loss, 4)}"
            for name, loss in candidates.items()
        )
        remarks.append(
            f"Auto compared log losses ({', '.join(losses)}); the simpler wins a near tie."
        )
    if (bound := report.get("residual_bound")) is not None:
        remarks.append(
            "On rows that no step saw, no group and score bucket has a mass times mean residual "
            f"above {words.number(bound)}, with {100 * report['confidence_level']:g}% confidence."
        )
    if after.get("empty_sets", {}).get("value"):
        remarks.append(
            "An empty set is valid: no class is likely enough to be needed for the coverage. "
            "It counts as a miss, and is a row to hand to a person."
        )
    if "gaps" in report:
        remarks.append(
            "Equal rates have a price. Accuracy shows one part; the gap in precision shows the "
            "other, since a selection no longer means the same risk in each group."
        )
    return remarks


def written_page(written: Written, out: str) -> Page:
    rows, page = written.rows, Page()
    summary = f"Decided {rows.used:,} of {words.counted(rows.read, 'row')}, into {out}."
    if written.abstained is not None:
        summary += f" Passed on: {written.abstained:,}."
    if written.mean_set_size is not None:
        summary += (
            f" Mean set size: {written.mean_set_size:.2f}. Empty sets: {written.empty_sets:,}."
        )
    page.say(summary)
    return page


def _group_tables(
    page: Page, column: str, groups: Mapping[str, Any], stages: Sequence[str]
) -> None:
    largest = set(sorted(groups, key=lambda name: -groups[name]["count"])[:_MOST_GROUPS])
    shown = {name: entry for name, entry in groups.items() if name in largest}
    after = next(iter(groups.values()))["after"]
    staged = [name for name in STAGED_FIGURES if name in after]
    layouts = [
        [("after", name) for name in names]
        for names in RULE_FIGURES
        if names[0] in after and names[0] not in staged
    ]
    layouts += [[(stage, name) for stage in stages] for name in staged]
    for layout in layouts:
        is_staged = len({name for _, name in layout}) == 1
        header = [f"{FIGURE_NAMES[name]}{f' {stage}' * is_staged}" for stage, name in layout]
        rows = [
            [f"{shortened(group)} ({entry['count']:,})", *(_cell(entry[s][n]) for s, n in layout)]
            for group, entry in shown.items()
        ]
        page.table((f"{column} (rows)", *header), rows)
    if len(shown) < len(groups):
        page.gap()
        page.say(f"Showing the largest {len(shown)} of {len(groups):,}. --json has them all.")


def _cell(entry: Mapping[str, Any] | None) -> Cell:
    if entry is None:
        return ""
    figure = restore_estimate(entry.get("gap", entry))
    text = wording.value_text(figure)
    if figure.low is not None:
        text += f" ({wording.interval_text(figure, 3, '-')})"
    return [text, f"  {entry['verdict']}"] if "verdict" in entry else text
