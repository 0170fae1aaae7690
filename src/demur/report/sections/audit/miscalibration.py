"""Where the scores are off, for the first screen: in all the rows, or in some slice of them."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from demur import words
from demur.metrics.results import Results, Slice
from demur.report.blocks import Entry
from demur.report.sections.audit import is_sound
from demur.report.sections.audit.terms import (
    Concern,
    counts_rows,
    mass,
    named,
    roughly,
    share_of_all,
)
from demur.report.wording import shortened

# A slice only repeats the fault of all the rows unless its gap is this many times theirs.
_STANDS_OUT = 1.5


def concerns(audit: Results, columns: Mapping[str, Mapping[str, Slice]]) -> list[Concern]:
    """One for all the rows, and one for each column in which some slice has a fault of its own.

    The first is left out where such slices make up most of it.
    """
    overall = whole = next(_failing(audit, "", {"": audit.overall}), None)
    found = []
    for column, slices in columns.items():
        own = sorted(_failing(audit, column, slices), key=lambda concern: -concern.reach)
        share = sum(mass(slices[c.names[0]]) for c in own) / mass(audit.overall)
        is_everywhere = overall is not None and _is_everywhere(overall, own, share)
        if overall and (is_everywhere or slices is audit.classes):
            own = [c for c in own if _stands_out(slices[c.names[0]], audit.overall)]
            own = [] if slices is audit.classes else own
        if not own:
            continue
        first, *others = own
        if others:
            names = words.listed((concern.names[0] for concern in others), 3)
            first = _with(first, f"The scores are off for {names} too.")
        if whole and not is_everywhere and sum(c.reach for c in own) > whole.reach / 2:
            first, whole = _with(first, "Calibration fails for all the rows together too."), None
        found.append(first)
    return [whole, *found] if whole else found


def _failing(audit: Results, column: str, slices: Mapping[str, Slice]) -> Iterator[Concern]:
    is_binary = audit.settings.kind.is_binary or slices is audit.classes
    for name, part in slices.items():
        if is_sound(part) or not (part.calibration and (off := part.calibration.witness)):
            continue
        said, happened = off["mean_score"], off["outcome_rate"]
        whole = part.base_rate or part.accuracy
        size = off["share"] * float(whole.denominator or 0 if whole else part.count)
        side, whose = (
            "high" if said > happened else "low",
            f" for {named(column, name)}" * bool(name),
        )
        title = (
            f"Scores are too {side}{whose}: they say {words.percent(said)}, and "
            f"{words.percent(happened)} have the outcome"
            if is_binary
            else f"Confidence is too {side}{whose}: it says {words.percent(said)}, and "
            f"{words.percent(happened)} are right"
        )
        low, high = (words.number(off[end]) for end in ("score_low", "score_high"))
        text = (
            f"Calibration{f' by {shortened(column)}' if column else ''}. That is among the "
            f"{words.percent(off['share'])} of {'its' if name else 'the'} "
            f"{'rows' if counts_rows(audit) else 'weight'} scored "
            f"{low if low == high else f'from {low} to {high}'}"
        )
        excess = abs(said - happened) * size
        if counts_rows(audit):
            text += (
                f": {roughly(excess)} {'fewer' if said > happened else 'more'} "
                f"{'true cases' if is_binary else 'right answers'} than the scores predict"
            )
        entry = Entry(title, f"{text}.", "fails")
        yield Concern(entry, share_of_all(audit, excess), "calibration", column, (name,))


def _is_everywhere(overall: Concern, own: list[Concern], share: float) -> bool:
    """Whether the failing slices are most of the rows, or the other rows are half as far off."""
    explained = sum(concern.reach for concern in own) / (overall.reach or 1)
    return share > 0.75 or explained * (1 - share) < 2 * (1 - explained) * share


def _stands_out(part: Slice, overall: Slice) -> bool:
    """Whether the slice's scores are off the other way from all the rows', or by far more."""
    own, everyone = (
        (off["outcome_rate"] - off["mean_score"]) * off["share"]
        for each in (part, overall)
        if each.calibration and (off := each.calibration.witness)
    )
    return bool(own * everyone < 0 or abs(own) > _STANDS_OUT * abs(everyone))


def _with(concern: Concern, sentence: str) -> Concern:
    return replace(concern, entry=replace(concern.entry, text=f"{concern.entry.text} {sentence}"))
