"""Every verdict at a glance: a grid of the claims against the ways of grouping the rows."""

from collections.abc import Iterator

from demur import words
from demur.metrics.results import Results
from demur.metrics.verdicts import Finding, is_near
from demur.report.blocks import Block, Cell, TextTable
from demur.report.sections.audit import is_sound, outline
from demur.report.sections.audit.gaps import Compared, compared
from demur.report.sections.audit.strata import strata_of, worst_calibration
from demur.report.sections.audit.terms import statement
from demur.report.tables import TOO_FEW
from demur.report.wording import claim_name, shortened


@outline.section(100, "Every claim at a glance", "overview")
def grid(audit: Results) -> Iterator[Block]:
    columns = [own for own in compared(audit) if own.claims.items()]
    claims = dict.fromkeys(claim for own in columns for claim, _ in own.claims.items())
    rows: list[list[Cell | str]] = [
        [
            Cell(claim_name(claim), detail=statement(audit, claim)),
            *(_of_groups(own, claim) for own in columns),
        ]
        for claim in claims
    ]
    if rows:
        yield TextTable(["Claim", *(shortened(own.column) for own in columns)], rows)
    cells: dict[str, Cell] = {}
    for column, slices in (strata_of(audit) | {"class": audit.classes or {}}).items():
        if worst := worst_calibration(slices):
            finding, names = worst
            where = words.listed(names, 2) if len(names) < len(slices) else "all"
            cells[f"Each {shortened(column)}"] = Cell(
                "", detail=f"in {where}", verdict=finding.verdict
            )
    if (overall := audit.overall.calibration) and (rows or cells):
        cells = {"All rows": _plain(audit, overall)} | cells
    if cells:
        name = Cell("Calibration", detail=statement(audit, "calibration"))
        yield TextTable(["Claim", *cells], [[name, *cells.values()]])


def _of_groups(own: Compared, claim: str) -> Cell:
    finding: Finding | None = getattr(own.claims, claim)
    if finding is None:
        return Cell("")
    if finding.verdict != "fails":
        return _plain(own.audit, finding)
    if gaps := sorted(own.gaps(claim), key=lambda gap: -gap.size):
        pair = " against ".join(map(words.quoted, (gaps[0].worse, gaps[0].better)))
        others = len({name for gap in gaps for name in gap.pair}) - 2
        return Cell("", detail=f"{pair}, and {others} more" if others else pair, verdict="fails")
    names = [name for name, part in own.slices.items() if not is_sound(part)]
    return Cell("", detail=f"in {words.listed(names, 2)}" if names else "", verdict="fails")


def _plain(audit: Results, finding: Finding) -> Cell:
    """The verdict, and why if it is undecided for want of rows."""
    why = ""
    if finding.verdict == "undecided" and finding.rows_needed and not audit.doubts:
        is_real = is_near(finding.gap, finding.tolerance)
        why = "real but near the tolerance" if is_real else TOO_FEW
    return Cell("", detail=why, verdict=finding.verdict)
