"""A binary policy as one SQL expression, with CASE, EXP and LN as its only needs."""

import itertools
import math
from collections.abc import Sequence

from demur.calibrate.base import Calibrator, Floor, Identity
from demur.calibrate.isotonic import Isotonic
from demur.calibrate.logistic import Beta, Platt
from demur.calibrate.multicalibration import Multicalibration, Step
from demur.calibrate.temperature import Temperature
from demur.core import limits
from demur.core.errors import DemurError
from demur.core.groups import MISSING
from demur.decide.abstain import ERROR_DECIMALS, Abstain
from demur.decide.fair import FairThresholds
from demur.decide.rule import AnswerAll
from demur.policy.policy import FittedPolicy, other_spellings
from demur.words import printable, quoted

OUTPUTS = ("probability", "decision")

# Inputs from `start` on have `shift` added, or if `is_level` all become `shift`.
_Piece = tuple[float, float, bool]


def to_sql(policy: FittedPolicy, output: str) -> str:
    """NULL stands for a missing or impossible input, an unseen group, or an abstention."""
    if policy.calibrator.features:
        raise DemurError("--sql cannot express subgroups found with --feature. Use demur apply.")
    if policy.columns.classes is not None:
        raise DemurError(
            "--sql needs a policy that reads one score. Fit one with --score or --logit, or "
            "use demur apply."
        )
    column = f"CAST({_identifier(policy.columns.column)} AS DOUBLE PRECISION)"
    if isinstance(policy.calibrator, Multicalibration):
        probability = _multicalibrated(policy, policy.calibrator, column)
    else:
        probability = _calibrated(policy.calibrator, column, policy.columns.role)
    value = probability if output == "probability" else _decision(policy, probability)
    conditions = [
        f"{column} BETWEEN 0 AND 1" if policy.columns.role == "score" else f"ABS({column}) <= 1e308"
    ]
    if policy.unseen == "refuse":
        conditions += [_is_among(policy, name, seen) for name, seen in policy.groups.items()]
    return f"CASE WHEN {' AND '.join(conditions)} THEN {value} END"


def _calibrated(calibrator: Calibrator, column: str, role: str) -> str:
    score = _sigmoid(column) if role == "logit" else column
    match calibrator:
        case Identity():
            return _floored(score, calibrator.floor)
        case Isotonic():
            return _interpolated(calibrator, score)
        case Temperature():
            return _sigmoid(
                f"{_logit(column, calibrator.floor)} / {_number(calibrator.temperature)}"
            )
        case Platt():
            slope, intercept = _number(calibrator.slope), _number(calibrator.intercept)
            value = _logit(column, calibrator.floor) if calibrator.on == "logit" else score
            return _sigmoid(f"{slope} * {value} + {intercept}")
        case Beta():
            logit = _logit(column, calibrator.floor)
            a, b, intercept = map(_number, (calibrator.a, calibrator.b, calibrator.intercept))
            return _sigmoid(
                f"{b} * {_softplus(logit)} - {a} * {_softplus(f'(-{logit})')} + {intercept}"
            )
    raise AssertionError(calibrator.kind)


def _interpolated(calibrator: Isotonic, score: str) -> str:
    points = list(zip(calibrator.scores, calibrator.probabilities, strict=True))
    branches = [(f"{score} <= {_number(points[0][0])}", _number(points[0][1]))]
    for (left, low), (right, high) in itertools.pairwise(points):
        along = f"(({score} - {_number(left)}) / {_number(right - left)})"
        line = _number(low) if low == high else f"{_number(low)} + {along} * {_number(high - low)}"
        branches.append((f"{score} < {_number(right)}", line))
    return _case(branches, _number(points[-1][1]))


def _multicalibrated(policy: FittedPolicy, calibrator: Multicalibration, column: str) -> str:
    """The steps of each combination of groups, composed into one piecewise shift.

    Nesting them would triple the expression's length at every step.
    """
    base = _calibrated(calibrator.base, column, policy.columns.role)
    position = f"LN({base} / (1 - {base}))" if calibrator.scale == "logit" else base
    stepped = [
        sorted({s.group[name] for s in calibrator.steps if name in s.group})
        for name in calibrator.by
    ]
    if math.prod(len(names) + 1 for names in stepped) > limits.INTERSECTIONS:
        raise DemurError(
            "This policy corrects too many groups for one expression. Use demur apply."
        )

    def by_group(part: int) -> str:
        """Part 1 is each piece's shift; part 0 is whether its position is kept, as 1 or 0."""
        branches = []
        for names in itertools.product(*([*seen, None] for seen in stepped)):
            named = {
                name: value
                for name, value in zip(calibrator.by, names, strict=True)
                if value is not None
            }
            pieces = _pieces(calibrator, [step for step in calibrator.steps if step.covers(named)])
            values = [
                _number(shift if part else float(not is_level)) for _, shift, is_level in pieces
            ]
            ends = [_number(_as_probability(calibrator, start)) for start, _, _ in pieces[1:]]
            within = _case(
                [(f"{base} < {end}", value) for end, value in zip(ends, values, strict=False)],
                values[-1],
            )
            branches.append((_members(named, policy), within))
        return _case(branches[:-1], branches[-1][1])

    if calibrator.scale == "logit":
        return f"(1 / (1 + EXP(-({position} + {by_group(1)}))))"
    return f"({position} * {by_group(0)} + {by_group(1)})"


