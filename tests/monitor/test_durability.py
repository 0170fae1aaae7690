import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import demur
from demur.monitor.stores import open_store
from demur.monitor.stores.base import Contents

ROOT = Path(__file__).parents[2]
BOTH = {"kills": 24, "processes": 60, "forks": 3, "unannounced_forks": 2}
QUICK = {"sqlite": BOTH | {"full_disk": 100, "migration": 5}, "postgresql": BOTH | {"restarts": 2}}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")
@pytest.mark.parametrize("store", QUICK)
def test_nothing_acknowledged_is_lost_or_repeated(monkeypatch, store):
    # Arrow's allocator starts a thread on import, and from Python 3.12 a fork then warns.
    monkeypatch.setenv("JE_ARROW_MALLOC_CONF", "background_thread:false")
    command = [sys.executable, "-m", "tests.monitor.crashes", json.dumps({store: QUICK[store]})]
    if store == "postgresql":
        if "DEMUR_PG_CTL" not in os.environ:
            pytest.skip("needs PostgreSQL's programs: run under .ci/with-postgres")
        pytest.importorskip("psycopg", reason="needs the postgres extra")
        # A server of its own, since other tests use theirs while this one restarts.
        command.insert(0, ROOT / ".ci" / "with-postgres")
    done = subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, timeout=600, check=False
    )
    assert (done.stderr, done.stdout.count("passed")) == ("", len(QUICK[store]))


def assert_still_shared(monitor, path):
    code = "import demur, sys\nwith demur.Monitor.open(sys.argv[1]) as m: print(m.status().rounds)"
    for rounds in (1, 2):
        monitor.decide(0.5)
        assert int(subprocess.check_output([sys.executable, "-c", code, path])) == rounds


def test_giving_an_open_state_to_another_call_keeps_its_locks(tmp_path):
    path = tmp_path / "live.db"
    with demur.Monitor.open(path, classes=["a", "b"]) as monitor:
        for call in (demur.load, demur.audit, demur.fit, demur.replay):
            with pytest.raises(demur.DemurError, match=r"is a database|nothing to audit"):
                call(path)
        with pytest.raises(demur.DemurError, match="not a policy"):
            demur.Monitor.open(tmp_path / "other.db", policy=path)
        assert_still_shared(monitor, path)


def test_losing_the_race_to_make_a_file_keeps_the_winners_locks(tmp_path):
    path, winners = tmp_path / "live.db", []

    def overtaken():
        winners.append(demur.Monitor.open(path, classes=["a", "b"]))
        return Contents("", "", "", {})

    loser = open_store(path, overtaken, None)
    with winners[0] as winner:
        assert_still_shared(winner, path)
    loser.close()
