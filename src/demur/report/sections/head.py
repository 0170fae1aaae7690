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
    width = words.counted(own.shape.features, "feature")
    if (encoder := own.encoder) is None:
        reads = f"{width}, from {words.listed(own.columns['feature'], 3)}."
    else:
        revision = f" at revision {encoder.revision[:12]}" if encoder.revision else ""
        reads = f"{encoder.kind.capitalize()}s, as {width} from {encoder.name}{revision}."
    best = f"Epoch {course.best_epoch} of {course.epochs} was best."
    if own.folds:
        best = f"{words.counted(course.epochs, 'epoch')}, as was best over {own.folds} folds."
    rows = {
        "Reads": reads,
        "Classes": f"{words.listed(own.classes)}.",
        "Training": f"{own.training_rows:,} rows. {best}",
        "Validation": f"Accuracy {words.percent(own.validation_accuracy)} and log loss "
        f"{words.number(own.validation_log_loss)} on {own.validation_rows:,} rows. "
        "They also stopped the training, so audit new rows before relying on these.",
        "Calibration": f"Temperature {1 / blend.sharpness:.3g}; distance's weight "
        f"{blend.neighbour_weight:.3g}.",
        "Unfamiliar": f"Past a novelty of {own.unfamiliar_above:.3g}, as about "
        f"{words.percent(own.unfamiliar_share)} of ordinary rows are.",
    }
    if "bank" in head.memory:
        rows["Examples"] = "The file holds the training rows. --no-examples leaves them out."
    yield TextTable((), list(rows.items()))
