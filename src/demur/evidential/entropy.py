"""How the entropy of an Extended Flexible Dirichlet's mean divides, in O(K).

The entropy of the mean is the expected entropy plus the mutual information between the label and
the probabilities (Depeweg et al. 2018). That information divides again, between and within the
advocates. The letters are those of `Moments`.

The errors are small in absolute terms only: in float32, information under 1e-5 is rounding.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from demur.evidential.moments import Moments, others


class EntropyParts(NamedTuple):
    """Three non-negative parts that add up to the entropy of the mean."""

    expected: Tensor
    inter: Tensor
    intra: Tensor


def entropy_of(log_probabilities: Tensor) -> Tensor:
    """The entropy H(p) = −Σ p ln p over the last axis, in nats."""
    return (log_probabilities.exp() * -log_probabilities).sum(-1)


def entropy_parts(moments: Moments) -> EntropyParts:
    """The expected entropy, and the information between and within the advocates.

    Advocate k's Dirichlet has concentrations c_kj with the sum S_k, and the mean m_k. Its expected
    entropy is ψ(S_k + 1) − Σ_j m_kj ψ(c_kj + 1), with ψ the digamma function. So with
    δ(x) = ψ(x + 1) − ln x,

        inter = H(μ) − Σ_k w_k H(m_k)
        intra = Σ_k w_k (Σ_j m_kj δ(c_kj) − δ(S_k))
        expected = Σ_k w_k H(m_k) − intra
    """
    a, w, s, log_a, log_s = moments.a, moments.w, moments.s, moments.log_a, moments.log_s
    # What each advocate's mean gives its own class; to class j it gives s a_j.
    log_own = torch.logaddexp(moments.log_r, log_s + log_a).clamp_max(0)
    own = log_own.exp()
    entropies = s * (others(-a * log_a) - moments.not_a * log_s) - own * log_own
    within = (w * entropies).sum(-1)

    informations = (
        s * others(a * _digamma_excess(moments.u))
        + own * _digamma_excess(torch.logaddexp(moments.u, moments.t))
        - _digamma_excess(moments.log_totals)
    )
    intra = torch.minimum((w * informations).sum(-1).clamp_min(0), within)
    inter = (entropy_of(moments.log_mean) - within).clamp_min(0)
    return EntropyParts(within - intra, inter, intra)


def _digamma_excess(log_x: Tensor) -> Tensor:
    """δ(x) = ψ(x + 1) − ln x, from ln x.

    For large x the two nearly cancel, and the digamma function's asymptotic series takes over:
    1/(2x) − 1/(12x²) + 1/(120x⁴) − 1/(252x⁶).
    """
    switch = 4.0 if log_x.dtype == torch.float64 else 2.0
    # An overflow in the branch not taken would still reach the gradient, as NaN.
    small, y = log_x.clamp_max(switch), (-log_x.clamp_min(switch)).exp()
    series = y / 2 - y**2 / 12 + y**4 / 120 - y**6 / 252
    return torch.where(log_x >= switch, series, torch.digamma(small.exp() + 1) - small)