def _as_probability(calibrator: Multicalibration, position: float) -> float:
    return 1 / (1 + math.exp(min(-position, 700))) if calibrator.scale == "logit" else position


def _pieces(calibrator: Multicalibration, steps: Sequence[Step]) -> list[_Piece]:
    pieces: list[_Piece] = [(-math.inf, 0.0, False)]
    for step in steps:
        low, high = calibrator.limits(step)
        pieces = [
            (start, shift + step.shift * (low <= value <= high), is_level)
            for (start, shift, is_level), value in _split(pieces, (low, high))
        ]
        if calibrator.scale == "probability":
            pieces = [
                piece if 0 <= value <= 1 else (piece[0], float(value > 1), True)
                for piece, value in _split(pieces, (0.0, 1.0))
            ]
    return [
        p
        for p, before in zip(pieces, [None, *pieces], strict=False)
        if not before or p[1:] != before[1:]
    ]


def _split(pieces: list[_Piece], cuts: Sequence[float]) -> list[tuple[_Piece, float]]:
    """The pieces parted where their output crosses a cut, each with an output from its inside."""
    parted = []
    for (start, shift, is_level), end in zip(
        pieces, [*(p[0] for p in pieces[1:]), math.inf], strict=True
    ):
        inner = [] if is_level else [cut - shift for cut in cuts if start < cut - shift < end]
        for first, last in itertools.pairwise([start, *inner, end]):
            inside = (max(first, -1e6) + min(last, 1e6)) / 2
            parted.append(((first, shift, is_level), shift if is_level else inside + shift))
    return parted


def _decision(policy: FittedPolicy, probability: str) -> str:
    negative, positive = map(_text, policy.classes)
    rule = policy.rule

    def cut_at(threshold: float) -> str:
        return _case([(f"{probability} >= {_number(threshold)}", positive)], negative)

    if isinstance(rule, AnswerAll):
        return cut_at(rule.threshold)
    if isinstance(rule, Abstain):
        cutoff = round(rule.cutoff, ERROR_DECIMALS) + 0.5 * 10.0**-ERROR_DECIMALS
        is_sure = f"{probability} <= {_number(cutoff)} OR 1 - {probability} <= {_number(cutoff)}"
        return _case([(is_sure, cut_at(0.5))], "NULL")
    if isinstance(rule, FairThresholds) and not rule.is_randomised:
        branches = [
            (
                _members(dict(zip(rule.by, each.group, strict=True)), policy),
                cut_at(min(each.thresholds, default=2)),
            )
            for each in rule.mixtures
        ]
        return _case(branches, cut_at(0.5) if policy.unseen == "overall" else "NULL")
    raise DemurError(
        "This policy gives sets or draws at random, which one SQL value cannot hold. "
        "Take its probability with --sql alone, or use demur apply."
    )


def _members(names: dict[str, str], policy: FittedPolicy) -> str:
    return " AND ".join(_is_among(policy, column, [name]) for column, name in names.items())


def _is_among(policy: FittedPolicy, column: str, names: Sequence[str]) -> str:
    seen = policy.groups[column]
    forms = [form for name in names for form in (name, *other_spellings(name, seen))]
    listed = ", ".join(_name(form, policy.keep_case) for form in forms)
    return f"{_group(column, policy.keep_case)} IN ({listed})"


def _group(column: str, keep_case: bool) -> str:
    text = f"COALESCE(NULLIF(TRIM(CAST({_identifier(column)} AS VARCHAR)), ''), {_text(MISSING)})"
    return text if keep_case else f"LOWER({text})"


def _name(name: str, keep_case: bool) -> str:
    return _text(name) if keep_case else f"LOWER({_text(name)})"


def _floored(score: str, floor: Floor | None) -> str:
    if floor is None:
        return score
    low, high = _number(floor.low), f"(1 - {_number(floor.high)})"
    return _case([(f"{score} < {low}", low), (f"{score} > {high}", high)], score)


def _logit(column: str, floor: Floor | None) -> str:
    """Only a probability has a floor; a logit or a rating is used as it is."""
    score = _floored(column, floor)
    return column if floor is None else f"LN({score} / (1 - {score}))"


def _sigmoid(logit: str) -> str:
    """Some databases raise an error where EXP overflows."""
    branches = [(f"{logit} < -690", _number(1e-300)), (f"{logit} > 36.7", f"1 - {_number(2**-53)}")]
    return _case(branches, f"1 / (1 + EXP(-({logit})))")


def _softplus(logit: str) -> str:
    return _case([(f"{logit} > 36.7", logit)], f"LN(1 + EXP({logit}))")


def _case(branches: Sequence[tuple[str, str]], otherwise: str) -> str:
    if not branches:
        return otherwise
    whens = " ".join(f"WHEN {test} THEN {value}" for test, value in branches)
    return f"(CASE {whens} ELSE {otherwise} END)"


def _number(value: float) -> str:
    """With an exponent, which makes a literal a float and not a decimal."""
    text = repr(float(value))
    text = text if "e" in text else f"{text}e0"
    return f"({text})" if text.startswith("-") else text


def _identifier(name: str) -> str:
    return '"' + _checked(name).replace('"', '""') + '"'


def _text(value: str) -> str:
    return "'" + _checked(value).replace("'", "''") + "'"


def _checked(text: str) -> str:
    if printable(text) != text:
        raise DemurError(
            f"The name {quoted(text)} holds a control code, which SQL text cannot show safely. "
            "Rename it and fit again, or use demur apply."
        )
    return text
