"""Reading a saved result back into the frozen dataclasses that it was written from."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache
from typing import Any, TypeVar

from pydantic import ConfigDict, NonNegativeInt, TypeAdapter
from pydantic_core import core_schema

from demur.core.estimate import Estimate
from demur.core.tally import Rows
from demur.saved.versions import Rational, Strict, refusing_invalid

Result = TypeVar("Result")


class _SavedEstimate(Strict):
    value: float | None
    low: float | None = None
    high: float | None = None
    exact: Rational | None = None
    reason: str | None = None
    infinite: bool = False
    numerator: float | None = None
    denominator: float | None = None
    grid_error: float | None = None

    def restored(self) -> Estimate:
        fields = dict(self)
        if self.exact is not None:
            fields["exact"] = Fraction(self.exact)
            for name in ("numerator", "denominator"):
                fields[name] = None if fields[name] is None else as_written(fields[name])
        return Estimate(**fields)


class _SavedRows(Strict):
    read: NonNegativeInt
    used: NonNegativeInt
    left_out: dict[str, NonNegativeInt]
    labelled: NonNegativeInt | None = None

    def restored(self) -> Rows:
        return Rows(self.used, self.left_out, labelled=self.labelled)


def restored(kind: type[Result], document: Any, title: str) -> Result:
    """The dataclass whose fields are the document's keys. `title` names the file in an error."""
    with refusing_invalid(title, "Copy it again, or make it again.", skip=1):
        result: Result = _adapter(list[kind]).validate_python([document])[0]  # type: ignore[valid-type]
    return result


def as_written(value: float) -> Fraction:
    """A fraction that was saved as a float: 1/3 and 0.15 both come back as they were given."""
    short = Fraction(value).limit_denominator(10**6)
    return short if float(short) == value else Fraction(str(value))


def read_through(kind: type, saved: type[Strict], convert: Callable[[Any], Any]) -> None:
    """Has pydantic read a type from its `saved` form, where that is not simply its fields.

    The hook is set here because the layers that define such types do not import pydantic.
    """

    def schema(_: Any, handler: Any) -> Any:
        return core_schema.no_info_after_validator_function(convert, handler.generate_schema(saved))

    kind.__get_pydantic_core_schema__ = staticmethod(schema)  # type: ignore[attr-defined]


@cache
def _adapter(kinds: Any) -> TypeAdapter[Any]:
    # An adapter takes settings for a list of dataclasses, but not for one alone.
    return TypeAdapter(kinds, config=ConfigDict(extra="forbid", allow_inf_nan=False))


read_through(Estimate, _SavedEstimate, _SavedEstimate.restored)
read_through(Rows, _SavedRows, _SavedRows.restored)
