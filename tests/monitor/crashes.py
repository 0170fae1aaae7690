"""Kills, forks, a full disk and restarts, after which nothing that was acknowledged may be lost.

.ci/with-postgres python -m tests.monitor.crashes    runs all of them in full, on both stores

It is a script so that forking starts from a process with no threads. The tests run quick forms.
"""

import ctypes
import itertools
import json
import os
import random
import resource
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import traceback
import warnings
from contextlib import chdir, closing, nullcontext, suppress
from pathlib import Path

import numpy as np

from benchmarks.online.schemas import empty_schema
from demur import Monitor
from demur.monitor.stores.base import StorageError
from demur.monitor.stores.sqlite import SqliteStore

FORMAT_1 = Path(__file__).resolve().parents[1] / "fixtures" / "monitor-tracker-v1.db"


def opened(address):
    return Monitor.open(address, classes=range(3), query_rate=0.4, seed=9)


def one_round(monitor, number):
    generator = np.random.default_rng(number)
    answer = monitor.decide(generator.dirichlet([1, 1, 1]), id=number)
    if answer.query:
        monitor.label(number, generator.integers(3))
    return f"{number} {answer.round} {answer.set}\n"


def forked(work, fork=os.fork):
    if (child := fork()) == 0:
        try:
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    return child


def ending(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def refusal(call):
    try:
        call()
    except StorageError as error:
        return str(error)
    raise AssertionError("It was not refused.")


def rounded_status(monitor):
    """Sums are kept by day, so their last digits differ if a run passes midnight."""
    text = json.dumps(monitor.status().to_dict())
    return json.loads(text, parse_float=lambda digits: round(float(digits), 9))


def assert_as_unbroken(address, lines):
    """The answers, and the state, are those of a monitor that took the same rounds in peace."""
    lines = sorted(lines, key=lambda line: int(line.split()[1]))
    numbers = [int(line.split()[0]) for line in lines]
    with opened("unbroken.db") as unbroken, opened(address) as troubled:
        assert [one_round(unbroken, number) for number in numbers] == lines
        assert one_round(troubled, len(lines)) == one_round(unbroken, len(lines))
        assert rounded_status(troubled) == rounded_status(unbroken)
    assert_whole(address)


def assert_all_kept(address, lines):
    """Each round was given out once, has its label, and answers a retry as it did."""
    assert sorted(int(line.split()[1]) for line in lines) == list(range(1, len(lines) + 1))
    with opened(address) as monitor:
        status = monitor.status()
        assert (status.rounds, status.pending) == (len(lines), 0)
        assert status.queries == sum(line.endswith("None\n") for line in lines)
        assert [line for line in lines if one_round(monitor, int(line.split()[0])) != line] == []
    assert_whole(address)


def assert_whole(address):
    if "://" not in address:
        with closing(sqlite3.connect(address)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def acknowledged():
    """A line in the log is an acknowledgement."""
    return Path("log").read_text().splitlines(keepends=True)


def acknowledge(line):
    with Path("log").open("ab", buffering=0) as log:
        log.write(line.encode())


def await_more(count, children):
    goal = len(acknowledged()) + count
    while len(acknowledged()) < goal:
        assert all(os.waitpid(child, os.WNOHANG) == (0, 0) for child in children)
        time.sleep(0.001)


def kills(address, times):
    """Each child resumes after the last, and is killed at a random moment."""

    def resume():
        done = len(acknowledged())
        with opened(address) as monitor:
            assert monitor.status().rounds in (done, done + 1)
            for number in itertools.count(done):
                acknowledge(one_round(monitor, number))

    moments = random.Random(0)
    for kill in range(times):
        child = forked(resume)
        await_more(kill % 4 > 0, [child])
        time.sleep(moments.uniform(0, 0.008))
        os.kill(child, signal.SIGKILL)
        assert ending(child) == -signal.SIGKILL
    assert_as_unbroken(address, acknowledged())


def processes(address, rounds):
    """All four make the store at once, and each id is sent by two of them."""

    def work(worker):
        with opened(address) as monitor:
            for number in range(worker % 2, rounds, 2):
                acknowledge(one_round(monitor, number))

    children = [forked(lambda worker=worker: work(worker)) for worker in range(4)]
    assert list(map(ending, children)) == [0] * 4
    assert len(acknowledged()) == 2 * len(set(acknowledged())) == 2 * rounds
    assert_all_kept(address, set(acknowledged()))


def forks(address, times):
    """Children use the parent's monitor while its thread does, and after it has closed."""
    monitor, is_over = opened(address), threading.Event()
    gate, opener = os.pipe()

    def in_thread():
        for number in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count(10**6)):
            acknowledge(one_round(monitor, number))
            time.sleep(0.002)

    def in_child(first):
        acknowledge(one_round(monitor, first))
        os.read(gate, 1)
        acknowledge(one_round(monitor, first + 1))

    (thread := threading.Thread(target=in_thread)).start()
    # From Python 3.12, a fork beside a thread warns.
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        children = [forked(lambda first=2 * n: in_child(first)) for n in range(times)]
    is_over.set()
    thread.join()
    monitor.close()
    os.write(opener, bytes(times))
    assert list(map(ending, children)) == [0] * times
    assert_all_kept(address, acknowledged())


def unannounced_forks(address, rounds):
    """A fork in C runs no hook, and one inside a transaction cannot close it. The child refuses."""

    def in_child():
        assert "after the fork" in refusal(lambda: monitor.decide([1, 0, 0]))
        monitor.close()
        if "://" not in address:
            assert "after the fork" in refusal(lambda: opened(address))

    with opened(address) as monitor:
        for number in range(rounds):
            assert monitor.status().rounds == number
            assert ending(forked(in_child, ctypes.PyDLL(None).fork)) == 0
            with monitor._store.transaction():
                monitor._store.save_pace(monitor._store.head().pace)
                assert ending(forked(in_child)) == 0
            acknowledge(one_round(monitor, number))
            assert ending(forked(lambda: assert_all_kept(address, acknowledged()))) == 0
    assert_as_unbroken(address, acknowledged())


def full_disk(address, rounds):
    """A limit on the size of files makes writes fail as a full disk does."""
    lines, refusals = [], []
    with opened(address) as monitor:
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, resource.RLIM_INFINITY))
        while len(refusals) < 3:
            try:
                lines.append(one_round(monitor, len(lines)))
            except StorageError as error:
                refusals.append(str(error))
        resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert 0 < len(lines) < rounds
        lines += [one_round(monitor, number) for number in range(len(lines), rounds)]
    assert "free space" in refusals[0]
    acknowledge("".join(lines))
    assert_as_unbroken(address, lines)


