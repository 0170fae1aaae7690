"""The `Store` contract on both databases, then what is peculiar to each."""

import os
import re
import shutil
import socket
import sqlite3
import subprocess
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest

from demur import DemurError
from demur.monitor.stores import open_store
from demur.monitor.stores.base import LAST_ROUND, Contents, Head, StorageError, StoredRound

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "monitor-tracker-v1.db"
FIRST = Contents("setup", "state", "pace", {(3, "all"): np.array([0.1, 2.0])})
ODD_TEXTS = ["a\0b", "a\0c", "a", "\x010", "\0", "\x01\0\x011", "'; --?%s%b", "A", "a ", "NULL"]


def upgrade(setup, state, issued, totals):
    return Contents(setup, state, repr((issued, totals)), FIRST.sums)


def made(number, **fields):
    plain = StoredRound(number, f"r{number}", b"\0f", b"\x80", None, 0.0, 0.1, None, None, 0, 0)
    return plain._replace(**{"sets_so_far": number, "members_so_far": 2 * number} | fields)


def numbers(rounds):
    return [each.round for each in rounds]


def add(store, *rounds):
    with store.transaction():
        store.add(rounds)


def everything(store):
    with store.transaction(writes=False):
        sums = {key: vector.tolist() for key, vector in store.sums(0, 10**6).items()}
        return store.head(), store.setups(), store.state(), sums, store.rounds(0, LAST_ROUND, 10**6)


@pytest.fixture
def opened():
    def open_(address, first_contents=lambda: FIRST, upgrade=upgrade):
        return stack.enter_context(closing(open_store(address, first_contents, upgrade)))

    with ExitStack() as stack:
        yield open_


@pytest.fixture
def store(opened, address):
    return opened(address)


def test_what_is_written_is_read_back_exactly_by_another(store, opened, address):
    assert everything(store)[0][1:] == ("pace", 0, 0, 0, 0)
    later = {"time": 1.8e9 + 1 / 3, "version": 2, "output": b"\0\xff", "is_logit": False}
    later |= {"groups": '{"g": "é"}', "choice": 1, "abstain": True, "probability": 5e-324}
    rounds = [made(1), made(2**40, label=-1, threshold=-np.inf, **later)]
    with store.transaction():
        versions = [store.head().version]
        for change in (store.save_pace, store.save_state, store.add_setup):
            change("second")
            versions.append(store.head().version)
        store.add(rounds)
        store.add_sums({(3, "all"): np.array([0.2, -1.0]), (4, "all"): np.array([1 / 3])})
        store.add([]), store.add_sums({}), store.set_labels({})
    assert versions[0] == versions[1] < versions[2] < versions[3]
    other = opened(address, lambda: pytest.fail("It exists."))
    assert (store.is_new, other.is_new) == (True, False)
    assert everything(other) == (
        Head(versions[3], "second", 2**40, 2**40, 2**41, later["time"]),
        ["setup", "second"],
        "second",
        {(3, "all"): [0.1 + 0.2, 1.0], (4, "all"): [1 / 3]},
        rounds,
    )
    with other.transaction(writes=False):
        assert (other.totals(0), other.totals(7)) == ((0, 0, 0), (1, 1, 2))
        assert (list(other.sums(4, 4)), other.find([])) == ([(4, "all")], {})
        assert (other.rounds(1, LAST_ROUND, 9), other.rounds(0, 1, 9)) == (rounds[1:], rounds[:1])


def test_any_text_stays_as_it_came(store):
    longest = "".join(map(chr, np.random.default_rng(0).integers(0x10000, 0x10FFFF, 1000)))
    texts = [*ODD_TEXTS, longest]
    rounds = [made(n, id=text, item=text, reason="query") for n, text in enumerate(texts, 1)]
    with store.transaction():
        store.add(rounds)
        store.add_sums({(9, text): np.ones(1) for text in texts})
    with store.transaction():
        assert store.find([*texts, *map(str, range(600))]) == {each.id: each for each in rounds}
        assert [store.find([text])[text] for text in texts] == rounds
        assert {name for _, name in store.sums(9, 9)} == set(texts)
        assert [store.lease(text, 0, 1, 600)[0] for text in texts] == rounds


def test_a_failed_transaction_leaves_nothing(store):
    add(store, made(1))
    before = everything(store)

    def fail():
        with store.transaction():
            store.save_state("lost")
            store.add([made(2)])
            assert store.head().rounds == 2
            raise OSError("the caller's own")

    with pytest.raises(OSError, match="the caller's own"):
        fail()
    with pytest.raises(StorageError):
        add(store, made(2), made(3, id="r1"))
    assert everything(store) == before
    store.close()
    with pytest.raises(StorageError, match="is closed"):
        everything(store)


