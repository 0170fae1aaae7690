"""Pickles of the first release still answer as they did, and new ones name nothing private."""

import copy
import json
import pickle
import pickletools
from pathlib import Path

import numpy as np
import pytest

import demur
from tests.helpers import assert_close, calibrated, leaves

FOLDER = Path(__file__).parents[1] / "fixtures" / "pickles-v1"
SCORES = np.array([0.02, 0.2, 0.45, 0.55, 0.7, 0.97])
NEW = {"p": SCORES, "g": [*"ababab"], "age": [20, 30, 40, 50, 60, 70]}
NEW |= {"c_0": SCORES, "c_1": (1 - SCORES) * 0.8, "c_2": (1 - SCORES) * 0.2}


class FirstColumn:
    """A fitted classifier that needs no scikit-learn, whose version a pickle would depend on."""

    classes_ = np.array([0, 1])

    def predict_proba(self, X):
        return np.stack([1 - X[:, 0], X[:, 0]], axis=1)


def answers(held):
    """What the fixtures' JSON files record."""
    if not isinstance(held, demur.Policy):
        X = SCORES[:, None]
        found = held.predict(X), held.predict_proba(X), held.predict_abstain(X)
        return [part.tolist() for part in found]
    found = held.apply(NEW, seed=1)
    return {
        "probability": found.probability.tolist(),
        "decision": found.decision.tolist(),
        "sets": found.sets and [list(members) for members in found.sets],
        "overall": held.report["overall"]["after"]["accuracy"],
        "trace": held.trace,
    }


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.pickle")), ids=lambda path: path.stem)
def test_a_released_pickle_answers_as_it_did(path):
    if path.stem == "classifier":
        pytest.importorskip("sklearn")
    held, recorded = (
        pickle.loads(path.read_bytes()),
        json.loads((FOLDER / "answers.json").read_text()),
    )
    for same in (held, pickle.loads(pickle.dumps(held))):
        assert_close(leaves(answers(same)), leaves(recorded[path.stem]), 1e-12)
    assert "Calibrator" in str(getattr(held, "policy_", held))


def test_a_new_pickle_names_only_the_public_class():
    policy = demur.fit(calibrated(300), calibrator="isotonic", coverage=0.8, trace=True)
    texts = [text for _, text, _ in pickletools.genops(pickle.dumps(policy)) if type(text) is str]
    assert texts[:-1] == ["demur", "Policy"]
    assert json.loads(texts[-1])["policy"]["format"] == "demur.policy/1"
    for same in (copy.copy(policy), copy.deepcopy(policy)):
        assert (type(same), same, same.trace) == (demur.Policy, policy, policy.trace)
