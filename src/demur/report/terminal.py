"""A report as text for a terminal, whole or as a summary. No text is ever taken as markup."""

import io
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import get_args

from rich.console import Console
from rich.text import Text as Line

from demur.report import abridged
from demur.report.blocks import (
    Block,
    Cell,
    Charts,
    Entries,
    Entry,
    Place,
    Report,
    Section,
    Subsections,
    Text,
    TextTable,
)
from demur.words import printable

_VERDICT_STYLES = {"holds": "bold green", "fails": "bold red", "undecided": "bold yellow"}
_GAP = 2
# Longer names wrap, so that they leave room for the figures.
_NAME_WIDTH = 20
_FEWEST_ACROSS = 3

# Rows of cells, each of one line or more.
_Grid = Sequence[Sequence[Sequence[Line]]]


def render(report: Report, width: int = 80, *, colour: bool = False, full: bool = False) -> str:
    """The report's summary, or with `full` all of it, wrapped to the width."""
    buffer = io.StringIO()
    console = Console(
        file=buffer,
        width=width,
        height=25,
        color_system="standard" if colour else None,
        force_terminal=colour,
        force_jupyter=False,
        legacy_windows=False,
    )
    if report.facts:
        facts = Section("", [Text(f"{term}: {value}") for term, value in report.facts], "about")
        report = replace(report, sections=[facts, *report.sections])
    title = ": ".join(filter(None, (report.title, report.subtitle)))
    if full or report.is_printed_whole or not report.at("lead"):
        lines = _heading(title, "=", console)
        lines += [line for each in report.at(*get_args(Place)) for line in _section(each, console)]
    else:
        lines = _heading(abridged.clipped(title, 2 * width), "=", console)
        ending = [Line(), *_paragraph(_line(abridged.ENDING, "dim"), console)]
        room = abridged.MOST_LINES - len(lines) - len(ending)
        kept = abridged.summary(report, room, lambda section: len(_section(section, console)))
        lines += [*(line for each in kept for line in _section(each, console)), *ending]
    for line in lines:
        line.rstrip()
    console.print(Line("\n").join(lines), soft_wrap=True)
    return buffer.getvalue().strip("\n")


def _section(section: Section, console: Console) -> list[Line]:
    body = _blocks(section.blocks, console)
    return (
        [Line(), *_heading(section.title, "-", console), *body] if body and section.title else body
    )


def _heading(title: str, rule: str, console: Console) -> list[Line]:
    """The title, with a rule to the end of its line."""
    if not title:
        return []
    *lines, last = _paragraph(_line(title, "bold"), console)
    return [*lines, Line.assemble(last, " ", (rule * (console.width - last.cell_len - 1), "dim"))]


def _blocks(blocks: Sequence[Block], console: Console) -> list[Line]:
    """The blocks' lines, with an empty one around all but running text."""
    lines: list[Line] = []
    was_text = False
    for block in blocks:
        is_text = isinstance(block, Text)
        for piece in filter(None, _pieces(block, console)):
            if lines and not (is_text and was_text):
                lines.append(Line())
            lines += piece
            was_text = is_text
    return lines


def _pieces(block: Block, console: Console) -> Iterator[list[Line]]:
    match block:
        case Text() if block.style not in ("legend", "recap"):
            yield _paragraph(_line(block.text), console)
        case TextTable():
            yield from (_aligned(grid, console) for grid in _fitted(block, console.width))
        case Entries() if not block.is_recap:
            yield [line for entry in block.entries for line in _entry(entry, console)]
        case Charts():
            news = (_titled(chart.title, chart.sentence) for chart in block.charts if chart.is_news)
            yield [line for text in news for line in _paragraph(text, console)]
        case Subsections():
            for section in block.sections:
                if body := _blocks(section.blocks, console):
                    yield _paragraph(_line(section.title, "bold"), console) + body


