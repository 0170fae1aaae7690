"""A quick part of `benchmarks.audit.clusters` and `few_labels`: promises, coverage and power."""

from dataclasses import replace
from functools import partial
from itertools import count, islice

import numpy as np
import pytest

import demur
from benchmarks.audit.clusters import CLUSTERINGS, clustered_trials
from benchmarks.audit.few_labels import LABELLINGS, labelled_trials, widths
from benchmarks.audit.trials import share, trials
from benchmarks.audit.worlds import worlds
from demur.metrics.strata import surely_changed
from tests.guarantees.power import assert_kept
from tests.guarantees.test_audit_promises import GROUP_CLAIMS, breaches
from tests.helpers import calibrated

FIGURES = ["accuracy", "tpr", "brier", "auc", "observed_expected", "calibration_slope"]


def ungrouped(name, change=replace, seed=0):
    clustering = CLUSTERINGS[name]
    world = change(worlds(extra=True)[clustering.world])
    return trials(world, 0, seed, grouped=False, draw=partial(clustering.sample, world))


@pytest.mark.parametrize("name", ["800 of Zipf sizes to 600, ρ 0.5", "rare events, 300 × 10, ρ 1"])
def test_true_calibration_rarely_fails_where_a_clusters_sum_is_skewed(name):
    assert_kept(breaches(t, "fails", ["calibration"], FIGURES) for t in ungrouped(name))


def test_true_claims_about_groups_rarely_fail_where_they_share_clusters():
    audits = clustered_trials(CLUSTERINGS["40 × 100, ρ 0.05"], replace, seed=0)
    intervals = ["impact_ratio", "equal_opportunity gap"]
    assert_kept(breaches(trial, "fails", GROUP_CLAIMS, intervals) for trial in audits)


def test_clusters_that_are_not_named_break_the_promise_and_named_ones_keep_some_power():
    name = "100 × 50, ρ 1"
    ignored = list(islice(clustered_trials(CLUSTERINGS[name], replace, 0, told=False), 15))
    assert share(ignored, "calibration", "fails") > 0.3
    faulty = ungrouped("300 × 10, ρ 0.6", lambda world: world.with_calibration_gap(0.2))
    assert share(list(islice(faulty, 20)), "calibration", "fails") >= 0.9


@pytest.mark.parametrize(
    "name", ["a proxy that misses 30% of events", "15% of labels flipped, picked"]
)
def test_few_labels_cover_whatever_guides_them(name):
    labelling = LABELLINGS[name]
    audits = labelled_trials(labelling, labelling.overconfident(), seed=0, grouped=False)
    assert_kept(breaches(trial, "fails", [], [*FIGURES, "base_rate"]) for trial in audits)


def test_true_calibration_rarely_fails_on_few_labels():
    labelling = LABELLINGS["a proxy wrong 5% of the time"]
    audits = labelled_trials(labelling, worlds()["ordinary"], seed=0, grouped=False)
    assert_kept(breaches(trial, "fails", ["calibration"], []) for trial in audits)


@pytest.mark.parametrize(
    ("name", "worth"),
    [("a proxy wrong 5% of the time", 3), ("a proxy that is noise", 0.83), ("3% positives", 0.83)],
)
def test_what_a_proxy_is_worth_in_labels(name, worth):
    found = widths(LABELLINGS[name], 20, with_ppi=False)
    for figure in ("accuracy", "tpr", "base_rate"):
        assert (found[f"{figure} alone"] / found[figure]) ** 2 > worth, figure


def test_periods_that_are_alike_rarely_show_a_change():
    day = np.datetime64("2024-01-01") + np.arange(2400) % 90

    def run(seed):
        audit = demur.audit(calibrated(2400, seed) | {"day": day}, label="y", score="p", time="day")
        latest = audit.periods["2024-03"]
        return {
            "change": bool(surely_changed(audit.periods, audit.settings.design)),
            "psi": latest.psi.low > 0,
            "doubt": bool(audit.doubts),
        }

    assert_kept(map(run, count()))
