"""The anchored opinion, distances without rows, and what a policy makes of the reasons."""

import json
import warnings
from contextlib import suppress

import numpy as np
import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load, save_file
from scipy.stats import binom

import demur
from demur.evidential import FlexibleDirichlet, file
from demur.evidential.anchor import Anchor
from demur.evidential.subspaces import Subspaces, fit_subspaces
from tests.evidential.test_train_and_explain import FAR, NEW, QUICK, TRAIN, blobs

PROBS = "demur_probability_*"


@pytest.fixture(scope="module")
def head():
    return demur.train(TRAIN, feature="f_*", **QUICK)


@pytest.fixture(scope="module")
def why(head, tmp_path_factory):
    """The training rows and as many new ones, explained."""
    path = tmp_path_factory.mktemp("why") / "why.csv"
    with pytest.warns(demur.DemurWarning, match="made from 2,000 of these 4,000"):
        assert head.explain(pd.concat([TRAIN, blobs(2000, 2)]), out=path).trained == 2000
    return path


def test_the_closed_forms_are_those_of_the_distribution():
    omega = np.array([[0.98, 0.01, 0.01], [0.5, 0.49, 0.01], [0.98, 0.01, 0.01]])
    found = Anchor(median=0, high=4).opinion(omega, np.array([0, 0, 8.0]))
    assert found.tau == pytest.approx([1000, 1000, 0.1])
    assert found.mean[:, 0] == pytest.approx([0.97935, 0.49983, 0.39212], abs=1e-5)
    logits = np.log([np.full((3, 3), 1 / 3), omega, np.repeat(found.tau[:, None], 3, axis=1)])
    whole = FlexibleDirichlet.from_logits(*torch.from_numpy(logits))
    assert found.mean == pytest.approx(whole.mean.numpy())
    assert found.inter == pytest.approx(whole.epistemic_inter.numpy())
    assert found.intra == pytest.approx(whole.epistemic_intra.numpy())


@pytest.mark.parametrize("size", [5, 106, 2250])
def test_the_high_novelty_is_a_bound_on_the_95th_percentile(size):
    assert Anchor.of(np.arange(size)).high == min(size - 1, binom.ppf(0.9, size, 0.95))


