"""The JSON that the service accepts: one item or one label, or a list of them."""

from typing import Annotated, Any, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Discriminator, Field, Tag

from demur.core import limits

_Numbers = list[float] | dict[str, float] | float


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class Item(_Body):
    """One number for each class, as a list or by name; with two classes, the second's will do."""

    id: str | int | None = None
    probs: _Numbers | None = Field(None, validation_alias=AliasChoices("probs", "probabilities"))
    logits: _Numbers | None = None
    item: str | None = None
    by: dict[str, str | int | bool | None] | None = None


class Label(_Body):
    """The true class of the item that was decided under this id."""

    id: str | int
    label: str | int | bool


def _shape(body: Any) -> str:
    return "batch" if isinstance(body, list) else "single"


_Each = TypeVar("_Each")
_Batch = Annotated[list[_Each], Field(max_length=limits.BATCH_ITEMS), Tag("batch")]
OneOrBatch = Annotated[Annotated[_Each, Tag("single")] | _Batch[_Each], Discriminator(_shape)]
