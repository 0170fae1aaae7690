"""One suite of laws, on every calibrator and every rule."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

import demur
from tests.helpers import batches_of

CALIBRATORS = [
    {"calibrator": name} for name in ("auto", "none", "isotonic", "temperature", "platt", "beta")
]
GOALS = [{"reject_cost": 0.2}, {"max_error": 0.35}, {"budget": 0.3}]
SETS = [{"coverage": 0.8, "sets": sets} for sets in ("lac", "aps", "raps")]
SETS += [{"coverage": 0.8, "per": "class"}, {"coverage": 0.8, "per": "g", "sets": "aps"}]
FAIR = [{"fair": name} for name in ("demographic-parity", "equal-opportunity", "equalized-odds")]
MULTI = [{"calibrator": "multicalibration"}]
RULES = [rule | {"calibrator": "platt"} for rule in (*GOALS, *SETS)]
CASES = [{"score": "p"} | options for options in (*CALIBRATORS, *MULTI, *RULES, *FAIR)]
CASES += [{"probs": "c_*"} | options for options in (*CALIBRATORS, *RULES)]
CASES += [{"logit": "z"} | options for options in (*CALIBRATORS, *MULTI)]
CASES += [
    {"logits": "l_*", "positive": 1},
    {"rating": "z"},
    {"score": "p", "weight": "w", "coverage": 0.8},
]


def table(rows, seed):
    random = np.random.default_rng(seed)
    group = random.choice(["o'neil", 'say "b"', "c"], rows)
    truth = random.normal(0, 2, rows)
    score = np.round(expit(1.6 * truth + 1.5 * (group == "c")), 2)
    logits = random.normal(0, 3, (rows, 3))
    frame = pd.DataFrame({"p": score, "z": np.clip(logit(score), -9, 9), "g": group})
    frame[["l_0", "l_1", "l_2"]], frame[["c_0", "c_1", "c_2"]] = logits, softmax(logits, axis=1)
    return frame.assign(
        y=(random.random(rows) < expit(truth)).astype(int),
        k=(logits / 1.5 + random.gumbel(size=(rows, 3))).argmax(axis=1),
        n=random.integers(1, 4, rows),
        w=random.integers(1, 4, rows),
    )


FITTING, NEW = table(900, 0), table(150, 1)
NEW.loc[:3, "p"], NEW.loc[:3, "z"] = [0, 1, 1e-300, 0.5], [-800, 800, -40, 0]
NEW.loc[0, ["c_0", "c_1", "c_2"]] = [0, 0, 1]


def fit(options, rows=FITTING, **more):
    label = "k" if {"probs", "logits"} & set(options) else "y"
    return demur.fit(rows, label=label, by="g", **options, **more)


def results(policy):
    found = policy.apply(NEW, seed=3)
    return found.probability.tolist(), found.decision.tolist(), found.sets


@pytest.fixture(scope="module", params=CASES, ids=lambda case: "-".join(map(str, case.values())))
def case(request):
    return request.param, fit(request.param, count="n")


def test_save_and_load(case, tmp_path):
    _, policy = case
    policy.save(tmp_path / "policy.json")
    loaded = demur.load(tmp_path / "policy.json")
    assert loaded == policy
    assert (results(loaded), str(loaded)) == (results(policy), str(policy))
    assert max(map(len, str(policy).splitlines())) <= 80


def test_row_order_and_counts_as_repeats(case):
    options, policy = case
    repeated = FITTING.loc[FITTING.index.repeat(FITTING.n)].sample(frac=1, random_state=0)
    other = fit(options, repeated)
    assert (other.calibrator, other.rule, other.data) == (
        policy.calibrator,
        policy.rule,
        policy.data,
    )


def test_outputs_are_probabilities(case):
    probability = case[1].apply(NEW).probability
    assert ((probability >= 0) & (probability <= 1)).all()
    assert probability.ndim == 1 or probability.sum(axis=1) == pytest.approx(1)


def test_any_batch_size_gives_the_same_file(case, tmp_path):
    NEW.to_csv(tmp_path / "new.csv", index=False)
    case[1].apply(tmp_path / "new.csv", out=tmp_path / "whole.csv")
    with batches_of(200):
        case[1].apply(tmp_path / "new.csv", out=tmp_path / "pieces.csv")
    assert (tmp_path / "whole.csv").read_text() == (tmp_path / "pieces.csv").read_text()


def in_databases(expression, rows):
    with sqlite3.connect(":memory:") as lite:
        rows.to_sql("rows", lite)
        query = f"SELECT {expression} FROM rows"
        return [
            [value for (value,) in engine.execute(query).fetchall()]
            for engine in (lite, duckdb.connect().register("rows", rows))
        ]


def test_sql_agrees_with_apply_or_is_refused(case):
    options, policy = case
    expected = policy.apply(NEW, seed=0)
    if {"probs", "logits"} & set(options):
        with pytest.raises(demur.DemurError, match="one score"):
            policy.to_sql()
        return
    for found in in_databases(policy.to_sql(), NEW):
        assert found == pytest.approx(expected.probability, abs=1e-9)
    if "coverage" in options or policy.rule.is_randomised:
        with pytest.raises(demur.DemurError, match="demur apply"):
            policy.to_sql("decision")
        return
    for found in in_databases(policy.to_sql("decision"), NEW):
        assert found == [None if choice is None else str(choice) for choice in expected.decision]


def test_sql_of_a_populations_clipped_steps():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"y": random.choice([0, 0.1, 1], 60), "p": random.integers(0, 21, 60) / 20})
    rows["g"] = random.choice(["A", "b", None], 60)
    policy = demur.fit(
        rows, by="g", population=True, calibrator="multicalibration", max_residual=0.05
    )
    new = pd.DataFrame(
        {"p": [*random.random(300), None], "g": [*random.choice(["a ", "B", None], 300), "a"]}
    )
    expected = policy.apply(new).probability
    for found in in_databases(policy.to_sql(), new):
        assert np.array(found, dtype=float) == pytest.approx(expected, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("dtype", [float, bool])
def test_numbers_and_booleans_as_groups_mean_the_same_everywhere(dtype, tmp_path):
    fitting, new = (rows.assign(g=(rows.g == "c").astype(dtype)) for rows in (FITTING, NEW))
    policy = fit({"score": "p", "calibrator": "multicalibration"}, fitting, count="n")
    assert any(step.group for step in policy.calibrator.steps)
    expected = policy.apply(new).probability
    new.to_csv(tmp_path / "new.csv")
    for found in (
        *in_databases(policy.to_sql(), new),
        policy.apply(tmp_path / "new.csv").probability,
    ):
        assert found == pytest.approx(expected, abs=1e-9)
