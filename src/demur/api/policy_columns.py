"""The columns to read for a fitted policy: its own, wherever a call names no other."""

from dataclasses import replace

from demur.core.errors import DemurError
from demur.policy.policy import FittedPolicy
from demur.tables.columns import Columns
from demur.tables.formats.frames import column_names
from demur.tables.request import ColumnKeywords
from demur.tables.roles import CLASS_ROLES, OUTPUT_ROLES
from demur.words import listed


def columns_for(policy: FittedPolicy, given: ColumnKeywords) -> Columns:
    """The columns that the policy needs. An id or a group that it has no use for is dropped."""
    inputs, roles = policy.columns, dict(given.roles)
    role = next((name for name in OUTPUT_ROLES if roles.get(name) is not None), inputs.role)
    has_classes = inputs.classes is not None
    if (role in CLASS_ROLES, role == "rating") != (has_classes, inputs.role == "rating"):
        raise DemurError(f"This policy was fitted on --{inputs.role}, so it cannot take --{role}.")
    if roles.get(role) is None:
        roles[role] = inputs.column
    if given.classes is None and inputs.classes and column_names(roles[role]) is None:
        given = replace(given, classes=inputs.classes)
    if not policy.rule.is_randomised:
        roles["id"] = None
    elif roles.get("id") is None and inputs.id is not None:
        if not given.has_data:
            raise DemurError("This policy keys its random draws on an id. Pass id= too.")
        roles["id"] = inputs.id
    if not policy.groups:
        given = replace(given, by=None)
    elif given.by is None:
        if not given.has_data:
            raise DemurError(f"This policy needs each row's {listed(policy.groups)}. Pass by= too.")
        given = replace(given, by=list(policy.groups))
    if given.feature is None and given.has_data:
        given = replace(given, feature=list(policy.calibrator.features) or None)
    return replace(given, roles=roles, positive=inputs.positive).columns(wanted=())
