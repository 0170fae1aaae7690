"""The service's CPU time for a decision, beside that of the same decision in Python."""

import json
import re
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from typing import Any

from benchmarks.speed.stopwatch import run

_CLASSES = ("no", "yes")


def served(decisions: str, clients: str) -> dict[str, Any]:
    """A service that decides nothing is run too, so that starting and stopping cancel."""
    idle, busy = (_cost(count, int(clients)) for count in (int(clients), int(decisions)))
    return {"calls": busy - idle, "rounds": int(decisions)}


def _cost(decisions: int, clients: int) -> float:
    def client(number: int) -> None:
        connection = HTTPConnection("127.0.0.1", port)
        for item in range(number, decisions, clients):
            body = json.dumps({"id": item, "probs": item / decisions})
            connection.request("POST", "/v1/decisions", body, {"Content-Type": "application/json"})
            if json.load(connection.getresponse())["id"] != str(item):
                raise RuntimeError(f"Item {item} got another's answer.")

    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    with tempfile.TemporaryDirectory() as folder:
        flags = [f"{folder}/live.db", "--port=0", *(f"--classes={name}" for name in _CLASSES)]
        command = [sys.executable, "-m", "demur", "serve", *flags]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as service:
            try:
                assert service.stderr is not None
                port = int(re.findall(r":(\d+)/", service.stderr.readline())[0])
                with ThreadPoolExecutor(clients) as pool:
                    list(pool.map(client, range(clients)))
            finally:
                service.terminate()
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def direct(decisions: str) -> dict[str, Any]:
    from demur import Monitor

    count = int(decisions)
    with tempfile.TemporaryDirectory() as folder:
        with Monitor.open(f"{folder}/live.db", classes=_CLASSES) as monitor:
            start = time.process_time()
            rounds = max(monitor.decide(item / count, id=item).round for item in range(count))
        return {"calls": time.process_time() - start, "rounds": rounds}


if __name__ == "__main__":
    run(served, direct)
