"""One suite of laws, on every calibrator and every goal that is registered."""

import html
import inspect
import pickle
import sqlite3
from dataclasses import replace
from itertools import cycle
from unittest import mock

import duckdb
import numpy as np
import pandas as pd
import pytest
import typer
from scipy.special import expit, logit, softmax

import demur
from demur.calibrate.base import Calibrator
from demur.calibrate.choices import CHOICES
from demur.calibrate.methods import METHODS, CalibrationMethod
from demur.cli.main import app
from demur.core.predictions import Kind
from demur.decide.goal import Goal, goal_for, goals
from demur.decide.rule import InMonitor, Rule
from demur.policy import layout
from demur.policy.monitored import baseline
from demur.policy.policy import with_rule
from demur.report.showing import full_text
from examples import apply_by_hand
from tests.helpers import batches_of

# These must go on giving SQL. A later calibrator or rule may refuse, if it says what to do.
WITH_SQL = {"none", "temperature", "platt", "beta", "isotonic", "multicalibration"}
WITH_SQL |= {"answer", "reject_cost", "max_error", "budget", "fair", "base_rate", "costs"}
WITH_SQL |= {"min_recall", "min_precision", "recall_and_precision", "recall_and_budget"}


def takes_classes(example):
    try:
        goal_for(example).check(Kind.CLASSES, ["g"])
    except demur.DemurError:
        return False
    return True


CALIBRATORS = {name: make() for name, make in CHOICES.items()}
EXAMPLES = [example for goal in goals() for example in goal.examples]
CASES = [{"score": "p", "calibrator": name} for name in CALIBRATORS]
CASES += [{"logit": "z", "calibrator": name} for name in CALIBRATORS]
CASES += [{"probs": "c_*", "calibrator": n} for n, c in CALIBRATORS.items() if c.takes_classes]
CASES += [{"rating": "z", "calibrator": n} for n, c in CALIBRATORS.items() if c.takes_ratings]
CASES += [{"score": "p", "only": name} for name in METHODS if name not in CALIBRATORS]
CASES += [{"score": "p", "calibrator": "platt", **example} for example in EXAMPLES]
CASES += [{"probs": "c_*", "calibrator": "platt", **e} for e in EXAMPLES if takes_classes(e)]
CASES += [{"logits": "l_*", "positive": 1}, {"score": "p", "weight": "w", "coverage": 0.8}]
CASES += [{"logit": "z", "calibrator": "beta", "base_rate": 0.2, "max_error": 0.2}]
CASES += [{"rating": "z", "calibrator": "isotonic", "min_recall": 0.8}]


def named(case):
    return "-".join(map(str, case.values()))


def table(rows, seed):
    random = np.random.default_rng(seed)
    group = random.choice(["o'neil", 'say "b"', "c"], rows)
    truth = random.normal(0, 2, rows)
    score = np.round(expit(1.6 * truth + 1.5 * (group == "c")), 2)
    logits = random.normal(0, 3, (rows, 3))
    frame = pd.DataFrame({"p": score, "z": np.clip(logit(score), -9, 9), "g": group})
    frame[["l_0", "l_1", "l_2"]], frame[["c_0", "c_1", "c_2"]] = logits, softmax(logits, axis=1)
    return frame.assign(
        y=(random.random(rows) < expit(truth)).astype(int),
        k=(logits / 1.5 + random.gumbel(size=(rows, 3))).argmax(axis=1),
        n=random.integers(1, 4, rows),
        w=random.integers(1, 4, rows),
    )


FITTING, NEW = table(900, 0), table(150, 1)
NEW.loc[:3, "p"], NEW.loc[:3, "z"] = [0, 1, 1e-300, 0.5], [-800, 800, -40, 0]
NEW.loc[0, ["c_0", "c_1", "c_2"]] = [0, 0, 1]


def fit(options, rows=FITTING, **more):
    """A method that only auto can choose is reached by making it auto's `only` candidate."""
    if "only" in options:
        with mock.patch("demur.calibrate.select._candidates", return_value=[options["only"]]):
            return fit({"score": "p"}, rows, **more)
    label = "k" if {"probs", "logits"} & set(options) else "y"
    return demur.fit(rows, label=label, by="g", **options, **more)


def results(policy):
    found = policy.apply(NEW, seed=3)
    return found.probability.tolist(), found.decision.tolist(), found.sets


@pytest.fixture(scope="module", params=CASES, ids=named)
def case(request):
    return request.param, fit(request.param, count="n")


def test_save_and_load(case, tmp_path):
    _, policy = case
    policy.save(tmp_path / "policy.json")
    loaded = demur.load(tmp_path / "policy.json")
    assert loaded == policy
    assert (results(loaded), str(loaded)) == (results(policy), shown := str(policy))
    assert max(map(len, shown.splitlines())) <= 80


