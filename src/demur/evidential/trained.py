"""A trained head with all that it needs to say why it hesitates, and how it is made."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from demur.core.arithmetic import Array
from demur.evidential import neighbours
from demur.evidential.distribution import FlexibleDirichlet
from demur.evidential.extensions import Blend, Scale, fit_blend, whitening
from demur.evidential.network import Network, Shape
from demur.evidential.training import EVALUATION_ROWS, Course, Recipe, fit_network
from demur.saved.versions import Strict

CLEAR_PROBABILITY = 0.8
# The loss leaves the scale of the evidence free. An ordinary row is given this much, and each
# standard deviation of distance divides it by e to this power.
_USUAL_EVIDENCE, _EVIDENCE_FALL = 100.0, 1.5


class HeadSettings(Strict):
    """Everything but the tensors. `novelty_quantiles` are the validation rows' percentiles."""

    classes: tuple[str, ...]
    columns: dict[str, list[str]]
    shape: Shape
    recipe: Recipe
    course: Course
    blend: Blend
    scale: Scale
    mean_log_evidence: float
    unfamiliar_share: float
    unfamiliar_above: float
    novelty_quantiles: list[float]
    training_rows: int
    validation_rows: int
    validation_accuracy: float
    validation_log_loss: float


Settings = HeadSettings  # The name in stored pickles.


@dataclass(frozen=True, eq=False, repr=False)
class Trained:
    """`memory` holds the training rows in order of class (`bank`, `class_sizes`), their names
    as bytes, and where there are such layers, their directions in the hidden layer
    (`hidden_bank`) and the whitening of the early one."""

    settings: HeadSettings
    network: Network
    memory: Mapping[str, Tensor]

    def example(self, row: int) -> tuple[str, str]:
        """The name or text of a row of the bank, and its class."""
        start, stop = self.memory["name_ends"][row : row + 2].tolist()
        label = int(torch.searchsorted(self.memory["class_sizes"].cumsum(0), row, right=True))
        return bytes(self.memory["names"][start:stop].tolist()).decode(
            errors="replace"
        ), self.settings.classes[label]


@dataclass(frozen=True)
class Reading:
    """What the network and the search say of some rows, before any validation is used."""

    opinion: Any
    found: neighbours.Neighbours
    parts: dict[str, Tensor]


@torch.no_grad()
def read(
    network: Network, memory: Mapping[str, Tensor], features: Tensor, early: Tensor | None
) -> Reading:
    features = features.to(network.centre.device)
    inner = network.eval().inner(features)
    opinion = network.head(inner)
    found = neighbours.search(network.located(features), memory["bank"], memory["class_sizes"])
    # The loss may leave alpha unused, and then its sum is noise. It always trains the judge.
    is_judged = isinstance(opinion, FlexibleDirichlet)
    evidence = opinion.logits[1].logsumexp(dim=1) if is_judged else opinion.log_evidence
    parts = {"evidence": -evidence, "distance": found.distances.sqrt().mean(dim=1)}
    if (bank := memory.get("hidden_bank")) is not None:
        near = neighbours.search(normalize(inner), bank, torch.tensor([len(bank)]))
        parts["hidden"] = near.distances.sqrt().mean(dim=1)
    if early is not None:
        parts["early"] = ((early - memory["early_mean"]) @ memory["early_whitening"]).norm(dim=1)
    return Reading(opinion, found, {name: values.cpu() for name, values in parts.items()})


def scaled_opinion(
    reading: Reading, standardised: Mapping[str, Tensor], settings: HeadSettings
) -> Any:
    """With evidence that falls with distance. The mean and the advocates' dispute do not move."""
    if not isinstance(reading.opinion, FlexibleDirichlet):
        return reading.opinion
    distance = torch.stack([z for name, z in standardised.items() if name != "evidence"]).mean(0)
    log_rho = (
        math.log(_USUAL_EVIDENCE)
        - settings.mean_log_evidence
        - _EVIDENCE_FALL * distance.clamp(-20, 20)
    )
    return reading.opinion.scaled(log_rho.to(reading.opinion.log_mean.device))


