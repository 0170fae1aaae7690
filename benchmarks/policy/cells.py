"""What sets at a coverage of 95% do for a rare class in the group that the model is worst for.

python -m benchmarks.policy.cells
"""

import warnings
from collections.abc import Iterator
from functools import partial
from itertools import count, islice

import numpy as np
from scipy.special import softmax

import demur
from benchmarks.checkpoints import print_table, resumed
from benchmarks.given import Array

SHARES, ROWS, RUNS = (0.48, 0.47, 0.05), 4000, 100
# How far the true class's logit stands out: in each group, for each class.
_MARGINS = {"strong": (3.0, 3.0, 3.0), "weak": (3.0, 3.0, 1.5)}


def _probabilities(label: Array, group: Array, random: np.random.Generator) -> Array:
    margins = np.where(group[:, None] == "weak", _MARGINS["weak"], _MARGINS["strong"])
    return softmax(random.normal(size=margins.shape) + margins * np.eye(3)[label], axis=1)


def fitted(per: list[str], seed: int, rows: int = ROWS) -> demur.Policy:
    random = np.random.default_rng(seed)
    label, group = random.choice(3, rows, p=SHARES), random.choice(list(_MARGINS), rows)
    given = {"label": label, "probs": _probabilities(label, group, random), "by": {"g": group}}
    return demur.fit(**given, calibrator="none", coverage=0.95, per=per)


def rare_coverage(per: list[str]) -> Iterator[float]:
    """For each fit, the share of new rows of the rare class in the weak group that it covers."""
    group = np.full(4000, "weak")
    probs = _probabilities(np.full(len(group), 2), group, np.random.default_rng(0))
    for seed in count(1):
        sets = fitted(per, seed).apply(probs=probs, by={"g": group}).sets
        yield float(np.mean([2 in members for members in sets]))


def main() -> None:
    warnings.simplefilter("ignore")

    def mean(per: list[str]) -> float:
        return float(np.mean(list(islice(rare_coverage(per), RUNS))))

    options = [[], ["g"], ["class"], ["class", "g"]]
    header = [" ".join(f"--per {name}" for name in per) or "Overall" for per in options]
    found = [resumed(f"cells/{h}", partial(mean, p)) for h, p in zip(header, options, strict=True)]
    print_table(header, [[f"{each:.1%}" for each in found]])


if __name__ == "__main__":
    main()
