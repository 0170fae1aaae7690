"""Requests that wait together are decided together, so that they share one commit."""

import asyncio
from collections.abc import Callable, Sequence
from itertools import islice

from starlette.concurrency import run_in_threadpool

from demur.core.errors import DemurError
from demur.monitor.answers import Answer
from demur.monitor.stores.base import StorageError
from demur.service.bodies import Item

# A larger request repays a commit of its own, and must not hold the small ones up.
_MOST_SHARED = 16
_Outcome = list[Answer] | Exception


class SharedDecisions:
    """Gives `decide` all the small requests that came while it was busy."""

    def __init__(self, decide: Callable[[Sequence[Item]], list[Answer]]) -> None:
        self._decide = decide
        self._waiting: list[tuple[Sequence[Item], asyncio.Future[_Outcome]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def __call__(self, items: Sequence[Item]) -> list[Answer]:
        if len(items) > _MOST_SHARED:
            return await run_in_threadpool(self._decide, items)
        self._waiting.append((items, turn := asyncio.get_running_loop().create_future()))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._drain())
        outcome: _Outcome = await turn
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def _drain(self) -> None:
        while self._waiting:
            taken, self._waiting = self._waiting, []
            outcomes = await run_in_threadpool(self._outcomes, [items for items, _ in taken])
            for (_, turn), outcome in zip(taken, outcomes, strict=True):
                if not turn.done():
                    turn.set_result(outcome)

    def _outcomes(self, requests: Sequence[Sequence[Item]]) -> list[_Outcome]:
        try:
            answers = iter(self._decide([item for items in requests for item in items]))
        except Exception as error:
            is_input = isinstance(error, DemurError) and not isinstance(error, StorageError)
            if len(requests) == 1 or not is_input:
                return [error] * len(requests)
            # Nothing was recorded, and one request's fault must not refuse the others.
            return [outcome for items in requests for outcome in self._outcomes([items])]
        return [list(islice(answers, len(items))) for items in requests]
