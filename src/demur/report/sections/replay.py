"""A replay's report: how a monitor would have done on a labelled history."""

from collections.abc import Iterator
from dataclasses import replace
from statistics import fmean

from demur import words
from demur.core.estimate import Estimate
from demur.monitor.replay import Checkpoint, ReplayResult, checkpoints
from demur.report.blocks import Block, Chart, Charts, Entries, Entry, Lines, Text, TextTable
from demur.report.pictures import by_group
from demur.report.sections import Outline
from demur.report.sections.status import METHOD_NAMES, alarms_sentence, bounds_sentence, size_text
from demur.report.wording import rows_sentence, share

_HISTORY_LINES = 10
_MOST_ALARMS, _MOST_CLASSES = 50, 6
# A coverage this far under its target leads the report.
_SHORT = 0.1


@Outline
def outline(replay: ReplayResult) -> tuple[str, str]:
    rounds = words.counted(replay.rounds, "round")
    return "Monitor replay", f"{rounds} with {METHOD_NAMES[replay.method]}"


@outline.section(10, "Check this first", "doubts")
def doubts(replay: ReplayResult) -> Iterator[Block]:
    if unlabelled := replay.rows.missing.get("label"):
        yield Text(
            f"Left out {words.counted(unlabelled, 'row')} with no label, so this describes the "
            "labelled rows alone. If they differ from the others, a live monitor will too."
        )


@outline.section(20, "What matters most", "lead")
def summary(replay: ReplayResult) -> Iterator[Block]:
    entries = [*_alarm(replay), *_uncovered(replay)]
    entries += [Entry(sentence, "") for sentence in _promise_sentences(replay)]
    if replay.coverage is not None:
        title = (
            f"The sets held the true class {share(replay.coverage)} of the time, against a target "
            f"of {share(replay.target)}"
        )
        text = (
            f"On average a set had {size_text(replay.mean_set_size)} of the {replay.classes:,} "
            f"classes, and {share(replay.queries / replay.rounds)} of the rounds needed a label."
        )
        entries.append(Entry(title, text))
    yield Entries(entries or [Entry("Every round was queried", "")])
    if len(replay.runs) > 1:
        yield Text(f"Figures are means over {len(replay.runs):,} seeds.", "quiet")


def _alarm(replay: ReplayResult) -> Iterator[Entry]:
    if not (firsts := [run.alarms[0] for run in replay.runs if run.alarms]):
        return
    text = "From about there, the model did worse than at its baseline."
    if len(replay.runs) > 1:
        text += f" It sounded in {len(firsts):,} of the {len(replay.runs):,} runs."
    sizes = zip(replay.history["round"], replay.history["recent_set_size"], strict=True)
    known = [(at, size) for at, size in sizes if size is not None]
    if after := [size for at, size in known[1:] if at >= min(firsts)]:
        first, peak = size_text(known[0][1]), size_text(max(after))
        text += f" A set went from {first} classes to a peak of {peak}."
    yield Entry(f"The alarm sounded at round {min(firsts):,} of {replay.rounds:,}", text, "fails")


def _uncovered(replay: ReplayResult) -> Iterator[Entry]:
    """The class, and the group, that the overall coverage hides."""
    columns = {"class": replay.class_coverage}
    if replay.min_recall is None and replay.max_error is None:
        columns |= replay.group_coverage or {}
    for column, found in columns.items():
        short = sorted((own, name) for name, own in found.items() if own < replay.target - _SHORT)
        if short:
            (least, name), others = short[0], [name for _, name in short[1:]]
            title = f"The {column} {words.quoted(name)} is covered only {share(least)} of the time"
            text = f"The target is {share(replay.target)}."
            text += f" It is also missed for {words.listed(others, 3)}." if others else ""
            yield Entry(title, text, "fails")


@outline.section(25, place="picture")
def picture(replay: ReplayResult) -> Iterator[Block]:
    drawn = {chart.key: chart for chart in _charts(replay, checkpoints(replay))}
    keys = ["recent_recall", "recent_answered_error"] * bool(replay.min_recall or replay.max_error)
    if replay.max_error is not None:
        keys.reverse()
    keys += ["recent_set_size"] * bool(replay.alarms) + ["recent_coverage"]
    covered, chart = replay.class_coverage, next((drawn[k] for k in keys if k in drawn), None)
    if not replay.alarms and min(covered.values(), default=1) < replay.target - _SHORT:
        least = sorted(covered, key=covered.__getitem__)[:_MOST_CLASSES]
        chart = by_group(
            "lead",
            "Coverage of the least covered classes",
            {name: Estimate(covered[name], denominator=1) for name in least},
            axis="Coverage",
            reference=replay.target,
            marked=[name for name in least if covered[name] < replay.target - _SHORT],
        )
    if chart is not None:
        yield Charts([replace(chart, key="lead")])


@outline.section(50, "The figures", "overview")
def facts(replay: ReplayResult) -> Iterator[Block]:
    yield TextTable((), [*_main_facts(replay), *_closer_facts(replay)])


