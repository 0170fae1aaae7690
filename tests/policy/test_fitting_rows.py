"""Fitting on rows that were resampled, clustered, picked by chance or cut off; and auto's split."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import demur
from benchmarks.policy import auto
from demur.core.predictions import Kind, Predictions
from demur.core.sampling import folds, split
from tests.helpers import calibrated

ROWS = pd.DataFrame(calibrated(4000, centre=-2.5, spread=2))
POSITIVES, NEGATIVES = ROWS[ROWS.y == 1], ROWS[ROWS.y == 0]
EVEN = pd.concat([POSITIVES, NEGATIVES[: len(POSITIVES)]])
COPIES = pd.concat([NEGATIVES, POSITIVES[:100].sample(1000, replace=True, random_state=0)])


def fit(rows=ROWS, **options):
    return demur.fit(rows, **{"label": "y", "score": "p", "calibrator": "none", **options})


def test_a_calibrated_nine_tenths_at_even_odds_is_one_half_at_a_base_rate_of_a_tenth():
    policy = fit({"y": [1] * 9 + [0, 1] + [0] * 9, "p": [0.9] * 10 + [0.1] * 10}, base_rate=0.1)
    assert policy.apply(score=[0.9]).probability == pytest.approx([0.5], abs=1e-15)
    assert "Positives are 10% of new rows" in policy.guarantee.assumes


def test_a_base_rate_repairs_taiwans_undersampled_scores(public_table):
    path = public_table("taiwan_credit_predictions.parquet")
    rate, without, repaired = auto.undersampled(path, "p_boosting")
    assert abs(repaired - rate) < 0.01 < 0.1 < without - rate


def test_a_precision_at_a_base_rate_is_that_of_the_rows_in_use():
    def precision(**options):
        return ROWS.y[fit(EVEN, min_precision=0.6, **options).apply(ROWS).decision == 1].mean()

    assert precision() < 0.4 < 0.6 < precision(base_rate=ROWS.y.mean()) < 0.75


def test_a_base_rate_leaves_a_recall_as_it_is():
    assert fit(EVEN, min_recall=0.9, base_rate=0.01).rule == fit(EVEN, min_recall=0.9).rule


@pytest.mark.parametrize(
    ("rows", "options", "sign", "cure"),
    [
        (ROWS[ROWS.p > 0.3], {"min_recall": 0.9}, "stop abruptly at 0.3", None),
        (ROWS, {"min_recall": 0.9, "where": "p>=0.1"}, "stop abruptly at 0.1", {"where": None}),
        (EVEN, {"min_precision": 0.6}, "Exactly half", {"base_rate": 0.2}),
        (EVEN, {"cost_fp": 1, "cost_fn": 5}, "Exactly half", {"base_rate": 0.2}),
        (EVEN, {"max_error": 0.3}, "Exactly half", {"base_rate": 0.2}),
        (EVEN, {"budget": 0.2}, "Exactly half", {"base_rate": 0.2}),
        (EVEN, {"min_recall": 0.9, "budget": 0.2}, "Exactly half", {"base_rate": 0.2}),
        (COPIES, {"min_recall": 0.9}, "seem to be copies", {"cluster": COPIES.index.to_numpy()}),
        (EVEN, {"base_rate": 0.2}, "still off", {"calibrator": "platt"}),
    ],
)
def test_rows_that_belie_the_promise_get_a_note_beside_it(rows, options, sign, cure):
    policy = fit(rows, **options)
    assert sign in policy.notes[0]
    assert sign in " ".join(str(policy).split()).partition("Reads")[0]
    assert cure is None or sign not in str(fit(rows, **options | cure).notes)


@pytest.mark.parametrize("decimals", [1, 2, 3, 9])
@pytest.mark.parametrize("size", [500, 4000])
def test_a_plain_sample_gets_no_such_note(size, decimals):
    assert not fit(ROWS[:size].round(decimals), min_recall=0.8, min_precision=0.3).notes


def test_a_recall_is_not_promised_of_positives_with_no_score():
    rows = ROWS.assign(p=ROWS.p.where(~ROWS.index.isin(POSITIVES.index[:30])))
    policy = fit(rows, min_recall=0.98)
    assert policy.guarantee.claim.startswith("Scores are missing")
    assert float(policy.notes[0].partition("% of the positives have no score")[0]) == (
        pytest.approx(3000 / len(POSITIVES), abs=0.05)
    )
    assert not fit(rows, min_precision=0.5).notes


def test_a_group_that_misses_an_overall_recall_is_named():
    rows = ROWS.assign(p=ROWS.p.where(ROWS.g != "c", ROWS.p / 4))
    (note,) = fit(rows, min_recall=0.8, by="g").notes
    assert "some miss it: 'c' " in note
    assert not fit(rows, min_recall=0.8, per="g").notes


def test_no_cluster_is_split():
    cluster = np.random.default_rng(0).integers(40, size=300)
    rows = Predictions(Kind.PROBABILITY, np.zeros(300), extras={"cluster": cluster})
    random = np.random.default_rng(0)
    for first, second in (split(rows, [0.5, 0.5], random), *folds(rows, random)):
        assert (first + second == 1).all()
        assert 0 < first.sum() < 300
        assert not set(cluster[first > 0]) & set(cluster[second > 0])


def test_copies_in_one_cluster_add_no_evidence():
    once, many = ROWS[:900], ROWS.loc[np.arange(900).repeat(5)]
    policy = fit(many, min_recall=0.9, cluster=many.index.to_numpy())
    assert policy.rule == fit(once, min_recall=0.9).rule != fit(many, min_recall=0.9).rule
    assert "approximate" in policy.guarantee.assumes


def test_a_chance_weights_a_labelled_row_by_its_inverse():
    chance = np.where(ROWS.p > 0.3, 1, 0.5)
    is_picked = np.random.default_rng(0).random(len(ROWS)) < chance
    options = {"min_recall": 0.8, "calibrator": "platt"}
    policy = fit(ROWS.assign(y=ROWS.y.where(is_picked)), chance=chance, **options)
    weighted = fit(ROWS[is_picked], weight=1 / chance[is_picked], **options)
    assert (policy.calibrator, policy.rule, policy.notes) == (
        weighted.calibrator,
        weighted.rule,
        (),
    )
    assert "approximate" in policy.guarantee.assumes
    lazy = fit(ROWS.assign(y=ROWS.y.where(ROWS.p > 0.3)), chance=chance, **options)
    assert lazy.guarantee.claim.startswith("Labels are missing")


def labelled(chance, rows=ROWS):
    return rows.assign(y=rows.y.where(np.random.default_rng(0).random(len(rows)) < chance))


@pytest.mark.parametrize(
    ("true", "stated", "cause"),
    [
        (np.where(ROWS.p > 0.2, 1, 0.05), "uniform", "The labels are no uniform sample: among"),
        (np.where(ROWS.index < 150, 0, 0.5), np.full(4000, 0.5), "among 'few', the labelled"),
    ],
)
def test_chances_that_leave_some_rows_out_narrow_the_claim(true, stated, cause):
    rows = ROWS.assign(g=np.where(ROWS.index < 150, "few", "most"))
    policy = fit(labelled(true, rows), chance=stated, min_recall=0.8, by="g")
    assert policy.guarantee.claim.startswith("Labels are missing")
    assert cause in policy.notes[0]
    assert "The policy is fitted to the rows that have one" in policy.notes[0]
    assert "can hold" not in policy.notes[0]


def test_a_uniform_sample_is_as_its_labelled_rows():
    rows = labelled(0.5)
    policy = fit(rows, chance="uniform", min_recall=0.8)
    assert (policy.rule, policy.notes) == (fit(rows.dropna(), min_recall=0.8).rule, ())


def test_a_group_with_no_label_is_named_however_small():
    rows = ROWS.assign(g=ROWS.g.where(ROWS.index > 1, "Tiny"), y=ROWS.y.where(ROWS.index > 1))
    policy = fit(rows, min_recall=0.8, per="g")
    assert policy.notes[0].startswith("No row of 'Tiny' has a label.")
    assert policy.guarantee.claim.startswith("Labels are missing")


@pytest.mark.parametrize("goal", [{"min_recall": 0.9}, {"max_error": 0.01}], ids=str)
def test_thinly_sampled_rows_count_though_none_of_them_was_drawn(goal):
    rank = ROWS.p.rank()
    thin, stray = (np.where(rank <= size, 1e-4, 1) for size in (400, 1))
    with pytest.raises(demur.DemurError, match="lowest chances"):
        fit(ROWS.assign(y=ROWS.y.where(thin == 1)), chance=thin, **goal)
    lacks_one = ROWS.assign(y=ROWS.y.where(stray == 1))
    assert fit(lacks_one, chance=stray, **goal).rule == fit(lacks_one.dropna(), **goal).rule


@pytest.mark.parametrize("seed", range(4))
def test_a_group_is_not_lost_in_the_split(seed):
    rows = ROWS[:800].assign(g=np.where(np.arange(800), "most", "X"))
    options = {"per": "g", "calibrator": "platt", "seed": seed}
    with pytest.raises(demur.DemurError, match=r"'X'( has 1 row,|\. With so few).* 34 rows"):
        fit(rows, max_error=0.2, **options)
    policy = fit(rows, budget=0.2, **options)
    assert "so few rows of 'X'" in policy.notes[-1]
    assert not policy.apply(rows).abstain[0]


def test_a_samples_own_file_needs_its_chances_and_every_label(cli, tmp_path):
    rows, picked = tmp_path / "rows.csv", tmp_path / "picked.csv"
    ROWS[["p"]].to_csv(rows, index_label="id")
    cli("sample", rows, "--score", "p", "--id", "id", "--size", 900, "--out", picked)
    sample = pd.read_csv(picked).join(ROWS.y, on="id")
    assert not fit(sample, chance="demur_chance", min_recall=0.7).notes
    assert "Give --chance demur_chance" in fit(sample, min_recall=0.7).notes[0]
    sample["y"] = sample.y.where((sample.y == 0) | (sample.p > 0.15))
    merged = ROWS[["p"]].join(sample.set_index("id")[["y", "demur_chance"]])
    for given in (sample, merged):
        with pytest.raises(demur.DemurError, match="picked but not labelled"):
            fit(given, chance="demur_chance", min_recall=0.7)


def test_a_samples_labels_can_come_in_a_second_file(cli, tmp_path):
    rows, picked, out = (tmp_path / name for name in ("rows.csv", "picked.csv", "policy.json"))
    ROWS[["p"]].to_csv(rows, index_label="id")
    assert (
        cli("sample", rows, "--score", "p", "--id", "id", "--size", 900, "--out", picked).status
        == 0
    )
    labelled = pd.read_csv(picked).join(ROWS.y, on="id")
    labelled.to_csv(picked, index=False)
    flags = ["--label", "y", "--score", "p", "--id", "id", "--chance", "demur_chance"]
    flags += ["--labels", picked, "--min-recall", 0.7, "--calibrator", "none"]
    ran = cli("fit", rows, *flags, "--out", out)
    assert (ran.status, ran.err) == (0, "")
    expected = fit(labelled, weight=1 / labelled.demur_chance, min_recall=0.7).apply(ROWS)
    assert (demur.load(out).apply(ROWS).decision == expected.decision).all()
    assert "also an input" in cli("fit", rows, *flags, "--out", picked).err


def test_auto_spends_only_a_pilot_on_a_calibrated_model():
    policy, plain = fit(calibrator="auto", max_error=0.05), fit(max_error=0.05)
    assert policy.data.rule_rows == 3600
    assert policy.apply(ROWS).abstain.mean() <= plain.apply(ROWS).abstain.mean() + 0.03


def test_auto_gives_half_the_rows_to_a_plain_fault():
    policy = fit(ROWS.assign(p=expit(logit(ROWS.p) + 2)), calibrator="auto", max_error=0.05)
    assert (policy.data.calibrator_rows, policy.data.rule_rows) == (2000, 2000)
    assert policy.rule_reads == "calibrated"


@pytest.mark.parametrize("goal", [{"budget": 0.1}, {"max_error": 0.1, "threshold": 0.3}], ids=str)
def test_auto_keeps_the_calibrator_for_a_budget_or_a_threshold(goal):
    policy = fit(calibrator="auto", **goal)
    assert (policy.rule_reads, policy.data.rule_rows) == ("calibrated", 2000)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("size", [300, 600])
def test_auto_repairs_a_model_of_balanced_rows_from_few_rows(size, seed):
    rows = ROWS[:size].assign(p=expit(logit(ROWS.p[:size]) + 1.5))
    assert fit(rows, calibrator="auto", max_error=0.2, seed=seed).rule_reads == "calibrated"


def test_a_fault_that_autos_pilot_missed_gets_a_note():
    rows = ROWS.assign(p=expit(logit(ROWS.p) + 0.4))
    policies = (fit(rows, calibrator="auto", max_error=0.2, seed=seed) for seed in range(9))
    policy = next(each for each in policies if each.rule_reads == "model")
    found = policy.apply(rows)
    share = np.mean((found.decision == 1) != (found.probability >= 0.5))
    (note,) = policy.notes
    assert float(re.search(r"for ([\d.]+)%", note)[1]) == pytest.approx(100 * share, abs=0.5)
    assert f"--calibrator {policy.calibrator.kind} " in note


def test_a_top_label_is_calibrated_and_passed_on_and_an_unknown_label_is_an_error():
    given = pd.DataFrame(calibrated(2000, centre=1.5))
    rows = {"said": given.g, "truth": given.g.where(given.y == 1, "other"), "sure": given.p**0.3}
    roles = {"label": "truth", "prediction": "said", "confidence": "sure"}
    policy = demur.fit(rows, **roles, calibrator="beta", max_error=0.1)
    found = policy.apply(rows)
    assert policy.data.rows == 2000
    assert np.abs(found.probability - given.p).mean() < 0.03
    assert (found.decision == given.g)[~found.abstain].all()
    assert 0.05 < 1 - given.y[~found.abstain].mean() < 0.1
    with pytest.raises(demur.DemurError, match="--max-error, --budget or --reject-cost"):
        demur.fit(rows, **roles, min_recall=0.9)
