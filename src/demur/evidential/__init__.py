"""MoDEX: an opinion over class probabilities in one forward pass. Needs the `torch` extra.

The method is from "Courtroom Analogy: New Perspective on Uncertainty-Aware Classification"
(ICML 2026). `FlexibleDirichlet` is the opinion, `MoDEXHead` gives it, `modex_loss` trains it,
and `make_head` builds the methods that it is compared with.
"""

from demur.core.errors import missing_extra

try:
    import safetensors  # noqa: F401
    import torch  # noqa: F401
except ImportError as error:
    raise missing_extra(
        "torch", "An evidential head", "For texts or images, install demur[encoders] in its place."
    ) from error

from demur.evidential.distribution import FlexibleDirichlet
from demur.evidential.heads import MoDEXHead
from demur.evidential.losses import modex_loss
from demur.evidential.methods import make_head
from demur.evidential.spectral import spectral_normalise

__all__ = ["FlexibleDirichlet", "MoDEXHead", "make_head", "modex_loss", "spectral_normalise"]
