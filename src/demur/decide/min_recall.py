"""The goal of `--min-recall`: the highest threshold that is shown to catch enough of the events.

Of n positives it selects from the k-th smallest score, for the largest k with
P(Binomial(n, 1 − R) < k) ≤ δ. The true recall there is under R only if fewer than k positives fell
in the lowest 1 − R of their distribution, which has that chance (Wilks, 1941). Ties only help.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from typing import Self

import numpy as np

from demur import words
from demur.core.arithmetic import Array, floats, ranks
from demur.core.errors import DemurError
from demur.decide.evidence import ErrorRates
from demur.decide.goal import Promise, RankingGoal, RuleRows, named_cases
from demur.decide.per_group import Group, columns_only, scope
from demur.decide.regions import fewest_rows
from demur.decide.rule import FittedRule
from demur.decide.thresholds import Thresholds, just_below
from demur.options import Numeric, proportion


@dataclass(frozen=True)
class MinRecall(RankingGoal):
    """Selects as few rows as catch a share `recall` of the positives."""

    recall: Fraction

    examples = ({"min_recall": 0.8}, {"min_recall": 0.7, "per": "g"})

    @classmethod
    def parse(cls, *, min_recall: Numeric, per: object = None) -> Self:
        recall = proportion("--min-recall", min_recall, ends=False)
        return cls(recall, columns=columns_only(per, "--min-recall"))

    @property
    def promises(self) -> tuple[Promise, ...]:
        return (Promise("tpr", "recall", self.recall),)

    def fit(self, given: RuleRows) -> FittedRule:
        found = recall_thresholds(given, self.columns, self.recall, given.alpha)
        pairs = {group: (low, low) for group, low in found.items()}
        rule = Thresholds.of("min_recall", self.columns, pairs, min_recall=float(self.recall))
        share = words.setting(100 * self.recall)
        claim = f"At least {share}% of the events are selected{scope(self.columns)}."
        return FittedRule(rule, given.guarantee(claim, given.confidence))


def recall_thresholds(
    given: RuleRows, columns: tuple[str, ...], recall: Fraction, alpha: float | None
) -> dict[Group, float]:
    """Each group's threshold, with `alpha` shared between them; and everyone's, as the group ()."""
    parts = given.by_group(columns)
    level = alpha and alpha / len(parts)
    tails = {group: _Tails.of(part, given) for group, part in parts.items()}
    found = {group: own.threshold(recall, level) for group, own in tails.items() if own}
    kept = {group: threshold for group, threshold in found.items() if threshold is not None}
    if short := {group: tails[group] for group in parts if group not in kept}:
        raise DemurError(_refusal(given, parts, short, recall, level))
    if columns:
        everyone = _Tails.of(given, given)
        overall = None if everyone is None else everyone.threshold(recall, alpha)
        kept[()] = min(kept.values()) if overall is None else overall
    return kept


@dataclass(frozen=True)
class _Tails:
    """The positives' distinct `scores`, and the share of them `missed` by selecting from each."""

    scores: Array
    missed: ErrorRates
    every_score: Array

    @classmethod
    def of(cls, part: RuleRows, whole: RuleRows) -> "_Tails | None":
        positives = part.rows.take(np.flatnonzero(part.rows.outcome == 1))
        if not len(positives):
            return None
        scores, place = ranks(floats(positives.score))
        # A missed positive could have been any row under the threshold, of any label or group.
        heaviest = whole.heaviest_up_to(scores, outcome=1)
        missed = ErrorRates.of_tails(positives, place, heaviest)
        return cls(scores, missed, floats(part.rows.score))

    def threshold(self, recall: Fraction, alpha: float | None) -> float | None:
        """The last score before the first that fails. Recall only falls, so each gets all of δ."""
        ceiling = float(1 - recall)
        if alpha is None:
            passes = self.missed.value <= ceiling + 1e-12
        else:
            passes = self.missed.p_values(ceiling) <= alpha
        count = int(np.argmin(np.append(passes, False)))
        return just_below(self.scores[count - 1], self.every_score) if count else None

    def best_recall(self, alpha: float) -> float:
        """The highest recall, to three decimals, that selecting every positive seen would show."""
        lowest, low, high = self.missed.at(slice(1)), 0, 1000
        while high - low > 1:
            middle = (low + high) // 2
            passes = lowest.p_values(1 - middle / 1000)[0] <= alpha
            low, high = (middle, high) if passes else (low, middle)
        return low / 1000

    def growth_needed(self, recall: Fraction, alpha: float) -> float:
        """How many times these positives would be enough."""
        lowest, ceiling = self.missed.at(slice(1)), float(1 - recall)
        growth = max(fewest_rows(ceiling, alpha) / float(lowest.size[0]), 1)
        while lowest.grown(growth).p_values(ceiling)[0] > alpha:
            growth *= 1.02
        return growth


def _refusal(
    given: RuleRows,
    parts: Mapping[Group, RuleRows],
    short: Mapping[Group, _Tails | None],
    recall: Fraction,
    alpha: float | None,
) -> str:
    """Who has too few positives, how many it takes, and the recall that these rows do support."""
    opening = f"No policy was made: a recall of {words.setting(recall)} cannot be promised"
    if alpha is None:
        who = named_cases(list(short), lambda _: "no positives")
        return f"{opening}. {who} Check --positive, or leave such groups out with --where."
    # Where a calibrator took some of the rows, the user needs that many more.
    share, cases = given.rows_given / given.rows.total_count, {}
    for group, tails in short.items():
        rows = parts[group].rows
        positives = share * float(rows.counts @ rows.outcome)
        needed = share * fewest_rows(float(1 - recall), alpha)
        if tails is not None:
            needed = positives * tails.growth_needed(recall, alpha)
        cases[group] = f"{words.counted(positives, 'positive')}, where it takes "
        cases[group] += f"{math.ceil(needed - 1e-6):,}"
        if positives:
            total = math.ceil(share * rows.total_count * needed / positives - 1e-6)
            cases[group] += f" (about {total:,} rows at this rate)"
    best = min(tails.best_recall(alpha) if tails else 0 for tails in short.values())
    offer = f"The best that these rows support is --min-recall {best:g}."
    if not best:
        offer = "No recall can be promised without more positives."
    advice = [named_cases(list(cases), cases.__getitem__), offer, *given.why_few(len(parts))]
    return f"{opening} with {100 * (given.confidence or 0):g}% confidence. {' '.join(advice)}"
