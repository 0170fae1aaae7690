"""The heads that MoDEX is compared with: softmax, dropout, and evidential deep learning (EDL)."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from demur.core.errors import DemurError
from demur.evidential.checks import check_count, check_weights, one_hot
from demur.evidential.densities import ClassDensities
from demur.evidential.distribution import FlexibleDirichlet
from demur.evidential.entropy import entropy_of
from demur.evidential.heads import HeadModule, advocate_network, evidence_network
from demur.evidential.losses import log_loss, squared_error
from demur.evidential.moments import others
from demur.evidential.spectral import spectral_normalise

# DAEDL's concentrations are exp(logit), and past this their log-gammas cancel even in float64.
_LARGEST_LOG_ALPHA = 25.0
# At a density of exactly 0 all of DAEDL's classes would tie, and the first would always win.
_LEAST_DENSITY = 1e-3


@dataclass(frozen=True)
class Scores:
    """A baseline's `Opinion`. Each method has its own `epistemic` score."""

    log_mean: Tensor
    log_evidence: Tensor
    epistemic: Tensor

    @property
    def mean(self) -> Tensor:
        return self.log_mean.exp()

    @property
    def aleatoric(self) -> Tensor:
        """One minus the top probability, summed from the rest so that sure rows do not tie."""
        return others(self.mean).amin(-1)


@dataclass(frozen=True)
class DirichletScores(Scores):
    """The opinion of one Dirichlet, Dir(alpha), whose mean is alpha / Σ alpha.

    `epistemic` is the vacuity, K × prior / Σ alpha: the prior's share of the total concentration.
    """

    log_alpha: Tensor

    @staticmethod
    def of(log_alpha: Tensor, prior: float) -> "DirichletScores":
        log_total = log_alpha.logsumexp(-1)
        vacuity = prior * log_alpha.shape[-1] * (-log_total).exp()
        return DirichletScores(log_alpha.log_softmax(-1), log_total, vacuity, log_alpha)


class SoftmaxHead(HeadModule):
    """A linear layer, trained on the cross-entropy.

    `epistemic` is the energy, −logsumexp(logits) (Liu et al. 2020), which can be negative.
    """

    def __init__(self, in_features: int, classes: int, *, evidence_bias: float = 0.0) -> None:
        super().__init__(in_features, classes)
        self.logits = evidence_network(in_features, (), classes, evidence_bias)

    def forward(self, features: Tensor) -> Scores:
        logits = _widened(self.logits(self._checked(features)))
        log_evidence = logits.logsumexp(-1)
        return Scores(logits.log_softmax(-1), log_evidence, -log_evidence)

    def loss(self, opinion: Scores, labels: Tensor, epoch: int = 0) -> Tensor:
        return log_loss(opinion.log_mean, one_hot(labels, opinion.log_mean)).mean()


class DropoutHead(SoftmaxHead):
    """Monte Carlo dropout on the features (Gal and Ghahramani 2016).

    The mean is that of the passes' probabilities p, and `epistemic` is their mutual information,
    H(mean of p) − mean of H(p). The masks for prediction are drawn once and kept, so a row's answer
    is the same on every call and in any batch.
    """

    masks: Tensor

    def __init__(
        self,
        in_features: int,
        classes: int,
        *,
        evidence_bias: float = 0.0,
        rate: float = 0.2,
        passes: int = 100,
    ) -> None:
        super().__init__(in_features, classes, evidence_bias=evidence_bias)
        if not 0 < rate < 1:
            raise DemurError(f"The dropout rate is {rate}. Give a share between 0 and 1.")
        check_count("passes", passes, least=2)
        self.rate = rate
        self.register_buffer("masks", functional.dropout(torch.ones(passes, in_features), rate))

    def forward(self, features: Tensor) -> Scores:
        logits = _widened(self.logits(self._checked(features)))
        log_evidence = logits.logsumexp(-1)
        if self.training:
            dropped = _widened(self.logits(functional.dropout(features, self.rate)))
            return Scores(dropped.log_softmax(-1), log_evidence, torch.zeros_like(log_evidence))

        # Running totals keep the memory at that of one pass.
        log_total, entropies = torch.full_like(logits, -torch.inf), torch.zeros_like(log_evidence)
        for mask in self.masks:
            log_probabilities = _widened(self.logits(features * mask)).log_softmax(-1)
            log_total = torch.logaddexp(log_total, log_probabilities)
            entropies = entropies + entropy_of(log_probabilities)
        log_mean = log_total.log_softmax(-1)
        information = entropy_of(log_mean) - entropies / len(self.masks)
        return Scores(log_mean, log_evidence, information.clamp_min(0))


