"""The torch modules that end a classifier: what every one offers, and MoDEX's own."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Literal, Protocol

from torch import Tensor, nn

from demur.core.errors import DemurError
from demur.evidential.checks import check_choice, check_count
from demur.evidential.distribution import FlexibleDirichlet
from demur.evidential.losses import modex_loss
from demur.evidential.spectral import spectral_normalise


class Opinion(Protocol):
    """What a head says about N rows and K classes. Larger uncertainties mean less sure."""

    @property
    def mean(self) -> Tensor:
        """Class probabilities, (N, K)."""

    @property
    def log_mean(self) -> Tensor:
        """Their logs, (N, K)."""

    @property
    def aleatoric(self) -> Tensor:
        """How far classes compete, (N,)."""

    @property
    def epistemic(self) -> Tensor:
        """How little the head knows, (N,)."""

    @property
    def log_evidence(self) -> Tensor:
        """The log of the total evidence, or the logsumexp of plain logits, (N,)."""


class HeadModule(nn.Module, ABC):
    """The last part of a classifier: it turns features into an opinion, and knows its own loss."""

    def __init__(self, in_features: int, classes: int) -> None:
        super().__init__()
        check_count("in_features", in_features)
        check_count("classes", classes, least=2)
        self.in_features, self.classes = in_features, classes

    @abstractmethod
    def forward(self, features: Tensor) -> Opinion:
        """The opinion on each row of features."""

    @abstractmethod
    def loss(self, opinion: Any, labels: Tensor, epoch: int = 0) -> Tensor:
        """The mean loss of an opinion that this head gave. Epochs count from 0."""

    def finish(self, features: Tensor, labels: Tensor) -> None:
        """Fits what gradients do not. Call it once after training, with every training row."""

    def _checked(self, features: Tensor) -> Tensor:
        if features.shape[-1:] != (self.in_features,):
            raise DemurError(
                f"The features have shape {tuple(features.shape)}, but this head was made for "
                f"{self.in_features} on the last axis. Flatten them, or change in_features."
            )
        return features


class MoDEXHead(HeadModule):
    """MoDEX's head: three small networks on shared features, for alpha, omega and tau.

    The omega and tau networks have one layer of `hidden` units. The alpha network is linear unless
    `alpha_hidden` lists widths, and `evidence_bias` is added to its initial bias. `spectral` says
    which of them are spectrally normalised. `fit`, `kl`, `smoothing` and the weights matter only
    to `loss`, which hands them to `modex_loss`.

    `linear_judge` makes the omega network linear. The layer norm that it otherwise has hides how
    weakly an unfamiliar row excites the features.
    """

    def __init__(
        self,
        in_features: int,
        classes: int,
        *,
        hidden: int = 128,
        linear_judge: bool = False,
        alpha_hidden: Sequence[int] = (),
        spectral: Literal["none", "alpha", "all"] = "none",
        evidence_bias: float = 0.0,
        fit: Literal["squared", "log"] = "squared",
        kl: Literal["reverse", "forward"] = "reverse",
        smoothing: float = 0.1,
        mean_weight: float = 1.0,
        omega_weight: float = 1.0,
        kl_weight: float = 1.0,
    ) -> None:
        super().__init__(in_features, classes)
        check_choice("spectral", spectral, ("none", "alpha", "all"))
        self.alpha = evidence_network(in_features, alpha_hidden, classes, evidence_bias)
        if linear_judge:
            self.omega: nn.Module = nn.Linear(in_features, classes)
        else:
            self.omega = advocate_network(in_features, hidden, classes)
        self.tau = advocate_network(in_features, hidden, classes)
        if spectral != "none":
            spectral_normalise(self if spectral == "all" else self.alpha)
        self.fit, self.kl, self.smoothing, self.kl_weight = fit, kl, smoothing, kl_weight
        self.mean_weight, self.omega_weight = mean_weight, omega_weight

    def forward(self, features: Tensor) -> FlexibleDirichlet:
        rows = self._checked(features)
        return FlexibleDirichlet.from_logits(self.alpha(rows), self.omega(rows), self.tau(rows))

    def loss(self, opinion: FlexibleDirichlet, labels: Tensor, epoch: int = 0) -> Tensor:
        return modex_loss(
            opinion,
            labels,
            smoothing=self.smoothing,
            kl=self.kl,
            fit=self.fit,
            mean_weight=self.mean_weight,
            omega_weight=self.omega_weight,
            kl_weight=self.kl_weight,
        )


def evidence_network(
    in_features: int, hidden: Sequence[int], classes: int, bias: float
) -> nn.Sequential:
    """Linear layers with ReLU between them. `bias` is added to the last one's initial bias."""
    widths = (in_features, *hidden)
    network = nn.Sequential()
    for inputs, outputs in pairwise(widths):
        check_count("A width in alpha_hidden", outputs)
        network.extend([nn.Linear(inputs, outputs), nn.ReLU()])
    last = nn.Linear(widths[-1], classes)
    last.bias.detach().add_(bias)
    return network.append(last)


def advocate_network(in_features: int, hidden: int, outputs: int) -> nn.Sequential:
    """One hidden layer with ReLU and layer norm, as MoDEX's paper has for omega and tau."""
    check_count("hidden", hidden)
    return nn.Sequential(
        nn.Linear(in_features, hidden), nn.ReLU(), nn.LayerNorm(hidden), nn.Linear(hidden, outputs)
    )
