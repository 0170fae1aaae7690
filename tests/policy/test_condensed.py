"""The fast paths of a fit and of `apply`, against the plain way."""

import numpy as np
import pytest

import demur
from demur.core.predictions import Categories, Kind, Predictions
from demur.policy import condensed
from demur.policy.condensed import Condensed
from tests.helpers import batches_of

RANDOM = np.random.default_rng(0)
P = np.append(RANDOM.beta(2, 3, 5998), [0, 1])
ROWS = {"y": 1.0 * (RANDOM.random(6000) < P), "p": P, "g": RANDOM.choice(["a", "b"], 6000)}


@pytest.fixture
def coarse(monkeypatch):
    """Cells so wide that erring on the wrong side would show."""
    monkeypatch.setattr(condensed, "MOST_ROWS", 100)
    monkeypatch.setattr(condensed, "_FINEST", 2**12)
    monkeypatch.setattr(condensed, "_MOST_CELLS", 300)


def cells(order, size):
    groups = {"g": Categories(1 * (ROWS["g"] == "b"), ("a", "b"))}
    rows = Predictions(Kind.PROBABILITY, P, ROWS["y"], groups=groups).take(order)
    (found,) = Condensed.of(rows.take(slice(n, n + size)) for n in range(0, 6000, size)).batches()
    return found


def test_no_threshold_looks_better_on_the_cells_than_on_the_rows(coarse):
    found = cells(np.arange(6000), 700)
    assert (len(found) <= 300, found.total_count) == (True, 6000)
    for threshold in np.append(RANDOM.random(100), found.values):
        for label, sign in ((1, 1), (0, -1)):
            ours = found.counts[(found.values >= threshold) & (found.label == label)].sum()
            assert sign * ours <= sign * np.sum((threshold <= P) & (ROWS["y"] == label))


def test_the_cells_are_the_same_in_any_order_and_batches(coarse):
    first, second = cells(np.arange(6000), 700), cells(np.argsort(P), 90)
    assert sorted(zip(first.values, first.counts, strict=True)) == sorted(
        zip(second.values, second.counts, strict=True)
    )


@pytest.mark.parametrize(
    "goal",
    [
        {"min_recall": 0.9, "per": "g"},
        {"min_precision": 0.6},
        {"coverage": 0.9},
        {"max_error": 0.2},
    ],
)
def test_a_condensed_fit_keeps_its_promise_on_the_rows(coarse, goal):
    with batches_of(1000):
        decided = demur.fit(ROWS, **goal, calibrator="none").apply(ROWS)
    y, said = ROWS["y"], decided.decision
    if "coverage" in goal:
        assert (
            0.9 <= np.mean([int(k) in own for k, own in zip(y, decided.sets, strict=True)]) < 0.95
        )
    elif "max_error" in goal:
        assert 0.1 < np.mean((said != y)[~decided.abstain]) <= 0.2
    elif "min_recall" in goal:
        assert all(0.9 <= said[(y == 1) & (ROWS["g"] == g)].mean() < 0.97 for g in "ab")
    else:
        assert 0.6 <= y[said == 1].mean() < 0.7


@pytest.mark.parametrize("role", ["score", "logit"])
@pytest.mark.parametrize("goal", [{}, {"threshold": 0.3}, {"per": "g"}, {"min_recall": 0.9}])
def test_a_condensed_fit_never_overspends_its_budget(coarse, role, goal):
    rows = {"y": ROWS["y"], "g": ROWS["g"], role: P if role == "score" else 6 * P - 3}
    for budget in (0.01, 0.1, 0.17, 0.25, 0.33):
        policy = demur.fit(rows, **{role: role}, budget=budget, **goal, calibrator="none")
        assert budget - 0.15 < policy.apply(rows).abstain.mean() <= budget


def test_a_budget_reads_both_ends_of_a_cell_through_the_calibrator(monkeypatch):
    rows = {"y": ROWS["y"], "logit": 20 * P - 12}
    plain = demur.fit(rows, logit="logit", budget=0.2, calibrator="platt")
    monkeypatch.setattr(condensed, "MOST_ROWS", 100)
    monkeypatch.setattr(condensed, "_MOST_CELLS", 3000)
    fast = demur.fit(rows, logit="logit", budget=0.2, calibrator="platt")
    assert fast.data.sha256 != plain.data.sha256
    assert fast.apply(rows).abstain.mean() == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("goal", [{}, {"budget": 0.3}, {"min_recall": 0.5}, {"max_error": 0.3}])
def test_multicalibration_keeps_its_rows_since_it_jumps_within_a_cell(monkeypatch, goal):
    plain = demur.fit(ROWS, by="g", calibrator="multicalibration", **goal)
    monkeypatch.setattr(condensed, "MOST_ROWS", 100)
    monkeypatch.setattr(condensed, "_MOST_CELLS", 300)
    assert demur.fit(ROWS, by="g", calibrator="multicalibration", **goal).data == plain.data


def test_no_promise_rests_on_cells_that_the_calibrator_turns_round(coarse):
    with pytest.raises(demur.DemurError, match="positives have the lower scores"):
        demur.fit(ROWS | {"y": 1 - ROWS["y"]}, max_error=0.2, calibrator="platt")


def test_fine_cells_give_the_calibrator_of_the_rows_and_keep_their_account(monkeypatch):
    rows = ROWS | {"y": np.where(np.arange(6000) % 50, ROWS["y"], np.nan)}
    plain = demur.fit(rows, calibrator="platt", by="g")
    fair = demur.fit(rows, fair="equal-opportunity", by="g")
    monkeypatch.setattr(condensed, "MOST_ROWS", 100)
    monkeypatch.setattr(condensed, "_MOST_CELLS", 3000)
    fast = demur.fit(rows, calibrator="platt", by="g")
    assert fast.data.sha256 != plain.data.sha256
    assert fast.calibrator.slope == pytest.approx(plain.calibrator.slope, abs=1e-3)
    assert fast.report["rows"] == plain.report["rows"]
    assert demur.fit(rows, fair="equal-opportunity", by="g").rule == fair.rule


@pytest.mark.parametrize("role", ["score", "logit"])
@pytest.mark.parametrize("goal", [{}, {"reject_cost": 0.3}, {"coverage": 0.9}, {"min_recall": 0.9}])
def test_a_few_scores_get_what_a_table_of_them_gets(role, goal):
    given = P if role == "score" else 6 * P - 3
    policy, few = demur.fit(label=ROWS["y"], **{role: given}, **goal), given[-12:].tolist()
    fast, plain = policy.apply(**{role: few}), policy.apply({role: few})
    np.testing.assert_equal(vars(fast), vars(plain))
    assert policy.apply(**{role: [few[0], np.nan]}).decision[1] is None


def test_scores_in_a_narrow_range_keep_their_order_and_are_no_copies(monkeypatch):
    monkeypatch.setattr(condensed, "MOST_ROWS", 100)
    monkeypatch.setattr(condensed, "_MOST_CELLS", 1000)
    narrow = ROWS | {"p": 0.5 + 1e-4 * P}
    assert demur.fit(narrow, calibrator="platt").calibrator.slope > 0
    assert "copies" not in " ".join(demur.fit(ROWS, min_recall=0.9).notes)
