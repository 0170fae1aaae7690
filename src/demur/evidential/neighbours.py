"""The nearest training rows, overall and in each class, in memory that does not grow with them.

The search is exact, by Euclidean distance. For that distance as a sign of an unfamiliar row, see
Sun et al. (2022), "Out-of-distribution detection with deep nearest neighbors".
"""

from dataclasses import dataclass

import torch
from torch import Tensor

NEAREST, NEAREST_IN_CLASS = 5, 3
_QUERIES, _BLOCK = 1024, 8192


@dataclass(frozen=True)
class Neighbours:
    """Squared distances: to the nearest `rows`, and the mean to each class's nearest few."""

    distances: Tensor
    rows: Tensor
    by_class: Tensor


def search(queries: Tensor, bank: Tensor, class_sizes: Tensor) -> Neighbours:
    """Each query's neighbours among the `bank`'s rows, which are in order of class."""
    parts = [_search(some, bank, class_sizes.tolist()) for some in queries.split(_QUERIES)]
    return Neighbours(*(torch.cat(side) for side in zip(*parts, strict=True)))


def _search(queries: Tensor, bank: Tensor, class_sizes: list[int]) -> tuple[Tensor, Tensor, Tensor]:
    """The fields of `Neighbours` for some queries, comparing one block of the bank at a time.

    ‖q − b‖² = ‖b‖² − 2 q·b + ‖q‖². The last term does not change the order, so it is added only
    to the few that are kept.
    """
    lengths = queries.square().sum(dim=1, keepdim=True)
    best = queries.new_empty(len(queries), 0)
    rows = torch.empty(len(queries), 0, dtype=torch.long, device=queries.device)
    by_class, first = [], 0
    for size in class_sizes:
        own = best[:, :0]
        for start in range(first, first + size, _BLOCK):
            block = bank[start : min(start + _BLOCK, first + size)].to(queries)
            partial = torch.addmm(block.square().sum(dim=1), queries, block.T, alpha=-2)
            found, places = _smallest(partial, NEAREST)
            found = (found + lengths).clamp_min(0)
            own, _ = _smallest(torch.cat([own, found], dim=1), NEAREST_IN_CLASS)
            best, kept = _smallest(torch.cat([best, found], dim=1), NEAREST)
            rows = torch.cat([rows, places + start], dim=1).gather(1, kept)
        by_class.append(own.mean(dim=1))
        first += size
    return best, rows, torch.stack(by_class, dim=1)


def _smallest(values: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Each row's smallest values, and their places."""
    return values.topk(min(count, values.shape[1]), dim=1, largest=False)
