"""Only a verdict ends with 1 or 3, and no output replaces a monitor's state."""

import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

import demur

ROWS = "y,p\n1,0.9\n0,0.2\n1,0.6\n0,0.7\n"


class Panic(BaseException):
    pass


@pytest.mark.parametrize("place", ["demur.api.audit.evaluate", "demur.cli.audit.present"])
@pytest.mark.parametrize(
    "error",
    [KeyError("x"), MemoryError(), EOFError(), Panic("\x1b[2J"), *map(SystemExit, [1, 3, "gone"])],
    ids=repr,
)
def test_an_unexpected_error_has_its_own_status(cli, write, place, error):
    with mock.patch(place, side_effect=error):
        ran = cli("audit", write(ROWS))
    assert ran.status == 4
    assert "Traceback" in ran.err
    assert type(error).__name__ in ran.err
    assert ran.err.splitlines()[-1].startswith("error: demur ")
    assert "\x1b" not in ran.err


def test_ctrl_c_is_no_verdict(cli, write, request):
    # A shell starts background jobs with this signal ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupt(*_):
        signal.raise_signal(signal.SIGINT)

    with mock.patch("demur.api.audit.evaluate", interrupt):
        ran = cli("audit", write(ROWS))
    assert (ran.status, ran.out) == (130, "")
    assert "Traceback" not in ran.err


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize(
    ("redirection", "status"), [(">&-", 0), ("2>&-", 0), (">/dev/full", 2), ("2>/dev/full", 4)]
)
def test_a_stream_that_takes_nothing_is_no_verdict(write, redirection, status):
    command = ["sh", "-c", f'"$0" -m demur audit "$1" {redirection}', sys.executable, write(ROWS)]
    assert subprocess.run(command, capture_output=True, check=False).returncode == status


@pytest.fixture
def state(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    write(ROWS)
    with demur.Monitor.open("live.db", classes=[0, 1]) as monitor:
        monitor.decide(0.9)
    Path("link.csv").symlink_to("live.db")
    return Path("live.db")


@pytest.mark.parametrize("name", ["live.db", "live.db-wal", "live.db-shm", "link.csv"])
@pytest.mark.parametrize(
    "command",
    [
        "audit rows.csv --json",
        "audit rows.csv --html",
        "fit rows.csv --out",
        "fit rows.csv --out p.json --json",
        "tally rows.csv --out",
        "replay rows.csv --json",
        "show live.db --json",
        "demo --json",
    ],
)
def test_no_flag_overwrites_a_monitors_state(cli, state, command, name):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    ran = cli(*command.split(), name)
    assert ran.status == 2
    assert "would destroy it" in ran.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("name", ["live.db", "live.db-wal", "live.db-shm"])
def test_no_call_overwrites_an_open_monitors_state(state, name):
    policy = demur.fit("rows.csv")
    with demur.Monitor.open(state) as monitor:
        monitor.decide(0.8)
        for save in (
            policy.save,
            demur.tally("rows.csv").save,
            lambda path: demur.audit("rows.csv", json=path),
            lambda _: policy.apply("rows.csv", out="link.csv"),
        ):
            with pytest.raises(demur.DemurError, match="monitor's state"):
                save(name)
        monitor.decide(0.7)
    with demur.Monitor.open(state) as monitor:
        assert monitor.status().rounds == 3


def test_other_files_are_still_replaced(cli, write):
    write("old", "a")
    assert cli("audit", write(ROWS), "--json", write("old", "a-wal")).status == 0
