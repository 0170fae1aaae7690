"""Which rows were picked for labelling, and what to do with them."""

from collections.abc import Iterator

from demur.report.blocks import Block, Entries, Entry, Text, TextTable
from demur.report.sections import Outline
from demur.report.wording import rows_sentence
from demur.tables.columns import Columns
from demur.tables.picks import CHANCE, ROW
from demur.tables.sampled import Sampled
from demur.words import counted, percent

# The sample, the paths that it was read from, and the file that it went to.
_Result = tuple[Sampled, list[str], str | None]
outline = Outline[_Result](lambda _: ("Rows to label", ""))


@outline.section(0)
def summary(result: _Result) -> Iterator[Block]:
    sample, _, out = result
    into = "" if out is None else f", into {out}"
    yield Text(
        f"Picked {len(sample.chances):,} of {counted(sample.rows.used, 'row')}{into}.", "lead"
    )
    if sample.rows.left_out:
        yield Text(rows_sentence(sample.rows))
    least, most = (percent(float(end)) for end in (sample.chances.min(), sample.chances.max()))
    span = least if least == most else f"from {least} to {most}"
    reason = ", and is higher where the model is unsure" if sample.is_targeted else ""
    yield Text(f"{CHANCE} is each row's chance of being picked. It is {span}{reason}.")
    if sample.groups:
        rows = [[name, f"{n:,}", f"{size:,}"] for name, (n, size) in sample.groups.items()]
        sizes = [n for n, _ in sample.groups.values()]
        yield TextTable([" & ".join(sample.columns.by), "Rows", "Picked"], rows, sizes=sizes)


@outline.section(10, "Next")
def steps(result: _Result) -> Iterator[Block]:
    sample, files, out = result
    label = Entry(
        "Label every row",
        "Add a column of true labels, such as 'human', and leave the other columns as they are. "
        "Work from the top down: you may stop early, but skipping a hard row would hide errors.",
    )
    text = "The labels then stand for all the rows. If each has a cheap label, add it as --proxy."
    if sample.columns.key == ROW:
        text += " With no id, labels are joined by position, so keep the rows in their order."
    command = []
    if files and out is not None:
        labels = ["--labels", out, "--label", "human", "--chance", CHANCE]
        command = ["demur", "audit", *files, *_flags(sample.columns), *labels]
    else:
        text += " Give demur.audit the same rows and keywords, with labels=table, label='human'."
    yield Entries([label, Entry("Audit", text, command=command)])


def _flags(columns: Columns) -> list[str]:
    """The words that make an audit read the same rows."""
    pairs = [
        *columns.roles.items(),
        ("threshold", "T" if "rating" in columns.roles else None),
        ("positive", columns.positive),
        *(("classes", name) for name in columns.classes or ()),
        *(("by", name) for name in columns.by),
        *(("bands", str(each)) for each in columns.bands),
        *(("where", str(each)) for each in columns.where),
        ("date-format", columns.date_order),
        ("id", None if columns.key == ROW else columns.key),
    ]
    return [word for flag, value in pairs if value is not None for word in (f"--{flag}", value)]
