"""What an audit was of, and what it rests on."""

from collections.abc import Iterator

from demur import words
from demur.metrics.results import Results
from demur.report.blocks import Block, Text, TextTable
from demur.report.sections.audit import is_stored, outline
from demur.report.sections.audit.doubts import later_notes
from demur.report.tables import MOST_ROWS
from demur.report.wording import claim_name, columns_sentence, rows_sentence


@outline.section(0, place="about")
def data(audit: Results) -> Iterator[Block]:
    settings = audit.settings
    sheet = f" The sheet is {words.quoted(audit.sheet)}." if audit.sheet else ""
    cut = settings.cutpoints.threshold if settings.has_threshold and not is_stored(audit) else None
    used = columns_sentence(
        audit.columns,
        settings.kind,
        cut,
        settings.cutpoints.reject_cost,
        is_reversed=settings.reversed,
    )
    yield Text(" ".join([rows_sentence(audit.rows) + sheet, used, *_meaning(audit)]), "quiet")
    if audit.where:
        yield Text(f"Only the rows where {words.listed(audit.where, 20)}.", "quiet")


@outline.section(900, "Method and data", "appendix")
def method(audit: Results) -> Iterator[Block]:
    exceptions = (
        "Three faults fail a claim whatever its gap: a range of scores that is off by more than "
        "0.10; one with 5% of the rows that is off by over a factor of two; and a share of good "
        "news below four fifths of the highest. Rows with no group are not compared."
    )
    yield Text(" ".join([*_scope(audit), exceptions]))
    limits = {claim_name(c): words.setting(t) for c, t in audit.settings.tolerance.items()}
    distinct = set(limits.values())
    listed = "; ".join(f"{claim}: {limit}" for claim, limit in limits.items())
    rows = [
        ("Tolerance", distinct.pop() if len(distinct) == 1 else listed),
        ("Bins", str(audit.settings.cutpoints.bins)),
        *(("Note", note) for note in later_notes(audit)[:MOST_ROWS]),
    ]
    if audit.sha256:
        rows.append(("Data's SHA-256", audit.sha256))
    yield TextTable((), rows)


def _meaning(audit: Results) -> Iterator[str]:
    """What being selected means, what ratios are against, and which rows the rates are of."""
    settings = audit.settings
    if settings.adverse is not None and not settings.selects:
        yield f"The event is {'bad' if settings.adverse else 'good'} news."
    elif settings.adverse:
        yield "Being selected is bad news, so impact ratios compare the shares not selected."
    elif settings.adverse is not None:
        yield "Being selected is good news."
    elif settings.selects and audit.groups:
        yield "Impact ratios take being selected as good news; --adverse says that it is bad."
    if named := [
        f"{c}={name}" for c, name in (settings.reference or {}).items() if c in audit.groups
    ]:
        yield f"Impact ratios are against {words.listed(named)}."
    if settings.costs:
        yield "A false positive costs {} and a false negative {}.".format(
            *map(words.setting, settings.costs)
        )
    if (labelled := audit.overall.labelled) is not None:
        how = "known chances" if settings.chance == "given" else "equal chances"
        yield f"{labelled:,} have a label, and are taken as picked at random with {how}."
    selected, events = audit.overall.selection_rate, audit.overall.base_rate
    if (
        selected
        and events
        and audit.rows.missing.get("label")
        and (selected.denominator or 0) > (events.denominator or 0)
    ):
        yield "Rows that lack only a label still count in selection rates and impact ratios."


def _scope(audit: Results) -> Iterator[str]:
    level, overall = audit.settings.confidence_level, audit.overall
    if level is None:
        yield (
            "The rows were declared to be the whole population, so no difference is noise: each "
            "fraction is exact, and so is each verdict. A claim holds when its gap is within the "
            "tolerance. (Log loss, the slope and the intercept are irrational, and a long fraction "
            "is shown as a decimal.) A sample could not say this much. Its figures would need "
            "intervals, it could show only that a gap is within a tolerance, never that it is "
            "zero, and it would not reveal any row's true probability. To audit a sample, drop "
            "--population."
        )
        return
    risk = f"{words.setting(100 * (1 - level))}%"
    yield (
        f"The {'rows' if audit.clusters is None else 'clusters'} are taken as independent draws, "
        f"and ranges are {words.setting(100 * level)}% "
        "intervals. A claim fails when it is significantly untrue and its estimated gap exceeds "
        "the tolerance, and holds when the gap's upper bound is within the tolerance. Undecided "
        f"means that these rows cannot tell. A true claim fails at most {risk} of the time, and "
        f"one whose gap exceeds its tolerance holds at most {risk} of the time. That covers each "
        "claim, not all of them at once."
    )
    if audit.clusters is None:
        yield "If several rows share a person, a site or an event, name it with --cluster."
    else:
        yield (
            "Intervals come from leaving out one cluster at a time, so they speak of other "
            "clusters like these."
        )
    if overall.labelled is not None:
        helped = "the score and the proxy" if "proxy" in audit.columns else "the score"
        yield (
            f"Figures that need a label are estimated for all the rows: a model of {helped} "
            "guesses each outcome, and the labelled rows correct it, however poor it is. The two "
            "numbers under each rate are such estimates."
        )
    if overall.effective_count is not None:
        yield (
            f"Uneven weights leave about {overall.effective_count:,.0f} effective rows, and the "
            "two numbers under each rate are sums of weights."
        )
    if overall.certain_count:
        certain = words.counted(overall.certain_count, "row")
        yield f"The slope and intercept leave out {certain} scored exactly 0 or 1."
    if audit.on_grid:
        bound = overall.auc and overall.auc.grid_error
        within = f" (AUC is within {words.number(bound)})" if bound else ""
        yield (
            f"The scores were too many to keep apart, so figures that rank them use a fine "
            f"grid{within}. Rates, the Brier score and log loss are exact. --exact avoids the grid."
        )
