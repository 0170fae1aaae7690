"""The goals with a guarantee, by simulation: how often they fail, and what they cost.

python -m benchmarks.policy.goals [--runs 400]
"""

import argparse
import warnings
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import count, islice, product

import numpy as np

import demur
from benchmarks.checkpoints import print_table, resumed
from benchmarks.given import Array
from benchmarks.policy.quick import fit_without_report
from benchmarks.policy.worlds import WORLDS, World
from demur.decide.rule import Rule

RECALL, PRECISION, BUDGET = 0.95, 0.8, 0.05
GOALS = {
    "recall": {"min_recall": RECALL},
    "precision": {"min_precision": PRECISION},
    "both": {"min_recall": RECALL, "min_precision": PRECISION},
}
COMPARED = ("10% positives", "1% positives", "tied scores", "four groups")
# MAPIE's settings are chosen on these seeds, and nothing is reported from them.
_VALIDATION, _VALIDATION_RUNS = 10**6, 20
_FIXED_SEQUENCE = ["fixed_sequence", 300, 0.1]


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


def rules(world: World, options: Mapping[str, object], first: int) -> Iterator[Rule | None]:
    """The rule from each seed's sample, or None where the goal is refused."""
    for seed in count(first):
        given = world.drawn(np.random.default_rng(seed))
        try:
            rule = fit_without_report(**{**given, "calibrator": "none", **options}).rule
        except demur.DemurError:
            rule = None
        yield rule


def runs(world: World, goal: Mapping[str, float], first: int = 0, **options) -> Iterator[dict]:
    for rule in rules(world, {**goal, **options}, first):
        if rule is None:
            yield refusal(goal)
            continue
        bands = rule.bands or [rule]
        high = [np.inf if band.select_from is None else band.select_from for band in bands]
        yield outcome(world, goal, np.array([band.clear_below for band in bands]), np.array(high))


def error_runs(world: World, first: int = 0) -> Iterator[dict]:
    """Whether any group's error among answers is over a ceiling of a fifth of the base rate."""
    ceiling = round(world.rate / 5, 9)
    for rule in rules(world, {"max_error": ceiling}, first):
        if rule is None:
            yield {"broken": 0, "refused": 1}
            continue
        # A cutoff stops within a rounding of the first score that it leaves out.
        cutoff = np.minimum([each.cutoff * (1 - 1e-7) for each in rule.cutoffs or [rule]], 0.5)
        low, high = (world.above(world.score_of(edge)) for edge in (cutoff, 1 - cutoff))
        wrong, answered = world.rate - low[0] + high[1], 1 - sum(low) + sum(high)
        yield {"broken": (wrong > ceiling * answered).any(), "refused": 0}


def rare_coverage(world: World, size: int) -> float:
    """The mean share of positives that the sets hold, in the group for which that is lowest."""
    per, found = ["class", "g"] if len(world.separations) > 1 else "class", []
    for rule in islice(rules(world, {"coverage": RECALL, "per": per}, 0), size):
        limits = [cell.thresholds[1] for cell in rule.cells] or [rule.per_class[1]]
        lowest = 1 - np.array([1 if each is None else each for each in limits])
        found.append(world.above(world.score_of(lowest))[0] / world.rate)
    return float(np.mean(found, axis=0).min())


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


def cost(goal: str, trials: Iterator[dict], size: int) -> float:
    """The share that measures a goal's cost. For a precision alone, more is better."""
    return means(trials, size)["handed" if goal == "both" else "flagged"]


def tuned(world: World, goal: str) -> dict[str, list]:
    """MAPIE's best procedure, grid and first threshold for each risk of a goal, one at a time."""
    best, choose = dict.fromkeys(GOALS[goal], _FIXED_SEQUENCE), max if goal == "precision" else min

    def merit(settings: Mapping) -> float:
        return cost(goal, mapie_runs(world, GOALS[goal], settings, _VALIDATION), _VALIDATION_RUNS)

    for name in GOALS[goal]:
        options = [["bonferroni_holm", size, 0.1] for size in (10, 30, 100)]
        starts = (0.1,) if name == "min_recall" else (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7)
        options += [["fixed_sequence", 300, start] for start in starts]
        best = choose(({**best, name: option} for option in options), key=merit)
    return best


def compared(world: World, goal: str, settings: Mapping, size: int) -> list[float]:
    """The goal's cost: ours, MAPIE's tuned and MAPIE's default."""
    usual = dict.fromkeys(settings, ("bonferroni_holm", 0, 0))
    theirs = (mapie_runs(world, GOALS[goal], each) for each in (settings, usual))
    return [cost(goal, each, size) for each in (runs(world, GOALS[goal]), *theirs)]


def print_costs(size: int) -> None:
    table = []
    for name, goal in product(COMPARED, GOALS):
        settings = resumed(f"goals/{name} {goal} tuned", partial(tuned, WORLDS[name], goal))
        work = partial(compared, WORLDS[name], goal, settings, size)
        ours, *theirs = resumed(f"goals/{name} {goal} mapie {size}", work)
        shares = (f"{100 * share:.2f}%" for share in (ours, *theirs))
        table.append([name, goal, *shares, f"{ours / theirs[0]:.3f}"])
    print_table(["World", "Goal", "demur", "MAPIE, tuned", "MAPIE, default", "Ratio"], table)


def print_failures(size: int) -> None:
    def measured(name: str, goal: str, first: int, size: int) -> dict[str, float]:
        world = WORLDS[name]
        trials = runs(world, GOALS[goal], first) if goal in GOALS else error_runs(world, first)
        return resumed(f"goals/{name} {goal} {first} {size}", partial(means, trials, size))

    table, over, goals = [], [], [*GOALS, "max error"]
    for name, world in WORLDS.items():
        found = {goal: measured(name, goal, 0, size) for goal in goals}
        over += [(name, goal) for goal, own in found.items() if own["broken"] > 0.05]
        cells = [
            f"{100 * own['broken']:.1f}" + f" ({100 * own['refused']:.1f})" * (own["refused"] > 0)
            for own in found.values()
        ]
        budget = partial(means, runs(world, {"min_recall": RECALL, "budget": BUDGET}), size // 4)
        spent = resumed(f"goals/{name} budget {size}", budget)["handed"]
        covered = resumed(f"goals/{name} sets {size}", partial(rare_coverage, world, size // 4))
        table.append(
            [name, f"{world.rows:,}", *cells, f"{100 * spent:.2f}", f"{100 * covered:.1f}"]
        )
    print_table(["World", "Rows", *map(str.capitalize, goals), "Handed over", "Covered"], table)
    # A rate near 5% has a standard error of a point, so one over it is measured again, more finely.
    table = [[*each, f"{measured(*each, size, 3 * size)['broken']:.1%}"] for each in over]
    print_table(["World", "Goal", f"Broken in {3 * size:,} fresh runs"], table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    size = parser.parse_args().runs
    warnings.simplefilter("ignore")
    print_failures(size)
    print_costs(size // 4)


if __name__ == "__main__":
    main()
