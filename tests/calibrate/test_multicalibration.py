from fractions import Fraction as F

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import log_loss

import demur
from tests.helpers import calibrated

POPULATION = {"population": True, "label": "eta", "score": "score", "weight": "mass"}
METHOD = {"calibrator": "multicalibration", "trace": True}


def test_six_rows_end_at_the_true_probabilities(six_rows):
    policy = demur.fit(six_rows, by="group", **POPULATION, **METHOD)
    assert sum(F(step["drop"]["exact"]) for step in policy.trace["steps"]) == F(1, 200)
    assert policy.apply(six_rows).probability == pytest.approx([0.1, 0.4, 0.8, 0.2, 0.6, 0.9])


@pytest.mark.parametrize("seed", range(3))
def test_a_population_ends_with_no_cell_off_and_each_step_earns_its_drop(seed):
    random = np.random.default_rng(seed)
    rows = {name: random.integers(0, 21, 40) / 20 for name in ("eta", "score")}
    rows |= {
        "mass": random.integers(1, 5, 40),
        "a": random.integers(2, size=40),
        "b": random.integers(3, size=40),
    }
    policy = demur.fit(
        rows, by=["a", "b"], max_residual=0.05, min_mass=0.04, **POPULATION, **METHOD
    )
    assert policy.trace["steps"]
    for step in policy.trace["steps"]:
        mass, residual, drop = (F(step[name]["exact"]) for name in ("mass", "residual", "drop"))
        assert drop >= mass * residual**2
    found, share = policy.apply(rows).probability, rows["mass"] / rows["mass"].sum()
    bucket = np.minimum(np.floor(found * 10 + 1e-9), 9)
    for group in (0 * rows["a"], rows["a"], rows["b"], 3 * rows["a"] + rows["b"]):
        cell = (10 * group + bucket).astype(int)
        mass, excess = np.bincount(cell, share), np.bincount(cell, share * (rows["eta"] - found))
        assert (np.abs(excess) <= 0.05 * mass + 1e-9)[mass >= 0.04 + 1e-9].all()


def biased(rows, seed):
    """Each group's scores are off in their own direction."""
    data = calibrated(rows, seed)
    truth = data["p"]
    return data | {
        "p": expit(logit(truth) + 0.8 * (data["g"] == "a") - 0.8 * (data["g"] == "b")),
        "truth": truth,
    }


def test_a_sample_is_repaired_in_every_group():
    policy, new = demur.fit(biased(8000, 0), by="g", **METHOD), biased(30_000, 1)
    error = policy.apply(new).probability - new["truth"]
    assert max(abs(error[new["g"] == name].mean()) for name in "abc") < 0.025
    assert abs((new["p"] - new["truth"])[new["g"] == "a"].mean()) > 0.1


def test_calibrated_data_changes_by_next_to_nothing():
    new = calibrated(100_000, 99)
    for seed in range(8):
        found = demur.fit(calibrated(10_000, seed), by="g", **METHOD).apply(new).probability
        assert abs(log_loss(new["y"], found) - log_loss(new["y"], new["p"])) < 0.001


def test_the_held_out_bound_holds_on_new_rows():
    new, held = biased(100_000, 99), 0
    for seed in range(20):
        policy = demur.fit(biased(1500, seed), by="g", seed=seed, **METHOD)
        found = policy.apply(new).probability
        bucket, residual = (found * 10).astype(int), (new["truth"] - found) / 100_000
        groups = [bucket >= 0, *(new["g"] == name for name in "abc")]
        worst = max(np.abs(np.bincount(bucket[g], residual[g])).max() for g in groups)
        held += worst <= policy.report["residual_bound"] < 0.06
    assert held >= 19
