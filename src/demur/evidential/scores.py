"""What a network and its memory say of some rows, before any calibration."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import normalize

from demur.evidential import neighbours
from demur.evidential.distribution import FlexibleDirichlet
from demur.evidential.network import FARTHEST, Network
from demur.evidential.subspaces import Subspaces


@dataclass(frozen=True)
class RawScores:
    """The network's opinion, the squared distance to each class, and the raw parts of novelty.

    The parts all grow as a row gets stranger. "evidence" is minus the log evidence. "distance" is
    to the training rows, and "hidden" is the same in the hidden layer. "early" is the Mahalanobis
    distance of an early layer's features.
    """

    opinion: Any
    by_class: Tensor
    parts: dict[str, Tensor]


class Scorer:
    """Runs a network and measures distances.

    They are to each class's subspace; for heads of versions 1 and 2, which have none, they are to
    the nearest training rows.
    """

    def __init__(self, network: Network, memory: Mapping[str, Tensor]) -> None:
        self._network, self._memory = network.eval(), memory
        self._subspaces = {
            part: Subspaces(memory[f"{part}_centres"], memory[f"{part}_axes"])
            for part in ("distance", "hidden")
            if f"{part}_centres" in memory
        }

    @torch.no_grad()
    def __call__(self, features: Tensor, early: Tensor | None = None) -> RawScores:
        network, memory = self._network, self._memory
        features = features.to(network.centre.device)
        scaled = network.scaled(features)
        inner = network.trunk(scaled)
        opinion = network.head(inner)
        # The loss may leave alpha unused, and then its sum is noise. It always trains the judge.
        is_judged = isinstance(opinion, FlexibleDirichlet)
        evidence = opinion.logits[1].logsumexp(dim=1) if is_judged else opinion.log_evidence
        places = {"distance": network.located(features), "hidden": normalize(inner)}
        by_class, parts = self._to_subspaces(places) if self._subspaces else self._to_rows(places)
        parts = {"evidence": -evidence, **parts}
        # An embedding is measured by its direction, which hides one wild value or a blank row.
        is_wild = (scaled.abs().amax(dim=1) >= FARTHEST) | features.isnan().any(dim=1)
        parts["distance"] = parts["distance"].cpu()
        parts["distance"] = parts["distance"].maximum(FARTHEST * is_wild.cpu())
        if early is not None:
            whitened = (early - memory["early_mean"]).double() @ memory["early_whitening"].double()
            parts["early"] = whitened.norm(dim=1).clamp_max(FARTHEST).float()
        return RawScores(opinion, by_class.cpu(), {name: x.cpu() for name, x in parts.items()})

    def _to_subspaces(self, places: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        found = {part: distances(places[part]) for part, distances in self._subspaces.items()}
        # A class of a table may have several clusters, which the hidden layer brings together.
        is_hidden = "hidden" in found and not self._network.is_embedding
        nearest = {part: each.amin(dim=1).sqrt() for part, each in found.items()}
        return found["hidden" if is_hidden else "distance"], nearest

    def _to_rows(self, places: dict[str, Tensor]) -> tuple[Tensor, dict[str, Tensor]]:
        memory = self._memory
        found = {
            "distance": neighbours.search(places["distance"], memory["bank"], memory["class_sizes"])
        }
        if (bank := memory.get("hidden_bank")) is not None:
            found["hidden"] = neighbours.search(places["hidden"], bank, torch.tensor([len(bank)]))
        means = {part: each.distances.sqrt().mean(dim=1) for part, each in found.items()}
        return found["distance"].by_class, means
