import numpy as np
import pytest

import demur
from benchmarks.audit.subgroups import FEATURES, applicants, found_share
from tests.helpers import batches_of


def test_a_planted_subgroup_is_found():
    assert found_share(50_000, off_by=0.15, runs=10) >= 0.9


def test_the_rule_is_readable_and_the_same_in_any_order_or_batch(cli, tmp_path):
    rows = applicants(20_000, 0.25, seed=0)
    (found, *_) = demur.audit(rows, feature=FEATURES).subgroups
    assert found.rule == "age < 30 and priors >= 6"
    assert found.count == len(rows.query(found.rule))
    assert found.gap.low < 0.25 < found.gap.high
    rows.sample(frac=1, random_state=0).to_csv(tmp_path / "rows.csv", index=False)
    with batches_of(20_000):
        assert demur.audit(tmp_path / "rows.csv", feature="*").subgroups[0] == found
    ran = cli("audit", tmp_path / "rows.csv", "--feature", "*", "--json", tmp_path / "a.json")
    assert found.rule in " ".join(ran.out.split())
    # A saved audit keeps no path for the advice's commands.
    shown = cli("show", tmp_path / "a.json").out
    assert shown.partition("What to do next")[0] == ran.out.partition("What to do next")[0]


def test_a_population_needs_no_confirming(six_rows):
    audit = demur.audit(six_rows, population=True, label="eta", weight="mass", feature="group")
    assert {s.rule: s.gap.value for s in audit.subgroups} == pytest.approx(
        {"group = '0'": -1 / 15, "group = '1'": 1 / 15}
    )


def test_subgroups_feed_multicalibration_and_are_saved_with_it(tmp_path):
    rows, new = applicants(30_000, 0.2, seed=0), applicants(30_000, 0.2, seed=1)
    demur.fit(rows, calibrator="multicalibration", feature=FEATURES, out=tmp_path / "p.json")
    new.to_csv(tmp_path / "new.csv", index=False)
    policy = demur.load(tmp_path / "p.json")
    repaired = policy.apply(tmp_path / "new.csv").probability
    assert abs((new.y - repaired)[new.eval("age < 30 and priors >= 6")].mean()) < 0.05
    assert np.array_equal(repaired, policy.apply(new).probability)
    assert policy.apply(new, out=tmp_path / "out.csv").rows.used == 30_000
    with pytest.raises(demur.DemurError, match="'age'"):
        policy.apply(score=[0.5])
