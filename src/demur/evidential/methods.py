"""Every head, by the name of its method."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from demur.core.errors import DemurError
from demur.evidential.baselines import DAEDLHead, DropoutHead, EDLHead, FEDLHead, SoftmaxHead
from demur.evidential.checks import check_choice
from demur.evidential.heads import Head, MoDEXHead


class _Recipe(NamedTuple):
    head: Callable[..., Head]
    settings: dict[str, Any]
    published: dict[str, Any]  # where the method's paper differs from those settings


_RECIPES = {
    "modex": _Recipe(MoDEXHead, {"fit": "log"}, {"fit": "squared", "spectral": "alpha"}),
    "softmax": _Recipe(SoftmaxHead, {}, {}),
    "edl": _Recipe(EDLHead, {}, {}),
    "i-edl": _Recipe(EDLHead, {"fisher_weight": 0.005}, {}),
    "r-edl": _Recipe(EDLHead, {"prior": 0.1, "variance": False}, {}),
    "re-edl": _Recipe(EDLHead, {"prior": 0.1, "variance": False, "kl_weight": 0.0}, {}),
    "daedl": _Recipe(DAEDLHead, {}, {"spectral": True}),
    "f-edl": _Recipe(FEDLHead, {}, {"spectral": True}),
    "mc-dropout": _Recipe(DropoutHead, {}, {}),
}
METHODS = tuple(_RECIPES)


def make_head(
    method: str,
    in_features: int,
    classes: int,
    *,
    published: bool = False,
    evidence_bias: float = 0.0,
    **settings: Any,
) -> Head:
    """A new head for one of `METHODS`. `settings` go to its class, and override the rest.

    By default MoDEX trains on the log loss, and no head is spectrally normalised: both choices
    help when there are many classes. `published` restores what the papers of MoDEX, F-EDL and
    DAEDL do; they also normalise the backbone, for which there is `spectral_normalise`. I-EDL and
    Re-EDL start from their papers' settings for MNIST.
    """
    check_choice("method", method, METHODS)
    recipe = _RECIPES[method]
    parameters = inspect.signature(recipe.head).parameters.values()
    known = [parameter.name for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]
    if unknown := sorted(settings.keys() - known):
        raise DemurError(f"{method} has no setting {unknown[0]}. It has: {', '.join(known)}.")
    chosen = recipe.settings | (recipe.published if published else {}) | settings
    return recipe.head(in_features, classes, evidence_bias=evidence_bias, **chosen)
