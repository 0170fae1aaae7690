"""Targeted queries: more of the label budget goes to the items whose label would tell most.

With a budget ε, every item has a chance of at least f = ε/2. The other half is credit, which an
item spends in proportion to its interest u over the recent mean ū. Credit never falls below 0, so
the chances of T rounds add up to at most ε(T + 100). See Zrnic and Candès (2024), "Active
statistical inference".
"""

from typing import NamedTuple

_MEMORY = 200


class Credit(NamedTuple):
    """What is left to spend, in units of f; the mean `interest`; and the `rounds` behind it."""

    left: float = _MEMORY
    interest: float = 0.0
    rounds: int = 0


def least_chance(budget: float) -> float:
    return budget / 2


class Spending:
    """The credit during one step. It is called for every round, so it makes no objects."""

    def __init__(self, credit: Credit, budget: float) -> None:
        self._left, self._mean, self._rounds = credit
        self._least = least_chance(budget)
        self._most = 1 / self._least - 1

    @property
    def credit(self) -> Credit:
        return Credit(self._left, self._mean, self._rounds)

    def chance(self, interest: float) -> float:
        """The next item's chance of a query, π = f + min(Cu/(200ū), C, 1 − f)."""
        if self._rounds < _MEMORY:
            self._rounds += 1
        mean = self._mean = self._mean + (interest - self._mean) / self._rounds
        # ū is at least u/200, so this is at most what is left.
        spent = self._left * interest / (_MEMORY * mean) if mean else 0.0
        if spent >= self._most:
            self._left += 1 - self._most
            return 1.0
        left = self._left + 1 - spent
        self._left = left if left < 2 * _MEMORY else 2 * _MEMORY
        return self._least * (1 + spent)


def weight(chance: float, budget: float) -> float:
    """v: the (1 − π)/π given-out items that a query stands for, over that of a uniform one."""
    return (1 - chance) / chance * budget / (1 - budget)
