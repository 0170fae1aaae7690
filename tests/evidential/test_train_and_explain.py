import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.spatial.distance import cdist

import demur
from demur.evidential import neighbours
from demur.evidential.methods import METHODS
from tests.helpers import batches_of, strict_loads

CENTRES = np.array([[0, 0], [8, 0], [0, 8], [0, 8]])
NAMES = np.array(["left", "right", "up", "<b>also up</b>"])
QUICK = {"hidden": 32, "epochs": 12}


def blobs(rows, seed):
    """Two classes stand alone, and two are the same blob. One column is in large units."""
    random = np.random.default_rng(seed)
    label = random.integers(4, size=rows)
    points = (CENTRES[label] + random.normal(size=(rows, 2))) * [1, 1000]
    return pd.DataFrame({"f_0": points[:, 0], "f_1": points[:, 1], "label": NAMES[label]})


TRAIN, NEW = blobs(2000, 0), blobs(1000, 1)
FAR = pd.DataFrame({"f_0": [40.0, -30, 9, 1e6], "f_1": [0.0, -20_000, 9000, 0]})


@pytest.fixture(scope="module")
def head():
    return demur.train(TRAIN.assign(note="<i>seen</i>"), feature="f_*", text="note", **QUICK)


@pytest.mark.parametrize("bias", [0, -5])
def test_reasons_are_true_whatever_the_initial_bias(bias):
    trained = demur.train(TRAIN, feature="f_*", evidence_bias=bias, **QUICK)
    found, is_shared = trained.explain(NEW), NEW.label.str.contains("up")
    assert np.mean(found.reason[is_shared] == "contested") > 0.85
    assert np.mean(found.reason[~is_shared] == "clear") > 0.85
    assert 0.02 < np.mean(found.reason == "unfamiliar") < 0.09
    assert list(trained.explain(FAR).reason) == ["unfamiliar"] * 4
    assert found.inter + found.intra == pytest.approx(found.epistemic, rel=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_every_method_trains_saves_and_explains_the_same_again(tmp_path, method):
    trained = demur.train(
        TRAIN[:400], feature=["f_0", "f_1"], method=method, hidden=16, epochs=3, out=tmp_path / "h"
    )
    found, again = trained.explain(NEW), demur.load(tmp_path / "h").explain(NEW)
    assert np.mean(found.decision == NEW.label) > 0.68
    assert np.array_equal(found.probability, again.probability)
    assert np.isnan(found.inter).all() == (method not in ("modex", "f-edl"))


def test_the_published_recipe_is_not_recalibrated():
    settings = demur.train(TRAIN[:400], feature="f_*", published=True, epochs=2).to_dict()
    assert (settings["recipe"]["learning_rate"], settings["recipe"]["batch_size"]) == (5e-4, 64)
    assert (settings["shape"]["hidden"], settings["blend"]["sharpness"]) == (0, 1)


def test_the_authors_recipe_differs_as_their_code_does(tmp_path):
    given = {"feature": "f_*", "published": True, "epochs": 40, "learning_rate": 0.05}
    demur.train(TRAIN[:200], **given, recipe="authors", out=tmp_path / "h")
    authors, summary = demur.load(tmp_path / "h"), demur.train(TRAIN[:200], **given)
    normed = [sum("_u" in key for key in h.network.state_dict()) for h in (authors, summary)]
    assert normed[0] > normed[1] > 0
    assert authors.settings.course.best_epoch == authors.settings.course.epochs > 30
    with pytest.raises(demur.DemurError, match="with --published"):
        demur.train(TRAIN, feature="f_*", recipe="authors")


def test_a_balanced_prior_stops_favouring_the_common_class():
    random = np.random.default_rng(0)
    label = (random.random(4000) < 0.05).astype(int)
    given = {"feature": random.normal(2 * label)[:, None], "label": label, **QUICK}
    found = [
        demur.train(**given, prior=p).explain(feature=[[1.0]]).probability[0, 1]
        for p in ("training", "balanced")
    ]
    assert found == pytest.approx([0.05, 0.5], abs=0.1)


def test_overfitting_a_few_rows_of_noise_is_not_called_divergence():
    features = np.random.default_rng(0).normal(size=(120, 40))
    trained = demur.train(
        feature=features, label=np.arange(120) % 3, epochs=1, learning_rate=0.05, validation=0.15
    )
    assert trained.settings.course.validation_loss > 4
    assert trained.settings.validation_log_loss < 1.5


def test_an_early_layer_sees_what_the_features_do_not():
    early = np.random.default_rng(0).normal(size=(2000, 3))
    trained = demur.train(TRAIN, feature="f_*", early=early, hidden=16, epochs=2)
    usual, odd = (trained.explain(NEW, early=early[:1000] + shift) for shift in (0, 10))
    assert np.mean(usual.reason == "unfamiliar") < 0.1 < 0.95 < np.mean(odd.reason == "unfamiliar")


def test_the_search_in_blocks_finds_what_brute_force_does(monkeypatch):
    monkeypatch.setattr(neighbours, "_BLOCK", 7)
    monkeypatch.setattr(neighbours, "_QUERIES", 4)
    bank, queries = np.split(np.random.default_rng(0).normal(size=(60, 5)), [50])
    found = neighbours.search(torch.tensor(queries), torch.tensor(bank), torch.tensor([30, 2, 18]))
    distances = cdist(queries, bank, "sqeuclidean")
    assert np.array_equal(found.rows, distances.argsort(axis=1)[:, :5])
    by_class = [np.sort(own)[:, :3].mean(axis=1) for own in np.split(distances, [30, 32], axis=1)]
    assert pytest.approx(np.array(by_class)) == found.by_class.numpy().T


def test_the_commands_from_a_list_column_to_an_audit_and_a_policy(cli, tmp_path):
    rows, head, why = (tmp_path / name for name in ("rows.parquet", "head.safetensors", "why.csv"))
    TRAIN[["label"]].assign(e=TRAIN[["f_0", "f_1"]].to_numpy().tolist()).to_parquet(rows)
    trained = cli("train", rows, "--feature", "e", "--hidden", 16, "--epochs", 3, "--out", head)
    assert cli("show", head).out == trained.out
    NEW[["label"]].assign(e=NEW[["f_0", "f_1"]].to_numpy().tolist()).to_parquet(rows)
    reasons = strict_loads(cli("explain", head, rows, "--out", why, "--json", "-").out)["reasons"]
    assert pd.read_csv(why).demur_reason.value_counts().to_dict() == reasons
    audit = strict_loads(cli("audit", why, "--probs", "demur_probability_*", "--json", "-").out)
    assert 0.7 < audit["overall"]["accuracy"]["value"] < 0.8
    assert cli("fit", why, "--probs", "demur_probability_*", "--coverage", 0.9).status == 0


def test_top_chooses_doubtful_rows_that_differ_whatever_the_batches(head, tmp_path):
    def chosen(rows, size):
        with batches_of(size), pytest.warns(demur.DemurWarning, match="cannot evaluate"):
            head.explain(rows.assign(n=range(len(rows))), top=20, out=tmp_path / "top.csv")
        with (tmp_path / "top.csv").open() as file:
            return [int(row["n"]) for row in csv.DictReader(file)]

    margin = np.diff(np.sort(head.explain(NEW).probability)[:, -2:])[:, 0]
    found = chosen(NEW, 64)
    assert len(set(found)) == 20
    assert margin[found].max() <= np.sort(margin)[199] + 1e-6
    assert len(set(found) & set(chosen(NEW, 1000))) >= 15
    crowded = pd.concat([NEW, NEW.iloc[[margin.argmin()] * 100], TRAIN])
    found = np.array(chosen(crowded, 5000))
    assert np.sum(found >= 1000) <= 1
    assert found.max() < 1100


@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_shows_text_as_text_and_fetches_nothing(head, browser, tmp_path, width):
    head.explain(
        NEW.assign(note="<script>document.title='owned'</script>"), html=tmp_path / "why.html"
    )
    page, requests = browser.new_page(viewport={"width": width, "height": 900}), []
    page.on("request", lambda request: requests.append(request.url))
    page.goto((tmp_path / "why.html").as_uri())
    text = page.inner_text("body")
    assert all(
        shown in text
        for shown in ("<script>", "<i>seen</i>", "<b>also up</b>", "compete", "Collect data")
    )
    assert (len(requests), page.locator("script, i, b").count()) == (1, 0)
    assert page.evaluate("() => document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (
            TRAIN.assign(f_1=TRAIN.f_1.mask(TRAIN.index == 6)),
            {},
            "row 7, column 'f_1': a feature is missing or NaN",
        ),
        (TRAIN.assign(label="a"), {}, "from 2 to .* classes"),
        (TRAIN.assign(label=TRAIN.label.mask(TRAIN.index == 0, "odd")), {}, "'odd' have one row"),
        (TRAIN, {"learning_rate": 1e12}, "diverged.*--learning-rate"),
        (TRAIN, {"validation": "label=left"}, "leave some of every class"),
        (TRAIN, {"device": "abacus"}, "--device"),
    ],
)
def test_what_cannot_be_trained_is_refused(rows, options, message):
    with pytest.raises(demur.DemurError, match=message):
        demur.train(rows, feature="f_*", **QUICK, **options)


