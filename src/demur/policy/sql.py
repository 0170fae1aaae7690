"""A binary policy as one SQL expression: its calibrator's and its rule's, behind input checks."""

import itertools
import math
import re
import string
import unicodedata
from collections.abc import Sequence

from demur.core import sql
from demur.core.errors import DemurError
from demur.core.groups import MISSING
from demur.policy.dialects import PORTABLE, Dialect
from demur.policy.policy import FittedPolicy, other_spellings
from demur.tables.cells import MISSING_WORDS
from demur.tables.derived import is_worked_out
from demur.words import folded

OUTPUTS = ("probability", "decision")
_MOST_CASINGS = 64
# The letters that fold to two, which no database's LOWER can be relied on to do.
_BEYOND_LOWER = {letter: letter.casefold() for letter in "ßİ"}
_AS_SQLITE = str.maketrans(_BEYOND_LOWER | {a: a.lower() for a in string.ascii_uppercase})


def to_sql(policy: FittedPolicy, output: str, dialect: Dialect = PORTABLE) -> str:
    """The expression for one of `OUTPUTS`.

    NULL stands for a missing or impossible input, an unseen group, or an abstention.
    """
    if policy.abstain_on and output == "decision":
        raise DemurError(
            "This policy reads a head's reason, which --sql does not. Use demur apply."
        )
    if is_worked_out(policy.columns.column):
        raise DemurError(
            "This policy works its score out from other columns, which --sql does not. Fit it on "
            "a column of probabilities, or use demur apply."
        )
    if policy.columns.classes is not None:
        raise DemurError(
            "--sql needs a policy that reads one score. Fit one with --score or --logit, or "
            "use demur apply."
        )

    def is_among(column: str, names: Sequence[str]) -> str:
        seen = policy.groups[column]
        forms = [form for name in names for form in (name, *other_spellings(name, seen))]
        group = f"COALESCE(NULLIF({sql.trimmed(column)}, ''), {sql.text(MISSING)})"
        if dialect.collation is not None:
            group = f"({group} COLLATE {dialect.collation})"
        if policy.keep_case:
            return f"{group} IN ({', '.join(map(sql.text, forms))})"
        for letter, spelled in _BEYOND_LOWER.items():
            group = f"REPLACE({group}, {sql.text(letter)}, {sql.text(spelled)})"
        cased = (f"LOWER({sql.text(each)})" for form in forms for each in _casings(form))
        return f"LOWER({group}) IN ({', '.join(cased)})"

    role, column = policy.columns.role, policy.columns.column
    number, is_probability = dialect.number(column), role in ("score", "confidence")
    given = number if is_probability else dialect.bounded(number)
    score = sql.sigmoid(given) if role == "logit" else given
    conditions = [f"{number} BETWEEN 0 AND 1" if is_probability else f"ABS({number}) <= 1e308"]
    top_label, checked = None, list(policy.groups) if policy.unseen == "overall" else []
    if (prediction := policy.columns.prediction) is not None:
        top_label, checked = sql.trimmed(prediction), [*checked, prediction]
        blanks = ", ".join(map(sql.text, sorted(MISSING_WORDS)))
        conditions.append(f"LOWER({top_label}) NOT IN ({blanks})")
    row = sql.Row(given, score, is_among, policy.classes, policy.unseen == "overall", top_label)
    value = probability = policy.calibrator.sql(row)
    if output == "decision":
        value = policy.rule.sql(row, score if policy.rule_reads == "model" else probability)
    if dialect.hides_absent_columns:
        doubtful = like_own_values(policy)
        conditions += [sql.is_present(name) for name in checked if name not in doubtful]
    if not row.allows_unseen_groups:
        conditions += [is_among(name, seen) for name, seen in policy.groups.items()]
    # Only a branch of its own is sure to be tested before the cast, which could raise an error.
    unreadable = "".join(f"WHEN {test} THEN NULL " for test in dialect.unreadable(column))
    return dialect.spelled(f"CASE {unreadable}WHEN {' AND '.join(conditions)} THEN {value} END")


def like_own_values(policy: FittedPolicy) -> list[str]:
    """The columns whose names could be their values, so that SQLite hides their absence."""
    spell = str if policy.keep_case else folded
    names = [name for name, seen in policy.groups.items() if spell(name) in map(spell, seen)]
    is_numeral = re.fullmatch(r"[+-]?[0-9.]+", policy.columns.column)
    return [policy.columns.column, *names] if is_numeral else names


def _casings(name: str) -> list[str]:
    """The spellings that `apply` takes for this name, since SQLite's LOWER knows only ASCII.

    Each letter comes in either case; in a name with too many letters outside ASCII for that, each
    word does, or else the whole. Accents come both composed and apart.
    """
    found = {name, folded(name)}
    for parts in (name, re.split(r"(\W+)", name), [name]):
        choices = [_cases(part) for part in parts]
        if math.prod(map(len, choices)) <= _MOST_CASINGS:
            found.update(map("".join, itertools.product(*choices)))
    found |= {unicodedata.normalize(form, each) for each in found for form in ("NFC", "NFD")}
    same = {each.translate(_AS_SQLITE) for each in found if folded(each) == folded(name)}
    return sorted(same)


def _cases(part: str) -> set[str]:
    changes = (str, str.lower, str.casefold, str.upper, str.title, str.capitalize, str.swapcase)
    return {change(part).translate(_AS_SQLITE) for change in changes}
