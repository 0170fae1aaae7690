"""The comparison with the backbone trained too.

python -m benchmarks.evidential.end_to_end DATA_FOLDER                    a small network on digits
python -m benchmarks.evidential.end_to_end DATA_FOLDER --recipe paper --device cuda
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from benchmarks.evidential import backbones, tasks
from benchmarks.evidential.comparison import Comparison, command_line
from benchmarks.evidential.contenders import EVERY, EXTENDED, PUBLISHED, TRIALS
from benchmarks.evidential.fitting import Fitted, Run
from benchmarks.evidential.joint import Schedule, fit_jointly
from benchmarks.evidential.verdict import report
from demur.api.explain import chosen_device

SMALL = Schedule(backbones.small_network, 64, 8, 2e-3, validation_share=0.15, augmented=False)
RESNET = Schedule(backbones.resnet18, 512, 200, 5e-4, validation_share=0.05, augmented=True)
VGG = replace(RESNET, backbone=backbones.vgg16, alpha_hidden=(256,))
SIZES = {
    "digits": tasks.Sizes(4000, 5000, 2000, corrupted=5000),
    "paper": tasks.Sizes(50_000, 10_000, 0, commonest=5000, corrupted=10_000),
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = command_line(__doc__)
    parser.add_argument("--recipe", choices=SIZES, default="digits")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--trials", type=int, choices=range(1, TRIALS + 1), default=TRIALS)
    given = parser.parse_args(arguments)
    is_paper, device = given.recipe == "paper", chosen_device(given.device)
    if is_paper and given.development:
        parser.error("The paper's recipe trains on every row, and sets none aside for development.")

    def fit(run: Run) -> Fitted:
        schedule = (RESNET if run.task.name == "CIFAR-100" else VGG) if is_paper else SMALL
        return fit_jointly(run, replace(schedule, epochs=1) if given.tiny else schedule, device)

    contenders = (PUBLISHED, EXTENDED) if is_paper and given.tiny else EVERY
    name = f"modex/{given.recipe}{'-tiny' * given.tiny}"
    comparison = Comparison(name, fit, given.seeds, given.development, given.trials, contenders)
    sizes = tasks.TINY_SIZES if given.tiny else SIZES[given.recipe]
    make = tasks.photographs if is_paper else tasks.digits
    found = make(partial(tasks.pictures, given.data), sizes, development=given.development)
    # Large networks are slow even on a few rows, and two tasks try both of them.
    report(comparison, islice(found, 2 if is_paper and given.tiny else None))


if __name__ == "__main__":
    main()
