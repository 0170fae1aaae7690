"""The live monitor and the replay take the same step."""

import numpy as np
import pytest

import demur
from benchmarks.online.streams import planned
from demur.core.predictions import Categories
from demur.monitor import step
from demur.monitor.replay import played
from demur.monitor.state import MonitorState, Pace

RANDOM = np.random.default_rng(0)
# Sixty-fourths sum to exactly 1, so that the monitor's rescaling changes no digit.
PROBS = RANDOM.multinomial(64, RANDOM.dirichlet([0.5] * 2, 400)) / 64
LABELS = np.where(np.arange(400) < 250, PROBS.argmax(axis=1), RANDOM.integers(2, size=400))
GROUPS = Categories(RANDOM.integers(2, size=400), ("a", "b"))

pytestmark = pytest.mark.parametrize(
    "given",
    [
        {"query_rate": 0.4},
        {
            "query_rate": 0.4,
            "queries": "targeted",
            "per": ["class", "g"],
            "baseline_accuracy": 0.99,
        },
        {"query_rate": 0.4, "min_recall": 0.9, "per": "g"},
        {"query_rate": 0.4, "max_error": 0.05, "queries": "targeted"},
        {"method": "ocpq", "horizon": 100, "baseline_accuracy": 0.99, "max_error": 0.2},
    ],
    ids=str,
)


def test_a_live_monitor_with_prompt_labels_is_a_replay_round_for_round(tmp_path, given):
    run = played(*planned(PROBS, groups={"g": GROUPS}, **given), LABELS, 5)
    decided = run.decided
    with demur.Monitor.open(tmp_path / "live.db", classes=range(2), seed=5, **given) as monitor:
        for n, label in enumerate(LABELS):
            answer = monitor.decide(PROBS[n], id=n, by={"g": "ab"[GROUPS.codes[n]]})
            is_given = not decided.queried[n]
            assert answer.set == (tuple(np.flatnonzero(decided.sets[n])) if is_given else None)
            is_answered = is_given and not decided.abstain[n]
            assert answer.decision == (decided.choice[n] if is_answered else None)
            assert answer.abstain == (not is_answered)
            if answer.query:
                monitor.label(n, label)
            if answer.round % 100 == 0:
                status = monitor.status()
                found = status.coverage_low, status.coverage_high
                assert found == pytest.approx(run.bounds(answer.round))
        assert monitor.export()["demur_chance"].to_pylist()[-1] in (decided.chances[-1], 1)
    assert status.alarms == run.state.alarms.rounds != ()


def test_a_run_may_be_cut_anywhere_and_resumed_from_its_saved_state(given):
    plan, items = planned(PROBS, groups={"g": GROUPS}, seed=5, **given)

    def run(state, pace, first, stop):
        own = items.take(slice(first, stop))
        return step.decide(plan, state, pace, first, own, lambda n, _: int(LABELS[first + n]))

    start = MonitorState.start(plan), Pace()
    whole, first = run(*start, 0, 400), run(*start, 0, 133)
    saved = first.state.to_json()
    restored = MonitorState.from_json(saved, plan), Pace.from_json(first.pace.to_json())
    for state, pace in (first[1:], restored):
        rest = run(state, pace, 133, 400)
        for parts in zip(first.decided, rest.decided, whole.decided, strict=True):
            assert np.array_equal(np.concatenate(parts[:2]), parts[2])
        assert (rest.state.to_json(), rest.pace) == (whole.state.to_json(), whole.pace)
    assert first.state.to_json() == saved
