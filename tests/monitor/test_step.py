"""The live monitor and the replay take the same step."""

import numpy as np
import pytest

import demur
from demur.monitor import step
from demur.monitor.learners.base import sets_at
from demur.monitor.replay import checkpoints
from demur.monitor.settings import LIVE_METHODS, parse_settings

RANDOM = np.random.default_rng(0)
# Sixty-fourths sum to exactly 1, so that the monitor's rescaling changes no digit.
PROBS = RANDOM.multinomial(64, RANDOM.dirichlet([0.5] * 3, 900)) / 64
LABELS = np.where(np.arange(900) < 600, PROBS.argmax(axis=1), RANDOM.integers(3, size=900))
SCORES, ERRORS = step.outcomes(PROBS, LABELS)

pytestmark = pytest.mark.parametrize(
    "given", [{"query_rate": 0.4}, {"method": "ocpq", "horizon": 100, "baseline_accuracy": 0.99}]
)


def with_prompt_labels(given, rounds, state=None):
    settings = parse_settings(LIVE_METHODS, **given)
    state = state or step.start(settings.learner, settings.baseline)
    scores, errors = SCORES[rounds], ERRORS[rounds]
    return step.decide(settings.learner, state, 5, rounds, lambda n: (scores[n], errors[n]))


def test_a_live_monitor_with_prompt_labels_is_a_replay_round_for_round(tmp_path, given):
    run = with_prompt_labels(given, range(900))
    sets = [tuple(np.flatnonzero(row)) for row in sets_at(PROBS, run.thresholds)]
    replay = demur.replay(probs=PROBS, label=LABELS, seed=5, **given)
    points, covered = {point.round: point for point in checkpoints(replay)}, []
    with demur.Monitor.open(tmp_path / "live.db", classes=range(3), seed=5, **given) as monitor:
        for n, label in enumerate(LABELS):
            answer = monitor.decide(PROBS[n], id=n)
            assert answer.set == (None if run.queried[n] else sets[n])
            if answer.query:
                monitor.label(n, label)
            else:
                covered.append(label in answer.set)
            if point := points.get(answer.round):
                status = monitor.status()
                found = np.mean(covered), status.coverage_low, status.coverage_high
                assert found == pytest.approx(point[1:4])
    assert list(status.alarms) == list(run.state.alarms) == replay.alarms != []


def test_a_run_may_be_cut_anywhere_and_resumed_from_its_saved_state(given):
    whole, first = with_prompt_labels(given, range(900)), with_prompt_labels(given, range(333))
    saved, learner = first.state.to_json(), parse_settings(LIVE_METHODS, **given).learner
    for state in (first.state, step.MonitorState.from_json(saved, learner)):
        rest = with_prompt_labels(given, range(333, 900), state)
        assert [*first.thresholds, *rest.thresholds] == whole.thresholds.tolist()
        assert rest.state.to_json() == whole.state.to_json()
    assert first.state.to_json() == saved
