"""A scikit-learn classifier that wraps another in a demur policy."""

from typing import Any, Self

import numpy as np

from demur.api.fit import fit
from demur.core.arithmetic import Array
from demur.core.errors import DemurError, missing_extra
from demur.core.predictions import by_class
from demur.decide.rule import AnswerAll
from demur.policy.decisions import Decisions
from demur.policy.policy import with_rule
from demur.tables.labels import class_key, is_missing

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
    from sklearn.frozen import FrozenEstimator
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import train_test_split
    from sklearn.utils import _safe_indexing, assert_all_finite, get_tags, indexable
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d
except ImportError as error:
    raise missing_extra("sklearn", "demur.sklearn") from error

__all__ = ["PolicyClassifier"]

_OWN_PARAMETERS = ("estimator", "holdout", "random_state")


class PolicyClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Calibrates a classifier, and decides with the guarantee of at most one goal.

    A `FrozenEstimator` is used as it is, and every row fits the policy. Any other estimator is
    cloned and trained on all but a `holdout` share of the rows, which then fit the policy.

    The other parameters are those of `demur.fit`; `per="group"` refers to `sensitive_features`.
    `random_state` sets the splits. It does not set a randomised rule's draws, which must be new
    at each call unless `ids` key them.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        estimator_: The fitted classifier.
        policy_: The `demur.Policy`. It knows each class by its index in `classes_`.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        calibrator: str = "auto",
        reject_cost: float | None = None,
        max_error: float | None = None,
        budget: float | None = None,
        coverage: float | None = None,
        sets: str | None = None,
        per: str | None = None,
        fair: str | None = None,
        confidence_level: float = 0.95,
        unseen: str = "refuse",
        holdout: float = 0.3,
        random_state: int = 0,
    ) -> None:
        self.estimator = estimator
        self.calibrator = calibrator
        self.reject_cost = reject_cost
        self.max_error = max_error
        self.budget = budget
        self.coverage = coverage
        self.sets = sets
        self.per = per
        self.fair = fair
        self.confidence_level = confidence_level
        self.unseen = unseen
        self.holdout = holdout
        self.random_state = random_state

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, sensitive_features: Any = None
    ) -> Self:
        """Fits the policy, and first the estimator unless it is frozen."""
        y = column_or_1d(y, warn=True)
        assert_all_finite(y, input_name="y")
        check_classification_targets(y)
        X, y, sensitive_features = indexable(X, y, sensitive_features)
        weight = (
            None if sample_weight is None else column_or_1d(np.asarray(sample_weight, dtype=float))
        )
        indexable(y, weight)
        if weight is not None and len(np.unique(y[weight != 0])) < 2:
            raise DemurError("Fewer than two classes have a sample weight that is not zero.")
        held = np.arange(len(y))
        self.estimator_ = clone(self._estimator())
        if not isinstance(self.estimator_, FrozenEstimator):
            train, held = self._split(y)
            weights = {} if weight is None else {"sample_weight": weight[train]}
            self.estimator_.fit(_safe_indexing(X, train), y[train], **weights)

        self.classes_ = self.estimator_.classes_
        index = {name: place for place, name in enumerate(self.classes_.tolist())}
        if unknown := set(y.tolist()) - set(index):
            raise DemurError(f"The estimator was not trained on the labels {sorted(unknown)}.")
        groups = None if sensitive_features is None else _safe_indexing(sensitive_features, held)
        names = _class_names(self.classes_)
        self.policy_ = fit(
            **self._outputs(_safe_indexing(X, held)),
            label=[names[index[name]] for name in y[held].tolist()],
            **{"classes": names} if len(names) > 2 else {"positive": names[-1]},
            weight=None if weight is None else weight[held],
            by=_named(groups),
            seed=self.random_state or 0,
            **{k: v for k, v in self.get_params(deep=False).items() if k not in _OWN_PARAMETERS},
        )
        # A policy keeps many classes in an order of its own.
        own = self.policy_.classes
        self._places = np.array([*map(own.index, names)] if len(names) > 2 else [0, 1])
        return self

    def predict(self, X: Any, sensitive_features: Any = None, ids: Any = None) -> Array:
        """A class for every row, as scikit-learn expects. See `predict_abstain`."""
        decisions = self._decide(X, sensitive_features, ids)
        if self.policy_.is_binary and decisions.abstain is None:
            chosen = decisions.decision == decisions.classes[1]
        elif self.policy_.is_binary:
            chosen = decisions.probability >= 0.5
        else:
            chosen = decisions.probability[:, self._places].argmax(axis=1)
        predicted: Array = self.classes_[chosen.astype(np.intp)]
        return predicted

    def predict_proba(self, X: Any, sensitive_features: Any = None) -> Array:
        """Calibrated probabilities, one column for each of `classes_`."""
        check_is_fitted(self)
        # A fair rule needs the groups, but its probabilities do not.
        policy = with_rule(self.policy_, AnswerAll())
        probability = policy.apply(**self._outputs(X), by=_named(sensitive_features)).probability
        return by_class(probability).take(self._places, axis=1)

    def predict_abstain(self, X: Any, sensitive_features: Any = None) -> Array:
        """True for each row to hand to a person."""
        abstain = self._decide(X, sensitive_features, None).abstain
        if abstain is None:
            raise DemurError("predict_abstain needs a goal: set reject_cost, max_error or budget.")
        return abstain

    def predict_set(self, X: Any, sensitive_features: Any = None, ids: Any = None) -> Array:
        """One row for each sample and one column for each of `classes_`: True if in the set."""
        decisions = self._decide(X, sensitive_features, ids)
        sets, place = decisions.sets, {name: at for at, name in enumerate(decisions.classes)}
        if sets is None:
            raise DemurError("predict_set needs a goal: set coverage.")
        members = np.zeros((len(sets), len(self.classes_)), dtype=bool)
        for row, chosen in enumerate(sets):
            members[row, [place[name] for name in chosen or ()]] = True
        return members.take(self._places, axis=1)

    @property
    def n_features_in_(self) -> Any:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._estimator()).input_tags
        return tags

    def _estimator(self) -> Any:
        return LogisticRegression() if self.estimator is None else self.estimator

    def _split(self, y: Array) -> tuple[Array, Array]:
        """At random, as the guarantees assume, except that training sees every class."""
        train, held = train_test_split(
            np.arange(len(y)), test_size=self.holdout, random_state=self.random_state
        )
        names, firsts = np.unique(y[held], return_index=True)
        moved = held[firsts[~np.isin(names, y[train])]]
        return np.concatenate([train, moved]), np.setdiff1d(held, moved)

    def _outputs(self, X: Any) -> dict[str, Any]:
        has_probabilities = hasattr(self.estimator_, "predict_proba")
        values = (
            self.estimator_.predict_proba
            if has_probabilities
            else self.estimator_.decision_function
        )(X)
        if len(self.classes_) > 2:
            return {"probs" if has_probabilities else "logits": values}
        return {"score": values[:, -1]} if has_probabilities else {"logit": values}

    def _decide(self, X: Any, sensitive_features: Any, ids: Any) -> Decisions:
        check_is_fitted(self)
        decisions: Decisions = self.policy_.apply(
            **self._outputs(X), by=_named(sensitive_features), id=ids, strict=True
        )
        return decisions


def _class_names(classes: Array) -> list[str]:
    """The labels as text; or their indices, if as text some would read as missing, or as one."""
    names = [str(name) for name in classes.tolist()]
    is_plain = all(name == name.strip() and not is_missing(name) for name in names)
    is_distinct = len({class_key(name) for name in names}) == len(names)
    return names if is_plain and is_distinct else [str(place) for place in range(len(names))]


def _named(groups: Any) -> Any:
    """One column is called "group". Several keep a frame's names, or are numbered."""
    if groups is None or (hasattr(groups, "columns") and len(groups.columns) > 1):
        return groups
    values = np.asarray(groups, dtype=object).reshape(len(groups), -1)
    return {"group": values[:, 0]} if values.shape[1] == 1 else list(values.T)
