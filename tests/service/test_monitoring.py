"""Corrections, leases, periods and the labelled series, through the app alone."""

import re
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from starlette.testclient import TestClient

import demur
from demur.service import metrics
from demur.service.api import create_app

ROOT = Path(__file__).parents[2]
ODD_GROUP = 'a"} 1\nback\\slash'
_TEXT = r'(?:[^"\\\n]|\\["\\n])*'


@pytest.fixture
def monitor(tmp_path):
    settings = {"classes": ["safe", "unsafe"], "query_rate": 0.5, "seed": 1, "by": "site"}
    with demur.Monitor.open(tmp_path / "live.db", min_recall=0.9, **settings) as opened:
        sites = [{"site": ("north", "north", ODD_GROUP)[n % 3]} for n in range(90)]
        opened.decide_many([0.8] * 90, ids=range(90), by=sites)
        yield opened


@pytest.fixture
def client(monitor):
    with TestClient(create_app(monitor, None), base_url="http://localhost") as opened:
        yield opened


def label_all(client, label):
    labels = [{"id": each["id"], "label": label} for each in client.get("/v1/queue").json()]
    assert client.post("/v1/labels", json=labels).json() == {"labelled": len(labels)}
    return labels


def series(text):
    """Each sample by its name and labels. Any line that breaks the text format fails."""
    found = {}
    for line in text.removesuffix("\n").split("\n"):
        if not line.startswith("#"):
            name, pairs, value = re.fullmatch(
                rf'(\w+)(?:\{{((?:\w+="{_TEXT}",?)+)\}})? (\S+)', line
            ).groups()
            values = [
                v.encode().decode("unicode_escape")
                for v in re.findall(f'="({_TEXT})"', pairs or "")
            ]
            assert (name, *values) not in found
            found[name, *values] = float(value)
    return found


def test_a_label_is_corrected_by_its_own_route_and_may_be_none(client):
    def accuracy():
        return client.get("/v1/status").json()["estimates"]["accuracy"]["value"]

    wrong = [each | {"label": None} for each in label_all(client, "unsafe")]
    before = accuracy()
    assert client.post("/v1/labels", json=wrong[0]).status_code == 409
    assert client.post("/v1/corrections", json={"id": "x", "label": "safe"}).status_code == 404
    assert client.post("/v1/corrections", json=wrong).json() == {"corrected": len(wrong)}
    assert accuracy() < 0.3 < 0.9 < before
    assert client.post("/v1/labels", json=wrong[0] | {"label": "none of these"}).is_success


def test_reviewers_lease_different_items(client):
    def lease(reviewer, **more):
        return client.post("/v1/leases", json={"reviewer": reviewer, **more})

    queue = client.get("/v1/queue").json()
    assert [lease("a").json(), lease("b", limit=2).json()] == [queue[:1], queue[1:3]]
    assert lease("a", after=queue[0]["round"]).json() == queue[3:4]
    for bad in (lease(""), lease("a", seconds=0), lease("a", after=10**30)):
        assert bad.status_code == 422


def test_the_status_takes_a_span_and_a_grouping(client, monitor):
    asked = {"since": 31, "until": "2999-01-01T00:00+01:00", "by": "month"}
    status = client.get("/v1/status", params=asked).json()
    assert (status, status["estimates"]["rounds"]) == (monitor.status(**asked).to_dict(), 60)
    assert "since is a round" in client.get("/v1/status?since=soon").json()["detail"]


def test_series_are_labelled_by_period_and_group(client, monitor, monkeypatch):
    label_all(client, "unsafe")
    status, found = monitor.status(), series(client.get("/metrics").text)
    own = status.estimates.groups["site"][ODD_GROUP]
    assert found["demur_period_rounds", "7d", "site", ODD_GROUP] == 30
    assert found["demur_estimate_low", "recall", "all", "site", ODD_GROUP] == own.recall.low
    (recall,) = (each for each in status.promises if each.figure == "recall")
    (target,) = (key for key in found if key[:3] == ("demur_promise_target", "recall", "all"))
    assert found[target] == recall.target == 0.9

    class InTenDays(datetime):
        now = staticmethod(lambda _: datetime.now(UTC) + timedelta(10))

    monkeypatch.setattr(metrics, "datetime", InTenDays)
    later = series(client.get("/metrics").text)
    assert [later["demur_period_rounds", p, "", ""] for p in ("30d", "7d", "1d")] == [90, 0, 0]


def test_series_are_capped_and_keep_busy_groups_and_failing_promises(monitor, monkeypatch):
    monkeypatch.setattr(metrics, "MOST_GROUPS", 1)
    monkeypatch.setattr(metrics, "MOST_PROMISES", 2)
    status = monitor.status()
    groups = [{"a": "x,y", "b": "z"}, {"a": "x", "b": "y,z"}]
    failing = [replace(status.promises[0], verdict="fails", groups=each) for each in groups]
    found = series(metrics.exposition(replace(status, promises=[status.promises[0], *failing])))
    assert {key[3] for key in found if key[0] == "demur_period_rounds"} == {"", "north"}
    assert [value for key, value in found.items() if key[0] == "demur_promise_fails"] == [1, 1]
    assert [found["demur_left_out", "all", kind] for kind in ("groups", "promises")] == [1, 1]


@pytest.mark.parametrize("page", ["examples/alerts.yml", "docs/operating.md"])
def test_the_rules_and_the_manual_name_real_series(client, page):
    label_all(client, "unsafe")
    named = set(re.findall(r"\bdemur_[a-z_]*[a-z]\b", (ROOT / page).read_text()))
    assert named
    assert named - {key[0] for key in series(client.get("/metrics").text)} == set()
