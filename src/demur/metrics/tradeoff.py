"""Which demands cannot be met together, in the data's own numbers.

Calibration within a group forces π·u + (1 − π)·v = π, where u and v are the mean scores of its
positives and negatives. Two groups with different π can share u and v only if u − v = 1
(Kleinberg, Mullainathan and Raghavan). At a threshold, FPR = π/(1 − π) · (1 − PPV)/PPV · TPR,
so they cannot share all three rates either (Chouldechova).
"""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from demur import words
from demur.core.arithmetic import Number
from demur.core.estimate import Estimate, estimate
from demur.core.records import Record
from demur.metrics.contrast import Contrast
from demur.metrics.measure import Measure
from demur.metrics.variance import Design, Population


@dataclass(frozen=True)
class Budget(Record):
    """One group's side of the argument. These are identities of the rows, with no intervals.

    `spent` is π·u + (1 − π)·v, which calibration makes equal to `base_rate`. `forced_fpr` is the
    false positive rate that the overall TPR and PPV would force on this group.
    """

    group: str
    base_rate: Estimate
    spent: Estimate | None = None
    forced_fpr: Estimate | None = None


@dataclass(frozen=True)
class Tradeoff(Record):
    """Whether base rates differ enough that calibration and equal errors exclude each other."""

    binds: bool
    summary: str
    threshold_summary: str | None
    budgets: tuple[Budget, ...] = ()


def explain_tradeoff(
    groups: Mapping[str, Mapping[str, Measure]],
    overall: Mapping[str, Measure],
    design: Design,
) -> Tradeoff:
    """Finds the two groups whose base rates differ most surely, and what that forces on them."""
    mixed = {
        name: group
        for name, group in groups.items()
        if 0 < group["base_rate"].numerator < group["base_rate"].denominator
    }
    if len(mixed) < 2:
        return Tradeoff(
            False, "Fewer than two groups have both outcomes, so no conflict shows.", None
        )
    base_rates = Contrast.of("base_rate", mixed)
    pair = base_rates.unequal_pair(design, beyond=Fraction(0))
    if pair is None:
        closeness = "equal" if isinstance(design, Population) else "too close to tell apart"
        return Tradeoff(
            False,
            f"The base rates are {closeness}, so nothing here forces a choice between "
            "calibration and equal errors.",
            None,
        )

    names = [name for place, name in enumerate(base_rates.names) if place in pair]
    budgets = tuple(_budget(name, mixed[name], overall) for name in names)
    first, second = (
        f"{words.percent(mixed[name]['base_rate'].value)} for {words.quoted(name)}"
        for name in names
    )
    summary = f"The base rate is {first} and {second}"
    if "mean_score_positive" in overall:
        apart = overall["mean_score_positive"].value - overall["mean_score_negative"].value
        summary += (
            ", so scores calibrated in both can give them the same mean for positives (u) and "
            "for negatives (v) only by predicting perfectly, with u - v = 1; "
            f"here u - v = {words.number(apart)}."
        )
    else:
        summary += ", so an imperfect rule cannot give both the same precision and error rates."
    return Tradeoff(True, summary, _threshold_summary(names, mixed, overall), budgets)


def _forced_fpr(group: Mapping[str, Measure], overall: Mapping[str, Measure]) -> Number | None:
    """π/(1 − π) · (1 − PPV)/PPV · TPR, at the group's π and the overall PPV and TPR."""
    if "ppv" not in overall or not overall["ppv"].is_defined or not 0 < overall["ppv"].value < 1:
        return None
    base_rate, ppv = group["base_rate"].value, overall["ppv"].value
    return base_rate / (1 - base_rate) * (1 - ppv) / ppv * overall["tpr"].value


def _budget(name: str, group: Mapping[str, Measure], overall: Mapping[str, Measure]) -> Budget:
    base_rate, spent = group["base_rate"].value, None
    if "mean_score_positive" in group:
        u, v = group["mean_score_positive"].value, group["mean_score_negative"].value
        spent = estimate(base_rate * u + (1 - base_rate) * v)
    forced = _forced_fpr(group, overall)
    return Budget(name, estimate(base_rate), spent, None if forced is None else estimate(forced))


def _threshold_summary(
    names: list[str], groups: Mapping[str, Mapping[str, Measure]], overall: Mapping[str, Measure]
) -> str | None:
    forced = [
        f"{words.percent(fpr)}{' (impossible)' if fpr > 1 else ''} for {words.quoted(name)}"
        for name in names
        if (fpr := _forced_fpr(groups[name], overall)) is not None
    ]
    if not forced:
        return None
    return (
        f"If both groups had the overall precision ({words.percent(overall['ppv'].value)}) and "
        f"true positive rate ({words.percent(overall['tpr'].value)}), the false positive rate "
        f"would have to be {forced[0]} and {forced[1]}."
    )
