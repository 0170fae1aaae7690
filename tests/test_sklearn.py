import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.datasets import make_classification
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, cross_val_score, cross_validate
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC, NuSVC
from sklearn.utils.estimator_checks import estimator_checks_generator

import demur
from demur.sklearn import PolicyClassifier

X, Y = make_classification(3000, n_informative=4, n_redundant=14, flip_y=0.1, random_state=0)


# A sampling weight is not a repeat, so it is split as one row. The array API is not supported.
CHECKS = [
    pytest.param(estimator, check, id=check.func.__name__)
    for estimator, check in estimator_checks_generator(PolicyClassifier())
    if not check.func.__name__.startswith(("check_sample_weight_equivalence", "check_array_api"))
]


@pytest.mark.parametrize(("estimator", "check"), CHECKS)
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_grid_search_over_a_pipeline_prefers_calibration():
    pipeline = make_pipeline(StandardScaler(), PolicyClassifier(GaussianNB()))
    grid = {"policyclassifier__calibrator": ["none", "platt"]}
    search = GridSearchCV(pipeline, grid, scoring="neg_log_loss", cv=3).fit(X, Y)
    assert search.best_params_ == {"policyclassifier__calibrator": "platt"}


@pytest.mark.parametrize(
    "goal",
    [
        {"min_recall": 0.9},
        {"min_precision": 0.85},
        {"min_recall": 0.9, "min_precision": 0.85},
        {"min_recall": 0.9, "budget": 0.1},
        {"cost_fp": 1, "cost_fn": 5, "base_rate": 0.2},
        {"budget": 0.2, "threshold": 0.3},
    ],
    ids=str,
)
def test_a_goal_about_the_event_decides_as_fit_does(goal):
    model, options = GaussianNB().fit(X[:1000], Y[:1000]), {"calibrator": "isotonic", **goal}
    wrapped = PolicyClassifier(FrozenEstimator(model), **options).fit(X[1000:], Y[1000:])
    score = model.predict_proba(X[1000:])[:, 1]
    expected = demur.fit(label=Y[1000:], score=score, **options).apply(score=score)
    is_answered, predicted = np.not_equal(expected.decision, None), wrapped.predict(X[1000:])
    assert (predicted == expected.decision)[is_answered].all()
    assert is_answered.all() or (wrapped.predict_abstain(X[1000:]) == ~is_answered).all()
    assert predicted[Y[1000:] == 1].mean() >= goal.get("min_recall", 0)


def test_predict_is_said_to_void_a_precision_beside_a_recall():
    with pytest.warns(demur.DemurWarning, match="not min_precision.*predict_abstain"):
        PolicyClassifier(GaussianNB(), min_recall=0.8, min_precision=0.6).fit(X, Y)


def test_a_goal_about_the_event_needs_two_classes():
    with pytest.raises(demur.DemurError, match="y == that class"):
        PolicyClassifier(GaussianNB(), min_recall=0.9).fit(X, np.arange(len(X)) % 3)


def test_a_frozen_estimator_is_not_refitted_and_every_row_fits_the_policy():
    model = GaussianNB().fit(X[:1000], Y[:1000])
    wrapped = clone(PolicyClassifier(FrozenEstimator(model), budget=0.2)).fit(
        X[1000:2000], Y[1000:2000]
    )
    assert wrapped.policy_.data.rows == 1000
    assert np.array_equal(wrapped.estimator_.theta_, model.theta_)
    assert log_loss(Y[2000:], wrapped.predict_proba(X[2000:])) < log_loss(
        Y[2000:], model.predict_proba(X[2000:])
    )
    assert 0.05 < wrapped.predict_abstain(X[2000:]).mean() < 0.25


def test_sets_keep_the_order_of_classes():
    features, label = make_classification(
        4000, n_informative=9, n_classes=12, n_clusters_per_class=1, random_state=0
    )
    names = np.array([f"class {n}" for n in range(12)])[label]
    wrapped = PolicyClassifier(LinearSVC(), coverage=0.9, holdout=0.6).fit(
        features[:3000], names[:3000]
    )
    members = wrapped.predict_set(features[3000:])
    assert 0.86 < members[wrapped.classes_ == names[3000:, None]].mean() < 0.94
    assert members.sum(axis=1).mean() < 7


