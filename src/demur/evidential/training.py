"""The training loop, with early stopping on validation rows."""

import copy
import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from demur.core.arithmetic import Array
from demur.core.errors import DemurError
from demur.core.groups import rows_of_each
from demur.evidential.network import Network, Schedule
from demur.saved.versions import Strict

EVALUATION_ROWS = 2048
_FEWEST_STEPS_PER_CHECK = 40
_PATIENCE: dict[Schedule, int] = {"own": 3, "summary": 20, "authors": 30}
_WEIGHT_DECAY, _FLAWLESS = 0.05, 0.005

# Is told each epoch's number and its validation loss.
OnEpoch = Callable[[int, float], None]


class Recipe(Strict):
    """The optimiser's settings. `epochs` is the most that are run."""

    epochs: int
    learning_rate: float
    batch_size: int
    seed: int


class Course(Strict):
    """How the training went. The weights kept are those of `best_epoch`, with this loss."""

    epochs: int
    best_epoch: int
    validation_loss: float


def held_out(labels: Array, share: float, seed: int) -> Array:
    """Marks the validation rows: a share of each class, at least one row and never them all."""
    random, is_held = np.random.default_rng(seed), np.zeros(len(labels), dtype=bool)
    for rows in rows_of_each(labels, int(labels.max()) + 1):
        count = min(max(round(share * len(rows)), 1), len(rows) - 1)
        is_held[random.choice(rows, count, replace=False)] = True
    return is_held


def folds_of(labels: Array, count: int, seed: int) -> Array:
    """Each row's fold. A class is dealt out in turn, so no fold has all of its two or more rows."""
    shuffled = np.random.default_rng(seed).permutation(len(labels))
    folds = np.empty(len(labels), dtype=np.int64)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % count
    return folds


def fit_network(
    network: Network,
    train: tuple[Tensor, Tensor],
    validation: tuple[Tensor, Tensor],
    recipe: Recipe,
    *,
    schedule: Schedule,
    on_epoch: OnEpoch,
) -> Course:
    """Trains the network with AdamW until validation stalls.

    On demur's "own" schedule the rate falls tenfold at a stall of the log loss, and the next stall
    ends the run. The published ones are plain Adam, cut tenfold half way, and their first stall
    ends the run. All keep the best epoch's weights but the "authors", who watch accuracy and keep
    the last.
    """
    is_own = schedule == "own"
    optimiser = _optimiser(network, recipe, _WEIGHT_DECAY if is_own else 0.0)
    first_loss, _ = _validated(network, *validation)
    best, best_epoch, kept, stalled, was_cut = math.inf, 0, network.state_dict(), 0, False
    best_accuracy = -1.0
    for epoch in range(1, recipe.epochs + 1):
        _run_epoch(network, optimiser, train, recipe, epoch, repeats=is_own)
        loss, accuracy = _validated(network, *validation)
        if not math.isfinite(loss):
            raise _diverged(epoch)
        on_epoch(epoch, loss)
        is_better = accuracy > best_accuracy if schedule == "authors" else loss < best * (1 - 1e-3)
        # Where the classes are far apart, the loss would go on falling to no purpose.
        is_better &= not (is_own and best < _FLAWLESS)
        stalled, best_accuracy = 0 if is_better else stalled + 1, max(accuracy, best_accuracy)
        if loss < best or schedule == "authors":
            best, best_epoch, kept = loss, epoch, copy.deepcopy(network.state_dict())
        is_stuck = stalled >= _PATIENCE[schedule]
        if is_stuck and (was_cut or not is_own):
            break
        if is_stuck or (not is_own and epoch == recipe.epochs // 2):
            if is_stuck:
                network.load_state_dict(kept)
            stalled, was_cut = 0 if is_own else stalled, True
            optimiser.param_groups[0]["lr"] /= 10
    network.load_state_dict(kept)
    # A small table can be overfitted within one epoch. That is no divergence: its own loss is low.
    if best > 3 * max(first_loss, 1) and _validated(network, *train)[0] > first_loss:
        raise _diverged(epoch)
    _finish(network, train)
    return Course(epochs=epoch, best_epoch=best_epoch, validation_loss=best)


def refit_network(
    network: Network, train: tuple[Tensor, Tensor], recipe: Recipe, epochs: int
) -> None:
    """Trains for so many epochs with no validation, the last quarter at a tenth of the rate."""
    optimiser = _optimiser(network, recipe, _WEIGHT_DECAY)
    for epoch in range(1, epochs + 1):
        _run_epoch(network, optimiser, train, recipe, epoch, repeats=True)
        if epoch == math.ceil(0.75 * epochs):
            optimiser.param_groups[0]["lr"] /= 10
    _finish(network, train)


def _optimiser(network: Network, recipe: Recipe, decay: float) -> torch.optim.Optimizer:
    return torch.optim.AdamW(
        network.parameters(), lr=recipe.learning_rate, weight_decay=decay, fused=True
    )


def _run_epoch(
    network: Network,
    optimiser: torch.optim.Optimizer,
    train: tuple[Tensor, Tensor],
    recipe: Recipe,
    epoch: int,
    *,
    repeats: bool,
) -> None:
    network.train()
    for rows in _shuffled(len(train[0]), recipe.batch_size, repeats=repeats):
        features, labels = (side[rows].to(network.centre.device) for side in train)
        loss = network.head.loss(network(features), labels, epoch - 1)
        if not loss.isfinite():
            raise _diverged(epoch)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


@torch.no_grad()
def _finish(network: Network, train: tuple[Tensor, Tensor]) -> None:
    inner = torch.cat([network.eval().inner(part) for part in on_device(network, train[0])])
    network.head.finish(inner, train[1].to(inner.device))


def _shuffled(size: int, batch_size: int, *, repeats: bool) -> Iterator[Tensor]:
    """One epoch's batches of row numbers.

    With `repeats`, a small table is gone through enough times to show progress.
    """
    steps = math.ceil(size / batch_size)
    for _ in range(math.ceil(_FEWEST_STEPS_PER_CHECK / steps) if repeats else 1):
        yield from torch.randperm(size).split(batch_size)


@torch.no_grad()
def _validated(network: Network, features: Tensor, labels: Tensor) -> tuple[float, float]:
    """The log loss and accuracy of the mean, which every method has and no annealing moves."""
    network.eval()
    log_mean = torch.cat([network(part).log_mean.cpu() for part in on_device(network, features)])
    accuracy = (log_mean.argmax(dim=1) == labels).double().mean()
    return float(torch.nn.functional.nll_loss(log_mean, labels)), float(accuracy)


def on_device(network: Network, features: Tensor) -> Iterator[Tensor]:
    """The rows on the network's device, a bounded number at a time."""
    return (part.to(network.centre.device) for part in features.split(EVALUATION_ROWS))


def _diverged(epoch: int) -> DemurError:
    return DemurError(
        f"Training diverged by epoch {epoch}: the loss grew without bound, so no head was made. "
        "Lower --learning-rate, and check the features for huge values."
    )
