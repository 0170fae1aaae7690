"""A scikit-learn classifier that wraps another in a demur policy."""

import inspect
import itertools
import math
import traceback
import warnings
from collections.abc import Collection, Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse

from demur.api.fit import fit
from demur.api.source import warn_of
from demur.core.arithmetic import Array
from demur.core.errors import DemurError, missing_extra
from demur.core.predictions import by_class
from demur.decide.rule import AnswerAll, Rule
from demur.policy.decisions import Decisions
from demur.policy.policy import with_rule
from demur.tables.formats.frames import column_names
from demur.tables.labels import class_key, is_missing, is_usual_pair
from demur.words import listed, quoted

try:
    from sklearn import get_config
    from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
    from sklearn.frozen import FrozenEstimator
    from sklearn.linear_model import LogisticRegression
    from sklearn.metrics import accuracy_score
    from sklearn.model_selection import train_test_split
    from sklearn.pipeline import Pipeline
    from sklearn.utils import (
        _safe_indexing,
        assert_all_finite,
        check_random_state,
        get_tags,
        indexable,
    )
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, column_or_1d
except ImportError as error:
    raise missing_extra("sklearn", "demur.sklearn") from error

__all__ = ["PolicyClassifier"]

_OWN_PARAMETERS = ("estimator", "holdout", "random_state")
# Where a fitted search, or another wrapper, keeps the estimator whose margins it passes on.
_INNER_ESTIMATORS = ("best_estimator_", "final_estimator_", "estimator_")
_OF_THE_EVENT = ("min_recall", "min_precision", "cost_fn", "base_rate", "threshold")
_GROUPS_WANTED = {"sensitive_features": True}
_HANDED_OVER = (
    "predict gives the event for a row that is handed over, so it and any scorer keep min_recall "
    "but not min_precision. Take out the rows that predict_abstain marks."
)
_NEEDS_GROUPS = "This policy needs each row's"


class PolicyClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """Calibrates a classifier, and decides with the guarantee of at most one goal.

    A `FrozenEstimator` is used as it is, and every row fits the policy. Any other estimator is
    cloned and trained on all but a `holdout` share of the rows, which then fit the policy.

    The other parameters are some of `demur.fit`'s; `per="group"` refers to `sensitive_features`.
    With two classes, the event is the last of `classes_`.
    `random_state` sets the splits. It does not set a randomised rule's draws, which must be new
    at each call unless `ids` key them.

    If the `sensitive_features` given to `fit` are columns of X, later calls read them from X.
    With metadata routing on, every method requests them.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        estimator_: The fitted classifier.
        policy_: The `demur.Policy`. It knows each class by its label as text; by its index in
            `classes_` only if some labels would read as missing, or as the same.
    """

    __metadata_request__fit: ClassVar = _GROUPS_WANTED
    __metadata_request__predict: ClassVar = _GROUPS_WANTED
    __metadata_request__predict_proba: ClassVar = _GROUPS_WANTED
    __metadata_request__score: ClassVar = _GROUPS_WANTED
    # For a pickle that was made without these.
    _has_pairwise_margins: bool | None = None
    _group_places: dict[str, int | str] | None = None

    def __init__(
        self,
        estimator: Any = None,
        *,
        calibrator: str = "auto",
        base_rate: float | None = None,
        threshold: float | None = None,
        cost_fp: float | None = None,
        cost_fn: float | None = None,
        reject_cost: float | None = None,
        min_recall: float | None = None,
        min_precision: float | None = None,
        max_error: float | None = None,
        budget: float | None = None,
        coverage: float | None = None,
        sets: str | None = None,
        per: str | Sequence[str] | None = None,
        fair: str | None = None,
        confidence_level: float = 0.95,
        unseen: str = "refuse",
        holdout: float = 0.3,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.estimator = estimator
        self.calibrator = calibrator
        self.base_rate = base_rate
        self.threshold = threshold
        self.cost_fp = cost_fp
        self.cost_fn = cost_fn
        self.reject_cost = reject_cost
        self.min_recall = min_recall
        self.min_precision = min_precision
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
        held, seed = np.arange(len(y)), _seed(self.random_state)
        self.estimator_ = clone(self._estimator())
        if not isinstance(self.estimator_, FrozenEstimator):
            train, held = self._split(y, seed)
            weights = {} if weight is None else _weighting(self.estimator_, weight[train])
            self.estimator_.fit(_safe_indexing(X, train), y[train], **weights)

        self.classes_ = self.estimator_.classes_
        index = {name: place for place, name in enumerate(self.classes_.tolist())}
        if unknown := set(y.tolist()) - set(index):
            raise DemurError(
                f"The estimator was not trained on the labels {sorted(unknown)}. Keep their rows, "
                "which are its errors: train it with them, or give its probabilities to demur.fit, "
                "which counts them."
            )
        groups = None if sensitive_features is None else _safe_indexing(sensitive_features, held)
        names = _class_names(self.classes_)
        if self.fair == "equal-opportunity":
            _warn_of_event(self.classes_.tolist(), "equal-opportunity equalises the recall of")
        elif named := [name for name in _OF_THE_EVENT if getattr(self, name) is not None]:
            _warn_of_event(self.classes_.tolist(), f"{named[0]} is that of")
            if len(names) > 2:
                raise DemurError(
                    f"{named[0]} is about one event, and y has {len(names):,} classes. Recode it "
                    "as y == that class, or give the probabilities to demur.fit with positive=."
                )
        held_rows = _safe_indexing(X, held)
        self._has_pairwise_margins = _gives_pairwise_margins(self.estimator_, held_rows)
        self.policy_ = fit(
            **self._outputs(held_rows),
            label=[names[index[name]] for name in y[held].tolist()],
            **{"classes": names} if len(names) > 2 else {"positive": names[-1]},
            weight=None if weight is None else weight[held],
            by=_named(groups),
            seed=0 if self.random_state is None else seed,
            **{k: v for k, v in self.get_params(deep=False).items() if k not in _OWN_PARAMETERS},
        )
        if self.min_recall is not None and self.min_precision is not None:
            warn_of([_HANDED_OVER])
        # A policy keeps many classes in an order of its own.
        own = self.policy_.classes
        self._places = np.array([*map(own.index, names)] if len(names) > 2 else [0, 1])
        self._group_places = (
            _places_in(X, _named(sensitive_features)) if self.policy_.groups else None
        )
        return self

    def predict(self, X: Any, sensitive_features: Any = None, ids: Any = None) -> Array:
        """A class for every row, as scikit-learn expects. See `predict_abstain`.

        Under `min_recall`, a row that is handed over is the event, so that it is still caught.
        A `min_precision` beside it is then promised only of the rows that are not handed over.
        """
        check_is_fitted(self)
        rule = self.policy_.rule.without_abstaining
        decisions = self._decide(X, sensitive_features, ids, rule)
        if self.policy_.is_binary:
            chosen = decisions.decision == decisions.classes[1]
        elif self.policy_.rule_reads == "model":
            place = {decisions.classes[own]: at for at, own in enumerate(self._places)}
            chosen = np.array([place[name] for name in decisions.decision])
        else:
            chosen = decisions.probability[:, self._places].argmax(axis=1)
        predicted: Array = self.classes_[chosen.astype(np.intp)]
        return predicted

    def predict_proba(self, X: Any, sensitive_features: Any = None) -> Array:
        """Calibrated probabilities, one column for each of `classes_`."""
        # A fair rule needs the groups, but its probabilities do not.
        decisions = self._decide(X, sensitive_features, None, AnswerAll(), strict=False)
        return by_class(decisions.probability).take(self._places, axis=1)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, sensitive_features: Any = None
    ) -> float:
        """The accuracy of `predict`. Random draws are keyed by position, so the score repeats."""
        predicted = self.predict(X, sensitive_features, ids=np.arange(len(y)))
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def predict_abstain(self, X: Any, sensitive_features: Any = None) -> Array:
        """True for each row to hand to a person."""
        abstain = self._decide(X, sensitive_features, None).abstain
        if abstain is None:
            raise DemurError(
                "predict_abstain needs a goal that hands rows over: set reject_cost, max_error or "
                "budget, or min_recall with min_precision."
            )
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

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An older pickle lacks the parameters that were added since."""
        super().__setstate__(vars(PolicyClassifier()) | state)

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

    def _split(self, y: Array, seed: int) -> tuple[Array, Array]:
        """At random, as the guarantees assume, except that training sees every class."""
        train, held = train_test_split(np.arange(len(y)), test_size=self.holdout, random_state=seed)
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
        if self._has_pairwise_margins:
            values = _votes(values, len(self.classes_))
        elif self._has_pairwise_margins is None and _gives_pairwise_margins(self.estimator_, X):
            warn_of(["This policy took pairwise margins for classes' scores. Fit it again."])
        if len(self.classes_) > 2:
            return {"probs" if has_probabilities else "logits": values}
        return {"score": values[:, -1]} if has_probabilities else {"logit": values}

    def _decide(
        self, X: Any, groups: Any, ids: Any, rule: Rule | None = None, *, strict: bool = True
    ) -> Decisions:
        """What the policy makes of the rows, under its own rule unless another is given."""
        check_is_fitted(self)
        policy = self.policy_ if rule is None else with_rule(self.policy_, rule)
        outputs = self._outputs(X)
        by = self._groups_in(X, policy.groups) if groups is None else _named(groups)
        decisions: Decisions = policy.apply(**outputs, by=by, id=ids, strict=strict)
        return decisions

    def _groups_in(self, X: Any, needed: Collection[str]) -> dict[str, Array] | None:
        """The groups, for a call that was not given them."""
        if not needed:
            return None
        if self._group_places is None:
            _stop_any_search()
            raise DemurError(
                f"{_NEEDS_GROUPS} {listed(needed)}. Pass sensitive_features= too. In "
                "a search or cross-validation, call sklearn.set_config(enable_metadata_routing="
                "True) and leave scoring unset; or, for any scorer, give fit sensitive_features "
                "that are columns of X."
            )
        return {name: _column(X, place) for name, place in self._group_places.items()}


def _stop_any_search() -> None:
    """Lets the error for missing groups end a search, if one is scoring this estimator.

    A search turns an error in scoring into a warning and a NaN, and then picks its first
    candidate. Only by making that one warning an error can an estimator stop it.
    """
    callers = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(None))
    if any(name.startswith("sklearn.model_selection.") for name in callers):
        warnings.filterwarnings("error", f"(?s)Scoring failed.*{_NEEDS_GROUPS}", UserWarning)


def _seed(random_state: Any) -> int:
    """A whole number as it is, and otherwise one drawn from the generator that it stands for."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


