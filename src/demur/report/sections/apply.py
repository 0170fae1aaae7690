"""What applying a policy wrote, and to which file."""

from collections.abc import Iterator

from demur import words
from demur.policy.decisions import Written
from demur.report.blocks import Block, Text
from demur.report.sections import Outline

outline = Outline[tuple[Written, str]](lambda _: ("", ""))


@outline.section(0)
def summary(applied: tuple[Written, str]) -> Iterator[Block]:
    written, out = applied
    read = words.counted(written.rows.read, "row")
    text = f"Decided {written.rows.used:,} of {read}, into {out}."
    if written.abstained is not None:
        text += f" Passed on: {written.abstained:,}."
    if written.mean_set_size is not None:
        text += f" Mean set size: {written.mean_set_size:.2f}. Empty sets: {written.empty_sets:,}."
    yield Text(text)
