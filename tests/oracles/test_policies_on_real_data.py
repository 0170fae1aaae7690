import pytest

import demur
from benchmarks.policy import real


def test_resnet50_temperature(public_table):
    """Mukhoti et al., 2020."""
    path = public_table("cifar10_resnet50_cross_entropy_logits.parquet")
    policy = demur.fit(path, logits="logit_*", where="split=val", calibrator="temperature")
    assert policy.calibrator.temperature == pytest.approx(2.49752, abs=1e-5)
    test = real.pd.read_parquet(path).query("split == 'test'")
    overall = demur.audit(probs=policy.apply(test).probability, label=test.label).overall
    assert [overall.ece.value, overall.log_loss.value] == pytest.approx(
        [0.013730, 0.203814], abs=1e-6
    )


def test_clinc150_temperature(public_table):
    path = public_table("clinc150_tfidf_logits.parquet")
    policy = demur.fit(path, logits="logit_*", where=["split=val", "label!=-1"])
    assert policy.calibrator.temperature == pytest.approx(0.611695, abs=1e-6)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("score", real.SCORES)
@pytest.mark.parametrize("table", real.TABLES)
def test_auto_keeps_up_with_the_best_of_scikit_learn(public_table, table, score):
    _, ours, rivals = real.auto_against_sklearn(public_table(f"{table}_predictions.parquet"), score)
    assert ours <= min(rivals.values()) + 0.002


@pytest.mark.parametrize("score", ["p_naive_bayes", "p_forest"])
def test_multicalibration_leaves_the_worst_group_better_than_isotonic(public_table, score):
    path = public_table("adult_predictions.parquet")
    fitting, test = real.halves(path)
    plain = demur.fit(fitting, score=score, calibrator="isotonic").apply(test).probability
    ways = [[column] for column in real.GROUPS]
    ours = real.worst_group(test, real.multicalibrated(path, score, seed=0), ways)
    assert ours < 0.7 * real.worst_group(test, plain, ways)
