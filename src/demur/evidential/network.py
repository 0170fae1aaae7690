"""The network that `demur train` fits: scaling, one optional hidden layer, and a head."""

from typing import Any, Literal

import torch
from torch import Tensor, nn

from demur.evidential.methods import make_head
from demur.saved.versions import Strict

# This many features of like spread are an embedding or an image, not a table of measurements.
_EMBEDDING_WIDTH, _LIKE_SPREAD = 32, 20
_DROPOUT = 0.2
# In standard deviations. Nothing is learnt from farther out, and float32 would overflow.
FARTHEST = 1e4
_AUTHORS = {"kl": "forward", "spectral": "all"}

Schedule = Literal["own", "summary", "authors"]


class Shape(Strict):
    """What it takes to build the network again. `published` is the paper's form of the head.

    `authors` is that form as their code has it.
    """

    method: str
    features: int
    classes: int
    hidden: int
    published: bool
    evidence_bias: float
    linear_judge: bool = False
    authors: bool = False

    @property
    def schedule(self) -> Schedule:
        return "authors" if self.authors else "summary" if self.published else "own"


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
            **(_AUTHORS if shape.authors else {}),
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
        spread = _root_mean_square(varying) if is_embedding else spread.where(spread > 0, 1)
        self.centre.copy_(centre)
        self.spread.copy_(spread)
        self.is_embedding.fill_(is_embedding)

    def scaled(self, features: Tensor) -> Tensor:
        """The features as z-scores, none past `FARTHEST`. A blank row lies at the centre."""
        scores = (features.to(self.centre.device) - self.centre) / self.spread
        return scores.nan_to_num().clamp(-FARTHEST, FARTHEST)

    def inner(self, features: Tensor) -> Tensor:
        """What the head sees: the scaled features, after any hidden layer."""
        hidden: Tensor = self.trunk(self.scaled(features))
        return hidden

    def located(self, features: Tensor) -> Tensor:
        """Where a row lies, for distances: an embedding's direction, or its z-scores."""
        if self.is_embedding:
            return nn.functional.normalize(features.nan_to_num().double(), dim=1).float()
        return self.scaled(features)

    def forward(self, features: Tensor) -> Any:
        return self.head(self.inner(features))


def _root_mean_square(values: Tensor) -> Tensor:
    return values.double().square().mean().sqrt()
