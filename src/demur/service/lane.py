"""Slow work, kept from holding up the other requests."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

from starlette.concurrency import run_in_threadpool

_Result = TypeVar("_Result")


class Lane:
    """Runs calls off the event loop, one at a time. Those that wait take no thread."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()

    async def run(self, work: Callable[..., _Result], *arguments: object) -> _Result:
        async with self._turn:
            return await run_in_threadpool(work, *arguments)
