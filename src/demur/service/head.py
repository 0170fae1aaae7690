"""A head in front of a monitor, so that an item is a text, an image or features."""

import base64
import binascii
import hashlib
import threading
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from demur.core import limits
from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.reasons import REASON
from demur.evidential.encoders import Encoder
from demur.evidential.encoding import encode
from demur.evidential.explain import explain
from demur.evidential.feature_cache import FeatureCache
from demur.evidential.trained import Trained
from demur.monitor.answers import Answer
from demur.monitor.inputs import ItemBatch, ItemParser
from demur.monitor.monitor import Monitor
from demur.service.bodies import Item
from demur.words import counted


class ServedHead:
    """Gives each item its probabilities and its reason. `copy` names a copy of the encoder."""

    def __init__(self, head: Trained, copy: str | None) -> None:
        record = head.settings.encoder
        if "early" in head.settings.columns:
            raise DemurError("A head that reads --early cannot be served. Train one without it.")
        if record is None and copy is not None:
            raise DemurError("This head reads ready-made features, so it takes no --encoder.")
        self.head, self._encoder = head, None if record is None else Encoder.recorded(record, copy)
        self._field = "feature" if record is None else record.kind
        # A tokeniser is not safe to share between threads.
        self._lock = threading.Lock()

    def check_fits(self, monitor: Monitor) -> None:
        """Refuses a monitor whose classes are not the head's."""
        classes = self.head.settings.classes
        monitor._books.setup.parser.arranged(np.zeros((0, len(classes))), classes)

    def decide(self, monitor: Monitor, items: Sequence[Item]) -> list[Answer]:
        """The monitor's answers. A reviewer is shown an item's text, unless it names another."""
        given = [getattr(item, self._field) for item in items]
        if None in given or any(
            item.probs is not None or item.logits is not None for item in items
        ):
            raise DemurError(
                f"Give every item its {self._field}, and no probs: the head makes them."
            )
        if not items:
            return []
        with self._lock:
            rows = explain(self.head, {"feature": self._features(items)}).rows
        # The last digits of a probability depend on the batch, so a retry is known by its input.
        prints = [hashlib.blake2b(ascii(own).encode(), digest_size=12).digest() for own in given]
        ids = [item.id for item in items]
        shown = [item.item or (item.text or "")[: limits.ITEM_CHARACTERS] or None for item in items]
        by = [
            {REASON: None, **(item.by or {})} | {REASON: why}
            for item, why in zip(items, rows.reason, strict=True)
        ]

        def parsed(parser: ItemParser) -> ItemBatch:
            probs = parser.arranged(rows.probability, self.head.settings.classes)
            return replace(parser.items(probs, None, ids, shown, by), fingerprints=prints)

        return monitor._decide(parsed)

    def _features(self, items: Sequence[Item]) -> Array:
        """One row for each item. An empty text or a damaged image has NaN, and so is unfamiliar."""
        if self._encoder is not None:
            raw = [item.text if self._field == "text" else _decoded(item.image) for item in items]
            return encode(self._encoder, raw, FeatureCache(None))[0]
        width = self.head.settings.shape.features
        if any(len(item.feature or ()) != width for item in items):
            raise DemurError(f"An item's feature must be {counted(width, 'number')}.")
        return np.array([item.feature for item in items]).clip(-1e30, 1e30).astype(np.float32)


def _decoded(image: str | None) -> bytes:
    try:
        return base64.b64decode("".join((image or "").split()), validate=True)
    except (binascii.Error, ValueError):
        raise DemurError("An item's image must be the bytes of its file, in Base64.") from None
