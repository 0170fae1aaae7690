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
from demur.evidential.network import Network
from demur.saved.versions import Strict

EVALUATION_ROWS = 2048
_FEWEST_STEPS_PER_CHECK, _PATIENCE, _PUBLISHED_PATIENCE = 40, 3, 20
_WEIGHT_DECAY = 0.05

# Is told each epoch's number and its validation loss.
OnEpoch = Callable[[int, float], None]


class Recipe(Strict):
    """The optimiser's settings. `epochs` is the most that are run."""

    epochs: int
    learning_rate: float
    batch_size: int
    seed: int


class Course(Strict):
    """How the training went. The weights kept are those of `best_epoch`."""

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


def fit_network(
    network: Network,
    train: tuple[Tensor, Tensor],
    validation: tuple[Tensor, Tensor],
    recipe: Recipe,
    *,
    published: bool,
    on_epoch: OnEpoch,
) -> Course:
    """Trains the network with AdamW, and leaves it with the weights of its best epoch.

    By default the rate falls tenfold when validation stalls, and the next stall ends the run. The
    published recipe is plain Adam, cut tenfold half way, and its first stall ends the run.
    """
    decay = 0.0 if published else _WEIGHT_DECAY
    optimiser = torch.optim.AdamW(
        network.parameters(), lr=recipe.learning_rate, weight_decay=decay, fused=True
    )
    first_loss = _validation_loss(network, *validation)
    best, best_epoch, kept, stalled, was_cut = math.inf, 0, network.state_dict(), 0, False
    for epoch in range(1, recipe.epochs + 1):
        network.train()
        for rows in _shuffled(len(train[0]), recipe.batch_size, repeats=not published):
            features, labels = (side[rows].to(network.centre.device) for side in train)
            batch_loss = network.head.loss(network(features), labels, epoch - 1)
            if not batch_loss.isfinite():
                raise _diverged(epoch)
            optimiser.zero_grad()
            batch_loss.backward()
            optimiser.step()
        loss = _validation_loss(network, *validation)
        if not math.isfinite(loss):
            raise _diverged(epoch)
        on_epoch(epoch, loss)
        stalled = 0 if loss < best * (1 - 1e-3) else stalled + 1
        if loss < best:
            best, best_epoch, kept = loss, epoch, copy.deepcopy(network.state_dict())
        is_stuck = stalled >= (_PUBLISHED_PATIENCE if published else _PATIENCE)
        if is_stuck and (published or was_cut):
            break
        if is_stuck or (published and epoch == recipe.epochs // 2):
            if is_stuck:
                network.load_state_dict(kept)
            stalled, was_cut = 0, True
            optimiser.param_groups[0]["lr"] /= 10
    network.load_state_dict(kept)
    # A small table can be overfitted within one epoch. That is no divergence: its own loss is low.
    if best > 3 * max(first_loss, 1) and _validation_loss(network, *train) > first_loss:
        raise _diverged(epoch)
    with torch.no_grad():
        inner = torch.cat([network.inner(part) for part in on_device(network, train[0])])
        network.head.finish(inner, train[1].to(inner.device))
    return Course(epochs=epoch, best_epoch=best_epoch, validation_loss=best)


def _shuffled(size: int, batch_size: int, *, repeats: bool) -> Iterator[Tensor]:
    """One epoch's batches of row numbers.

    With `repeats`, a small table is gone through enough times to show progress.
    """
    steps = math.ceil(size / batch_size)
    for _ in range(math.ceil(_FEWEST_STEPS_PER_CHECK / steps) if repeats else 1):
        yield from torch.randperm(size).split(batch_size)


@torch.no_grad()
def _validation_loss(network: Network, features: Tensor, labels: Tensor) -> float:
    """The log loss of the mean, which every method has and which no annealing moves."""
    network.eval()
    log_mean = torch.cat([network(part).log_mean.cpu() for part in on_device(network, features)])
    return float(torch.nn.functional.nll_loss(log_mean, labels))


def on_device(network: Network, features: Tensor) -> Iterator[Tensor]:
    """The rows on the network's device, a bounded number at a time."""
    return (part.to(network.centre.device) for part in features.split(EVALUATION_ROWS))


def _diverged(epoch: int) -> DemurError:
    return DemurError(
        f"Training diverged by epoch {epoch}: the loss grew without bound, so no head was made. "
        "Lower --learning-rate, and check the features for huge values."
    )
