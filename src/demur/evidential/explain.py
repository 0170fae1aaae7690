"""One reason for each prediction, with the figures behind it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.evidential.distribution import FlexibleDirichlet
from demur.evidential.trained import CLEAR_PROBABILITY, Trained
from demur.tables.labels import typed_classes
from demur.words import counted, percent, quoted

ACTIONS = {
    "clear": "Use the answer.",
    "contested": "Get a label, or review the labelling rule.",
    "unfamiliar": "Collect data like this.",
}
_ADVOCATES = 3
_typed = lru_cache(8)(typed_classes)
# In versions 1 and 2 an ordinary row is given this much evidence, and each standard deviation of
# distance divides it by e to this power.
_USUAL_EVIDENCE, _EVIDENCE_FALL = 100.0, 1.5


@dataclass(frozen=True, eq=False)
class Explanations:
    """The reasons and figures for some rows, with one entry for each row, in order.

    `reason` is "unfamiliar" when `novelty` is past what ordinary rows reach; otherwise "clear"
    when the judge gives one class 0.8, and "contested" below that. Novelty is the sum of its
    parts, `novelty_evidence`, `novelty_distance` and `novelty_early`. `priority`, from 0 to 1,
    ranks rows for a look. `inter` and `intra` are NaN for a head with no advocates. `trained`
    marks the rows that the head was made from, on which it looks better than it is.
    """

    probability: Array
    decision: Array
    reason: Array
    aleatoric: Array
    epistemic: Array
    inter: Array
    intra: Array
    novelty: Array
    novelty_evidence: Array
    novelty_distance: Array
    novelty_early: Array
    priority: Array
    classes: tuple[Any, ...]
    trained: Array

    def __len__(self) -> int:
        return len(self.decision)

    @classmethod
    def joined(cls, parts: Sequence["Explanations"]) -> "Explanations":
        """Several batches' explanations as one."""
        names = [field.name for field in fields(cls) if field.name != "classes"]
        arrays = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
        return cls(**arrays, classes=parts[0].classes)


@dataclass(frozen=True)
class Explained:
    """A batch's explanations, and what it takes to write out one case in full.

    `order` has the places of each row's best class and of its rival, and `omega` is the judge's
    calibrated opinion, which sets them.
    """

    head: Trained
    rows: Explanations
    features: Array
    omega: Array
    order: Array

    @property
    def doubt(self) -> Array:
        """One less the gap between each row's top two probabilities."""
        top = np.take_along_axis(self.rows.probability, self.order, axis=1)
        doubt: Array = 1 - (top[:, 0] - top[:, 1])
        return doubt

    @property
    def places(self) -> Array:
        """Where each row lies, for distances."""
        return self.head.network.located(torch.from_numpy(self.features)).cpu().numpy()

    def case(self, row: int) -> dict[str, Any]:
        """One row's reason, leading classes and nearest training rows, for the HTML page."""
        probability, classes = self.rows.probability[row], self.head.settings.classes
        leading = np.argsort(-self.omega[row], kind="stable")[:_ADVOCATES].tolist()
        advocates = [{"class": classes[k], "probability": float(probability[k])} for k in leading]
        nearest = []
        if "bank" in self.head.memory and not np.isnan(self.features[row]).any():
            nearest = self.head._nearest(torch.from_numpy(self.features[[row]]))[1][0].tolist()
        split = float(self.rows.inter[row]), float(self.rows.intra[row])
        reason = str(self.rows.reason[row])
        return {
            "reason": reason,
            "sentence": self._sentence(row, leading),
            "action": ACTIONS[reason],
            "priority": float(self.rows.priority[row]),
            "advocates": advocates,
            "split": [part for part in split if not np.isnan(part)],
            "neighbours": [self.head.example(near) for near in nearest[:3]],
            "trained": bool(self.rows.trained[row]),
        }

    def _sentence(self, row: int, leading: list[int]) -> str:
        """A row's reason in words. `leading` are its most likely classes."""
        classes, probability = self.head.settings.classes, self.rows.probability[row].tolist()
        first, second = (f"{quoted(classes[k])} ({percent(probability[k])})" for k in leading[:2])
        reason, novelty = self.rows.reason[row], float(self.rows.novelty[row])
        if np.isnan(self.features[row]).any():
            return "There is nothing here that can be read, so every class is as likely."
        if reason == "clear":
            return f"This is like the training rows, and {first} wins."
        if reason == "contested":
            return f"This is like the training rows, but {first} and {second} compete."
        percentile = int(np.searchsorted(self.head.settings.novelty_quantiles, novelty)) - 1
        return (
            f"Little like this was seen in training: it is stranger than {min(percentile, 99)}% "
            f"of ordinary rows. The best guess, {first}, is not to be relied on."
        )


