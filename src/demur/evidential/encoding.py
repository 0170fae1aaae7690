"""Many texts or images through an encoder: in batches, once each, and past those that are bad."""

import hashlib
import io
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from demur.core.arithmetic import Array
from demur.evidential.encoders import IMAGE_SIDE, Encoder
from demur.evidential.feature_cache import FeatureCache
from demur.tables.raw import Item

MOST_PIXELS, MOST_IMAGE_BYTES = 80_000_000, 2**28
_IMAGE_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF")
# Each step's features are stored before the next starts.
_ROWS_A_STEP = {"text": 64, "image": 16}


def encode(
    encoder: Encoder,
    items: Sequence[Item],
    cache: FeatureCache,
    on_rows: Callable[[int], None] = lambda rows: None,
) -> tuple[Array, dict[int, str]]:
    """Each item's features, and what is wrong with those that have none, whose rows are NaN."""
    features = np.full((len(items), encoder.width), np.nan, dtype=np.float32)
    faults: dict[int, str] = {}
    # Texts of like length share a step, which saves padding.
    order = np.argsort([len(item) if isinstance(item, str) else 0 for item in items], kind="stable")
    size = _ROWS_A_STEP[encoder.kind]
    for start in range(0, len(order), size):
        keys, contents = {}, {}
        for row in order[start : start + size].tolist():
            try:
                content = _content(items[row], encoder.kind)
            except (OSError, ValueError) as error:
                faults[row] = str(error)
                continue
            keys[row] = hashlib.sha256(content).digest()
            contents[keys[row]] = content
        known, inputs, damage = cache.found(list(contents)), {}, {}
        for key in (key for key in contents if key not in known):
            try:
                content = contents[key]
                inputs[key] = content.decode() if encoder.kind == "text" else _pixels(content)
            except ValueError as error:
                damage[key] = str(error)
        if inputs:
            made = dict(zip(inputs, encoder(list(inputs.values())), strict=True))
            cache.keep(made)
            known |= made
        for row, key in keys.items():
            if key in damage:
                faults[row] = damage[key]
            else:
                features[row] = known[key]
        on_rows(min(size, len(order) - start))
    return features, faults


def _content(item: Item, kind: str) -> bytes:
    if isinstance(item, Path):
        if not item.is_file():
            raise ValueError("there is no such file")
        if item.stat().st_size > MOST_IMAGE_BYTES:
            raise ValueError(f"the image is over the limit of {MOST_IMAGE_BYTES // 2**20} MB")
        item = item.read_bytes()
    content = item.strip().encode(errors="replace") if isinstance(item, str) else item
    if not content:
        raise ValueError(f"the {kind} is empty")
    return content


def _pixels(content: bytes) -> Array:
    """An image as a viewer shows it (upright, on white), resized whole to a square."""
    from PIL import Image, ImageOps

    try:
        with warnings.catch_warnings(action="ignore"):
            image: Image.Image = Image.open(io.BytesIO(content), formats=_IMAGE_FORMATS)
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            image = ImageOps.exif_transpose(image) or image
            if image.mode.startswith("I;16"):  # Converting it would clip all above 255 to white.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            is_unbounded = image.mode in ("I", "F")
            if image.has_transparency_data:
                white = Image.new("RGBA", image.size, "white")
                image = Image.alpha_composite(white, image.convert("RGBA"))
            square = image.convert("RGB").resize((IMAGE_SIDE,) * 2, Image.Resampling.BICUBIC)
    except Image.DecompressionBombError:
        raise ValueError(f"the image is over the limit of {MOST_PIXELS:,} pixels") from None
    except Exception:  # Each decoder has errors of its own.
        raise ValueError(
            f"the image is damaged, or is none of {', '.join(_IMAGE_FORMATS)}"
        ) from None
    if is_unbounded:
        raise ValueError("the image has 32-bit values, which have no fixed scale")
    return np.asarray(square)
