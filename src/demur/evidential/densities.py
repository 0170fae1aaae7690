"""How densely the training features lie around a point, for DAEDL.

The density is Σ_k N(x | centre_k, Σ_k), with one Gaussian for each class and equal weights, as in
Gaussian discriminant analysis.
"""

import torch
from torch import Tensor, nn

from demur.core.errors import DemurError

_JITTERS = (0.0, *(10.0**power for power in range(-12, 13)))


class ClassDensities(nn.Module):
    """One full-covariance Gaussian for each class. It holds classes × features² numbers."""

    centres: Tensor
    whiteners: Tensor
    log_heights: Tensor
    extremes: Tensor

    def __init__(self, in_features: int, classes: int, ridge: float) -> None:
        super().__init__()
        self.ridge = ridge
        self.register_buffer("centres", torch.zeros(classes, in_features))
        self.register_buffer("whiteners", torch.zeros(classes, in_features, in_features))
        self.register_buffer("log_heights", torch.zeros(classes))
        self.register_buffer("extremes", torch.zeros(2))

    @torch.no_grad()
    def fit(self, features: Tensor, is_member: Tensor) -> None:
        """Fits each class's mean and covariance Σ, and finds the training rows' range of density.

        With L the Cholesky factor of Σ + ridge × I, the whitener is L⁻¹ and the log height is
        −ln det L. `is_member` marks each row's class.
        """
        if not len(features) or not features.isfinite().all():
            raise DemurError(
                "Densities cannot be fitted to features that are missing or not finite. "
                "Give every training row; if training diverged, lower the learning rate."
            )
        identity = torch.eye(features.shape[-1], dtype=torch.float64, device=features.device)
        self.log_heights.fill_(-torch.inf)  # a class with no rows adds no density
        for label in is_member.any(0).nonzero().flatten().tolist():
            rows = features[is_member[:, label]].double()
            centred = rows - rows.mean(0)
            covariance = centred.T @ centred / max(len(rows) - 1, 1)
            factor = _factorise(covariance + self.ridge * identity, identity)
            self.centres[label] = rows.mean(0)
            self.whiteners[label] = torch.linalg.solve_triangular(factor, identity, upper=False)
            self.log_heights[label] = -factor.diagonal().log().sum()
        self.extremes.copy_(torch.stack(self._log_density(features).aminmax()))

    def forward(self, features: Tensor) -> Tensor:
        """The log density on a scale from 0 to 1, those of the extreme training rows.

        It is 1 everywhere until `fit` has found a range.
        """
        low, high = self.extremes
        if not high > low:
            return self.extremes.new_ones(features.shape[:-1])
        found: Tensor = ((self._log_density(features) - low) / (high - low)).clamp(0, 1)
        return found

    def _log_density(self, features: Tensor) -> Tensor:
        """The log density, ln Σ_k exp(log_height_k − ‖whitener_k (x − centre_k)‖² / 2).

        Its constant is left out. One class is taken at a time, so memory does not grow with them.
        """
        points = features.double()
        density = points.new_full(points.shape[:-1], -torch.inf)
        gaussians = zip(self.centres, self.whiteners, self.log_heights, strict=True)
        for centre, whitener, log_height in gaussians:
            squares = ((points - centre) @ whitener.double().T).square().sum(-1)
            density = torch.logaddexp(density, log_height - squares / 2)
        return density


def _factorise(covariance: Tensor, identity: Tensor) -> Tensor:
    """The Cholesky factor, after the least jitter that float32, in which it is kept, needs."""
    for jitter in _JITTERS:
        factor: Tensor
        factor, failure = torch.linalg.cholesky_ex((covariance + jitter * identity).float())
        if not failure:
            return factor.double()
    raise DemurError("A class's features are too large to fit a Gaussian to. Standardise them.")
