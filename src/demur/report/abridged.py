"""Cuts a report down to the terminal's summary. Every cut leaves a line that says what it took,
with the verdicts among it, so that a short summary cannot read as a pass."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from demur.report.blocks import (
    Block,
    Cell,
    Entries,
    Place,
    Report,
    Section,
    Subsections,
    Text,
    TextTable,
)

MOST_LINES = 60
ENDING = "This is a summary. --full prints the rest, and --html FILE writes it as a page."

_PLACES: tuple[Place, ...] = ("about", "doubts", "lead", "overview", "advice")
# The order in which places give way, and the lines that each keeps at that turn.
_CUTS: tuple[tuple[Place, int], ...] = (
    ("about", 8),
    ("overview", 14),
    ("advice", 10),
    ("overview", 0),
    ("about", 4),
    ("advice", 6),
    ("lead", 24),
    ("doubts", 18),
    ("advice", 0),
    ("lead", 0),
    ("doubts", 0),
    ("about", 0),
)
_LONGEST_TEXT = 700


def summary(report: Report, room: int, height: Callable[[Section], int]) -> list[Section]:
    """The sections of the summary, within `room` lines as `height` counts them."""
    whole = [
        replace(each, blocks=list(_flat(each.blocks, each.place))) for each in report.at(*_PLACES)
    ]
    kept, heights = list(whole), [height(section) for section in whole]
    for place, least in _CUTS:
        own = [at for at, section in enumerate(whole) if section.place == place]
        for at in reversed(own):
            spare = min(sum(heights) - room, sum(heights[other] for other in own) - least)
            if spare > 0:
                kept[at] = _within(whole[at], heights[at] - spare, height)
                heights[at] = height(kept[at])
    return kept


def clipped(text: str, most: int = _LONGEST_TEXT) -> str:
    return text if len(text) <= most else f"{text[: most - 3]}..."


def _flat(blocks: Sequence[Block], place: Place) -> Iterator[Block]:
    """The blocks that the terminal prints, with no subsections and no endless text."""
    for block in blocks:
        match block:
            case Subsections(sections):
                for section in sections:
                    yield from _flat([Text(f"{section.title}:"), *section.blocks], place)
            case Text(text) if block.style not in ("legend", "recap"):
                yield replace(block, text=clipped(text))
            case Entries(entries, is_recap=False):
                yield Entries(
                    [replace(e, title=clipped(e.title), text=clipped(e.text)) for e in entries]
                )
            case TextTable(rows=rows) if place == "overview":
                yield replace(block, rows=[[_brief(cell) for cell in row] for row in rows])
            case TextTable():
                yield block


def _brief(cell: Cell | str) -> Cell | str:
    return replace(cell, detail="") if isinstance(cell, Cell) else cell


def _within(section: Section, lines: int, height: Callable[[Section], int]) -> Section:
    """The most of the section that fits the lines, or else only the line on what it holds."""
    fewest, most = 0, min(lines, sum(len(_verdicts(block)) for block in section.blocks))
    while fewest < most:
        middle = (fewest + most + 1) // 2
        if height(_first(section, middle)) <= lines:
            fewest = middle
        else:
            most = middle - 1
    return _first(section, fewest)


def _first(section: Section, items: int) -> Section:
    """The section's first paragraphs, entries and rows, and a line on the others."""
    blocks: list[Block] = []
    left_out: list[str] = []
    for block in section.blocks:
        verdicts = _verdicts(block)
        left_out += verdicts[items:]
        if items >= len(verdicts):
            blocks.append(block)
        elif items and isinstance(block, Entries):
            blocks.append(Entries(block.entries[:items]))
        elif items and isinstance(block, TextTable):
            blocks.append(replace(block, rows=block.rows[:items], sizes=()))
        items = max(items - len(verdicts), 0)
    if left_out:
        counts = Counter(left_out)
        bad = [f"{counts[v]:,} {v.upper()}" for v in ("fails", "undecided") if counts[v]]
        among = f" ({', '.join(bad)})" if bad else ""
        blocks.append(Text(f"Not shown: {len(left_out):,}{' more' * bool(blocks)}{among}."))
    return replace(section, blocks=blocks)


def _verdicts(block: Block) -> list[str]:
    """The verdict of each of the block's items, or '' where one has none."""
    if isinstance(block, Entries):
        return [entry.verdict for entry in block.entries]
    if isinstance(block, TextTable):
        rows = ({c.verdict for c in row if isinstance(c, Cell)} for row in block.rows)
        return [next((v for v in ("fails", "undecided") if v in row), "") for row in rows]
    return [""]
