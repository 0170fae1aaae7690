"""Rounds a second in a replay; and durable decisions a second, with their latency, in each store.

DEMUR_FSYNC=on .ci/with-postgres python -m benchmarks.online.speed [SECONDS]

Without a server in DEMUR_POSTGRES, only SQLite is measured.
"""

import http.client
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from statistics import median
from typing import Any

import numpy as np

import demur
from benchmarks.checkpoints import RESULTS, print_table
from benchmarks.online.schemas import empty_schema

CLASSES, BATCH, HISTORY = 10, 1000, 100_000
RANDOM = np.random.default_rng(0)
PROBS = RANDOM.dirichlet(np.full(CLASSES, 0.1), 10**6)
LABELS = (PROBS.cumsum(axis=1)[:, :-1] < RANDOM.random((len(PROBS), 1))).sum(axis=1)
# A client's two calls: to decide under an id, which says whether it was queried; and to label.
Client = tuple[Callable[[str, list[float]], bool], Callable[[str, int], object]]


def seconds(work: Callable[..., object], *arguments: Any, **keywords: Any) -> float:
    start = time.perf_counter()
    work(*arguments, **keywords)
    return time.perf_counter() - start


def replays() -> Iterator[list[str]]:
    for method, rate in (("tracker", None), ("tracker", 0.05), ("ocpq", None)):
        settings = {"probs": PROBS, "label": LABELS, "method": method, "query_rate": rate}
        took = median(seconds(demur.replay, **settings) for _ in range(3))
        yield [method, f"{rate or 0.01:.0%}", f"{len(PROBS) / took:,.0f}"]


def under_load(clients: Sequence[Client], duration: float) -> list[str]:
    """Each client sends one item at a time and labels its queries. Only decisions are counted."""

    def work(place: int) -> list[float]:
        (decide, label), times = clients[place], []
        for row in range(place, len(PROBS), len(clients)):
            name, probs, before = uuid.uuid4().hex, PROBS[row].tolist(), time.perf_counter()
            is_query = decide(name, probs)
            times.append(time.perf_counter() - before)
            if is_query:
                label(name, int(LABELS[row]))
            if before > start + duration:
                break
        return times

    start = time.perf_counter()
    with ThreadPoolExecutor(len(clients)) as pool:
        times = np.concatenate(list(pool.map(work, range(len(clients)))))
    rate = len(times) / (time.perf_counter() - start)
    return [f"{rate:,.0f}", *(f"{1000 * t:.1f}" for t in np.quantile(times, [0.5, 0.99]))]


def in_python(monitor: demur.Monitor) -> Client:
    return lambda name, probs: monitor.decide(probs, id=name).query, monitor.label


@contextmanager
def over_http(host: str) -> Iterator[Client]:
    def post(route: str, **body: object) -> Any:
        link.request("POST", route, json.dumps(body).encode(), {"Content-Type": "application/json"})
        reply = link.getresponse()
        if reply.status != 200:
            raise RuntimeError(reply.read())
        return json.load(reply)

    with closing(http.client.HTTPConnection(host)) as link:
        yield (
            lambda name, probs: post("/v1/decisions", id=name, probs=probs)["query"],
            lambda name, label: post("/v1/labels", id=name, label=label),
        )


@contextmanager
def replica(address: str) -> Iterator[str]:
    command = [sys.executable, "-m", "demur", "serve", address, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.findall(r"http://([^/]+)", process.stderr.readline())[0]
        finally:
            process.terminate()


def filled(monitor: demur.Monitor, rounds: int) -> float:
    """Decides and labels a history, and gives the median batch's decisions a second."""
    times = []
    for first in range(0, rounds, BATCH):
        ids = [uuid.uuid4().hex for _ in range(BATCH)]
        times.append(seconds(monitor.decide_many, PROBS[first : first + BATCH], ids=ids))
        waiting = monitor.queue(BATCH)
        monitor.label_many([e.id for e in waiting], [LABELS[e.round - 1] for e in waiting])
    return BATCH / median(times)


def in_store(store: str, address: str, duration: float, history: int) -> Iterator[list[object]]:
    with demur.Monitor.open(address, classes=range(CLASSES)) as monitor:
        yield [
            store,
            f"Python, batches of {BATCH:,}",
            1,
            f"{filled(monitor, history):,.0f}",
            "",
            "",
        ]
        for count in (1, 32):
            yield [store, "Python", count, *under_load([in_python(monitor)] * count, duration)]
    with ExitStack() as replicas:
        hosts = []
        for count, wanted in ((1, 1), (32, 1), (32, 3)):
            hosts += [replicas.enter_context(replica(address)) for _ in range(wanted - len(hosts))]
            with ExitStack() as links:
                clients = [links.enter_context(over_http(hosts[n % wanted])) for n in range(count)]
                through = "HTTP" if wanted == 1 else f"HTTP, {wanted} replicas"
                yield [store, through, count, *under_load(clients, duration)]


def in_stores(duration: float, history: int = HISTORY) -> Iterator[list[object]]:
    # The system's temporary folder may be in memory.
    RESULTS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=RESULTS) as folder:
        yield from in_store("SQLite", f"{folder}/live.db", duration, history)
    if "DEMUR_POSTGRES" in os.environ:
        with empty_schema() as address:
            yield from in_store("PostgreSQL", address, duration, history)


def main(duration: float = 10) -> None:
    header = ["Store", "Through", "Clients", "Decisions a second", "Median (ms)", "p99 (ms)"]
    print_table(header, list(in_stores(duration)))
    print_table(["Replay of 1e6 rounds", "Queried", "Rounds a second"], list(replays()))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
