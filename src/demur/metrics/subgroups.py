"""Finding where a model is miscalibrated, among rules of one or two conditions.

Rules are chosen on one half of the rows and tested on the other, so the search, however wide,
costs the test nothing but a correction for the few rules that are tried.
"""

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction

import numpy as np
from scipy import special

from demur import words
from demur.core.arithmetic import Array, floats, ranks, running_total, totals_by
from demur.core.conditions import Condition, members, rule_text
from demur.core.draws import uniform
from demur.core.estimate import estimate
from demur.core.matrix import chunks
from demur.core.predictions import Feature, Kind, Predictions
from demur.core.sampling import canonical, recounted, split
from demur.metrics.intervals import Inflated
from demur.metrics.results import Subgroup
from demur.metrics.variance import Design, Sample

Conditions = tuple[Condition, ...]

SMALLEST_GAP = 0.02
_MOST_RULES, _MOST_CONDITIONS, _MOST_SEARCHED_ROWS = 5, 600, 100_000
_CUTS, _NAMES = 20, 20
_LEAST_SHARE, _MOST_SHARE, _LEAST_ROWS = 0.005, 0.6, 15
_LEAST_EVIDENCE = 2.5
_USUAL = Sample(Fraction(19, 20))
# A second condition must add this much evidence, or it only describes noise.
_WORTH_A_CONDITION = 1.1


def find_subgroups(rows: Predictions, design: Design) -> list[Subgroup]:
    """The confirmed subgroups, surest first. A population needs no confirming."""
    return sorted(_found(rows, design).values(), key=lambda subgroup: subgroup.p_value or 0)


def confirmed_rules(rows: Predictions) -> tuple[Conditions, ...]:
    """The rules of the subgroups that a sample confirms at the usual level."""
    return tuple(_found(rows, _USUAL))


def _found(rows: Predictions, design: Design) -> dict[Conditions, Subgroup]:
    """Searches one part of the rows, and keeps the rules that the other part confirms."""
    rows, _ = canonical(_as_binary(rows))
    searched = tested = rows
    if isinstance(design, Sample):
        share = min(0.5, _MOST_SEARCHED_ROWS / len(rows))
        parts = split(rows, [share, 1 - share], np.random.default_rng(0))
        if "cluster" in rows.extras:
            is_searched = uniform(np.asarray(rows.extras["cluster"]), 0, "subgroups") < share
            parts = np.stack([is_searched, ~is_searched]) * rows.counts
        searched, tested = (recounted(rows, part) for part in parts)
    if not len(searched) or not len(tested):
        return {}
    rules = search(searched, searched.values, design)
    return {r: found for r in rules if (found := _confirmed(r, rows, tested, design, len(rules)))}


def search(rows: Predictions, score: Array, design: Design) -> list[Conditions]:
    """The rules with the most evidence. Each is sought among the rows that no earlier one took."""
    conditions = _conditions(rows.features, rows.mass)
    met = np.array([each.met(rows.features[each.column]) for each in conditions], dtype=bool)
    if not len(conditions):
        return []
    unit, spread, least_evidence = 1e-12, rows.mass, 0.0
    if isinstance(design, Sample):
        unit, spread = design.unit(rows), design.row_variances(rows, score * (1 - score))
        least_evidence = _LEAST_EVIDENCE
    terms = (
        np.stack([rows.mass, rows.mass * (rows.outcome - score), spread / unit]) / rows.mass.sum()
    )
    row_share = unit / rows.mass.sum()
    sums, is_free = _pair_sums(met, terms), np.ones(len(rows), dtype=bool)
    rules: list[Conditions] = []
    while len(rules) < _MOST_RULES:
        evidence = _evidence(sums, row_share) * np.where(np.eye(len(met)), _WORTH_A_CONDITION, 1)
        first, second = np.unravel_index(evidence.argmax(), evidence.shape)
        if not evidence[first, second] > least_evidence:
            break
        rule = tuple(conditions[place] for place in sorted({int(first), int(second)}))
        rules.append(_sharpened(rule, rows.features, terms * is_free, row_share))
        taken = (members(rules[-1], rows.features) | met[first] & met[second]) & is_free
        sums, is_free = sums - _pair_sums(met[:, taken], terms[:, taken]), is_free & ~taken
    return rules


def _evidence(sums: Array, row_share: float) -> Array:
    """The residual in standard errors, or 0 where the rows are too few, too many or too close."""
    mass, excess, variance = sums
    is_candidate = (mass >= max(_LEAST_SHARE, _LEAST_ROWS * row_share)) & (mass <= _MOST_SHARE)
    is_candidate &= abs(excess) >= SMALLEST_GAP * mass
    return floats(
        is_candidate * abs(excess) / np.sqrt((np.maximum(variance, 0) + row_share) * row_share)
    )


