"""A row's distance to each class, from the class's mean and main axes, with no training rows.

It is the Mahalanobis distance of probabilistic PCA (Tipping and Bishop 1999), times the residual
variance v that all the classes share. With mean c and leading eigenpairs (λ, u):

    d(z) = |z − c|² − Σ λ / (λ + v) · (u · (z − c))²
"""

from collections.abc import Iterable

import torch
from torch import Tensor

_MOST_AXES, _ROWS_AN_AXIS = 16, 5
_CELLS_AT_ONCE = 2**22


def fit_subspaces(classes: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """From each class's rows: the means (K, D), and the axes times √(λ / (λ + v)), (K, R, D).

    A class of n rows has min(16, n // 5, D // 2) axes, and zeros after them.
    """
    centres, leading, residual, cells = [], [], 0.0, 0
    for rows in classes:
        count, width = rows.shape
        centres.append(rows.mean(dim=0))
        _, singular, axes = torch.linalg.svd(rows - centres[-1], full_matrices=False)
        rank = min(_MOST_AXES, count // _ROWS_AN_AXIS, width // 2)
        leading.append((singular[:rank].square() / count, axes[:rank].clone()))
        residual, cells = residual + float(singular[rank:].square().sum()), cells + rows.numel()
    shared = max(residual / cells, 1e-12)
    scaled = [axes * (spread / (spread + shared)).sqrt()[:, None] for spread, axes in leading]
    return torch.stack(centres), torch.nn.utils.rnn.pad_sequence(scaled, batch_first=True)


class Subspaces:
    """Gives the squared distances (N, K) of some rows, from what `fit_subspaces` found."""

    def __init__(self, centres: Tensor, axes: Tensor) -> None:
        # The distance is a small difference of large squares, which float32 would leave noisy.
        centres, axes = centres.double(), axes.double()
        self._centres, self._axes = centres, axes.flatten(0, 1)
        self._lengths = centres.square().sum(dim=1)
        self._offsets = (axes @ centres[..., None]).squeeze(2)

    def __call__(self, rows: Tensor) -> Tensor:
        step = max(_CELLS_AT_ONCE // (len(self._axes) + len(self._centres)), 1)
        return torch.cat(
            [self._distances(part.double()).float() for part in rows.cpu().split(step)]
        )

    def _distances(self, rows: Tensor) -> Tensor:
        plain = rows.square().sum(1, keepdim=True) - 2 * rows @ self._centres.T + self._lengths
        along = (rows @ self._axes.T).view(len(rows), *self._offsets.shape) - self._offsets
        return (plain - along.square().sum(dim=2)).clamp_min(0)
