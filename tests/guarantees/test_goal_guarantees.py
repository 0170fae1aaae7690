"""A quick part of `benchmarks.policy.goals` and `benchmarks.policy.auto`."""

from dataclasses import replace
from itertools import islice, tee

import pytest

from benchmarks.policy import auto, cells, goals
from benchmarks.policy.worlds import WORLDS, World
from tests.guarantees.power import assert_kept

BOTH = {"min_recall": 0.9, "min_precision": 0.7}
SMALL = {
    "groups, 1%, ties": World(12_000, 0.01, (4.5, 5.0), step=0.25),
    "clusters": World(3000, 0.2, (2.5,), size=5, correlation=0.9),
    "few labels": World(8000, 0.1, (2.5,), reviewed=0.2),
}


@pytest.mark.parametrize("world", SMALL)
def test_recall_and_precision_hold_at_once_and_are_rarely_refused(world):
    runs, again = tee(goals.runs(SMALL[world], BOTH))
    assert_kept({"both": run["broken"]} for run in runs)
    assert goals.means(again, 40)["refused"] <= 0.2


@pytest.mark.parametrize("goal", BOTH)
def test_each_alone_holds(goal):
    runs = goals.runs(World(600, 0.3, (2.0,)), {goal: BOTH[goal]})
    assert_kept({goal: run["broken"] or run["refused"]} for run in runs)


def test_the_simulation_notices_clusters_that_are_not_declared():
    runs = goals.runs(replace(SMALL["clusters"], size=20), {"min_recall": 0.9}, cluster=None)
    assert goals.means(runs, 40)["broken"] > 0.15


def test_a_budget_beside_a_recall_is_spent_but_not_overspent():
    runs = goals.runs(World(400, 0.3, (1.0,)), {"min_recall": 0.9, "budget": 0.05})
    assert 0.043 <= goals.means(runs, 60)["handed"] <= 0.053


def test_a_recall_flags_no_more_than_mapies():
    settings = {"min_recall": ("fixed_sequence", 300, 0.1)}
    ours, theirs, _ = goals.compared(WORLDS["10% positives"], "recall", settings, 5)
    assert ours <= theirs < 0.5


def test_the_ceiling_holds_where_autos_pilot_only_sometimes_sees_the_fault():
    assert_kept({"max_error": broken} for broken in auto.auto_runs(600, 1.6))


def test_each_pair_covers_the_rare_class_in_the_weakest_group():
    by_group, by_pair = (
        sum(islice(cells.rare_coverage(per), 15)) / 15 for per in (["g"], ["class", "g"])
    )
    assert by_group < 0.8
    assert 0.94 <= by_pair <= 0.98
