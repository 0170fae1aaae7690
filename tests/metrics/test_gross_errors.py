"""Ranges of scores that are off by a factor, where the gap alone would pass them."""

import numpy as np
import pytest

import demur


def loans(safest_events, *, mirrored=False, safest=40_000, **more):
    """200,000 loans, calibrated but for the safest, where 58 defaults are expected."""
    score = np.array([58 / safest, 0.05, 0.3])
    rows = np.array([safest, 140_000 - safest, 60_000])
    events = np.array([safest_events, *(score * rows)[1:].round()])
    label, score = np.repeat([1, 0], 3), np.tile(score, 2)
    if mirrored:
        label, score = 1 - label, 1 - score
    count = np.concatenate([events, rows - events])
    return demur.audit(label=label, score=score, count=count, **more)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize(
    ("events", "verdict"),
    [
        (213, "fails"),
        (2, "fails"),
        (125, "undecided"),
        (100, "holds"),
        (58, "holds"),
        (40, "holds"),
    ],
)
def test_the_safest_fifth(events, verdict, mirrored):
    finding = loans(events, mirrored=mirrored).overall.calibration
    assert finding.gap.high < 0.05
    assert finding.verdict == verdict
    assert verdict != "fails" or finding.witness["share"] == pytest.approx(0.2)


def test_a_range_of_under_five_percent_is_left_to_the_gap():
    assert loans(213, safest=9000).overall.calibration.verdict == "holds"
    assert loans(213, safest=10_000).overall.calibration.verdict == "fails"


@pytest.mark.parametrize(("events", "verdict"), [(117, "fails"), (116, "holds")])
def test_a_population_is_held_to_the_factor_exactly(events, verdict):
    assert loans(events, population=True, tolerance=0.05).overall.calibration.verdict == verdict


@pytest.mark.parametrize(("events", "verdict"), [(213, "fails"), (125, "undecided")])
def test_within_groups_too(events, verdict):
    finding = loans(events, by=["a"] * 6).fairness["group"].calibration_within_groups
    assert (finding.verdict, "20.0% of its rows" in finding.summary) == (verdict, True)


def test_among_distinct_scores():
    random = np.random.default_rng(0)
    score = 1 / (1 + np.exp(-random.normal(-3.4, 2, 200_000)))
    is_safest = score < np.quantile(score, 0.2)
    draw = random.random(200_000)
    assert demur.audit(label=draw < score, score=score).overall.calibration.verdict == "holds"
    understated = np.where(is_safest, score / 4, score)
    assert demur.audit(label=draw < score, score=understated).overall.calibration.verdict == "fails"
