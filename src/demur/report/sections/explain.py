"""How many of the explained rows have each reason."""

from collections.abc import Iterator, Mapping

from demur import words
from demur.evidential.explain import ACTIONS
from demur.report.blocks import Block, TextTable
from demur.report.sections import Outline


@Outline
def outline(reasons: Mapping[str, int]) -> tuple[str, str]:
    return f"Reasons for {words.counted(sum(reasons.values()), 'row')}", ""


@outline.section(0)
def counts(reasons: Mapping[str, int]) -> Iterator[Block]:
    total = sum(reasons.values())
    rows = [
        (name, f"{count:,}", words.percent(count / total), ACTIONS[name])
        for name, count in reasons.items()
    ]
    yield TextTable(("Reason", "Rows", "Share", "Action"), rows)
