import numpy as np
import pytest

import demur
from tests.helpers import calibrated


def selection(hits, sizes, **options):
    """Demographic parity between groups with these numbers selected."""
    count = [n for hit, size in zip(hits, sizes, strict=True) for n in (hit, size - hit)]
    by = np.repeat(np.arange(len(sizes)), 2)
    audit = demur.audit(prediction=[1, 0] * len(sizes), by=by, count=count, **options)
    return audit.fairness["group"].demographic_parity


def test_a_significant_gap_within_the_tolerance_holds():
    finding = selection([500_000, 510_000], [10**6, 10**6])
    assert finding.p_value < 1e-10
    assert finding.verdict == "holds"


def test_a_wide_gap_in_few_rows_is_undecided_and_the_rows_it_asks_for_decide_it():
    finding = selection([10, 14], [20, 20])
    assert finding.verdict == "undecided"
    scale = -(-finding.rows_needed // 40)
    assert selection([10 * scale, 14 * scale], [20 * scale] * 2).verdict == "fails"


def test_a_failure_names_the_pair_that_shows_it():
    finding = selection([2, 3000, 5000], [2, 10_000, 10_000])
    assert finding.witness["groups"] == ["2", "1"]
    assert finding.gap.value == pytest.approx(0.7)


def test_a_small_gap_with_a_poor_ratio_fails():
    finding = selection([100, 500], [10_000, 10_000])
    assert finding.gap.high < 0.05
    assert finding.verdict == "fails"


def test_parity_holds_only_once_the_ratio_is_shown():
    finding = selection([10, 10], [1000, 1000])
    assert finding.gap.high < 0.05
    assert finding.verdict == "undecided"
    assert selection([1000, 1000], [100_000, 100_000]).verdict == "holds"


def test_opposite_gaps_in_equalized_odds_do_not_cancel():
    audit = demur.audit(
        label=[1, 1, 0, 0] * 2,
        prediction=[1, 0, 1, 0] * 2,
        by=list("aaaabbbb"),
        count=[900, 100, 100, 900, 700, 300, 300, 700],
    )
    finding = audit.fairness["group"].equalized_odds
    assert (finding.verdict, finding.gap.value) == ("fails", pytest.approx(0.2))


@pytest.mark.parametrize("population", [False, True])
def test_a_gross_fault_on_few_rows_fails_although_the_gap_is_small(population):
    audit = demur.audit(
        score=[0.5, 0.5, 0.95, 0.95],
        label=[0, 1, 0, 1],
        count=[48_750, 48_750, 2000, 500],
        tolerance=0.05,
        population=population,
    )
    finding = audit.overall.calibration
    assert finding.gap.value < 0.05
    assert finding.verdict == "fails"
    assert (finding.witness["score_low"], finding.witness["outcome_rate"]) == (0.95, 0.2)


def test_a_rare_event_at_double_its_scores_fails():
    audit = demur.audit(score=[0.001, 0.001], label=[0, 1], count=[99_800, 200])
    assert audit.overall.calibration.gap.value == pytest.approx(0.5)
    assert audit.overall.calibration.verdict == "fails"


def test_the_calibration_gap_is_the_worst_of_all_score_ranges():
    rows = calibrated(60)
    order = np.argsort(rows["p"])
    residual = (rows["y"] - rows["p"])[order]
    worst = max(abs(residual[i:j].sum()) for i in range(60) for j in range(i + 1, 61))
    expected = worst / min(rows["y"].sum(), 60 - rows["y"].sum())
    assert demur.audit(rows).overall.calibration.gap.value == pytest.approx(expected)


def test_certain_scores_with_one_outcome_have_no_gap_to_divide():
    right = demur.audit(score=[0, 0], label=[0, 0], count=[50, 50]).overall.calibration
    wrong = demur.audit(score=[1, 1], label=[0, 0], count=[50, 50]).overall.calibration
    assert (right.verdict, right.gap.value, right.gap.infinite) == ("undecided", None, False)
    assert (wrong.verdict, wrong.gap.infinite) == ("fails", True)


def test_a_higher_confidence_level_widens_the_intervals():
    usual, sure = (demur.audit(calibrated(500), confidence_level=c).overall for c in (0.95, 0.999))
    assert sure.auc.low < usual.auc.low < usual.auc.high < sure.auc.high


def test_the_tradeoff_binds_only_where_base_rates_differ():
    rows = calibrated(20_000)
    assert not demur.audit(rows, by="g").tradeoffs["g"].binds
    rows["g"] = np.where(
        rows["p"] + np.random.default_rng(1).normal(0, 0.5, 20_000) > 0.4, "a", "b"
    )
    audit = demur.audit(rows, by="g")
    tpr, ppv = audit.overall.tpr.value, audit.overall.ppv.value
    assert audit.tradeoffs["g"].binds
    for budget in audit.tradeoffs["g"].budgets:
        # A group with this base rate and these two rates has that precision again.
        share, fpr = budget.base_rate.value, budget.forced_fpr.value
        assert share * tpr / (share * tpr + (1 - share) * fpr) == pytest.approx(ppv)
        assert budget.spent.value == pytest.approx(rows["p"][rows["g"] == budget.group].mean())


def test_the_rows_asked_for_mostly_settle_a_true_claim_over_many_groups():
    random = np.random.default_rng(0)

    def fair_coin(size):
        return selection(random.binomial(size, 0.5, 10), [size] * 10)

    needed = fair_coin(300).rows_needed
    assert [fair_coin(needed // 10).verdict for _ in range(10)].count("holds") >= 9


def test_one_surprising_row_is_no_gross_fault_in_a_population():
    audit = demur.audit(calibrated(8000, spread=3), population=True, tolerance=0.05)
    assert audit.overall.calibration.verdict == "holds"


@pytest.mark.parametrize("weight", [None, [0.3]])
def test_a_vanishing_score_that_is_right_is_not_called_certain_and_wrong(weight):
    gap = demur.audit(score=[5e-324], label=[0], weight=weight).overall.calibration.gap
    assert (gap.value, gap.infinite) == (None, False)
