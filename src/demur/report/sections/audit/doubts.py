"""What may make every verdict below an answer to another question. It is said first."""

from collections.abc import Iterator

from demur.metrics.results import Results
from demur.report.blocks import Block, Text
from demur.report.sections.audit import outline


@outline.section(10, "Check this first")
def doubts(audit: Results) -> Iterator[Block]:
    for doubt in audit.doubts or ():
        yield Text(doubt.summary, "lead")
