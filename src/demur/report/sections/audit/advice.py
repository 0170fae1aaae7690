"""How an audit's report opens: what was found, and what to do next."""

from collections import Counter
from collections.abc import Iterator

from demur.core.predictions import Kind
from demur.metrics.results import Fairness, Results
from demur.metrics.verdicts import Finding, scarcest, would_settle
from demur.report.blocks import Block, Entries, Entry, Text
from demur.report.sections.audit import comparisons, outline
from demur.report.sections.audit.strata import latest_change, strata_claims
from demur.report.wording import by, share
from demur.words import percent

# Failures lead the report in this order: what happens to people comes before averages of scores.
_QUESTIONS = {
    "calibration_within_groups": "Can the scores be taken at face value in every group?",
    "demographic_parity": "Are the groups selected equally often?",
    "equalized_odds": "Are both kinds of mistake equally common in every group?",
    "equal_opportunity": "Are true cases found equally often in every group?",
    "predictive_parity": "Is a selection right equally often in every group?",
    "positive_balance": "Do true cases get the same average score in every group?",
    "negative_balance": "Do the other cases get the same average score in every group?",
}
# Each of so many columns that has a failure gets one on the first page.
_MOST_COLUMNS = 6
_GOALS = {"--fair": "fair", "--max-error": "review", "--reject-cost": "review"}
_ROLES = ("label", "score", "logit", "probs", "logits", "rating", "prediction", "confidence")


@outline.section(20, "What was found")
def summary(audit: Results) -> Iterator[Block]:
    if headline := " ".join(_headline(audit)):
        yield Text(headline, "lead")
    yield Entries(list(findings(audit)), is_recap=True)


@outline.section(30, "What to do next")
def advice(audit: Results) -> Iterator[Block]:
    later = "These findings describe the rows given. Repeat the audit as new outcomes arrive."
    steps = list(next_steps(audit)) or [Entry("Audit again later", later)]
    yield Entries(steps)
    if any(step.command for step in steps):
        hint = "FILE is the audited data. Repeat any flag for reading it, such as --decimal."
        if audit.settings.chance:
            hint += " If the labels were in a second file, FILE is that one."
        yield Text(hint, "quiet")


def _headline(audit: Results) -> Iterator[str]:
    claims: list[Finding | Entry] = [*_all_findings(audit), *strata_claims(audit)]
    counts, overall = Counter(found.verdict for found in claims), audit.overall

    def counted(count: int, singular: str, plural: str) -> str:
        return f"{count or 'none'} {singular if count == 1 else plural}"

    if counts.total() > 1:
        yield (
            f"Of {counts.total()} claims tested, {counted(counts['fails'], 'fails', 'fail')}, "
            f"{counted(counts['holds'], 'holds', 'hold')} and "
            f"{counted(counts['undecided'], 'is', 'are')} undecided."
        )
    if overall.accuracy and overall.accuracy.value is not None:
        is_of_some = audit.rows.missing.get("label") and not audit.settings.chance
        cases = "labelled cases" if is_of_some else "cases"
        yield f"The model's decision is right for {share(overall.accuracy.value)} of {cases}."
    if overall.selection_rate and overall.selection_rate.value is not None:
        yield f"The model selects {percent(overall.selection_rate.value)} of all cases."
    if not audit.settings.labelled:
        yield "No outcomes were given, so nothing here says whether it is right."


def findings(audit: Results) -> Iterator[Entry]:
    """The few findings that lead the report."""
    if audit.requirements:
        verdicts = [each.verdict for each in audit.requirements]
        worst = next(name for name in ("fails", "undecided", "holds") if name in verdicts)
        text = f"{verdicts.count('holds')} of {len(verdicts)} were shown to hold."
        yield Entry("Are the stated requirements met?", text, worst)
    if overall := audit.overall.calibration:
        yield Entry("Can the scores be taken at face value?", overall.summary, overall.verdict)
    if failures := _leading_failures(audit):
        yield from failures
    elif verdicts := [f.verdict for _, claims in comparisons(audit) for _, f in claims.items()]:
        text = (
            f"No claim fails, and {verdicts.count('holds')} of {len(verdicts)} were shown to hold."
        )
        verdict = "undecided" if "undecided" in verdicts else "holds"
        yield Entry("Are the groups treated alike?", text, verdict)
    yield from strata_claims(audit)
    yield from latest_change(audit)
    if audit.subgroups:
        yield Entry("The scores are off in a hidden subgroup", audit.subgroups[0].summary)
    if audit.hiring:
        yield Entry("The hiring table", audit.hiring.summary)
    if audit.baseline:
        yield Entry("Against the model in use", audit.baseline.summary)


def _leading_failures(audit: Results) -> list[Entry]:
    """One failure of each of three claims, and then one for each column that is still left out."""
    failing: list[tuple[str | None, Entry]] = [
        (column, Entry(_QUESTIONS[claim], f"{by(column)}: {found.summary}", "fails"))
        for claim in _QUESTIONS
        for column, found in _failing(audit, claim).items()
    ]
    failing = failing or [
        (None, Entry(_QUESTIONS[claim], f"With the groups combined: {found.summary}", "fails"))
        for claim, found in (audit.intersection_fairness or Fairness()).items()
        if found.verdict == "fails"
    ]
    firsts = {entry.title: entry for _, entry in reversed(failing)}
    distinct = {entry.text: entry for _, entry in failing if firsts[entry.title] is entry}
    leading = list(distinct.values())[:3]
    for column in list(audit.fairness)[:_MOST_COLUMNS]:
        own = [entry for of, entry in failing if of == column]
        if not any(entry in leading for entry in own):
            leading += own[:1]
    return leading


