"""What each part of MoDEX's loss is worth, changed one at a time, on frozen CIFAR-100 features.

python -m benchmarks.evidential.loss DATA_FOLDER
"""

from collections.abc import Sequence
from dataclasses import replace

from benchmarks.evidential.comparison import command_line, on_features
from benchmarks.evidential.contenders import SUMMARY, Settings
from benchmarks.evidential.fitting import Run
from benchmarks.evidential.frozen import frozen_tasks
from benchmarks.evidential.verdict import print_results

CHANGES: dict[str, Settings] = {
    "Log loss": {"fit": "log"},
    "No omega term": {"omega_weight": 0},
    "No KL term": {"kl_weight": 0},
    "Smoothing 0.01": {"smoothing": 0.01},
    "Smoothing 0.5": {"smoothing": 0.5},
}


def main(arguments: Sequence[str] | None = None) -> None:
    given = command_line(__doc__).parse_args(arguments)
    comparison = on_features("frozen", given)
    task = next(each for each in frozen_tasks(given) if each.name == "CIFAR-100")
    settings = comparison.tuned(task, SUMMARY)
    changed = [replace(SUMMARY, name=name, fixed=change) for name, change in CHANGES.items()]
    results = {
        each.name: [
            comparison.figures(Run(comparison.name, task, each, settings, seed))[each.name]
            for seed in range(given.seeds)
        ]
        for each in (SUMMARY, *changed)
    }
    print_results(task.name, results)


if __name__ == "__main__":
    main()
