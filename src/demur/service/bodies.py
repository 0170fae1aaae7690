"""The JSON that the service accepts: one item or one label, a list of them, or a lease.

Checking stops at a body's first fault. Listing a million would take far longer than parsing them.
"""

from typing import Annotated, Any, TypeVar

from pydantic import (
    AliasChoices,
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    GetPydanticSchema,
    Tag,
    model_validator,
)

from demur.core import limits

_MOST_KEYS = 20
_Each = TypeVar("_Each")
_Name = Annotated[str, Field(max_length=limits.ITEM_CHARACTERS)]
# Not every supported pydantic takes Field(fail_fast=True) for a dict, though its core does.
_FAIL_FAST = GetPydanticSchema(lambda kind, schema_of: {**schema_of(kind), "fail_fast": True})
_Numbers = Annotated[list[float], _FAIL_FAST] | Annotated[dict[_Name, float], _FAIL_FAST] | float
_Groups = Annotated[dict[str, str | int | bool | None], _FAIL_FAST]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _has_few_keys(cls, body: Any) -> Any:
        """Refuses a mass of unknown keys in one complaint, as a model has no `fail_fast`."""
        if isinstance(body, dict) and len(body) > _MOST_KEYS:
            raise ValueError(f"{len(body):,} keys came. Send only {', '.join(cls.model_fields)}.")
        return body


class Item(_Body):
    """One number for each class, as a list or by name; with two classes, the second's will do.

    A service with a head takes what that reads instead: `text`, `image` (Base64) or `feature`.
    """

    id: str | int | None = None
    probs: _Numbers | None = Field(None, validation_alias=AliasChoices("probs", "probabilities"))
    logits: _Numbers | None = None
    text: str | None = None
    image: str | None = None
    feature: Annotated[list[float], _FAIL_FAST] | None = None
    item: str | None = None
    by: _Groups | None = None


class Label(_Body):
    """The true class of the item that was decided under this id, or null for none of them."""

    id: str | int
    label: _Name | int | bool | None


class Lease(_Body):
    """A reviewer's request for items. It ends their earlier leases, so repeating it renews them."""

    reviewer: str
    limit: int = Field(1, ge=1, le=1000)
    after: int = Field(0, ge=0)
    seconds: float = Field(600, gt=0)


def _shape(body: Any) -> str:
    return "batch" if isinstance(body, list) else "single"


_Batch = Annotated[list[_Each], _FAIL_FAST, Field(max_length=limits.BATCH_ITEMS), Tag("batch")]
OneOrBatch = Annotated[Annotated[_Each, Tag("single")] | _Batch[_Each], Discriminator(_shape)]