def _promise_sentences(replay: ReplayResult) -> Iterator[str]:
    """How the decisions kept their promise, and its price."""
    handed, kept = share(1 - (replay.answer_rate or 0)), ""
    if replay.frozen:
        kept = " The rule was frozen, so nothing adapted."
    if replay.min_recall is not None and replay.recall is not None:
        cells = (replay.group_recall or {}).get(_promised(replay), {})
        least = min(cells.values(), default=replay.recall)
        verdict = "met" if least >= replay.min_recall else "MISSED"
        if cells:
            kept = f" The weakest group had {share(least)}.{kept}"
        yield (
            f"The recall of {share(replay.min_recall)} was {verdict}: {share(replay.recall)} of "
            f"the events were caught or handed over, by flagging {share(replay.flagged)} of all "
            f"rounds.{kept}"
        )
    if replay.max_error is not None and replay.answered_error is not None:
        if cells := (replay.group_error or {}).get(_promised(replay), {}):
            kept = f" The worst group had {share(max(cells.values()))}.{kept}"
        yield (
            f"{share(replay.answered_error)} of the answers were wrong, against a goal of "
            f"{share(replay.max_error)}, and {handed} of items were handed over.{kept}"
        )
    elif replay.max_error is not None:
        yield "Every item was handed over, so none was answered."


def _promised(replay: ReplayResult) -> str:
    """The column, or the columns together, in each of whose groups the promise is."""
    return " & ".join(name for name in replay.per or () if name != "class")


def _weakest_groups(replay: ReplayResult) -> Iterator[tuple[str, str]]:
    """Each column's weakest groups, in the figure that was promised."""
    title, found, sign = "Least covered", replay.group_coverage, 1
    if replay.min_recall is not None:
        title, found = "Least caught", replay.group_recall
    elif replay.max_error is not None:
        title, found, sign = "Most errors", replay.group_error, -1
    for column, own in (found or {}).items():
        weakest = sorted(own, key=lambda name: sign * own[name])[:3]
        shown = ", ".join(f"{words.quoted(name)} {share(own[name])}" for name in weakest)
        scope = "each" if column in (*(replay.per or ()), _promised(replay)) else "all together"
        yield f"By {column}", f"{title}: {shown}. The promise is for {scope}."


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
        yield "Alarm", alarms_sentence(replay.alarms, replay.queries, replay.class_alarms or ())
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
        scope = "each" if "class" in (replay.per or ()) else "all together"
        yield "By class", f"Least covered: {shown}. The target is for {scope}."
    yield from _weakest_groups(replay)
    if replay.accuracy is not None:
        yield "Model", f"Its top class was right on {share(replay.accuracy)} of rounds."
    if replay.reviews:
        reviews = f"{replay.reviews:,} ({share(replay.reviews / replay.rounds)})"
        yield "Reviews", f"It hands over {reviews}, which also queue."
    if replay.regret is not None and replay.regret_bound is not None:
        least = max(target - replay.regret_bound / replay.rounds, 0)
        bound = f"a bound of {replay.regret_bound:,.0f} in expectation"
        promise = f"which promises a coverage of {share(least)}"
        yield "Regret", f"{replay.regret:,.0f}, against {bound}, {promise}."


@outline.section(30, "What to do next", "advice")
def advice(replay: ReplayResult) -> Iterator[Block]:
    entries = []
    if any(run.alarms for run in replay.runs):
        text = "Audit the rows after the alarm apart from those before it."
        entries.append(Entry("Find what changed", text))
    if any(_uncovered(replay)) and not replay.per:
        text = "--per class, or --per and a group's column, keeps the target in each."
        entries.append(Entry("Promise it where it is missed", text))
    text = "Decide whether sets of this size, and this many labels, are affordable."
    yield Entries([*entries, Entry("Weigh the cost", text)])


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
    yield from _promise_charts(replay, alarms)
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


def _promise_charts(replay: ReplayResult, alarms: list[int]) -> Iterator[Chart]:
    """The decisions' promise and its price, between one checkpoint and the next."""
    rounds = replay.history["round"]
    for key, title, target in (
        ("recent_recall", "Events caught", replay.min_recall),
        ("recent_flagged", "Rounds flagged", None),
        ("recent_answered_error", "Error of answers", replay.max_error),
        ("recent_answer_rate", "Items answered", None),
    ):
        own = zip(rounds, replay.history.get(key, ()), strict=False)
        if not (points := [(x, y) for x, y in own if y is not None]):
            continue
        found, lines = [y for _, y in points], {title: points}
        if target is not None:
            lines["Promise"] = [(0, target), (rounds[-1], target)]
        ends = min(*found, target or 0) - 0.03, max(*found, target or 0) + 0.03
        y = max(ends[0], 0), min(ends[1], 1)
        plot = Lines(
            lines, ("Round", title), x=(0, rounds[-1]), y=y, formats=(",d", "%"), alarms=alarms
        )
        least, most, last = map(share, (min(found), max(found), found[-1]))
        yield Chart(key, title, plot, f"It ran from {least} to {most}, and ended at {last}.")


@outline.section(900, "Method and data", "appendix")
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
