"""Notes on flags that do nothing: one that a later one replaces, or that has nothing to act on."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer
from typer.core import TyperCommand, TyperOption

from demur.cli.output import tell
from demur.words import listed, quoted

if TYPE_CHECKING:
    from demur.metrics.results import Results
    from demur.policy.policy import FittedPolicy

_NOTES = "demur.notes"
# A master's URL can carry a token too.
_SECRET = ("token", "master")
_NO_DRAWS = "this policy draws nothing at random"
_NO_GROUPS = "this policy treats all groups alike"
_NO_BY = "no --by names a group"
_NO_INTERVALS = "a population has no intervals"


class NotingCommand(TyperCommand):
    """A command that keeps the last value of a repeated flag, and says which ones it dropped."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        given = list(args)
        rest = super().parse_args(ctx, args)
        note(ctx, self._repeats(ctx, given))
        return rest

    def _repeats(self, ctx: Any, args: list[str]) -> Iterator[str]:
        """Parses the line again, with every value of each flag kept."""
        parser = self.make_parser(ctx)
        single = [p for p in self.params if isinstance(p, TyperOption) and not p.multiple]
        for option in single:
            if not option.is_flag:
                parser.add_option(option, option.opts, option.name, "append")
                continue
            for flag in (*option.opts, *option.secondary_opts):
                parser.add_option(option, [flag], option.name, "append_const", const=flag)
        found = parser.parse_args(args)[0]
        for option in single:
            *earlier, last = found.get(option.name or "") or [None]
            if dropped := [value for value in dict.fromkeys(earlier) if value != last]:
                yield _repeat_note(option, dropped, last)


def _repeat_note(option: TyperOption, dropped: list[str], last: object) -> str:
    if option.is_flag:
        return f"{dropped[0]} and {last} were both given. Kept the last, {last}."
    opening = f"{option.opts[0]} takes one value, and was given several. Kept the last"
    if option.name in _SECRET:
        return f"{opening}."
    return f"{opening}, {quoted(last)}, and dropped {listed(dropped)}."


def note(context: typer.Context, notes: Iterator[str]) -> tuple[str, ...]:
    """Prints these notes, and gives all of this command line's, for a result to keep."""
    kept: list[str] = context.meta.setdefault(_NOTES, [])
    for text in notes:
        tell("note", text)
        kept.append(text)
    return tuple(kept)


def unused_by_reader(options: Mapping[str, Any]) -> Iterator[str]:
    if not options["labels"]:
        yield from _unused(options, "there are no --labels to join", "id")


def unused_by_audit(options: Mapping[str, Any], result: "Results") -> Iterator[str]:
    yield from unused_by_reader(options)
    if not (result.settings.period or options["where"]):
        yield from _unused(options, "no --time names a date", "date_format")
    settings = result.settings
    if not (result.groups or options["segment"]):
        yield from _unused(options, _NO_BY, "keep_case")
    if not result.groups:
        yield from _unused(options, _NO_BY, "unknown")
    if settings.confidence_level is None:
        yield from _unused(options, _NO_INTERVALS, "confidence_level")
    if not (settings.labelled and settings.kind.has_probabilities):
        yield from _unused(options, "the ECE needs labels and probabilities", "bins")
        if not result.groups:
            yield from _unused(options, "there is no claim to judge", "tolerance")
    if not settings.kind.is_binary:
        yield from _unused(options, "impact ratios need one class as the event", "reference")
    if not settings.labelled and {"score", "logit", "rating"} & set(result.columns):
        yield from _unused(options, "it names a label, and there are none", "positive")


def unused_by_fit(options: Mapping[str, Any], policy: "FittedPolicy") -> Iterator[str]:
    if not policy.rule.is_randomised:
        yield from _unused(options, _NO_DRAWS, *(() if options["labels"] else ["id"]))
    if not policy.groups:
        yield from _unused(options, _NO_GROUPS, "unseen")
    if not (policy.groups or options["by"]):
        yield from _unused(options, _NO_BY, "keep_case")
    if options["population"]:
        yield from _unused(options, _NO_INTERVALS, "confidence_level")


def unused_by_apply(options: Mapping[str, Any], policy: "FittedPolicy") -> Iterator[str]:
    if not policy.rule.is_randomised:
        yield from _unused(options, _NO_DRAWS, "id", "seed")
    if not policy.groups:
        yield from _unused(options, _NO_GROUPS, "by", "unseen")


def unused_by_writer(options: Mapping[str, Any], out: str | None) -> Iterator[str]:
    if out is None or {".parquet", ".jsonl", ".xlsx"} & set(Path(out.lower()).suffixes[-2:]):
        yield from _unused(options, "no CSV is written", "raw_text")


def unused_by_replay(options: Mapping[str, Any]) -> Iterator[str]:
    if str(options["method"]).strip().lower() == "aci":
        yield from _unused(options, "--method aci sees every label", "query_rate")


def _unused(options: Mapping[str, Any], reason: str, *names: str) -> Iterator[str]:
    for name in names:
        if options[name]:
            yield f"--{name.replace('_', '-')} had no effect, as {reason}."
