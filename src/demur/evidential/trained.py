"""A trained head, with all that it needs to say why it hesitates."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import torch
from pydantic import Field, PositiveInt
from torch import Tensor

from demur.core.arithmetic import Array
from demur.evidential import neighbours
from demur.evidential.anchor import Anchor
from demur.evidential.encoders import EncoderRecord
from demur.evidential.extensions import Blend, Scale
from demur.evidential.network import Network, Shape
from demur.evidential.scores import Scorer
from demur.evidential.seen import Seen
from demur.evidential.training import Course, Recipe
from demur.saved.versions import Strict

CLEAR_PROBABILITY = 0.8


class HeadSettings(Strict):
    """All that a head knows but its tensors, as its file's header holds it.

    `columns` names the columns of each role. `unfamiliar_above` is the novelty that an
    `unfamiliar_share` of ordinary rows pass, and `novelty_quantiles` are their percentiles.
    With `folds`, every row was validated once, by a network that had not been trained on it.
    Published heads, and those of versions 1 and 2, have no `anchor`.
    """

    classes: tuple[str, ...]
    columns: dict[str, list[str]]
    shape: Shape
    recipe: Recipe
    course: Course
    blend: Blend
    scale: Scale
    mean_log_evidence: float
    unfamiliar_share: Annotated[float, Field(gt=0, lt=1)]
    unfamiliar_above: float
    novelty_quantiles: list[float]
    training_rows: int
    validation_rows: PositiveInt
    validation_accuracy: float
    validation_log_loss: float
    folds: int | None = None
    anchor: Anchor | None = None
    encoder: EncoderRecord | None = None


Settings = HeadSettings  # The name in stored pickles.


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    """A trained head: its settings, its network, and its memory of the training rows.

    `memory` holds each class's subspaces, the rows' `sketches`, and any early layer's whitening.
    Its examples, if it keeps any, are the training rows in order of class (`bank`, `class_sizes`)
    and their names as bytes. Versions 1 and 2 have examples, but no subspaces or sketches.
    """

    settings: HeadSettings
    network: Network
    memory: Mapping[str, Tensor]

    def example(self, row: int) -> tuple[str, str]:
        """The name or text of a row of the bank, and its class."""
        start, stop = self.memory["name_ends"][row : row + 2].tolist()
        label = int(torch.searchsorted(self.memory["class_sizes"].cumsum(0), row, right=True))
        name = bytes(self.memory["names"][start:stop].tolist()).decode(errors="replace")
        return name, self.settings.classes[label]

    @cached_property
    def _scorer(self) -> Scorer:
        return Scorer(self.network, self.memory)

    @cached_property
    def _seen(self) -> Seen:
        return Seen(self.network, self.memory["sketches"])

    def _nearest(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Where some rows lie, and the rows of the bank that are nearest to each."""
        places, bank = self.network.located(features).cpu(), self.memory["bank"]
        return places, neighbours.search(places, bank, torch.tensor([len(bank)])).rows

    def _recognises(self, features: Tensor) -> Array:
        """Marks the rows that trained or validated it. Older heads know only the first kind."""
        if "sketches" in self.memory:
            is_seen: Array = self._seen(features) & ~features.isnan().any(dim=1).numpy()
            return is_seen
        places, nearest = self._nearest(features)
        is_same = torch.isclose(self.memory["bank"][nearest[:, 0]].float(), places, 1e-3, 1e-5)
        return is_same.all(dim=1).numpy()

    def __getstate__(self) -> dict[str, object]:
        return {"settings": self.settings, "network": self.network, "memory": self.memory}
