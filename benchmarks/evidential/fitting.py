"""Training one contender on one task, with its weights kept so that no run is made twice."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from benchmarks.checkpoints import RESULTS
from benchmarks.evidential.contenders import Contender, Settings
from benchmarks.evidential.tasks import Rows, Task
from benchmarks.images import Array
from demur.evidential.fitting import Plan, TrainingRows, extend
from demur.evidential.network import Network, Shape
from demur.evidential.trained import Trained
from demur.evidential.training import Course, Recipe, fit_network, held_out

# Those of `demur.train`.
VALIDATION_SHARE, HIDDEN, LEARNING_RATE, BATCH_SIZE = 0.15, 256, 2e-3, 256


@dataclass(frozen=True)
class Run:
    """`experiment` names the sizes and the schedule too, so that checkpoints cannot be mixed."""

    experiment: str
    task: Task
    contender: Contender
    settings: Settings
    seed: int

    @property
    def name(self) -> str:
        settings = ",".join(f"{name}={value:g}" for name, value in sorted(self.settings.items()))
        return (
            f"{self.experiment}/{self.task.name}/{self.contender.name}/{settings},seed={self.seed}"
        )

    @property
    def weights(self) -> Path:
        return RESULTS / f"{self.name.replace(' ', '-')}.pt"


@dataclass(frozen=True)
class Fitted:
    """`embed` turns a task's rows into the features that the network reads."""

    network: Network
    embed: Callable[[Rows], Rows]
    is_held: Array
    shape: Shape
    recipe: Recipe
    course: Course

    def extended(self, train: Rows, *, balanced: bool) -> Trained:
        """With all that `demur.train` adds after training. `train` is already embedded."""
        classes = tuple(map(str, range(self.shape.classes)))
        rows = TrainingRows(train.matrices, train.label, self.is_held, None, classes, {})
        return extend(
            self.network, rows, Plan(self.shape, self.recipe, balanced=balanced), self.course
        )


def fit_on_features(run: Run, *, epochs: int, device: str = "cpu") -> Fitted:
    """With the hidden layer and the schedule of `demur.train`, whatever the method."""
    rows = run.task.train
    is_held = held_out(rows.label, VALIDATION_SHARE, run.seed)
    kept = rows[~is_held]
    train, held = (
        (torch.from_numpy(part.inputs), torch.from_numpy(part.label))
        for part in (kept[np.argsort(kept.label, kind="stable")], rows[is_held])
    )
    shape = run.contender.shape(rows.inputs.shape[1], run.task.classes, HIDDEN)
    rate = LEARNING_RATE * run.settings["pace"]
    recipe = Recipe(epochs=epochs, learning_rate=rate, batch_size=BATCH_SIZE, seed=run.seed)
    torch.manual_seed(run.seed)
    network = run.contender.network(shape, run.settings)
    if not run.weights.exists():
        network.fit_scale(train[0])
        course = fit_network(
            network.to(device), train, held, recipe, schedule="own", on_epoch=lambda *_: None
        )
        save_state(run.weights, {"network": network.state_dict(), "course": course.model_dump()})
    state = torch.load(run.weights, map_location="cpu", weights_only=True)
    network.load_state_dict(state["network"])
    course = Course(**state["course"])
    return Fitted(network.to(device).eval(), lambda same: same, is_held, shape, recipe, course)


def save_state(path: Path, state: dict[str, Any]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(state, path.with_suffix(".draft"))
    path.with_suffix(".draft").replace(path)
