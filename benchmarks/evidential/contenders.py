"""The methods that are compared, and the settings that each may try."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from demur.evidential import make_head
from demur.evidential.network import Network, Shape

Settings = dict[str, Any]
TRIALS = 4
_PACES = (1, 4, 0.25, 12)


@dataclass(frozen=True)
class Contender:
    """`options` are three values of the method's own settings, for a number of classes.

    The first is the published one. `fixed` are settings of the head that are never tuned.
    """

    name: str
    method: str
    options: Callable[[int], list[Settings]] | None = None
    fixed: Settings = field(default_factory=dict)
    published: bool = True

    @property
    def is_spectral(self) -> bool:
        """Whether its paper spectrally normalises the backbone."""
        return self.published and self.method in ("modex", "f-edl", "daedl")

    def tuned(self, classes: int, score: Callable[[Settings], float], trials: int) -> Settings:
        """Its own settings first, then the best of them at a higher learning rate.

        A method with none spends every trial on the rate. `pace` multiplies the schedule's.
        """
        if self.options is None:
            return max(({"pace": rate} for rate in _PACES[:trials]), key=score)
        own = [option | {"pace": 1} for option in self.options(classes)]
        best = max(own[: max(trials - 1, 1)], key=score)
        return best if trials == 1 else max(best, best | {"pace": _PACES[1]}, key=score)

    def shape(self, features: int, classes: int, hidden: int) -> Shape:
        return Shape(
            method=self.method,
            features=features,
            classes=classes,
            hidden=hidden,
            published=self.published,
            evidence_bias=0,
            linear_judge=self.method == "modex" and not self.published,
        )

    def network(self, shape: Shape, settings: Settings) -> Network:
        network = Network(shape)
        if own := self.fixed | {name: value for name, value in settings.items() if name != "pace"}:
            sizes = network.head.in_features, shape.classes
            own |= {"linear_judge": True} if shape.linear_judge else {}
            network.head = make_head(self.method, *sizes, published=self.published, **own)
        return network


def _kl_weights(classes: int) -> list[Settings]:
    """The penalty grows with the classes, so the weights that are tried fall with them."""
    return [{"kl_weight": weight} for weight in (1, 1 / classes, 0.03 / classes)]


def _fisher_weights(classes: int) -> list[Settings]:
    published, *lighter = _kl_weights(classes)
    return [published, *(each | {"fisher_weight": 0.005 / classes} for each in lighter)]


def _densities(classes: int) -> list[Settings]:
    return [
        {"kl_weight": 0.05, "ridge": 0},
        {"kl_weight": 0.1 / classes, "ridge": 0.01},
        {"kl_weight": 0.01 / classes, "ridge": 0.3},
    ]


# Annealing would raise the validation loss that picks the epoch. Re-EDL's code has none either.
_CONSTANT_KL = {"anneal_epochs": 0}
SOFTMAX = Contender("Softmax", "softmax", published=False)
EXTENDED = Contender("MoDEX, extended", "modex", published=False)
PUBLISHED = Contender("MoDEX as published", "modex", fixed={"kl": "forward", "spectral": "all"})
SUMMARY = Contender("MoDEX, summary recipe", "modex")
PAPERS = (
    Contender("MC Dropout", "mc-dropout", lambda _: [{"rate": rate} for rate in (0.2, 0.05, 0.5)]),
    Contender("EDL", "edl", _kl_weights, _CONSTANT_KL),
    Contender("I-EDL", "i-edl", _fisher_weights, _CONSTANT_KL),
    Contender("R-EDL", "r-edl", _kl_weights, _CONSTANT_KL),
    Contender("Re-EDL", "re-edl", lambda _: [{"prior": prior} for prior in (0.1, 0.8, 0.01)]),
    Contender("DAEDL", "daedl", _densities),
    Contender("F-EDL", "f-edl"),
    PUBLISHED,
    SUMMARY,
)
EVERY = (SOFTMAX, *PAPERS, EXTENDED)
