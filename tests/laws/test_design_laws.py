"""What must never change an audit of clustered, partly labelled or dated rows, in any mixture."""

import numpy as np
import pytest

import demur
from tests.helpers import assert_same_audit, batches_of, grid_after, leaves, strict_loads

OUTPUTS = {
    "score": {"label": "y", "score": "p", "reject_cost": 0.2},
    "rating": {"label": "y", "rating": "r", "threshold": 4},
    "decision": {"label": "y", "prediction": "d"},
    "classes": {"label": "k", "probs": "c_*"},
}
DESIGNS = {
    "clusters": {"cluster": "site"},
    "clusters and weights": {"cluster": "site", "weight": "w", "segment": "grade"},
    "chances": {"chance": "chance", "weight": "w"},
    "periods and a proxy": {"proxy": "judge", "time": "day", "period": "month"},
    "all": {"cluster": "site", "chance": "chance", "proxy": "judge", "segment": "grade"},
}
MIXTURES = [("score", name) for name in DESIGNS] + [
    ("rating", "all"),
    ("decision", "periods and a proxy"),
    ("classes", "clusters and weights"),
    ("classes", "all"),
]
mixtures = pytest.mark.parametrize(("output", "design"), MIXTURES)


def table(output, design, size=400, seed=0):
    """Rows, and the keywords that audit them."""
    random = np.random.default_rng(seed)
    p = random.beta(1, 1.5, size).round(2)
    y = (random.random(size) < p).astype(float)
    k = np.where(y == 1, 0, random.integers(1, 3, size)).astype(float)
    options = OUTPUTS[output] | DESIGNS[design] | {"by": "g"}
    chance = random.choice([0.3, 0.6], size) if "chance" in options else np.full(size, 0.4)
    is_labelled = random.random(size) < (chance if {"chance", "proxy"} & {*options} else 1)
    is_labelled[0] = True
    truth = k if output == "classes" else y
    rows = {
        **{"y": np.where(is_labelled, y, np.nan), "k": np.where(is_labelled, k, np.nan)},
        **{"p": p, "r": (10 * p).round(), "d": (p > 0.5).astype(int), "chance": chance},
        **{"c_0": p, "c_1": (1 - p) * 0.75, "c_2": (1 - p) * 0.25},
        "judge": np.where(random.random(size) < 0.1, 0, truth),
        "g": random.choice(["a", "b"], size),
        "grade": random.integers(2, size=size),
        "site": random.integers(30, size=size),
        "day": np.datetime64("2024-01-01") + random.integers(80, size=size),
        "w": random.choice([0.5, 2.0], size),
        "n": random.integers(1, 4, size),
    }
    return rows, options


def taken(rows, chosen):
    return {name: column[chosen] for name, column in rows.items()}


@mixtures
def test_order_batches_and_merging_saved_tallies(output, design, tmp_path):
    rows, options = table(output, design)
    whole = demur.audit(rows, **options)
    order = np.random.default_rng(1).permutation(400)
    demur.tally(taken(rows, order[:150]), **options, out=tmp_path / "first.tally")
    with batches_of(60):
        rest = demur.tally(taken(rows, order[150:]), **options)
    assert_same_audit(
        whole, demur.audit(rest + demur.load(tmp_path / "first.tally")), tolerance=1e-6
    )


@mixtures
def test_a_saved_audit_prints_the_same(output, design, tmp_path):
    rows, options = table(output, design)
    audit = demur.audit(rows, **options, json=tmp_path / "audit.json")
    assert strict_loads((tmp_path / "audit.json").read_text()) == audit.to_dict()
    assert demur.load(tmp_path / "audit.json").to_html() == audit.to_html()


@mixtures
@pytest.mark.parametrize("size", [1, 3, 12])
def test_a_few_rows_give_intervals_about_their_values_and_no_pass(output, design, size):
    rows, options = table(output, design, size, seed=size)
    audit = demur.audit(rows, **options)
    found = leaves(audit.to_dict())
    assert "holds" not in {leaf for path, leaf in found.items() if path.endswith("/verdict")}
    for path, low in found.items():
        if path.endswith("/low"):
            assert low <= found[path.replace("/low", "/value")] + 1e-12, path
    assert str(audit).startswith("Model audit")


@pytest.mark.parametrize("design", DESIGNS)
def test_the_grid_keeps_rates_and_their_intervals(design):
    rows, options = table("score", design)
    exact = demur.audit(rows, **options).overall
    with grid_after(20):
        on_grid = demur.audit(rows, **options)
    assert on_grid.on_grid
    for name in ("accuracy", "tpr", "brier", "auc"):
        ours, theirs = getattr(on_grid.overall, name), getattr(exact, name)
        assert (ours.value, ours.low) == pytest.approx((theirs.value, theirs.low), abs=0.01)


def test_counts_are_repeated_rows_of_one_cluster():
    rows, options = table("score", "clusters and weights")
    repeated = taken(rows, np.repeat(np.arange(400), rows["n"]))
    counted = demur.audit(rows, **options, count="n")
    assert_same_audit(counted, demur.audit(repeated, **options), ignore=["/rows"])


@pytest.mark.parametrize("output", OUTPUTS)
def test_clusters_move_no_point_estimate(output):
    rows, options = table(output, "clusters")
    clustered, plain = (
        leaves(demur.audit(rows, **options | given).to_dict()) for given in ({}, {"cluster": None})
    )
    values = [p for p in plain if p.endswith("/value") and "ece_if_calibrated" not in p]
    assert len(values) > 20
    assert [clustered[path] for path in values] == pytest.approx([plain[path] for path in values])


@pytest.mark.parametrize("output", OUTPUTS)
def test_one_row_in_each_cluster_is_no_clustering(output):
    rows, options = table(output, "clusters")
    alone = demur.audit(rows | {"site": np.arange(400)}, **options)
    assert alone.clusters == 400
    assert_same_audit(alone, demur.audit(rows, **options | {"cluster": None}), ignore=["/clusters"])