def test_a_refused_first_contents_makes_nothing(opened, address):
    with pytest.raises(ZeroDivisionError):
        opened(address, lambda: 1 / 0)
    with pytest.raises(StorageError, match="There is no monitor"):
        opened(address, None)
    assert not isinstance(address, Path) or not address.exists()


def test_writers_take_turns_and_one_of_them_makes_the_store(opened, address):
    together = threading.Barrier(4)

    def work(_):
        together.wait()
        store = opened(address)
        for _ in range(15):
            with store.transaction():
                store.add([made(store.head().rounds + 1)])
        return store.is_new

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(work, range(4))) == 1
    assert numbers(everything(opened(address))[-1]) == list(range(1, 61))


def test_a_reader_sees_one_moment_and_cannot_write(store, opened, address):
    reader = opened(address, None)
    with reader.transaction(writes=False):
        assert reader.head().rounds == 0
        add(store, made(1))
        assert reader.find(["r1"]) == {}
    assert everything(reader) == everything(store)
    with pytest.raises(StorageError, match="only to be read"):
        add(reader, made(2))


def test_two_reviewers_never_hold_the_same_round(store):
    def lease(reviewer, after=0, limit=2, seconds=600):
        with store.transaction():
            return numbers(store.lease(reviewer, after, limit, seconds))

    add(store, made(1), *(made(n, reason="query") for n in range(2, 7)))
    assert [lease("a"), lease("b"), lease("a"), lease("c")] == [[2, 3], [4, 5], [2, 3], [6]]
    assert lease("d") == []
    with store.transaction():
        store.set_labels({2: 0, 4: -1})
        assert (numbers(store.queue(3, 9)), store.queue_length()) == ([5, 6], 3)
    assert lease("a", after=3) == []
    assert [lease("d", seconds=0), lease("e"), lease("d")] == [[3], [3], []]


def test_pruning_keeps_the_queue_and_by_default_the_labels(store):
    add(store, made(1), made(2, reason="policy"), made(3, reason="query", label=0))
    add(store, made(4, label=-1), made(5))
    for labelled, gone, left in ((False, 1, [2, 3, 4, 5]), (True, 2, [2, 5])):
        with store.transaction():
            assert store.prune(4, labelled=labelled) == gone
        assert numbers(everything(store)[-1]) == left


@pytest.fixture
def old(tmp_path):
    return Path(shutil.copyfile(FORMAT_1, tmp_path / "old ?#%41.db"))


def test_format_1_is_migrated_once_and_its_old_users_then_fail(opened, old):
    with closing(sqlite3.connect(old, isolation_level=None)) as release:
        tables = ("settings", "knowledge", "head", "issued", "rounds")
        held = {name: release.execute(f"SELECT * FROM {name}").fetchall() for name in tables}
        store, last = opened(old), held["rounds"][-1]
        head, setups, state, _, rounds = everything(store)
        assert (setups, state) == ([held["settings"][0][0]], held["knowledge"][0][0])
        assert head.pace == repr((dict(held["issued"]), (last[0], last[9], last[10])))
        assert (rounds, store.is_new) == ([StoredRound(*row) for row in held["rounds"]], False)
        for name in tables:
            with pytest.raises(sqlite3.OperationalError, match="no such table"):
                release.execute(f"SELECT * FROM {name}")
        assert release.execute("PRAGMA user_version").fetchone() == (2,)
    add(store, new := made(last[0] + 1, time=5.0, groups="{}", probability=0.5))
    assert everything(opened(old, upgrade=None))[-1] == [*rounds, new]


def test_a_refused_migration_changes_nothing(opened, old):
    with pytest.raises(ZeroDivisionError):
        opened(old, upgrade=lambda *_: 1 / 0)
    assert old.read_bytes() == FORMAT_1.read_bytes()


def files(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir() if file.name[-4:] != "-shm"}


READER = """
import os, sys
from demur.monitor.stores import open_store
from demur.monitor.stores.base import Contents
for path in sys.argv[1:]:
    assert os.access(path, os.W_OK) == ("writable" in path)
    store = open_store(path, None, lambda setup, state, *_: Contents(setup, state, "", {}))
    with store.transaction(writes=False):
        print(store.head().rounds, len(store.rounds(0, 10**6, 10**6)))
    store.close()
"""


def without_privilege(*command):
    """The command, bound by files' permissions even if root runs it."""
    if os.name != "posix" or (os.geteuid() == 0 and not shutil.which("setpriv")):
        pytest.skip("needs POSIX permissions, and under root the program setpriv")
    lessened = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
    return [*lessened * (os.geteuid() == 0), *command]


