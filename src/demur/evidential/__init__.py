"""MoDEX: an opinion over class probabilities in one forward pass. Needs the `torch` extra."""

from demur.core.errors import missing_extra

try:
    import safetensors  # noqa: F401
    import torch  # noqa: F401
except ImportError as error:
    raise missing_extra("torch", "An evidential head") from error

from demur.evidential.distribution import FlexibleDirichlet
from demur.evidential.heads import MoDEXHead
from demur.evidential.losses import modex_loss
from demur.evidential.methods import make_head
from demur.evidential.spectral import spectral_normalise

__all__ = ["FlexibleDirichlet", "MoDEXHead", "make_head", "modex_loss", "spectral_normalise"]