def _entry(entry: Entry, console: Console) -> list[Line]:
    """A verdict or a dash, and beside it the words and any command."""
    mark = Line("-")
    if entry.verdict:
        mark = Line(entry.verdict.upper().ljust(len("undecided")), _VERDICT_STYLES[entry.verdict])
    lines = _aligned([[[mark], [_titled(entry.title, entry.text)]]], console)
    return [*lines, *map(Line, _command(entry.shell_words, console.width))]


def _command(shell_words: Sequence[str], width: int) -> list[str]:
    """A command's lines. One may pass the width, since a word that is cut would not run."""
    parts: list[str] = []
    for word in map(printable, shell_words):
        if parts and re.fullmatch(r"--[\w-]+", parts[-1]) and not word.startswith("--"):
            word = f"{parts.pop()} {word}"
        parts.append(word)
    lines = [f"     {part}" for part in parts[:1]]
    for part in parts[1:]:
        if len(f"{lines[-1]} {part} \\") <= width:
            lines[-1] += f" {part}"
        else:
            lines[-1:] = [f"{lines[-1]} \\", f"       {part}"]
    return lines


def _fitted(table: TextTable, width: int) -> list[_Grid]:
    """The table, split into as few as fit the width."""
    cells = [cell for row in table.rows for cell in row if isinstance(cell, Cell)]
    is_signed = any(end.startswith("-") for cell in cells for end in cell.ends)

    def grid(part: TextTable) -> _Grid:
        rows = [[_cell(cell, is_signed) for cell in row] for row in part.rows]
        return [[[_line(title, "bold")] for title in part.header], *rows] if part.header else rows

    name, *widths = _widths(grid(table))
    room, across = width - min(name, _NAME_WIDTH), len(widths)
    while across > _FEWEST_ACROSS and any(
        sum(widths[start : start + across]) + _GAP * across > room for start in range(len(widths))
    ):
        across -= 1
    return [grid(part) for part in table.split(across)]


def _cell(cell: Cell | str, is_signed: bool) -> list[Line]:
    """A cell's lines. Among minus signs, a dash cannot join an interval's ends."""
    if isinstance(cell, str):
        return [_line(cell)]
    if cell.verdict and not cell.text:
        verdict = Line(cell.verdict.upper(), _VERDICT_STYLES[cell.verdict])
        return [verdict, *(_line(f"  {text}") for text in [cell.detail] if text)]
    first, below = cell.text, [cell.detail, cell.verdict]
    if is_signed:
        below.insert(0, " to ".join(cell.ends))
    elif cell.ends:
        first += f" ({'-'.join(cell.ends)})"
    return [_line(first), *(_line(f"  {text}") for text in below if text)]


def _widths(grid: _Grid) -> list[int]:
    columns = zip(*grid, strict=True)
    return [max(line.cell_len for cell in column for line in cell) for column in columns]


def _aligned(grid: _Grid, console: Console) -> list[Line]:
    """The cells in columns. Where they are too wide, the widest column wraps."""
    widths = [min(width, console.width) for width in _widths(grid)]
    while sum(widths) + _GAP * (len(widths) - 1) > console.width:
        widths[widths.index(max(widths))] -= 1
    lines = []
    for row in grid:
        cells = (
            [piece for line in cell for piece in _paragraph(line, console, width)]
            for cell, width in zip(row, widths, strict=True)
        )
        for pieces in zip_longest(*cells, fillvalue=Line()):
            line = Line()
            for piece, width in zip(pieces, widths, strict=True):
                line.append_text(piece).append(" " * (width + _GAP - piece.cell_len))
            lines.append(line)
    return lines


def _paragraph(text: Line, console: Console, width: int = 0) -> list[Line]:
    width = width or console.width
    return [text] if text.cell_len <= width else list(text.wrap(console, width, overflow="fold"))


def _titled(title: str, text: str) -> Line:
    stop = "" if title.endswith(("?", ".")) else "."
    return Line.assemble(_line(f"{title}{stop} ", "bold"), _line(text))


def _line(text: str, style: str = "") -> Line:
    return Line(printable(text), style)
