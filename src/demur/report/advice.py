"""How an audit's report opens: what was found, and what to do next."""

import shlex

from demur import words
from demur.report.blocks import Item, is_defined, name_text, share
from demur.report.drawing import Json

QUESTIONS = {
    "calibration": "Can the scores be taken at face value?",
    "calibration_within_groups": "Can the scores be taken at face value in every group?",
    "demographic_parity": "Are the groups selected equally often?",
    "equal_opportunity": "Are true cases found equally often in every group?",
    "equalized_odds": "Are both kinds of mistake equally common in every group?",
    "predictive_parity": "Is a selection right equally often in every group?",
    "positive_balance": "Do true cases get the same average score in every group?",
    "negative_balance": "Do the other cases get the same average score in every group?",
}
# Failures lead the report in this order: what happens to people comes before averages of scores.
_LEADING = (
    "calibration_within_groups",
    "demographic_parity",
    "equalized_odds",
    "equal_opportunity",
    "predictive_parity",
    "positive_balance",
    "negative_balance",
)
# Each of so many columns that has a failure gets one on the first page.
_MOST_COLUMNS = 6
_GOALS = {"--fair": "fair", "--max-error": "review", "--reject-cost": "review"}
_ROLES = ("label", "score", "logit", "probs", "logits", "rating", "prediction", "confidence")


def comparisons(audit: Json) -> list[tuple[str, Json]]:
    """Each way of grouping the rows, with its findings."""
    found = [(f"by {name_text(column)}", claims) for column, claims in audit["fairness"].items()]
    if crossed := audit.get("intersection_fairness"):
        found.append(("by the groups combined", crossed))
    return [(scope, claims) for scope, claims in found if claims]


def all_findings(audit: Json) -> list[Json]:
    overall = [audit["overall"]["calibration"]] if "calibration" in audit["overall"] else []
    return overall + [found for _, claims in comparisons(audit) for found in claims.values()]


def headline(audit: Json) -> str:
    verdicts = [finding["verdict"] for finding in all_findings(audit)]
    overall, sentences = audit["overall"], []
    if len(verdicts) > 1:
        fail, hold, wait = (verdicts.count(name) for name in ("fails", "holds", "undecided"))
        sentences.append(
            f"Of {len(verdicts)} claims tested, {fail or 'none'} fail{'s' * (fail == 1)}, "
            f"{hold or 'none'} hold{'s' * (hold == 1)} and {wait or 'none'} "
            f"{'is' if wait == 1 else 'are'} undecided."
        )
    if is_defined(overall.get("accuracy")):
        right = share(overall["accuracy"]["value"])
        sentences.append(f"The model's decision is right for {right} of cases.")
    if is_defined(overall.get("selection_rate")):
        sentences.append(f"It selects {share(overall['selection_rate']['value'])} of all cases.")
    if not audit["settings"]["labelled"]:
        sentences.append("No outcomes were given, so nothing here says whether it is right.")
    return " ".join(sentences)


def findings(audit: Json) -> list[Item]:
    items = []
    if required := audit.get("requirements"):
        verdicts = [entry["verdict"] for entry in required]
        worst = next(name for name in ("fails", "undecided", "holds") if name in verdicts)
        text = f"{verdicts.count('holds')} of {len(verdicts)} were shown to hold."
        items.append(Item("Are the stated requirements met?", text, worst))
    if overall := audit["overall"].get("calibration"):
        items.append(Item(QUESTIONS["calibration"], overall["summary"], overall["verdict"]))
    failing = [
        Item(QUESTIONS[claim], f"By {name_text(column)}: {claims[claim]['summary']}", "fails")
        for claim in _LEADING
        for column, claims in audit["fairness"].items()
        if claims.get(claim, {}).get("verdict") == "fails"
    ]
    if not failing:
        failing = [
            Item(QUESTIONS[claim], f"With the groups combined: {found['summary']}", "fails")
            for claim, found in (audit.get("intersection_fairness") or {}).items()
            if found["verdict"] == "fails"
        ]
    # One example of each question is enough here; the verdicts list them all.
    firsts = {item.title: item for item in reversed(failing)}
    distinct = {item.text: item for item in failing if firsts[item.title] is item}
    leading = list(distinct.values())[:3]
    for column in list(audit["fairness"])[:_MOST_COLUMNS]:
        own = [item for item in failing if item.text.startswith(f"By {name_text(column)}: ")]
        leading += own[:1] * (not any(item in leading for item in own))
    items += leading
    if not failing and (scopes := comparisons(audit)):
        verdicts = [found["verdict"] for _, claims in scopes for found in claims.values()]
        text = (
            f"No claim fails, and {verdicts.count('holds')} of {len(verdicts)} were shown to hold."
        )
        verdict = "undecided" if "undecided" in verdicts else "holds"
        items.append(Item("Are the groups treated alike?", text, verdict))
    if subgroups := audit.get("subgroups"):
        items.append(Item("The scores are off in a hidden subgroup", subgroups[0]["summary"]))
    if baseline := audit.get("baseline"):
        items.append(Item("Against the model in use", baseline["summary"]))
    return items