def migration(address, stride):
    """Dies before a statement of the migration, and half way through writing its commit."""

    def opening_that_dies(at):
        read, statements = SqliteStore._read, itertools.count()

        def dying_read(store, query, values=()):
            if next(statements) == at:
                os.kill(os.getpid(), signal.SIGKILL)
            if at is None and query == "COMMIT":
                signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
                resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000))
            return read(store, query, values)

        SqliteStore._read = dying_read
        Monitor.open(address)

    def answers(path):
        with Monitor.open(path) as monitor:
            width = len(monitor.status().classes)
            probs = np.random.default_rng(0).dirichlet(np.ones(width), 20)
            return monitor.decide_many(probs, ids=range(10**6, 10**6 + 20)), monitor.queue()

    expected = answers(shutil.copyfile(FORMAT_1, "unbroken.db"))
    for at in itertools.chain([None], itertools.count(0, stride)):
        shutil.copyfile(FORMAT_1, address)
        if (status := ending(forked(lambda at=at: opening_that_dies(at)))) == 0:
            break
        assert status == -(signal.SIGXFSZ if at is None else signal.SIGKILL)
        assert answers(address) == expected
        assert_whole(address)
        acknowledge(f"{at}\n")
    assert len(acknowledged()) > 20 / stride


def under_three_replicas(address, troubles):
    """Each replica retries what was refused. A fourth then gets the same answers."""

    def replica(first):
        with monitor:
            for number in itertools.count(first, 3):
                if Path("over").exists():
                    return
                for _ in range(3000):
                    with suppress(StorageError):
                        acknowledge(one_round(monitor, number))
                        break
                    Path("refused").touch()
                    time.sleep(0.02)
                else:
                    raise AssertionError("The server did not come back.")

    monitor = opened(address)
    children = [forked(lambda first=first: replica(first)) for first in range(3)]
    try:
        for trouble in (*troubles, lambda: None):
            await_more(30, children)
            trouble()
    finally:
        Path("over").touch()
    assert list(map(ending, children)) == [0] * 3
    assert Path("refused").exists()
    assert_all_kept(address, acknowledged())


def restarts(address, times):
    """The server is stopped in good order, and then as if it had crashed, in turn."""

    def restart(mode):
        command = f"{os.environ['DEMUR_PG_CTL']} restart --silent --wait --mode {mode}"
        return lambda: subprocess.run(command.split(), check=True)

    under_three_replicas(address, [restart(("fast", "immediate")[n % 2]) for n in range(times)])


def full_server(address, times):
    """A limit on the size of files stops the server's log, and it crashes as on a full disk."""
    import psycopg

    def fill():
        query = "SELECT pid FROM pg_stat_activity WHERE application_name = 'demur'"
        with psycopg.connect(address) as db:
            (backend,) = db.execute(query).fetchone()
        process = Path(f"/proc/{backend}")

        def limit():
            os.setgid(process.stat().st_gid)
            os.setuid(process.stat().st_uid)
            resource.prlimit(backend, resource.RLIMIT_FSIZE, (0, 0))

        assert ending(forked(limit)) == 0
        while process.exists():
            time.sleep(0.01)

    assert "DEMUR_PG_CTL" in os.environ, "Only a throwaway server may be crashed."
    under_three_replicas(address, [fill] * times)


BOTH = {"kills": 200, "processes": 600, "forks": 20, "unannounced_forks": 5}
IN_FULL = {
    "sqlite": BOTH | {"full_disk": 300, "migration": 1},
    "postgresql": BOTH | {"restarts": 10, "full_server": 3},
}


def run(store, scenarios):
    for name, size in scenarios.items():
        place = nullcontext("live.db") if store == "sqlite" else empty_schema()
        with tempfile.TemporaryDirectory() as folder, chdir(folder), place as address:
            Path("log").touch()
            globals()[name](address, size)
            print(
                f"{store} {name} ({size}): passed, {len(set(acknowledged()))} checked", flush=True
            )


if __name__ == "__main__":
    for store, scenarios in (json.loads(sys.argv[1]) if sys.argv[1:] else IN_FULL).items():
        run(store, scenarios)
