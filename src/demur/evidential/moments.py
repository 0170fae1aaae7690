"""The moments of an Extended Flexible Dirichlet, in O(K) and without cancellation.

They follow from the Dirichlet's own mean and variance, by the law of total variance over the
choice of an advocate.

The textbook E[π²] − μ² turns negative in float32 once a model is confident. Here the logits are
never exponentiated: each moment is built from shares, which lie in [0, 1]. Nothing multiplies
matrices, so autocast finds no operation whose precision it could lower.
"""

import torch
from torch import Tensor
from torch.distributions.utils import lazy_property
from torch.nn.functional import logsigmoid

# Stands in for a log weight of −∞, whose softmax and gradient can be NaN.
_NO_WEIGHT = -1e30


def total(values: Tensor) -> Tensor:
    """The sum over the classes, keeping their axis."""
    return values.sum(-1, keepdim=True)


def others(values: Tensor) -> Tensor:
    """For each non-negative entry, the sum of the rest.

    Only the largest can exceed half the total, so only there would subtracting lose digits.
    """
    largest = values.argmax(-1, keepdim=True)
    return (total(values) - values).scatter(-1, largest, total(values.scatter(-1, largest, 0.0)))


class Moments:
    """The mean and covariance, from the logits u = log alpha, g and t = log tau, of one shape.

    With A = Σ alpha, the evidence is shared out as a = alpha / A. Advocate k has weight w_k, and
    its total S_k = A + tau_k is part push, r_k = tau_k / S_k, and part evidence, s_k = A / S_k.
    So its Dirichlet has the mean m_k = s_k a + r_k e_k, where e_k is 1 at class k alone.

    The leader is the class with the most evidence. Sums over the classes keep their last axis.
    """

    def __init__(self, u: Tensor, g: Tensor, t: Tensor) -> None:
        self.u, self.g, self.t = u, g.clamp_min(_NO_WEIGHT), t
        peak, self._leader = u.detach().max(-1, keepdim=True)
        # Taking the peak off first keeps the digits that a large log A would round away.
        excess = (u - peak).logsumexp(-1, keepdim=True)
        self.log_evidence = peak + excess
        self.log_a = (u - peak) - excess
        self.push_odds = (t - peak) - excess

    @lazy_property
    def a(self) -> Tensor:
        return self.log_a.exp()

    @lazy_property
    def not_a(self) -> Tensor:
        """1 − a, without the subtraction."""
        return others(self.a)

    @lazy_property
    def w(self) -> Tensor:
        return self.g.softmax(-1)

    @lazy_property
    def log_w(self) -> Tensor:
        return self.g.log_softmax(-1)

    @lazy_property
    def r(self) -> Tensor:
        return self.push_odds.sigmoid()

    @lazy_property
    def s(self) -> Tensor:
        return (-self.push_odds).sigmoid()

    @lazy_property
    def log_r(self) -> Tensor:
        return logsigmoid(self.push_odds)

    @lazy_property
    def log_s(self) -> Tensor:
        return logsigmoid(-self.push_odds)

    @lazy_property
    def log_totals(self) -> Tensor:
        """ln S_k."""
        return torch.logaddexp(self.log_evidence, self.t)

    @lazy_property
    def evidence_share(self) -> Tensor:
        """c = Σ_k w_k s_k, the share of the mean that comes from the evidence."""
        return total(self.w * self.s)

    @lazy_property
    def pushed(self) -> Tensor:
        """w_j r_j, the probability that each class owes to its own advocate."""
        return self.w * self.r

    @lazy_property
    def mean(self) -> Tensor:
        """μ = Σ_k w_k m_k, which for class j is c a_j + w_j r_j."""
        return (self.evidence_share * self.a + self.pushed).clamp_max(1)

    @lazy_property
    def log_mean(self) -> Tensor:
        """ln μ, summed in logs so that it stays finite where μ underflows."""
        log_share = (self.log_w + self.log_s).logsumexp(-1, keepdim=True)
        return torch.logaddexp(log_share + self.log_a, self.log_w + self.log_r).clamp_max(0)

    @lazy_property
    def intra(self) -> Tensor:
        """Each class's variance within an advocate's Dirichlet, averaged over the advocates.

        It is Σ_k w_k m_kj (1 − m_kj) / (S_k + 1). With the terms of `_within_terms`, that is

            shared · a_j (1 − a_j) + a_j Σ_(k ≠ j) own_k + (1 − a_j) own_j
        """
        shared, own = self._within_terms
        return shared * self.a * self.not_a + self.a * others(own) + self.not_a * own

    @lazy_property
    def inter(self) -> Tensor:
        """Each class's variance between the advocates' means, Σ_k w_k (m_kj − μ_j)².

        With r̄ and V the mean and the variance of r under w, that is

            a_j² V + w_j r_j ((1 − w_j) r_j − 2 a_j (r_j − r̄))

        For the leader, r̄ and V are taken over the other advocates alone, and it is

            (1 − w_j) (a_j² V + w_j (r_j (1 − a_j) + a_j r̄)²)
        """
        a, w, r, leader = self.a, self.w, self.r, self._leader
        not_w = others(w)
        deviation, spread = self._push_spread(w)
        # This cancels little while a ≤ 1/2, as it is for every class but the leader.
        inter = (a**2 * spread + self.pushed * (not_w * r - 2 * a * deviation)).clamp_min(0)

        # The leader gets a sum of non-negative terms, too dear to use for all K classes.
        rivals = self.g.scatter(-1, leader, -torch.inf).softmax(-1)
        _, rival_spread = self._push_spread(rivals)
        a, not_a, w, not_w, own_r = (x.gather(-1, leader) for x in (a, self.not_a, w, not_w, r))
        gap = own_r * not_a + a * total(rivals * r)
        return inter.scatter(-1, leader, not_w * (a**2 * rival_spread + w * gap**2))

    @lazy_property
    def covariance(self) -> Tensor:
        """The K × K covariance. Its diagonal is `inter + intra`, whose terms it shares.

        With x_j = w_j r_j (r_j − r̄) + own_j, the entry for two classes i ≠ j is

            (V − shared) a_i a_j − a_i x_j − a_j x_i − w_i r_i w_j r_j
        """

        def outer(left: Tensor, right: Tensor) -> Tensor:
            return left.unsqueeze(-1) * right.unsqueeze(-2)

        a, pushed = self.a, self.pushed
        shared, own = self._within_terms
        deviation, spread = self._push_spread(self.w)
        cross = outer(a, pushed * deviation + own)
        pairs = (spread - shared).unsqueeze(-1) * outer(a, a)
        pairs = pairs - (cross + cross.mT) - outer(pushed, pushed)

        classes = torch.arange(a.shape[-1], device=a.device)
        is_diagonal, is_leader = classes == classes.unsqueeze(-1), classes == self._leader
        variance = (self.inter + self.intra).unsqueeze(-1)
        pairs = torch.where(is_diagonal, variance, pairs)
        # The leader's entries cancel badly, but each row sums to zero, which gives them exactly.
        with_leader = -pairs.masked_fill(is_leader.unsqueeze(-2), 0).sum(-1)
        pairs = torch.where(is_leader.unsqueeze(-2), with_leader.unsqueeze(-1), pairs)
        pairs = torch.where(is_leader.unsqueeze(-1), with_leader.unsqueeze(-2), pairs)
        return torch.where(is_diagonal, variance, pairs)

    @lazy_property
    def _within_terms(self) -> tuple[Tensor, Tensor]:
        """shared = Σ_k w_k s_k² / (S_k + 1), and own_k = w_k s_k r_k / (S_k + 1)."""
        doubt = self.w * (-self.log_totals).sigmoid() * self.s
        return total(doubt * self.s), doubt * self.r

    def _push_spread(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """The deviations of r from its weighted mean, and their variance."""
        heaviest = weights.argmax(-1, keepdim=True)
        # This is r − r[heaviest], in a form that survives both being close to 1.
        gaps = self.r * self.s.gather(-1, heaviest) - self.s * self.r.gather(-1, heaviest)
        deviation = gaps - total(weights * gaps)
        return deviation, total(weights * deviation**2)
