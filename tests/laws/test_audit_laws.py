"""What must never change an audit."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import demur
from tests.helpers import assert_close, assert_same_audit, batches_of, leaves, strict_loads

scores = st.sampled_from([0, 0.001, 0.15, 0.2, 0.3, 0.5, 0.7, 0.8, 0.85, 1]) | st.floats(0, 1)
tables = st.lists(
    st.fixed_dictionaries(
        {
            "y": st.integers(0, 1),
            "p": scores.map(float),
            "a": st.sampled_from(["x", "y", "z", ""]),
            "b": st.sampled_from(["01", "1"]),
            "w": st.sampled_from([0.25, 1.0, 3.5]),
            "n": st.integers(1, 30),
        }
    ),
    min_size=2,
    max_size=25,
)
OPTIONS = {"label": "y", "score": "p", "by": ["a", "b"], "reject_cost": 0.2}
modes = st.sampled_from([{}, {"weight": "w"}, {"population": True, "weight": "w"}])


def audit(rows, **options):
    return demur.audit(rows, **OPTIONS, **options)


@given(tables, modes, st.randoms(use_true_random=False))
def test_row_order(rows, mode, random):
    assert_same_audit(audit(rows, **mode), audit(random.sample(rows, len(rows)), **mode))


@given(tables, modes, st.integers(1, 5))
def test_batch_size(rows, mode, size):
    whole = audit(rows, **mode)
    with batches_of(size):
        assert_same_audit(whole, audit(rows, **mode))


@given(tables, tables, modes)
def test_merging_saved_tallies(tmp_path_factory, first, second, mode):
    path = tmp_path_factory.mktemp("tally") / "first.tally"
    demur.tally(first, **OPTIONS, **mode, out=path)
    merged = demur.tally(second, **OPTIONS, **mode) + demur.load(path)
    assert_same_audit(demur.audit(merged), audit(first + second, **mode))


@given(tables, modes)
def test_counts_are_repeated_rows(rows, mode):
    repeated = [row for row in rows for _ in range(row["n"])]
    assert_same_audit(audit(rows, count="n", **mode), audit(repeated, **mode), ignore=["/rows"])


@given(tables, st.sampled_from([2.0**-100, 0.125, 1024.0, 2.0**100]))
def test_rescaling_the_weights(rows, factor):
    scaled = [row | {"w": row["w"] * factor} for row in rows]
    ignore = ["numerator", "denominator"]
    assert_same_audit(audit(rows, weight="w"), audit(scaled, weight="w"), ignore=ignore)


@given(tables)
def test_equal_weights_are_no_weights(rows):
    even = [row | {"w": 0.3} for row in rows]
    ignore = ["numerator", "denominator"]
    assert_same_audit(audit(rows), audit(even, weight="w"), ignore=ignore, tolerance=1e-5)


@given(tables)
def test_exact_and_float_agree(rows):
    rows = [row | {"p": round(row["p"], 6)} for row in rows]
    sample = leaves(audit(rows, weight="w").to_dict())
    population = leaves(audit(rows, weight="w", population=True).to_dict())
    # In a sample, two are defined by the isotonic fit, and one describes its noise.
    differing = ("/reliability/", "/resolution/", "/ece_if_calibrated/")
    shared = [p for p in sample if p.endswith("/value") and not any(d in p for d in differing)]
    assert len(shared) > 50
    assert_close({p: sample[p] for p in shared}, {p: population[p] for p in shared}, 1e-9)


@given(tables, modes)
def test_the_decomposition_adds_up(rows, mode):
    overall = audit(rows, **mode).overall
    parts = overall.reliability.value - overall.resolution.value + overall.uncertainty.value
    assert parts == pytest.approx(overall.brier.value, abs=1e-14)


@given(tables, modes)
def test_any_audit_is_strict_json_that_loads_back_and_prints(tmp_path_factory, rows, mode):
    path = tmp_path_factory.mktemp("audit") / "audit.json"
    result = audit(rows, count="n", json=path, **mode)
    document = strict_loads(path.read_text())
    assert demur.load(path).to_dict() == document == result.to_dict()
    assert max(map(len, str(result).splitlines())) <= 80
    found = leaves(document)
    for low in (path for path in found if path.endswith("/low")):
        value, high = found[f"{low[:-3]}value"], found[f"{low[:-3]}high"]
        assert found[low] <= value <= (np.inf if high is None else high)


@given(st.integers(0, 2**32), st.integers(1, 7), st.sampled_from(["probs", "logits"]))
def test_several_classes_by_batch_order_and_count(seed, size, role):
    random = np.random.default_rng(seed)
    probs = random.dirichlet([1, 1, 1, 1], 12)
    count, label = random.integers(1, 4, 12), random.integers(3, size=12)
    values = probs if role == "probs" else np.log(probs)
    order = random.permutation(np.repeat(np.arange(12), count))
    counted = demur.audit(**{role: values}, label=label, count=count)
    with batches_of(size):
        repeated = demur.audit(**{role: values[order]}, label=label[order])
    assert_same_audit(counted, repeated, ignore=["/rows"])
