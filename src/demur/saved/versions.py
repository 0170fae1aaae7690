"""What all of demur's saved formats share: a version, and strict checking."""

from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from demur.core.errors import DemurError
from demur.words import printable, quoted

Model = TypeVar("Model", bound=BaseModel)


class Strict(BaseModel):
    """Pydantic would otherwise drop unknown keys and let infinities through."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def damaged(title: str, cause: str, remedy: str) -> DemurError:
    return DemurError(f"{title} is cut off or damaged ({printable(cause)}). {remedy}")


def check_format(document: Any, expected: str, title: str) -> None:
    """`expected` is a name and the newest version known, such as "demur.tally/1"."""
    name, _, newest = expected.partition("/")
    found = document.get("format") if isinstance(document, dict) else None
    found_name, _, version = str(found).partition("/")
    if found_name != name or not (version.isascii() and version.isdigit() and len(version) < 9):
        what = f"a {quoted(found)} file" if found else "not a file that demur wrote"
        raise DemurError(f"{title} is {what}, but a {name.removeprefix('demur.')} is needed here.")
    if int(version) > int(newest):
        raise DemurError(
            f"{title} has the format {quoted(found)}, from a newer demur. This one reads up to "
            f"{expected}. Upgrade demur to open it."
        )


def validated(model: type[Model], document: Any, title: str, remedy: str) -> Model:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise damaged(title, f"{place}: {first['msg']}".lstrip(": "), remedy) from None
