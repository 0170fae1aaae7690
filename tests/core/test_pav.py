import itertools
from fractions import Fraction

import numpy as np
import pytest
from sklearn.isotonic import isotonic_regression

from demur.core.pav import isotonic_fit


def test_every_short_sequence_matches_the_max_min_formula():
    for labels in (s for n in range(1, 8) for s in itertools.product((0, 1), repeat=n)):
        n = len(labels)
        expected = [
            max(
                min(Fraction(sum(labels[i : j + 1]), j + 1 - i) for j in range(k, n))
                for i in range(k + 1)
            )
            for k in range(n)
        ]
        positive = np.array([Fraction(label) for label in labels], dtype=object)
        assert list(isotonic_fit(positive, np.full(n, Fraction(1), dtype=object))) == expected


@pytest.mark.parametrize("size", [300, 30_000])
def test_weighted_floats_match_scikit_learn(size):
    random = np.random.default_rng(0)
    weight, mean = random.random(size) + 0.1, random.random(size) * np.linspace(0, 1, size)
    assert isotonic_fit(mean * weight, weight) == pytest.approx(
        isotonic_regression(mean, sample_weight=weight)
    )
