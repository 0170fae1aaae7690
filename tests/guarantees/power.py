"""The one test of a 5% promise, strong enough to notice when it has become 12%.

It is Wald's sequential probability ratio test. A promise passes once its record is 20 times as
likely at 5% as at 12%, and fails if it has not passed after `MOST_RUNS`. At 12% that ratio is a
martingale of mean 1, so by Ville's inequality it ever reaches 20 with a chance of at most 5%.
A promise that is never broken passes in 40 runs, and one kept at exactly 5% in about 100.
"""

import math
from collections import Counter
from itertools import islice

PROMISED, BROKEN, ODDS = 0.05, 0.12, 20
MOST_RUNS = 1000


def passes(breaches, runs):
    """Whether so few breaches are `ODDS` times as likely if the promise is kept."""
    per_breach, per_other = math.log(PROMISED / BROKEN), math.log((1 - PROMISED) / (1 - BROKEN))
    return breaches * per_breach + (runs - breaches) * per_other >= math.log(ODDS)


def assert_kept(trials, least_runs=1):
    """Runs independent trials until each promise has passed, and gives each one's breach rate.

    A trial maps every promise to whether it was broken. For a promise about a mean, such as
    coverage, it may give the share that was broken: by convexity, the bound holds for that too.
    """
    breaches, passed, runs = Counter(), set(), 0
    for runs, trial in enumerate(islice(trials, MOST_RUNS), 1):
        breaches.update({promise: float(breach) for promise, breach in trial.items()})
        passed.update(promise for promise in trial if passes(breaches[promise], runs))
        if len(passed) == len(breaches) and runs >= least_runs:
            break
    rates = {promise: count / runs for promise, count in breaches.items()}
    broken = {promise: rate for promise, rate in rates.items() if promise not in passed}
    assert rates, "No promise was tried."
    assert not broken, f"Broken too often in {runs} runs: {broken}"
    return rates