def test_a_wrong_feature_count_and_a_damaged_file_are_refused(head, tmp_path, write):
    with pytest.raises(demur.DemurError, match=r"trained on 2 --feature values.*have 3"):
        head.explain(feature=np.zeros((1, 3)))
    head.save(tmp_path / "head")
    whole = (tmp_path / "head").read_bytes()
    for content, message in (
        (whole[:-9], "cut off or damaged"),
        (whole[:-1] + bytes([whole[-1] ^ 1]), "checksum"),
        (whole.replace(b"demur.head/3", b"demur.head/4"), "newer demur"),
    ):
        with pytest.raises(demur.DemurError, match=message):
            demur.load(write(content, "bad.safetensors"))


def test_a_version_1_head_opens_whole():
    found = demur.load(Path(__file__).parents[1] / "fixtures" / "head-v1.safetensors")
    explained = found.explain({"f_0": [0, 8, 0, 60], "f_1": [0, 0, 8000, 0]})
    assert list(explained.reason) == ["clear", "clear", "contested", "unfamiliar"]
    assert list(explained.decision[:2]) == ["left", "right"]
    assert explained.novelty == pytest.approx([-1.958, 1.078, -0.835, 171.216], abs=2e-3)
    assert explained.probability.max(axis=1) == pytest.approx([0.9998, 0.9999, 0.5108, 1], abs=1e-4)


