"""The goals of recall and precision by simulation: how often they fail, and what they cost.

python -m benchmarks.policy.goals [--runs 400]
"""

import argparse
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import count, islice

import numpy as np

import demur
from benchmarks.checkpoints import print_table, resumed
from benchmarks.given import Array
from benchmarks.policy.worlds import WORLDS, World

RECALL, PRECISION, BUDGET = 0.95, 0.8, 0.05
GOALS = {
    "recall": {"min_recall": RECALL},
    "precision": {"min_precision": PRECISION},
    "both": {"min_recall": RECALL, "min_precision": PRECISION},
    "recall and budget": {"min_recall": RECALL, "budget": BUDGET},
}
COMPARED = ("10% positives", "1% positives", "tied scores", "four groups")
# MAPIE's settings are chosen on these seeds, and nothing is reported from them.
_VALIDATION, _VALIDATION_RUNS = 10**6, 40


def outcome(world: World, goal: Mapping[str, float], low: Array, high: Array) -> dict[str, float]:
    """Whether these thresholds break the goal in any group, and the true shares that they give."""
    caught, alarms = world.above(low)
    hits, misses = world.above(high)
    is_broken = (caught < goal.get("min_recall", 0) * world.rate).any()
    is_broken |= (hits < goal.get("min_precision", 0) * (hits + misses)).any()
    flagged, selected = (caught + alarms).mean(), (hits + misses).mean()
    return {"broken": is_broken, "refused": 0, "flagged": flagged, "handed": flagged - selected}


def refusal(goal: Mapping[str, float]) -> dict[str, float]:
    """With no policy, handing every row over meets a recall, and doing nothing a precision."""
    share = float("min_recall" in goal)
    return {"broken": 0, "refused": 1, "flagged": share, "handed": share}


def runs(world: World, goal: Mapping[str, float], first: int = 0, **options) -> Iterator[dict]:
    for seed in count(first):
        try:
            given = world.drawn(np.random.default_rng(seed))
            rule = demur.fit(**{**given, **goal, "calibrator": "none", **options}).rule
        except demur.DemurError:
            yield refusal(goal)
            continue
        bands = rule.bands or [rule]
        high = [np.inf if band.select_from is None else band.select_from for band in bands]
        yield outcome(world, goal, np.array([band.clear_below for band in bands]), np.array(high))


def mapie_runs(world: World, goal: Mapping[str, float], settings: Mapping, first: int = 0):
    """The same for MAPIE: a controller for each risk and group, sharing the 5% as demur does."""
    from benchmarks.policy.peers import mapie_threshold

    groups = range(len(world.separations))
    for seed in count(first):
        given = world.drawn(np.random.default_rng(seed))
        group = given["by"]["g"] if "by" in given else np.zeros(world.rows)
        found = [
            [
                mapie_threshold(
                    given["score"][group == each],
                    given["label"][group == each],
                    name.removeprefix("min_"),
                    level,
                    0.05 / len(goal) / len(groups),
                    *settings[name],
                )
                for each in groups
            ]
            for name, level in goal.items()
        ]
        low, high = np.array([found[0], found[-1]], dtype=float)
        is_refused = np.isnan([low, high]).any()
        yield refusal(goal) if is_refused else outcome(world, goal, np.minimum(low, high), high)


def means(trials: Iterator[dict], size: int) -> dict[str, float]:
    found = list(islice(trials, size))
    return {name: float(np.mean([each[name] for each in found])) for name in found[0]}


def tuned(world: World, name: str) -> list:
    """MAPIE's best procedure, grid and first threshold for one risk in this world."""
    options = [["bonferroni_holm", size, 0.1] for size in (10, 30, 100)]
    starts = (0.1,) if name == "min_recall" else (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
    options += [["fixed_sequence", 300, start] for start in starts]
    goal = {name: GOALS["both"][name]}

    def flagged(option: list) -> float:
        return means(mapie_runs(world, goal, {name: option}, _VALIDATION), _VALIDATION_RUNS)[
            "flagged"
        ]

    return (min if name == "min_recall" else max)(options, key=flagged)


def compared(world: World, goal: str, settings: Mapping, size: int) -> list[float]:
    """Ours, MAPIE's tuned and MAPIE's default: the share that measures the goal's cost."""
    usual = dict.fromkeys(settings, ("bonferroni_holm", 0, 0))
    trials = [
        runs(world, GOALS[goal]),
        *(mapie_runs(world, GOALS[goal], s) for s in (settings, usual)),
    ]
    return [means(each, size)["handed" if goal == "both" else "flagged"] for each in trials]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    size, table = parser.parse_args().runs, []
    warnings.simplefilter("ignore")
    for name in COMPARED:
        world = WORLDS[name]
        settings = {
            risk: resumed(f"goals/{name} tuned {risk}", partial(tuned, world, risk))
            for risk in GOALS["both"]
        }
        for goal in ("recall", "precision", "both"):
            work = partial(compared, world, goal, settings, size // 2)
            ours, *theirs = resumed(f"goals/{name} {goal} mapie {size}", work)
            shares = (f"{100 * share:.2f}%" for share in (ours, *theirs))
            table.append([name, goal, *shares, f"{ours / theirs[0]:.3f}"])
    print_table(["World", "Goal", "demur", "MAPIE, tuned", "MAPIE, default", "Ratio"], table)
    table, over = [], []
    for name, world in WORLDS.items():
        found = [
            resumed(f"goals/{name} {goal} {size}", partial(means, runs(world, options), size))
            for goal, options in GOALS.items()
        ]
        # A budget does not move the recall's threshold.
        over += [(name, g) for g, f in zip(GOALS, found[:3], strict=False) if f["broken"] > 0.05]
        broken = (f"{100 * f['broken']:.1f}% ({100 * f['refused']:.0f}%)" for f in found)
        table.append([name, f"{world.rows:,}", *broken, f"{100 * found[-1]['handed']:.2f}%"])
    print_table(["World", "Rows", *map(str.capitalize, GOALS), "Budget spent"], table)
    # A rate near 5% has a standard error of a point, so one over it is measured again, more finely.
    table = []
    for name, goal in over:
        work = partial(means, runs(WORLDS[name], GOALS[goal], first=size), 8 * size)
        table.append([name, goal, f"{resumed(f'goals/{name} {goal} again', work)['broken']:.1%}"])
    print_table(["World", "Goal", f"Broken in {8 * size:,} fresh runs"], table)


if __name__ == "__main__":
    main()
