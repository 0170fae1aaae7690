"""The head file: safetensors, with its version, settings and a checksum in the header."""

import hashlib
from collections.abc import Mapping

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from demur.evidential.explain import explain
from demur.evidential.network import Network
from demur.evidential.trained import HeadSettings, Trained
from demur.saved.atomic import PathLike, replacing
from demur.saved.versions import check_format, damaged, refusing_invalid
from demur.tables.files import File

FORMAT = "demur.head/1"  # of `Head.to_dict`, which has only gained keys
# Version 3 has subspaces and sketches, and may have an anchor and an encoder. Version 2 may have
# a linear judge and a hidden layer's bank. Each older version is read as lacking the later parts.
_FILE_FORMAT = "demur.head/3"
_REMEDY = "Copy it again, or make it again with demur train."


def save_head(head: Trained, path: PathLike) -> None:
    """Writes the network's and the memory's tensors, replacing the file only once it is whole."""
    tensors = {f"network.{name}": t for name, t in head.network.state_dict().items()}
    tensors |= {f"memory.{name}": t for name, t in head.memory.items()}
    tensors = {name: t.cpu().contiguous() for name, t in tensors.items()}
    settings = head.settings.model_dump_json()
    header = {"format": _FILE_FORMAT, "settings": settings, "sha256": _digest(settings, tensors)}
    with replacing(path) as file:
        file.write(save(tensors, header))


def load_head(file: File) -> Trained:
    """The head that a file holds, once its version and its checksum have been checked."""
    try:
        with safe_open(file.path, "pt") as opened:
            header = opened.metadata()
            check_format(header, _FILE_FORMAT, file.title)
            tensors = {name: opened.get_tensor(name).clone() for name in opened.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise damaged(file.title, str(error), _REMEDY) from None
    if header.get("sha256") != _digest(header.get("settings", ""), tensors):
        raise damaged(file.title, "its checksum does not match", _REMEDY)
    with refusing_invalid(file.title, _REMEDY):
        settings = HeadSettings.model_validate_json(header.get("settings", ""))
    try:
        return _assembled(settings, tensors)
    except (ArithmeticError, LookupError, RuntimeError, TypeError, ValueError):
        raise damaged(file.title, "its tensors do not fit its settings", _REMEDY) from None


def _assembled(settings: HeadSettings, tensors: Mapping[str, Tensor]) -> Trained:
    """The head, once it has explained a row."""

    def part(prefix: str) -> dict[str, Tensor]:
        return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}

    shape, weights = settings.shape, part("network.")
    widths = {size for tensor in weights.values() for size in tensor.shape}
    # Checked first, since the settings say how much memory the network takes.
    if not {shape.features, shape.classes, shape.hidden or shape.features} <= widths:
        raise ValueError
    with torch.random.fork_rng(devices=[]):
        network = Network(shape)
    network.load_state_dict(weights)
    head = Trained(settings, network.eval(), part("memory."))
    row = {"feature": network.centre, "early": head.memory.get("early_mean")}
    found = explain(head, {role: x[None].numpy() for role, x in row.items() if x is not None})
    found.case(0)
    is_finite = np.isfinite([*found.rows.probability[0], found.rows.novelty[0]]).all()
    if not is_finite or len(settings.classes) != found.rows.probability.shape[1]:
        raise ValueError
    return head


def _digest(settings: str, tensors: Mapping[str, Tensor]) -> str:
    """The SHA-256 of the settings, and of each tensor's name, type, shape and bytes."""
    digest = hashlib.sha256(settings.encode())
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
