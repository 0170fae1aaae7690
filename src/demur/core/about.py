"""What a result is of, in its user's words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from demur.core.records import Record


@dataclass(frozen=True)
class About(Record):
    """The `--title`, each `--note` by its key, and the names of the files that were read.

    None of it changes a figure. A file is named without the folders that all of them share.
    """

    title: str | None = None
    notes: Mapping[str, str] = field(default_factory=dict)
    files: Sequence[str] = field(default_factory=list)