def next_steps(audit: Json) -> list[Item]:
    settings, items = audit["settings"], []
    kind = settings["kind"]
    if not settings["labelled"]:
        text = "Errors and calibration can be measured only against what really happened."
        return [
            Item("Collect outcomes", text, command=_command(audit, "audit", "--label", "COLUMN"))
        ]
    can_fit = kind in ("probability", "rating", "classes")

    def fit(title: str, text: str, *flags: str) -> None:
        name = next((_GOALS[flag] for flag in flags if flag in _GOALS), "repair")
        command = _command(audit, "fit", *flags, "--out", f"{name}.json") if can_fit else ""
        items.append(Item(title, text, command=command))

    by = [part for column in audit["groups"] for part in ("--by", column)]
    if kind == "probability" and _failing(audit, "calibration_within_groups"):
        text = (
            "Correct the scores within each group, so that a score means the same for everyone. "
            "That reads the group at each decision, which the law may forbid, and it changes who "
            "is selected: compare the rates before and after."
        )
        fit("Repair the scores", text, "--calibrator", "multicalibration", *by)
    elif audit["overall"].get("calibration", {}).get("verdict") == "fails":
        fit("Repair the scores", "Recalibrate them. The model need not be trained again.", *by)
    elif kind == "rating":
        text = "A rating only ranks cases. Calibrating it says how likely each outcome is."
        fit("Turn the rating into a probability", text, "--calibrator", "isotonic", *by)
    for claim in ("equalized_odds", "equal_opportunity", "demographic_parity"):
        if (columns := _failing(audit, claim)) and kind != "classes":
            text = (
                "Where outcomes differ between groups, no imperfect model is equal in every sense. "
                "Someone accountable must choose which sense matters, and check that the law "
                "allows a rule that uses the group."
            )
            text += " This shows what one choice would cost." * can_fit
            flags = ("--fair", claim.replace("_", "-"), "--by", columns[0])
            fit("Decide which gap to close", text, *flags)
            break
    if audit.get("subgroups") and kind == "probability":
        text = "Check how its data is gathered. To correct it, give each COLUMN in its rule."
        flags = ("--calibrator", "multicalibration", "--feature", "COLUMN")
        fit("Look into the hidden subgroup", text, *flags, *by)
    if needed := [
        found["rows_needed"] for found in all_findings(audit) if found.get("rows_needed")
    ]:
        text = (
            f"Undecided is not a pass. About {min(needed):,} rows would settle the nearest claim."
        )
        items.append(Item("Gather more rows", text))
    if kind in ("probability", "classes"):
        cost, accuracy = settings.get("reject_cost"), audit["overall"].get("accuracy", {})
        error = float(f"{(1 - (accuracy.get('value') or 0.9)) / 2:.1g}") or 0.01
        goal = ("--max-error", f"{error:g}") if cost is None else ("--reject-cost", f"{cost:.12g}")
        fit(
            "Hand the doubtful cases to a person",
            "Let the model answer only when it is sure enough.",
            *goal,
            *by,
        )
    if not items:
        text = "These findings describe the rows given. Repeat the audit as new outcomes arrive."
        items.append(Item("Audit again later", text))
    return items


def _failing(audit: Json, claim: str) -> list[str]:
    return [
        column
        for column, claims in audit["fairness"].items()
        if claims.get(claim, {}).get("verdict") == "fails"
    ]


def _command(audit: Json, verb: str, *flags: str) -> str:
    parts, columns = ["demur", verb, "FILE"], audit["columns"]
    for role in (*_ROLES, "positive", "weight", "count"):
        if role in columns:
            parts += [f"--{role}", columns[role]]
    parts += ["--sheet", audit["sheet"]] if "sheet" in audit else []
    parts += [part for each in audit.get("where", ()) for part in ("--where", each)]
    threshold = audit["settings"].get("threshold")
    is_rating = audit["settings"]["kind"] == "rating"
    is_kept = verb == "audit" if is_rating else threshold != 0.5 and not set(flags) & set(_GOALS)
    if threshold is not None and is_kept:
        parts += ["--threshold", f"{threshold:.12g}"]
    if audit["mode"] == "population":
        parts.append("--population")
    return words.printable(shlex.join([*parts, *flags]))
