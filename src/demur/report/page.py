"""Headings, sentences and tables for a terminal. All text is shown as text, never as markup."""

import io
import re
from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from demur.words import printable

WIDTH = 80
_VERDICT_STYLES = {"holds": "bold green", "fails": "bold red", "undecided": "bold yellow"}
_LONGEST_NAME = 120

Cell = str | Sequence[str]


class Page:
    def __init__(self) -> None:
        self._blocks: list[RenderableType] = []
        self._rule: Text | None = None

    def heading(self, text: str) -> None:
        self.gap()
        title = _text(text, "bold")
        self._rule = Text("-" * min(title.cell_len, WIDTH), "dim")
        self._blocks += [title, self._rule]

    def gap(self) -> None:
        if self._blocks and self._blocks[-1] != "" and self._blocks[-1] is not self._rule:
            self._blocks.append("")

    def say(self, text: str, *, indent: int = 0, style: str = "") -> None:
        self._blocks.append(Padding(_text(text, style), (0, 0, 0, indent), expand=False))

    def verdicts(self, lines: Iterable[tuple[str, str, str]]) -> None:
        """Each line is a verdict, the claim's name, and its sentence."""
        grid = Table.grid(padding=(0, 2))
        grid.add_column(width=len("undecided"))
        grid.add_column(overflow="fold")
        for verdict, claim, sentence in lines:
            words = Text.assemble(_text(f"{claim}. ", "bold"), _text(sentence))
            grid.add_row(Text(verdict.upper(), _VERDICT_STYLES[verdict]), words)
        self._blocks.append(grid)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
        """A cell that is a list takes one line for each item. Nothing is cut off: it wraps."""
        self.gap()
        table = Table(
            box=None, padding=(0, 1), pad_edge=False, header_style="bold", show_header=any(header)
        )
        for name in header:
            table.add_column(_text(name), overflow="fold")
        for row in rows:
            lines = ([cell] if isinstance(cell, str) else cell for cell in row)
            table.add_row(*(Text("\n").join(map(_text, cell)) for cell in lines))
        self._blocks.append(table)

    def plain(self) -> str:
        return self.rendered(WIDTH, colour=False)

    def rendered(self, width: int, *, colour: bool) -> str:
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
        for block in self._blocks:
            console.print(block)
        return re.sub(r" +$", "", buffer.getvalue(), flags=re.MULTILINE).rstrip("\n")


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}..."


def _text(text: str, style: str = "") -> Text:
    return Text(printable(text), style)
