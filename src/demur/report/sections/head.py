"""What a trained head reads, and how its training went."""

from collections.abc import Iterator

from demur import words
from demur.evidential.trained import Trained
from demur.report.blocks import Block, TextTable
from demur.report.sections import Outline


@Outline
def outline(head: Trained) -> tuple[str, str]:
    shape = head.settings.shape
    return "Head", f"{shape.method}, as published" if shape.published else shape.method


@outline.section(0)
def facts(head: Trained) -> Iterator[Block]:
    own, course, blend = head.settings, head.settings.course, head.settings.blend
    columns = words.listed(own.columns["feature"], 3)
    rows = {
        "Reads": f"{words.counted(own.shape.features, 'feature')}, from {columns}.",
        "Classes": f"{words.listed(own.classes)}.",
        "Training": f"{own.training_rows:,} rows. Epoch {course.best_epoch} of {course.epochs} "
        "was best.",
        "Validation": f"Accuracy {words.percent(own.validation_accuracy)} and log loss "
        f"{words.number(own.validation_log_loss)} on {own.validation_rows:,} rows. "
        "They also stopped the training, so audit new rows before relying on these.",
        "Calibration": f"Temperature {1 / blend.sharpness:.3g}; neighbours' weight "
        f"{blend.neighbour_weight:.3g}.",
        "Unfamiliar": f"Past a novelty of {own.unfamiliar_above:.3g}, as about "
        f"{words.percent(own.unfamiliar_share)} of ordinary rows are.",
    }
    yield TextTable((), list(rows.items()))
