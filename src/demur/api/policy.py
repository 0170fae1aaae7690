"""A policy as users hold it: it prints, saves and applies itself."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self, get_args, overload

from demur.api.source import open_source, warn_of
from demur.core.errors import DemurError
from demur.core.reasons import REASON
from demur.options import LARGEST_SEED, choice, whole_number
from demur.policy import policy as plain
from demur.policy.apply import Application
from demur.policy.decisions import Decisions, Written, collect, of_few_scores, write
from demur.report.showing import Shown
from demur.saved.atomic import PathLike, strict_json, write_text
from demur.tables.columns import Columns
from demur.tables.formats.frames import column_names
from demur.tables.request import ColumnKeywords, Request, read_options
from demur.tables.roles import CLASS_ROLES, OUTPUT_ROLES, ROLES
from demur.tables.spark.engine import Engine
from demur.words import counted, listed, quoted


class Policy(plain.FittedPolicy, Shown):
    """A `calibrator` and a decision `rule`, with their `guarantee` and the `report` of their fit.

    The fields of the calibrator and the rule are those in the policy's file. `trace` has the
    steps of the fit, if it was asked to keep them.
    """

    # A pickle names the class by this path, which never moves.
    __module__ = "demur"
    _subject = "policy"

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """`demur.load` for a policy alone, so that a type checker knows what comes back."""
        from demur.policy.file import read_policy

        return cls(**vars(read_policy(path)))

    @overload
    def apply(self, data: Any = None, *, out: None = None, **keywords: Any) -> Decisions: ...
    @overload
    def apply(self, data: Any = None, *, out: PathLike, **keywords: Any) -> Written: ...
    def apply(  # type: ignore[misc]
        self,
        data: Any = None,
        *,
        score: Any = None,
        logit: Any = None,
        probs: Any = None,
        logits: Any = None,
        logprobs: Any = None,
        classes: Iterable[object] | None = None,
        rating: Any = None,
        prediction: Any = None,
        confidence: Any = None,
        by: Any = None,
        feature: Any = None,
        id: Any = None,
        reason: Any = None,
        where: Any = None,
        seed: int | None = None,
        unseen: str | None = None,
        strict: bool = False,
        separator: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        sheet: str | None = None,
        no_header: bool = False,
        engine: str | None = None,
        master: str | None = None,
        progress: bool = False,
        raw_text: bool = False,
        out: PathLike | None = None,
    ) -> Decisions | Written:
        """Calibrated probabilities and decisions for new rows.

        The policy remembers its columns; a keyword names another, or gives an array. With `out`,
        the rows stream to that file beside their results, and a summary is returned. A Spark
        DataFrame gives another, with the results as further columns.

        Args:
            reason: Each row's reason from a head, for a policy fitted with `abstain_on`.
            seed: Makes a randomised rule's draws repeat. Use it for one call only: two calls
                with one seed and no `id` give their first rows the same draw.
            unseen: "overall" gives a group that the fit never saw the overall rule, with no
                guarantee.
            raw_text: In CSV, do not guard text that a spreadsheet would run as a formula.
        """
        passed = {
            n: value for n, value in locals().items() if value is not None and value is not False
        }
        # One request of a service should not pay for all that a table may need.
        role = self.columns.role
        if passed.keys() == {"self", role} and (few := of_few_scores(self, passed[role])):
            return few
        roles = {name: value for name, value in locals().items() if name in ROLES}
        has_data = data is not None
        given = ColumnKeywords(roles, where, by, classes, feature=feature, has_data=has_data)
        reading = read_options(separator, decimal, encoding, sheet, no_header)
        request = Request(columns_for(self, given), reading, strict=strict)
        runner = Engine.chosen(data, engine, master)
        policy = self
        if unseen is not None:
            policy = replace(self, unseen=choice("--unseen", unseen, get_args(plain.Unseen)))
        if seed is not None:
            seed = whole_number("--seed", seed, least=0, most=LARGEST_SEED)
        with open_source(data, runner, rows_out=out, progress=progress) as source:
            if source.on_spark:
                from demur.policy.on_spark import apply_on_spark, check_destination

                check_destination(data, out, from_local_files=bool(source.files))
            reader, from_files = source.reader(request), bool(source.files or source.addresses)
            application = Application(policy, reader, seed, from_files=from_files)
            if source.on_spark:
                result, notes = apply_on_spark(application, out, raw_text=raw_text)
            elif out is None:
                result, notes = collect(application), []
            else:
                result, notes = write(application, out, raw_text=raw_text)
        for noun, count in reader.rows.missing.items():
            notes.append(f"{counted(count, 'row')} with a missing {noun} got empty results.")
        if count := application.counts["kept_input"]:
            notes.append(f"{counted(count, 'row')} got 0 for every class, and kept their input.")
        warn_of([*reader.notes, *notes])
        return result

    def save(self, path: PathLike) -> None:
        """Writes the one JSON file that `demur.load` and `demur apply` need."""
        from demur.policy.file import to_document

        write_text(path, strict_json(to_document(self)))

    def to_dict(self) -> dict[str, Any]:
        """The file's content, with the `trace` if the fit was asked for one."""
        from demur.policy.file import to_document

        return to_document(self) | ({} if self.trace is None else {"trace": self.trace})

    def to_sql(self, output: str = "probability", *, dialect: str | None = None) -> str:
        """A SQL expression for a binary policy's "probability" or "decision".

        Args:
            dialect: "sqlite", "duckdb", "postgresql", "spark", "bigquery", "snowflake" or
                "sqlserver". Without one, it is written in what the first three share.
        """
        from demur.policy.dialects import ALIASES, DIALECTS, PORTABLE
        from demur.policy.sql import OUTPUTS, like_own_values, to_sql

        chosen = PORTABLE
        if dialect is not None:
            name = ALIASES.get(str(dialect).strip().lower().replace("_", "-"), dialect)
            chosen = DIALECTS[choice("--dialect", name, list(DIALECTS))]
        warn_of(
            f"The name of the column {quoted(name)} could be one of its values, and SQLite reads "
            "it as that if the table has no such column. Check that it has."
            for name in (like_own_values(self) if chosen.hides_absent_columns else ())
        )
        return to_sql(self, choice("--output", output, OUTPUTS), chosen)


