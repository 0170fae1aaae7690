"""An audit's verdicts on the stated requirements and on each claim."""

from collections.abc import Iterable, Iterator

from demur.core.predictions import Kind
from demur.metrics.results import Breakdown, Results
from demur.report.blocks import Block, Entries, Entry, Section, Subsections, Text
from demur.report.sections.audit import comparisons, outline
from demur.report.sections.audit.strata import strata_claims
from demur.report.wording import claim_name

_RELATIVE = (
    "The calibration gap is relative: 0.05 means that the scores miscount the rarer outcome by 5% "
    "of its cases, not by five points."
)


@outline.section(25, "Requirements", "lead")
def requirements(audit: Results) -> Iterator[Block]:
    if audit.requirements:
        order = ("fails", "undecided", "holds")
        ordered = sorted(audit.requirements, key=lambda each: order.index(each.verdict))
        yield Entries([Entry(each.requirement, each.summary, each.verdict) for each in ordered])


@outline.section(110, "Verdicts")
def verdicts(audit: Results) -> Iterator[Block]:
    yield from claims(audit, strata_claims(audit))
    kind, remarks = audit.settings.kind, []
    if audit.hiring and not audit.settings.labelled:
        return
    if not audit.settings.labelled:
        remarks.append("With no --label, nothing about errors or calibration can be judged.")
    elif not kind.has_probabilities:
        noun = "A rating" if kind is Kind.RATING else "A hard decision"
        remarks.append(f"{noun} is no probability, so calibration is not judged.")
    if not audit.groups:
        remarks.append("Add --by COLUMN to compare groups.")
    elif not kind.is_binary:
        remarks.append("The parity claims need one class as the event: name it with --positive.")
    if audit.mode == "sample" and comparisons(audit):
        remarks.append("A verdict compares every pair of groups, and quotes the surest.")
    if audit.overall.calibration:
        remarks.append(_RELATIVE)
    if remarks:
        yield Text(" ".join(remarks), "quiet")


def claims(audit: Breakdown, of_strata: Iterable[Entry] = ()) -> Iterator[Block]:
    """The verdicts on calibration, and then those on each way of grouping the rows."""
    if finding := audit.overall.calibration:
        yield Entries([Entry("Calibration", finding.summary, finding.verdict), *of_strata])
    sections = []
    for title, own in comparisons(audit):
        entries = [Entry(claim_name(claim), f.summary, f.verdict) for claim, f in own.items()]
        sections.append(Section(title, [Entries(entries)]))
    yield Subsections(sections, "sets of verdicts")
