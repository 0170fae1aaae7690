"""A state file of format 1 as format 2. It keeps its learner, and so gives the same answers."""

import json

import numpy as np

from demur.core.groups import MISSING
from demur.core.predictions import Categories
from demur.monitor import alarm, ledger
from demur.monitor.books import ALL_DAYS, as_daily, coverage_only
from demur.monitor.ledger import Ledger
from demur.monitor.setup import Setup
from demur.monitor.state import Alarms, MonitorState, Pace
from demur.monitor.stores.base import Contents, trusting

_TITLE = "The monitor's state"


@trusting(_TITLE)
def upgraded(
    setup_json: str, state_json: str, issued: dict[float, int], totals: tuple[int, int, int]
) -> Contents:
    """Format 1's setup, state, queries by rate and last totals, as a store's contents."""
    setup = Setup.from_json(setup_json, _TITLE)
    method = "window" if setup.settings.method == "tracker" else setup.settings.method
    changed = {"method": method, "queries": "uniform", "from_format_1": True}
    setup = setup.model_copy(update={"settings": setup.settings.model_copy(update=changed)})
    plan = setup.plan
    assert plan.learner is not None
    old = json.loads(state_json)
    alarms = Alarms(
        alarm.restored(*old["watch"]), rounds=tuple(old["alarms"]), cleared=old["cleared"]
    )
    state = MonitorState.start(plan)._replace(
        learner=plan.learner.restored(old["learner"]), alarms=alarms
    )
    labelled, missed = dict(old["labelled"]), dict(old["missed"])

    def times(count: int, rate: float, *, is_query: bool, is_covered: bool | None = None) -> Ledger:
        """The sums of so many like decisions; or, given `is_covered`, those of their labels."""
        zero, no = np.zeros(1, np.intp), np.zeros(1, dtype=bool)
        groups = dict.fromkeys(plan.columns, Categories(zero, (MISSING,)))
        one = ledger.Rounds(
            np.full(1, rate),
            no | is_query,
            zero,
            no,
            np.zeros(1),
            groups,
            zero,
            no | bool(is_covered),
        )
        part = ledger.of_decisions if is_covered is None else ledger.of_labels
        sums = coverage_only(part(one, plan, setup.mixture(totals[0])))
        return {key: count * vector for key, vector in sums.items()}

    parts = [times(totals[0] - sum(issued.values()), 1.0, is_query=False)]
    for rate, count in issued.items():
        misses, labels = missed.get(rate, 0), labelled.get(rate, 0)
        parts.append(times(count, rate, is_query=True))
        parts.append(times(misses, rate, is_query=True, is_covered=False))
        parts.append(times(labels - misses, rate, is_query=True, is_covered=True))
    # What format 1 pruned is not known, and none of its rounds can be in a period.
    pace = Pace(summed=totals[0], pruned=totals[0])
    sums = as_daily({ALL_DAYS: ledger.merged(*parts)})
    return Contents(setup.model_dump_json(), state.to_json(), pace.to_json(), sums)