def test_every_kind_of_backup_is_read_and_left_as_it_was(opened, old, tmp_path):
    live, expected, backups = tmp_path / "live.db", [], []
    add(opened(live), made(1), made(2))
    with closing(sqlite3.connect(old)) as db:
        in_old = "{} {}".format(*db.execute("SELECT MAX(round), COUNT(*) FROM rounds").fetchone())
    for modes in ("writable", "locked-folder", "locked-file"):
        for kind in ("backup", "vacuum", "with-log", "with-log-and-index", "format-1"):
            (folder := tmp_path / f"{modes}-{kind}").mkdir()
            backups.append(copy := folder / "live.db")
            expected.append(in_old if kind == "format-1" else "2 2")
            if kind.startswith("with-log"):
                # Another process copies them, or this one would lose its locks.
                ends = ["", "-wal", *["-shm"] * kind.endswith("index")]
                subprocess.run(["cp", *(f"{live}{end}" for end in ends), folder], check=True)
            elif kind == "format-1":
                shutil.copyfile(old, copy)
            else:
                with closing(sqlite3.connect(live)) as db, closing(sqlite3.connect(copy)) as to:
                    db.backup(to) if kind == "backup" else db.execute("VACUUM INTO ?", [str(copy)])
            for file in folder.iterdir():
                file.chmod(0o600 if modes == "writable" else 0o400)
            folder.chmod(0o500 if modes == "locked-folder" else 0o700)
    before = [files(copy.parent) for copy in backups]
    command = without_privilege(sys.executable, "-c", READER, *backups)
    assert subprocess.check_output(command, text=True).splitlines() == expected
    assert [files(copy.parent) for copy in backups] == before


def test_a_file_that_changes_while_it_is_read_without_locks_is_refused(opened, old, monkeypatch):
    opened(old).close()
    monkeypatch.setattr(os, "access", lambda *_: False)
    reader = opened(old, None)
    os.utime(old, (0, 0))
    with pytest.raises(StorageError, match="changed while it was read"):
        everything(reader)


@pytest.mark.parametrize(
    "address",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgres://127.0.0.1:{port}/db?password=hunter2",
        "postgresql://me:a@hunter2@127.0.0.1:{port}/db",
        "postgresql://127.0.0.1:{port}/hunter2@127.0.0.1/db",
        "postgresql://me:hunter2%zz@127.0.0.1:{port}/db",
        "postgresql://127.0.0.1:{port}/db?password=a&hunter2",
        "postgresql+psycopg://me:hunter2@127.0.0.1:{port}/db",
        Path("postgresql://me:hunter2@127.0.0.1/db"),
    ],
)
def test_no_error_shows_a_password(opened, address):
    pytest.importorskip("psycopg", reason="needs the postgres extra")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        if isinstance(address, str):
            address = address.format(port=deaf.getsockname()[1])
        with pytest.raises(DemurError, match="postgresql://") as caught:
            opened(address)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def cut_off(store, postgres):
    postgres.execute("SELECT pg_terminate_backend(%s, 60000)", [store._db._db.info.backend_pid])


def test_a_lost_connection_is_replaced_and_a_lost_commit_says_to_retry(
    opened, postgres, postgres_address
):
    def lose(last_step):
        with store.transaction():
            store.add([made(store.head().rounds + 1)])
            cut_off(store, postgres)
            last_step()

    store = opened(postgres_address)
    cut_off(store, postgres)
    add(store, made(1))
    with pytest.raises(StorageError, match="nothing was recorded"):
        lose(store.state)
    with pytest.raises(StorageError, match=r"may or may not.*Retry with the same id"):
        lose(lambda: None)
    assert numbers(everything(store)[-1]) == [1]


def test_a_writer_that_freezes_loses_the_lock_and_its_change(opened, postgres_address):
    frozen, other = opened(postgres_address), opened(postgres_address)

    def freeze():
        with frozen.transaction():
            assert frozen._row("SHOW idle_in_transaction_session_timeout") == ("30s",)
            frozen.add([made(1)])
            frozen._row("SELECT set_config('idle_in_transaction_session_timeout', '50ms', true)")
            add(other, made(2))

    with pytest.raises(StorageError, match="Retry with the same id"):
        freeze()
    assert numbers(everything(frozen)[-1]) == [2]


def test_a_writer_is_durable_and_current_whatever_the_servers_defaults(opened, postgres_address):
    lax = "%20-csynchronous_commit%3Doff%20-cdefault_transaction_isolation%3Dserializable"
    store = opened(postgres_address + lax)
    with store.transaction():
        assert store._row("SHOW synchronous_commit") == ("on",)
        assert store._row("SHOW transaction_isolation") == ("read committed",)


def test_a_missing_schema_and_a_newer_format_are_refused(opened, postgres, postgres_address):
    with pytest.raises(DemurError, match="No schema"):
        opened(f"{postgres_address}_absent")
    opened(postgres_address)
    schema = re.search(r"test_\w+$", postgres_address)[0]
    postgres.execute(f"UPDATE {schema}.demur_head SET format = 'demur.monitor/3'")
    with pytest.raises(DemurError, match="newer demur"):
        opened(postgres_address)
