"""An audit's report. Each module here adds its sections to the outline."""

from collections.abc import Iterator
from dataclasses import replace

from demur import words
from demur.metrics.results import Breakdown, Fairness, Results, Slice
from demur.report.blocks import Text
from demur.report.sections import Outline
from demur.report.tables import MOST_ROWS, capped, foremost
from demur.report.wording import by, shortened

EVERYONE = "All rows"


@Outline
def outline(audit: Results) -> tuple[str, str]:
    kind = "the whole population" if audit.mode == "population" else "a sample"
    rows = words.counted(audit.overall.count, "row")
    if audit.clusters is not None:
        rows += f" in {words.counted(audit.clusters, 'cluster')}"
    if audit.overall.labelled is not None:
        rows += f", {audit.overall.labelled:,} of them labelled"
    if audit.hiring and not audit.settings.labelled:
        return "Hiring audit", words.counted(audit.overall.count, "applicant")
    return "Hiring audit" if audit.hiring else "Model audit", f"{rows}, treated as {kind}"


# A population's account is an argument, every step of which is needed.
outline.is_printed_whole = lambda audit: audit.mode == "population"


def shown_claims(audit: Breakdown, claims: Fairness | None) -> Fairness:
    """The claims that get a verdict in the report.

    Demographic parity also asks for a gap within the tolerance, so beside a hiring table its
    verdict would seem to contradict the ratios. The table says in words what it found.
    """
    if isinstance(audit, Results) and audit.hiring and claims:
        return replace(claims, demographic_parity=None)
    return claims or Fairness()


def comparisons(audit: Breakdown) -> list[tuple[str, Fairness]]:
    """Each way of grouping the rows that has any claims, under its title."""
    found = [(by(column), shown_claims(audit, own)) for column, own in audit.fairness.items()]
    found.append((by(*audit.groups), shown_claims(audit, audit.intersection_fairness)))
    return [(title, claims) for title, claims in found if claims.items()]


def witnesses(audit: Breakdown, column: str) -> set[str]:
    """The groups that the column's verdicts name."""
    findings = audit.fairness.get(column, Fairness()).items()
    return {name for _, found in findings for name in (found.witness or {}).get("groups", ())}


def is_stored(audit: Results) -> bool:
    """Whether the decisions came in a column, and not from a threshold."""
    return "prediction" in audit.columns


def is_sound(part: Slice) -> bool:
    """Whether the slice's calibration was not shown to fail."""
    return part.calibration is None or part.calibration.verdict != "fails"


def shown_groups(audit: Breakdown, column: str) -> dict[str, Slice]:
    """The groups that tables have room for: those that verdicts name or fail, then the largest."""
    groups, named = audit.groups[column], witnesses(audit, column)
    return foremost(groups, lambda n: (n not in named, is_sound(groups[n]), -groups[n].count))


def cap_line(audit: Breakdown, column: str | None) -> Iterator[Text]:
    """Says so if `shown_groups` left some out."""
    total = 0 if column is None else len(audit.groups[column])
    return capped(MOST_ROWS, total, "groups: those that fail, and the largest")


def beside_everyone(audit: Breakdown, column: str | None) -> list[tuple[str, Slice]]:
    """All the rows and then the column's groups, under titles that can head a table's columns."""
    groups = {} if column is None else shown_groups(audit, column)
    titles = (shortened(f"{column} {name}" if name[0].isdigit() else name) for name in groups)
    return [(EVERYONE, audit.overall), *zip(titles, groups.values(), strict=True)]
