import csv
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import demur
from examples import apply_by_hand
from tests.helpers import batches_of, calibrated, strict_loads

FIXTURES = Path(__file__).parents[1] / "fixtures"
NEW = 'id,note,p\n007,"a, ""b""",0.9\n008,=1+1,\n009,-2.5,0.5\n'


@pytest.fixture
def saved(tmp_path):
    def fit(**options):
        rows = {"y": ["ok", "fraud"] * 10, "p": [0.1, 0.9] * 10}
        demur.fit(
            rows, positive="fraud", calibrator="none", out=tmp_path / "policy.json", **options
        )
        return tmp_path / "policy.json"

    return fit


def test_every_row_and_column_is_kept(cli, saved, write, tmp_path):
    ran = cli("apply", saved(reject_cost=0.2), write(NEW), "--out", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text() == (
        "id,note,p,demur_probability,demur_decision,demur_abstain\n"
        '007,"a, ""b""",0.9,0.9,fraud,false\n'
        "008,'=1+1,,,,\n"
        "009,-2.5,0.5,0.5,,true\n"
    )
    assert "1 row with a missing score got empty results" in ran.err
    assert ",=1+1," in cli("apply", saved(), write(NEW), "--out", "-", "--raw-text").out


def test_sets_in_each_format(cli, saved, write, tmp_path):
    for name in ("out.csv", "out.parquet", "out.jsonl"):
        assert cli("apply", saved(coverage=0.9), write(NEW), "--out", tmp_path / name).status == 0
    with (tmp_path / "out.csv").open() as file:
        from_csv = [json.loads(row["demur_set"] or "null") for row in csv.DictReader(file)]
    from_json = [
        strict_loads(line)["demur_set"]
        for line in (tmp_path / "out.jsonl").read_text().splitlines()
    ]
    from_parquet = pq.read_table(tmp_path / "out.parquet")["demur_set"].to_pylist()
    assert from_csv == from_json == from_parquet == [["fraud"], None, []]


def test_typed_sources_keep_their_types(saved, write, tmp_path):
    policy = demur.load(saved())
    policy.apply(
        write('{"id": "01", "n": 1.50, "tags": [1, {"a": null}], "p": 0.9}\n'),
        out=tmp_path / "o.jsonl",
    )
    assert (
        (tmp_path / "o.jsonl")
        .read_text()
        .startswith('{"id":"01","n":1.50,"tags":[1, {"a": null}],"p":0.9,')
    )
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["2026-01-01"]),
            "kind": pd.Categorical(["=a"]),
            "p": np.float32([0.9]),
        }
    )
    frame.to_parquet(tmp_path / "in.parquet")
    policy.apply(tmp_path / "in.parquet", out=tmp_path / "o.parquet")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "o.parquet")[frame.columns], frame)
    policy.apply(tmp_path / "in.parquet", out=tmp_path / "o.csv.gz")
    assert pd.read_csv(tmp_path / "o.csv.gz").kind[0] == "'=a"


def test_no_rows_in_is_a_header_out_and_old_results_are_kept_apart(cli, saved, write):
    ran = cli("apply", saved(), write("p,demur_decision\n"), "--out", "-")
    assert (ran.status, ran.out) == (0, "p,input_demur_decision,demur_probability,demur_decision\n")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_leaves_the_old_output_and_nothing_else(cli, saved, write, tmp_path, name):
    policy, rows, old = saved(), write("p\n" + "0.5\n" * 200 + "7\n"), write("as it was", name)
    with batches_of(10):
        ran = cli("apply", policy, rows, "--out", old)
    assert (ran.status, "line 202" in ran.err, old.read_text()) == (2, True, "as it was")
    assert set(tmp_path.iterdir()) == {policy, rows, old}


@pytest.mark.parametrize(
    "options",
    [
        {"coverage": 0.8, "per": "g"},
        {"fair": "demographic-parity"},
        {"calibrator": "multicalibration"},
    ],
)
def test_an_unseen_group_is_refused_by_name_unless_a_fallback_is_chosen(options):
    policy, new = (
        demur.fit(calibrated(500), by="g", **options),
        {"p": [0.99, 0.99], "g": ["A ", "zed"]},
    )
    with pytest.raises(demur.DemurError, match=r"not fitted on 'zed' in 'g'.*--unseen overall"):
        policy.apply(new)
    assert policy.apply(new, unseen="overall").decision[1] == 1
    assert len(demur.fit(calibrated(500), by="g", unseen="overall", **options).apply(new)) == 2


