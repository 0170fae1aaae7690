"""What a caller sends to a live monitor, checked: items become probabilities, labels classes."""

import hashlib
import json
import uuid
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np

from demur.core import limits
from demur.core.arithmetic import Array
from demur.core.draws import text_keys, uniform
from demur.core.errors import DemurError, DemurWarning
from demur.core.groups import MISSING
from demur.core.predictions import OUTSIDE, Categories, Kind, Predictions, softmax
from demur.core.reasons import REASON
from demur.monitor.items import Items
from demur.monitor.plan import Plan
from demur.tables.cells import CellError, Numbers
from demur.tables.formats.frames import column_names
from demur.tables.labels import ClassIndex
from demur.tables.outputs import normalised
from demur.words import counted, listed, quoted

NONE_OF_THESE = "none of these"


@dataclass(frozen=True)
class ItemBatch:
    """One call's items, ready to decide.

    `fingerprints` tell a retry from another item under the same id. `outputs` are the model's own
    numbers, `groups` is JSON, and `texts` are for a reviewer.
    """

    ids: list[str]
    fingerprints: list[bytes]
    outputs: Array
    is_logit: bool
    groups: list[str | None]
    items: Items
    texts: list[str | None]


class ItemParser:
    """Reads the items and labels of one monitor.

    `order` names the columns of a list of numbers, and `outputs` those of `ItemBatch.outputs`. They
    are the monitor's `classes`, unless its policy picks one of them as the event.
    """

    def __init__(self, classes: Sequence[str], order: Sequence[str], plan: Plan) -> None:
        self.index, self._order, self._front = ClassIndex(classes), order, plan.front
        policy = self._policy = plan.front.policy
        self._picks = policy is not None and policy.columns.positive is not None
        self.outputs = ClassIndex(order) if self._picks else self.index
        self._columns = np.array([list(order).index(name) for name in self.outputs.classes])
        self._calibrated_by = policy.calibrator.columns if policy else ()
        self._read = tuple(dict.fromkeys((*plan.front.columns, *plan.promised_columns)))
        # A monitor once took items without the groups that these rules read.
        spared = policy.rule.columns if policy and policy.rule.version == 1 else ()
        self._needed = tuple(c for c in self._read if c not in spared or c in self._calibrated_by)
        self._gate = (REASON,) if policy and policy.abstain_on else ()

    def items(self, probs: Any, logits: Any, ids: Any, texts: Any, by: Any) -> ItemBatch:
        """The arguments of `Monitor.decide_many` as a batch. An item with no id gets a new one."""
        if (probs is None) == (logits is None):
            raise DemurError("Give each item its probs, or its logits, but not both.")
        is_logit = probs is None
        given = self._matrix(logits if is_logit else probs, is_logit)
        size = len(given)
        groups = [self._groups(row) for row in _one_each("by", by, size)]
        scale, keys = b"logits" if is_logit else b"", self._calibrated_by
        salts = [
            scale + json.dumps([g[k] for k in keys]).encode() if keys else scale for g in groups
        ]
        fingerprints = [
            hashlib.blake2b(row.tobytes() + salt, digest_size=12).digest()
            for row, salt in zip(given, salts, strict=True)
        ]
        names = [
            uuid.uuid4().hex if value is None else checked_id(value)
            for value in _one_each("ids", ids, size)
        ]
        shown = [
            None if text is None else _text("An item's text", text, limits.ITEM_CHARACTERS)
            for text in _one_each("items", texts, size)
        ]
        if lacking := [name for name in self._read if any(name not in own for own in groups)]:
            warnings.warn(
                f"The policy's goal is for each {listed(lacking)}, and an item came without. "
                "Nothing is promised of its own group. Give it in by.",
                DemurWarning,
                stacklevel=6,
            )
        items = self.decided(given, is_logit, groups, names)
        for name, column in items.groups.items():
            for own, code in zip(groups, column.codes.tolist(), strict=True):
                own[name] = column.names[code]
        saved = [json.dumps(own) if own else None for own in groups]
        return ItemBatch(names, fingerprints, given, is_logit, saved, items, shown)

    def decided(
        self, given: Array, is_logit: bool, groups: Sequence[Mapping[str, str]], ids: Sequence[str]
    ) -> Items:
        """Outputs as items. A rule that draws at random does so by the id, as `apply` does."""
        if len(given):
            _check_range(given, is_logit)
        try:
            values = (
                given if is_logit or not len(given) else normalised(Numbers(given, None)).values
            )
        except CellError as error:
            raise DemurError(f"In item {error.row + 1}: {error.problem}") from None
        policy, kind, draws = self._policy, Kind.CLASSES, None
        if policy is not None and self._picks:
            values, is_logit = softmax(values) if is_logit else values, False
            values, kind = values[:, self.outputs.find(policy.classes[1])], Kind.PROBABILITY
        elif policy is not None and policy.is_binary:
            values = values[:, 1] - values[:, 0] if is_logit else values[:, 1]
            kind = Kind.PROBABILITY
        if policy is not None and policy.rule.is_randomised:
            draws = uniform(text_keys(ids), policy.seed, "id")
        reported = [name for name in self._front.reported if any(name in own for own in groups)]
        columns = group_columns(groups, (*self._read, *reported))
        extras = {"reason": group_columns(groups, self._gate)[REASON]} if self._gate else {}
        rows = Predictions(kind, values, is_logit=is_logit, groups=columns, extras=extras)
        return self._front.items(rows, draws)

    def arranged(self, values: Array, classes: Sequence[str]) -> Array:
        """Numbers with a column for each of these classes, in the order of an item's list."""
        return values[:, self._in_order({name: place for place, name in enumerate(classes)})]

    def label(self, value: object) -> int:
        """The place of a label among the classes, or `OUTSIDE` for none of them."""
        if value is None:
            # As text, it would be taken for a class called "none".
            return OUTSIDE
        text = str(value).strip()
        if (found := self.index.find(text)) is not None:
            return found
        if self._picks and self.outputs.find(text) is not None:
            return 0
        if text.strip("()").lower() == NONE_OF_THESE:
            return OUTSIDE
        raise DemurError(
            f"The label {quoted(value)} is not one of the classes, "
            f"{listed(self.outputs.classes, 20)}. If the item is in none, label it "
            f"{quoted(NONE_OF_THESE)}, which counts as a miss."
        )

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
        if values.ndim == 1 and width == 2 and not self._picks:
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
        places = {self.outputs.find(str(name).strip()): value for name, value in row.items()}
        if None in places or not len(places) == len(row) == len(self._order):
            odd = [name for name in row if self.outputs.find(str(name).strip()) is None]
            cause = f"{quoted(odd[0])} is not one of the classes. " if odd else ""
            raise DemurError(f"{cause}Give one number for each of {listed(self._order, 20)}.")
        return [places[self.outputs.find(name)] for name in self._order]

    def _groups(self, row: Any) -> dict[str, str]:
        """An item's groups as text. A blank is the group with no name."""
        row = row if isinstance(row, Mapping) else {}
        if not set(self._needed) <= set(row):
            who = "policy" if set(self._needed) <= set(self._front.columns) else "monitor"
            raise DemurError(
                f"The {who} needs each item's {listed(self._needed)}. Give them in by."
            )
        if self._gate and REASON not in row:
            raise DemurError(
                f"The policy reads each item's reason. Use --head, or give {REASON} in by."
            )
        columns = dict.fromkeys((*self._gate, *(name for name in self._read if name in row), *row))
        return {_group(name): _group(row[name]) for name in islice(columns, limits.ITEM_GROUPS)}


def _group(value: object) -> str:
    """A group's name as text that can be stored. A long one is cut, since it only sorts items."""
    is_blank = value is None or (isinstance(value, float) and np.isnan(value))
    text = "" if is_blank else str(value).strip()[: limits.ID_CHARACTERS]
    return text.encode(errors="replace").decode()


def group_columns(
    groups: Sequence[Mapping[str, str]], names: Iterable[str]
) -> dict[str, Categories]:
    """These columns of the items' groups. An item that lacks one is in the group `MISSING`."""
    columns = {}
    for name in names:
        codes: dict[str, int] = {}
        own = [codes.setdefault(row.get(name) or MISSING, len(codes)) for row in groups]
        columns[name] = Categories(np.array(own, dtype=np.intp), tuple(codes) or (MISSING,))
    return columns


def checked_id(value: object, subject: str = "An id") -> str:
    """An id as text, so that 7 and "7" are the same id."""
    is_id = isinstance(value, str | int | np.integer | uuid.UUID) and not isinstance(value, bool)
    if not is_id or value == "":
        raise DemurError(f"{subject} is a text or a whole number, not {quoted(value)}.")
    return _text(subject, str(value), limits.ID_CHARACTERS)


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