def columns_for(
    policy: plain.FittedPolicy, given: ColumnKeywords, *, keeps_by: bool = False
) -> Columns:
    """The columns that the policy needs: its own, wherever the call names no other."""
    inputs, roles = policy.columns, dict(given.roles)
    role = next((name for name in OUTPUT_ROLES if roles.get(name) is not None), inputs.role)
    has_classes = inputs.classes is not None
    has_top_label = inputs.prediction is not None
    if role == "logprobs":
        if has_classes or inputs.role == "rating":
            raise DemurError(f"This policy reads --{inputs.role}, so it cannot take --logprobs.")
        positive = None if has_top_label else policy.classes[1]
        return _with_groups(policy, replace(given, positive=positive), keeps_by=keeps_by)
    if has_top_label != (role in ("prediction", "confidence")) or (
        roles.get("confidence") is not None and not has_top_label
    ):
        other = role if role != inputs.role else "confidence"
        raise DemurError(f"This policy was fitted on --{inputs.role}, so it cannot take --{other}.")
    if has_top_label:
        role = "confidence"
        if roles.get("prediction") is None:
            if not given.has_data:
                raise DemurError(
                    "This policy passes on each row's top label. Pass prediction= too."
                )
            roles["prediction"] = inputs.prediction
    if (role in CLASS_ROLES, role == "rating") != (has_classes, inputs.role == "rating"):
        raise DemurError(f"This policy was fitted on --{inputs.role}, so it cannot take --{role}.")
    if roles.get(role) is None:
        roles[role] = inputs.column
    own = roles[role]
    is_listed = (
        given.has_data and isinstance(own, list | tuple) and all(isinstance(n, str) for n in own)
    )
    if given.classes is None and inputs.classes and column_names(own) is None and not is_listed:
        given = replace(given, classes=inputs.classes)
    given = replace(given, roles=roles, positive=inputs.positive)
    return _with_groups(policy, given, keeps_by=keeps_by)


def _with_groups(policy: plain.FittedPolicy, given: ColumnKeywords, *, keeps_by: bool) -> Columns:
    """The columns, with those that the policy reads beside the model's output."""
    inputs, roles = policy.columns, dict(given.roles)
    if not policy.abstain_on:
        roles["reason"] = None
    elif roles.get("reason") is None:
        if not given.has_data:
            raise DemurError("This policy reads each row's reason from a head. Pass reason= too.")
        roles["reason"] = REASON
    if not policy.rule.is_randomised:
        roles["id"] = None
    elif roles.get("id") is None and inputs.id is not None:
        if not given.has_data:
            raise DemurError("This policy keys its random draws on an id. Pass id= too.")
        roles["id"] = inputs.id
    if not policy.groups:
        given = given if keeps_by else replace(given, by=None)
    elif given.by is None:
        if not given.has_data:
            raise DemurError(f"This policy needs each row's {listed(policy.groups)}. Pass by= too.")
        given = replace(given, by=list(policy.groups))
    if given.feature is None and given.has_data:
        given = replace(given, feature=list(policy.calibrator.features) or None)
    columns = replace(given, roles=roles).columns(wanted=())
    return replace(columns, outcomes=policy.classes if policy.is_binary else ())
