"""What all of demur's saved formats share: a version, and strict checking."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from demur.core.errors import DemurError
from demur.words import printable, quoted

Model = TypeVar("Model", bound=BaseModel)
# Digits only: `Fraction` would spend minutes expanding 1e999999999.
Rational = Annotated[str, Field(pattern=r"^-?\d+(/[1-9]\d*)?$", max_length=9000)]


class Strict(BaseModel):
    """A model that refuses unknown keys and infinities, which pydantic would let through."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """Gives an older pickle the defaults of the fields that came later."""
        fields = type(self).model_fields.items()
        later = {
            n: f.get_default(call_default_factory=True) for n, f in fields if not f.is_required()
        }
        super().__setstate__(state | {"__dict__": later | state["__dict__"]})


def damaged(title: str, cause: str, remedy: str) -> DemurError:
    return DemurError(f"{title} is cut off or damaged ({printable(cause)}). {remedy}")


def check_format(document: Any, expected: str, title: str) -> None:
    """Refuses another kind of file, or a newer version than `expected`, such as "demur.tally/1"."""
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
    with refusing_invalid(title, remedy):
        return model.model_validate(document)


@contextmanager
def refusing_invalid(title: str, remedy: str, *, skip: int = 0) -> Iterator[None]:
    """Turns pydantic's first complaint into an error, less the first `skip` steps of its place."""
    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][skip:]))
        raise damaged(title, f"{place}: {first['msg']}".lstrip(": "), remedy) from None
