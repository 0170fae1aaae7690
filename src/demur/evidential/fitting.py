"""Making a head: its network is trained, and then calibrated on rows that it has not seen."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from statistics import median_high

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from demur.core.arithmetic import Array
from demur.evidential.anchor import Anchor
from demur.evidential.encoders import EncoderRecord
from demur.evidential.extensions import Blend, Scale, fit_blend, prior_shift, whitening
from demur.evidential.network import Network, Shape
from demur.evidential.scores import RawScores, Scorer
from demur.evidential.seen import sketch
from demur.evidential.subspaces import fit_subspaces
from demur.evidential.trained import HeadSettings, Trained
from demur.evidential.training import (
    EVALUATION_ROWS,
    Course,
    OnEpoch,
    Recipe,
    fit_network,
    on_device,
    refit_network,
)


@dataclass(frozen=True)
class TrainingRows:
    """Labelled rows, of which `is_held` marks those kept for validation.

    `matrices` has the "feature" matrix and any "early" one, and `columns` says where each role
    was read from. `labels` are places among the `classes`. `names` are shown for neighbours, and
    without them the head keeps no examples.
    """

    matrices: Mapping[str, Array]
    labels: Array
    is_held: Array
    names: Sequence[str] | None
    classes: tuple[str, ...]
    columns: Mapping[str, Sequence[str]]
    encoder: EncoderRecord | None = None

    @property
    def kept(self) -> Array:
        """The numbers of the rows that are trained on, sorted by class."""
        kept = np.flatnonzero(~self.is_held)
        return kept[np.argsort(self.labels[kept], kind="stable")]

    def part(self, rows: Array) -> tuple[Tensor, Tensor]:
        """The features and labels of some rows."""
        return torch.from_numpy(self.matrices["feature"][rows]), torch.from_numpy(self.labels[rows])


@dataclass(frozen=True)
class Plan:
    """How a head is made. `share` is that of ordinary rows that will be called unfamiliar."""

    shape: Shape
    recipe: Recipe
    share: float = 0.05
    balanced: bool = False
    device: str = "cpu"
    on_epoch: OnEpoch = lambda epoch, loss: None


def fit_head(rows: TrainingRows, plan: Plan) -> Trained:
    """Trains on the rows that are not held out, and calibrates on those that are."""
    network, course = _trained(rows, plan)
    return extend(network, rows, plan, course)


def extend(network: Network, rows: TrainingRows, plan: Plan, course: Course) -> Trained:
    """Makes a head of a network that was trained on the rows that are not held out."""
    memory = _remembered(network, rows)
    scores = _validated(network, memory, rows)
    settings = _calibrated(scores, rows.labels[rows.is_held], rows, plan, course)
    return Trained(settings, network, memory | _examples(network, rows))


def cross_fit_head(rows: TrainingRows, plan: Plan, folds: Array) -> Trained:
    """Trains on every row, and calibrates on each fold's scores from a network without it.

    The last network runs for the median of the epochs that were best for the folds.
    """
    scores, courses = [], []
    for fold in np.unique(folds):
        own = replace(rows, is_held=folds == fold)
        network, course = _trained(own, plan)
        scores += _validated(network, _remembered(network, own), own)
        courses.append(course)
    epochs = median_high(course.best_epoch for course in courses)
    rows = replace(rows, is_held=np.zeros(len(folds), dtype=bool))
    train = rows.part(rows.kept)
    with _new_network(train[0], plan) as network:
        refit_network(network, train, plan.recipe, epochs)
    loss = float(np.mean([course.validation_loss for course in courses]))
    course = Course(epochs=epochs, best_epoch=epochs, validation_loss=loss)
    labels = rows.labels[np.argsort(folds, kind="stable")]
    settings = _calibrated(scores, labels, rows, plan, course)
    memory = _remembered(network, rows) | _examples(network, rows)
    return Trained(settings.model_copy(update={"folds": len(courses)}), network, memory)


def _trained(rows: TrainingRows, plan: Plan) -> tuple[Network, Course]:
    """A new network, whose training the held rows stop."""
    train, held = rows.part(rows.kept), rows.part(rows.is_held)
    with _new_network(train[0], plan) as network:
        return network, fit_network(
            network, train, held, plan.recipe, schedule=plan.shape.schedule, on_epoch=plan.on_epoch
        )


@contextmanager
def _new_network(features: Tensor, plan: Plan) -> Iterator[Network]:
    """A network to train, under a seed that leaves the caller's random state alone."""
    is_cpu, seed = plan.device == "cpu", plan.recipe.seed
    with torch.random.fork_rng(devices=[] if is_cpu else None), torch.enable_grad():
        # torch.manual_seed also reseeds every GPU, which only a fork of them would put back.
        (torch.default_generator.manual_seed if is_cpu else torch.manual_seed)(seed)
        network = Network(plan.shape)
        network.fit_scale(features)
        yield network.to(plan.device)


