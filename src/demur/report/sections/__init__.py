"""What each kind of result has to say, as blocks.

Each subject is a module or a package here, with an `outline`. To add a section, write a function
that yields blocks, and decorate it with `outline.section`. Every module in a subject's package is
found by itself.
"""

import pkgutil
from collections.abc import Callable, Iterable
from importlib import import_module
from typing import Any, Generic, TypeVar

from demur.core.about import About
from demur.report.blocks import Block, Place, Report, Section

_Result = TypeVar("_Result")
_Builder = Callable[[_Result], Iterable[Block]]


class Outline(Generic[_Result]):
    """The sections of one kind of report. It decorates the function that gives the report's
    title and subtitle."""

    def __init__(self, titles: Callable[[_Result], tuple[str, str]]) -> None:
        self._titles = titles
        self.is_printed_whole: Callable[[_Result], bool] = lambda _: False
        self._sections: list[tuple[int, str, Place, _Builder[_Result]]] = []

    def section(
        self, order: int, title: str = "", place: Place = "detail"
    ) -> Callable[[_Builder[_Result]], _Builder[_Result]]:
        """Adds a section. In each `place` the lowest `order` comes first. One with no blocks is
        left out."""

        def add(build: _Builder[_Result]) -> _Builder[_Result]:
            self._sections.append((order, title, place, build))
            return build

        return add

    def report(self, result: _Result) -> Report:
        ordered = sorted(self._sections, key=lambda entry: entry[:2])
        sections = (Section(title, list(build(result)), at) for _, title, at, build in ordered)
        filled = [section for section in sections if section.blocks]
        return Report(*self._titles(result), filled, is_printed_whole=self.is_printed_whole(result))


def report_on(subject: str, result: object) -> Report:
    """The result's report, by the outline in the module that `subject` names."""
    module = import_module(f"{__name__}.{subject}")
    for found in pkgutil.iter_modules(getattr(module, "__path__", ())):
        import_module(f"{module.__name__}.{found.name}")
    outline: Outline[Any] = module.outline
    about: About = getattr(result, "about", None) or About()
    return outline.report(result).headed(about.title, about.notes, about.files)
