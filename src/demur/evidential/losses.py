"""The loss that trains MoDEX, and the two measures of fit that the baselines share with it."""

import math
from typing import Literal

import torch
from torch import Tensor

from demur.core.errors import DemurError
from demur.evidential.checks import check_choice, check_weights, one_hot
from demur.evidential.distribution import FlexibleDirichlet

# The penalty is on tau itself, and exp overflows float32 a little beyond this.
_LARGEST_LOG_TAU = 80.0


def modex_loss(
    opinion: FlexibleDirichlet,
    labels: Tensor,
    *,
    smoothing: float = 0.1,
    kl: Literal["reverse", "forward"] = "reverse",
    fit: Literal["squared", "log"] = "squared",
    mean_weight: float = 1.0,
    omega_weight: float = 1.0,
    kl_weight: float = 1.0,
    reduction: Literal["mean", "sum", "none"] = "mean",
) -> Tensor:
    """MoDEX's loss: it fits the mean and omega to the labels, and softmax(tau) to smoothed ones.

    With y the one-hot label, the paper's loss for a row is the sum below. Each term has a weight.

        ‖y − mean‖² + ‖y − omega‖² + KL(softmax(tau) ‖ smoothed labels)

    `fit="log"` puts the log loss in place of the two squares, which learns faster when there are
    many classes. `kl="forward"` swaps the two sides of the KL. The smoothed labels give the true
    class 1 − `smoothing`, and share the rest equally.
    """
    check_choice("kl", kl, ("reverse", "forward"))
    check_choice("fit", fit, ("squared", "log"))
    check_choice("reduction", reduction, ("mean", "sum", "none"))
    check_weights(mean_weight=mean_weight, omega_weight=omega_weight, kl_weight=kl_weight)
    if not 0 <= smoothing < 1:
        raise DemurError(f"smoothing is {smoothing}. Give a share from 0 to below 1, such as 0.1.")
    if smoothing == 0 and kl == "reverse":
        raise DemurError(
            "With no smoothing the reverse KL is infinite. "
            'Give a smoothing above 0, or use kl="forward".'
        )

    is_true = one_hot(labels, opinion.log_omega)
    if fit == "squared":
        of_mean, of_omega = (squared_error(p, is_true) for p in (opinion.mean, opinion.omega))
    else:
        of_mean, of_omega = (log_loss(p, is_true) for p in (opinion.log_mean, opinion.log_omega))
    penalty = _push_divergence(opinion.logits[2], is_true, smoothing, kl)
    losses = mean_weight * of_mean + omega_weight * of_omega + kl_weight * penalty
    if reduction == "none":
        return losses
    return losses.mean() if reduction == "mean" else losses.sum()


def squared_error(probabilities: Tensor, is_true: Tensor) -> Tensor:
    """Each row's Brier score, Σ_k (y_k − p_k)², where y is the one-hot label."""
    return (is_true.to(probabilities.dtype) - probabilities).square().sum(-1)


def log_loss(log_probabilities: Tensor, is_true: Tensor) -> Tensor:
    """Each row's cross-entropy: −ln of the true class's probability."""
    return -torch.where(is_true, log_probabilities, 0).sum(-1)


def _push_divergence(log_tau: Tensor, is_true: Tensor, smoothing: float, kl: str) -> Tensor:
    """KL(p ‖ q) = Σ p ln(p/q) between softmax(tau) and the smoothed labels, in `kl`'s order.

    The softmax is of tau itself, not of its log. With no smoothing, the forward KL is the log loss.
    """
    log_push = log_tau.clamp_max(_LARGEST_LOG_TAU).exp().log_softmax(-1)
    if smoothing == 0:
        return log_loss(log_push, is_true)
    log_target = torch.full_like(log_push, math.log(smoothing / (is_true.shape[-1] - 1)))
    log_target = log_target.masked_fill(is_true, math.log1p(-smoothing))
    first, second = (log_push, log_target) if kl == "reverse" else (log_target, log_push)
    return (first.exp() * (first - second)).sum(-1).clamp_min(0)