def test_fair_thresholds_take_sensitive_features():
    sex = pd.Series(np.where(X[:, 0] + Y > 0.5, "f", "m"), name="sex")
    wrapped = PolicyClassifier(fair="demographic-parity", calibrator="none", holdout=0.7)
    selected = wrapped.fit(X, Y, sensitive_features=sex).predict(X, sex, ids=np.arange(3000))
    assert abs(selected[sex == "f"].mean() - selected[sex == "m"].mean()) < 0.04
    assert wrapped.predict_proba(X).shape == (3000, 2)
    with pytest.raises(ValueError, match="needs each row's"):
        wrapped.predict(X)


@pytest.mark.parametrize(
    ("names", "kept"),
    [
        (["high", "low"], ("high", "low")),
        (["c10", "c2", "c1"], ("c1", "c2", "c10")),
        (["NA", "EU"], ("0", "1")),
        (["a", "A", "b"], ("0", "1", "2")),
    ],
)
def test_the_policy_knows_the_labels_by_name_where_it_can(names, kept):
    features, label = make_classification(
        900, n_informative=6, n_classes=len(names), n_clusters_per_class=1, random_state=0
    )
    model = GaussianNB().fit(features, np.array(names)[label])
    wrapped = PolicyClassifier(FrozenEstimator(model), calibrator="none", coverage=0.9)
    wrapped.fit(features, np.array(names)[label])
    assert wrapped.policy_.classes == kept
    assert wrapped.predict_proba(features) == pytest.approx(model.predict_proba(features))
    assert np.array_equal(wrapped.predict(features), model.predict(features))
    inside = 1 - model.predict_proba(features) <= wrapped.policy_.rule.threshold + 1e-12
    assert np.array_equal(wrapped.predict_set(features), inside)


