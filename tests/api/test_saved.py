"""Saved files: each released format keeps opening, and a bad one is refused by name."""

import json
import pickle
import zipfile
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

import demur
from demur.report.showing import full_text
from tests.helpers import assert_same_audit, calibrated, grid_after
from tests.laws.test_design_laws import table

FIXTURES = Path(__file__).parents[1] / "fixtures"


def test_version_1_population_tally():
    audit = demur.audit(FIXTURES / "population-v1.tally")
    assert (audit.overall.brier.exact, audit.ideal.gain.exact) == (
        Fraction(101, 600),
        Fraction(1, 200),
    )


def test_version_1_weighted_classes_on_the_grid():
    audit = demur.audit(FIXTURES / "classes-grid-v1.tally")
    assert audit.on_grid
    assert audit.overall.brier.value == pytest.approx((0.14 + 2 * 0.26 + 3 * 0.38) / 6)
    assert list(audit.classes) == ["high", "low", "mid"]


def test_version_1_audit(cli):
    assert demur.load(FIXTURES / "audit-v1.json").groups["group"]["0"].tpr.exact == Fraction(12, 13)
    assert "49/300 + 1/200 = 101/600" in cli("show", FIXTURES / "audit-v1.json").out


def test_a_grid_tally_survives_saving(tmp_path):
    with grid_after(50):
        sums = demur.tally(calibrated(400), by="g", out=tmp_path / "t")
    assert_same_audit(demur.audit(sums), demur.audit(tmp_path / "t"), tolerance=0)


def test_an_exact_tally_takes_a_new_threshold():
    rows = calibrated(300)
    expected = demur.audit(rows, threshold=0.31, reject_cost=0.1)
    assert_same_audit(
        demur.audit(sum([demur.tally(rows)]), threshold=0.31, reject_cost=0.1), expected
    )


@pytest.mark.parametrize(
    "other", [{"by": "g"}, {"threshold": 0.3}, {"weight": "p"}, {"positive": 0}]
)
def test_tallies_of_different_things_do_not_merge(other):
    rows = calibrated(20)
    with pytest.raises(demur.DemurError, match=f"differ in --{next(iter(other))}"):
        demur.tally(rows) + demur.tally(rows, score="p", **other)


@pytest.mark.parametrize(
    "flag", [{"by": "g"}, {"score": "q"}, {"where": "g=a"}, {"population": True}]
)
def test_a_tally_does_not_ignore_flags_that_need_its_rows(flag):
    with pytest.raises(demur.DemurError, match=f"--{next(iter(flag))} cannot change"):
        demur.audit(demur.tally(calibrated(20)), **flag)


@pytest.mark.parametrize("name", ["population-v1.tally", "audit-v1.json"])
@pytest.mark.parametrize("kept", [0.1, 0.6, 0.99])
def test_a_cut_off_file_is_refused(write, name, kept):
    whole = (FIXTURES / name).read_bytes()
    with pytest.raises(demur.DemurError, match=f"{name} is cut off"):
        demur.load(write(whole[: int(len(whole) * kept)], name))


def test_a_newer_format_is_refused(tmp_path, write):
    with zipfile.ZipFile(tmp_path / "new.tally", "w") as archive:
        archive.writestr("demur.json", json.dumps({"format": "demur.tally/99"}))
    for path in (tmp_path / "new.tally", write('{"format": "demur.audit/2"}', "new.json")):
        with pytest.raises(demur.DemurError, match=r"newer demur.*Upgrade"):
            demur.load(path)


def test_rows_that_join_a_tally_use_its_columns_and_a_mix_is_noted(write, tmp_path):
    rows = write("y,p,q\n1,1,0.5\n")
    saved = demur.tally(rows, score="q", out=tmp_path / "q.tally")
    assert demur.audit([tmp_path / "q.tally", rows]).overall.brier.value == 0.25
    with pytest.warns(demur.DemurWarning, match="--score from different columns: 'p', 'q'"):
        demur.audit(saved + demur.tally(rows, score="p"))


def test_half_precision_does_not_move_other_rows_decisions():
    with pytest.raises(demur.DemurError, match="float16 and float64"):
        demur.tally(score=np.float16([0.9])) + demur.tally(score=[0.39995])


def test_version_2_tally_keeps_largest_weights_and_unlabelled_rows():
    overall = demur.audit(FIXTURES / "review-v2.tally").overall
    assert overall.tpr.low == pytest.approx(0.414, abs=0.001)
    assert (overall.count, overall.selection_rate.denominator) == (90_141, 90_589)


def test_version_1_tally_says_that_it_lost_its_unlabelled_rows():
    audit = demur.audit(FIXTURES / "unlabelled-v1.tally")
    assert (audit.overall.count, audit.rows.left_out) == (2, {"missing label": 1})
    assert "Tally the rows again" in audit.doubts[0].summary


def test_audits_pickled_by_the_first_release_are_shown():
    for audit in pickle.loads((FIXTURES / "audits-v1.pickle").read_bytes()):
        assert audit.overall.brier.value == pytest.approx(0.2775)
        for page in (full_text(audit), audit.to_html(), json.dumps(audit.to_dict())):
            assert "north" in page


def test_version_3_tally_keeps_clusters_chances_segments_and_periods():
    audit = demur.audit(FIXTURES / "designs-v3.tally")
    assert (audit.clusters, audit.rows.used, audit.rows.labelled) == (30, 400, 178)
    assert (list(audit.segments["grade"]), len(audit.periods)) == (["0", "1"], 3)
    assert audit.overall.accuracy.value == pytest.approx(0.6470, abs=1e-4)
    # A cluster's hash is part of the format: the same sites, read today, are no new ones.
    rows, options = table("score", "all")
    again = demur.tally(rows, **options, time="day")
    assert demur.audit(again + demur.load(FIXTURES / "designs-v3.tally")).clusters == 30
