"""What may make every verdict below an answer to another question. It is said first."""

from collections.abc import Iterator

from demur import words
from demur.metrics.results import Results
from demur.report.blocks import Block, Text
from demur.report.sections.audit import outline

_MOST_NOTES = 4


@outline.section(10, "Check this first", "doubts")
def doubts(audit: Results) -> Iterator[Block]:
    for doubt in audit.doubts or ():
        yield Text(doubt.summary, "lead")
    notes = other_notes(audit)
    yield from (Text(note) for note in notes[:_MOST_NOTES])
    if later := len(notes[_MOST_NOTES:]):
        yield Text(f"The appendix has {words.counted(later, 'more note')}.")


def other_notes(audit: Results) -> list[str]:
    """What reading the rows assumed or passed over, less the doubts."""
    said = {doubt.summary for doubt in audit.doubts or ()}
    return [note for note in audit.notes if note not in said]


def later_notes(audit: Results) -> list[str]:
    return other_notes(audit)[_MOST_NOTES:]
