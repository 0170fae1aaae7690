"""Handing a result over: what it is called, how much of it prints, and where it is written."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Self, TypeAlias

from demur.api.source import paths_in
from demur.core.about import About
from demur.core.errors import DemurError
from demur.report.showing import Shown, print_in_full, write_figures, write_page
from demur.saved.atomic import PathLike
from demur.tables.files import existing_files
from demur.tables.writers import check_ending
from demur.words import quoted

Notes: TypeAlias = str | Iterable[str] | Mapping[str, object]

_LONGEST_NAME, _LONGEST_VALUE, _MOST_NOTES = 200, 2_000, 50
_ADDRESS = re.compile(r"([a-z][a-z0-9+.-]+)://", re.IGNORECASE)


@dataclass(frozen=True)
class Handover:
    """The keywords that every report takes. They are checked before any row is read."""

    title: str | None
    notes: Mapping[str, str]
    full: bool
    html: PathLike | None
    table: PathLike | None

    @classmethod
    def of(
        cls,
        title: str | None,
        note: Notes | None,
        *,
        full: bool,
        html: PathLike | None,
        table: PathLike | None,
    ) -> Self:
        if table == "-":
            raise DemurError("--table needs a file. For a pipe, give --json -.")
        if table is not None:
            check_ending(table)
        title = None if title is None else _text("--title", title, _LONGEST_NAME)
        return cls(title or None, _parse_notes(note), bool(full), html, table)

    @property
    def outputs(self) -> list[PathLike | None]:
        return [self.html, self.table]

    def about(self, *inputs: object) -> About | None:
        """What to keep with the result of reading these inputs, if there is anything."""
        paths = [path for each in inputs for path in paths_in(each)]
        found = About(self.title, self.notes, _short_names(paths))
        return None if found == About() else found

    def deliver(self, result: Shown) -> None:
        if self.full:
            print_in_full(result)
        write_page(result, self.html)
        write_figures(result, self.table)


def _parse_notes(note: Notes | None) -> dict[str, str]:
    if isinstance(note, Mapping):
        pairs = list(note.items())
    else:
        texts = [] if note is None else note if isinstance(note, Iterable) else [note]
        pairs = [_pair(str(text)) for text in ([note] if isinstance(note, str) else texts)]
    if len(pairs) > _MOST_NOTES:
        raise DemurError(f"--note is given {len(pairs):,} times. A report holds {_MOST_NOTES}.")
    notes: dict[str, str] = {}
    for given_key, given_value in pairs:
        key = _text("The key of a --note", given_key, _LONGEST_NAME)
        value = _text(f"--note {quoted(key)}", given_value, _LONGEST_VALUE)
        if not key:
            raise DemurError(f"--note {quoted(value)} has no key. Write it as KEY=VALUE.")
        if notes.setdefault(key, value) != value:
            raise DemurError(f"--note {quoted(key)} has two values. Join them, or rename one.")
    return notes


def _pair(text: str) -> tuple[str, object]:
    key, equals, value = text.partition("=")
    if not equals:
        raise DemurError(f"--note takes KEY=VALUE, such as 'Model=version 4', not {quoted(text)}.")
    return key, value


def _text(what: str, value: object, longest: int) -> str:
    if len(text := str(value).strip()) > longest:
        raise DemurError(f"{what} has {len(text):,} characters. Shorten it to {longest:,}.")
    return _encodable(text)


def _encodable(text: str) -> str:
    """The text, with any byte of a command line or a file's name that is no UTF-8 spelled out."""
    return text.encode(errors="backslashreplace").decode()


def _short_names(paths: Sequence[str]) -> list[str]:
    """Each file or folder, less the folders that they share: a report is read on other machines."""
    local: list[Path] = []
    others = []
    for path in paths:
        if path == "-":
            others.append("standard input")
        elif address := _ADDRESS.match(path):
            # Any other part of an address can hold a password or a token.
            last = re.fullmatch(r"[^?#]*/([\w.=-]+)/?", path[address.end() :])
            others.append(last[1] if last else f"{address[1]} address")
        else:
            local += [Path(path)] if os.path.exists(path) else existing_files(path)  # noqa: PTH110
    # Links are not followed, so that a file keeps the name that its user knows.
    parts = [Path(os.path.abspath(path)).parts for path in local]  # noqa: PTH100
    folders = zip(*(each[:-1] for each in parts), strict=False)
    shared = len(list(takewhile(lambda names: len(set(names)) == 1, folders)))
    return [*(_encodable("/".join(each[shared:])) for each in parts), *others]
