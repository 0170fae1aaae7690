"""The network that `demur train` fits: scaling, one optional hidden layer, and a head."""

from typing import Any

import torch
from torch import Tensor, nn

from demur.evidential.methods import make_head
from demur.saved.versions import Strict

# This many features of like spread are an embedding or an image, not a table of measurements.
_EMBEDDING_WIDTH, _LIKE_SPREAD = 32, 20
_DROPOUT = 0.2


class Shape(Strict):
    """What it takes to build the network again. `published` is the paper's form of the head."""

    method: str
    features: int
    classes: int
    hidden: int
    published: bool
    evidence_bias: float
    linear_judge: bool = False


class Network(nn.Module):
    """Scales the features, passes them through the `trunk`, and gives the `head`'s opinion."""

    centre: Tensor
    spread: Tensor
    is_embedding: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(shape.features))
        self.register_buffer("spread", torch.ones(shape.features))
        self.register_buffer("is_embedding", torch.tensor(False))
        self.trunk: nn.Module = nn.Identity()
        if shape.hidden:
            layers = nn.Linear(shape.features, shape.hidden), nn.ReLU(), nn.Dropout(_DROPOUT)
            on_features = _DROPOUT if shape.features >= _EMBEDDING_WIDTH else 0.0
            self.trunk = nn.Sequential(nn.Dropout(on_features), *layers)
        self.head = make_head(
            shape.method,
            shape.hidden or shape.features,
            shape.classes,
            published=shape.published,
            evidence_bias=shape.evidence_bias,
            **({"linear_judge": True} if shape.linear_judge else {}),
        )

    def fit_scale(self, features: Tensor) -> None:
        """Learns each feature's centre and spread, and whether the features are an embedding.

        An embedding keeps its geometry under one spread, the root mean square of those that vary.
        Other columns each get their own standard deviation.
        """
        spread, centre = torch.std_mean(features, dim=0, correction=0)
        varying = spread[spread > 0]
        is_wide = len(varying) >= _EMBEDDING_WIDTH
        is_embedding = is_wide and bool(varying.max() < _LIKE_SPREAD * varying.median())
        spread = varying.square().mean().sqrt() if is_embedding else spread.where(spread > 0, 1)
        self.centre.copy_(centre)
        self.spread.copy_(spread)
        self.is_embedding.fill_(is_embedding)

    def inner(self, features: Tensor) -> Tensor:
        """What the head sees: the scaled features, after any hidden layer."""
        hidden: Tensor = self.trunk((features - self.centre) / self.spread)
        return hidden

    def located(self, features: Tensor) -> Tensor:
        """Where a row lies for the neighbour search: an embedding's direction, or its z-scores."""
        if self.is_embedding:
            return nn.functional.normalize(features, dim=1)
        return ((features - self.centre) / self.spread).clamp(-1e4, 1e4)

    def forward(self, features: Tensor) -> Any:
        return self.head(self.inner(features))
