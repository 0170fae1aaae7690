"""A trained head, and a run of explanations, for the terminal."""

from collections.abc import Mapping
from typing import Any

from demur import words
from demur.report.page import Page


def head_page(head: Mapping[str, Any]) -> Page:
    page, shape, course, blend = Page(), head["shape"], head["course"], head["blend"]
    page.heading(f"Head: {shape['method']}{', as published' * shape['published']}")
    columns = words.listed(head["columns"]["feature"], 3)
    lines = [
        ("Reads", f"{words.counted(shape['features'], 'feature')}, from {columns}."),
        ("Classes", f"{words.listed(head['classes'])}."),
        (
            "Training",
            f"{head['training_rows']:,} rows. Epoch {course['best_epoch']} of "
            f"{course['epochs']} was best.",
        ),
        (
            "Validation",
            f"Accuracy {words.percent(head['validation_accuracy'])} and log loss "
            f"{words.number(head['validation_log_loss'])} on {head['validation_rows']:,} rows. "
            "They also stopped the training, so audit new rows before relying on these.",
        ),
        (
            "Calibration",
            f"Temperature {1 / blend['sharpness']:.3g}; neighbours' weight "
            f"{blend['neighbour_weight']:.3g}.",
        ),
        (
            "Unfamiliar",
            f"Past a novelty of {head['unfamiliar_above']:.3g}, as about "
            f"{words.percent(head['unfamiliar_share'])} of ordinary rows are.",
        ),
    ]
    page.table(("", ""), lines)
    return page


def reasons_page(reasons: Mapping[str, int], actions: Mapping[str, str]) -> Page:
    page, total = Page(), sum(reasons.values())
    page.heading(f"Reasons for {words.counted(total, 'row')}")
    rows = [
        (name, f"{count:,}", words.percent(count / total), actions[name])
        for name, count in reasons.items()
    ]
    page.table(("Reason", "Rows", "Share", "Action"), rows)
    return page
