"""Reading a large body without stalling the other requests.

FastAPI parses and checks a body on the event loop. A thread alone would not help, since the parser
keeps the GIL. Here it lets go after each object, and a body is first counted, so that no object is
too large.
"""

import json
from collections.abc import Awaitable, Callable
from functools import cache
from typing import Any, get_type_hints

import numpy as np
from fastapi import HTTPException, Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError

from demur.core import limits
from demur.service.lane import Lane
from demur.service.refusals import problems

LARGE_BYTES = 2**16
# More than any valid batch has; and more values than an item has beside its numbers.
_MOST_BRACKETS = 10 * limits.BATCH_ITEMS
_SPARE_VALUES = limits.ITEM_GROUPS + 50
_UNCOUNTED = bytes(set(range(128)) - set(b'",[{}'))


class LargeBodies:
    """Reads them for a monitor of so many classes, one at a time, which bounds the memory."""

    def __init__(self, classes: int) -> None:
        self._classes, self._lane = classes, Lane()

    async def read(self, body: bytes, endpoint: Callable[..., Any]) -> Any:
        return await self._lane.run(_checked, body, endpoint, self._classes)


class LargeBodyRoute(APIRoute):
    """A route whose `body`, if it is large, is read by the app's `state.bodies`."""

    def get_route_handler(self) -> Callable[[Request], Any]:
        handler: Callable[[Request], Awaitable[Response]] = super().get_route_handler()

        async def handle(request: Request) -> Response:
            return await handler(_Request(request.scope, request.receive))

        return handle


class _Request(Request):
    async def json(self) -> Any:
        if len(body := await self.body()) < LARGE_BYTES:
            return await super().json()
        return await self.app.state.bodies.read(body, self.scope["endpoint"])


def _checked(body: bytes, endpoint: Callable[..., Any], classes: int) -> Any:
    """The body as the endpoint's models, which FastAPI then has no need to check again."""
    text = body.decode(json.detect_encoding(body), "surrogatepass")
    if _is_overfull(text, classes):
        raise HTTPException(
            422,
            f"The body has too many values. Send at most {limits.BATCH_ITEMS:,} items, each with "
            f"one number for each of the {classes:,} classes.",
        )
    try:
        return _adapter(endpoint).validate_python(json.loads(text, object_hook=lambda own: own))
    except ValidationError as error:
        found = error.errors(include_url=False, include_input=False)
        detail = problems([{**each, "loc": ("body", *each["loc"])} for each in found])
    raise HTTPException(422, detail)


@cache
def _adapter(endpoint: Callable[..., Any]) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(endpoint, include_extras=True)["body"])


def _is_overfull(text: str, classes: int) -> bool:
    """Whether it has more brackets, or commas between objects' ends, than any valid body can."""
    unescaped = text.encode("ascii", "ignore").replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _UNCOUNTED), np.uint8)
    is_quote = marks == ord('"')
    marks = marks[~(np.logical_xor.accumulate(is_quote) | is_quote)]
    if np.count_nonzero(marks != ord(",")) > _MOST_BRACKETS:
        return True
    ends = np.flatnonzero(marks == ord("}"))
    return bool(np.diff(ends, prepend=0, append=len(marks)).max() > classes + _SPARE_VALUES)
