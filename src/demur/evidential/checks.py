"""Checks on the arguments of the heads and the losses."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from demur.core.errors import DemurError


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise DemurError(f"{name} cannot be {value!r}. Choose from: {', '.join(choices)}.")


def check_count(name: str, value: int, least: int = 1) -> None:
    if not value >= least:
        raise DemurError(f"{name} is {value}. Give a whole number, {least} or more.")


def check_weights(**weights: float) -> None:
    for name, weight in weights.items():
        if not 0 <= weight < math.inf:
            raise DemurError(f"{name} is {weight}. Give a finite number, 0 or more.")


def one_hot(labels: Tensor, scores: Tensor) -> Tensor:
    """A mask in the shape of the scores, true at each row's class."""
    *batch, classes = scores.shape
    if labels.is_floating_point() or labels.shape != tuple(batch):
        raise DemurError(
            f"The labels are {labels.dtype} of shape {tuple(labels.shape)}. "
            f"Give integer class indices of shape {tuple(batch)}."
        )
    mask = labels.unsqueeze(-1) == torch.arange(classes, device=labels.device)
    if not mask.any(-1).all():
        raise DemurError(
            f"The labels run from {int(labels.min())} to {int(labels.max())}. "
            f"With {classes} classes, number them from 0 to {classes - 1}."
        )
    return mask
