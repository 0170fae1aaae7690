from unittest import mock

import numpy as np
import pytest

from demur.metrics import differences
from demur.metrics.intervals import Mean


@pytest.mark.parametrize("seed", range(5))
def test_pruning_the_pairs_loses_no_bound(seed):
    random = np.random.default_rng(seed)
    size = random.integers(2, 500, 150).astype(float)
    hits = random.binomial(size.astype(int), 0.4).astype(float)
    means = Mean.of_rate(hits, size, hits, size)

    def bounds():
        sure = differences.surely_above(means, 1e-4, 0.8)
        possible = differences.possibly_above(means, 0.025)
        ends = (sure.difference - sure.margin).max(), (possible.difference + possible.margin).max()
        return np.hstack([ends, *differences.ratio_bounds(means, 0.05)])

    pruned = bounds()
    with mock.patch.object(differences, "_FEW_GROUPS", 1000):
        assert pruned == pytest.approx(bounds())


def test_the_p_value_approaches_the_two_proportion_z_test():
    hits, size = np.array([500_000.0, 502_000.0]), np.array([1e6, 1e6])
    one_sided = differences.equality_p_value(Mean.of_rate(hits, size, hits, size), 0.025)
    assert one_sided == pytest.approx(0.002339, rel=0.01)
