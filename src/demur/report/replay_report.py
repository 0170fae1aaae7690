"""The sections of a replay's HTML report, from its JSON."""

from demur import words
from demur.report import drawing
from demur.report.blocks import (
    Figure,
    Figures,
    Item,
    Items,
    Report,
    Section,
    Table,
    Text,
    rows_text,
    sampled,
    share,
)
from demur.report.drawing import Json
from demur.report.replay import (
    METHOD_NAMES,
    bounds_sentence,
    closer_lines,
    size_text,
)

_MOST_ALARMS = 50


def replay_report(replay: Json) -> Report:
    runs, rounds = replay["runs"], replay["rounds"]
    lead = (
        f"The sets held the true class {share(replay['coverage'])} of the time, against a target "
        f"of {share(replay['target'])}. On average a set had "
        f"{size_text(replay['mean_set_size'])} of "
        f"the {replay['classes']:,} classes."
    )
    asked = f"{replay['queries']:,.0f}, or {share(replay['queries'] / rounds)} of the rounds."
    facts = [("Labels asked for", asked)]
    if replay["method"] != "aci":
        facts.append(("Provable", f"From those labels alone, {bounds_sentence(replay)}"))
    facts += closer_lines(replay)
    if "regret" in replay:
        bound = f"{replay['regret_bound']:,.0f} in expectation"
        facts.append(("Regret", f"{replay['regret']:,.0f}, against a bound of {bound}."))
    if any(run["alarms"] for run in runs):
        step = Item(
            "Find what changed", "Audit the rows after the alarm apart from those before it."
        )
    else:
        step = Item(
            "Weigh the cost",
            "Decide whether sets of this size, and this many labels, are affordable.",
        )
    settings = [
        ("Rows", rows_text(replay["rows"])),
        ("Method", f"Replayed with {METHOD_NAMES[replay['method']]}."),
        ("Target", share(replay["target"])),
        ("Query rate", share(replay["query_rate"])),
        ("Seed", str(replay["seed"])),
    ]
    if len(runs) > 1:
        settings.append(
            ("Runs", f"Figures are means over {len(runs):,} seeds; charts show the first.")
        )
    if digest := replay.get("sha256"):
        settings.append(("Data's SHA-256", digest))
    method = (
        "The rows were fed to the monitor in order. Coverage is measured with every label, which a "
        "live monitor would not have; its bounds use only the labels that it asked for."
    )
    sections = [
        Section("What was found", [Text(lead, "lead"), Table((), facts)]),
        Section("What to do next", [Items([step])]),
        Section("Over time", [Figures(_figures(replay))]),
        Section("Method and data", [Text(method), Table((), settings)]),
    ]
    return Report("Monitor replay", words.counted(rounds, "round"), sections)


def _figures(replay: Json) -> list[Figure]:
    history, target = replay["history"], replay["target"]
    rounds, alarms = history["round"], replay["runs"][0]["alarms"][:_MOST_ALARMS]
    bounds = list(zip(rounds, history["coverage_low"], history["coverage_high"], strict=True))
    band = [bound for bound in bounds if None not in bound]
    marked = " A vertical line with a triangle is an alarm." * bool(alarms)
    figures = []
    for key, title in (
        ("coverage", "Coverage so far"),
        ("recent_coverage", "Recent coverage"),
        ("recent_set_size", "Set size"),
    ):
        points = [(at, y) for at, y in zip(rounds, history[key], strict=True) if y is not None]
        if not points:
            continue
        found, is_size = [y for _, y in points], key == "recent_set_size"
        text, shaded = size_text if is_size else share, band if key == "coverage" else []
        series = {title: points}
        if not is_size:
            series["Target"] = [(0, target), (rounds[-1], target)]
        floor = max(0, min(target, *found, *(low for _, low, _ in shaded)) - 0.03)
        chart = drawing.lines(
            series,
            ("Round", "Classes in a set" if is_size else "Coverage"),
            x=(0, rounds[-1]),
            y=(0, 1.1 * max(1, *found)) if is_size else (floor, 1),
            formats=(",d", ",~f" if is_size else "%"),
            band=shaded,
            alarms=alarms,
        )
        sentence = (
            f"It ran from {text(min(found))} to {text(max(found))}, and ended at {text(found[-1])}."
        )
        sentence += " The shaded band is what the queried labels prove." * bool(shaded) + marked
        spans = {at: f"{share(low)} to {share(high)}" for at, low, high in shaded}
        width = 3 if shaded else 2
        rows = [[f"{at:,}", text(y), spans.get(at, "")][:width] for at, y in sampled(points)]
        figures.append(
            Figure(key, title, chart, sentence, Table(["Round", title, "Bounds"][:width], rows))
        )
    return figures
