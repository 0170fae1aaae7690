"""The calibration and the novelty that demur adds to a head after training, from ordinary rows.

`Blend` calibrates its probabilities, `Scale` puts the parts of novelty on one scale, and
`whitening` measures how far an early layer's features are from the usual.
"""

import torch
from pydantic import PositiveFloat
from torch import Tensor

from demur.saved.versions import Strict

_SHRINKAGE = 0.1
# Far from the data a network's evidence can grow without limit, and must not excuse the distance.
_LEAST_EVIDENCE_PART = -2.0
# The hidden layer's distance finds more, but only that of the features grows without limit.
_DISTANCE_BESIDE_HIDDEN = 0.5


class Blend(Strict):
    """A head's calibration: softmax(sharpness · ln mean − neighbour_weight · distance + shift).

    The sharpness is one over the temperature (Guo et al. 2017). The distance is the squared one to
    each class. The shift changes the class prior.
    """

    sharpness: PositiveFloat = 1.0
    neighbour_weight: float = 0.0
    shift: list[float]

    def log_probabilities(self, log_mean: Tensor, distances: Tensor) -> Tensor:
        shift = log_mean.new_tensor(self.shift)
        logits = self.sharpness * log_mean - self.neighbour_weight * distances + shift
        return logits.log_softmax(1)


def prior_shift(class_sizes: Tensor, *, balanced: bool) -> Tensor:
    """What to add to the logits: −ln(class size) for a `balanced` target (Menon et al. 2021)."""
    log_sizes = class_sizes.log()
    return -(log_sizes if balanced else torch.zeros_like(log_sizes))


def fit_blend(
    log_mean: Tensor, distances: Tensor, labels: Tensor, class_sizes: Tensor, *, balanced: bool
) -> Blend:
    """The blend with the least log loss on the validation rows.

    For a `balanced` target, each class of those rows counts equally, and the shift takes off the
    training prior.
    """
    from scipy.optimize import minimize

    shift = prior_shift(class_sizes.double(), balanced=balanced)
    weight = 1 / labels.bincount()[labels].double() if balanced else shift.new_ones(len(labels))
    unit = float(distances.mean()) or 1.0
    terms = torch.stack([log_mean, -distances / unit]).double()
    true = terms[:, torch.arange(len(labels)), labels]

    def objective(values: list[float]) -> tuple[float, list[float]]:
        """The log loss, with a weak pull to no change that keeps a flawless head's fit finite."""
        parameters = torch.tensor(values, dtype=torch.float64)
        log_p = (torch.einsum("i,ijk->jk", parameters, terms) + shift).log_softmax(1)
        away = (parameters - torch.tensor([1.0, 0.0])) * torch.tensor([1.0, 0.1])
        loss = -log_p[torch.arange(len(labels)), labels] @ weight / weight.mean() + away @ away
        slope = ((terms * log_p.exp()).sum(2) - true) @ weight / weight.mean()
        return float(loss), (slope + 2 * away * torch.tensor([1.0, 0.1])).tolist()

    bounds = [(0.05, 20), (0, 200)]
    sharpness, blend = minimize(objective, [1.0, 0.0], jac=True, bounds=bounds, method="L-BFGS-B").x
    return Blend(sharpness=sharpness, neighbour_weight=blend / unit, shift=shift.tolist())


class Scale(Strict):
    """Each part of novelty, standardised on the validation rows."""

    centre: dict[str, float]
    spread: dict[str, float]

    @classmethod
    def of(cls, parts: dict[str, Tensor]) -> "Scale":
        centre = {name: float(part.mean()) for name, part in parts.items()}
        spread = {name: max(float(part.std(correction=0)), 1e-6) for name, part in parts.items()}
        return cls(centre=centre, spread=spread)

    def standardised(self, parts: dict[str, Tensor]) -> dict[str, Tensor]:
        """Each part as a z-score, (part − centre) / spread. Novelty is their sum.

        With a hidden layer, "distance" is that layer's z-score plus half of the features' own.
        """
        found = {name: (x - self.centre[name]) / self.spread[name] for name, x in parts.items()}
        if "hidden" in found:
            found["distance"] = found.pop("hidden") + _DISTANCE_BESIDE_HIDDEN * found["distance"]
        return found | {"evidence": found["evidence"].clamp_min(_LEAST_EVIDENCE_PART)}


def whitening(early: Tensor) -> tuple[Tensor, Tensor]:
    """The mean, and the matrix W under which ‖(x − mean) W‖ is a shrunk Mahalanobis distance.

    The covariance is pulled a tenth of the way to its mean variance times the identity, so that it
    can be inverted. W is the inverse of its Cholesky factor, transposed.
    """
    covariance = torch.cov(early.double().T, correction=0).reshape(early.shape[1], -1)
    even = torch.eye(len(covariance)) * covariance.diagonal().mean().clamp_min(1e-12)
    root = torch.linalg.cholesky((1 - _SHRINKAGE) * covariance + _SHRINKAGE * even)
    return early.mean(dim=0), torch.linalg.inv(root).T.float().contiguous()
