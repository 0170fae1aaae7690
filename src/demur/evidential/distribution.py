"""The Extended Flexible Dirichlet: a distribution over class probabilities.

It is from Ongaro, Migliorati and Ascari (2020), "A new mixture model on the simplex". This file
is its public face; `moments.py` and `entropy.py` hold the formulas.
"""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Self

import torch
from torch import Tensor
from torch.distributions import Categorical, Dirichlet, Distribution, Gamma, constraints
from torch.distributions.utils import lazy_property

from demur.core.errors import DemurError
from demur.evidential.entropy import EntropyParts, entropy_of, entropy_parts
from demur.evidential.moments import Moments

# Loose enough for weights that were rounded to bfloat16.
_SUM_TOLERANCE = 1e-2


class FlexibleDirichlet(Distribution):
    """The mixture Σ_k omega_k Dir(alpha + tau_k e_k), with the classes on the last axis.

    Every class has an advocate. All start from the evidence `alpha`, advocate k adds `tau[k]` to
    its own class, and `omega` says how far each is believed. Quantities are computed on first use,
    in float32 or better, and cost O(K) unless they are K × K. There is no `rsample`, because the
    choice of an advocate is discrete.

    >>> opinion = FlexibleDirichlet(alpha=[1, 2, 3], omega=[1 / 2, 1 / 3, 1 / 6], tau=[6, 3, 2])
    >>> opinion.mean
    tensor([0.3495, 0.3102, 0.3403])
    >>> opinion.epistemic_inter, opinion.epistemic_intra
    (tensor(0.1033), tensor(0.0507))
    """

    arg_constraints = {  # noqa: RUF012
        "alpha": constraints.independent(constraints.positive, 1),
        "omega": constraints.simplex,
        "tau": constraints.independent(constraints.positive, 1),
    }
    support = constraints.simplex

    def __init__(
        self,
        alpha: Tensor | Sequence[float],
        omega: Tensor | Sequence[float],
        tau: Tensor | Sequence[float],
    ) -> None:
        alpha, omega, tau = _aligned(alpha=alpha, omega=omega, tau=tau)
        for name, values in ("alpha", alpha), ("tau", tau):
            if not ((values > 0) & values.isfinite()).all():
                raise DemurError(
                    f"{name} must be positive and finite. "
                    "For a network's raw outputs, use FlexibleDirichlet.from_logits."
                )
        if not _is_on_simplex(omega):
            raise DemurError(
                "omega must be non-negative and sum to 1 over the last axis. "
                "Divide it by its sum, or use FlexibleDirichlet.from_logits."
            )
        is_zero = omega == 0
        log_omega = omega.masked_fill(is_zero, 1).log().masked_fill(is_zero, -torch.inf)
        self._start(alpha.log(), log_omega, tau.log())

    @classmethod
    def from_logits(cls, u: Tensor, g: Tensor, t: Tensor) -> Self:
        """The distribution with alpha = exp(u), omega = softmax(g) and tau = exp(t).

        Only shapes are checked: looking at values would make each step wait for the GPU.
        """
        opinion = cls.__new__(cls)
        opinion._start(*_aligned(u=u, g=g, t=t))
        return opinion

    def _start(self, u: Tensor, g: Tensor, t: Tensor) -> None:
        self._moments = Moments(u, g, t)
        super().__init__(u.shape[:-1], u.shape[-1:], validate_args=False)

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        """The same distribution, repeated to a larger batch."""
        return self.from_logits(*(x.expand(*batch_shape, -1) for x in self.logits))

    def scaled(self, log_rho: Tensor | float) -> Self:
        """A copy with alpha and tau both multiplied by rho, one factor for each item of the batch.

        The mean and the disagreement between advocates stay; a smaller rho raises their doubt.
        """
        u, g, t = self.logits
        shift = torch.as_tensor(log_rho, dtype=u.dtype, device=u.device)
        if shift.ndim and shift.shape != self.batch_shape:
            raise DemurError(
                f"log_rho has shape {tuple(shift.shape)}. "
                f"Give one number, or the batch's shape, {tuple(self.batch_shape)}."
            )
        return self.from_logits(u + shift.unsqueeze(-1), g, t + shift.unsqueeze(-1))

    @property
    def logits(self) -> tuple[Tensor, Tensor, Tensor]:
        """The u, g and t from which `from_logits` makes this distribution."""
        return self._moments.u, self._moments.g, self._moments.t

    @lazy_property
    def alpha(self) -> Tensor:
        """The evidence for each class, which all the advocates share."""
        return self._moments.u.exp()

    @property
    def omega(self) -> Tensor:
        """The judge's weight for each advocate. The weights sum to 1."""
        return self._moments.w

    @property
    def log_omega(self) -> Tensor:
        """The log of `omega`, finite even where a weight underflows."""
        return self._moments.log_w

    @lazy_property
    def tau(self) -> Tensor:
        """How hard each advocate pushes its own class."""
        return self._moments.t.exp()

    @property
    def log_evidence(self) -> Tensor:
        """The log of the sum of alpha."""
        return self._moments.log_evidence.squeeze(-1)

    @property
    def mean(self) -> Tensor:
        """The predicted probabilities, Σ_k omega_k (alpha + tau_k e_k) / (Σ alpha + tau_k)."""
        return self._moments.mean

    @property
    def log_mean(self) -> Tensor:
        """The log of `mean`, finite even where the mean underflows."""
        return self._moments.log_mean

    @property
    def variance(self) -> Tensor:
        """The variance of each class's probability."""
        return self._moments.inter + self._moments.intra

    @property
    def covariance(self) -> Tensor:
        """The K × K covariance of the probabilities."""
        return self._moments.covariance

    @property
    def aleatoric(self) -> Tensor:
        """The entropy of the mean, in nats."""
        return entropy_of(self.log_mean)

    @property
    def epistemic(self) -> Tensor:
        """The trace of the covariance."""
        return self.epistemic_inter + self.epistemic_intra

    @property
    def epistemic_inter(self) -> Tensor:
        """The part of `epistemic` that comes from the advocates disagreeing."""
        return self._moments.inter.sum(-1)

    @property
    def epistemic_intra(self) -> Tensor:
        """The part of `epistemic` that comes from each advocate being short of evidence."""
        return self._moments.intra.sum(-1)

    @property
    def expected_entropy(self) -> Tensor:
        """The mean entropy of the probabilities drawn, in nats."""
        return self._entropy_parts.expected

    @property
    def mutual_information(self) -> Tensor:
        """The information between the label and the probabilities: `aleatoric − expected_entropy`.

        In float32, values under 1e-5 are rounding.
        """
        return self.mutual_information_inter + self.mutual_information_intra

    @property
    def mutual_information_inter(self) -> Tensor:
        """The part of `mutual_information` that comes from the advocates disagreeing."""
        return self._entropy_parts.inter

    @property
    def mutual_information_intra(self) -> Tensor:
        """The part of `mutual_information` that comes from scarce evidence."""
        return self._entropy_parts.intra

    @lazy_property
    def _entropy_parts(self) -> EntropyParts:
        return entropy_parts(self._moments)

    @property
    def experts(self) -> Dirichlet:
        """Each advocate's Dirichlet, on a new last batch axis. `omega` mixes them. K × K."""
        return Dirichlet(self.alpha.unsqueeze(-2) + self.tau.diag_embed(), validate_args=False)

    @property
    def expert_means(self) -> Tensor:
        """Row k is the mean of advocate k. K × K."""
        moments = self._moments
        return moments.s.unsqueeze(-1) * moments.a.unsqueeze(-2) + moments.r.diag_embed()

    @property
    def evidence_share(self) -> Tensor:
        """The c in mean = c × evidence_mean + (1 − c) × advocacy_mean."""
        return self._moments.evidence_share.squeeze(-1)

    @property
    def evidence_mean(self) -> Tensor:
        """The mean of Dir(alpha): the prediction if no advocate spoke."""
        return self._moments.a

    @property
    def advocacy_mean(self) -> Tensor:
        """A softmax of the advocates' weighted pushes."""
        return (self._moments.log_w + self._moments.log_r).softmax(-1)

    @torch.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws of the class probabilities. They carry no gradient.

        An advocate k is drawn from omega. Then each class j gets a Gamma(alpha_j + tau_k 1[j = k]),
        and these are divided by their sum.
        """
        shape = torch.Size((*sample_shape, *self.batch_shape, *self.event_shape))
        u, g, t = (x.double().expand(shape) for x in self.logits)
        advocate = Categorical(logits=g, validate_args=False).sample().unsqueeze(-1)
        concentration = u.exp().scatter_add(-1, advocate, t.gather(-1, advocate).exp())
        # Gamma(c) underflows for small c. It equals Gamma(c + 1) U^(1/c), whose log does not.
        log_gamma = Gamma(concentration + 1, 1.0, validate_args=False).sample().log()
        log_uniform = (-torch.rand_like(concentration)).log1p()
        return (log_gamma + log_uniform / concentration).softmax(-1).to(self._moments.u.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        """The log density, ln Σ_k omega_k Dir(value | alpha + tau_k e_k), in float64.

        Its log-gamma terms cancel, so it is accurate only for logits up to 20.
        """
        has_classes = value.shape[-1:] == self.event_shape
        if not (has_classes and _is_on_simplex(value) and (value > 0).all()):
            raise DemurError(
                "The density is defined strictly inside the simplex. "
                f"Give {self.event_shape[0]} positive probabilities that sum to 1."
            )
        u, g, t = (x.double() for x in self.logits)
        alpha, tau, log_value = u.exp(), t.exp(), value.double().log()
        # A sum that is off by a float32 rounding would be magnified by the concentration.
        log_value = log_value.log_softmax(-1)
        shared = ((alpha - 1) * log_value - alpha.lgamma()).sum(-1)
        totals = alpha.sum(-1, keepdim=True) + tau
        pushes = totals.lgamma() + alpha.lgamma() - (alpha + tau).lgamma() + tau * log_value
        return shared + (g.log_softmax(-1) + pushes).logsumexp(-1)

    def __repr__(self) -> str:
        batch, classes = tuple(self.batch_shape), self.event_shape[0]
        return f"{type(self).__name__}(batch_shape={batch}, classes={classes})"


def _is_on_simplex(values: Tensor) -> bool:
    return bool((values >= 0).all() and ((values.sum(-1) - 1).abs() <= _SUM_TOLERANCE).all())


def _aligned(**named: Tensor | Sequence[float]) -> list[Tensor]:
    """The tensors in one shape and one type, which is float32 or wider."""
    tensors = [torch.as_tensor(values) for values in named.values()]
    dtype = reduce(torch.promote_types, (x.dtype for x in tensors), torch.float32)
    shapes = ", ".join(f"{name} {tuple(x.shape)}" for name, x in zip(named, tensors, strict=True))
    try:
        shape = torch.broadcast_shapes(*(x.shape for x in tensors))
    except (RuntimeError, ValueError):
        raise DemurError(
            f"These shapes do not match: {shapes}. Give each one value for every class."
        ) from None
    if not shape or shape[-1] < 2:
        raise DemurError(f"The shapes are {shapes}. Put two or more classes on the last axis.")
    return [x.to(dtype).expand(shape) for x in tensors]
