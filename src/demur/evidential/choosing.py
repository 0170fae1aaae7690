"""Which rows to label next: doubtful ones that are unlike each other.

Of the 10 B rows with the smallest margin, k-means makes B clusters, each row weighted by one less
its margin, and the most central row of each is chosen (after Zhdanov 2019, "Diverse mini-batch
active learning").
"""

import numpy as np
import torch
from torch import Tensor

from demur.core.arithmetic import Array

CANDIDATES_A_LABEL = 10
_ITERATIONS, _CLUSTERS_AT_ONCE = 10, 1000


def chosen_rows(places: Array, doubt: Array, decision: Array, count: int) -> Array:
    """The numbers of `count` of these candidates, or of all if there are no more.

    The cost of k-means grows with the square of the count, so a large one is shared among parts
    of the candidates, in which each `decision` mostly stays together.
    """
    if len(doubt) <= count:
        return np.arange(len(doubt))
    random, parts = np.random.default_rng(0), -(-count // _CLUSTERS_AT_ONCE)
    points, weight = torch.from_numpy(places).float(), torch.from_numpy(doubt).float() + 1e-9
    shares = map(len, np.array_split(np.arange(count), parts))
    groups = np.array_split(np.argsort(decision, kind="stable"), parts)
    return np.concatenate(
        [
            rows[_central(points[rows], weight[rows], share, random)]
            for rows, share in zip(groups, shares, strict=True)
        ]
    )


def _central(points: Tensor, weight: Tensor, count: int, random: np.random.Generator) -> Array:
    """Each cluster's member that is nearest to its centre. Doubtful rows fill the empty ones."""
    centres = _seeds(points, weight, count, random)
    for _ in range(_ITERATIONS):
        cluster = torch.cdist(points, centres).argmin(dim=1)
        mass = torch.zeros(count).index_add(0, cluster, weight)[:, None]
        total = torch.zeros_like(centres).index_add(0, cluster, weight[:, None] * points)
        centres = torch.where(mass > 0, total / mass, centres)
    distance, cluster = torch.cdist(points, centres).min(dim=1)
    by_distance = distance.argsort(stable=True).numpy()
    central = by_distance[np.unique(cluster.numpy()[by_distance], return_index=True)[1]]
    by_doubt = weight.argsort(descending=True, stable=True).numpy()
    return np.concatenate([central, by_doubt[~np.isin(by_doubt, central)]])[:count]


def _seeds(points: Tensor, weight: Tensor, count: int, random: np.random.Generator) -> Tensor:
    """The start of k-means++: rows drawn by weight times squared distance to those before."""
    lengths, nearest, drawn = points.square().sum(dim=1), torch.ones(len(points)), []
    for draw in range(count):
        chance = (weight * nearest).double().numpy() + 1e-300
        drawn.append(row := int(random.choice(len(points), p=chance / chance.sum())))
        squared = (lengths - 2 * points @ points[row] + lengths[row]).clamp_min(0)
        nearest = nearest.minimum(squared) if draw else squared
    return points[drawn]
