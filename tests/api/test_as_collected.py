"""Clusters, few labels, segments and periods: worked cases, and ways to a false pass."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import demur
from demur.report.showing import full_text
from tests.helpers import assert_same_audit, calibrated


def doubts(audit):
    return {doubt.about: doubt.summary for doubt in audit.doubts or ()}


def verdict(rows, requirement, **options):
    audit = demur.audit(rows, label="y", score="p", require=requirement, **options)
    return audit.requirements[0].verdict


def repeated(rows, times):
    return {name: np.tile(column, times) for name, column in rows.items()}


def labelled_by(rows, chance, seed=0):
    is_labelled = np.random.default_rng(seed).random(len(rows["y"])) < chance
    return rows | {"y": np.where(is_labelled, rows["y"], np.nan)}


def by_month(*parts):
    rows = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    days = [f"2024-{month:02}-15" for month in range(1, len(parts) + 1)]
    return rows | {"day": np.repeat(days, [len(part["p"]) for part in parts])}


MONTHLY = {"time": "day", "period": "month"}


def test_a_file_appended_to_itself_is_noticed_and_with_its_id_is_no_surer():
    rows = calibrated(1500) | {"id": np.arange(1500)}
    once, twice = (demur.audit(r, label="y", score="p") for r in (rows, repeated(rows, 2)))
    assert not once.doubts
    assert "2 times" in doubts(twice)["repeats"]
    assert "--cluster" in doubts(twice)["repeats"]
    told = demur.audit(repeated(rows, 2), label="y", score="p", cluster="id")
    assert not told.doubts
    for name in ("accuracy", "brier", "auc", "tpr", "calibration_slope"):
        ours, theirs = getattr(told.overall, name), getattr(once.overall, name)
        assert ours.high - ours.low == pytest.approx(theirs.high - theirs.low, rel=0.15), name


def test_a_file_that_is_partly_repeated_is_noticed_but_rounded_scores_are_not():
    rows = calibrated(2000)
    partly = {name: np.append(column, column[:900]) for name, column in rows.items()}
    assert "repeats" in doubts(demur.audit(partly, label="y", score="p"))
    for digits in (2, 3, 4):
        assert not demur.audit(label=rows["y"], score=rows["p"].round(digits)).doubts


@pytest.mark.parametrize("clusters", [1, 5])
def test_with_too_few_clusters_nothing_holds(clusters):
    rows = calibrated(60_000) | {"site": np.arange(60_000) % clusters}
    assert verdict(rows, "calibration") == "holds"
    audit = demur.audit(rows, label="y", score="p", cluster="site", require="auc>0.5")
    assert audit.overall.calibration.verdict == audit.requirements[0].verdict == "undecided"
    assert "at least 6" in audit.overall.calibration.summary
    assert "--segment" in doubts(audit)["clusters"]


def test_an_undecided_claim_counts_the_clusters_or_labels_that_would_settle_it():
    rows = repeated(calibrated(40) | {"site": np.arange(40)}, 50)
    found = demur.audit(rows, label="y", score="p", cluster="site").overall.calibration
    assert found.summary.startswith("Too few clusters")
    assert found.rows_needed > 1000
    few = demur.audit(labelled_by(calibrated(5000), 0.05), label="y", score="p", chance="uniform")
    assert few.overall.calibration.summary.startswith("Too few labels")
    assert few.overall.calibration.rows_needed > 5000
    assert "Gather more labels" in str(few)


@pytest.mark.parametrize("flag", ["segment", "by"])
@pytest.mark.parametrize("cluster", ["site", "code"])
def test_a_slice_that_is_one_cluster_has_no_verdict(flag, cluster):
    rows = repeated(calibrated(180) | {"site": np.arange(180) % 9}, 40)
    rows["code"] = rows["site"] + 100
    wanted = ["site.calibration", "site.3.calibration", "site.3.auc>0.5", "site.accuracy>=0"]
    wanted += ["site.equal_opportunity"] * (flag == "by")
    options = {"label": "y", "score": "p", "require": wanted, flag: "site"}
    assert demur.audit(rows, **options).requirements[0].verdict == "fails"
    audit = demur.audit(rows, **options, cluster=cluster)
    for each in audit.requirements:
        assert (each.verdict, "smaller unit" in each.summary) == ("undecided", True), each
    assert "Each slice of 'site' is one cluster" in " ".join(audit.notes)


def test_a_cluster_column_that_no_rows_share_is_told_of_and_counted_whole():
    rows = calibrated(1200) | {"id": np.arange(1200)}
    audit = demur.audit(rows, label="y", score="p", cluster="id", require="clusters>=30")
    assert "No two rows share a value of 'id'" in " ".join(audit.notes)
    assert audit.requirements[0].summary == "clusters is 1,200."


def test_labels_picked_by_the_score_give_the_figures_of_all_the_rows():
    rows = calibrated(40_000)
    rows["p"] = rows["p"] ** 1.5
    chance = np.where(rows["p"] >= 0.5, 0.3, 0.02)
    few = labelled_by(rows, chance) | {"chance": chance}
    full = demur.audit(rows, label="y", score="p")
    found = demur.audit(few, label="y", score="p", chance="chance")
    assert (found.rows.used, found.rows.labelled) == (40_000, np.isfinite(few["y"]).sum())
    assert not found.doubts
    assert found.overall.selection_rate == full.overall.selection_rate
    for name in ("base_rate", "tpr", "accuracy", "brier", "auc"):
        figure = getattr(found.overall, name)
        assert figure.low < getattr(full.overall, name).value < figure.high, name
        assert figure.high - figure.low < 0.08, name


def test_a_chance_of_one_changes_no_figure_whatever_the_proxy():
    rows = calibrated(500) | {"chance": np.ones(500), "judge": np.arange(500) % 2}
    plain = demur.audit(rows, label="y", score="p")
    drawn = demur.audit(rows, label="y", score="p", chance="chance", proxy="judge")
    for name in ("base_rate", "tpr", "accuracy", "brier", "auc", "log_loss"):
        ours, theirs = getattr(drawn.overall, name), getattr(plain.overall, name)
        assert ours.value == pytest.approx(theirs.value), name
        assert (ours.low, ours.high) == pytest.approx((theirs.low, theirs.high), abs=0.005), name


@pytest.mark.parametrize("picked_by", ["score", "judge", "group"])
def test_labels_that_are_no_uniform_sample_pass_nothing(picked_by):
    rows = calibrated(20_000)
    rows["judge"] = rows["y"].copy()
    is_likely = {"score": rows["p"] > 0.5, "judge": rows["judge"] == 1, "group": rows["g"] == "a"}
    few = labelled_by(rows, np.where(is_likely[picked_by], 0.1, 0.01))
    audit = demur.audit(few, label="y", score="p", by="g", proxy="judge", require="auc>0.6")
    assert "no uniform sample" in doubts(audit)["labels"]
    assert audit.requirements[0].verdict == "undecided"
    assert verdict(labelled_by(rows, 0.04), "auc>0.6", by="g", proxy="judge") == "holds"


def test_picked_rows_that_were_never_labelled_pass_nothing():
    rows = labelled_by(calibrated(20_000), 0.025) | {"chance": np.full(20_000, 0.05)}
    assert verdict(rows, "auc>0.6", chance="chance") == "undecided"
    assert verdict(rows, "selection_rate>0.1", chance="chance") == "holds"


def test_a_proxy_that_agrees_with_the_model_does_not_vouch_for_it():
    rows = calibrated(20_000)
    few = labelled_by(rows, 0.015) | {"judge": rows["p"] >= 0.5}
    assert verdict(few, "accuracy>0.85", proxy="judge") == "fails"


def test_segments_make_no_parity_claim_and_a_failing_one_is_among_the_verdicts():
    rows = calibrated(12_000) | {"grade": np.arange(12_000) % 12 + 1}
    rows["p"] = np.where(rows["grade"] == 10, rows["p"] / 3, rows["p"])
    audit = demur.audit(rows, label="y", score="p", segment="grade")
    grades = audit.segments["grade"]
    assert list(grades) == [str(grade) for grade in range(1, 13)]
    assert [name for name, own in grades.items() if own.calibration.verdict == "fails"] == ["10"]
    assert grades["10"].observed_expected.low < 3 < grades["10"].observed_expected.high
    assert not audit.fairness
    assert "Calibration in each grade. It fails in 1 of 12: '10'." in full_text(audit)


def test_a_change_over_time_is_found_and_gated():
    worse = calibrated(4000, seed=2)
    worse["y"] = np.random.default_rng(0).permutation(worse["y"])
    rows = by_month(calibrated(4000), calibrated(4000, seed=1), worse)
    found = demur.audit(rows, label="y", score="p", **MONTHLY).periods
    assert found["2024-02"].change["auc"].low < 0 < found["2024-02"].change["auc"].high
    drop = found["2024-03"].change["auc"]
    assert drop.value == pytest.approx(found["2024-03"].auc.value - found["2024-01"].auc.value)
    assert drop.high < -0.25
    wanted = {
        "auc>=0.65": "holds",
        "period.first.auc>=0.65": "holds",
        "period.last.auc>=0.65": "fails",
        "period.auc>=0.65": "fails",
        "period.2024-02.change.auc>-0.05": "holds",
        "period.last.psi<0.1": "holds",
    }
    audit = demur.audit(rows, label="y", score="p", require=list(wanted), **MONTHLY)
    assert {each.requirement: each.verdict for each in audit.requirements} == wanted
    named = demur.audit(rows, label="y", score="p", reference="day=2024-03", **MONTHLY).periods
    assert named["2024-01"].change["auc"].value == pytest.approx(-drop.value)


@pytest.mark.parametrize("chance", [None, "uniform"])
def test_a_period_with_no_labels_yet_shows_its_scores_and_passes_nothing(chance):
    first = labelled_by(calibrated(4000), 0.2 if chance else 1)
    rows = by_month(first, labelled_by(calibrated(4000, seed=1, centre=0.5), 0))
    options = {"label": "y", "score": "p", "chance": chance, **MONTHLY}
    audit = demur.audit(rows, require="period.last.auc>=0.6", **options)
    latest = audit.periods["2024-02"]
    assert latest.selection_rate.value == (rows["p"][4000:] >= 0.5).mean()
    assert latest.psi.low > 0.25
    assert latest.auc.value is None
    assert audit.requirements[0].verdict == "undecided"
    assert "2024-02" in doubts(audit)["periods"]
    assert audit.overall.base_rate.value == pytest.approx(audit.periods["2024-01"].base_rate.value)


def test_a_period_with_no_events_has_rates_but_no_auc():
    quiet = calibrated(300, seed=1)
    rows = by_month(calibrated(300), quiet | {"y": 0 * quiet["y"]})
    latest = demur.audit(rows, label="y", score="p", **MONTHLY).periods["2024-02"]
    assert (latest.base_rate.value, latest.observed_expected.value) == (0, 0)
    assert latest.calibration.verdict == "fails"
    assert "no positive" in latest.auc.reason == latest.change["auc"].reason


def test_a_baseline_gives_the_change_in_impact_ratios_and_allows_for_clusters():
    rows = calibrated(3000) | {"id": np.arange(3000)}
    rows["old"] = np.where(rows["g"] == "a", rows["p"] ** 1.5, rows["p"])
    options = {"label": "y", "by": "g", "adverse": False}
    new, old = (demur.audit(rows, score=name, **options).groups["g"]["a"] for name in ("p", "old"))
    once = demur.audit(rows, score="p", baseline="old", **options).baseline
    change = once.groups["g"]["a"]["impact_ratio"]
    assert change.value == pytest.approx(new.impact_ratio.value - old.impact_ratio.value)
    assert change.low > 0.1
    many = demur.audit(repeated(rows, 9), score="p", baseline="old", cluster="id", **options)
    for name in ("brier", "auc", "accuracy"):
        assert many.baseline.overall[name].low == pytest.approx(once.overall[name].low, abs=0.001)
    assert many.baseline.groups["g"]["a"]["impact_ratio"].low == pytest.approx(change.low, abs=0.01)


def test_repeats_make_no_hidden_subgroup_once_they_are_named():
    rows = calibrated(400) | {"id": np.arange(400), "x": np.random.default_rng(1).random(400)}
    options = {"label": "y", "score": "p", "feature": "x"}
    assert demur.audit(repeated(rows, 60), **options).subgroups
    assert not demur.audit(repeated(rows, 60), **options, cluster="id").subgroups


def test_tallies_of_other_designs_do_not_merge_and_those_of_one_share_their_clusters():
    rows = calibrated(600) | {"site": np.arange(600) % 20}
    options = {"label": "y", "score": "p"}
    own = demur.tally(rows, **options, cluster="site")
    with pytest.raises(demur.DemurError, match="differ in --cluster"):
        own + demur.tally(rows, **options)
    both = demur.audit(own + own)
    assert both.clusters == 20
    assert_same_audit(both, demur.audit(repeated(rows, 2), **options, cluster="site"))


def blanked(rows, column, where):
    return rows | {column: np.where(where, None, rows[column].astype(object)).tolist()}


def three_months(size=1000):
    rows = by_month(*(calibrated(size, seed) for seed in range(3)))
    return rows, rows["day"] == "2024-03-15"


@pytest.mark.parametrize("column", ["p", "w"])
@pytest.mark.parametrize("lost", [2, 1000])
def test_a_last_period_with_no_usable_row_is_still_the_last(column, lost):
    rows, is_last = three_months()
    rows = blanked(rows | {"w": np.ones(3000)}, column, is_last)
    rows = {name: values[: 2000 + lost] for name, values in rows.items()}
    wanted = ["period.last.auc>0.6", "period.auc>0.6", "period.last.calibration", "day.psi<1"]
    audit = demur.audit(rows, label="y", score="p", weight="w", require=wanted, **MONTHLY)
    for each in audit.requirements:
        assert each.verdict == "undecided"
        assert "'2024-03'" in each.summary
        assert "no row has a score" in each.summary


@pytest.mark.parametrize("below", [0.3, 1])
def test_a_segment_that_lacks_scores_passes_nothing(below):
    rows = calibrated(3000)
    assert verdict(rows, "g.tpr>=0.4", segment="g") == "holds"
    rows = blanked(rows, "p", (rows["g"] == "b") & (rows["p"] < below))
    audit = demur.audit(
        rows, label="y", score="p", segment="g", require=["g.tpr>=0.4", "g.b.auc>0"]
    )
    assert [each.verdict for each in audit.requirements] == ["undecided"] * 2
    assert "of 'b' in 'g' have a score" in doubts(audit)["rows"]


def test_a_period_that_lacks_some_scores_is_noticed_in_a_saved_tally(tmp_path):
    rows, is_last = three_months()
    rows = blanked(rows, "p", is_last & (np.arange(3000) % 2 == 0))
    demur.tally(rows, label="y", score="p", out=tmp_path / "all.tally", **MONTHLY)
    assert "50.0% of '2024-03' in 'day'" in doubts(demur.audit(tmp_path / "all.tally"))["rows"]


def test_rows_with_no_date_keep_a_period_from_passing_unless_they_are_few():
    rows, is_last = three_months()
    options = {"label": "y", "score": "p", "require": ["period.last.auc>0.6", "auc>0.6"], **MONTHLY}
    undated = blanked(rows, "day", is_last)
    last, overall = demur.audit(undated, **options).requirements
    assert (last.verdict, overall.verdict) == ("undecided", "holds")
    assert last.summary.count("1,000 rows have no date") == 1
    assert demur.audit(undated, where="day!=", **options).requirements[0].verdict == "holds"
    few = demur.audit(blanked(rows, "day", np.arange(3000) < 20), **options).requirements[0]
    assert (few.verdict, "A few rows have no date" in few.summary) == ("holds", True)


@pytest.mark.parametrize(
    ("requirement", "months", "cause"),
    [
        ("baseline.g.auc>0", 2, "by --by only"),
        ("baseline.period.last.auc>0", 2, "by --by only"),
        ("period.last.psi<0.1", 1, "'2024-01' is the reference period"),
        ("period.first.change.auc>0", 2, "'2024-01' is the reference period"),
        ("period.last.change.ks>0", 2, "a change is given only for mean_score"),
        ("g.psi<0.1", 2, "a figure of a period"),
    ],
)
def test_a_requirement_that_cannot_be_judged_says_why(requirement, months, cause):
    rows = by_month(*[calibrated(60)] * months)
    with pytest.raises(demur.DemurError, match=cause):
        verdict(rows, requirement, segment="g", baseline=rows["p"] ** 2, **MONTHLY)


def test_a_baseline_that_beats_the_model_in_many_groups_fails_it():
    rows = calibrated(900)
    rows |= {"old": rows["p"], "p": np.random.default_rng(5).random(900)}
    assert verdict(rows, "baseline.g.auc>0", baseline="old", by="g") == "fails"


def two_samples():
    """A small, poor week and a large, good one, with 300 labels each."""
    poor = calibrated(1000) | {"p": np.random.default_rng(5).random(1000)}
    weeks = [poor, calibrated(9000, seed=1)]
    right = np.concatenate([(week["p"] >= 0.5) == week["y"] for week in weeks]).mean()
    chances = [np.full(len(week["y"]), 300 / len(week["y"])) for week in weeks]
    return [labelled_by(w, c) | {"c": c} for w, c in zip(weeks, chances, strict=True)], right


def test_parts_with_other_labelled_shares_need_their_chances(tmp_path):
    (weeks, right), options = two_samples(), {"label": "y", "score": "p"}
    paths = [tmp_path / "first.parquet", tmp_path / "second.parquet"]
    for week, path in zip(weeks, paths, strict=True):
        pq.write_table(pa.table(week), path)
    tallies = [demur.tally(week, **options, chance="uniform") for week in weeks]
    tallies[0].save(tmp_path / "first.tally")
    for data in (tallies, paths, [tmp_path / "first.tally", paths[1]]):
        with pytest.raises(demur.DemurError, match=r"no one chance.*give it as --chance"):
            demur.audit(data, **options, chance="uniform")
    found = demur.audit([demur.tally(week, **options, chance="c") for week in weeks])
    assert found.overall.accuracy.low < right < found.overall.accuracy.high


def test_many_parts_of_one_uniform_sample_merge():
    rows = labelled_by(calibrated(3000), 0.03)
    parts = [{name: column[at::60] for name, column in rows.items()} for at in range(60)]
    options = {"label": "y", "score": "p", "chance": "uniform"}
    tallies = [demur.tally(part, **options) for part in parts]
    assert min(each.rows.labelled for each in tallies) == 0
    assert_same_audit(demur.audit(sum(tallies)), demur.audit(rows, **options), tolerance=1e-6)


@pytest.mark.parametrize("flags", [MONTHLY, {"segment": "day"}])
def test_slices_with_other_labelled_shares_pass_nothing(flags):
    rows = by_month(*two_samples()[0])
    assert verdict(rows, "auc>0.5", chance="uniform", **flags) == "undecided"
    assert verdict(rows, "auc>0.5", chance="c", **flags) == "holds"


@pytest.mark.parametrize("design", [{}, {"chance": "uniform", "cluster": "id"}])
def test_a_period_with_no_labels_yet_can_be_tallied(design, tmp_path):
    first = labelled_by(calibrated(1000), 0.3 if design else 1)
    rows = by_month(first, labelled_by(calibrated(1000, seed=1, centre=1), 0))
    rows["id"] = np.arange(2000) % 400
    options = {"label": "y", "score": "p", **MONTHLY, **design}
    old, new = tmp_path / "old.tally", tmp_path / "new.tally"
    demur.tally(rows, **options, where="day<2024-02", out=old)
    demur.tally(rows, **options, where="day>=2024-02", out=new)
    for paths in ([old, new], [new, old]):
        audit = demur.audit(paths, require="period.last.psi<0.1")
        assert audit.requirements[0].verdict == "fails"
    whole, both = demur.audit(rows, **options), demur.load(new) + demur.load(old)
    assert isinstance(both, demur.Tally)
    assert_same_audit(demur.audit(both), whole, ignore=["/rows/read", "filtered"], tolerance=1e-6)
    with pytest.raises(demur.DemurError, match="No row has a label in 'y' yet"):
        demur.audit(new)
