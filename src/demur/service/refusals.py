"""Errors as replies. A rejected value is never echoed: it may be huge, or not valid JSON."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError

from demur.monitor.answers import ConflictError, UnknownIdError
from demur.monitor.stores.base import StorageError

_STATUSES: dict[type, int] = {ConflictError: 409, UnknownIdError: 404, StorageError: 503}


async def refusal(_: Request, error: Exception) -> Response:
    """An error as a JSON reply with the status of its kind."""
    detail = problems(error.errors()) if isinstance(error, RequestValidationError) else str(error)
    status = _STATUSES.get(type(error), 422)
    return Response(json.dumps({"detail": detail}), status, media_type="application/json")


def problems(errors: Sequence[Mapping[str, Any]]) -> str:
    """The first few of pydantic's complaints about a request, each as its place and its message."""
    return "; ".join(dict.fromkeys(map(_problem, errors[:5])))


def _problem(error: Mapping[str, Any]) -> str:
    if error["type"] == "json_invalid":
        return f"The body is not JSON: {error['ctx']['error']}"
    place = ".".join(str(part)[:60] for part in error["loc"] if part not in ("single", "batch"))
    return f"{place.replace('constrained-', '')}: {error['msg'].removeprefix('Value error, ')}"
