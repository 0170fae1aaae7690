"""What results that have a page share: the file, the notebook view and the charts."""

import html
from abc import ABC, abstractmethod
from typing import Any

from demur.tables.files import PathLike
from demur.tables.write import write_text


class Shown(ABC):
    @abstractmethod
    def to_dict(self) -> dict[str, Any]: ...

    def to_html(self) -> str:
        """The report, as one offline page that needs no JavaScript."""
        from demur.report import pages

        document = self.to_dict()
        by_format = {
            "audit": pages.audit_html,
            "policy": pages.policy_html,
            "replay": pages.replay_html,
        }
        return by_format[document["format"].partition("/")[0].removeprefix("demur.")](document)

    def charts(self) -> dict[str, Any]:
        """The report's Altair charts, by name."""
        from demur.report.charts import charts_of

        return dict(charts_of(self.to_dict()))

    def _repr_html_(self) -> str:
        """In a frame, so that the page's styles and the notebook's leave each other alone."""
        page = html.escape(self.to_html())
        style = "width:100%;height:48rem;border:0"
        return f'<iframe sandbox title="demur report" style="{style}" srcdoc="{page}"></iframe>'


def write_page(result: Shown, path: PathLike | None) -> None:
    if path is not None:
        write_text(path, result.to_html())
