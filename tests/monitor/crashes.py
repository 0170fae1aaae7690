"""Run as a script, so that forking starts from a process with no threads."""

import os
import random
import resource
import signal
import sqlite3
import sys
import time
from pathlib import Path

import numpy as np

from demur import DemurError, Monitor

FOLDER = Path()


def opened(name):
    return Monitor.open(FOLDER / name, classes=range(3), query_rate=0.4, seed=9)


def one_round(monitor, number):
    generator = np.random.default_rng(number)
    answer = monitor.decide(generator.dirichlet([1, 1, 1]), id=number)
    if answer.query:
        monitor.label(number, generator.integers(3))
    return f"{number} {answer.round} {answer.set}\n"


def forked(work):
    if (child := os.fork()) == 0:
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    return child


def assert_whole(name):
    assert sqlite3.connect(FOLDER / name).execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def kills():
    """A line in the log is an acknowledgement. Each child resumes after the last."""
    log = FOLDER / "log"
    log.touch()

    def resume():
        done = len(log.read_text().splitlines())
        with opened("killed.db") as monitor, log.open("ab", buffering=0) as acknowledged:
            if monitor.status().rounds not in (done, done + 1):
                return
            for number in range(done, 10**6):
                acknowledged.write(one_round(monitor, number).encode())

    moments = random.Random(0)
    for kill in range(200):
        size, child = log.stat().st_size, forked(resume)
        while kill % 4 and log.stat().st_size == size:
            assert os.waitpid(child, os.WNOHANG) == (0, 0)
            time.sleep(0.001)
        time.sleep(moments.uniform(0, 0.008))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
    lines = log.read_text().splitlines(keepends=True)
    with opened("unbroken.db") as unbroken, opened("killed.db") as killed:
        assert [one_round(unbroken, number) for number in range(len(lines))] == lines
        assert one_round(killed, len(lines)) == one_round(unbroken, len(lines))
        assert killed.status() == unbroken.status()
    assert len(lines) > 150
    assert_whole("killed.db")


def processes():
    """All four make the file at once, and each id is sent by two of them."""

    def work(worker):
        with opened("shared.db") as monitor:
            lines = [one_round(monitor, number) for number in range(worker % 2, 600, 2)]
        (FOLDER / f"worker{worker}").write_text("".join(lines))

    children = [forked(lambda worker=worker: work(worker)) for worker in range(4)]
    assert [os.waitpid(child, 0)[1] for child in children] == [0] * 4
    answers = {line for n in range(4) for line in (FOLDER / f"worker{n}").read_text().splitlines()}
    assert sorted(int(line.split()[1]) for line in answers) == list(range(1, 601))
    with opened("shared.db") as monitor:
        status = monitor.status()
    assert (status.rounds, status.pending) == (600, 0)
    assert status.queries == sum(line.endswith("None") for line in answers)


def full_disk():
    """A limit on the size of files makes writes fail as a full disk does."""
    lines, refusals = [], []
    with opened("full.db") as monitor:
        resource.setrlimit(resource.RLIMIT_FSIZE, (600_000, resource.RLIM_INFINITY))
        while len(refusals) < 3:
            try:
                lines.append(one_round(monitor, len(lines)))
            except DemurError as error:
                refusals.append(str(error))
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        lines += [one_round(monitor, number) for number in range(len(lines), 100)]
    assert "free space" in refusals[0]
    with opened("unbroken.db") as unbroken:
        assert [one_round(unbroken, number) for number in range(100)] == lines
    assert_whole("full.db")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
    print("passed")