@torch.no_grad()
def _remembered(network: Network, rows: TrainingRows) -> dict[str, Tensor]:
    """What scoring needs of the training rows."""
    features, labels = rows.part(rows.kept)
    sizes = labels.bincount().tolist()

    def by_class(place: Callable[[Tensor], Tensor]) -> Iterator[Tensor]:
        for own in features.split(sizes):
            yield torch.cat([place(part).cpu() for part in on_device(network, own)])

    places: dict[str, Callable[[Tensor], Tensor]] = {"distance": network.eval().located}
    # Most of an embedding's directions have nothing to do with the classes, unlike this layer's.
    if not isinstance(network.trunk, torch.nn.Identity):
        places["hidden"] = lambda part: normalize(network.inner(part))
    memory = {}
    for part, place in places.items():
        memory[f"{part}_centres"], memory[f"{part}_axes"] = fit_subspaces(by_class(place))
    if "early" in rows.matrices:
        early = torch.from_numpy(rows.matrices["early"][rows.kept])
        memory["early_mean"], memory["early_whitening"] = whitening(early)
    return memory


@torch.no_grad()
def _examples(network: Network, rows: TrainingRows) -> dict[str, Tensor]:
    """Every row's sketch, and if they have names, the training rows themselves."""
    every = on_device(network, torch.from_numpy(rows.matrices["feature"]))
    memory = {"sketches": torch.cat([sketch(network, part) for part in every])}
    if rows.names is None:
        return memory
    features, labels = rows.part(rows.kept)
    encoded = [rows.names[row].encode(errors="replace") for row in rows.kept.tolist()]
    places = (network.located(part) for part in on_device(network, features))
    return memory | {
        "bank": torch.cat([place.to("cpu", torch.float16) for place in places]),
        "class_sizes": labels.bincount(),
        "names": torch.from_numpy(np.frombuffer(b"".join(encoded), dtype=np.uint8).copy()),
        "name_ends": torch.tensor([0, *map(len, encoded)]).cumsum(0),
    }


def _validated(
    network: Network, memory: Mapping[str, Tensor], rows: TrainingRows
) -> list[RawScores]:
    """The scores of the held rows, a block at a time."""
    held = [
        torch.from_numpy(rows.matrices[role][rows.is_held]).split(EVALUATION_ROWS)
        for role in ("feature", "early")
        if role in rows.matrices
    ]
    return list(map(Scorer(network, memory), *held))


def _calibrated(
    scores: Sequence[RawScores], truth: Array, rows: TrainingRows, plan: Plan, course: Course
) -> HeadSettings:
    """The blend, the scale of novelty and the anchor, from validation rows and their labels.

    Of n such rows, the threshold of novelty is the ⌈(n + 1)(1 − share)⌉-th smallest, as in split
    conformal prediction.
    """
    log_mean = torch.cat([each.opinion.log_mean.cpu() for each in scores]).double()
    distances = torch.cat([each.by_class for each in scores])
    parts = {name: torch.cat([each.parts[name] for each in scores]) for name in scores[0].parts}
    labels, sizes = torch.from_numpy(truth), torch.from_numpy(rows.labels[rows.kept]).bincount()
    if plan.shape.published:
        blend = Blend(shift=prior_shift(sizes, balanced=plan.balanced).tolist())
    else:
        blend = fit_blend(log_mean, distances, labels, sizes, balanced=plan.balanced)
    scale = Scale.of(parts)
    novelty = torch.stack(list(scale.standardised(parts).values())).sum(0).numpy()
    anchor = None if plan.shape.published else Anchor.of(novelty)
    omega = blend.log_probabilities(log_mean, distances).exp().numpy()
    mean = omega if anchor is None else anchor.opinion(omega, novelty).mean
    rank = math.ceil((len(novelty) + 1) * (1 - plan.share) - 1e-9)
    return HeadSettings(
        classes=rows.classes,
        columns={role: list(names) for role, names in rows.columns.items()},
        shape=plan.shape,
        recipe=plan.recipe,
        course=course,
        blend=blend,
        scale=scale,
        mean_log_evidence=float(torch.cat([each.opinion.log_evidence for each in scores]).mean()),
        unfamiliar_share=plan.share,
        unfamiliar_above=float(np.sort(novelty)[min(rank, len(novelty)) - 1]),
        novelty_quantiles=np.quantile(novelty, np.linspace(0, 1, 101)).tolist(),
        training_rows=int(sizes.sum()),
        validation_rows=len(novelty),
        validation_accuracy=float(np.mean(omega.argmax(axis=1) == truth)),
        validation_log_loss=float(-np.log(mean[np.arange(len(truth)), truth].clip(1e-300)).mean()),
        anchor=anchor,
        encoder=rows.encoder,
    )
