"""The registry of heads: each method's name, with its module and its settings."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from demur.core.errors import DemurError
from demur.evidential.baselines import DAEDLHead, DropoutHead, EDLHead, FEDLHead, SoftmaxHead
from demur.evidential.checks import check_choice
from demur.evidential.heads import HeadModule, MoDEXHead


class _Method(NamedTuple):
    """A method's module, and the settings that make it that method."""

    head: Callable[..., HeadModule]
    settings: dict[str, Any]
    published: dict[str, Any]  # where the method's paper differs from those settings


_METHODS = {
    "modex": _Method(MoDEXHead, {"fit": "log"}, {"fit": "squared", "spectral": "alpha"}),
    "softmax": _Method(SoftmaxHead, {}, {}),
    "edl": _Method(EDLHead, {}, {}),
    "i-edl": _Method(EDLHead, {"fisher_weight": 0.005}, {}),
    "r-edl": _Method(EDLHead, {"prior": 0.1, "variance": False}, {}),
    "re-edl": _Method(EDLHead, {"prior": 0.1, "variance": False, "kl_weight": 0.0}, {}),
    "daedl": _Method(DAEDLHead, {}, {"spectral": True}),
    "f-edl": _Method(FEDLHead, {}, {"spectral": True}),
    "mc-dropout": _Method(DropoutHead, {}, {}),
}
METHODS = tuple(_METHODS)


def make_head(
    method: str,
    in_features: int,
    classes: int,
    *,
    published: bool = False,
    evidence_bias: float = 0.0,
    **settings: Any,
) -> HeadModule:
    """A new head for one of `METHODS`. `settings` go to its class, and override the rest.

    By default MoDEX trains on the log loss, and no head is spectrally normalised: both choices
    help when there are many classes. `published` restores what the papers of MoDEX, F-EDL and
    DAEDL do; they also normalise the backbone, for which there is `spectral_normalise`. I-EDL and
    Re-EDL start from their papers' settings for MNIST.
    """
    check_choice("method", method, METHODS)
    entry = _METHODS[method]
    parameters = inspect.signature(entry.head).parameters.values()
    known = [parameter.name for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]
    if unknown := sorted(settings.keys() - known):
        raise DemurError(f"{method} has no setting {unknown[0]}. It has: {', '.join(known)}.")
    chosen = entry.settings | (entry.published if published else {}) | settings
    return entry.head(in_features, classes, evidence_bias=evidence_bias, **chosen)
