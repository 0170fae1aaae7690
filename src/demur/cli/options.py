"""Every flag, declared once. Each has the name of the Python keyword that it is passed to."""

import inspect
from collections.abc import Callable
from copy import copy
from typing import Annotated, Any, get_args

import typer

Command = Callable[..., None]
Files = Annotated[
    list[str],
    typer.Argument(
        metavar="FILE...",
        help="CSV, TSV, Parquet, JSON Lines or Excel files, folders, globs or saved tallies. "
        "'-' is standard input.",
        show_default=False,
    ),
]


def _value(name: str, metavar: str, text: str, kind: Any = str) -> inspect.Parameter:
    flag = f"--{name.replace('_', '-')}"
    option = typer.Option(flag, metavar=metavar or None, help=text, show_default=False)
    annotation = Annotated[kind if kind is bool else kind | None, option]  # type: ignore[valid-type]
    default = False if kind is bool else None
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _switch(name: str, text: str) -> inspect.Parameter:
    return _value(name, "", text, bool)


def _repeatable(name: str, metavar: str, text: str) -> inspect.Parameter:
    return _value(name, metavar, f"{text} Repeatable.", list[str])


_OPTIONS = {
    option.name: option
    for option in (
        _value("label", "COL", "The outcome."),
        _value("positive", "VALUE", "The label that is the event, if not 1, true or yes."),
        _value("score", "COL", "The event's probability."),
        _value("logit", "COL", "The event's log-odds."),
        _value("probs", "'p_*'", "One probability column per class; * is the class."),
        _value("logits", "'logit_*'", "One logit column per class."),
        _repeatable("classes", "NAME", "Each class in turn, where the columns do not name them."),
        _value("rating", "COL", "A ranking that is no probability. Needs --threshold."),
        _value("prediction", "COL", "A hard decision, or a top label."),
        _value("confidence", "COL", "The probability of the top label in --prediction."),
        _repeatable("by", "COL", "A group. Several are also audited together."),
        _value("weight", "COL", "A sampling weight, or a population's mass."),
        _value("count", "COL", "The number of identical rows."),
        _repeatable("where", "COL=VALUE", "Keep the matching rows."),
        _switch(
            "population", "The rows are the whole distribution: exact fractions, no intervals."
        ),
        _value("threshold", "T", "The lowest score that is selected. [default: 0.5]"),
        _value("reject_cost", "C", "What abstaining costs, where an error costs 1."),
        _value("bins", "N", "The number of ECE bins. [default: 15]"),
        _repeatable(
            "tolerance",
            "[CLAIM=]GAP",
            "The largest gap under which a claim holds: 0.05, or 0 for a population.",
        ),
        _value("confidence_level", "L", "The level of intervals and verdicts. [default: 0.95]"),
        _switch("exact", "Keep every distinct score; never use the grid."),
        _switch("strict", "Refuse rows with missing values."),
        _switch("keep_case", "Keep apart the groups whose names differ only in case."),
        _value("separator", "CHAR", "The character between fields, if not the one detected."),
        _value("decimal", "point|comma", "The decimal mark, where 1,234 could be either."),
        _value("encoding", "NAME", "The text's encoding, if not UTF-8, UTF-16 or Windows-1252."),
        _value("sheet", "NAME", "The workbook's sheet."),
        _value("engine", "embedded|spark", "What reads the rows. [default: embedded]"),
        _value("master", "URL", "Where --engine spark runs. [default: local[*]]"),
        _value("id", "COL", "What identifies a row. It keys a policy's random draws."),
        _value(
            "calibrator",
            "NAME",
            "auto, none, isotonic, temperature, platt, beta or multicalibration. [default: auto]",
        ),
        _value("max_residual", "A", "The mean residual that a cell may keep. [default: 0.01]"),
        _value("min_mass", "G", "The smallest cell that is corrected. [default: 0.01]"),
        _value("buckets", "N", "The score buckets of multicalibration. [default: 10]"),
        _switch("trace", "Show each step of isotonic regression or multicalibration."),
        _value("max_error", "R", "Keep the error among answered rows within R."),
        _value("budget", "B", "Abstain on at most this share of rows."),
        _value("coverage", "Q", "Give sets that hold the true class this often."),
        _value("sets", "lac|aps|raps", "How sets are built. [default: lac]"),
        _value("per", "class|COL", "Make the coverage hold in each class, or each group."),
        _value("fair", "CLAIM", "demographic-parity, equal-opportunity or equalized-odds."),
        _value("unseen", "refuse|overall", "What a group that the fit never saw gets."),
        _value("seed", "N", "Sets the random choices. [default: 0]"),
        _switch("raw_text", "Do not guard CSV cells that a spreadsheet would run as formulas."),
        _switch("sql", "Print a binary policy as a SQL expression."),
        _value("output", "probability|decision", "What --sql prints. [default: probability]"),
        _value("policy", "PATH", "A policy to put in front: it calibrates, and names the classes."),
        _value("method", "NAME", "tracker or ocpq. [default: tracker]"),
        _value("query_rate", "E", "The share of items that are sent for a label."),
        _value("horizon", "T", "The rounds that OCPQ plans for, doubled when they are over."),
        _value(
            "thresholds", "GRID", "OCPQ's grid: even, dense, a count, or a list such as 0.5,0.9,1."
        ),
        _value("baseline_accuracy", "A", "The accuracy that the alarm compares with."),
        _value("baseline_rows", "N", "The rows that it was measured on. [default: 1000]"),
        _value("seeds", "N", "The number of runs, from --seed upwards. [default: 1]"),
        _repeatable("feature", "COL", "A feature, a column of lists, or a pattern with *."),
        _repeatable("early", "COL", "Features from an early layer, for novelty alone."),
        _value("text", "COL", "What to show a person of each row."),
        _value("validation", "SHARE|COL=VALUE", "The rows held out. [default: 0.15]"),
        _switch("published", "The paper's loss, spectral norm and schedule."),
        _value("prior", "training|balanced", "How common each class will be in use."),
        _value(
            "unfamiliar_share", "S", "The share of ordinary rows called unfamiliar. [default: 0.05]"
        ),
        _value("hidden", "N", "The width of the layer below the head, or 0. [default: 256]"),
        _value("epochs", "N", "The most epochs. [default: 200]"),
        _value("learning_rate", "R", "The first learning rate. [default: 0.002]"),
        _value("batch_size", "N", "The rows in one step. [default: 256]"),
        _value("evidence_bias", "B", "Added to the first bias of the evidence. [default: 0]"),
        _value("device", "NAME", "auto, cpu, cuda or cuda:N. [default: auto]"),
        _value("top", "N", "Write only the N rows most worth labelling, best first."),
        _value("html", "PATH", "Write a page for people."),
        _value("baseline", "COL", "The model in use, to compare the candidate with."),
        _repeatable("require", "DEMAND", "A claim or a bound; exit 1 if it fails, 3 if undecided."),
        _switch("hiring", "Add the table of selection rates and impact ratios."),
        _switch("omit_small", "Leave categories under 2% out of the hiring table's ratios."),
        _value("json", "PATH", "Write the result as JSON; '-' prints it in place of the text."),
    )
}

