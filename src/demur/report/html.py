"""Pages that are one offline file. Every value is escaped, and an undefined name is an error."""

from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from demur import words


def render(template: str, **values: Any) -> str:
    environment = Environment(
        loader=PackageLoader("demur.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": words.number,
        "percent": words.percent,
        "commas": "{:,}".format,
    }
    return environment.get_template(template).render(values)