def test_the_manuals_formulas_give_the_files_checks_and_applys_answers(case):
    options, policy = case
    document, expected = policy.to_dict(), policy.apply(NEW[4:], seed=0)
    assert apply_by_hand.failed_checks(document) == []
    if "positive" in options or policy.rule.is_randomised:
        return
    given = NEW[policy.columns.column] if policy.is_binary else NEW[["c_0", "c_1", "c_2"]]
    rows = zip(given[4:].to_numpy().tolist(), NEW.g[4:], strict=True)
    found = [apply_by_hand.apply(document, value, {"g": name}, 0.5) for value, name in rows]
    probability, decision, sets = zip(*found, strict=True)
    assert np.array(probability) == pytest.approx(expected.probability, abs=1e-9)
    assert [each and int(each) for each in decision] == expected.decision.tolist()
    assert expected.sets is None or [tuple(map(int, each)) for each in sets] == expected.sets


def test_pickle(case):
    _, policy = case
    assert pickle.loads(pickle.dumps(policy)) == policy


def shows_every_figure(policy):
    titles, after = layout.titles(policy), policy.report["overall"]["after"]
    assert set(after) <= set(titles)
    shown = " ".join(full_text(policy).split())
    assert all(titles[name] in shown for name in after)
    assert all(remark in shown for remark in layout.remarks(policy))
    assert {name for table in policy.rule.tables for name in table} <= set(titles)
    assert all(name in after for table in layout.group_tables(policy) for _, name in table)


def test_the_terminal_shows_every_figure(case):
    shows_every_figure(case[1])


def is_monitored_as_declared(policy, path):
    applied, use = policy.apply(NEW, seed=0), policy.rule.in_monitor
    abstain = np.zeros(len(NEW), dtype=bool) if applied.abstain is None else applied.abstain
    top = applied.probability >= 0.5 if policy.is_binary else applied.probability.argmax(axis=1)
    answered = with_rule(policy, policy.rule.without_abstaining).apply(NEW, seed=0).decision
    assert (answered == applied.decision)[~abstain].all()
    top = np.array(applied.classes, dtype=object)[top.astype(int)]
    assert use.answers_top_class == (answered == top).all()
    assert (baseline(policy) is not None) == use.answers_top_class
    role, inputs = policy.columns.role, policy.columns
    given = (
        NEW[inputs.column] if inputs.classes is None else NEW.filter(regex=f"^{inputs.column[:-1]}")
    )
    outputs = {"logits" if "logit" in role else "probs": given.to_numpy().tolist()}
    ids, classes = list(range(len(NEW))), inputs.classes
    applied = policy.apply(NEW, id=ids) if policy.rule.is_randomised else applied
    # Before any label, a rule whose cutoffs move decides as a frozen one does, or flags more.
    for frozen in (True, False):
        state = path.with_stem(str(frozen))
        with demur.Monitor.open(state, policy=policy, classes=classes, frozen=frozen) as monitor:
            answers = monitor.decide_many(**outputs, ids=ids, by=[{"g": name} for name in NEW.g])
            promised = {each.figure for each in monitor.status().promises if each.adapts}
        kept = {"max_error": "answered_error", "min_recall": "recall"}.get(use.keeps)
        assert promised - {"coverage"} == ({kept} if kept and not frozen else set())
        for row, answer in enumerate(answers):
            if answer.query or (kept == "recall" and not frozen and applied.decision[row] == 0):
                continue
            assert (answer.decision, answer.review) == (applied.decision[row], abstain[row])
            if applied.sets is not None and (frozen or not policy.rule.is_randomised):
                assert answer.set == applied.sets[row]


def test_a_monitor_starts_from_the_rules_own_decisions_or_refuses(case, tmp_path):
    options, policy = case
    if "rating" in options:
        with pytest.raises(demur.DemurError, match="rating"):
            demur.Monitor.open(tmp_path / "live.db", policy=policy)
    else:
        is_monitored_as_declared(policy, tmp_path / "live.db")


def test_row_order_and_counts_as_repeats(case):
    options, policy = case
    repeated = FITTING.loc[FITTING.index.repeat(FITTING.n)].sample(frac=1, random_state=0)
    other = fit(options, repeated)
    assert (other.calibrator, other.rule, other.data) == (
        policy.calibrator,
        policy.rule,
        policy.data,
    )


def test_outputs_are_probabilities(case):
    probability = case[1].apply(NEW).probability
    assert ((probability >= 0) & (probability <= 1)).all()
    assert probability.ndim == 1 or probability.sum(axis=1) == pytest.approx(1)


