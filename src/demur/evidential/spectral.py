"""Spectral normalisation, which limits how far a network can stretch distances.

Each weight W becomes W/σ(W), where σ is its largest singular value, estimated by power iteration.
See Miyato et al. (2018), "Spectral normalization for generative adversarial networks".
"""

from typing import TypeVar

from torch import nn
from torch.nn.utils import parametrizations, parametrize

from demur.core.errors import DemurError

Module = TypeVar("Module", bound=nn.Module)

_LAYERS = (
    nn.Linear,
    nn.Conv1d,
    nn.Conv2d,
    nn.Conv3d,
    nn.ConvTranspose1d,
    nn.ConvTranspose2d,
    nn.ConvTranspose3d,
)


def spectral_normalise(module: Module) -> Module:
    """Divide each linear and convolutional weight by its largest singular value, in place.

    A kernel counts as a matrix with one row for each output channel. A weight that already has a
    parametrization is left as it is, so a second call changes nothing.
    """
    for layer in list(module.modules()):
        if isinstance(layer, _LAYERS) and not parametrize.is_parametrized(layer, "weight"):
            if not layer.weight.any():
                raise DemurError(
                    f"A {type(layer).__name__} layer's weight is all zero, so it has no norm to "
                    "divide by. Give it random weights first."
                )
            parametrizations.spectral_norm(layer)
    return module
