"""What results share: their JSON, their text, and for some a page and its charts.

Each way of showing imports its libraries only when it is used.
"""

import html
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from demur.saved.atomic import PathLike, write_text

if TYPE_CHECKING:
    import pyarrow as pa

    from demur.report.blocks import Report


class Printed(ABC):
    """A result that prints. `_subject` names the module in `sections` that has its report."""

    _subject: ClassVar[str]
    _full = False

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def _blocks(self) -> "Report":
        from demur.report.sections import report_on

        return report_on(self._subject, self)

    def __str__(self) -> str:
        from demur.report import terminal

        return terminal.render(self._blocks(), full=self._full)

    def __repr__(self) -> str:
        return str(self)


class Shown(Printed):
    """A result that also has a page."""

    def to_html(self) -> str:
        """The report, as one offline page that needs no JavaScript."""
        from demur.report.html import page

        return page(self._blocks())

    def charts(self) -> dict[str, Any]:
        """The report's Altair charts, by name."""
        from demur.report.charts import draw
        from demur.report.html import charts_on_page

        return {chart.key: draw(chart.plot) for chart in charts_on_page(self._blocks())}

    def to_arrow(self) -> "pa.Table":
        """Every figure as one tidy table, with its interval, its counts and any verdict."""
        from demur.report.tidy import tidy

        return tidy(self.to_dict())

    def _repr_html_(self) -> str:
        """The page in a frame, so that its styles and a notebook's leave each other alone."""
        # Without a base, a link in the contents would load the notebook itself into the frame.
        page = html.escape(self.to_html().replace("<head>", '<head><base href="about:srcdoc">', 1))
        style = "width:100%;height:48rem;border:0"
        return f'<iframe sandbox title="demur report" style="{style}" srcdoc="{page}"></iframe>'


@dataclass(frozen=True, repr=False)
class View(Printed):
    """The JSON and the report of a result that does not print itself."""

    document: dict[str, Any]
    report: "Report"

    def to_dict(self) -> dict[str, Any]:
        return self.document

    def _blocks(self) -> "Report":
        return self.report


def report_of(result: Printed) -> "Report":
    """The blocks that the result prints, still to be laid out."""
    return result._blocks()


def print_in_full(result: Printed) -> None:
    """Has the result print its whole report from now on. That is no part of its value."""
    vars(result)["_full"] = True


def full_text(result: Printed) -> str:
    from demur.report import terminal

    return terminal.render(result._blocks(), full=True)


def write_page(result: Shown, path: PathLike | None) -> None:
    """Writes the result's page, if a path was given."""
    if path is not None:
        write_text(path, result.to_html())


def write_figures(result: Shown, path: PathLike | None) -> None:
    """Writes the result's table of figures, if a path was given."""
    if path is not None:
        from demur.report.tidy import write_table

        write_table(result.to_arrow(), path)