def test_any_batch_size_gives_the_same_file(case, tmp_path):
    NEW.to_csv(tmp_path / "new.csv", index=False)
    case[1].apply(tmp_path / "new.csv", out=tmp_path / "whole.csv")
    with batches_of(200):
        case[1].apply(tmp_path / "new.csv", out=tmp_path / "pieces.csv")
    assert (tmp_path / "whole.csv").read_text() == (tmp_path / "pieces.csv").read_text()


def in_databases(expression, rows):
    with sqlite3.connect(":memory:") as lite:
        rows.to_sql("rows", lite)
        query = f"SELECT {expression} FROM rows"
        return [
            [value for (value,) in engine.execute(query).fetchall()]
            for engine in (lite, duckdb.connect().register("rows", rows))
        ]


def sql_agrees_or_is_refused(policy):
    expected = policy.apply(NEW, seed=0)
    decisions = [None if choice is None else str(choice) for choice in expected.decision]
    wanted = {"probability": pytest.approx(expected.probability, abs=1e-9), "decision": decisions}
    if expected.sets is not None or policy.rule.is_randomised:
        with pytest.raises(demur.DemurError, match="demur apply"):
            policy.to_sql("decision")
        del wanted["decision"]
    for output, values in wanted.items():
        try:
            expression = policy.to_sql(output)
        except demur.DemurError as refusal:
            parts = (
                [policy.calibrator] if output == "probability" else [policy.calibrator, policy.rule]
            )
            if "demur apply" not in str(refusal) or all(part.kind in WITH_SQL for part in parts):
                raise
        else:
            assert in_databases(expression, NEW) == [values, values]


def test_sql_agrees_with_apply_or_is_refused(case):
    options, policy = case
    if {"probs", "logits"} & set(options):
        with pytest.raises(demur.DemurError, match="one score"):
            policy.to_sql()
    else:
        sql_agrees_or_is_refused(policy)


PAIRS = list(zip(cycle(CALIBRATORS), [{}, *(goal.examples[0] for goal in goals())]))


@pytest.mark.parametrize(("calibrator", "example"), PAIRS)
def test_the_page_shows_every_figure_and_remark(calibrator, example):
    policy = fit({"score": "p", "calibrator": calibrator, **example})
    page, titles = html.unescape(policy.to_html()), layout.titles(policy)
    wanted = [policy.calibrator.describe(), policy.rule.describe(), *layout.remarks(policy)]
    wanted += [titles[name] for name in policy.report["overall"]["after"]]
    assert [text for text in wanted if text not in page] == []


@pytest.mark.filterwarnings("ignore:Only isotonic")
@pytest.mark.parametrize("name", CALIBRATORS)
def test_a_trace_is_shown_and_pickled_or_said_to_be_lacking(name):
    for role in [{"score": "p"}, {"probs": "c_*"}][: 1 + CALIBRATORS[name].takes_classes]:
        policy = fit({**role, "calibrator": name}, FITTING[:30], trace=True)
        assert pickle.loads(pickle.dumps(policy)).trace == policy.trace
        assert (policy.trace is None) == any("--trace" in note for note in policy.notes)
        shown = str(policy)
        assert all(part.heading in shown for part in layout.trace_parts(policy))


@pytest.mark.parametrize("name", CALIBRATORS)
def test_a_calibrator_takes_what_it_declares_and_refuses_the_rest(name):
    choice, sums = CALIBRATORS[name], demur.tally(FITTING, label="y", score="p")
    for is_taken, role in (
        (choice.takes_classes, {"probs": "c_*"}),
        (choice.takes_ratings, {"rating": "z"}),
    ):
        if not is_taken:
            with pytest.raises(demur.DemurError, match=f"--calibrator {name}"):
                fit({**role, "calibrator": name})
    if choice.sums == "none":
        with pytest.raises(demur.DemurError, match="only sums"):
            demur.fit(sums, calibrator=name)
    else:
        on_rows = demur.fit(FITTING, label="y", score="p", calibrator=name)
        assert demur.fit(sums, calibrator=name).calibrator == on_rows.calibrator


