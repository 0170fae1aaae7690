import os
import subprocess
import sys
from pathlib import Path

import pytest

import demur
from demur.monitor.stores.sqlite import SqliteStore


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")
@pytest.mark.parametrize("scenario", ["kills", "processes", "full_disk"])
def test_nothing_acknowledged_is_lost_or_repeated(tmp_path, monkeypatch, scenario):
    # Arrow's allocator starts a thread on import, and from Python 3.12 a fork then warns.
    monkeypatch.setenv("JE_ARROW_MALLOC_CONF", "background_thread:false")
    command = [sys.executable, Path(__file__).with_name("crashes.py"), scenario]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False
    )
    assert (done.stderr, done.stdout) == ("", "passed\n")


def assert_still_shared(monitor, path):
    code = "import demur, sys\nwith demur.Monitor.open(sys.argv[1]) as m: print(m.status().rounds)"
    for rounds in (1, 2):
        monitor.decide(0.5)
        assert int(subprocess.check_output([sys.executable, "-c", code, path])) == rounds


def test_giving_an_open_state_to_another_call_keeps_its_locks(tmp_path):
    path = tmp_path / "live.db"
    with demur.Monitor.open(path, classes=["a", "b"]) as monitor:
        for call in (demur.load, demur.audit, demur.fit, demur.replay):
            with pytest.raises(demur.DemurError, match="is a database"):
                call(path)
        with pytest.raises(demur.DemurError, match="not a policy"):
            demur.Monitor.open(tmp_path / "other.db", policy=path)
        assert_still_shared(monitor, path)


def test_losing_the_race_to_make_a_file_keeps_the_winners_locks(tmp_path):
    path, winners = tmp_path / "live.db", []

    def overtaken():
        winners.append(demur.Monitor.open(path, classes=["a", "b"]))
        return "", ""

    loser = SqliteStore(path, overtaken)
    with winners[0] as winner:
        assert_still_shared(winner, path)
    loser.close()
