"""Every flag, declared once with the commands that take it, in the order of their help.

A flag has the name of the Python keyword that it is passed to.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any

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

RawFiles = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="FILE...", help="Tables of rows, or a folder of images.", show_default=False
    ),
]


@dataclass(frozen=True)
class Flag:
    """One flag. Its `usage` is "--switch", "--yes/--no", "--flag VALUE" or "--flag VALUE...".

    The last is repeatable.
    """

    usage: str
    commands: str
    help: str

    def parameter(self, own_help: Mapping[str, str]) -> inspect.Parameter:
        """The flag as Typer reads it from a signature."""
        flag, _, metavar = self.usage.removesuffix("...").partition(" ")
        name = flag.removeprefix("--").partition("/")[0].replace("-", "_")
        kind: Any = str | None if metavar else bool
        text = own_help.get(name, self.help)
        if self.usage.endswith("..."):
            kind, text = list[str] | None, f"{text} Repeatable."
        if "/" in flag:
            kind = bool | None
        option = typer.Option(flag, metavar=metavar or None, help=text, show_default=False)
        default, annotation = False if kind is bool else None, Annotated[kind, option]
        return inspect.Parameter(
            name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
        )


_ON_SPARK = "audit tally fit apply"
_SCORING = f"{_ON_SPARK} replay sample"
_READING = f"{_SCORING} train explain"
_REPORTING = "audit fit replay"

_FLAGS = (
    Flag("--label COL", "audit tally fit replay train", "The outcome."),
    Flag(
        "--positive VALUE",
        "audit tally fit replay sample",
        "The label that is the event, if not 1, true or yes.",
    ),
    Flag("--score COL", _SCORING, "The event's probability."),
    Flag("--logit COL", _SCORING, "The event's log-odds."),
    Flag("--probs 'p_*'...", _SCORING, "Each class's probability: a pattern, or a column."),
    Flag("--logits 'logit_*'...", _SCORING, "Each class's logit: a pattern, or a column."),
    Flag("--logprobs COL", _SCORING, "Log-probabilities of some classes, from a language model."),
    Flag(
        "--classes NAME...",
        f"{_SCORING} serve",
        "Each class in turn, where the columns do not name them.",
    ),
    Flag(
        "--rating COL",
        f"{_ON_SPARK} sample",
        "A ranking that is no probability. Needs --threshold.",
    ),
    Flag("--prediction COL", f"{_ON_SPARK} sample", "A hard decision, or a top label."),
    Flag(
        "--confidence COL",
        f"{_ON_SPARK} sample",
        "The probability of the top label in --prediction.",
    ),
    Flag("--selected COL", "audit tally", "How many of each row's --count were selected."),
    Flag("--by COL...", f"{_SCORING} serve", "A group. Several are also audited together."),
    Flag("--segment COL...", "audit tally", "Figures for each value, with no parity claims."),
    Flag(
        "--bands COL=25,45,65...",
        "audit tally sample",
        "Cut a numeric group at these edges; each band includes its lower one.",
    ),
    Flag("--time COL", "audit tally", "A date, for figures by period."),
    Flag("--period UNIT", "audit tally", "day, week, month, quarter or year. [default: month]"),
    Flag(
        "--date-format FORMAT",
        "audit tally sample",
        "How dates are written, such as DD/MM/YYYY; or excel or unix for numbers.",
    ),
    Flag(
        "--feature COL...",
        "audit fit train explain",
        "A feature, a column of lists, or a pattern with *.",
    ),
    Flag("--early COL...", "train explain", "Features from an early layer, for novelty alone."),
    Flag("--text COL", "train explain", "The text to encode; beside --feature, what to show."),
    Flag("--image COL|FOLDER", "train explain", "The images to encode: bytes, paths or a folder."),
    Flag(
        "--encoder NAME|FOLDER", "train explain serve", "A model on Hugging Face, or a copy of one."
    ),
    Flag(
        "--baseline COL",
        "audit",
        "The model in use, given as the candidate is; for classes, a pattern.",
    ),
    Flag("--weight COL", "audit tally fit", "A sampling weight, or a population's mass."),
    Flag("--count COL", "audit tally fit", "The number of identical rows."),
    Flag("--cluster COL", "audit tally fit", "Rows that share this value are not independent."),
    Flag(
        "--chance COL|uniform", "audit tally fit", "The chance that the row was picked for a label."
    ),
    Flag("--proxy COL", "audit tally", "A cheap label or probability for every row."),
    Flag(
        "--labels FILE",
        "audit tally fit",
        "A second file with the --label and any --chance, joined by --id.",
    ),
    Flag(
        "--id COL",
        "audit tally sample fit apply",
        "What identifies a row. It keys a policy's random draws.",
    ),
    Flag("--where COL=VALUE...", _READING, "Keep the matching rows. Also !=, <, <=, > and >=."),
    Flag(
        "--population",
        "audit tally fit",
        "The rows are the whole distribution: exact fractions, no intervals.",
    ),
    Flag(
        "--calibrator NAME",
        "fit",
        "auto, none, isotonic, temperature, platt, beta or multicalibration. [default: auto]",
    ),
    Flag("--max-residual A", "fit", "The mean residual that a cell may keep. [default: 0.01]"),
    Flag("--min-mass G", "fit", "The smallest cell that is corrected. [default: 0.01]"),
    Flag("--buckets N", "fit", "The score buckets of multicalibration. [default: 10]"),
    Flag("--trace", "fit", "Show each step of isotonic regression or multicalibration."),
    Flag("--threshold T", "audit tally fit", "The lowest score that is selected. [default: 0.5]"),
    Flag(
        "--adverse/--no-adverse",
        "audit",
        "Being selected is bad news (a decline, a flag), or good. Impact ratios are of the good.",
    ),
    Flag(
        "--reversed",
        "audit",
        "A lower --rating means a likelier event; rows at or below the threshold are selected.",
    ),
    Flag(
        "--reference COL=VALUE...",
        "audit",
        "The group for impact ratios, or the period for changes.",
    ),
    Flag("--unknown VALUE...", "audit", "A name that means 'not known': shown, but not compared."),
    Flag("--reject-cost C", "audit tally fit", "What abstaining costs, where an error costs 1."),
    Flag("--cost-fp A", "audit fit", "What a false positive costs."),
    Flag("--cost-fn B", "audit fit", "What a false negative costs, in the same units."),
    Flag("--min-recall R", "fit replay serve", "Catch at least this share of the positives."),
    Flag("--min-precision P", "fit", "Keep this share of the selected rows positive."),
    Flag("--base-rate R", "fit", "The share of positives in use, if the rows were resampled."),
    Flag("--max-error R", "fit replay serve", "Keep the error among answered rows within R."),
    Flag("--abstain-on REASON...", "fit", "Hand over what a head calls unfamiliar, or contested."),
    Flag(
        "--reason COL", "fit apply replay", "Each row's reason from a head. [default: demur_reason]"
    ),
    Flag("--budget B", "fit", "Abstain on at most this share of rows."),
    Flag(
        "--policy PATH",
        "replay serve",
        "A policy to put in front: it calibrates, names the classes and gives the promise.",
    ),
    Flag("--head PATH", "serve", "A head to put in front, so that an item is a text or an image."),
    Flag("--method NAME", "replay serve", "tracker or ocpq. [default: tracker]"),
    Flag("--coverage Q", "fit replay serve", "Give sets that hold the true class this often."),
    Flag("--sets lac|aps|raps", "fit", "How sets are built. [default: lac]"),
    Flag(
        "--per class|COL...",
        "fit replay serve",
        "Make the goal hold in each group; for sets, also each class.",
    ),
    Flag("--fair CLAIM", "fit", "demographic-parity, equal-opportunity or equalized-odds."),
    Flag(
        "--frozen/--no-frozen",
        "replay serve",
        "Apply the policy's rule as fitted, and only measure it.",
    ),
    Flag("--roll-over", "serve", "Take another policy or goal as the monitor's next version."),
    Flag(
        "--queries uniform|targeted",
        "replay serve",
        "Which items are sent for a label. [default: targeted if a class is watched]",
    ),
    Flag("--query-rate E", "replay serve", "The share of items that are sent for a label."),
    Flag(
        "--horizon T", "replay serve", "The rounds that OCPQ plans for, doubled when they are over."
    ),
    Flag(
        "--thresholds GRID",
        "replay serve",
        "OCPQ's grid: even, dense, a count, or a list such as 0.5,0.9,1.",
    ),
    Flag("--baseline-accuracy A", "replay serve", "The accuracy that the alarm compares with."),
    Flag("--baseline-rows N", "replay serve", "The rows that it was measured on. [default: 1000]"),
    Flag("--bins N", "audit tally", "The number of ECE bins. [default: 15]"),
    Flag("--exact", "audit tally", "Keep every distinct score; never use the grid."),
    Flag(
        "--tolerance [CLAIM=]GAP...",
        "audit",
        "The largest gap under which a claim holds: 0.05, or 0 for a population.",
    ),
    Flag(
        "--confidence-level L",
        "audit fit replay serve",
        "The level of intervals and verdicts. [default: 0.95]",
    ),
    Flag("--require DEMAND...", "audit", "A claim or a bound; exit 1 if it fails, 3 if undecided."),
    Flag("--hiring", "audit", "Add the table of selection rates and impact ratios."),
    Flag("--omit-small", "audit", "Leave categories under 2% out of the hiring table's ratios."),
    Flag("--unseen refuse|overall", "fit apply", "What a group that the fit never saw gets."),
    Flag("--validation SHARE|COL=VALUE", "train", "The rows held out. [default: 0.15]"),
    Flag("--published", "train", "The paper's loss, spectral norm and schedule."),
    Flag("--recipe summary|authors", "train", "Whose account --published follows."),
    Flag("--no-examples", "train", "Keep the training rows out of the head's file."),
    Flag("--prior training|balanced", "train", "How common each class will be in use."),
    Flag(
        "--unfamiliar-share S",
        "train",
        "The share of ordinary rows called unfamiliar. [default: 0.05]",
    ),
    Flag("--hidden N", "train", "The width of the layer below the head, or 0. [default: 256]"),
    Flag("--epochs N", "train", "The most epochs. [default: 200]"),
    Flag("--learning-rate R", "train", "The first learning rate. [default: 0.002]"),
    Flag("--batch-size N", "train", "The rows in one step. [default: 256]"),
    Flag("--evidence-bias B", "train", "Added to the first bias of the evidence. [default: 0]"),
    Flag("--top N", "explain", "Write only the N rows whose labels would teach most."),
    Flag(
        "--seed N", "sample fit apply replay serve train", "Sets the random choices. [default: 0]"
    ),
    Flag("--seeds N", "replay", "The number of runs, from --seed upwards. [default: 1]"),
    Flag("--device NAME", "train explain", "auto, cpu, cuda or cuda:N. [default: auto]"),
    Flag(
        "--raw-text",
        "sample apply explain export",
        "Do not guard CSV cells that a spreadsheet would run as formulas.",
    ),
    Flag("--keep-case", "audit fit", "Keep apart the groups whose names differ only in case."),
    Flag("--strict", f"{_SCORING} train", "Refuse rows with missing values."),
    Flag("--separator CHAR", _READING, "The character between fields, if not the one detected."),
    Flag("--decimal point|comma", _READING, "The decimal mark, where 1,234 could be either."),
    Flag("--encoding NAME", _READING, "The text's encoding, if not UTF-8, UTF-16 or Windows-1252."),
    Flag("--sheet NAME", _READING, "The workbook's sheet."),
    Flag("--no-header", _READING, "The first line is a row. The columns are named 1, 2, ..."),
    Flag("--engine embedded|spark", _ON_SPARK, "What reads the rows. [default: embedded]"),
    Flag("--master URL", _ON_SPARK, "Where --engine spark runs. [default: local[*]]"),
    Flag("--sql", "show", "Print a binary policy as a SQL expression."),
    Flag(
        "--dialect NAME",
        "show",
        "For --sql: sqlite, duckdb, postgresql, spark, bigquery, snowflake or sqlserver.",
    ),
    Flag("--output probability|decision", "show", "What --sql prints. [default: probability]"),
    Flag("--title TEXT", _REPORTING, "What the report is called."),
    Flag("--note KEY=VALUE...", _REPORTING, "A fact to show beside it, such as 'Model=version 4'."),
    Flag("--full", f"{_REPORTING} show demo", "Print the whole report, not its summary."),
    Flag(
        "--json PATH",
        f"{_READING} show demo",
        "Write the result as JSON; '-' prints it in place of the text.",
    ),
    Flag("--table PATH", _REPORTING, "Write every figure as a table: .csv, .parquet or .xlsx."),
    Flag("--html PATH", "audit fit replay explain demo", "Write a page for people."),
)


def takes(**own_help: str) -> Callable[[Command], Command]:
    """Gives a command its flags, in place of its `**options`, some with help of its own."""

    def decorated(command: Command) -> Command:
        signature = inspect.signature(command)
        taken = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        flags = [flag for flag in _FLAGS if command.__name__ in flag.commands.split()]
        taken += [flag.parameter(own_help) for flag in flags]
        command.__signature__ = signature.replace(parameters=taken)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in taken}
        return command

    return decorated


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The flags that were set, so that Python's defaults are the only ones."""
    found = {name: value for name, value in options.items() if value not in (None, [], ())}
    # Given once, these name a pattern or a column of lists, as a string does in Python.
    once = {name: found[name][0] for name in ("probs", "logits") if len(found.get(name, ())) == 1}
    return found | once


def out_flag(text: str) -> Any:
    """`--out`, which each command declares itself, as required or not."""
    return typer.Option("--out", metavar="PATH", help=text)
