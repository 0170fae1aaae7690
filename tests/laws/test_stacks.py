"""A slice's figures are the same among hundreds of others as by itself."""

import numpy as np
import pytest

import demur
from demur.core import stack
from demur.core.logistic import fit_each, fit_logistic
from demur.core.runs import Runs
from demur.metrics import calibration_null

DESIGNS = {
    "plain": {},
    "costs": {"reject_cost": 0.2, "cost_fp": 1, "cost_fn": 3, "adverse": True},
    "weights": {"weight": "w"},
    "clusters": {"cluster": "c"},
    "few labels": {"label": "some", "chance": "chance"},
    "all of them": {"label": "some", "chance": "chance", "cluster": "c", "weight": "w"},
    "ratings": {"score": None, "rating": "stars", "reversed": True, "threshold": 2},
    "classes": {"score": None, "logits": ["z", "w", "stars"], "label": "k", "classes": [0, 1, 2]},
}


def awkward_groups():
    """Groups of 1 to 200 rows: rare, sure, tied, separated and reversed ones among them."""
    random, parts = np.random.default_rng(0), []
    for group, size in enumerate([1, 2, 3, 200, *random.integers(4, 40, 20)]):
        z = random.normal(random.choice([0, -5, 3]), random.choice([0, 1, 12]), size)
        y = random.logistic(size=size) < z * random.choice([1, 1, -1, 50])
        p = np.round(1 / (1 + np.exp(-z)), random.choice([0, 1, 15]))
        parts.append([np.full(size, group), z, y, p])
    g, z, y, p = np.hstack(parts)
    chance = random.choice([0.4, 0.8], len(g))
    return {
        "g": g.astype(int), "z": z, "y": y, "p": p, "stars": np.round(5 * p), "chance": chance,
        "w": np.exp(random.normal(size=len(g))), "c": random.integers(150, size=len(g)),
        "k": random.integers(3, size=len(g)),
        "some": np.where(random.random(len(g)) < chance, y, np.nan),
    }  # fmt: skip


def leaves(found, path=""):
    if isinstance(found, dict | list):
        pairs = found.items() if isinstance(found, dict) else enumerate(found)
        return {k: v for key, own in pairs for k, v in leaves(own, f"{path}/{key}").items()}
    return {path: found}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("design", DESIGNS)
def test_slices_judged_together_are_as_each_judged_alone(monkeypatch, design):
    options = {"label": "y", "score": "p", "by": "g"} | DESIGNS[design]
    together = leaves(demur.audit(awkward_groups(), **options).to_dict())
    monkeypatch.setattr(stack, "_MOST_SLICES", 1)
    alone = leaves(demur.audit(awkward_groups(), **options).to_dict())
    assert len(together) > 1000
    assert together == {
        path: pytest.approx(own, abs=1e-9, rel=1e-6) if isinstance(own, float) else own
        for path, own in alone.items()
    }


def test_a_logistic_fit_that_cannot_settle_leaves_its_neighbours_as_they_are():
    random = np.random.default_rng(0)
    x = random.normal(size=90)
    y, design = 1.0 * (random.logistic(size=90) < x), np.stack([np.ones(90), x])
    design[1, 30:60] = 0
    found = fit_each(Runs.of([30] * 3), design, y, np.ones(90), 0.0)
    assert np.isnan(found[:, 1]).all()
    for run, rows in ((0, slice(30)), (2, slice(60, 90))):
        assert found[:, run] == pytest.approx(fit_logistic(design[:, rows], y[rows], np.ones(30)))


def test_simulated_counts_are_the_binomials_own():
    rows, chance = np.array([1, 1, 3, 40, 10**6, 500]), np.array([0.3, 1, 0.9, 0.5, 1e-5, 0.99])
    stepped = calibration_null._binomial_draws(rows, chance)
    variance = rows * chance * (1 - chance)
    assert (abs(stepped.mean(axis=1) - rows * chance) <= 4 * (variance / 2000) ** 0.5).all()
    assert stepped.var(axis=1) == pytest.approx(variance, rel=0.15)


def test_few_labels_of_logits_give_what_their_probabilities_give():
    random = np.random.default_rng(0)
    logits = 3 * random.normal(size=(300, 6))
    label = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    given = {"label": np.where(random.random(300) < 0.4, label, np.nan), "chance": "uniform"}
    probs = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    ours, theirs = (
        demur.audit(**given, **s).overall for s in ({"logits": logits}, {"probs": probs})
    )
    for name in ("accuracy", "ece", "brier"):
        assert getattr(ours, name).to_dict() == pytest.approx(getattr(theirs, name).to_dict())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_no_interval_depends_on_the_scale_of_the_weights(scale):
    rows, options = awkward_groups(), {"score": "p", "by": "g"} | DESIGNS["all of them"]
    plain, scaled = (
        leaves(demur.audit(rows | {"w": rows["w"] * each}, **options).to_dict()["groups"])
        for each in (1, scale)
    )
    ends = [path for path in plain if path.endswith(("/low", "/high")) and plain[path]]
    assert len(ends) > 500
    assert not [p for p in ends if scaled[p] != pytest.approx(plain[p], rel=1e-4, abs=1e-6)]


def test_a_flat_fit_to_few_labels_is_no_surer_than_those_labels():
    label = np.append(np.arange(20) % 2, np.full(1980, np.nan))
    few = demur.audit(label=label, score=np.full(2000, 0.5), chance="uniform").overall
    alone = demur.audit(label=label[:20], score=np.full(20, 0.5)).overall
    assert few.resolution.high > alone.resolution.high / 2
