"""State files of each format go on as they would have."""

import json
import shutil
from pathlib import Path

import pytest

import demur
from tests.monitor.continued import continued

FIXTURES = Path(__file__).parents[1] / "fixtures"
pytestmark = pytest.mark.filterwarnings("ignore:This monitor is from format 1")


@pytest.fixture
def copied(tmp_path):
    return lambda name: shutil.copy(FIXTURES / f"monitor-{name}.db", tmp_path / "live.db")


@pytest.mark.parametrize(
    ("name", "version"),
    [("tracker", 1), ("ocpq", 1), ("per-class", 1), ("max-error", 1), ("recall", 2)],
)
def test_a_stored_monitor_gives_the_answers_that_it_would_have_given(copied, name, version):
    expected = json.loads(Path(__file__).with_name(f"answers-v{version}.json").read_text())[name]
    assert continued(copied(f"{name}-v{version}")) == expected


def test_format_1_only_measures_its_policys_promise_until_it_is_rolled_over(copied):
    path = copied("per-class-v1")
    with pytest.warns(demur.DemurWarning, match="only measures"), demur.Monitor.open(path) as old:
        before = old.status()
    assert [(p.label, p.target, p.adapts) for p in before.promises] == [
        ("safe", 0.96, False),
        ("unsafe", 0.96, False),
        (None, 0.9, True),
    ]
    with demur.Monitor.open(path, roll_over=True) as monitor:
        after = monitor.status()
    assert [(p.label, p.target, p.adapts) for p in after.promises] == [
        ("safe", 0.96, True),
        ("unsafe", 0.96, True),
    ]
    kept = ("rounds", "pending", "queued", "coverage_high")
    assert [getattr(after, name) for name in kept] == [getattr(before, name) for name in kept]


def test_what_format_1_never_stored_is_missing_in_its_export(cli, copied, tmp_path):
    path = copied("tracker-v1")
    before = Path(path).read_bytes()
    assert cli("export", path, "--out", tmp_path / "rounds.csv").status == 0
    assert "nothing to audit" in cli("audit", path).err
    assert Path(path).read_bytes() == before
    with demur.Monitor.open(path) as monitor:
        rounds = monitor.export().to_pandas()
    assert (len(rounds), rounds.time.isna().all(), rounds.demur_choice.isna().all()) == (60, 1, 1)
    assert (rounds.demur_probability.notna() == rounds.demur_query).all()


def test_a_file_of_format_1_that_is_refused_is_not_migrated(copied):
    path = Path(copied("tracker-v1"))
    before = path.read_bytes()
    with pytest.raises(demur.DemurError, match="another --coverage"):
        demur.Monitor.open(path, coverage=0.123)
    assert path.read_bytes() == before
