"""A quick part of `benchmarks.audit.promises`: both promises, coverage, and power.

Every claim and every interval is tested on its own, in each world. To test a new world, add it to
`benchmarks.audit.worlds` and to `SAMPLES`.
"""

from itertools import count

import pytest

from benchmarks.audit.promises import recall_runs, safest_fifth_shares
from benchmarks.audit.subgroups import is_found
from benchmarks.audit.trials import CLAIM_FIGURES, run_trials, share, trials, true_gaps
from benchmarks.audit.worlds import worlds
from tests.guarantees.power import assert_kept

SAMPLES = [
    ("ordinary", 30),
    ("ordinary", 100_000),
    ("rare events", 300),
    ("three scores", 3000),
    ("saturated", 300),
    ("groups of 2", 300),
    ("50 groups", 3000),
    ("uneven weights", 300),
    ("weights by outcome", 300),
    ("review sample", 600),
    ("loans", 100_000),
]
GROUP_CLAIMS = ["calibration_within_groups", *CLAIM_FIGURES]
JUST_PAST_TOLERANCE = 0.0505


def breaches(trial, verdict, claims, intervals):
    """Whether each claim got this verdict, which is the wrong one, and each interval missed."""
    wrong = {f"{claim} {verdict}": trial.verdicts[claim] == verdict for claim in claims}
    return wrong | {name: bool(trial.missed[name]) for name in intervals}


@pytest.mark.parametrize(("name", "rows"), SAMPLES)
def test_true_calibration_rarely_fails_and_intervals_cover(name, rows):
    audits = trials(worlds(rows)[name], rows, seed=0, grouped=False)
    rates = assert_kept(breaches(t, "fails", ["calibration"], t.missed) for t in audits)
    assert len(rates) == 30
    assert sum(rates.values()) / len(rates) <= 0.06


@pytest.mark.parametrize(("name", "rows"), SAMPLES)
def test_true_claims_about_groups_rarely_fail_and_their_gaps_are_covered(name, rows):
    intervals = ["impact_ratio", *(f"{claim} gap" for claim in GROUP_CLAIMS)]
    audits = trials(worlds(rows)[name], rows, seed=0)
    assert_kept(breaches(trial, "fails", GROUP_CLAIMS, intervals) for trial in audits)


@pytest.mark.parametrize("name", ["ordinary", "saturated", "rare events"])
def test_a_calibration_gap_just_past_the_tolerance_rarely_holds(name):
    world = worlds()[name].with_calibration_gap(JUST_PAST_TOLERANCE)
    audits = trials(world, 3000, seed=1, grouped=False)
    found = (breaches(trial, "holds", ["calibration"], ["calibration gap"]) for trial in audits)
    assert assert_kept(found, least_runs=100)["calibration holds"] <= 0.05


@pytest.mark.parametrize(
    ("claim", "figure"), [("demographic_parity", "selection_rate"), ("equal_opportunity", "tpr")]
)
def test_a_parity_gap_just_past_the_tolerance_rarely_holds(claim, figure):
    world = worlds()["ordinary"].with_gap_in(figure, JUST_PAST_TOLERANCE)
    assert true_gaps(world)[claim] > 0.05
    audits = trials(world, 30_000, seed=2)
    assert_kept(breaches(trial, "holds", [claim], [f"{claim} gap"]) for trial in audits)


def test_a_review_sample_rarely_passes_a_recall_that_it_lacks():
    assert_kept({"tpr>=0.95 holds": held} for held in recall_runs(350))


def test_a_safest_fifth_that_is_understated_fourfold_fails():
    assert safest_fifth_shares(4, 200_000, runs=20)["fails"] >= 0.95


def test_calibrated_samples_rarely_report_a_subgroup():
    assert_kept({"subgroup": is_found(5000, off_by=0, seed=seed)} for seed in count())


def test_true_claims_hold_given_rows_enough():
    found = run_trials(worlds()["ordinary"], 60_000, 30, seed=3)
    assert min(share(found, claim, "holds") for claim in ("calibration", *GROUP_CLAIMS)) >= 0.9


def test_real_faults_are_found():
    world = worlds()["ordinary"]
    found = run_trials(world.with_calibration_gap(0.2), 1000, 50, seed=4)
    assert share(found, "calibration", "fails") >= 0.95
    found = run_trials(world.with_gap_in("selection_rate", 0.15), 1000, 50, seed=5)
    assert share(found, "demographic_parity", "fails") >= 0.95