@pytest.mark.parametrize("goal", goals())
def test_a_goal_uses_rows_and_sums_as_it_declares(goal):
    options = {"calibrator": "platt", **goal.examples[0]}
    policy, sums = fit({"score": "p", **options}), demur.tally(FITTING, label="y", score="p")
    assert type(policy.rule) is goal.rule
    assert policy.rule != fit({"score": "p", "calibrator": "platt"}).rule
    own = len(FITTING) if goal.reads_order else len(FITTING) // 2
    assert policy.data.rule_rows == (own if goal.needs_own_rows else 0)
    if goal.needs_own_rows:
        assert (policy.report["rule_basis"] == "cross-validated") == goal.refitted_on_folds
    population = fit({"score": "p", **options}, population=True)
    assert (type(population.rule), population.guarantee.confidence) == (goal.rule, None)
    if goal.works_on_sums:
        assert demur.fit(sums, **options).rule == policy.rule
        assert goal_for(goal.examples[0]).cutpoints().scores
    else:
        with pytest.raises(demur.DemurError, match="only sums"):
            demur.fit(sums, **options)


def test_each_option_has_its_keyword_its_flag_and_its_estimator_parameter():
    of_goals = {name for goal in goals() for name in goal.options()}
    of_calibrators = {n for make in CHOICES.values() for n in inspect.signature(make).parameters}
    flags = {parameter.name for parameter in typer.main.get_command(app).commands["fit"].params}
    assert of_goals | of_calibrators <= set(inspect.signature(demur.fit).parameters) & flags
    pytest.importorskip("sklearn")
    from demur.sklearn import PolicyClassifier

    assert of_goals <= set(PolicyClassifier().get_params())


@pytest.mark.parametrize("goal", goals())
def test_a_goals_examples_ask_for_it_and_use_every_option(goal):
    assert {type(goal_for(example)) for example in goal.examples} == {goal}
    assert {name for example in goal.examples for name in example} == set(goal.options())
    assert not inspect.isabstract(goal.rule)


REQUIRED = {
    Goal: "rule needs_own_rows works_on_sums refitted_on_folds examples parse fit",
    Rule: "decide describe sql shares_before shares_after tables in_monitor",
    Calibrator: "apply describe sql",
}


@pytest.mark.parametrize(("base", "part"), [(b, p) for b in REQUIRED for p in REQUIRED[b].split()])
def test_a_part_that_is_left_out_has_no_default(base, part):
    parts = dict.fromkeys(REQUIRED[base].split())
    assert isinstance(type("Whole", (base,), parts)(), base)
    del parts[part]
    with pytest.raises(TypeError, match=part):
        type("Forgetful", (base,), parts)()


def test_a_method_must_say_what_input_it_takes():
    with pytest.raises(TypeError, match=r"classes.*on_logits.*takes_ratings"):
        CalibrationMethod("forgetful", Calibrator, fit, 1)


def test_the_laws_notice_a_part_that_is_wrong(tmp_path):
    policy = fit({"score": "p", "calibrator": "platt", "reject_cost": 0.2})

    def spoiled(part, **changes):
        own = getattr(policy, part)
        return replace(policy, **{part: type("Spoiled", (type(own),), changes)(**vars(own))})

    with pytest.raises(AssertionError):
        shows_every_figure(spoiled("rule", titles={}))
    with pytest.raises(AssertionError):
        sql_agrees_or_is_refused(spoiled("rule", sql=lambda _, row, p: row.class_from(p, 0.5)))
    with pytest.raises(AssertionError):
        sql_agrees_or_is_refused(spoiled("calibrator", sql=lambda _, row: row.score))
    dropped = InMonitor(keeps=None, answers_top_class=False)
    with mock.patch.object(type(policy.rule), "in_monitor", dropped), pytest.raises(AssertionError):
        is_monitored_as_declared(policy, tmp_path / "live.db")


def test_sql_of_a_populations_clipped_steps():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"y": random.choice([0, 0.1, 1], 60), "p": random.integers(0, 21, 60) / 20})
    rows["g"] = random.choice(["A", "b", None], 60)
    policy = demur.fit(
        rows, by="g", population=True, calibrator="multicalibration", max_residual=0.05
    )
    new = pd.DataFrame(
        {"p": [*random.random(300), None], "g": [*random.choice(["a ", "B", None], 300), "a"]}
    )
    expected = policy.apply(new).probability
    for found in in_databases(policy.to_sql(), new):
        assert np.array(found, dtype=float) == pytest.approx(expected, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("dtype", [float, bool])
def test_numbers_and_booleans_as_groups_mean_the_same_everywhere(dtype, tmp_path):
    fitting, new = (rows.assign(g=(rows.g == "c").astype(dtype)) for rows in (FITTING, NEW))
    policy = fit({"score": "p", "calibrator": "multicalibration"}, fitting, count="n")
    assert any(step.group for step in policy.calibrator.steps)
    expected = policy.apply(new).probability
    new.to_csv(tmp_path / "new.csv")
    for found in (
        *in_databases(policy.to_sql(), new),
        policy.apply(tmp_path / "new.csv").probability,
    ):
        assert found == pytest.approx(expected, abs=1e-9)
