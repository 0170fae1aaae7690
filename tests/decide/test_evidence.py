"""The tests of a rate at many thresholds at once, against the plain way for one."""

import numpy as np
import pytest
from scipy.stats import beta, binom

from demur.core.predictions import Kind, Predictions
from demur.decide.evidence import ErrorRates

RANDOM, SIZE, LEVELS = np.random.default_rng(0), 240, 8
LEVEL, IS_WRONG = RANDOM.integers(LEVELS, size=SIZE), RANDOM.random(SIZE) < 0.1
CLUSTER, WEIGHT = RANDOM.integers(60, size=SIZE), RANDOM.uniform(0.5, 1, SIZE)


def rows(size=SIZE, weight=None, **extras):
    return Predictions(Kind.PROBABILITY, np.zeros(size), weight=weight, extras=extras)


def test_equal_rows_get_the_exact_binomial_test():
    found = ErrorRates.of_regions(rows(), IS_WRONG, LEVEL, np.ones(LEVELS)).p_values(0.2)
    inside = [up_to >= LEVEL for up_to in range(LEVELS)]
    assert found == pytest.approx([binom.cdf(IS_WRONG[i].sum(), i.sum(), 0.2) for i in inside])


def test_clusters_of_copies_count_as_one_row_each():
    copies = rows(3 * SIZE, cluster=np.repeat(np.arange(SIZE), 3))
    found = ErrorRates.of_regions(copies, IS_WRONG.repeat(3), LEVEL.repeat(3), np.ones(LEVELS))
    plain = ErrorRates.of_regions(rows(), IS_WRONG, LEVEL, np.ones(LEVELS))
    assert found.p_values(0.2) == pytest.approx(plain.p_values(0.2))
    wrong = IS_WRONG.sum()
    assert found.upper_bounds(0.05)[-1] == pytest.approx(beta.ppf(0.95, wrong + 1, SIZE - wrong))


@pytest.mark.parametrize("level", range(LEVELS))
def test_running_sums_over_clusters_are_those_of_each_level_alone(level):
    given, ones = rows(weight=WEIGHT, cluster=CLUSTER), np.ones(LEVELS)
    inside, below = level >= LEVEL, level > LEVEL
    for found, sides in (
        (
            ErrorRates.of_regions(given, IS_WRONG, LEVEL, ones),
            (IS_WRONG & inside, ~IS_WRONG & inside),
        ),
        (ErrorRates.of_tails(given, LEVEL, ones), (below, ~below)),
    ):
        wrong, right = (np.bincount(CLUSTER, WEIGHT * side) for side in sides)
        sums = found.wrong, found.right, found.wrong_squares, found.right_squares, found.products
        expected = wrong.sum(), right.sum(), wrong @ wrong, right @ right, wrong @ right
        assert [each[level] for each in sums] == pytest.approx(expected, abs=1e-9)
        assert found.heaviest[level] == pytest.approx((wrong + right).max())
