"""The paper's figures for a trained network, in percent."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from sklearn.metrics import average_precision_score, roc_auc_score
from torch.nn.functional import normalize

from benchmarks.evidential.contenders import EXTENDED, SOFTMAX
from benchmarks.evidential.fitting import Fitted, Run
from benchmarks.evidential.tasks import Rows
from benchmarks.images import Array
from demur.evidential.explain import explain
from demur.evidential.neighbours import search
from demur.evidential.network import Network
from demur.evidential.trained import Trained
from demur.evidential.training import EVALUATION_ROWS

ACCURACY, MISTAKES = "Accuracy", "Mistakes"
WITH_EARLY = ", early layer"
Figures = dict[str, float]


@dataclass(frozen=True)
class Answers:
    """`doubt` should be high for mistakes, and `strangeness` for rows unlike the training rows."""

    decision: Array
    doubt: Array
    strangeness: Array


@torch.no_grad()
def own_answers(network: Network, rows: Rows) -> Answers:
    """By the method's own aleatoric and epistemic scores."""
    parts = torch.from_numpy(rows.inputs).split(EVALUATION_ROWS)
    opinions = (network(part.to(network.centre.device)) for part in parts)
    found = [(each.log_mean.argmax(1), each.aleatoric, each.epistemic) for each in opinions]
    return Answers(*(torch.cat(side).cpu().numpy() for side in zip(*found, strict=True)))


def extended_answers(head: Trained, rows: Rows) -> Answers:
    """By the top probability and the novelty, which give the reasons."""
    found = explain(head, rows.matrices).rows
    doubt = np.sort(found.probability, axis=1)[:, :-1].sum(axis=1)
    return Answers(found.decision.astype(int), doubt, found.novelty)


@torch.no_grad()
def neighbour_distance(network: Network, train: Rows, rows: Rows) -> Array:
    """To the five nearest training rows, by direction in the last layer below the head."""
    bank, own = (normalize(network.inner(torch.from_numpy(x.inputs))).cpu() for x in (train, rows))
    return search(own, bank, torch.tensor([len(bank)])).distances.sqrt().mean(dim=1).numpy()


def separation(name: str, low: Array, high: Array) -> Figures:
    """The rows that should score low are the positive class, as in the paper."""
    is_low = np.repeat([True, False], [len(low), len(high)])
    if not (len(low) and len(high)):
        chance = 100 * float(is_low.mean())
        return {f"{name} AUPR": chance, f"{name} AUROC": 50.0, f"{name} chance": chance}
    score = -np.concatenate([low, high])
    return {
        f"{name} AUPR": 100 * float(average_precision_score(is_low, score)),
        f"{name} AUROC": 100 * float(roc_auc_score(is_low, score)),
        f"{name} chance": 100 * float(is_low.mean()),
    }


def figures(label: Array, ordinary: Answers, strange: dict[str, Answers]) -> Figures:
    is_right = ordinary.decision == label
    found = {ACCURACY: 100 * float(is_right.mean())}
    found |= separation(MISTAKES, ordinary.doubt[is_right], ordinary.doubt[~is_right])
    for name, answers in strange.items():
        found |= separation(name, ordinary.strangeness, answers.strangeness)
    return found


def validation_score(run: Run, fitted: Fitted) -> float:
    """What tuning raises: accuracy plus the AUPR for mistakes. No strange row has a part in it.

    When the training rows are long-tailed, each class counts equally, as it will in the test.
    """
    held = fitted.embed(run.task.train[fitted.is_held])
    answers = own_answers(fitted.network, held)
    is_right = answers.decision == held.label
    if not is_right.any():
        return 0.0
    weight = 1 / np.bincount(held.label)[held.label] if run.task.is_long_tailed else None
    ranking = average_precision_score(is_right, -answers.doubt, sample_weight=weight)
    return 100 * float(np.average(is_right, weights=weight) + ranking)


def scored(run: Run, fitted: Fitted) -> dict[str, Figures]:
    """Each row of the table that this network gives."""
    task = run.task
    sets = [fitted.embed(rows) for rows in (task.ordinary, *task.strange.values())]
    rows: dict[str, list[Answers]] = {}
    if run.contender is not EXTENDED:
        rows[run.contender.name] = [own_answers(fitted.network, each) for each in sets]
    if run.contender in (SOFTMAX, EXTENDED):
        train = fitted.embed(task.train)
        name = EXTENDED.name if run.contender is EXTENDED else "Softmax, extended"
        head = fitted.extended(replace(train, early=None), balanced=task.is_long_tailed)
        if run.contender is SOFTMAX:
            own, kept = rows[SOFTMAX.name], train[~fitted.is_held]
            rows = {
                "Softmax, top probability": [replace(each, strangeness=each.doubt) for each in own],
                "Softmax, energy": own,
                "Softmax, neighbour distance": [
                    replace(each, strangeness=neighbour_distance(fitted.network, kept, these))
                    for each, these in zip(own, sets, strict=True)
                ],
            }
        rows[name] = [extended_answers(head, replace(each, early=None)) for each in sets]
        if train.early is not None:
            head = fitted.extended(train, balanced=task.is_long_tailed)
            rows[name + WITH_EARLY] = [extended_answers(head, each) for each in sets]
    return {
        name: figures(task.ordinary.label, ordinary, dict(zip(task.strange, strange, strict=True)))
        for name, (ordinary, *strange) in rows.items()
    }
