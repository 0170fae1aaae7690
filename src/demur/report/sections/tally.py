"""What a tally holds."""

from collections.abc import Iterator

from demur.core.tally import Sums
from demur.report.blocks import Block, Text
from demur.report.sections import Outline
from demur.report.wording import columns_sentence, rows_sentence
from demur.words import counted, listed, quoted


@Outline
def outline(tally: Sums) -> tuple[str, str]:
    return f"Tally of a {'population' if tally.layout.population else 'sample'}", ""


@outline.section(0)
def contents(tally: Sums) -> Iterator[Block]:
    layout, cuts = tally.layout, tally.layout.cutpoints
    yield Text(rows_sentence(tally.rows))
    yield Text(columns_sentence(tally.columns, layout.kind, cuts.threshold, cuts.reject_cost))
    if layout.classes:
        yield Text(f"Classes: {listed(layout.classes, 10)}.")
    for column, names in tally.group_names().items():
        yield Text(f"Groups by {quoted(column)}: {listed(names, 10)}.")
    held = f"It holds {counted(len(tally.cells), 'cell')}"
    if tally.on_grid:
        yield Text(f"{held} on a grid, so it is audited at this threshold, cost and bins only.")
    else:
        yield Text(f"{held} with every distinct score, so it can be audited at any threshold.")
