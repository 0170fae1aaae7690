from fractions import Fraction

import numpy as np
import pytest

import demur
from demur.core.grid import Grid
from tests.helpers import assert_same_audit, batches_of, calibrated, grid_after

EXACT_ON_THE_GRID = ("brier", "log_loss", "ece", "mean_score_positive", "tpr", "fpr", "total_cost")


@pytest.mark.parametrize("bits", [2, 6, 10])
def test_a_score_lands_in_the_highest_cell_not_above_it(bits):
    grid = Grid((Fraction(0), Fraction(3, 10), Fraction(1, 2), Fraction(1)), bits)
    random = np.random.default_rng(0)
    tails = 2.0 ** -random.uniform(0, 1074, 5000), 1 - 2.0 ** -random.uniform(0, 54, 5000)
    names, _ = grid.place(np.array([0.5]))
    edges = np.concatenate([names, np.nextafter(names, 0), np.nextafter(names, 1)])
    score = np.concatenate([random.random(5000), *tails, edges])
    assert np.array_equal(grid.place(score)[1], np.searchsorted(names, score, side="right") - 1)


@pytest.mark.parametrize(("centre", "spread"), [(-0.5, 1.5), (-7, 1.5), (0, 25)])
def test_the_grid_moves_only_rank_figures_and_those_within_their_bound(centre, spread):
    rows = calibrated(100_000, centre=centre, spread=spread)
    rows["p"][:300] = np.repeat([0.3, 0.2, 0.8], 100)
    options = {"threshold": 0.3, "reject_cost": 0.2}
    with grid_after(1000):
        coarse, exact = (demur.audit(rows, exact=e, **options) for e in (False, True))
    assert (coarse.on_grid, exact.on_grid) == (True, False)
    for name in EXACT_ON_THE_GRID:
        assert getattr(coarse.overall, name).value == pytest.approx(
            getattr(exact.overall, name).value, rel=1e-11
        )
    assert abs(coarse.overall.auc.value - exact.overall.auc.value) <= min(
        coarse.overall.auc.grid_error, 1e-4
    )
    assert coarse.overall.calibration_slope.value == pytest.approx(
        exact.overall.calibration_slope.value, rel=1e-3
    )


def test_ratings_keep_their_side_of_the_threshold():
    random = np.random.default_rng(0)
    rows = {"rating": random.normal(0, 300, 20_000), "label": random.integers(2, size=20_000)}
    with grid_after(1000):
        coarse, exact = (demur.audit(**rows, threshold=-123.456, exact=e) for e in (False, True))
    assert coarse.overall.tpr == exact.overall.tpr
    assert abs(coarse.overall.auc.value - exact.overall.auc.value) <= coarse.overall.auc.grid_error


@pytest.mark.parametrize(("budget", "on_grid"), [(2999, True), (3000, False), (500, True)])
def test_whether_the_grid_is_used_depends_on_the_data_alone(budget, on_grid):
    rows = calibrated(3000)
    with grid_after(budget):
        whole = demur.audit(rows, by="g")
        with batches_of(128):
            pieces = demur.audit({name: values[::-1] for name, values in rows.items()}, by="g")
    assert whole.on_grid is on_grid
    assert_same_audit(whole, pieces)


def test_a_tally_on_the_grid_refuses_a_threshold_that_it_was_not_split_at():
    with grid_after(100):
        sums = demur.tally(calibrated(500))
    assert demur.audit(sums, threshold=0.2).on_grid
    with pytest.raises(demur.DemurError, match="--exact"):
        demur.audit(sums, threshold=0.123)