def _warn_of_event(classes: list[Any], effect: str) -> None:
    """Says which class a goal is about, where only the order of two words has chosen it."""
    if len(classes) != 2 or not isinstance(classes[1], str):
        return
    keys = [class_key(str(name)) for name in classes]
    if is_usual_pair(keys) and keys[1] in ("1", "y", "t"):
        return
    other, event = map(quoted, classes)
    note = (
        f"The event is {event}, the last of classes_, so {effect} "
        f"{event}, not of {other}. To make {other} the event, recode y as y == {other}, and "
        "train the estimator on that."
    )
    warn_of([note])


def _weighting(estimator: Any, weight: Array) -> dict[str, Array]:
    """The keywords that weight the estimator's fit. There are none, with a note, if it cannot."""
    if (keyword := _weight_keyword(estimator)) is None:
        name = type(estimator).__name__
        warn_of([f"This {name} takes no sample_weight, so the weights fit only the policy."])
        return {}
    return {"sample_weight" if get_config()["enable_metadata_routing"] else keyword: weight}


def _weight_keyword(estimator: Any) -> str | None:
    """The keyword by which weights reach the model, as a pipeline's last step or in a wrapper."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        keyword = _weight_keyword(last)
        return keyword and f"{name}__{keyword}"
    parameters = inspect.signature(estimator.fit).parameters
    if "sample_weight" in parameters:
        return "sample_weight"
    if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return None
    inner = getattr(estimator, "estimator", None)
    return "sample_weight" if inner is None else _weight_keyword(inner)


def _gives_pairwise_margins(estimator: Any, X: Any) -> bool:
    """Whether its output has a column for each pair of classes, as an SVC's with "ovo" has."""
    classes = estimator.classes_
    if len(classes) < 3 or hasattr(estimator, "predict_proba"):
        return False
    if (shape := _declared_shape(estimator)) is not None:
        return shape == "ovo"
    margins = np.asarray(estimator.decision_function(X))
    if len(classes) > 3:
        return bool(margins.shape[1] == math.comb(len(classes), 2))
    # Three classes make three pairs, so only its own predictions can tell.
    predicted = estimator.predict(X)
    as_pairs, as_classes = (
        np.mean(classes[scores.argmax(axis=1)] == predicted)
        for scores in (_votes(margins, 3), margins)
    )
    return bool(as_pairs > as_classes)