class EDLHead(HeadModule):
    """Evidential deep learning: one Dirichlet, with alpha = softplus(logits) + `prior`.

    The defaults are EDL's (Sensoy, Kaplan and Kandemir 2018). Giving `fisher_weight` makes it I-EDL
    (Deng et al. 2023). A smaller `prior` and no `variance` make it R-EDL (Chen, Gao and Xu 2024),
    and with no `kl_weight` as well, their Re-EDL.

    A KL penalty on evidence for wrong classes grows to `kl_weight` over `anneal_epochs`. It grows
    with the number of classes too, and with a hundred or so it stops all learning unless its
    weight is cut.
    """

    def __init__(
        self,
        in_features: int,
        classes: int,
        *,
        evidence_bias: float = 0.0,
        alpha_hidden: Sequence[int] = (),
        prior: float = 1.0,
        variance: bool = True,
        fisher_weight: float | None = None,
        kl_weight: float = 1.0,
        anneal_epochs: int = 10,
    ) -> None:
        super().__init__(in_features, classes)
        if not prior > 0:
            raise DemurError(f"prior is {prior}. Give a positive concentration, such as 1.")
        check_weights(kl_weight=kl_weight, fisher_weight=fisher_weight or 0)
        check_count("anneal_epochs", anneal_epochs, least=0)
        self.logits = evidence_network(in_features, alpha_hidden, classes, evidence_bias)
        self.prior, self.variance, self.fisher_weight = prior, variance, fisher_weight
        self.kl_weight, self.anneal_epochs = kl_weight, anneal_epochs

    def forward(self, features: Tensor) -> DirichletScores:
        evidence = functional.softplus(_widened(self.logits(self._checked(features))))
        return DirichletScores.of((evidence + self.prior).log(), self.prior)

    def loss(self, opinion: DirichletScores, labels: Tensor, epoch: int = 0) -> Tensor:
        """The squared error that the Dirichlet expects, plus the penalty on wrong evidence.

        With S = Σ alpha, p = alpha / S and y the one-hot label, class k's error is
        e_k = (y_k − p_k)² + p_k (1 − p_k) / (S + 1), whose second term needs `variance`. EDL sums
        them. I-EDL uses the Fisher information I, where ψ₁ is the trigamma function:

            Σ_k ψ₁(alpha_k) e_k − fisher_weight × ln |I|
            ln |I| = Σ_k ln ψ₁(alpha_k) + ln(1 − Σ_k ψ₁(S) / ψ₁(alpha_k))

        The penalty is the KL from the prior, once the true class's alpha is set to the prior.
        """
        is_true = one_hot(labels, opinion.log_alpha)
        # The KL and the Fisher determinant are small differences between large numbers.
        alpha = opinion.log_alpha.double().clamp_max(_LARGEST_LOG_ALPHA).exp()
        strength = alpha.sum(-1, keepdim=True)
        mean = alpha / strength
        errors = (is_true.double() - mean).square()
        if self.variance:
            errors = errors + mean * (1 - mean) / (strength + 1)
        if self.fisher_weight is None:
            losses = errors.sum(-1)
        else:
            information = alpha.polygamma(1)
            coupling = (strength.polygamma(1) / information).sum(-1)
            log_determinant = information.log().sum(-1) + (-coupling).log1p()
            losses = (errors * information).sum(-1) - self.fisher_weight * log_determinant

        ramp = min(1, epoch / self.anneal_epochs) if self.anneal_epochs else 1
        if weight := ramp * self.kl_weight:
            misleading = alpha.masked_fill(is_true, self.prior)
            losses = losses + weight * _divergence_from_prior(misleading, self.prior)
        return losses.mean().to(opinion.log_alpha.dtype)