def test_draws_follow_the_id_and_are_otherwise_never_reused(write):
    rows = calibrated(500) | {"who": np.arange(500)}
    keyed, free = (demur.fit(rows, coverage=0.7, sets="aps", id=name) for name in ("who", None))
    score, ids = np.full(200, 0.9), np.arange(200)
    first = keyed.apply(score=score, id=ids).sets
    assert len(set(first)) > 1
    assert keyed.apply(score=score, id=ids[::-1]).sets == first[::-1]
    assert keyed.apply(write("who,p\n" + "".join(f"{n},0.9\n" for n in ids))).sets == first
    assert free.apply(score=score).sets != free.apply(score=score).sets
    assert free.apply(score=score, seed=1).sets == free.apply(score=score, seed=1).sets
    with pytest.raises(demur.DemurError, match="id="):
        keyed.apply(score=score)


def test_classes_are_matched_by_name():
    probs = np.random.default_rng(0).dirichlet([1, 1, 1], 30)
    policy = demur.fit(
        probs=probs, classes=["z", "b", "m"], label=["z", "b", "m"] * 10, calibrator="none"
    )
    assert policy.apply(probs=[[0.8, 0.1, 0.1]]).decision[0] == "z"
    assert policy.apply({"q_m": [0.1], "q_z": [0.8], "q_b": [0.1]}, probs="q_*").decision[0] == "z"
    with pytest.raises(demur.DemurError, match="classes"):
        policy.apply({"q_m": [0.5], "q_z": [0.5]}, probs="q_*")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (
            lambda text: text[:300],
            "cut off or damaged.*demur fit|cut off or damaged.*make it again",
        ),
        (lambda text: text.replace("demur.policy/1", "demur.policy/3"), "newer demur.*Upgrade"),
        (lambda text: text.replace('"temperature": 2.0', '"temperature": 2.5'), "was it edited"),
        (lambda text: text.replace('"temperature": 2.0', '"temperature": -2'), "above 0"),
        (
            lambda text: text.replace('"temperature": 2.0', '"temperature": 2.0, "extra": 1'),
            "extra",
        ),
        (lambda text: "y,p\n1,0.5\n", "not a policy"),
    ],
)
def test_a_bad_policy_file_says_what_to_do(write, change, message):
    with pytest.raises(demur.DemurError, match=message):
        demur.load(
            write(change((FIXTURES / "policy-v1" / "temperature.json").read_text()), "p.json")
        )


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("policy-v*/*")), ids=lambda path: path.stem)
def test_saved_policies_open_whole_and_keep_their_version(path):
    """Loading runs each on the inputs saved in it, and compares the outputs."""
    policy, saved = demur.load(path), json.loads(path.read_text())
    assert saved["calibrator"].items() <= policy.to_dict()["calibrator"].items()
    assert saved["guarantee"]["claim"][:20] in str(policy)
    assert policy.to_dict()["format"] == saved["format"] == f"demur.policy/{path.parent.name[-1]}"
    assert apply_by_hand.failed_checks(saved) == []


def test_an_edited_threshold_fails_the_checks(write):
    saved = json.loads((FIXTURES / "policy-v2" / "platt-recall-and-precision.json").read_text())
    saved["rule"]["bands"][1]["clear_below"] *= 1.01
    assert apply_by_hand.failed_checks(saved)
    with pytest.raises(demur.DemurError, match="was it edited"):
        demur.load(write(json.dumps(saved), "p.json"))


def test_loading_and_applying_need_no_scipy():
    code = "import sys, demur; sys.modules['scipy'] = None; "
    code += "print(demur.load(sys.argv[1]).apply(logit=[0]).probability)"
    path = FIXTURES / "policy-v1" / "temperature.json"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "[0.5]\n"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--budget", "0.1", "--coverage", "0.9"], "only one"),
        (["--sets", "aps"], "--coverage too"),
        (["--coverage", "90"], "below 1"),
        (["--calibrator", "magic"], "takes auto, none"),
        (["--fair", "equalized-odds"], "--by"),
        (["--max-error", "0.01"], "No policy was made"),
    ],
)
def test_a_refused_fit_writes_nothing(cli, write, tmp_path, flags, message):
    ran = cli("fit", write("y,p\n1,0.9\n0,0.2\n0,0.6\n"), *flags, "--out", tmp_path / "p.json")
    assert (ran.status, message in ran.err, (tmp_path / "p.json").exists()) == (2, True, False)


def test_a_guaranteed_rule_gets_rows_of_its_own():
    rows = calibrated(1001)
    split = demur.fit(rows, coverage=0.9, calibrator="platt").data
    whole = demur.fit(rows, reject_cost=0.1).data
    assert (split.calibrator_rows + split.rule_rows, whole.calibrator_rows) == (1001, 1001)
    assert demur.fit(rows, coverage=0.9, calibrator="none").data.rule_rows == 1001
    assert demur.fit(rows, budget=0.1, seed=1).rule != demur.fit(rows, budget=0.1, seed=2).rule
