"""Recognising the rows that a head was made from, by a sketch of four numbers for each.

A sketch is a few fixed projections of the scaled features. Unlike a hash, it survives the last
digits that change when a text is encoded again, or a table is saved again.
"""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from demur.core.arithmetic import Array
from demur.evidential.network import Network

_PROJECTIONS = 4
# An input that was met this often, as in a table of a few categories, is no one row.
_COMMON = 5
# In standard deviations. A table of a few measurements has many close rows that are not the same.
_SAME_EMBEDDING, _SAME_MEASUREMENTS = 2e-3, 2e-6


def sketch(network: Network, features: Tensor) -> Tensor:
    return (network.scaled(features).cpu().double() @ _directions(features.shape[1])).float()


@cache
def _directions(width: int) -> Tensor:
    # NumPy promises that this generator's stream never changes.
    drawn = np.random.RandomState(0).standard_normal((width, _PROJECTIONS))
    return torch.from_numpy(drawn / np.sqrt(width))


class Seen:
    """Says which rows have one of these `sketches`."""

    def __init__(self, network: Network, sketches: Tensor) -> None:
        from scipy.spatial import KDTree

        distinct, copies = np.unique(sketches.numpy(), axis=0, return_counts=True)
        self._network, self._tree = network, KDTree(distinct[copies < _COMMON])
        self._reach = _SAME_EMBEDDING if network.is_embedding else _SAME_MEASUREMENTS

    def __call__(self, features: Tensor) -> Array:
        own = sketch(self._network, features).numpy()
        is_seen: Array = np.isfinite(self._tree.query(own, distance_upper_bound=self._reach)[0])
        return is_seen
