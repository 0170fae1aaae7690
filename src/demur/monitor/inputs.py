"""What a caller sends to a live monitor, checked: items become probabilities, labels classes."""

import hashlib
import json
import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.core import limits
from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.predictions import Categories, Kind, Predictions, softmax
from demur.monitor.monitored_policy import MonitoredPolicy
from demur.tables.cells import CellError, Numbers
from demur.tables.formats.frames import column_names
from demur.tables.labels import ClassIndex
from demur.tables.outputs import normalised
from demur.words import counted, listed, quoted


@dataclass(frozen=True)
class ItemBatch:
    """One call's items, ready to decide.

    `fingerprints` tell a retry from another item under the same id. `review` marks the items on
    which the policy abstains, and `texts` are for a reviewer.
    """

    ids: list[str]
    fingerprints: list[bytes]
    probabilities: Array
    review: list[bool]
    texts: list[str | None]


class ItemParser:
    """Reads the items and labels of one monitor.

    `order` names the columns of a list of numbers; `classes` is the monitor's own order.
    """

    def __init__(
        self, classes: Sequence[str], order: Sequence[str], policy: MonitoredPolicy | None
    ) -> None:
        self.index, self._policy = ClassIndex(classes), policy
        self._order = order
        self._columns = np.array([list(order).index(name) for name in classes])

    def items(self, probs: Any, logits: Any, ids: Any, texts: Any, by: Any) -> ItemBatch:
        """The arguments of `Monitor.decide_many` as a batch. An item with no id gets a new one."""
        if (probs is None) == (logits is None):
            raise DemurError("Give each item its probs, or its logits, but not both.")
        is_logit = probs is None
        given = self._matrix(logits if is_logit else probs, is_logit)
        size = len(given)
        groups = [self._groups(row) for row in _one_each("by", by, size)]
        scale = b"logits" if is_logit else b""
        salts = [scale + json.dumps(row).encode() if row else scale for row in groups]
        fingerprints = [
            hashlib.blake2b(row.tobytes() + salt, digest_size=12).digest()
            for row, salt in zip(given, salts, strict=True)
        ]
        probabilities, review = self._probabilities(given, is_logit, groups)
        names = [
            uuid.uuid4().hex if value is None else checked_id(value)
            for value in _one_each("ids", ids, size)
        ]
        shown = [
            None if text is None else _text("An item's text", text, limits.ITEM_CHARACTERS)
            for text in _one_each("items", texts, size)
        ]
        return ItemBatch(names, fingerprints, probabilities, review, shown)

    def label(self, value: object) -> int:
        """The place of a label among the classes."""
        found = self.index.find(str(value).strip())
        if found is None:
            raise DemurError(
                f"The label {quoted(value)} is not one of the classes, "
                f"{listed(self.index.classes, 20)}. If the item is in none, do not give another "
                "class, which would hide a miss. Left unlabelled, it only widens the bounds."
            )
        return found

    def _matrix(self, rows: Any, is_logit: bool) -> Array:
        """One row for each item, in the monitor's order. One number is the second class's."""
        if (names := column_names(rows)) and names != [str(n) for n in range(len(names))]:
            rows = [dict(zip(names, row, strict=True)) for row in np.asarray(rows).tolist()]
        if isinstance(rows, list | tuple):
            rows = [_by_name(row) for row in rows]
            rows = [self._in_order(row) if isinstance(row, Mapping) else row for row in rows]
        name, width = "logits" if is_logit else "probs", len(self._order)
        try:
            values = np.array(rows, dtype=np.float64) + 0.0
        except (TypeError, ValueError, OverflowError, RuntimeError):
            values = np.empty(())
        if values.shape == (0,):
            return values.reshape(0, width)
        if values.ndim == 1 and width == 2:
            if not is_logit:
                _check_range(values[:, None], is_logit)
            return np.stack([np.zeros(len(values)) if is_logit else 1 - values, values], axis=1)
        if values.ndim != 2 or values.shape[1] != width:
            raise DemurError(
                f"An item's {name} must be {counted(width, 'number')}, one for each of "
                f"{listed(self._order)}."
            )
        return values.take(self._columns, axis=1)

    def _in_order(self, row: Mapping[Any, Any]) -> list[Any]:
        """Numbers that came by class name, in the order of a list."""
        by_class = {self.index.classes[self.label(name)]: value for name, value in row.items()}
        if len(by_class) != len(row) or len(row) != len(self._order):
            raise DemurError(f"Give one number for each of the classes {listed(self._order, 20)}.")
        return [by_class[name] for name in self._order]

    def _groups(self, row: Any) -> list[str]:
        """An item's value in each column that the policy calibrates by."""
        columns = self._policy.columns if self._policy else ()
        if columns and not (isinstance(row, Mapping) and set(columns) <= set(row)):
            raise DemurError(f"The policy needs each item's {listed(columns)}. Give them in by.")
        return ["" if row[name] is None else str(row[name]).strip() for name in columns]

    def _probabilities(
        self, given: Array, is_logit: bool, groups: list[list[str]]
    ) -> tuple[Array, list[bool]]:
        """Each item's probabilities, calibrated by any policy, and whether that abstains."""
        if not len(given):
            return given, []
        _check_range(given, is_logit)
        try:
            values = given if is_logit else normalised(Numbers(given, None)).values
        except CellError as error:
            raise DemurError(f"In item {error.row + 1}: {error.problem}") from None
        if self._policy is None:
            return softmax(values) if is_logit else values, [False] * len(values)
        kind = Kind.PROBABILITY if self._policy.is_binary else Kind.CLASSES
        if self._policy.is_binary:
            values = values[:, 1] - values[:, 0] if is_logit else values[:, 1]
        columns = {}
        for name, cells in zip(self._policy.columns, zip(*groups, strict=True), strict=True):
            names, codes = np.unique(np.array(cells, dtype=object), return_inverse=True)
            columns[name] = Categories(codes, tuple(names))
        rows = Predictions(kind, values, is_logit=is_logit, groups=columns)
        probabilities, review = self._policy.calibrated(rows)
        return probabilities, review.tolist()


