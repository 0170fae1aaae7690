"""The experiments under benchmarks/evidential, in their tiny forms, and the sums behind them."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch

import demur
from benchmarks import images
from benchmarks.evidential import end_to_end, frozen, joint, labelling, loss, speed, tasks, text
from benchmarks.evidential.contenders import EVERY, EXTENDED, PAPERS, PUBLISHED, TRIALS
from benchmarks.evidential.data import ENCODER
from benchmarks.evidential.fitting import Run, fit_on_features
from benchmarks.evidential.scoring import separation
from benchmarks.evidential.verdict import standings
from demur.evidential.explain import explain
from tests.conftest import DATA
from tests.helpers import need_model

FOLDER = DATA.resolve()


@pytest.fixture(scope="module")
def checkpoints(tmp_path_factory):
    return tmp_path_factory.mktemp("experiments")


@pytest.fixture(autouse=True)
def away_from_real_checkpoints(checkpoints, monkeypatch):
    monkeypatch.chdir(checkpoints)


@pytest.fixture
def tiny(capsys):
    if not (FOLDER / "images").exists():
        pytest.skip("needs the public texts and images; set DEMUR_DATA to their folder")

    def run(experiment, *flags, model=None):
        if model:
            need_model(model)
        experiment.main([str(FOLDER), "--tiny", "--seeds", "1", *flags])
        return capsys.readouterr().out

    return run


def rows_named(name, printed):
    return [line for line in printed.splitlines() if line.startswith(f"| {name}")]


def test_the_frozen_table_runs_and_then_resumes_without_training(tiny, monkeypatch, tmp_path):
    printed = tiny(frozen, "--charts", str(tmp_path), model=images.BACKBONE)
    assert len(rows_named("MoDEX as published", printed)) == 3
    assert all(name in printed for name in ("Severity 5", "TinyImageNet", "Long", "The goal is"))
    assert (tmp_path / "modex-frozen.png").stat().st_size > 10_000
    monkeypatch.setattr("benchmarks.evidential.comparison.fit_on_features", lambda *_, **__: 1 / 0)
    monkeypatch.setattr(images, "_embed", None)
    assert tiny(frozen) == printed


def test_every_method_runs_end_to_end_on_digits(tiny):
    printed = tiny(end_to_end, "--trials", "2", "--device", "cpu")
    assert all(len(rows_named(each.name, printed)) >= 2 for each in EVERY)


def test_the_papers_recipe_runs(tiny):
    printed = tiny(end_to_end, "--recipe", "paper", "--trials", "1", "--device", "cpu")
    assert len(rows_named("MoDEX as published", printed)) == 2


def test_the_text_table_runs(tiny):
    printed = tiny(text, model=ENCODER)
    accuracies = [float(row.split()[4]) for row in rows_named("MoDEX, extended", printed)]
    assert len(accuracies) == 2
    assert min(accuracies) > 80


def test_the_loss_table_runs(tiny):
    printed = tiny(loss, model=images.BACKBONE)
    assert all(len(rows_named(name, printed)) == 1 for name in loss.CHANGES)


def test_labelling_runs(tiny):
    printed = tiny(labelling, model=ENCODER)
    assert all(len(rows_named(f"{name} |", printed)) == 2 for name in labelling.STRATEGIES)


def test_every_method_is_timed(capsys, monkeypatch):
    monkeypatch.setattr(torch, "set_num_threads", lambda _: None)
    speed.main(["--tiny"])
    printed = capsys.readouterr().out
    assert all(rows_named(each.name, printed) for each in EVERY)


def made_up(name, *shape):
    random = np.random.default_rng(0)
    inputs = random.integers(256, size=(90, *shape), dtype=np.uint8)
    rows = tasks.Rows(inputs if len(shape) > 1 else inputs.astype(np.float32), np.arange(90) % 3)
    return tasks.Task(name, rows, rows)


def test_the_extended_row_is_what_demur_train_makes():
    task = made_up("same", 40)
    fitted = fit_on_features(Run("test", task, EXTENDED, {"pace": 1}, 1), epochs=2)
    ours = explain(fitted.extended(task.train, balanced=False), task.train.matrices).rows
    rows = {"feature": task.train.inputs, "label": task.train.label}
    head = demur.train(**rows, validation=0.15, epochs=2, seed=1, device="cpu")
    theirs = head.explain(feature=task.train.inputs)
    assert ours.probability == pytest.approx(theirs.probability, abs=1e-6)
    assert ours.novelty == pytest.approx(theirs.novelty, abs=1e-4)


def test_an_interrupted_training_ends_where_an_unbroken_one_does(monkeypatch):
    run = Run("unbroken", made_up("digits", 28, 28), PUBLISHED, {"pace": 1}, 0)
    fit = partial(joint.fit_jointly, schedule=replace(end_to_end.SMALL, epochs=3), device="cpu")
    whole, save, saves = fit(run), joint.save_state, []

    def save_then_stop(*arguments):
        saves.append(save(*arguments))
        if len(saves) == 2:
            raise InterruptedError

    monkeypatch.setattr(joint, "save_state", save_then_stop)
    with pytest.raises(InterruptedError):
        fit(replace(run, experiment="broken"))
    resumed = fit(replace(run, experiment="broken"))
    assert len(saves) == 3
    assert resumed.course == whole.course
    assert np.array_equal(*(each.embed(run.task.train).inputs for each in (whole, resumed)))


def test_a_crop_keeps_the_picture_whole_but_for_its_margin():
    torch.manual_seed(0)
    picture = torch.arange(1.0, 1 + 3 * 32 * 32).reshape(3, 32, 32)
    padded = torch.nn.functional.pad(picture, [4] * 4)
    crops = torch.stack([padded[:, i : i + 32, j : j + 32] for i in range(9) for j in range(9)])
    made = joint.cropped_and_flipped(picture.expand(20, -1, -1, -1))
    matches = (made[:, None] == torch.cat([crops, crops.flip(3)])).flatten(2).all(2)
    assert matches.any(1).all()
    assert 0 < matches[:, 81:].sum() < 20


@pytest.mark.parametrize("contender", EVERY, ids=lambda each: each.name)
def test_every_method_has_the_same_number_of_trials(contender):
    tried = {}
    best = contender.tuned(100, lambda each: tried.setdefault(str(each), len(tried)), TRIALS)
    assert (len(tried), tried[str(best)]) == (TRIALS, TRIALS - 1)


def test_the_rows_that_should_score_low_are_the_positive_class():
    found = separation("x", np.array([0.0, 1, 3]), np.array([2.0]))
    expected = {"x AUPR": (1 + 1 + 3 / 4) / 3, "x AUROC": 2 / 3, "x chance": 3 / 4}
    assert found == pytest.approx({name: 100 * value for name, value in expected.items()})


@pytest.mark.parametrize(
    ("rival", "words"),
    [
        ((88, 70), ["above", "above"]),
        ((90.9, 79.1), ["level", "level"]),
        ((91.1, 70), ["below", "above"]),
        ((10, 70), []),
        ((10, 90), ["below"]),
    ],
)
def test_the_verdict_allows_the_spread_and_counts_no_win_over_a_collapse(rival, words):
    def seeds(accuracy, aupr, steps=(0, 0, 0)):
        return [{"Accuracy": accuracy + step, "x AUPR": aupr + step} for step in steps]

    results = {
        "Softmax, top probability": seeds(90, 99),
        PAPERS[0].name: seeds(*rival),
        "ours": seeds(90, 80, (-1, 0, 1)),
    }
    assert [each.word for each in standings(results, "ours")] == words


def test_the_long_tail_is_the_papers():
    label = np.arange(50_000) % 10
    kept = tasks.long_tailed(tasks.Rows(label, label), 5000).label
    assert np.bincount(kept)[[0, 1, 8, 9]].tolist() == [5000, 2997, 83, 50]


@pytest.mark.parametrize("shape", [(28, 28), (32, 32, 3)])
@pytest.mark.parametrize("corruption", images.CORRUPTIONS)
def test_a_corruption_is_seeded_and_grows_with_its_severity(corruption, shape):
    clean = np.random.default_rng(0).integers(50, 200, size=(6, *shape), dtype=np.uint8)
    mild, severe = (images.corrupt(clean, corruption, severity) for severity in (1, 5))
    assert 0 < np.abs(mild - clean.astype(int)).mean() < np.abs(severe - clean.astype(int)).mean()
    assert np.array_equal(images.corrupt(clean[:2], corruption, 5), severe[:2])