class Opaque(ClassifierMixin, BaseEstimator):
    """A user's wrapper, which does not say what its margins are."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        self.own_ = clone(self.model).fit(X, y)
        self.classes_ = self.own_.classes_
        return self

    def predict(self, X):
        return self.own_.predict(X)

    def decision_function(self, X):
        return self.own_.decision_function(X)


def several_classes(count):
    return make_classification(
        600, n_informative=6, n_classes=count, n_clusters_per_class=1, class_sep=2, random_state=0
    )


@pytest.mark.parametrize("count", [2, 3, 4])
@pytest.mark.parametrize(
    "make",
    [
        lambda shape, *_: SVC(decision_function_shape=shape),
        lambda shape, *_: NuSVC(decision_function_shape=shape),
        lambda shape, *_: make_pipeline(StandardScaler(), SVC(decision_function_shape=shape)),
        lambda shape, *_: GridSearchCV(SVC(), {"decision_function_shape": [shape]}, cv=2),
        lambda shape, *rows: FrozenEstimator(SVC(decision_function_shape=shape).fit(*rows)),
        lambda shape, *_: OneVsRestClassifier(SVC(decision_function_shape=shape)),
        lambda shape, *_: Opaque(SVC(decision_function_shape=shape)),
    ],
)
def test_pairwise_margins_give_what_one_against_the_rest_does(make, count):
    rows = several_classes(count)
    pairwise, usual = (
        PolicyClassifier(make(shape, *rows), calibrator="temperature").fit(*rows)
        for shape in ("ovo", "ovr")
    )
    assert pairwise.predict_proba(rows[0]) == pytest.approx(usual.predict_proba(rows[0]))
    assert pairwise.score(*rows) > 0.9


def test_an_older_pickle_of_pairwise_margins_says_to_fit_again():
    rows = several_classes(3)
    wrapped = PolicyClassifier(SVC(decision_function_shape="ovo")).fit(*rows)
    vars(wrapped).pop("_has_pairwise_margins", None)
    with pytest.warns(demur.DemurWarning, match="Fit it again"):
        pickle.loads(pickle.dumps(wrapped)).predict(rows[0])


SEX = np.where(X[:, 0] + Y > 0.5, "f", "m")
BY_GROUP = [
    {"fair": "demographic-parity"},
    {"coverage": 0.9, "per": "group"},
    {"calibrator": "multicalibration"},
]
GRID = {"estimator": [DummyClassifier(), LogisticRegression()]}


@pytest.mark.parametrize("options", BY_GROUP)
def test_a_search_routes_the_groups(options):
    wrapped = PolicyClassifier(LogisticRegression(), **{"calibrator": "none"} | options)
    with config_context(enable_metadata_routing=True):
        search = GridSearchCV(wrapped, GRID, cv=2).fit(X, Y, sensitive_features=SEX)
        # Before 1.8, scikit-learn's default scorer passes nothing through a Pipeline.
        is_piped = tuple(map(int, sklearn.__version__.split(".")[:2])) >= (1, 8)
        model = make_pipeline(StandardScaler(), wrapped) if is_piped else wrapped
        scores = cross_val_score(model, X, Y, cv=2, params={"sensitive_features": SEX})
    assert np.isfinite([*scores, *search.cv_results_["mean_test_score"]]).all()
    assert search.best_index_ == 1


@pytest.mark.parametrize("options", BY_GROUP)
@pytest.mark.parametrize("form", ["array", "frame", "two arrays", "two columns"])
def test_any_scorer_finds_groups_that_are_columns_of_x(options, form):
    groups = np.column_stack([SEX == "f", X[:, 1] > 0]).astype(int)
    rows = np.column_stack([X, groups])
    if form in ("frame", "two columns"):
        rows = pd.DataFrame(rows).add_prefix("x")
    given = {"array": groups[:, 0], "frame": pd.Series(groups[:, 0]), "two arrays": groups}
    given = given.get(form, pd.DataFrame(groups, columns=["a", "b"]))
    if "per" in options and form.startswith("two"):
        options = options | {"per": "a" if form == "two columns" else "group_1"}
    found = cross_validate(
        PolicyClassifier(**options),
        rows,
        Y,
        cv=2,
        scoring=["accuracy", "neg_log_loss"],
        params={"sensitive_features": given},
        return_estimator=True,
    )
    assert np.isfinite([found["test_accuracy"], found["test_neg_log_loss"]]).all()
    fitted, ids = found["estimator"][0], np.arange(len(Y))
    assert np.array_equal(fitted.predict(rows, ids=ids), fitted.predict(rows, given, ids=ids))


def test_sets_by_group_are_scored_without_the_groups():
    wrapped = PolicyClassifier(coverage=0.9, per="group")
    assert cross_val_score(wrapped, X, Y, cv=2, params={"sensitive_features": SEX}).min() > 0.6


@pytest.mark.parametrize("scoring", [None, "accuracy", ["accuracy", "roc_auc"]])
def test_a_search_that_cannot_score_stops_with_the_fix(scoring):
    wrapped = PolicyClassifier(LogisticRegression(), fair="demographic-parity")
    search = GridSearchCV(wrapped, GRID, cv=2, scoring=scoring, refit=False)
    warnings.simplefilter("ignore")
    with pytest.raises(UserWarning, match="enable_metadata_routing"):
        search.fit(X, Y, sensitive_features=SEX)


def test_a_randomised_rules_score_repeats():
    wrapped = PolicyClassifier(fair="equalized-odds").fit(X, Y, sensitive_features=SEX)
    assert wrapped.policy_.rule.is_randomised
    assert len({wrapped.score(X, Y, sensitive_features=SEX) for _ in range(4)}) == 1


WEIGHT = np.where(Y == 1, 5.0, 1.0)


@pytest.mark.parametrize(
    "wrap",
    [
        make_pipeline,
        lambda model: make_pipeline("passthrough", make_pipeline(model)),
        lambda model: GridSearchCV(make_pipeline(model), {}, cv=2),
    ],
)
def test_weights_reach_a_pipelines_model(wrap):
    bare, inside = (
        PolicyClassifier(model).fit(X, Y, WEIGHT).predict_proba(X)
        for model in (GaussianNB(), wrap(GaussianNB()))
    )
    assert inside == pytest.approx(bare)


def test_weights_follow_a_pipelines_requests():
    bare = PolicyClassifier(GaussianNB()).fit(X, Y, WEIGHT).predict_proba(X)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(GaussianNB().set_fit_request(sample_weight=True))
        assert PolicyClassifier(pipeline).fit(X, Y, WEIGHT).predict_proba(X) == pytest.approx(bare)


@pytest.mark.parametrize("model", [KNeighborsClassifier(), make_pipeline(KNeighborsClassifier())])
def test_weights_that_the_model_cannot_take_still_fit_the_policy(model):
    with pytest.warns(demur.DemurWarning, match="takes no sample_weight"):
        wrapped = PolicyClassifier(model, calibrator="platt").fit(X, Y, WEIGHT)
    assert np.average(wrapped.predict_proba(X)[:, 1], weights=WEIGHT) == pytest.approx(
        5 / 6, abs=0.04
    )


def test_a_random_state_may_be_a_generator_or_none():
    def fitted(state):
        return PolicyClassifier(GaussianNB(), random_state=state).fit(X, Y).predict_proba(X)

    first, again, other = (fitted(np.random.RandomState(seed)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert not np.array_equal(fitted(None), fitted(None))
