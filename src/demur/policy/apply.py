"""Applying a policy to new rows, one batch at a time."""

import secrets
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from demur.core.arithmetic import Array
from demur.core.draws import text_keys, uniform
from demur.core.errors import DemurError
from demur.core.predictions import Categories, Kind, Predictions
from demur.decide.rule import Decided, set_sizes
from demur.policy.policy import FittedPolicy, blank_features, decide
from demur.tables.binding import Binding
from demur.tables.extend import empty_batch
from demur.tables.read import Reader
from demur.tables.table import Batch
from demur.words import listed


@dataclass(frozen=True)
class Applied:
    """One batch's results, for the rows that `used` marks; it is None if they all are usable."""

    binding: Binding
    batch: Batch
    used: Array | None
    calibrated: Predictions
    decided: Decided

    def answers(self, policy: FittedPolicy) -> Categories:
        """Each usable row's class: the rule's choice, or the top label that the row came with."""
        if policy.columns.prediction is None:
            return Categories(self.decided.choice, policy.classes)
        found = self.binding.names(self.batch, self.binding.roles["prediction"])
        return found if self.used is None else found.take(np.flatnonzero(self.used))


class Application:
    """A policy applied to a reader's rows. `counts` is complete once `steps` has run through.

    A row's draw comes from the seed and its id, or else from the seed and its position. Rows in
    memory have no lasting position, so without an id or a seed of their own they get a new one.
    """

    def __init__(
        self, policy: FittedPolicy, reader: Reader, seed: int | None, *, from_files: bool
    ) -> None:
        self.policy, self.reader = policy, reader
        self.counts: Counter[str] = Counter()
        self.first_position = 0
        is_repeatable = from_files or "id" in reader.columns.roles
        self.seed = (
            seed if seed is not None else policy.seed if is_repeatable else secrets.randbits(64)
        )

    def steps(self, *, whole: bool) -> Iterator[Applied]:
        position = self.first_position
        for each in self.reader.converted(whole=whole):
            batch, used, found = each.batch, each.used, each.predictions
            rows = self._no_rows() if found is None else matched_rows(self.policy, found)
            draws = None
            if self.policy.rule.is_randomised:
                keys = position + (np.arange(batch.size) if used is None else np.flatnonzero(used))
                keys = keys if rows.ids is None else text_keys(rows.ids.names)[rows.ids.codes]
                draws = uniform(keys, self.seed, "position" if rows.ids is None else "id")
            position += batch.size
            calibrated, decided = decide(self.policy, rows, draws)
            self._count(rows, decided)
            yield Applied(each.binding, batch, used, calibrated, decided)

    def empty_step(self) -> Applied:
        """The shape of a result, for input that has no rows."""
        binding = self.reader.bindings[0]
        results = decide(self.policy, self._no_rows(), np.empty(0))
        return Applied(binding, empty_batch(binding.table), None, *results)

    def _no_rows(self) -> Predictions:
        shape = (0,) if self.policy.is_binary else (0, len(self.policy.classes))
        nobody = Categories(np.empty(0, dtype=np.intp), ("",))
        return Predictions(
            self.reader.kind,
            np.empty(shape),
            groups=dict.fromkeys(self.policy.groups, nobody),
            features=blank_features(self.policy, 0),
        )

    def _count(self, rows: Predictions, decided: Decided) -> None:
        if decided.abstain is not None:
            self.counts["abstained"] += int(decided.abstain.sum())
        if decided.sets is not None:
            sizes = set_sizes(decided.sets)
            self.counts["set_members"] += int(sizes.sum())
            self.counts["empty_sets"] += int((sizes == 0).sum())
        self.counts["kept_input"] += self.policy.calibrator.fallbacks(rows)


def matched_rows(policy: FittedPolicy, rows: Predictions) -> Predictions:
    """The rows with their groups under the policy's names, once their classes are checked."""
    if rows.kind is Kind.CLASSES and rows.classes != policy.classes:
        odd = sorted(set(rows.classes) ^ set(policy.classes))
        raise DemurError(
            f"These rows and the policy differ in the classes {listed(odd)}. Give one column "
            "for each of the policy's classes, and no other."
        )
    if lacking := set(policy.calibrator.features) - set(rows.features):
        raise DemurError(
            f"This policy reads the features {listed(sorted(lacking))}. Give them too."
        )
    columns = _matched_columns(policy, tuple(rows.groups))
    return replace(rows, groups={own: rows.groups[theirs] for own, theirs in columns.items()})


def _matched_columns(policy: FittedPolicy, given: tuple[str, ...]) -> dict[str, str]:
    """The caller's column for each of the policy's: by name, or else in order."""
    if set(policy.groups) <= set(given):
        return {name: name for name in policy.groups}
    if len(given) != len(policy.groups) or set(given) & set(policy.groups):
        raise DemurError(
            f"This policy reads the groups {listed(policy.groups)}, but --by gives "
            f"{listed(given)}. Give one column for each, under those names or in that order."
        )
    return dict(zip(policy.groups, given, strict=True))
