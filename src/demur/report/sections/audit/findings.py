"""How an audit's report opens: the few findings that matter most, ranked, and a count of all."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from demur import words
from demur.core.groups import MISSING
from demur.metrics.results import Results, Slice
from demur.metrics.strata import surely_changed
from demur.metrics.verdicts import Finding
from demur.report.blocks import Block, Entries, Entry, Text
from demur.report.sections.audit import gaps, miscalibration, outline
from demur.report.sections.audit.strata import reference_period, strata_of, worst_calibration
from demur.report.sections.audit.terms import (
    Concern,
    counts_rows,
    is_rare,
    mass,
    rate,
    roughly,
    selected,
    share_of_all,
    statement,
)
from demur.report.tables import title_of
from demur.report.wording import counts_text, shortened, value_text

MOST_FINDINGS = 4


class Claim(NamedTuple):
    """A claim that was tested, by `column` or with '' on all the rows."""

    name: str
    column: str
    finding: Finding


@outline.section(30, "What matters most", "lead")
def summary(audit: Results) -> Iterator[Block]:
    found, tested = ranked(audit), claims_tested(audit)
    if audit.hiring and not audit.settings.labelled and not found:
        return
    entries = [concern.entry for concern in found[:MOST_FINDINGS]]
    if audit.baseline:
        entries.append(Entry("Against the model in use", audit.baseline.summary))
    # What is undecided comes before what holds, so that a short list never reads as a pass.
    entries += [*_undecided(audit, tested), *_holding(audit, tested)][
        : max(MOST_FINDINGS - len(entries), 0)
    ]
    if entries:
        yield Entries(entries)
    sentences = [*_count(tested, len(found) - MOST_FINDINGS), *_performance(audit, found)]
    if sentences:
        yield Text(" ".join(sentences))


def ranked(audit: Results) -> list[Concern]:
    """What is wrong, the failed claims first, by how many rows it concerns and how much."""
    compared = gaps.compared(audit)
    single, crossed = compared[: len(audit.groups)], compared[len(audit.groups) :]
    columns: dict[str, Mapping[str, Slice]] = {own.column: own.slices for own in single}
    columns = {"class": audit.classes or {}} | strata_of(audit) | columns
    found = [concern for own in single for concern in gaps.concerns(own)]
    found += miscalibration.concerns(audit, columns)
    # An intersection mostly repeats its columns' faults, so it speaks only where they are silent.
    for own in crossed:
        kinds = {concern.about for concern in found}
        within = miscalibration.concerns(audit, {own.column: own.slices})
        found += [each for each in (*gaps.concerns(own), *within) if each.about not in kinds]
    found += [*_missed(audit), *_subgroup(audit), *_latest_change(audit), *_weakest_class(audit)]
    return sorted(found, key=lambda c: (not c.entry.verdict and c.about != "missed", -c.reach))


def claims_tested(audit: Results) -> list[Claim]:
    """Every claim. That of a column of segments, or of the periods, has its worst finding."""
    found = [Claim("calibration", "", own) for own in [audit.overall.calibration] if own]
    for own in gaps.compared(audit):
        found += [Claim(name, own.column, finding) for name, finding in own.claims.items()]
    for column, slices in strata_of(audit).items():
        if worst := worst_calibration(slices):
            found.append(Claim("calibration", column, worst[0]))
    return found


def _undecided(audit: Results, tested: list[Claim]) -> Iterator[Entry]:
    """The open claim that may have the largest gap beyond noise."""
    if not (found := [claim for claim in tested if claim.finding.verdict == "undecided"]):
        return
    first = max(found, key=lambda claim: (not claim.column, claim.finding.gap.low or 0))
    where = f", by {shortened(first.column)}" if first.column else ""
    title = f"Not settled{where}: whether {statement(audit, first.name)}"
    yield Entry(title, first.finding.summary, "undecided")


def _holding(audit: Results, tested: list[Claim]) -> Iterator[Entry]:
    """Calibration if it fails nowhere, and the columns in which every claim holds."""
    overall = audit.overall.calibration
    is_off = any(c.finding.verdict == "fails" and "calibration" in c.name for c in tested)
    if overall and overall.verdict == "holds" and not is_off:
        yield Entry("Over all the rows, the scores mean what they say", overall.summary, "holds")
    for own in gaps.compared(audit)[: len(audit.groups)]:
        claims = dict(own.claims.items())
        if {finding.verdict for finding in claims.values()} == {"holds"}:
            title = f"By {shortened(own.column)}, no gap passes its tolerance"
            text = f"Within it, {'; '.join(statement(audit, claim) for claim in claims)}."
            yield Entry(title, text, "holds")


def _count(tested: list[Claim], more: int) -> Iterator[str]:
    counts = Counter(claim.finding.verdict for claim in tested)

    def counted(count: int, singular: str, plural: str) -> str:
        return f"{count or 'none'} {singular if count == 1 else plural}"

    if counts.total() > 1:
        yield (
            f"Of {counts.total()} claims tested, {counted(counts['fails'], 'fails', 'fail')}, "
            f"{counted(counts['holds'], 'holds', 'hold')} and "
            f"{counted(counts['undecided'], 'is', 'are')} undecided."
        )
    if more > 0:
        yield f"{words.counted(more, 'lesser finding')} did not fit here."


def _performance(audit: Results, found: list[Concern]) -> Iterator[str]:
    """How the decision does over all the rows. With two outcomes that is never its accuracy."""
    overall, verb = audit.overall, selected(audit)
    is_of_some = audit.rows.missing.get("label") and not audit.settings.chance
    rows = "labelled rows" if is_of_some else "rows"
    if not audit.settings.labelled:
        if overall.selection_rate:
            yield f"Of all the rows, {rate(overall.selection_rate)} are {verb}."
        yield "No outcomes were given, so nothing here says whether the model is right."
    elif overall.base_rate and not any(concern.about == "missed" for concern in found):
        yield f"Of all the {rows}, {rate(overall.base_rate)} have the outcome: the true cases."
        if all(each and each.value is not None for each in (overall.tpr, overall.fpr)):
            yield (
                f"Of those, {rate(overall.tpr)} are {verb}, and of the others {rate(overall.fpr)}."
            )
    elif overall.accuracy and not overall.base_rate and not is_rare(audit):
        yield f"The model's answer is right for {rate(overall.accuracy)} of the {rows}."


def _missed(audit: Results) -> Iterator[Concern]:
    """On a rare outcome, what the decision makes of it, since accuracy would hide that."""
    overall, verb = audit.overall, selected(audit)
    events = overall.base_rate
    if not is_rare(audit) or events is None or events.value is None:
        return
    is_event = events.value < 0.5
    wrong, right = (overall.fnr, overall.ppv) if is_event else (overall.fpr, overall.npv)
    if wrong is None or right is None or wrong.value is None:
        return
    counts = f" ({counts_text(wrong)})" if counts_rows(audit) else ""
    if counts and overall.labelled is not None and wrong.numerator:
        counts = f" ({roughly(float(wrong.numerator))})"
    title = f"The model misses {rate(wrong)} of the true cases{counts}"
    text = f"They are rare: {rate(events)} of the rows have the outcome. "
    text += f"Of those {verb}, {rate(right)} do." if right.value is not None else f"None is {verb}."
    if not is_event:
        title = f"Of the rows without the outcome, {rate(wrong)} are wrongly {verb}{counts}"
        text = f"They are rare: {rate(events)} of the rows have the outcome."
    reach = share_of_all(audit, float(wrong.numerator or 0))
    yield Concern(Entry(title, text), reach, "missed", figure="fnr" if is_event else "fpr")


def _subgroup(audit: Results) -> Iterator[Concern]:
    if not audit.subgroups:
        return
    worst = max(audit.subgroups, key=lambda found: found.count * abs(found.gap.value or 0))
    side = "low" if (worst.gap.value or 0) > 0 else "high"
    entry = Entry(f"Scores are too {side} in a hidden subgroup", worst.summary, "fails")
    yield Concern(entry, worst.count * abs(worst.gap.value or 0) / audit.overall.count, "subgroup")


def _latest_change(audit: Results) -> Iterator[Concern]:
    periods = audit.periods or {}
    if not (moved := surely_changed(periods, audit.settings.design)):
        return
    name, reference = [n for n in moved if n != MISSING][-1], str(reference_period(audit))
    first, *others = (
        f"{title_of(figure)} {value_text(getattr(periods[name], figure))} "
        f"(was {value_text(getattr(periods[reference], figure))})"
        for figure in moved[name]
    )
    text = f"Also: {'; '.join(others[:3])}. " if others else ""
    text += f"Of {len(periods):,} periods, {len(moved):,} changed by more than chance."
    entry = Entry(f"{name} differs from {reference}: {first}", text)
    change = (periods[name].change or {})[moved[name][0]].value or 0
    reach = share_of_all(audit, mass(periods[name]) * min(abs(change), 1))
    yield Concern(entry, reach, "change", "period", (name, reference), moved[name][0])


def _weakest_class(audit: Results) -> Iterator[Concern]:
    """The class whose recall is surely the lowest: that with the lowest upper bound."""
    recalls = {n: p.tpr for n, p in (audit.classes or {}).items() if p.tpr and p.tpr.denominator}
    if not recalls:
        return
    name = min(recalls, key=lambda n: recalls[n].high or recalls[n].value or 0)
    recall = recalls[name]
    if missed := float((recall.denominator or 0) - (recall.numerator or 0)):
        title = f"The weakest class is {words.quoted(name)}: {rate(recall)} of it is recognised"
        text = f"That is {counts_text(recall)}, by a probability of at least one half."
        yield Concern(Entry(title, text), share_of_all(audit, missed), "class", "class", (name,))