def _sharpened(
    rule: Conditions, features: Mapping[str, Feature], terms: Array, row_share: float
) -> Conditions:
    """With each cut moved from its quantile to the value that shows the most."""
    for place, condition in enumerate(rule):
        if isinstance(condition.value, str):
            continue
        others, feature = rule[:place] + rule[place + 1 :], features[condition.column]
        values = feature.numbers[feature.codes]
        among = np.isfinite(values) & (members(others, features) if others else True)
        cuts, index = ranks(values[among])
        below = running_total(totals_by(index, terms[:, among], len(cuts)))
        sums = below[:, :-1] if condition.test == "<" else below[:, -1:] - below[:, :-1]
        if (evidence := _evidence(sums, row_share)).any():
            moved = replace(condition, value=float(f"{cuts[evidence.argmax()]:.4g}"))
            rule = (*rule[:place], moved, *rule[place + 1 :])
    return rule


def _as_binary(rows: Predictions) -> Predictions:
    """Floats, and with several classes the top label's confidence and whether it is right."""
    score, label = floats(rows.score), floats(rows.outcome)
    if score.ndim == 2:
        score, label = score.max(axis=1), floats(score.argmax(axis=1) == label)
    weight = None if rows.weight is None else floats(rows.weight)
    plain = replace(
        rows, kind=Kind.PROBABILITY, given=score, is_logit=False, label=label, baseline=None
    )
    return replace(plain, weight=weight, count=floats(rows.counts), groups={})


def _conditions(features: Mapping[str, Feature], mass: Array) -> list[Condition]:
    """The conditions to try: cuts at each numeric feature's quantiles, and the commonest names."""
    most = max(min(_CUTS, _MOST_CONDITIONS // (2 * max(len(features), 1))), 2)
    conditions: list[Condition] = []
    for column, feature in features.items():
        by_name = np.bincount(feature.codes, mass, len(feature.names))
        names = [
            feature.names[code] for code in np.argsort(-by_name, kind="stable")[: min(most, _NAMES)]
        ]
        is_known = ~np.isnan(feature.numbers) & (by_name > 0)
        if feature.is_numeric and is_known.any():
            levels = np.arange(1, most) / most
            cuts = np.quantile(
                feature.numbers[is_known], levels, weights=by_name[is_known], method="inverted_cdf"
            )
            for cut in sorted({float(f"{cut:.4g}") for cut in cuts} - {np.inf, -np.inf}):
                conditions += [Condition(column, "<", cut), Condition(column, ">=", cut)]
            names = [""] if "" in feature.names else []
        conditions += [Condition(column, "=", name) for name in names]
        conditions += [Condition(column, "!=", name) for name in names if len(names) > 2]
    return conditions


def _pair_sums(met: Array, terms: Array) -> Array:
    """Each term's sum over the rows that meet both conditions, for every pair."""
    sums = np.zeros((len(terms), len(met), len(met)))
    for part in chunks(met.shape[1], 16):
        block = met[:, part].astype(np.float32)
        for total, term in zip(sums, terms[:, part].astype(np.float32), strict=True):
            total += (block * term) @ block.T
    return sums


def _confirmed(
    rule: Conditions, rows: Predictions, tested: Predictions, design: Design, family: int
) -> Subgroup | None:
    """The subgroup, if the `tested` rows confirm it.

    The test is a two-sided binomial one at the mean score, which unequal scores only make cautious.
    """
    own = tested.take(members(rule, tested.features))
    if not len(own):
        return None
    rate, said = (float(own.mass @ each / own.mass.sum()) for each in (own.outcome, own.values))
    if abs(rate - said) < SMALLEST_GAP:
        return None
    p_value, interval, where = None, None, ""
    if isinstance(design, Sample):
        effect = design.effect_of_rows(own, own.outcome - own.values - (rate - said))
        size = design.mean_of_rows(own, own.outcome).size / effect.at(design.alpha / 2 / family)
        share, chance = np.clip((rate, said) if rate > said else (1 - rate, 1 - said), 0, 1)
        tail = special.betainc(share * size, (1 - share) * size + 1, chance)
        p_value = min(2 * family * float(np.nan_to_num(tail, nan=1)), 1.0)
        if p_value >= design.alpha:
            return None
        residual = Inflated(design.mean_of_rows(own, own.outcome - own.values), effect)
        interval = residual.interval(design.alpha, least=-1.0)
        where = ", in the part held back to confirm it"
    count = round(rows.counts[members(rule, rows.features)].sum())
    summary = (
        f"Where {rule_text(rule)} ({words.counted(count, 'row')}), the model says "
        f"{words.percent(said)} but the true rate is {words.percent(rate)}{where}."
    )
    return Subgroup(rule_text(rule), count, estimate(rate - said, interval), p_value, summary)
