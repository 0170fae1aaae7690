"""One reason for each prediction, with the figures behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.evidential.distribution import FlexibleDirichlet
from demur.evidential.trained import CLEAR_PROBABILITY, Trained, raw_scores, scaled_opinion
from demur.tables.labels import typed_classes
from demur.words import counted, percent, quoted

ACTIONS = {
    "clear": "Use the answer.",
    "contested": "Get a label, or review the labelling rule.",
    "unfamiliar": "Collect data like this.",
}
_ADVOCATES = 3


@dataclass(frozen=True, eq=False)
class Explanations:
    """The reasons and figures for some rows, with one entry for each row, in order.

    `reason` is "unfamiliar" when `novelty` is past what ordinary rows reach; otherwise "clear"
    from a top probability of 0.8, and "contested" below it. Novelty is the sum of its parts,
    `novelty_evidence`, `novelty_distance` and `novelty_early`. `priority`, from 0 to 1, ranks
    rows for labelling. `inter` and `intra` are NaN for a head with no advocates.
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
    """A batch's explanations, and what it takes to write out one case in full."""

    head: Trained
    rows: Explanations
    opinion: Any
    nearest: Array

    def case(self, row: int) -> dict[str, Any]:
        """One row's reason, leading advocates and nearest training rows, for the HTML page."""
        probability, classes = self.rows.probability[row], self.head.settings.classes
        leading = np.argsort(-probability, kind="stable")[:_ADVOCATES].tolist()
        advocates = [{"class": classes[k], "probability": float(probability[k])} for k in leading]
        if isinstance(self.opinion, FlexibleDirichlet):
            for advocate, k in zip(advocates, leading, strict=True):
                for name in ("alpha", "tau", "omega"):
                    advocate[name] = float(getattr(self.opinion, name)[row, k])
        split = float(self.rows.inter[row]), float(self.rows.intra[row])
        reason = str(self.rows.reason[row])
        return {
            "reason": reason,
            "sentence": self._sentence(row, leading),
            "action": ACTIONS[reason],
            "priority": float(self.rows.priority[row]),
            "advocates": advocates,
            "split": [part for part in split if not np.isnan(part)],
            "neighbours": [self.head.example(near) for near in self.nearest[row, :3].tolist()],
        }

    def _sentence(self, row: int, leading: list[int]) -> str:
        """A row's reason in words. `leading` are its most likely classes."""
        classes, probability = self.head.settings.classes, self.rows.probability[row].tolist()
        first, second = (f"{quoted(classes[k])} ({percent(probability[k])})" for k in leading[:2])
        reason, novelty = self.rows.reason[row], float(self.rows.novelty[row])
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
    """Calibrates a batch of rows, and gives each its reason.

    `aleatoric` is the entropy of the calibrated probabilities. With p₁ and p₂ the top two,
    priority = (1 − (p₁ − p₂) + the novelty's quantile among ordinary rows) / 2.
    """
    settings = head.settings
    _check_widths(head, matrices)
    early = torch.from_numpy(matrices["early"]) if "early" in matrices else None
    raw = raw_scores(head.network, head.memory, torch.from_numpy(matrices["feature"]), early)
    parts = settings.scale.standardised(raw.parts)
    opinion = scaled_opinion(raw, parts, settings)
    log_p = settings.blend.log_probabilities(raw.opinion.log_mean.double(), raw.found.by_class)
    probability, novelty = log_p.exp().cpu().numpy(), sum(z.numpy() for z in parts.values())

    runner_up, top = np.partition(probability, -2, axis=1)[:, -2:].T
    familiar = np.where(top >= CLEAR_PROBABILITY, "clear", "contested")
    reason = np.where(novelty <= settings.unfamiliar_above, familiar, "unfamiliar")
    quantile = np.interp(novelty, settings.novelty_quantiles, np.linspace(0, 1, 101))
    absent = np.full(len(probability), np.nan)
    has_split = isinstance(opinion, FlexibleDirichlet)
    classes = typed_classes(settings.classes)
    rows = Explanations(
        probability=probability,
        decision=np.array(classes, dtype=object)[probability.argmax(axis=1)],
        reason=reason.astype(object),
        aleatoric=torch.special.entr(log_p.exp()).sum(1).cpu().numpy(),
        epistemic=opinion.epistemic.cpu().numpy(),
        inter=opinion.epistemic_inter.cpu().numpy() if has_split else absent,
        intra=opinion.epistemic_intra.cpu().numpy() if has_split else absent,
        novelty=np.asarray(novelty),
        novelty_evidence=parts["evidence"].numpy(),
        novelty_distance=parts["distance"].numpy(),
        novelty_early=parts["early"].numpy() if "early" in parts else absent,
        priority=(1 - (top - runner_up) + quantile) / 2,
        classes=classes,
    )
    return Explained(head, rows, opinion, raw.found.rows.cpu().numpy())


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