PROBABILITIES = ("score", "logit", "probs", "logits", "classes", "rating")
COLUMNS = (
    "label",
    "positive",
    *PROBABILITIES,
    "prediction",
    "confidence",
    "by",
    "weight",
    "count",
    "where",
)
MONITORING = (
    "policy",
    "method",
    "coverage",
    "query_rate",
    "seed",
    "horizon",
    "thresholds",
    "confidence_level",
    "baseline_accuracy",
    "baseline_rows",
)
CUTPOINTS = ("population", "threshold", "reject_cost", "bins", "exact")
READING = ("strict", "separator", "decimal", "encoding", "sheet")
ENGINE = ("engine", "master")


def takes(*names: str, **own_help: str) -> Callable[[Command], Command]:
    """Gives a command the named flags, in place of its `**options`, some with help of its own."""

    def flag(name: str) -> inspect.Parameter:
        if name not in own_help:
            return _OPTIONS[name]
        kind, shared = get_args(_OPTIONS[name].annotation)
        option = copy(shared)
        option.help = own_help[name]
        return _OPTIONS[name].replace(annotation=Annotated[kind, option])

    def with_flags(command: Command) -> Command:
        signature = inspect.signature(command)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        shared = [flag(name) for name in names]
        command.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in own + shared}
        return command

    return with_flags


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The flags that were set, so that Python's defaults are the only ones."""
    return {name: value for name, value in options.items() if value not in (None, [], ())}
