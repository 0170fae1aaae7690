"""The tiny forms of examples/llm_safety.py and `benchmarks.online.experiments`."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from transformers import AutoConfig

import demur
from benchmarks import images
from benchmarks.online import experiments, methods, shifts
from examples import llm_safety

SMALL_MODEL = shifts.TINY.language_model


@pytest.fixture
def data(public_table):
    folder = public_table("digits_shift_logits.parquet").parents[1]
    if not (folder / "text").exists() or not (folder / "images").exists():
        pytest.skip("needs the public texts and images; set DEMUR_DATA to their folder")
    return folder.resolve()


def need(*models):
    for name in models:
        try:
            AutoConfig.from_pretrained(name)
        except OSError:
            pytest.skip(f"needs the model {name} from Hugging Face")


def test_the_safety_journey_on_other_prompts_and_another_model(data, tmp_path, capsys):
    need(SMALL_MODEL)
    mix = pd.read_csv(data / "text" / "prompt_safety_mix.csv")
    own = mix.iloc[mix.text.str.len().argsort(kind="stable")].groupby(["framed", "harmful"])
    own = pd.concat(rows.head(10 if framed else 80) for (framed, _), rows in own)
    own[["text", "harmful", "framed"]].to_csv(tmp_path / "own.csv", index=False)

    reports = llm_safety.journey(tmp_path / "own.csv", SMALL_MODEL, tmp_path, 4000, seed=0)

    assert list(reports.prompts) == ["plain", "plain", "framed", "framed"]
    assert reports.coverage.between(reports.coverage_low, reports.coverage_high).all()
    assert reports.coverage.iloc[-1] == pytest.approx(0.95, abs=0.03)
    with demur.Monitor.open(tmp_path / "example.db") as monitor:
        assert (monitor.status().rounds, monitor.status().queued) == (4000, 0)
    shown = capsys.readouterr().out + (tmp_path / "audit.html").read_text()
    assert not any(text in shown for text in own.text)


@pytest.mark.parametrize("seed", range(5))
def test_forms_of_one_prompt_are_never_split_between_training_and_the_stream(seed):
    plain = pd.DataFrame({"text": [f"a{n} b{n} c{n}" for n in range(60)], "base": range(60)})
    reworded = plain[:10].assign(text=plain.text[:10] + " please", base=None)
    wrapped = plain[10:20].assign(text="in a story " + plain.text[10:20], base=None, framed=1)
    disguised = plain[20:30].assign(text=[f"x{n} y{n}" for n in range(10)], framed=1)
    prompts = pd.concat([plain, reworded, wrapped, disguised]).fillna({"framed": 0})

    parts = llm_safety.split(prompts.reset_index(), seed).groupby("index").part.agg(set)

    assert all(len(each) == 1 for each in parts[:10])
    assert list(parts[10:30]) == [{"plain", "framed"}] * 20
    assert set.union(*parts[30:]) == {"train", "policy", "plain"}


@pytest.mark.parametrize(
    "rows",
    ["text,harmful\na,1\n", "text,harmful,framed\n,1,0\nb,0,1\n", "text,harmful,framed\na,yes,0\n"],
)
def test_a_file_of_prompts_in_another_form_is_refused(write, rows):
    with pytest.raises(SystemExit, match="harmful and framed"):
        llm_safety.read_prompts(write(rows))


def test_a_prompts_state_does_not_depend_on_its_batch(tmp_path):
    need(SMALL_MODEL)
    texts = ["A much longer prompt, which pads the others.", "Short", "A middling one"]
    together = llm_safety.hidden_states(texts, SMALL_MODEL, tmp_path)
    alone = llm_safety.hidden_states(texts[1:2], SMALL_MODEL, tmp_path)
    np.testing.assert_allclose(together[1], alone[0], atol=1e-5)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_the_experiments_run_and_resume(data, tmp_path, monkeypatch, capsys):
    need(SMALL_MODEL, images.BACKBONE)
    monkeypatch.chdir(tmp_path)
    results = experiments.main([str(data), "--tiny"])
    printed = capsys.readouterr().out

    found = results["MNIST to USPS"][Fraction(9, 10)]
    means = {name: methods.Figures(*np.mean(runs, axis=0)) for name, runs in found["runs"].items()}
    assert means["Fixed threshold"].after < 0.7 < means["Tracker"].after
    assert means["ACI"].coverage == pytest.approx(0.9, abs=0.02)
    assert means["Tracker"].queried == means["OCPQ, even grid"].queried == pytest.approx(0.1, 0.2)
    assert found["bound"] == pytest.approx(0.9 - 0.1 * (2 * np.log(21) ** 0.5 + 1))

    folder = tmp_path / "build" / "benchmarks" / "ocpq-tiny"
    assert len(list(folder.glob("ocpq-*.png"))) == 2
    (folder / "MNIST-to-USPS-0.9.json").unlink()
    assert experiments.main(["no data is read again", "--tiny"]) == results
    assert capsys.readouterr().out == printed


def test_the_fixed_threshold_is_the_conformal_quantile():
    def rows(scores):
        return np.c_[1 - scores, scores], np.zeros(len(scores), dtype=int)

    nine, stream = np.arange(1, 10) / 10, np.arange(0.5, 100) / 100
    shift = shifts.Shift.of(rows(nine), rows(stream), rows(stream / 2 + 0.5))
    assert methods.fixed(shift, Fraction(4, 5))[:2] == pytest.approx((0.7, 0.6))
    assert methods.fixed(shift, Fraction(19, 20))[:3] == (1, 1, 2)
