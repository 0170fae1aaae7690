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


def targeted(credit: Credit, interest: float, budget: float) -> tuple[float, Credit]:
    """An item's chance of a query, π = f + min(Cu/(200ū), C, 1 − f), and the credit after it."""
    left, mean, rounds = credit
    least, rounds = budget / 2, min(rounds + 1, _MEMORY)
    mean += (interest - mean) / rounds
    spent = min(left * interest / (_MEMORY * mean), left, 1 / least - 1) if mean else 0.0
    chance = min(least * (1 + spent), 1.0)
    return chance, Credit(min(left - spent + 1, 2 * _MEMORY), mean, rounds)


def weight(chance: float, budget: float) -> float:
    """v: the (1 − π)/π given-out items that a query stands for, over that of a uniform one."""
    return (1 - chance) / chance * budget / (1 - budget)
