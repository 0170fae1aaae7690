"""The audit's promises and power where rows come in clusters.

python -m benchmarks.audit.clusters [--runs 1000] [WORLD...]
"""

import argparse
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from scipy.special import ndtr

from benchmarks.audit.promises import JUST_PAST_TOLERANCE, REAL_CALIBRATION_GAP, REAL_PARITY_GAP
from benchmarks.audit.trials import Trial, share, trials
from benchmarks.audit.worlds import Array, World, worlds
from benchmarks.checkpoints import print_table, resumed

_SCORES_SHARED = 0.5


@dataclass(frozen=True)
class Clustering:
    """How a world's rows are tied together. Each row alone is still a draw from that world.

    Scores share a cluster effect, and outcomes a Gaussian copula with this `correlation`. Groups
    are drawn for each row, or with `by_cluster` for each cluster. A `mirrored` pair is both sides
    of a game: opposite scores, opposite outcomes, and one in each group.
    """

    sizes: Array
    correlation: float
    world: str = "ordinary"
    by_cluster: bool = False
    mirrored: bool = False

    def sample(self, world: World, random: np.random.Generator) -> dict[str, Array]:
        """Keywords for `demur.audit`."""
        cluster = np.repeat(np.arange(len(self.sizes)), self.sizes)
        side = np.arange(len(cluster)) % 2

        def uniform(correlation: float) -> Array:
            shared = random.normal(size=len(self.sizes))[cluster]
            if self.mirrored:
                return ndtr(shared * (1 - 2 * side))
            own = random.normal(size=len(cluster))
            return ndtr(correlation**0.5 * shared + (1 - correlation) ** 0.5 * own)

        group = side if self.mirrored else (uniform(self.by_cluster) > 0.5).astype(int)
        below, draw = np.cumsum(world.mass, axis=1), uniform(_SCORES_SHARED)
        places = [np.searchsorted(each[:-1] / each[-1], draw) for each in below]
        place = np.choose(group, places)
        label = uniform(self.correlation) < world.risk[group, place]
        # Ids differ from run to run, so that the hash is tried too.
        ids = cluster + random.integers(10**9)
        return {"label": label, "score": world.score[place], "by": group, "cluster": ids}


CLUSTERINGS = {
    "300 × 10, ρ 0.6": Clustering(np.full(300, 10), 0.6, by_cluster=True),
    "40 × 100, ρ 0.05": Clustering(np.full(40, 100), 0.05),
    "100 × 50, ρ 1": Clustering(np.full(100, 50), 1, by_cluster=True),
    "10 sites of 10 to 1,500, ρ 0.05": Clustering(
        np.geomspace(10, 1500, 10).round().astype(int), 0.05
    ),
    "800 of Zipf sizes to 600, ρ 0.5": Clustering(
        np.ceil(600 / np.arange(1, 801)).astype(int), 0.5
    ),
    "rare events, 300 × 10, ρ 1": Clustering(np.full(300, 10), 1, "rare events", by_cluster=True),
    "rare events, 30 × 100, ρ 0.3": Clustering(np.full(30, 100), 0.3, "rare events"),
    "1,500 mirrored pairs": Clustering(np.full(1500, 2), 1, "even odds", mirrored=True),
    "3,000 × 1": Clustering(np.ones(3000, dtype=int), 0),
    "20,000 × 5, ρ 0.3": Clustering(np.full(20_000, 5), 0.3),
}


def clustered_trials(
    clustering: Clustering, change: Callable[[World], World], seed: int, *, told: bool = True
) -> Iterator[Trial]:
    """Audits of the clustered samples of a world. Unless `told`, they get no `cluster`."""
    world = change(worlds(extra=True)[clustering.world])

    def draw(random: np.random.Generator) -> dict[str, Any]:
        return clustering.sample(world, random) | ({} if told else {"cluster": None})

    return trials(world, 0, seed, draw=draw)


def measure(name: str, runs: int) -> dict[str, Any]:
    clustering = CLUSTERINGS[name]
    claim, figure, real_gap = "equal_opportunity", "tpr", REAL_PARITY_GAP
    if clustering.world == "rare events":
        claim, figure, real_gap = "positive_balance", "mean_score_positive", 0.06

    def audits(
        case: str, change: Callable[[World], World], part: float, **told: bool
    ) -> list[Trial]:
        seed = zlib.crc32(f"{name} {case}".encode())
        return list(islice(clustered_trials(clustering, change, seed, **told), round(runs * part)))

    def off_by(calibration: float, parity: float) -> Callable[[World], World]:
        return lambda world: world.with_both_gaps(calibration, figure, parity)

    true, ignored = audits("true", replace, 1), audits("true", replace, 0.1, told=False)
    past = audits("past", off_by(JUST_PAST_TOLERANCE, JUST_PAST_TOLERANCE), 1)
    faulty = audits("faulty", off_by(REAL_CALIBRATION_GAP, real_gap), 0.1)
    missed = Counter(n for trial in true for n, miss in trial.missed.items() if miss)
    return {
        "ignored": share(ignored, "calibration", "fails"),
        "false_fails": {each: share(true, each, "fails") for each in true[0].verdicts},
        "false_holds": [share(past, "calibration", "holds"), share(past, claim, "holds")],
        "power": [share(faulty, "calibration", "fails"), share(faulty, claim, "fails")],
        "true_holds": [share(true, "calibration", "holds"), share(true, claim, "holds")],
        "coverage": {n: 1 - count / len(true) for n, count in missed.most_common(3)},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORLD", help="a part of each name")
    parser.add_argument("--runs", type=int, default=1000)
    given, table = parser.parse_args(), []
    for name in CLUSTERINGS:
        if given.names and not any(part in name for part in given.names):
            continue
        found = resumed(f"clusters/{name} {given.runs}", partial(measure, name, given.runs))
        alarms = found["false_fails"]
        false_fails = [
            max(rate for claim, rate in alarms.items() if claim.startswith("calibration") == kind)
            for kind in (True, False)
        ]
        pairs = (
            [found["ignored"]],
            false_fails,
            *(found[n] for n in ("false_holds", "power", "true_holds")),
        )
        figure, least = next(iter(found["coverage"].items()))
        shares = (" / ".join(f"{100 * value:.1f}" for value in pair) for pair in pairs)
        table.append([name, *shares, f"{100 * least:.1f} (`{figure}`)"])
    header = ["Clusters × rows", "Without `--cluster`", "False fails", "False holds", "Fault found"]
    print_table([*header, "True holds", "Least coverage"], table)


if __name__ == "__main__":
    main()
