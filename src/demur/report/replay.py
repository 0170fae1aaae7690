"""A replay, and a monitor's status, for the terminal. Both are laid out from their JSON."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

from demur import words
from demur.report.page import Page

METHOD_NAMES = {"tracker": "the tracker", "ocpq": "OCPQ", "aci": "ACI, which sees every label"}
_HISTORY_LINES = 10
# About what the alarm needs to see an error rate double.
_FEW_LABELS = 200


def replay_page(replay: Mapping[str, Any]) -> Page:
    page, runs, rounds = Page(), replay["runs"], replay["rounds"]
    page.heading(
        f"Replay of {words.counted(rounds, 'round')} with {METHOD_NAMES[replay['method']]}"
    )
    if len(runs) > 1:
        page.say(f"Figures are means over {len(runs):,} seeds.")
    lines = [
        ("Target", _share(replay["target"])),
        ("Coverage", f"{_share(replay['coverage'])} of the sets given out held the true class."),
        (
            "Set size",
            f"{size_text(replay['mean_set_size'])} of {replay['classes']:,} classes, on average.",
        ),
        ("Queries", f"{replay['queries']:,.0f} ({_share(replay['queries'] / rounds)} of rounds)."),
    ]
    if replay["coverage"] is None:
        lines[1:3] = [("Coverage", "Every round was queried, so no set was given out.")]
    if replay["method"] != "aci":
        lines.append(("Provable", f"From the queried labels alone, {bounds_sentence(replay)}"))
    lines += closer_lines(replay)
    if "regret" in replay:
        promised = max(replay["target"] - replay["regret_bound"] / rounds, 0)
        bound = (
            f"{replay['regret_bound']:,.0f} in expectation, which promises a coverage of "
            f"{_share(promised)}"
        )
        lines.append(("Regret", f"{replay['regret']:,.0f}, against a bound of {bound}."))
    page.table(("", ""), lines)
    page.heading("Over time" if len(runs) == 1 else f"Over time, with seed {replay['seed']}")
    _history(page, replay["history"])
    return page


def status_page(status: Mapping[str, Any]) -> Page:
    page = Page()
    page.heading(
        f"Monitor after {words.counted(status['rounds'], 'round')}, with "
        f"{METHOD_NAMES[status['method']]}"
    )
    sounding = "SOUNDING. " if status["alarm"] else "Cleared. " if status["alarms"] else ""
    lines = [
        ("Classes", f"{words.listed(status['classes'], 10)}."),
        (
            "Target",
            f"{_share(status['target'])}, querying {_share(status['query_rate'])} of rounds.",
        ),
        ("Provable", f"So far, {bounds_sentence(status)}"),
        (
            "Set size",
            f"{size_text(status['mean_set_size'])} on average, "
            f"{size_text(status['recent_set_size'])} lately.",
        ),
        (
            "Queries",
            f"{status['queries']:,}. Until the last {status['pending']:,} are labelled, "
            "they widen the bounds."
            if status["pending"]
            else f"{status['queries']:,}, all labelled.",
        ),
        ("Queue", f"{words.counted(status['queued'], 'item')} to review."),
        (
            "Alarm",
            sounding + alarms_sentence(status["alarms"], status["queries"] - status["pending"]),
        ),
    ]
    page.table(("", ""), lines)
    return page


def closer_lines(replay: Mapping[str, Any]) -> list[tuple[str, str]]:
    """The alarm, and what the overall coverage hides. Older files lack some of these figures."""
    runs, target = replay["runs"], replay["target"]
    lines = [("Alarm", alarms_sentence(replay["alarms"], replay["queries"]))]
    if len(runs) > 1:
        found = [run["coverage"] for run in runs if run["coverage"] is not None] or [target]
        error = fmean(abs(value - target) for value in found)
        spread = f"Coverage ran from {_share(min(found))} to {_share(max(found))}"
        firsts = [run["alarms"][0] for run in runs if run["alarms"]]
        when = f", first between rounds {min(firsts):,} and {max(firsts):,}" if firsts else ""
        lines = [
            ("Spread", f"{spread}, and was {100 * error:.2f} points from the target on average."),
            ("Alarm", f"It sounded in {len(firsts):,} of {len(runs):,} runs{when}."),
        ]
    if lowest := sorted(replay.get("class_coverage", {}).items(), key=lambda item: item[1]):
        shown = ", ".join(f"{words.quoted(name)} {_share(own)}" for name, own in lowest[:3])
        lines.append(("By class", f"Least covered: {shown}. The target is for all together."))
    if "accuracy" in replay:
        lines.append(
            ("Model", f"Its top class was right on {_share(replay['accuracy'])} of rounds.")
        )
    if reviews := replay.get("reviews"):
        share = _share(reviews / replay["rounds"])
        lines.append(
            ("Reviews", f"The policy abstains on {reviews:,} ({share}), which also queue.")
        )
    return lines


def _history(page: Page, history: Mapping[str, list[Any]]) -> None:
    size = len(history["round"])
    step, rows = -(-size // _HISTORY_LINES), []
    for start in range(0, size, step):
        last = min(start + step, size) - 1
        coverage, set_size = (
            [value for value in history[name][start : last + 1] if value is not None]
            for name in ("recent_coverage", "recent_set_size")
        )
        bounds = " to ".join(
            _share(history[end][last]) for end in ("coverage_low", "coverage_high")
        )
        recent = (_share(fmean(coverage)), size_text(fmean(set_size))) if coverage else ("", "")
        rows.append(
            [f"{history['round'][last]:,}", *recent, _share(history["coverage"][last]), bounds]
        )
    page.table(("Up to round", "Coverage", "Set size", "Coverage so far", "Its bounds"), rows)


def bounds_sentence(figures: Mapping[str, Any]) -> str:
    ends = f"{_share(figures['coverage_low'])} to {_share(figures['coverage_high'])}"
    return f"coverage is {ends}, with {100 * figures['confidence_level']:g}% confidence."


def alarms_sentence(rounds: list[int], labels: float) -> str:
    if not rounds and labels < _FEW_LABELS:
        return f"None, but with {words.counted(labels, 'label')} a rise could well go unseen."
    if not rounds:
        return "No rise in the model's error rate was seen."
    shown = ", ".join(f"{number:,}" for number in rounds[:8]) + " and more" * (len(rounds) > 8)
    return f"The model's error rate was seen to rise at round {shown}."


def _share(value: float | None) -> str:
    return "none" if value is None else f"{100 * value:.1f}%"


def size_text(value: float | None) -> str:
    return "none" if value is None else f"{value:.2f}"