def next_steps(audit: Results) -> Iterator[Entry]:
    """What the findings call for, with a command for each step that demur can take."""
    kind, overall = audit.settings.kind, audit.overall
    if not audit.settings.labelled:
        text = "Errors and calibration can be measured only against what really happened."
        yield Entry("Collect outcomes", text, command=_command(audit, "audit", "--label", "COLUMN"))
        return
    if any(doubt.about == "labels" for doubt in audit.doubts or ()):
        text = (
            "More rows of this kind will not help, and a policy fitted to them would promise "
            "nothing of the rest. Have a random sample of all the rows labelled: demur sample "
            "picks one."
        )
        yield Entry("Get outcomes for every kind of row", text)
        return
    can_fit = kind in (Kind.PROBABILITY, Kind.RATING, Kind.CLASSES)

    def fit(title: str, text: str, *flags: str) -> Entry:
        name = next((_GOALS[flag] for flag in flags if flag in _GOALS), "repair")
        command = _command(audit, "fit", *flags, "--out", f"{name}.json") if can_fit else ()
        return Entry(title, text, command=command)

    groups = [part for column in audit.groups for part in ("--by", column)]
    if kind is Kind.PROBABILITY and _failing(audit, "calibration_within_groups"):
        text = (
            "Correct the scores within each group, so that a score means the same for everyone. "
            "That reads the group at each decision, which the law may forbid, and it changes who "
            "is selected: compare the rates before and after."
        )
        yield fit("Repair the scores", text, "--calibrator", "multicalibration", *groups)
    elif overall.calibration and overall.calibration.verdict == "fails":
        text = (
            "Recalibrate them, which needs no training, and read what is still off in its report."
        )
        yield fit("Repair the scores", text, *groups)
    elif kind is Kind.RATING:
        text = "A rating only ranks cases. Calibrating it says how likely each outcome is."
        # An isotonic fit can only rise.
        is_falling = audit.settings.reversed or any(
            d.about == "ranking" for d in audit.doubts or ()
        )
        method = "platt" if is_falling else "isotonic"
        yield fit("Turn the rating into a probability", text, "--calibrator", method, *groups)
    for claim in ("equalized_odds", "equal_opportunity", "demographic_parity"):
        if (columns := list(_failing(audit, claim))) and kind is not Kind.CLASSES:
            text = (
                "Where outcomes differ between groups, no imperfect model is equal in every sense. "
                "Someone accountable must choose which sense matters, and check that the law "
                "allows a rule that uses the group."
            )
            if can_fit:
                text += " This shows what one choice would cost."
            flags = ("--fair", claim.replace("_", "-"), "--by", columns[0])
            yield fit("Decide which gap to close", text, *flags)
            break
    if audit.subgroups and kind is Kind.PROBABILITY:
        text = "Check how its data is gathered. To correct it, give each COLUMN in its rule."
        flags = ("--calibrator", "multicalibration", "--feature", "COLUMN")
        yield fit("Look into the hidden subgroup", text, *flags, *groups)
    if needed := [found.rows_needed for found in _all_findings(audit) if found.rows_needed]:
        scarce = scarcest(overall.count, overall.labelled, audit.clusters)
        text = (
            f"Undecided is not a pass. For the nearest claim, {would_settle(min(needed), scarce)}."
        )
        yield Entry(f"Gather more {scarce[0]}", text)
    if kind in (Kind.PROBABILITY, Kind.CLASSES):
        accuracy = (overall.accuracy and overall.accuracy.value) or 0.9
        error = float(f"{(1 - accuracy) / 2:.1g}") or 0.01
        goal = ("--max-error", f"{error:g}")
        if (cost := audit.settings.cutpoints.reject_cost) is not None:
            goal = ("--reject-cost", f"{float(cost):.12g}")
        text = "Let the model answer only when it is sure enough."
        yield fit("Hand the doubtful cases to a person", text, *goal, *groups)


def _all_findings(audit: Results) -> list[Finding]:
    overall = [audit.overall.calibration] if audit.overall.calibration else []
    return overall + [found for _, claims in comparisons(audit) for _, found in claims.items()]


def _failing(audit: Results, claim: str) -> dict[str, Finding]:
    """The claim's finding in each column where it fails."""
    findings = {column: getattr(claims, claim) for column, claims in audit.fairness.items()}
    return {column: f for column, f in findings.items() if f and f.verdict == "fails"}


def _command(audit: Results, verb: str, *flags: str) -> list[str]:
    """The words of a command that reads the same rows as the audit did."""
    parts = ["demur", verb, "FILE"]
    for role in (*_ROLES, "selected", "positive", "weight", "count", "cluster", "chance"):
        if role in audit.columns:
            parts += [f"--{role}", audit.columns[role]]
    if audit.settings.chance == "uniform":
        parts += ["--chance", "uniform"]
    if audit.sheet is not None:
        parts += ["--sheet", audit.sheet]
    parts += [part for each in audit.where or () for part in ("--where", each)]
    kind, threshold = audit.settings.kind, float(audit.settings.cutpoints.threshold)
    is_chosen = kind is Kind.PROBABILITY and threshold != 0.5 and _GOALS.keys().isdisjoint(flags)
    if is_chosen or (kind is Kind.RATING and verb == "audit" and audit.settings.selects):
        parts += ["--threshold", f"{threshold:.12g}"]
    if verb == "audit" and audit.settings.adverse is not None:
        parts.append("--adverse" if audit.settings.adverse else "--no-adverse")
    if verb == "audit" and audit.settings.reversed:
        parts.append("--reversed")
    if audit.mode == "population":
        parts.append("--population")
    return [*parts, *flags]