def test_a_version_2_head_opens_whole():
    found = demur.load(Path(__file__).parents[1] / "fixtures" / "head-v2.safetensors")
    explained = found.explain(feature=4 * np.eye(32)[[0, 1, 31]] + 0.5)
    assert list(explained.decision[:2]) == [0, 1]
    assert explained.novelty == pytest.approx([-2.029, -2.036, 4.435], abs=2e-3)


def test_a_version_3_head_opens_whole():
    found = demur.load(Path(__file__).parents[1] / "fixtures" / "head-v3.safetensors")
    explained = found.explain({"f_0": [0, 8, 0, 60], "f_1": [0, 0, 8000, 0]})
    assert list(explained.reason) == ["clear", "clear", "contested", "unfamiliar"]
    assert explained.novelty == pytest.approx([-0.325, 0.157, 0.002, 31.971], abs=2e-3)
    assert explained.probability.max(axis=1) == pytest.approx(
        [0.9958, 0.9965, 0.5355, 0.25], abs=1e-4
    )


def test_the_hidden_layer_finds_rows_that_lack_any_class_among_noisy_directions():
    random, label = np.random.default_rng(0), np.arange(1500) % 4
    noise, signal = random.normal(size=(1500, 64)), 5 * np.eye(64)[label]
    trained = demur.train(feature=(noise + signal)[:1200], label=label[:1200], hidden=32, epochs=4)
    usual, odd = (trained.explain(feature=x[1200:]) for x in (noise + signal, noise))
    assert np.mean(usual.reason == "unfamiliar") < 0.12
    assert np.mean(odd.reason == "unfamiliar") > 0.7
    assert odd.novelty == pytest.approx(odd.novelty_evidence + odd.novelty_distance, abs=1e-5)


@pytest.mark.parametrize(
    ("module", "use"),
    [
        ("torch", "demur.train"),
        ("sklearn", "import demur.sklearn"),
        ("uvicorn", "import demur.service.server"),
    ],
)
def test_the_core_needs_no_extra_and_a_missing_one_is_named(module, use):
    code = f"import sys; sys.modules['{module}'] = None\nimport demur\nfrom demur import *\n{use}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)
    assert f"needs the {module.replace('uvicorn', 'serve')} extra" in done.stderr


def test_training_keeps_to_what_torch_can_do():
    feature = np.random.default_rng(0).normal(size=(60, 3))
    given = {"feature": feature, "label": feature[:, 0] > 0, "epochs": 1}
    with torch.no_grad():
        assert len(demur.train(**given).explain(feature=feature)) == 60
    with pytest.raises(demur.DemurError, match="no CPU or CUDA"):
        demur.train(**given, device="meta")
    layer = torch.nn.Linear(2, 2)
    torch.nn.init.zeros_(layer.weight)
    with pytest.raises(demur.DemurError, match="all zero"):
        demur.evidential.spectral_normalise(layer)
