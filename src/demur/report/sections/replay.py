"""A replay's report: how a monitor would have done on a labelled history."""

from collections.abc import Iterator
from statistics import fmean

from demur import words
from demur.monitor.replay import Checkpoint, ReplayResult, checkpoints
from demur.report.blocks import Block, Chart, Charts, Entries, Entry, Lines, Text, TextTable
from demur.report.sections import Outline
from demur.report.sections.status import METHOD_NAMES, alarms_sentence, bounds_sentence, size_text
from demur.report.wording import rows_sentence, share

_HISTORY_LINES = 10
_MOST_ALARMS = 50


@Outline
def outline(replay: ReplayResult) -> tuple[str, str]:
    rounds = words.counted(replay.rounds, "round")
    return "Monitor replay", f"{rounds} with {METHOD_NAMES[replay.method]}"


@outline.section(20, "What was found")
def summary(replay: ReplayResult) -> Iterator[Block]:
    if unlabelled := replay.rows.missing.get("label"):
        yield Text(
            f"Left out {words.counted(unlabelled, 'row')} with no label, so this describes the "
            "labelled rows alone. If they differ from the others, a live monitor will too.",
            "lead",
        )
    if len(replay.runs) > 1:
        yield Text(f"Figures are means over {len(replay.runs):,} seeds.", "quiet")
    if replay.coverage is not None:
        yield Text(
            f"The sets held the true class {share(replay.coverage)} of the time, against a target "
            f"of {share(replay.target)}. On average a set had {size_text(replay.mean_set_size)} of "
            f"the {replay.classes:,} classes.",
            "recap",
        )
    yield TextTable((), [*_main_facts(replay), *_closer_facts(replay)])


def _main_facts(replay: ReplayResult) -> Iterator[tuple[str, str]]:
    yield "Target", share(replay.target)
    if replay.coverage is None:
        yield "Coverage", "Every round was queried, so no set was given out."
    else:
        yield "Coverage", f"{share(replay.coverage)} of the sets given out held the true class."
        size = size_text(replay.mean_set_size)
        yield "Set size", f"{size} of {replay.classes:,} classes, on average."
    yield "Queries", f"{replay.queries:,.0f} ({share(replay.queries / replay.rounds)} of rounds)."
    if replay.method != "aci":
        bounds = bounds_sentence(replay.coverage_low, replay.coverage_high, replay.confidence_level)
        yield "Provable", f"From the queried labels alone, {bounds}"


def _closer_facts(replay: ReplayResult) -> Iterator[tuple[str, str]]:
    """The alarm, and what the overall coverage hides. Older files lack some of these figures."""
    runs, target = replay.runs, replay.target
    if len(runs) == 1:
        yield "Alarm", alarms_sentence(replay.alarms, replay.queries)
    else:
        found = [run.coverage for run in runs if run.coverage is not None] or [target]
        error = fmean(abs(value - target) for value in found)
        spread = f"Coverage ran from {share(min(found))} to {share(max(found))}"
        yield "Spread", f"{spread}, and was {100 * error:.2f} points from the target on average."
        firsts = [run.alarms[0] for run in runs if run.alarms]
        when = f", first between rounds {min(firsts):,} and {max(firsts):,}" if firsts else ""
        yield "Alarm", f"It sounded in {len(firsts):,} of {len(runs):,} runs{when}."
    if lowest := sorted(replay.class_coverage.items(), key=lambda item: item[1]):
        shown = ", ".join(f"{words.quoted(name)} {share(own)}" for name, own in lowest[:3])
        yield "By class", f"Least covered: {shown}. The target is for all together."
    if replay.accuracy is not None:
        yield "Model", f"Its top class was right on {share(replay.accuracy)} of rounds."
    if replay.reviews:
        reviews = f"{replay.reviews:,} ({share(replay.reviews / replay.rounds)})"
        yield "Reviews", f"The policy abstains on {reviews}, which also queue."
    if replay.regret is not None and replay.regret_bound is not None:
        least = max(target - replay.regret_bound / replay.rounds, 0)
        bound = f"a bound of {replay.regret_bound:,.0f} in expectation"
        promise = f"which promises a coverage of {share(least)}"
        yield "Regret", f"{replay.regret:,.0f}, against {bound}, {promise}."


@outline.section(30, "What to do next")
def advice(replay: ReplayResult) -> Iterator[Block]:
    if any(run.alarms for run in replay.runs):
        text = "Audit the rows after the alarm apart from those before it."
        yield Entries([Entry("Find what changed", text)])
    else:
        text = "Decide whether sets of this size, and this many labels, are affordable."
        yield Entries([Entry("Weigh the cost", text)])


@outline.section(100, "Over time")
def history(replay: ReplayResult) -> Iterator[Block]:
    points = checkpoints(replay)
    if len(replay.runs) > 1:
        yield Text(f"This is the first run, with seed {replay.seed}.", "quiet")
    yield Charts(list(_charts(replay, points)))
    step, rows = -(-len(points) // _HISTORY_LINES), []
    for span in (points[start : start + step] for start in range(0, len(points), step)):
        coverage = [point.recent_coverage for point in span if point.recent_coverage is not None]
        sizes = [point.recent_set_size for point in span if point.recent_set_size is not None]
        recent = (share(fmean(coverage)), size_text(fmean(sizes))) if coverage else ("", "")
        last = span[-1]
        bounds = f"{share(last.coverage_low)} to {share(last.coverage_high)}"
        rows.append([f"{last.round:,}", *recent, share(last.coverage), bounds])
    yield TextTable(("Up to round", "Coverage", "Set size", "Coverage so far", "Its bounds"), rows)


def _charts(replay: ReplayResult, history: list[Checkpoint]) -> Iterator[Chart]:
    end, target, alarms = history[-1].round, replay.target, replay.alarms[:_MOST_ALARMS]
    bounds = [(point.round, point.coverage_low, point.coverage_high) for point in history]
    for key, title in (
        ("coverage", "Coverage so far"),
        ("recent_coverage", "Recent coverage"),
        ("recent_set_size", "Set size"),
    ):
        points = [(point.round, y) for point in history if (y := getattr(point, key)) is not None]
        if not points:
            continue
        found, is_size = [y for _, y in points], key == "recent_set_size"
        text, band = size_text if is_size else share, bounds if key == "coverage" else []
        floor = max(0, min(target, *found, *(low for _, low, _ in band)) - 0.03)
        plot = Lines(
            {title: points} if is_size else {title: points, "Target": [(0, target), (end, target)]},
            ("Round", "Classes in a set" if is_size else "Coverage"),
            x=(0, end),
            y=(0, 1.1 * max(1, *found)) if is_size else (floor, 1),
            formats=(",d", ",~f" if is_size else "%"),
            band=band,
            alarms=alarms,
        )
        least, most, last = map(text, (min(found), max(found), found[-1]))
        sentence = f"It ran from {least} to {most}, and ended at {last}."
        if band:
            sentence += " The shaded band is what the queried labels prove."
        if alarms:
            sentence += " A vertical line with a triangle is an alarm."
        yield Chart(key, title, plot, sentence)


@outline.section(900, "Method and data")
def method(replay: ReplayResult) -> Iterator[Block]:
    yield Text(
        f"{rows_sentence(replay.rows)} They were fed to the monitor in order. Coverage is measured "
        "with every label, which a live monitor would not have; its bounds use only the labels "
        "that it asked for."
    )
    facts = [("Query rate", share(replay.query_rate)), ("Seed", str(replay.seed))]
    if replay.sha256:
        facts.append(("Data's SHA-256", replay.sha256))
    yield TextTable((), facts)
