"""What a report is made of. `terminal` and `html` lay out these same blocks.

Blocks hold plain text and numbers. A renderer escapes the text, and decides how much fits.
"""

import math
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Literal

from demur.core.estimate import Estimate

Points = Sequence[tuple[float, float]]
Range = tuple[float, float]
# Where a section stands, in the order of reading. The first five make a page's first screen: what
# the report is about, doubts about the input, the findings that matter most, one picture, and what
# to do. An overview follows the contents. The terminal's summary stops after it.
Place = Literal["about", "doubts", "lead", "picture", "advice", "overview", "detail", "appendix"]

_MOST_FILES = 3


@dataclass(frozen=True)
class Text:
    """A paragraph. A `legend` says how to read charts, and a `recap` is a `lead` that only
    repeats other blocks, so the terminal leaves both out."""

    text: str
    style: Literal["plain", "lead", "quiet", "legend", "recap"] = "plain"


@dataclass(frozen=True)
class Cell:
    """A value in a table, with the ends of its interval, small print and a verdict."""

    text: str
    ends: Sequence[str] = ()
    detail: str = ""
    verdict: str = ""


@dataclass(frozen=True)
class TextTable:
    """Rows that are named by their first cell. With no header, they are terms and descriptions.

    A renderer may split the other columns among several tables, in runs of `together`. One that
    cannot show every row keeps the largest by `sizes`, if they are given.
    """

    header: Sequence[str]
    rows: Sequence[Sequence[Cell | str]]
    together: int = 1
    sizes: Sequence[float] = ()

    def split(self, most: int) -> list["TextTable"]:
        """As few tables as have at most so many columns beside the names, evenly filled."""
        runs = (len(self.header) - 1) // self.together
        if runs * self.together <= most:
            return [self]
        step = self.together * math.ceil(runs / math.ceil(runs / (most // self.together)))
        tables = []
        for start in range(1, len(self.header), step):
            rows = [
                # A name's small print is given once.
                [name.text if start > 1 and isinstance(name, Cell) else name, *row[start:][:step]]
                for row in self.rows
                for name in row[:1]
            ]
            header = [self.header[0], *self.header[start:][:step]]
            tables.append(replace(self, header=header, rows=rows))
        return tables


@dataclass(frozen=True)
class Entry:
    """A finding with its verdict, or a step with the words of a `command` that takes it."""

    title: str
    text: str
    verdict: str = ""
    command: Sequence[str] = ()

    @property
    def shell_words(self) -> list[str]:
        return [shlex.quote(word) for word in self.command]


@dataclass(frozen=True)
class Entries:
    """A list. One that `is_recap` only repeats other blocks, so the terminal leaves it out."""

    entries: Sequence[Entry]
    is_recap: bool = False


@dataclass(frozen=True)
class Lines:
    """A plot of up to three lines: the subject, then those to compare it with.

    Attributes:
        marked: Points that a finding is about.
        rules: Places along x, such as a threshold. `alarms` are the same, in red.
        names: What x = 0, 1, 2 and so on are called, in place of numbers.
        log_from: For x and for y, the value above which that axis is logarithmic, if it is.
    """

    series: Mapping[str, Points]
    titles: tuple[str, str]
    _: KW_ONLY
    x: Range = (0, 1)
    y: Range = (0, 1)
    formats: tuple[str, str] = ("%", "%")
    band: Sequence[tuple[float, float, float]] = ()
    dots: Points = ()
    alarms: Sequence[float] = ()
    marked: Points = ()
    rules: Sequence[float] = ()
    names: Sequence[str] = ()
    log_from: tuple[float | None, float | None] = (None, None)


@dataclass(frozen=True)
class Intervals:
    """A plot with a row for each name, of one estimate or of one for each of two `stages`.

    With `labels`, each row's name and label stand over it, which leaves room for long names.
    `marked` has the places of the rows that a finding is about.
    """

    rows: Sequence[tuple[str, Sequence[Estimate]]]
    title: str
    _: KW_ONLY
    stages: Sequence[str] = ()
    reference: float | None = None
    style: str = "%"
    labels: Sequence[str] = ()
    marked: Sequence[int] = ()
    from_zero: bool = True


@dataclass(frozen=True)
class Waterfall:
    """A plot of named bars, each from a start to an end."""

    rows: Sequence[tuple[str, float, float]]
    title: str


@dataclass(frozen=True)
class Chart:
    """A plot, with a sentence and a few numbers for a reader who cannot see it.

    `key` names it in `charts()`. The terminal draws nothing, and prints the sentence if it
    `is_news`: if no other block says as much.
    """

    key: str
    title: str
    plot: Lines | Intervals | Waterfall
    sentence: str
    numbers: TextTable | None = None
    is_news: bool = False


@dataclass(frozen=True)
class Charts:
    """Charts that stand side by side."""

    charts: Sequence[Chart]


@dataclass(frozen=True)
class Section:
    """Blocks under a heading. A section with no title follows straight on from the last."""

    title: str
    blocks: Sequence["Block"]
    place: Place = "detail"


@dataclass(frozen=True)
class Subsections:
    """A subsection for each of several `things`. A page shows only the first few."""

    sections: Sequence[Section]
    things: str = "group columns"


Block = Text | TextTable | Entries | Charts | Subsections


@dataclass(frozen=True)
class Report:
    """All that is said about one result. `facts` are terms and their values, under the title.

    The terminal prints a summary of one that has a lead, unless it `is_printed_whole`.
    """

    title: str
    subtitle: str
    sections: Sequence[Section]
    facts: Sequence[tuple[str, str]] = ()
    is_printed_whole: bool = False

    def at(self, *places: Place) -> list[Section]:
        """The sections in these places, place by place."""
        return [each for place in places for each in self.sections if each.place == place]

    def headed(
        self, title: str | None, notes: Mapping[str, str] | None, files: Sequence[str] | None
    ) -> "Report":
        """The report under its maker's own title and notes, with the names of the files read."""
        facts = [*(notes or {}).items(), *self.facts]
        if files:
            more = f" and {len(files) - _MOST_FILES:,} more" if len(files) > _MOST_FILES else ""
            facts.append(("Files" if files[1:] else "File", ", ".join(files[:_MOST_FILES]) + more))
        if not title:
            return replace(self, facts=facts)
        subtitle = ": ".join(filter(None, (self.title, self.subtitle)))
        return replace(self, title=title, subtitle=subtitle, facts=facts)
