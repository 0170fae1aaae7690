"""Times demur beside its peers, checks that the answers agree, and prints the table.

make bench
python -m benchmarks.speed [WORK...] [--tiny] [--product PYTHON] [--peers PYTHON]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

from benchmarks.checkpoints import print_table
from benchmarks.speed.works import Answers, Command, Sizes, Work, works
from demur import DemurWarning

TINY = Sizes(
    rows=20_000, resampled_rows=3000, resamples=20, matrix=(3000, 20), groups=20, decisions=64
)
HEADER = ["Work", "Side", "Wall (s)", "CPU (s)", "Calls alone (s)", "Peak (MB)", "× floor"]
_MOST_RUNS, _ENOUGH_SECONDS = 7, 10


@dataclass(frozen=True)
class Run:
    wall: float
    cpu: float
    megabytes: float
    answers: Answers


def run_once(python: str, command: Command) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        costs = Path(folder) / "costs.json"
        launcher = [sys.executable, "-S", Path(__file__).with_name("process.py"), costs]
        done = subprocess.run(
            [*launcher, python, *map(str, command)], capture_output=True, text=True
        )
        if done.returncode:
            raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        answers = json.loads(done.stdout) if done.stdout[:1] == "{" else {"text": done.stdout}
        return Run(**json.loads(costs.read_text()), answers=answers)


def measure(work: Work, product: str, peers: str, most_runs: int = _MOST_RUNS) -> dict[str, Run]:
    """Each side's median run. The sides take turns, so that they share any slow spell."""
    sides = {"demur": (product, work.ours), "floor": (product, work.floor)}
    if work.peer is not None:
        sides["peer"] = (peers, work.peer)
    runs: dict[str, list[Run]] = {side: [] for side in sides}
    for _ in range(most_runs):
        for side, done in runs.items():
            if sum(run.wall for run in done) < _ENOUGH_SECONDS:
                done.append(run_once(*sides[side]))
    median = {
        side: sorted(done, key=lambda run: run.wall)[(len(done) - 1) // 2]
        for side, done in runs.items()
    }
    work.check(median["demur"].answers, median.get("peer", median["floor"]).answers)
    return median


def cost_rows(work: Work, runs: dict[str, Run]) -> list[list[str]]:
    return [
        [
            work.title * (side == "demur"),
            work.peer_name if side == "peer" else side,
            f"{run.wall:.2f}",
            f"{run.cpu:.2f}",
            f"{run.answers['calls']:.2f}" if "calls" in run.answers else "",
            f"{run.megabytes:,.0f}",
            f"{run.cpu / runs['floor'].cpu:.1f}",
        ]
        for side, run in runs.items()
    ]


def _cost(work: Work, run: Run) -> float:
    return run.answers["calls"] if work.of_calls else run.cpu


def target_rows(work: Work, runs: dict[str, Run]) -> list[list[str]]:
    ours, found = runs["demur"], []
    if work.speedup is not None:
        ratio = _cost(work, runs["peer"]) / _cost(work, ours)
        found.append((f"{work.speedup:g} times faster", f"{ratio:.1f}", ratio >= work.speedup))
    if work.slowdown is not None:
        ratio = _cost(work, ours) / _cost(work, runs["floor"])
        found.append((f"at most {work.slowdown:g} times", f"{ratio:.1f}", ratio <= work.slowdown))
    if work.megabytes is not None:
        is_met = ours.megabytes <= work.megabytes
        found.append((f"at most {work.megabytes:.0f} MB", f"{ours.megabytes:.0f} MB", is_met))
    return [
        [work.title, goal, got, "met" if is_met else "**missed**"] for goal, got, is_met in found
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="WORK", help="the default is all of them")
    parser.add_argument("--tiny", action="store_true", help="small inputs, one run each")
    parser.add_argument("--data", type=Path, default=Path("build/bench/data"))
    parser.add_argument("--product", default=sys.executable, help="a Python with demur alone")
    parser.add_argument("--peers", default=sys.executable, help="a Python with the peers")
    given = parser.parse_args()
    warnings.simplefilter("ignore", DemurWarning)
    known = works(given.data, TINY if given.tiny else Sizes())
    if unknown := set(given.names) - set(known):
        parser.error(f"no such work: {', '.join(sorted(unknown))}. Choose from {', '.join(known)}.")
    costs, targets = [], []
    for name in given.names or known:
        work = known[name]()
        runs = measure(work, given.product, given.peers, 1 if given.tiny else _MOST_RUNS)
        print(name, {side: round(run.wall, 2) for side, run in runs.items()}, file=sys.stderr)
        costs += cost_rows(work, runs)
        targets += target_rows(work, runs)
    print_table(HEADER, costs)
    print_table(["Work", "Target, in CPU time", "Measured", ""], targets)


if __name__ == "__main__":
    main()