def train_head(
    matrices: Mapping[str, Array],
    labels: Array,
    is_held: Array,
    names: Sequence[str],
    *,
    shape: Shape,
    recipe: Recipe,
    described: Mapping[str, Any],
    balanced: bool,
    device: str,
    on_epoch: Callable[[int, float], None],
) -> Trained:
    """`described` gives the settings that are not learnt: classes, columns, unfamiliar_share."""
    # With no layer below it, the judge needs its own.
    is_linear = shape.method == "modex" and shape.hidden > 0 and not shape.published
    shape = shape.model_copy(update={"linear_judge": is_linear})
    train, held = (
        (torch.from_numpy(matrices["feature"][rows]), torch.from_numpy(labels[rows]))
        for rows in (_in_order_of_class(labels, is_held), is_held)
    )
    with torch.random.fork_rng(devices=[] if device == "cpu" else None), torch.enable_grad():
        # torch.manual_seed also reseeds every GPU, which only a fork of them would put back.
        (torch.default_generator.manual_seed if device == "cpu" else torch.manual_seed)(recipe.seed)
        network = Network(shape)
        network.fit_scale(train[0])
        course = fit_network(
            network.to(device), train, held, recipe, published=shape.published, on_epoch=on_epoch
        )
    del train, held
    known = {**described, "shape": shape, "recipe": recipe, "course": course}
    return extend(network, matrices, labels, is_held, names, described=known, balanced=balanced)


def _in_order_of_class(labels: Array, is_held: Array) -> Array:
    kept = np.flatnonzero(~is_held)
    return kept[np.argsort(labels[kept], kind="stable")]


@torch.no_grad()
def extend(
    network: Network,
    matrices: Mapping[str, Array],
    labels: Array,
    is_held: Array,
    names: Sequence[str],
    *,
    described: Mapping[str, Any],
    balanced: bool,
) -> Trained:
    """Fits the extensions to a trained network, whose shape, recipe and course are `described`."""
    kept, device = _in_order_of_class(labels, is_held), network.centre.device
    train, held = (
        {r: torch.from_numpy(m[rows]) for r, m in matrices.items()} for rows in (kept, is_held)
    )
    train_labels, held_labels = torch.from_numpy(labels[kept]), torch.from_numpy(labels[is_held])
    encoded = [names[row].encode(errors="replace") for row in kept.tolist()]

    def bank(place: Callable[[Tensor], Tensor]) -> Tensor:
        parts = train["feature"].split(EVALUATION_ROWS)
        return torch.cat([place(part.to(device)).to("cpu", torch.float16) for part in parts])

    memory = {
        "bank": bank(network.located),
        "class_sizes": train_labels.bincount(),
        "names": torch.from_numpy(np.frombuffer(b"".join(encoded), dtype=np.uint8).copy()),
        "name_ends": torch.tensor([0, *map(len, encoded)]).cumsum(0),
    }
    # Most of an embedding's directions have nothing to do with the classes, unlike this layer's.
    if described["shape"].hidden and network.is_embedding:
        memory["hidden_bank"] = bank(lambda part: normalize(network.eval().inner(part)))
    if "early" in train:
        memory["early_mean"], memory["early_whitening"] = whitening(train["early"])

    reading = read(network, memory, held["feature"], held.get("early"))
    log_mean, distances = reading.opinion.log_mean.cpu(), reading.found.by_class.cpu()
    if described["shape"].published:
        blend = Blend(shift=(-memory["class_sizes"].log() * balanced).tolist())
    else:
        blend = fit_blend(
            log_mean, distances, held_labels, memory["class_sizes"], balanced=balanced
        )
    scale = Scale.of(reading.parts)
    novelty = torch.stack(list(scale.standardised(reading.parts).values())).sum(0).numpy()
    log_p = blend.log_probabilities(log_mean, distances)
    rank = math.ceil((len(novelty) + 1) * (1 - described["unfamiliar_share"]) - 1e-9)
    settings = HeadSettings(
        **described,
        blend=blend,
        scale=scale,
        mean_log_evidence=float(reading.opinion.log_evidence.mean()),
        unfamiliar_above=float(np.sort(novelty)[min(rank, len(novelty)) - 1]),
        novelty_quantiles=np.quantile(novelty, np.linspace(0, 1, 101)).tolist(),
        training_rows=len(kept),
        validation_rows=len(novelty),
        validation_accuracy=float((log_p.argmax(1) == held_labels).double().mean()),
        validation_log_loss=float(torch.nn.functional.nll_loss(log_p, held_labels)),
    )
    return Trained(settings, network, memory)
