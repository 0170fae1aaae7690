"""The templates of every page. Every value is escaped, and an undefined name is an error."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined

from demur import words


@cache
def templates(package: str) -> Environment:
    """Those in a package's templates folder."""
    environment = Environment(
        loader=PackageLoader(package),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": words.number,
        "percent": words.percent,
        "commas": "{:,}".format,
        "printable": words.printable,
    }
    return environment