def checked_id(value: object) -> str:
    """An id as text, so that 7 and "7" are the same id."""
    is_id = isinstance(value, str | int | np.integer | uuid.UUID) and not isinstance(value, bool)
    if not is_id or value == "":
        raise DemurError(f"An id is a text or a whole number, not {quoted(value)}.")
    return _text("An id", str(value), limits.ID_CHARACTERS)


def _by_name(row: Any) -> Any:
    """A pandas series as a dict, unless its index only counts. Any other row is left as it is."""
    is_named = hasattr(row, "to_dict") and list(getattr(row, "index", ())) != list(range(len(row)))
    return row.to_dict() if is_named else row


def _check_range(given: Array, is_logit: bool) -> None:
    """Refuses a probability outside [0, 1], and logits whose largest is not finite."""
    is_sound = np.isfinite(given.max(1)) if is_logit else ((given >= 0) & (given <= 1)).all(1)
    if not is_sound.all():
        row = int(is_sound.argmin())
        rule = "finite numbers" if is_logit else "from 0 to 1; give log-odds as logits"
        raise DemurError(
            f"In item {row + 1}: {'logits' if is_logit else 'probs'} must be {rule}, not "
            f"{quoted(given[row].squeeze().tolist())}."
        )


def _one_each(name: str, values: Any, size: int) -> list[Any]:
    """An optional argument of a batch, as a list with one entry for each item."""
    if values is None:
        return [None] * size
    is_list = isinstance(values, Iterable) and not isinstance(values, str | Mapping)
    if not is_list or len(entries := list(values)) != size:
        raise DemurError(f"{name} must be a list with one entry for each of the {size:,} items.")
    return entries


def _text(subject: str, value: object, longest: int) -> str:
    if not isinstance(value, str) or len(value) > longest:
        raise DemurError(f"{subject} must be a string of at most {longest:,} characters.")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise DemurError(f"{subject} holds half of a Unicode character. Send whole text.") from None
    return value
