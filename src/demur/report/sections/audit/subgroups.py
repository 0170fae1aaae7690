"""The subgroups in which the search found the scores to be off."""

from collections.abc import Iterator

from demur.metrics.results import Results
from demur.report.blocks import Block, Chart, Charts, Entries, Entry, Intervals, Text, TextTable
from demur.report.sections.audit import outline
from demur.report.tables import cell


@outline.section(210, "Hidden subgroups")
def subgroups(audit: Results) -> Iterator[Block]:
    if audit.subgroups is None:
        return
    if not audit.subgroups:
        yield Text(
            "The search confirmed no subgroup, of one or two conditions, with scores that are off. "
            "It can miss small ones."
        )
        return
    named = {f"Subgroup {number}": found for number, found in enumerate(audit.subgroups, 1)}
    yield Entries([Entry(name, found.summary) for name, found in named.items()])
    gaps = [(name, [found.gap]) for name, found in named.items()]
    plot = Intervals(gaps, "Outcome rate − mean score", reference=0)
    sentence = "Right of the dashed line the scores are too low; left of it they are too high."
    yield Charts([Chart("subgroups", "How far off they are", plot, sentence)])
    rows = [(name, f"{found.count:,}", cell(found.gap)) for name, found in named.items()]
    yield TextTable(("Subgroup", "Rows", "Gap"), rows)