class DAEDLHead(EDLHead):
    """Density-aware EDL (Yoon and Kim 2024): alpha = exp(logits × density).

    The density, from 0 to 1, is that of `ClassDensities`, so the logits shrink where training
    features were sparse. It is left out in training, and `finish` fits it. With fewer rows in a
    class than features, nearly every new row gets the lowest density; `ridge`, which is added to
    each variance, softens that.
    """

    def __init__(
        self,
        in_features: int,
        classes: int,
        *,
        evidence_bias: float = 0.0,
        alpha_hidden: Sequence[int] = (),
        spectral: bool = False,
        kl_weight: float = 0.05,
        ridge: float = 0.0,
    ) -> None:
        super().__init__(
            in_features,
            classes,
            evidence_bias=evidence_bias,
            alpha_hidden=alpha_hidden,
            kl_weight=kl_weight,
            anneal_epochs=0,
        )
        check_weights(ridge=ridge)
        if spectral:
            spectral_normalise(self.logits)
        self.densities = ClassDensities(in_features, classes, ridge)

    def forward(self, features: Tensor) -> DirichletScores:
        logits = _widened(self.logits(self._checked(features)))
        if self.training:
            return DirichletScores.of(torch.logaddexp(logits, logits.new_tensor(1e-6).log()), 1)
        density = self.densities(features).clamp_min(_LEAST_DENSITY).to(logits.dtype)
        return DirichletScores.of(logits * density.unsqueeze(-1), 1)

    def finish(self, features: Tensor, labels: Tensor) -> None:
        rows = self._checked(features)[:, :1]
        self.densities.fit(features, one_hot(labels, rows.expand(-1, self.classes)))


class SharedPushDirichlet(FlexibleDirichlet):
    """F-EDL's opinion, in which every advocate pushes equally hard: tau is one number a row."""

    @property
    def aleatoric(self) -> Tensor:
        """F-EDL's own measure: the label's variance, Σ mean (1 − mean), less `epistemic`."""
        return ((self.mean * others(self.mean)).sum(-1) - self.epistemic).clamp_min(0)


class FEDLHead(HeadModule):
    """Flexible EDL (Yoon and Kim 2025), MoDEX's forerunner, with one tau for all the classes."""

    def __init__(
        self,
        in_features: int,
        classes: int,
        *,
        evidence_bias: float = 0.0,
        hidden: int = 128,
        alpha_hidden: Sequence[int] = (),
        spectral: bool = False,
    ) -> None:
        super().__init__(in_features, classes)
        self.alpha = evidence_network(in_features, alpha_hidden, classes, evidence_bias)
        self.omega = advocate_network(in_features, hidden, classes)
        self.tau = advocate_network(in_features, hidden, 1)
        if spectral:
            spectral_normalise(self.alpha)

    def forward(self, features: Tensor) -> SharedPushDirichlet:
        tau = functional.softplus(_widened(self.tau(self._checked(features))))
        log_tau = tau.clamp_min(torch.finfo(tau.dtype).tiny).log()
        return SharedPushDirichlet.from_logits(self.alpha(features), self.omega(features), log_tau)

    def loss(self, opinion: SharedPushDirichlet, labels: Tensor, epoch: int = 0) -> Tensor:
        """E‖y − π‖² + ‖y − omega‖². The first term is ‖y − mean‖² plus π's total variance."""
        is_true = one_hot(labels, opinion.mean)
        errors = squared_error(opinion.mean, is_true) + squared_error(opinion.omega, is_true)
        return (errors + opinion.epistemic).mean()


def _widened(logits: Tensor) -> Tensor:
    """The logits in float32 or wider, whatever precision autocast gave them."""
    return logits.to(torch.promote_types(logits.dtype, torch.float32))


def _divergence_from_prior(alpha: Tensor, prior: float) -> Tensor:
    """KL(Dir(alpha) ‖ Dir(prior, …, prior)).

    With B the multivariate beta function and ψ the digamma function, it is
    ln B(prior) − ln B(alpha) + Σ_k (alpha_k − prior) (ψ(alpha_k) − ψ(Σ alpha)).
    """

    def log_beta(concentration: Tensor) -> Tensor:
        return concentration.lgamma().sum(-1) - concentration.sum(-1).lgamma()

    expected_logs = alpha.digamma() - alpha.sum(-1, keepdim=True).digamma()
    flat = alpha.new_full(alpha.shape[-1:], prior)
    return log_beta(flat) - log_beta(alpha) + ((alpha - prior) * expected_logs).sum(-1)
