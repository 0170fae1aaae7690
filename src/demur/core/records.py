"""Results as JSON: a dataclass's fields are its keys."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any


class Record:
    """A dataclass that gives its fields as JSON."""

    def to_dict(self) -> dict[str, Any]:
        return _fields_of(self)


def as_json(value: Any) -> Any:
    """The value as plain dicts and lists."""
    if hasattr(value, "to_dict"):
        return value.to_dict()
    if is_dataclass(value):
        return _fields_of(value)
    if isinstance(value, Mapping):
        return {key: as_json(item) for key, item in value.items()}
    return [as_json(item) for item in value] if isinstance(value, list | tuple) else value


def _fields_of(record: Any) -> dict[str, Any]:
    """An optional field that is None is left out. A required one is kept, as null."""
    found = ((field, getattr(record, field.name)) for field in fields(record))
    return {f.name: as_json(v) for f, v in found if v is not None or f.default is not None}