def test_the_distance_is_the_formula_written_out():
    random = np.random.default_rng(0)
    classes = [random.normal(size=(n, 8)) * np.arange(1, 9) + n for n in (100, 12, 3)]
    parts, residual = [], 0.0
    for rows in classes:
        values, vectors = np.linalg.eigh(np.cov(rows.T, bias=True))
        kept = slice(8 - min(len(rows) // 5, 4), 8)
        parts.append((rows.mean(0), values[kept], vectors[:, kept]))
        residual += len(rows) * (values.sum() - values[kept].sum())
    v, new = residual / (115 * 8), random.normal(size=(5, 8)) * 5
    expected = [((new - c) ** 2).sum(1) - ((new - c) @ u) ** 2 @ (x / (x + v)) for c, x, u in parts]
    distances = Subspaces(*fit_subspaces(torch.tensor(rows).float() for rows in classes))
    assert pytest.approx(np.array(expected), 2e-2) == distances(torch.tensor(new).float()).numpy().T


def test_an_unfamiliar_row_loses_its_confidence_and_a_huge_one_stays_finite(head):
    found = head.explain(pd.concat([FAR, pd.DataFrame({"f_0": [1e30, -1e30], "f_1": [1e30, 0]})]))
    assert set(found.reason) == {"unfamiliar"}
    assert found.probability[[0, 3, 4, 5]] == pytest.approx(0.25, abs=0.01)
    usual = head.explain(NEW)
    assert np.median(found.intra / found.epistemic) > 0.99
    assert np.median((usual.intra / usual.epistemic)[usual.reason == "contested"]) < 0.01


def test_no_examples_changes_the_file_and_no_answer(head, tmp_path):
    rows = TRAIN.assign(note="a secret")
    demur.train(rows, feature="f_*", text="note", no_examples=True, out=tmp_path / "h", **QUICK)
    assert b"secret" not in (tmp_path / "h").read_bytes()
    found = demur.load(tmp_path / "h").explain(NEW, html=tmp_path / "why.html")
    assert np.array_equal(found.probability, head.explain(NEW).probability)
    assert "Nearest" not in (tmp_path / "why.html").read_text()


def test_few_labels_all_train_and_all_validate():
    with pytest.warns(demur.DemurWarning, match="With 100 validation rows"):
        settings = demur.train(TRAIN[:100], feature="f_*", hidden=8, epochs=2).settings
    assert (settings.training_rows, settings.validation_rows, settings.folds) == (100, 100, 5)


def test_an_audit_of_training_rows_says_so_first_and_passes_nothing(why, cli):
    audit = cli("audit", why, "--probs", PROBS, "--require", "accuracy>=0.5", "--json", "-")
    assert (audit.status, json.loads(audit.out)["doubts"][0]["about"]) == (3, "trained")
    assert cli("audit", why, "--probs", PROBS, "--strict").status == 2
    where = ("--where", "demur_trained=false", "--require", "accuracy>=0.5")
    assert cli("audit", why, "--probs", PROBS, *where).status == 0


def test_a_fit_leaves_training_rows_out_and_says_so(why):
    with pytest.warns(demur.DemurWarning, match="Left out 2,000 rows marked demur_trained"):
        policy = demur.fit(why, probs=PROBS, coverage=0.9)
    assert policy.data.rows == 2000
    with pytest.raises(demur.DemurError, match="hold some back"):
        demur.fit(why, probs=PROBS, where="demur_trained=true")


def test_a_table_of_categories_is_not_taken_for_its_training_rows():
    x = np.random.default_rng(0).integers(2, size=(2400, 3))
    trained = demur.train(feature=x[:1200], label=x[:1200, 0], hidden=8, epochs=1)
    assert not trained.explain(feature=x[1200:]).trained.any()


@pytest.mark.parametrize("goal", [{}, {"max_error": 0.1}, {"coverage": 0.9}, {"reject_cost": 0.3}])
def test_a_gate_holds_in_a_saved_policy_a_replay_and_a_monitor(head, goal, tmp_path):
    found = head.explain(NEW)
    reason = np.where(np.arange(1000) % 10, "clear", "Unfamiliar")
    rows = {"probs": found.probability, "classes": found.classes, "reason": reason}
    demur.fit(**rows, **goal, label=NEW.label, abstain_on="unfamiliar", out=tmp_path / "p.json")
    policy = demur.load(tmp_path / "p.json")
    assert policy.data.rows == 900
    assert "10.0% of the fitting rows" in policy.guarantee.claim
    decided, is_gated = policy.apply(**rows), reason != "clear"
    assert decided.abstain[is_gated].all()
    assert decided.abstain[~is_gated].mean() < 0.6
    assert decided.sets is None or len(decided.sets[0]) == 4
    with pytest.raises(demur.DemurError, match="Pass reason="):
        policy.apply(probs=found.probability)
    with pytest.raises(demur.DemurError, match="not 'odd'"):
        policy.apply(probs=found.probability[:1], reason=["odd"])
    assert demur.replay(**rows, label=NEW.label, policy=policy).rounds == 1000
    with demur.Monitor.open(tmp_path / "m.db", policy=policy, seed=0) as monitor:
        by = [{"demur_reason": each} for each in reason]
        abstains = np.array([a.abstain for a in monitor.decide_many(found.probability, by=by)])
        assert abstains[is_gated].all()
        assert not abstains.all()
        with pytest.raises(demur.DemurError, match="--head"):
            monitor.decide(found.probability[0])


def test_a_gate_is_refused_beside_a_promise_about_all_rows(why):
    with pytest.raises(demur.DemurError, match="--budget is a promise about all"):
        demur.fit(why, probs=PROBS, budget=0.1, abstain_on="unfamiliar")


def test_a_head_file_with_any_part_changed_opens_or_is_called_damaged(head, tmp_path):
    head.save(path := tmp_path / "h.safetensors")
    with safe_open(path, "pt") as opened:
        header, tensors = opened.metadata(), load(path.read_bytes())
    settings, cases = json.loads(header["settings"]), []
    for name, tensor in tensors.items():
        cases.append((settings, {k: t for k, t in tensors.items() if k != name}))
        for other in (tensor.reshape(-1)[:1], tensor.double() * np.nan, tensor.long() * 0 - 7):
            cases.append((settings, tensors | {name: other.clone()}))
    for name, value in settings.items():
        for other in (None, 0, -1, 10**12, [], "x"):
            cases.append((settings | {name: other}, tensors))
            inner = value if isinstance(value, dict) else {}
            cases += [(settings | {name: inner | {key: other}}, tensors) for key in inner]
    refused = 0
    for own, held in cases:
        text = json.dumps(own)
        save_file(held, path, header | {"settings": text, "sha256": file._digest(text, held)})
        refused += 1
        with suppress(demur.DemurError), warnings.catch_warnings(action="ignore"):
            opened = demur.load(path)
            assert str(opened)
            opened.explain(NEW[:3], html=tmp_path / "why.html")
            refused -= 1
    assert len(cases) / 2 < refused < len(cases)


def test_a_gates_price_is_weighted_and_given_by_group():
    random = np.random.default_rng(0)
    p, g = random.random(2000), np.repeat(["a", "b"], 1000)
    reason = np.where(np.arange(2000) >= 1300, "unfamiliar", "clear")
    rows = {"label": random.random(2000) < p, "score": p, "by": {"g": g}, "reason": reason}
    policy = demur.fit(**rows, weight=np.where(g == "b", 3.0, 1), abstain_on="unfamiliar")
    text = " ".join(str(policy).split())
    assert "52.5% of the rows go to a person" in text
    assert "to 70.0% for 'b'" in text
    assert "No group is shown" not in text
