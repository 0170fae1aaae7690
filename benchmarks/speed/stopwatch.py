"""What the scripts of each side share: how a job is chosen, timed and reported."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_inside: dict[str, float] = {}


@contextmanager
def timed() -> Iterator[None]:
    """Marks the calls themselves, apart from the imports and the loading before them."""
    start = time.process_time()
    yield
    _inside["calls"] = time.process_time() - start


def run(*jobs: Callable[..., dict[str, Any]]) -> None:
    """Runs the job that the command line names, and prints its answers as JSON."""
    name, *arguments = sys.argv[1:]
    answers = {job.__name__: job for job in jobs}[name](*arguments)
    print(json.dumps(answers | _inside, default=float))
