"""Weights and counts at the ends of their stated ranges give a result or a refusal."""

import numpy as np
import pytest

import demur
from tests.helpers import calibrated, strict_loads


@pytest.mark.parametrize("heaviest", [1e18, 1e60])
def test_one_row_with_nearly_all_the_weight(heaviest):
    for seed in range(3):
        rows = calibrated(40, seed) | {"w": np.append(heaviest, np.ones(39))}
        assert 0 < demur.fit(rows, weight="w").apply(score=[0.5]).probability[0] < 1
        assert demur.audit(rows, weight="w").overall.calibration.verdict == "undecided"


@pytest.mark.parametrize(("rows", "places"), [(1000, 9), (20_000, 0)])
def test_counts_of_1e15(rows, places, tmp_path):
    table = calibrated(rows) | {"n": np.full(rows, 1e15)}
    table["p"] = table["p"].round(places)
    audit = demur.audit(table, count="n", by="g", json=tmp_path / "a.json")
    assert strict_loads((tmp_path / "a.json").read_text())["overall"]["count"] == rows * 10**15
    assert audit.overall.ece.value == pytest.approx(demur.audit(table).overall.ece.value)
    assert audit.overall.ece_if_calibrated.value < 1e-8


def test_the_noise_in_the_ece_keeps_falling_as_the_root_of_the_rows():
    noise = [
        demur.audit(label=[0, 1], score=[0.3] * 2, count=[rows] * 2).overall.ece_if_calibrated.value
        for rows in (10**6, 10**14)
    ]
    assert noise[0] / noise[1] == pytest.approx(10**4, rel=1e-4)


def test_a_fit_refuses_more_rows_than_it_can_split():
    with pytest.raises(demur.DemurError, match="too many to split"):
        demur.fit(calibrated(5000) | {"n": np.full(5000, 1e15)}, count="n")
