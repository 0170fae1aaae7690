"""--baseline with a column for each class."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax

import demur
from tests.helpers import batches_of

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

SIZE, CLASSES = 300, ["ox", "cat", "dog"]
RANDOM = np.random.default_rng(0)
LABEL = RANDOM.integers(0, 3, SIZE)
NEW, OLD = (skill * np.eye(3)[LABEL] + RANDOM.normal(size=(SIZE, 3)) for skill in (2, 1))
NAMES = np.array(CLASSES)[LABEL]


def frame(new, old):
    """The baseline's columns are in another order, and fit the candidate's pattern too."""
    ours, theirs = (pd.DataFrame(each, columns=CLASSES) for each in (new, old))
    return ours.add_prefix("p_").join(theirs.iloc[:, ::-1].add_prefix("p_old_")).assign(y=NAMES)


def figures(logits):
    probs = softmax(logits, axis=1)
    return {
        "brier": ((probs - np.eye(3)[LABEL]) ** 2).sum(axis=1).mean(),
        "log_loss": -np.log(probs[np.arange(SIZE), LABEL]).mean(),
        "accuracy": (probs.argmax(axis=1) == LABEL).mean(),
    }


PROBS = frame(softmax(NEW, axis=1), softmax(OLD, axis=1))
PATTERNS = {"probs": "p_*", "baseline": "p_old_*"}


@pytest.mark.parametrize(
    "given",
    [
        {"data": PROBS, **PATTERNS},
        {"data": frame(NEW, OLD), "logits": "p_*", "baseline": "p_old_*"},
        {"label": NAMES, "logits": NEW, "baseline": OLD, "classes": CLASSES},
        {"data": {"y": NAMES, "a": NEW.tolist(), "b": OLD.tolist()}}
        | {"logits": "a", "baseline": "b", "classes": CLASSES},
    ],
    ids=["probabilities", "logits", "matrices", "lists"],
)
def test_the_differences_are_those_of_each_class_by_name(given):
    with batches_of(128):
        found = demur.audit(**given).baseline.overall
    expected = {name: value - figures(OLD)[name] for name, value in figures(NEW).items()}
    assert {name: figure.value for name, figure in found.items()} == pytest.approx(expected)


def test_one_class_is_compared_as_its_two_columns_are():
    found = demur.audit(PROBS, positive="cat", **PATTERNS).baseline.overall
    expected = demur.audit(label=NAMES == "cat", score=PROBS.p_cat, baseline=PROBS.p_old_cat)
    for name, figure in expected.baseline.overall.items():
        assert (found[name].value, found[name].low) == pytest.approx((figure.value, figure.low))


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (PROBS.rename(columns={"p_old_ox": "p_old_yak"}), PATTERNS, "Give both the same ones"),
        (
            PROBS.iloc[:, [0, 1, 2, 5, 6]],
            PATTERNS | {"baseline": "p_old_ox"},
            "one column for each class",
        ),
        (
            frame(NEW, softmax(OLD, axis=1)),
            {"logits": "p_*", "baseline": "p_old_*"},
            "adds up to 1",
        ),
        (frame(softmax(NEW, axis=1), OLD), PATTERNS, "is not a probability"),
    ],
)
def test_a_baseline_unlike_the_candidate_is_refused(rows, options, message):
    with pytest.raises(demur.DemurError, match=message):
        demur.audit(rows, **options)


def test_log_odds_do_not_beat_their_own_probabilities():
    logit = 2 * NEW[:, 0] - 2
    options = {"label": LABEL == 0, "logit": logit, "require": "baseline.brier<0"}
    found = demur.audit(baseline=expit(logit), **options)
    assert (found.requirements[0].verdict, "--score" in found.notes[0]) == ("undecided", True)
    for other in (2 * OLD[:, 0] - 1, np.zeros(SIZE)):
        assert demur.audit(baseline=other, **options).requirements[0].verdict == "holds"


def test_a_baseline_whose_classes_are_in_another_order_is_not_beaten():
    random = np.random.default_rng(0)
    probs = random.dirichlet(np.full(4, 0.3), 2000)
    label = (probs.cumsum(axis=1) < random.random((2000, 1))).sum(axis=1)
    shifted = np.roll(probs, 1, axis=1)
    audit = demur.audit(label=label, probs=probs, baseline=shifted, require="baseline.accuracy>0")
    assert audit.requirements[0].verdict == "undecided"
    assert "candidate's order" in audit.doubts[0].summary
