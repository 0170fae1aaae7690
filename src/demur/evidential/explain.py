"""One reason for each prediction, with the figures behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.evidential.distribution import FlexibleDirichlet
from demur.evidential.trained import CLEAR_PROBABILITY, Trained, read, scaled_opinion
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
    """One entry for each row, in order.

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
        probability, classes = self.rows.probability[row], self.head.settings.classes
        leading = np.argsort(-probability, kind="stable")[:_ADVOCATES].tolist()
        advocates = [{"class": classes[k], "probability": float(probability[k])} for k in leading]
        if isinstance(self.opinion, FlexibleDirichlet):
            for advocate, k in zip(advocates, leading, strict=True):
                advocate |= {
                    n: float(getattr(self.opinion, n)[row, k]) for n in ("alpha", "tau", "omega")
                }
        reason = str(self.rows.reason[row])
        return {
            "reason": reason,
            "sentence": self._sentence(reason, advocates, float(self.rows.novelty[row])),
            "action": ACTIONS[reason],
            "priority": float(self.rows.priority[row]),
            "advocates": advocates,
            "split": [
                float(part[row])
                for part in (self.rows.inter, self.rows.intra)
                if not np.isnan(part[row])
            ],
            "neighbours": [self.head.example(near) for near in self.nearest[row, :3].tolist()],
        }

    def _sentence(self, reason: str, advocates: list[dict[str, Any]], novelty: float) -> str:
        first, second = (
            f"{quoted(a['class'])} ({percent(a['probability'])})" for a in advocates[:2]
        )
        if reason == "clear":
            return f"This is like the training rows, and {first} wins."
        if reason == "contested":
            return f"This is like the training rows, but {first} and {second} compete."
        stranger_than = min(
            int(np.searchsorted(self.head.settings.novelty_quantiles, novelty)) - 1, 99
        )
        return (
            f"Little like this was seen in training: it is stranger than {stranger_than}% of "
            f"ordinary rows. The best guess, {first}, is not to be relied on."
        )


def explain(head: Trained, matrices: Mapping[str, Array]) -> Explained:
    settings = head.settings
    _check_widths(head, matrices)
    early = torch.from_numpy(matrices["early"]) if "early" in matrices else None
    reading = read(head.network, head.memory, torch.from_numpy(matrices["feature"]), early)
    parts = settings.scale.standardised(reading.parts)
    opinion = scaled_opinion(reading, parts, settings)
    log_p = settings.blend.log_probabilities(
        reading.opinion.log_mean.double(), reading.found.by_class
    )
    probability, novelty = log_p.exp().cpu().numpy(), sum(z.numpy() for z in parts.values())

    runner_up, top = np.partition(probability, -2, axis=1)[:, -2:].T
    familiar = np.where(top >= CLEAR_PROBABILITY, "clear", "contested")
    strangeness = np.interp(novelty, settings.novelty_quantiles, np.linspace(0, 1, 101))
    absent = np.full(len(probability), np.nan)
    has_split = isinstance(opinion, FlexibleDirichlet)
    classes = typed_classes(settings.classes)
    rows = Explanations(
        probability=probability,
        decision=np.array(classes, dtype=object)[probability.argmax(axis=1)],
        reason=np.where(novelty <= settings.unfamiliar_above, familiar, "unfamiliar").astype(
            object
        ),
        aleatoric=torch.special.entr(log_p.exp()).sum(1).cpu().numpy(),
        epistemic=opinion.epistemic.cpu().numpy(),
        inter=opinion.epistemic_inter.cpu().numpy() if has_split else absent,
        intra=opinion.epistemic_intra.cpu().numpy() if has_split else absent,
        novelty=np.asarray(novelty),
        novelty_evidence=parts["evidence"].numpy(),
        novelty_distance=parts["distance"].numpy(),
        novelty_early=parts["early"].numpy() if "early" in parts else absent,
        priority=(1 - (top - runner_up) + strangeness) / 2,
        classes=classes,
    )
    return Explained(head, rows, opinion, reading.found.rows.cpu().numpy())


def _check_widths(head: Trained, matrices: Mapping[str, Array]) -> None:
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
