import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

import demur

shared = pytest.importorskip("demur.service.shared", reason="needs the serve extra")


def test_waiting_requests_share_a_call_and_a_bad_one_is_refused_alone():
    calls = []

    def decide(items):
        calls.append(items)
        if "bad" in items:
            raise demur.DemurError("bad")
        return [item.upper() for item in items]

    async def together(*requests):
        decided = shared.SharedDecisions(decide)
        return await asyncio.gather(*map(decided, requests), return_exceptions=True)

    def run(*requests):
        # The browser's tests keep an event loop running on this thread.
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(asyncio.run, together(*requests)).result()

    assert run(["a"], ["b", "c"], []) == [["A"], ["B", "C"], []]
    assert calls == [["a", "b", "c"]]
    first, refused, last = run(["a"], ["b", "bad"], ["c"])
    assert (first, type(refused), last) == (["A"], demur.DemurError, ["C"])
