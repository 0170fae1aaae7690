"""Commands that read the rows just as an audit did."""

from collections.abc import Iterable, Sequence

from demur.core.predictions import Kind
from demur.metrics.results import Results

PLACEHOLDER = "FILE"

_ROLES = (
    *("label", "score", "logit", "probs", "logits", "logprobs", "rating"),
    *("positive", "weight", "count", "cluster", "chance"),
)


def fit_groups(audit: Results, columns: Iterable[str]) -> list[str]:
    """--by for each of the columns that a fit can read. It takes no --bands."""
    known = {*audit.groups, *(audit.segments or ())}
    known -= set(audit._reading.banded if audit._reading else ())
    return [word for column in columns if column in known for word in ("--by", column)]


def fit_command(audit: Results, name: str, *flags: str) -> Sequence[str]:
    """The words of a fit that saves `name`.json, or none if the model's output allows no fit."""
    settings, reading = audit.settings, audit._reading
    if settings.kind not in (Kind.PROBABILITY, Kind.RATING, Kind.CLASSES):
        return ()
    parts = ["demur", "fit", *(reading.words if reading else [PLACEHOLDER])]
    for role in _ROLES:
        if role in audit.columns and f"--{role}" not in parts:
            parts += [f"--{role}", audit.columns[role]]
    if settings.chance == "uniform":
        parts += ["--chance", "uniform"]
    if audit.sheet is not None:
        parts += ["--sheet", audit.sheet]
    parts += [part for each in audit.where or () for part in ("--where", each)]
    if audit.mode == "population":
        parts.append("--population")
    threshold = float(settings.cutpoints.threshold)
    if settings.kind is Kind.PROBABILITY and threshold != 0.5 and name != "recall":
        parts += ["--threshold", f"{threshold:.12g}"]
    if settings.kind is Kind.RATING:
        # An isotonic fit can only rise.
        is_falling = settings.reversed or any(d.about == "ranking" for d in audit.doubts or ())
        parts += ["--calibrator", "platt" if is_falling else "isotonic"]
    return [*parts, *flags, "--out", f"{name}.json"]
