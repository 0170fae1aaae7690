"""A binary policy as one SQL expression: its calibrator's and its rule's, behind input checks."""

from collections.abc import Sequence

from demur.core import sql
from demur.core.errors import DemurError
from demur.core.groups import MISSING
from demur.policy.policy import FittedPolicy, other_spellings

OUTPUTS = ("probability", "decision")


def to_sql(policy: FittedPolicy, output: str) -> str:
    """The expression for one of `OUTPUTS`.

    NULL stands for a missing or impossible input, an unseen group, or an abstention.
    """
    if policy.columns.classes is not None:
        raise DemurError(
            "--sql needs a policy that reads one score. Fit one with --score or --logit, or "
            "use demur apply."
        )

    def folded(text: str) -> str:
        return text if policy.keep_case else f"LOWER({text})"

    def is_among(column: str, names: Sequence[str]) -> str:
        seen = policy.groups[column]
        forms = [form for name in names for form in (name, *other_spellings(name, seen))]
        trimmed = f"TRIM(CAST({sql.identifier(column)} AS VARCHAR))"
        group = folded(f"COALESCE(NULLIF({trimmed}, ''), {sql.text(MISSING)})")
        return f"{group} IN ({', '.join(folded(sql.text(form)) for form in forms)})"

    role = policy.columns.role
    given = f"CAST({sql.identifier(policy.columns.column)} AS DOUBLE PRECISION)"
    score = sql.sigmoid(given) if role == "logit" else given
    row = sql.Row(given, score, is_among, policy.classes, policy.unseen == "overall")
    probability = policy.calibrator.sql(row)
    value = probability if output == "probability" else policy.rule.sql(row, probability)
    conditions = [f"{given} BETWEEN 0 AND 1" if role == "score" else f"ABS({given}) <= 1e308"]
    if not row.allows_unseen_groups:
        conditions += [is_among(column, seen) for column, seen in policy.groups.items()]
    return f"CASE WHEN {' AND '.join(conditions)} THEN {value} END"
