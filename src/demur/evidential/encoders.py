"""Pretrained encoders, which turn texts and images into features. They need the `encoders` extra.

Only safetensors weights are loaded, and never a model's own code.
"""

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch

from demur.core.arithmetic import Array
from demur.core.errors import DemurError, missing_extra
from demur.saved.versions import Strict
from demur.words import printable, quoted

Kind = Literal["text", "image"]
USUAL_ENCODERS: dict[Kind, str] = {
    "text": "sentence-transformers/all-MiniLM-L6-v2",
    "image": "facebook/dinov2-small",
}
MOST_TOKENS, IMAGE_SIDE = 512, 224
# No token is this long, so the rest of a huge text need not be tokenised.
_MOST_CHARACTERS = 100 * MOST_TOKENS
_IMAGENET_MEAN, _IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_PROBE_TEXT = "Où est my 2nd card? The quick brown fox PAID $1,250.70 on Friday, 東京 time!"
_PROBE_VALUES, _PROBE_TOLERANCE = 32, 1e-3


class EncoderRecord(Strict):
    """Which encoder a head was trained with.

    `name` is one on Hugging Face, with its `revision`, or a folder. `probe` is the start of its
    features for one fixed input, which shows a change of weights, tokeniser or library alike.
    """

    kind: Kind
    name: str
    revision: str | None
    probe: list[float]


class Encoder:
    """A loaded encoder. `key` names it and its files, for a cache."""

    def __init__(self, kind: Kind, name: str, revision: str | None = None) -> None:
        try:
            import PIL  # noqa: F401
            import transformers
        except ImportError as error:
            raise missing_extra("encoders", f"Encoding --{kind}") from error

        self.kind, folder = kind, Path(name).expanduser()
        is_folder = os.path.isdir(folder)  # noqa: PTH112
        name = str(folder.resolve()) if is_folder else name
        with _loading(kind, name):
            revision = None if is_folder else _commit(name, revision)
            source: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
            model, loaded = transformers.AutoModel.from_pretrained(
                name, use_safetensors=True, dtype=torch.float32, output_loading_info=True, **source
            )
            # Missing weights are drawn at random on each load. The pooler is never read.
            if any("pooler" not in key for key in loaded["missing_keys"]):
                raise ValueError("some of its weights are missing")
            if kind == "text":
                self._tokeniser = transformers.AutoTokenizer.from_pretrained(name, **source)
                self.most_tokens = min(self._tokeniser.model_max_length, MOST_TOKENS)
            self._model = model.eval()
            pixels = np.random.RandomState(0).randint(256, size=(IMAGE_SIDE, IMAGE_SIDE, 3))
            probe = self([_PROBE_TEXT if kind == "text" else pixels.astype(np.uint8)])[0]
        self.width = len(probe)
        self.record = EncoderRecord(
            kind=kind, name=name, revision=revision, probe=probe[:_PROBE_VALUES].tolist()
        )
        files = sorted(folder.iterdir()) if is_folder else []
        state = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        identity = (kind, name, revision, state, transformers.__version__)
        self.key = hashlib.sha256(repr(identity).encode()).hexdigest()[:24]

    @classmethod
    def recorded(cls, record: EncoderRecord, name: str | None = None) -> "Encoder":
        """The encoder of a head, or a copy of it under another `name`. A changed one is refused."""
        is_own = name in (None, record.name)
        encoder = cls(record.kind, name or record.name, record.revision if is_own else None)
        then, now = np.array(record.probe), np.array(encoder.record.probe)
        allowed = _PROBE_TOLERANCE * np.linalg.norm(then)
        if then.shape != now.shape or not np.linalg.norm(then - now) <= allowed:
            revision = f" at revision {record.revision}" if record.revision else ""
            raise DemurError(
                f"The encoder {printable(encoder.record.name)} gives other features than the one "
                f"that this head was trained with ({printable(record.name + revision)}), so its "
                "answers would be wrong. Give --encoder an unchanged copy, or train the head again."
            )
        return encoder

    def to(self, device: str) -> "Encoder":
        self._model.to(device)
        return self

    @torch.inference_mode()
    def __call__(self, items: Sequence[Any]) -> Array:
        """The features of some texts, or of some images as `IMAGE_SIDE` squares of RGB bytes.

        A text's are the mean over its tokens, at unit length. An image's are its class token, or
        the mean over its last feature map.
        """
        device = self._model.device
        if self.kind == "text":
            tokens = self._tokens(items, self.most_tokens, padding=True, return_tensors="pt")
            states = self._model(**tokens.to(device)).last_hidden_state
            features = torch.nn.functional.normalize(
                (states * tokens.attention_mask[..., None]).sum(1)
            )
        else:
            pixels = torch.from_numpy(np.stack(items)).to(device) / 255
            pixels = (pixels - pixels.new_tensor(_IMAGENET_MEAN)) / pixels.new_tensor(
                _IMAGENET_SPREAD
            )
            states = self._model(pixel_values=pixels.permute(0, 3, 1, 2)).last_hidden_state
            features = states[:, 0] if states.ndim == 3 else states.mean((2, 3))
        found: Array = features.cpu().numpy().copy()
        return found

    def is_cut(self, text: str) -> bool:
        """Whether a text goes on past the tokens that are read."""
        if len(text.encode(errors="replace")) < self.most_tokens - 2:
            return False
        tokens = self._tokens([text], self.most_tokens + 1).input_ids[0]
        return len(tokens) > self.most_tokens or len(text) > _MOST_CHARACTERS

    def _tokens(self, texts: Sequence[str], most: int, **options: Any) -> Any:
        starts = [text[:_MOST_CHARACTERS] for text in texts]
        return self._tokeniser(starts, truncation=True, max_length=most, **options)


def _commit(name: str, revision: str | None) -> str:
    """The commit that a name stands for, which is the name of its folder in the hub's cache."""
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(name, "config.json", revision=revision)).parent.name


@contextmanager
def _loading(kind: Kind, name: str) -> Iterator[None]:
    """Keeps the library's load reports off the terminal, and explains any failure."""
    import transformers

    logging: Any = transformers.logging
    level, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    except Exception as error:  # The hub, the loaders and the models share no kind of error.
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200].rstrip(".")
        raise DemurError(
            f"The encoder {quoted(name)} cannot be had, or does not encode {kind}s: "
            f"{printable(cause)}. Give --encoder a name on Hugging Face, such as "
            f"{USUAL_ENCODERS[kind]}, or a folder with a copy. It needs safetensors weights, and "
            "a model's own code is never run."
        ) from None
    finally:
        logging.set_verbosity(level)
        if has_bars:
            logging.enable_progress_bar()
