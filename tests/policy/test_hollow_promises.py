"""A promise that is kept, but not as its reader would take it, says so."""

import shlex
import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import demur
from demur.sklearn import PolicyClassifier


def table(size=4000, rate=None):
    """A calibrated score; or with a `rate` of events, a score that is noise."""
    random = np.random.default_rng(0)
    p = random.random(size)
    y = (random.random(size) < (p if rate is None else rate)).astype(int)
    return pd.DataFrame({"y": y, "p": p, "g": random.choice(["a", "b"], size)})


def noted(policy, text):
    return [note for note in policy.notes if text in note]


def flat(result):
    return " ".join(str(result).split())


def warned(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call()
    return result, [str(each.message) for each in caught]


GOALS = [
    {"max_error": 0.04},
    {"budget": 0.2},
    {"reject_cost": 0.2},
    {"threshold": 0.3},
    {"coverage": 0.9},
    {"coverage": 0.9, "sets": "aps"},
    {"fair": "equal-opportunity", "by": "g"},
]


@pytest.mark.parametrize("goal", GOALS, ids=str)
@pytest.mark.parametrize(("rate", "answer"), [(0.02, "yes"), (0.98, "no")])
def test_a_rule_that_never_finds_an_outcome_says_so_beside_its_promise(goal, rate, answer):
    policy = demur.fit(table(rate=rate), label="y", score="p", **goal)
    assert policy.notes[0].startswith(f"The rule answers {answer} for ")
    assert policy.notes[0] in flat(policy).partition("The promise")[0]


@pytest.mark.parametrize("goal", [{"max_error": 0.2}, *GOALS[1:]], ids=str)
def test_a_useful_rule_has_no_such_note(goal):
    policy = demur.fit(table(), label="y", score="p", **goal)
    assert not noted(policy, "The rule answers") + noted(policy, "Least covered")


@pytest.mark.parametrize("sets", ["lac", "aps", "raps"])
def test_the_least_covered_class_is_named_with_the_coverage_that_it_gets(sets):
    random = np.random.default_rng(0)
    probs = random.dirichlet([8, 8, 0.3], 30_000)
    label = (random.random((len(probs), 1)) > probs.cumsum(axis=1)).sum(axis=1)
    given = {"label": label, "probs": probs, "coverage": 0.95, "sets": sets, "calibrator": "none"}
    policy = demur.fit(**given)
    found = np.mean([2 in own for own in policy.apply(probs=probs[label == 2], seed=0).sets])
    (note,) = noted(policy, "--per class")
    assert float(note.split("Least covered: '2' ")[1].split("%")[0]) == pytest.approx(
        100 * found, abs=4
    )
    assert not noted(demur.fit(**given, per="class"), "Least covered")


def test_classes_that_are_short_by_chance_are_not_named():
    random = np.random.default_rng(0)
    probs = random.dirichlet(np.full(200, 0.05), 1500)
    label = (random.random((len(probs), 1)) > probs.cumsum(axis=1)).sum(axis=1)
    policy = demur.fit(label=label, probs=probs, coverage=0.9, calibrator="none")
    assert not noted(policy, "Least covered")


def test_a_replay_of_selective_labels_warns_and_says_so_first(tmp_path):
    rows = table()
    rows["y"] = rows.y.where((rows.p > 0.7) | (rows.index % 50 == 0))
    page = tmp_path / "replay.html"
    result, notes = warned(lambda: demur.replay(rows, label="y", score="p", html=page))
    assert notes[0].startswith("Whether a row has a label depends on the")
    assert "policy" not in notes[0]
    assert "labelled rows alone" in flat(result).partition("Target")[0]
    assert "labelled rows alone" in page.read_text().partition("The sets held")[0]


def test_a_replay_with_labels_missing_at_random_is_that_of_the_labelled_rows():
    rows = table()
    rows["y"] = rows.y.where(rows.index % 2 == 0)
    result, notes = warned(lambda: demur.replay(rows, label="y", score="p"))
    assert not any("depends on" in note for note in notes)
    whole = demur.replay(rows.dropna(), label="y", score="p")
    assert result.runs == whole.runs
    assert "labelled rows alone" not in flat(whole)


def test_a_falling_rating_is_pointed_to_platt():
    rows = table().assign(points=lambda rows: (800 - 500 * rows.p).round())

    def fitted(calibrator, **output):
        return demur.fit(rows, label="y", calibrator=calibrator, **output)

    assert noted(fitted("isotonic", rating="points"), "riskier, use --calibrator platt")
    assert noted(fitted("platt", rating="points"), "expected if lower ratings are riskier")
    assert not noted(fitted("isotonic", rating="p"), "--calibrator platt")
    assert noted(fitted("beta", score=1 - rows.p), "the same probability")
    assert noted(fitted("platt", score=1 - rows.p), "fewer events. Check --positive.")


@pytest.mark.parametrize("goal", [{"max_error": 0.2}, *GOALS[1:3], *GOALS[4:]], ids=str)
def test_a_filter_is_among_what_the_guarantee_assumes(goal):
    rows = table().assign(ap=lambda rows: rows.index % 2)
    policy, notes = warned(lambda: demur.fit(rows, label="y", score="p", where="ap=1", **goal))
    assert "--where 'ap=1'" in policy.guarantee.assumes
    assert "--where 'ap=1'" in flat(policy)
    assert not any("--where" in note for note in notes)


def test_a_tally_s_filter_is_assumed_too():
    sums = demur.tally(table(), label="y", score="p", where="g=a")
    assert "--where" in demur.fit(sums, reject_cost=0.2).guarantee.assumes


@pytest.mark.parametrize(
    "options",
    [
        {"coverage": 0.95, "per": "y"},
        {"coverage": 0.95, "per": "Y"},
        {"fair": "demographic-parity", "by": ["g", "y"]},
        {"calibrator": "multicalibration", "by": "y"},
        {"coverage": 0.9, "sets": "aps", "id": "y"},
        {"score": "y"},
    ],
    ids=str,
)
def test_no_policy_reads_the_label(options):
    with pytest.raises(demur.DemurError, match=r"would read the true label.*--per class"):
        demur.fit(table(), **{"label": "y", "score": "p", **options})


def test_the_report_may_be_by_the_label():
    assert not demur.fit(table(), label="y", score="p", by="y", coverage=0.9).groups


def test_labels_outside_two_classes_are_noted_in_the_policy():
    rows = table().assign(p_unsafe=lambda rows: rows.p, p_safe=lambda rows: 1 - rows.p)
    rows["y"] = np.where(rows.index % 10, np.where(rows.y, "unsafe", "safe"), "spam")
    policy, notes = warned(lambda: demur.fit(rows, label="y", probs="p_*", positive="unsafe"))
    assert noted(
        policy, "'spam'. Each counts as a negative. The policy calls every negative 'safe'"
    )
    assert sum("'spam'" in note for note in notes) == 1


@pytest.mark.parametrize(("per", "name"), [("class", "1"), ("g", "b")])
def test_many_light_rows_are_short_of_weight_and_not_of_rows(per, name):
    label = np.repeat([0, 1], 300)
    rows = table(600).assign(y=label, g=np.where(label, "b", "a"), w=np.where(label, 1, 50))
    policy = demur.fit(
        rows, label="y", score="p", weight="w", coverage=0.95, per=per, calibrator="none"
    )
    (note,) = noted(policy, "heaviest")
    assert f"300 rows of '{name}', with the weight of 6.0" in note
    assert not noted(policy, "too few rows")


def test_a_small_group_is_covered_though_none_of_its_heavy_rows_was_drawn():
    random, covered = np.random.default_rng(0), []

    def world(size):
        is_flagged = random.random(size) < 0.5
        score = np.where(is_flagged, 0.97, 0.45) + random.normal(0, 0.005, size)
        return score, (random.random(size) < np.where(is_flagged, 0.97, 0.6)).astype(int)

    for _ in range(30):
        (score, label), group = world(3060), np.where(np.arange(3060) < 60, "b", "a")
        rows = pd.DataFrame({"p": score, "y": label, "g": group, "w": np.where(score > 0.5, 1, 50)})
        rows = rows[(score > 0.5) | (random.random(3060) < 0.02)]
        policy = demur.fit(
            rows, label="y", score="p", weight="w", per="g", coverage=0.9, calibrator="none"
        )
        score, label = world(300)
        sets = policy.apply(score=score, by={"g": ["b"] * 300}).sets
        covered += [true in own for true, own in zip(label, sets, strict=True)]
    assert np.mean(covered) >= 0.9


def test_the_advice_runs_as_printed(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().to_csv("my rows.csv", index=False)
    printed = cli("fit", "my rows.csv", "--out", "lend.json").out
    (command,) = (line for line in printed.splitlines() if "demur apply" in line)
    assert cli(*shlex.split(command)[1:]).status == 0
    assert "demur apply" not in flat(demur.fit(table(), label="y", score="p"))


@pytest.mark.parametrize(
    ("names", "is_warned"), [(["safe", "harmful"], True), (["no", "yes"], False), ([0, 1], False)]
)
def test_the_estimator_says_whose_recall_it_equalises(names, is_warned):
    rows, wrapped = table(), PolicyClassifier(fair="equal-opportunity")
    y = np.array(names)[rows.y]
    _, notes = warned(lambda: wrapped.fit(rows[["p"]], y, sensitive_features=rows.g))
    found = [note for note in notes if "The event is" in note]
    assert len(found) == is_warned
    assert all("recall of 'safe'" in note and "y == 'harmful'" in note for note in found)


def test_the_estimator_finds_its_groups_by_name():
    rows = table().assign(sex=lambda rows: (rows.p > 0.4) * 1, owns=lambda rows: rows.index % 2)
    columns = ["sex", "owns", "p"]
    model = make_pipeline(make_column_transformer(("passthrough", columns)), LogisticRegression())
    wrapped = PolicyClassifier(model, fair="demographic-parity")
    wrapped.fit(rows[columns], rows.y, sensitive_features=rows.sex)
    expected = wrapped.predict(rows[columns], rows.sex, ids=rows.index)
    assert np.array_equal(wrapped.predict(rows[["owns", "sex", "p"]], ids=rows.index), expected)


def test_an_error_outside_a_search_leaves_the_warning_filters_alone():
    rows = table()
    wrapped = PolicyClassifier(fair="demographic-parity")
    wrapped.fit(rows[["p"]], rows.y, sensitive_features=rows.g)
    for groups in (None, ["unseen"] * len(rows)):
        with pytest.raises(demur.DemurError):
            wrapped.predict(rows[["p"]], groups)
    assert not any("Scoring failed" in str(each) for each in warnings.filters)


def test_no_random_state_gives_the_policy_the_seed_0():
    rows = table()
    frozen = FrozenEstimator(LogisticRegression().fit(rows[["p"]], rows.y))
    assert PolicyClassifier(frozen, random_state=None).fit(rows[["p"]], rows.y).policy_.seed == 0
