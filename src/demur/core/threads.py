"""A second thread, for work that NumPy and Arrow do without the interpreter's lock."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures
from contextvars import copy_context
from functools import cache, partial
from itertools import chain, islice
from typing import TypeVar

import numpy as np

Item = TypeVar("Item")
Result = TypeVar("Result")

# A fixed number, so that the memory needed is the same on any machine.
WORKERS = 2


def mapped(
    work: Callable[[Item], Result], items: Iterable[Item], *, workers: int = WORKERS
) -> Iterator[Result]:
    """`map`, with a few items in hand at once. The items are drawn in the caller's thread.

    One worker takes them strictly in order, and none is plain `map`.
    """
    remaining = iter(items)
    # Python starts no more threads once its main one has ended.
    first = list(islice(remaining, 2)) if workers and threading.main_thread().is_alive() else []
    if len(first) < 2:
        yield from map(work, chain(first, remaining))
        return

    def begun(item: Item) -> Callable[[], Result]:
        try:
            return pool.submit(copy_context().run, work, item).result
        except RuntimeError:
            return partial(work, item)

    keep_scratch_memory()
    with futures.ThreadPoolExecutor(workers) as pool:
        pending = deque(begun(first.pop(0)) for _ in range(2))
        for item in remaining:
            pending.append(begun(item))
            yield pending.popleft()()
        while pending:
            yield pending.popleft()()


@cache
def keep_scratch_memory() -> None:
    """glibc hands freed memory back to the system, to be faulted in again by the next array,
    until it has seen a block this large freed (see M_MMAP_THRESHOLD in mallopt(3))."""
    np.empty(2**24, dtype=np.uint8)
