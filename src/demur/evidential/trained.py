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
from demur.evidential.extensions import Blend, Scale, fit_blend, prior_shift, whitening
from demur.evidential.network import Network, Shape
from demur.evidential.training import Course, OnEpoch, Recipe, fit_network, on_device
from demur.saved.versions import Strict

CLEAR_PROBABILITY = 0.8
# The loss leaves the scale of the evidence free. An ordinary row is given this much, and each
# standard deviation of distance divides it by e to this power.
_USUAL_EVIDENCE, _EVIDENCE_FALL = 100.0, 1.5


class HeadSettings(Strict):
    """All that a head knows but its tensors, as its file's header holds it.

    `columns` names the columns of each role. `unfamiliar_above` is the novelty that an
    `unfamiliar_share` of ordinary rows pass, and `novelty_quantiles` are their percentiles.
    """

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
    """A trained head: its settings, its network, and its memory of the training rows.

    `memory` holds those rows in order of class (`bank`, `class_sizes`), their names as bytes, and
    where there are such layers, their directions in the hidden layer (`hidden_bank`) and the
    whitening of the early one.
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


@dataclass(frozen=True)
class RawScores:
    """The network's opinion of some rows, their neighbours, and the raw parts of their novelty."""

    opinion: Any
    found: neighbours.Neighbours
    parts: dict[str, Tensor]


@torch.no_grad()
def raw_scores(
    network: Network, memory: Mapping[str, Tensor], features: Tensor, early: Tensor | None
) -> RawScores:
    """Runs the network and the neighbour search on some rows. Nothing is calibrated yet.

    The parts of novelty all grow as a row gets stranger. "evidence" is minus the log evidence.
    "distance" is the mean distance to the nearest training rows, and "hidden" is the same in the
    hidden layer. "early" is the Mahalanobis distance of an early layer's features.
    """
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
    return RawScores(opinion, found, {name: values.cpu() for name, values in parts.items()})


def scaled_opinion(
    raw: RawScores, standardised: Mapping[str, Tensor], settings: HeadSettings
) -> Any:
    """The opinion with evidence that falls with distance. Its mean and inter part do not move.

    With z the mean of the standardised distances, alpha and tau are multiplied by

        rho = usual evidence × exp(−mean log evidence − fall × z)

    An opinion with no advocates is left as it is.
    """
    if not isinstance(raw.opinion, FlexibleDirichlet):
        return raw.opinion
    distance = torch.stack([z for name, z in standardised.items() if name != "evidence"]).mean(0)
    to_usual = math.log(_USUAL_EVIDENCE) - settings.mean_log_evidence
    log_rho = to_usual - _EVIDENCE_FALL * distance.clamp(-20, 20)
    return raw.opinion.scaled(log_rho.to(raw.opinion.log_mean.device))


@dataclass(frozen=True)
class TrainingRows:
    """Labelled rows, of which `is_held` marks those kept for validation.

    `matrices` has the "feature" matrix and any "early" one, and `columns` says where each role
    was read from. `labels` are places among the `classes`. `names` are shown for neighbours.
    """

    matrices: Mapping[str, Array]
    labels: Array
    is_held: Array
    names: Sequence[str]
    classes: tuple[str, ...]
    columns: Mapping[str, Sequence[str]]

    @property
    def kept(self) -> Array:
        """The numbers of the rows that are trained on, sorted by class."""
        kept = np.flatnonzero(~self.is_held)
        return kept[np.argsort(self.labels[kept], kind="stable")]


def train_network(
    rows: TrainingRows, shape: Shape, recipe: Recipe, device: str, on_epoch: OnEpoch
) -> tuple[Network, Course]:
    """Trains a new network on the rows that are not held out. `extend` makes a head of it."""
    train, held = (
        (torch.from_numpy(rows.matrices["feature"][part]), torch.from_numpy(rows.labels[part]))
        for part in (rows.kept, rows.is_held)
    )
    with torch.random.fork_rng(devices=[] if device == "cpu" else None), torch.enable_grad():
        # torch.manual_seed also reseeds every GPU, which only a fork of them would put back.
        (torch.default_generator.manual_seed if device == "cpu" else torch.manual_seed)(recipe.seed)
        network = Network(shape)
        network.fit_scale(train[0])
        course = fit_network(
            network.to(device), train, held, recipe, published=shape.published, on_epoch=on_epoch
        )
    return network, course


@torch.no_grad()
def extend(
    network: Network,
    rows: TrainingRows,
    shape: Shape,
    recipe: Recipe,
    course: Course,
    *,
    share: float,
    balanced: bool,
) -> Trained:
    """Adds the memory, the blend and the scale of novelty to a trained network.

    `share` is the share of ordinary rows that will be called unfamiliar. Of n validation rows, the
    threshold is the ⌈(n + 1)(1 − share)⌉-th smallest novelty, as in split conformal prediction.
    """
    kept = rows.kept
    train = {role: torch.from_numpy(m[kept]) for role, m in rows.matrices.items()}
    held = {role: torch.from_numpy(m[rows.is_held]) for role, m in rows.matrices.items()}
    class_sizes = torch.from_numpy(rows.labels[kept]).bincount()
    held_labels = torch.from_numpy(rows.labels[rows.is_held])
    encoded = [rows.names[row].encode(errors="replace") for row in kept.tolist()]

    def bank(place: Callable[[Tensor], Tensor]) -> Tensor:
        parts = on_device(network, train["feature"])
        return torch.cat([place(part).to("cpu", torch.float16) for part in parts])

    memory = {
        "bank": bank(network.located),
        "class_sizes": class_sizes,
        "names": torch.from_numpy(np.frombuffer(b"".join(encoded), dtype=np.uint8).copy()),
        "name_ends": torch.tensor([0, *map(len, encoded)]).cumsum(0),
    }
    # Most of an embedding's directions have nothing to do with the classes, unlike this layer's.
    if shape.hidden and network.is_embedding:
        memory["hidden_bank"] = bank(lambda part: normalize(network.eval().inner(part)))
    if "early" in train:
        memory["early_mean"], memory["early_whitening"] = whitening(train["early"])

    raw = raw_scores(network, memory, held["feature"], held.get("early"))
    log_mean, distances = raw.opinion.log_mean.cpu(), raw.found.by_class.cpu()
    if shape.published:
        blend = Blend(shift=prior_shift(class_sizes, balanced=balanced).tolist())
    else:
        blend = fit_blend(log_mean, distances, held_labels, class_sizes, balanced=balanced)
    scale = Scale.of(raw.parts)
    novelty = torch.stack(list(scale.standardised(raw.parts).values())).sum(0).numpy()
    log_p = blend.log_probabilities(log_mean, distances)
    rank = math.ceil((len(novelty) + 1) * (1 - share) - 1e-9)
    settings = HeadSettings(
        classes=rows.classes,
        columns={role: list(names) for role, names in rows.columns.items()},
        shape=shape,
        recipe=recipe,
        course=course,
        blend=blend,
        scale=scale,
        mean_log_evidence=float(raw.opinion.log_evidence.mean()),
        unfamiliar_share=share,
        unfamiliar_above=float(np.sort(novelty)[min(rank, len(novelty)) - 1]),
        novelty_quantiles=np.quantile(novelty, np.linspace(0, 1, 101)).tolist(),
        training_rows=len(kept),
        validation_rows=len(novelty),
        validation_accuracy=float((log_p.argmax(1) == held_labels).double().mean()),
        validation_log_loss=float(torch.nn.functional.nll_loss(log_p, held_labels)),
    )
    return Trained(settings, network, memory)
