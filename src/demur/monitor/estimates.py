"""From a ledger's sums to figures and promises: approximate intervals, and guaranteed bounds."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from demur.core.arithmetic import Array
from demur.core.groups import group_order
from demur.monitor.answers import Figures, Promise, Share
from demur.monitor.bounds import Mixture
from demur.monitor.goals import Target
from demur.monitor.ledger import Key, empty, fields, figures_of
from demur.monitor.plan import EVENT, Plan
from demur.words import counted

Groups = tuple[tuple[str, str], ...]
# With fewer, or more of its queries waiting, an estimate would be the model's own opinion.
_FEWEST_LABELS, _LEAST_LABELLED = 5, 0.8
# Reviews stand for all that was handed over only when hardly any are left.
_NEARLY_ALL = 0.95
_MOST_CLASSES = 200


class Estimator:
    """Reads the figures of one ledger."""

    def __init__(self, ledger: Mapping[Key, Array], plan: Plan, mixture: Mixture) -> None:
        self._ledger, self._plan, self._mixture = ledger, plan, mixture
        self._risk = 1 - plan.settings.confidence_level

    def figures(self, groups: Groups = ()) -> Figures:
        shares = {figure: self.share(Key(figure, groups)) for figure in figures_of(self._plan)}
        rounds = int(self._sums(Key("accuracy", groups))["rounds"])
        answered = float(self._sums(Key("answered_error", groups))["rounds"])
        return Figures(
            *(rounds, answered / rounds if rounds else None),
            *(shares["coverage"], shares["accuracy"], shares["answered_error"]),
            *(shares.get("recall"), shares.get("precision")),
        )

    def groups_of(self, columns: Sequence[str]) -> list[Groups]:
        """The groups of these columns that have had a round, in order."""
        found = {k.groups for k in self._ledger if [name for name, _ in k.groups] == [*columns]}
        return sorted(found, key=lambda groups: [group_order(name) for _, name in groups])

    def promises(self, classes: Sequence[Any], since: int) -> Iterator[Promise]:
        for target in self._plan.goals.targets:
            cells = self.groups_of(target.columns) if target.columns else [()]
            for groups in cells or [()]:
                for label in self._labels(target, groups):
                    name = None if label is None else classes[label]
                    name = classes[EVENT] if target.figure in ("recall", "precision") else name
                    yield self._promise(target, Key(target.figure, groups, label), name, since)

    def share(self, key: Key) -> Share:
        """The share that went right; for `answered_error`, the share that went wrong."""
        own, whole = self._sums(key), self._sums(key._replace(label=None))
        sure = self._guaranteed(key, own, whole)
        reason, found = _unknown(own, whole), None
        if reason is None and (found := self._approximate(own, whole)) is None:
            reason = "Its labels are too few to tell."
        if key.figure == "answered_error":
            sure = 1 - sure[1], 1 - sure[0]
            found = found and (1 - found[0], 1 - found[2], 1 - found[1])
        value, low, high = found or (None, None, None)
        return Share(value, low, high, *sure, round(own["labels"]), reason)

    def _sums(self, key: Key) -> np.void:
        return fields(self._ledger[key] if key in self._ledger else empty())

    def _labels(self, target: Target, groups: Groups) -> Sequence[int | None]:
        """The classes that have a promise each. Of very many, those that have had a label."""
        if not target.per_class:
            return [None]
        labels = range(self._plan.width)
        if len(labels) <= _MOST_CLASSES:
            return labels
        return [label for label in labels if Key("coverage", groups, label) in self._ledger]

    def _promise(self, target: Target, key: Key, label: Any, since: int) -> Promise:
        share, sign = self.share(key), -1 if target.figure == "answered_error" else 1
        worst, best = (share.guaranteed_low, share.guaranteed_high)[::sign]
        verdict: Any = "holds" if sign * (worst - target.level) >= 0 else "undecided"
        verdict = "fails" if sign * (best - target.level) < 0 else verdict
        needed = None
        # A level that is aimed at, and not past, can be shown to fail but never to hold.
        has_room = not target.adapts or target.aim != target.level
        if verdict == "undecided" and has_room and share.value is not None:
            expected = min(share.value, target.aim) if target.adapts else share.value
            if (room := sign * (expected - target.level)) > 0:
                # The bounds narrow about as the square root of the labels.
                growth = max((share.value - worst) ** 2 / room**2, 1.1)
                queries = self._sums(key._replace(label=None))["queries"]
                needed = int(float(f"{growth * queries:.2g}"))
        figure: Any = target.figure
        return Promise(
            figure=figure,
            groups=dict(key.groups),
            label=label,
            target=target.level,
            aim=target.aim if target.adapts else target.level,
            adapts=target.adapts,
            since=since,
            estimate=share,
            verdict=verdict,
            labels_needed=needed,
        )

    def _guaranteed(self, key: Key, own: np.void, whole: np.void) -> tuple[float, float]:
        """Bounds on the share right among the rounds not queried.

        A class's rounds are not known, so both its hits H and its misses D are bounded, each end
        with a quarter of the risk, and the share is at least H_low/(H_low + D_high).
        """
        mixture, risk, is_waiting = self._mixture, self._risk, whole["waiting"] > 0.5
        feared = own["wrong"] + is_waiting * whole["may_be_wrong"]
        if key.figure != "recall" and key.label is None:
            return mixture.share_without(float(own["given"]), own["wrong"], feared, risk)
        hoped = own["right"] + is_waiting * whole["may_be_right"]
        fewest_hits, most_hits = (
            mixture.fewest(own["right"], risk / 4),
            mixture.most(hoped, risk / 4),
        )
        low = fewest_hits / (fewest_hits + mixture.most(feared, risk / 4))
        return low, max(1 / (1 + mixture.fewest(own["wrong"], risk / 4) / most_hits), low)

    def _approximate(self, own: np.void, whole: np.void) -> tuple[float, float, float] | None:
        """The share right, 1 − X/Y, with its interval by the delta method.

        Queries that wait are taken to be like those that have their labels. One made-up surprise
        at the least chance f adds 1/f² to the variance, for a fault that no label has yet shown.
        """
        wrong, total, squares = float(own["expected_x"]), float(own["expected_y"]), np.zeros(3)
        reviews = whole["reviewed"]
        is_reviewed = reviews["labelled"] >= _NEARLY_ALL * reviews["asked"]
        for name in ("answered", "reviewed" if is_reviewed else "handed"):
            part, asked, labelled = own[name], whole[name]["asked"], whole[name]["labelled"]
            scale = asked / labelled if labelled > 0.5 else 0.0
            wrong, total = wrong + scale * part["x"], total + scale * part["y"]
            squares += scale**2 * np.array([part["xx"], part["xy"], part["yy"]])
        if total <= 0:
            return None
        rate = min(max(wrong / total, 0.0), 1.0)
        variance = max(float(squares @ [1, -2 * rate, rate**2]), 0) + self._mixture.least**-2
        half = NormalDist().inv_cdf(1 - self._risk / 2) * math.sqrt(variance) / total
        return float(1 - rate), float(max(1 - rate - half, 0)), float(min(1 - rate + half, 1))


def _unknown(own: np.void, whole: np.void) -> str | None:
    """Why a figure has no estimate yet."""
    labels, waiting, queries = (
        round(own["labels"]),
        round(whole["waiting"]),
        round(whole["queries"]),
    )
    if waiting > (1 - _LEAST_LABELLED) * queries:
        return f"{waiting:,} of {counted(queries, 'query', 'queries')} wait for a label."
    if labels < _FEWEST_LABELS:
        return f"It has {counted(labels, 'label')}, and needs {_FEWEST_LABELS}."
    return None