def explain(head: Trained, matrices: Mapping[str, Array]) -> Explained:
    """Calibrates a batch of rows, and gives each its reason. A row of NaN is a blank input.

    `aleatoric` is the entropy of the probabilities. With p₁ and p₂ the top two,
    priority = (1 − (p₁ − p₂) + the novelty's quantile among ordinary rows) / 2.
    """
    settings, features = head.settings, torch.from_numpy(matrices["feature"])
    _check_widths(head, matrices)
    early = torch.from_numpy(matrices["early"]) if "early" in matrices else None
    raw = head._scorer(features, early)
    parts = settings.scale.standardised(raw.parts)
    novelty: Array = np.sum([z.numpy() for z in parts.values()], axis=0)
    log_mean = raw.opinion.log_mean.cpu().double()
    omega = settings.blend.log_probabilities(log_mean, raw.by_class).exp().numpy()

    probability, absent = omega, np.full(len(omega), np.nan)
    has_split = isinstance(raw.opinion, FlexibleDirichlet)
    if settings.anchor is not None:
        probability, _, inter, intra = settings.anchor.opinion(omega, novelty)
    elif has_split:
        opinion = raw.opinion if "sketches" in head.memory else _scaled(raw.opinion, parts, head)
        inter, intra = (x.cpu().numpy() for x in (opinion.epistemic_inter, opinion.epistemic_intra))

    best = omega.argmax(axis=1)
    rival = np.where(np.arange(omega.shape[1]) == best[:, None], -1, omega).argmax(axis=1)
    order = np.stack([best, rival], axis=1)
    top, runner_up = np.take_along_axis(probability, order, axis=1).T
    familiar = np.where(omega.max(axis=1) >= CLEAR_PROBABILITY, "clear", "contested")
    reason = np.where(novelty <= settings.unfamiliar_above, familiar, "unfamiliar")
    quantile = np.interp(novelty, settings.novelty_quantiles, np.linspace(0, 1, 101))
    classes = _typed(settings.classes)
    rows = Explanations(
        probability=probability,
        decision=np.array(classes, dtype=object)[best],
        reason=reason.astype(object),
        aleatoric=torch.special.entr(torch.from_numpy(probability)).sum(1).numpy(),
        epistemic=inter + intra if has_split else raw.opinion.epistemic.cpu().numpy(),
        inter=inter if has_split else absent,
        intra=intra if has_split else absent,
        novelty=novelty,
        novelty_evidence=parts["evidence"].numpy(),
        novelty_distance=parts["distance"].numpy(),
        novelty_early=parts["early"].numpy() if "early" in parts else absent,
        priority=(1 - (top - runner_up) + quantile) / 2,
        classes=classes,
        trained=head._recognises(features),
    )
    return Explained(head, rows, matrices["feature"], omega, order)


def _scaled(
    opinion: FlexibleDirichlet, parts: Mapping[str, torch.Tensor], head: Trained
) -> FlexibleDirichlet:
    """The opinion of versions 1 and 2, whose evidence falls with distance.

    With z the mean of the standardised distances, alpha and tau are multiplied by

        rho = usual evidence × exp(−mean log evidence − fall × z)
    """
    distance = torch.stack([z for name, z in parts.items() if name != "evidence"]).mean(0)
    to_usual = math.log(_USUAL_EVIDENCE) - head.settings.mean_log_evidence
    return opinion.scaled(to_usual - _EVIDENCE_FALL * distance.clamp(-20, 20).to(opinion.mean))


def _check_widths(head: Trained, matrices: Mapping[str, Array]) -> None:
    """Refuses features that are not as wide as those that the head was trained on."""
    expected = {
        "feature": head.settings.shape.features,
        "early": len(head.memory.get("early_mean", ())),
    }
    for role, width in expected.items():
        found = matrices[role].shape[1] if role in matrices else 0
        if found != width:
            raise DemurError(
                f"The head was trained on {counted(width, f'--{role} value')} a row, but these "
                f"rows have {found:,}. Give it the same features, from the same encoder."
            )
