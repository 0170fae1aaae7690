"""What results share: their JSON, their text, and for some a page and its charts.

Each way of showing imports its libraries only when it is used.
"""

import html
from abc import ABC, abstractmethod
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

from demur.saved.atomic import PathLike, write_text

if TYPE_CHECKING:
    from demur.report.page import Page


class Printed(ABC):
    """A result that prints. `_subject` names the module that lays out its report."""

    _subject: ClassVar[str]

    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def _page(self) -> "Page":
        shown = self.to_dict() if self._subject in ("replay", "head") else self
        module = import_module(f"demur.report.{self._subject}")
        page: Page = getattr(module, f"{self._subject}_page")(shown)
        return page

    def __str__(self) -> str:
        return self._page().plain()

    def __repr__(self) -> str:
        return str(self)


class Shown(Printed):
    def to_html(self) -> str:
        """The report, as one offline page that needs no JavaScript."""
        from demur.report.pages import html_of

        return html_of(self.to_dict())

    def charts(self) -> dict[str, Any]:
        """The report's Altair charts, by name."""
        from demur.report.pages import charts_of

        return dict(charts_of(self.to_dict()))

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's leave each other alone."""
        page = html.escape(self.to_html())
        style = "width:100%;height:48rem;border:0"
        return f'<iframe sandbox title="demur report" style="{style}" srcdoc="{page}"></iframe>'


@dataclass(frozen=True, repr=False)
class View(Printed):
    """A result that has no type of its own."""

    document: dict[str, Any]
    page: "Page"

    def to_dict(self) -> dict[str, Any]:
        return self.document

    def _page(self) -> "Page":
        return self.page


def page_of(result: Printed) -> "Page":
    """What `str` prints, still to be laid out for a terminal's width and colours."""
    return result._page()


def write_page(result: Shown, path: PathLike | None) -> None:
    if path is not None:
        write_text(path, result.to_html())