def _declared_shape(estimator: Any) -> str | None:
    """The `decision_function_shape` of the model, through pipelines and wrappers."""
    if isinstance(estimator, FrozenEstimator):
        return _declared_shape(estimator.estimator)
    if isinstance(estimator, Pipeline):
        return _declared_shape(estimator[-1])
    for name in _INNER_ESTIMATORS:
        if hasattr(estimator, name):
            return _declared_shape(getattr(estimator, name))
    return getattr(estimator, "decision_function_shape", None)


def _votes(margins: Array, classes: int) -> Array:
    """Each class's wins among its pairs, plus m / (3(|m| + 1)) for its summed margin m.

    This is what an SVC gives with decision_function_shape="ovr".
    """
    wins, sums = np.zeros((2, len(margins), classes))
    for margin, (first, second) in zip(
        margins.T, itertools.combinations(range(classes), 2), strict=True
    ):
        wins[:, first] += margin >= 0
        wins[:, second] += margin < 0
        sums[:, first] += margin
        sums[:, second] -= margin
    scores: Array = wins + sums / (3 * (np.abs(sums) + 1))
    return scores


def _places_in(X: Any, groups: Any) -> dict[str, int | str] | None:
    """The column of X that equals each of the groups, if they all have one.

    Each is given by its name if it has one, since a frame's columns may come in another order.
    """
    if len(getattr(X, "shape", ())) != 2 or issparse(X):
        return None
    if isinstance(groups, list):
        groups = {f"group_{place}": values for place, values in enumerate(groups, 1)}
    places: dict[str, int | str] = {}
    titles = column_names(X)
    for name in getattr(groups, "columns", groups):
        own = _comparable(np.asarray(groups[name], dtype=object))
        # The first rows rule out most columns, without reading them whole.
        start = np.asarray(_safe_indexing(X, np.arange(min(len(own), 20))), dtype=object)
        likely = (at for at, cells in enumerate(start.T) if _comparable(cells) == own[:20])
        place = next((at for at in likely if _comparable(_column(X, at)) == own), None)
        if place is None:
            return None
        is_named = titles is not None and titles.count(titles[place]) == 1
        places[str(name)] = titles[place] if titles and is_named else place
    return places


def _column(X: Any, place: int | str) -> Array:
    if isinstance(place, str):
        titles = column_names(X) or []
        if place not in titles:
            raise DemurError(
                f"This policy reads its groups from the column {quoted(place)} of X, which is not "
                "there. Give a frame that has it, or pass sensitive_features=."
            )
        place = titles.index(place)
    table = X if hasattr(X, "shape") else np.asarray(X, dtype=object)
    return np.asarray(_safe_indexing(table, place, axis=1), dtype=object)


def _comparable(cells: Array) -> list[str]:
    """Cells as text, in which 1 is 1.0 and a missing value equals itself."""
    return [str(cell).removesuffix(".0") for cell in cells.tolist()]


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
