"""The shapes in which other tools write predictions: each reads as the plain table does."""

import json
import pickle
import subprocess
import sys
import warnings
import zipfile
from contextlib import suppress

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

import demur
from tests.helpers import batches_of

RANDOM, NAMES = np.random.default_rng(3), np.array(["cod", "eel", "ray"])
Z = (2 * RANDOM.normal(size=(150, 3))).round(3)
PROBS = softmax(Z, axis=1)
K = (PROBS.cumsum(1) < RANDOM.random((150, 1))).sum(1)
P = RANDOM.random(150).round(4)
Y = (RANDOM.random(150) < P).astype(int)
BINARY = pd.DataFrame({"y": Y, "p": P})
BY_NAME = [dict(zip(NAMES.tolist(), row, strict=True)) for row in PROBS.tolist()]
TOP_TWO = [{str(NAMES[k]): float(np.log(row[k])) for k in row.argsort()[1:]} for row in PROBS]
VECTOR = {"type": 1, "size": None, "indices": None}


def is_binary(audit):
    return (audit.overall.count, audit.overall.brier.value) == pytest.approx(
        (150, np.mean((P - Y) ** 2))
    )


def is_three_classes(audit):
    loss = -np.log(PROBS[np.arange(150), K]).mean()
    return (audit.overall.count, audit.overall.log_loss.value) == pytest.approx((150, loss), 1e-4)


def wide(prefix, values, **more):
    return pd.DataFrame(values, columns=[prefix + name for name in NAMES]).assign(
        y=NAMES[K], **more
    )


@pytest.fixture(params=["csv", "excel.csv", "xlsx", "jsonl", "parquet"])
def saved(request, tmp_path):
    def save(frame):
        path = tmp_path / f"rows.{request.param}"
        if request.param == "excel.csv":
            frame.to_csv(path, sep=";", decimal=",", index=False, encoding="utf-16")
        elif request.param == "jsonl":
            path.write_text("\n".join(map(json.dumps, frame.to_dict("records"))))
        else:
            writers = {"csv": frame.to_csv, "xlsx": frame.to_excel, "parquet": frame.to_parquet}
            writers[request.param](path, index=False)
        return path

    return save


CLASS_CELLS = {
    "json": ("logits", [json.dumps(row) for row in Z.tolist()]),
    "numpy": ("logits", [str(row) for row in Z]),
    "repr": ("logits", [repr(row.astype("f4")) for row in Z]),
    "scalars": ("logits", [str(list(row)) for row in Z]),
    "torch": ("logits", [f"tensor([{row}], device='cuda:0')" for row in Z.tolist()]),
    "tuple": ("logits", [str(tuple(row)) for row in Z.tolist()]),
    "postgres": ("logits", [f"{{{a},{b},{c}}}" for a, b, c in Z.tolist()]),
    "dict": ("probs", BY_NAME),
    "ranked": (
        "probs",
        [[{"label": k, "score": r[k]} for k in sorted(r, key=r.get)] for r in BY_NAME],
    ),
}


@pytest.mark.parametrize("shape", CLASS_CELLS)
def test_a_cell_may_hold_every_class(saved, shape):
    role, cells = CLASS_CELLS[shape]
    rows = pd.DataFrame({"y": NAMES[K] if role == "probs" else K, "out": cells})
    with batches_of(64):
        assert is_three_classes(demur.audit(saved(rows), **{role: "out"}))
    assert is_three_classes(demur.audit(rows, **{role: "out"}))


@pytest.mark.parametrize(
    ("column", "name", "cells"),
    [
        ("s", "s", [f"[{p}]" for p in P]),
        ("s", "s", [f"tensor({p}, grad_fn=<SigmoidBackward0>)" for p in P]),
        ("s", "s", [[p] for p in P.tolist()]),
        ("s (%)", "s (%)", (100 * P).round(2)),
        ("out", "out.p", [{"p": p, "why": "a: b"} for p in P.tolist()]),
        ("out", "out.choices.1.p", [{"choices": [{"p": 0.0}, {"p": p}]} for p in P.tolist()]),
    ],
)
def test_a_score_may_be_wrapped_nested_or_in_percent(saved, tmp_path, column, name, cells):
    path = saved(pd.DataFrame({"y": Y, column: cells}))
    with batches_of(64):
        assert is_binary(demur.audit(path, score=name))
    demur.fit(path, score=name, calibrator="none").apply(path, out=tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv")
    assert list(found) == ["y", column, "demur_probability", "demur_decision"]
    assert found.demur_probability.to_numpy() == pytest.approx(P)


def test_class_columns_may_be_named_one_by_one_or_have_text_among_them(saved, tmp_path):
    bare = saved(wide("", PROBS))
    assert is_three_classes(demur.audit(bare, probs=["ray", "cod", "eel"]))
    demur.fit(bare, probs=["ray", "cod", "eel"], calibrator="none", out=tmp_path / "p.json")
    assert demur.load(tmp_path / "p.json").apply(bare).probability == pytest.approx(PROBS)
    again = demur.load(tmp_path / "p.json").apply(bare, probs=["eel", "ray", "cod"])
    assert again.probability == pytest.approx(PROBS)
    for odd in (".pred_class", ".pred_answer"):
        path = saved(wide(".pred_", PROBS, **{odd: NAMES[Z.argmax(1)]}))
        with pytest.warns(demur.DemurWarning, match=f"Left '{odd}' out"):
            assert is_three_classes(demur.audit(path, probs=".pred_*"))


TOP = pd.DataFrame({"y": Y, "Label": 1 * (P >= 0.5), "Score": np.maximum(P, 1 - P)})
MISREAD = {
    "--confidence": (
        TOP,
        {"label": "y"},
        {"prediction": "Label", "confidence": "Score", "positive": 1},
    ),
    "--score": (BINARY, {"logit": "p"}, {"score": "p"}),
    "--probs": (wide("z_", PROBS), {"logits": "z_*"}, {"probs": "z_*"}),
    "logit_gap": (
        wide("logit_", Z, logit_gap=np.ptp(Z, axis=1)),
        {"logits": "logit_*"},
        {"logits": [f"logit_{name}" for name in NAMES]},
    ),
    "--classes": (
        wide("p_", PROBS[:, [1, 2, 0]]),
        {"probs": "p_*"},
        {"probs": ["p_ray", "p_cod", "p_eel"], "classes": [*NAMES[:2], "ray"]},
    ),
}


@pytest.mark.parametrize("flag", MISREAD)
def test_a_probable_misreading_comes_first_names_its_flag_and_is_refused_if_strict(saved, flag):
    rows, wrong, right = MISREAD[flag]
    path = saved(rows)
    audit = demur.audit(path, **wrong)
    assert audit.doubts[0].about == "reading"
    assert flag in audit.notes[0]
    assert flag in demur.fit(path, **wrong, calibrator="none").notes[0]
    for command in (demur.audit, demur.tally, demur.fit, demur.replay):
        with pytest.raises(demur.DemurError, match=f"misread.*{flag}"):
            command(path, **wrong, strict=True)
    mended = demur.audit(path, **right, label="y", strict=True)
    assert (
        is_three_classes(mended) if "p" not in rows and "Score" not in rows else is_binary(mended)
    )


def test_ordinary_models_are_not_called_misread():
    random = np.random.default_rng(0)
    for _ in range(150):
        rows, classes = random.choice([30, 100, 1000]), random.choice([2, 3, 10])
        z = random.choice([0.3, 1, 4]) * random.normal(size=(rows, classes))
        truth = softmax(random.choice([0, 0.5, 1]) * z + random.normal(size=classes), axis=1)
        y = (truth.cumsum(1) < random.random((rows, 1))).sum(1)
        demur.tally(label=y, logits=z, strict=True)


def test_a_language_models_top_few_are_not_renormalised(saved, tmp_path):
    path = saved(pd.DataFrame({"y": NAMES[K], "lp": TOP_TWO}))
    audit = demur.audit(path, logprobs="lp")
    assert audit.overall.accuracy.value == pytest.approx(np.mean(Z.argmax(1) == K))
    assert audit.overall.mean_score.value == pytest.approx(PROBS.max(1).mean())
    assert f"In {np.sum(Z.argmin(1) == K)} rows the label is not among" in " ".join(audit.notes)
    policy = demur.fit(path, logprobs="lp", calibrator="none", budget=0.2)
    for decided in (policy.apply(path), policy.apply(logprobs=TOP_TWO)):
        assert decided.probability == pytest.approx(PROBS.max(1))
    one = demur.audit(path, logprobs="lp", positive="eel").overall.mean_score.value
    assert one == pytest.approx(np.mean(PROBS[:, 1] * (Z.argmin(1) != 1)))


def test_spellings_of_one_token_add_up():
    tokens = [
        {"token": t, "logprob": np.log(p)} for t, p in (("no", 0.4), (" Yes", 0.3), ("yes", 0.25))
    ]
    overall = demur.audit(label=["yes"], logprobs=[tokens]).overall
    assert (overall.accuracy.value, overall.mean_score.value) == pytest.approx((1, 0.55))


def test_a_stored_decision_gives_the_rates_and_the_score_the_rest(saved):
    rows = BINARY.assign(g=NAMES[K], decided=1 * (np.where(K == 0, 0.9, 0.2) <= P))
    both = demur.audit(
        saved(rows), score="p", prediction="decided", by="g", require="demographic_parity"
    )
    alone = demur.audit(rows, prediction="decided", by="g")
    assert is_binary(both)
    assert both.overall.selection_rate.numerator == rows.decided.sum()
    assert both.groups["g"]["cod"].tpr == alone.groups["g"]["cod"].tpr
    assert both.requirements[0].verdict == "fails"
    assert "or more is selected" not in " ".join(str(both).split())


def test_total_rows_are_skipped_but_a_real_category_is_not(saved, tmp_path):
    counts = pd.DataFrame({"g": [*"aabb", "Total", "Total"], "d": [1, 0] * 3})
    flags = {"prediction": "d", "count": "n", "by": "g"}
    audit = demur.audit(saved(counts.assign(n=[3, 7, 5, 5, 8, 12])), **flags)
    assert (audit.overall.count, "a total" in " ".join(audit.notes)) == (20, True)
    assert demur.audit(saved(counts.assign(n=[3, 7, 5, 5, 2, 1])), **flags).overall.count == 23
    rows = saved(pd.DataFrame({"who": ["a", "b", "TOTAL:"], "p": [0.2, 0.4, 0.6]}))
    written = demur.fit(BINARY, calibrator="none").apply(rows, out=tmp_path / "out.csv")
    assert written.rows.used == 2


@pytest.mark.parametrize("style", [{}, {"sep": "\t"}, {"sep": ";", "decimal": ","}, None])
def test_a_row_of_data_is_no_header(tmp_path, style):
    path = tmp_path / ("rows.xlsx" if style is None else "rows.txt")
    (BINARY.to_excel if style is None else BINARY.to_csv)(
        path, header=False, index=False, **style or {}
    )
    with pytest.raises(demur.DemurError, match="--no-header"):
        demur.audit(path, label="1", score="2")
    assert is_binary(demur.audit(path, no_header=True, label="1", score="2"))


def test_other_containers(tmp_path):
    table = pa.table(BINARY)
    pyarrow.feather.write_feather(table, tmp_path / "a.feather")
    with pa.ipc.new_stream(str(tmp_path / "b.arrow"), table.schema) as stream:
        stream.write_table(table, 40)
    BINARY.to_csv(tmp_path / "c.csv.zip", index=False)
    BINARY.to_json(tmp_path / "d.json", orient="records", indent=2)
    BINARY.set_axis([0, 1], axis=1).to_csv(tmp_path / "numbered.csv", index=False)
    np.save(tmp_path / "e.npy", BINARY.to_records(index=False))
    for path in tmp_path.glob("?.*"):
        assert is_binary(demur.audit(path)), path
        (cut := tmp_path / f"cut{path.suffix}").write_bytes(path.read_bytes()[:-30])
        with pytest.raises(demur.DemurError):
            demur.audit(cut)
    assert is_binary(demur.audit(tmp_path / "numbered.csv", label="0", score="1"))
    np.save(tmp_path / "z.npy", Z)
    np.save(tmp_path / "k.npy", K)
    assert is_three_classes(demur.audit(tmp_path / "z.npy", logits="*", labels=tmp_path / "k.npy"))
    vectors = [VECTOR | {"values": row} for row in PROBS.tolist()]
    vectors[0] = {
        "type": 0,
        "size": 3,
        "indices": [2, 0, 1],
        "values": PROBS[0, [2, 0, 1]].tolist(),
    }
    pq.write_table(pa.table({"y": K, "probability": vectors}), tmp_path / "ml.parquet")
    assert is_three_classes(demur.audit(tmp_path / "ml.parquet", probs="probability"))
    assert is_binary(demur.audit(pl.DataFrame(BINARY).with_columns(big=pl.lit(1, pl.Int128))))


def test_a_workbook_is_read_as_it_shows(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "book.xlsx") as book:
        old, shown = book.add_worksheet("old"), book.add_worksheet("new")
        for sheet, scores in ((old, 1 - P), (shown, P)):
            sheet.write_column("B2", ["y", *Y.tolist()])
            sheet.write_column("C2", ["p", *scores.tolist()])
        old.write_formula("C9", "=1/0", value="#DIV/0!")
        shown.activate()
        old.hide()
    assert is_binary(demur.audit(path))
    with pytest.raises(demur.DemurError, match="row 9, column 'p': '#DIV/0!'"):
        demur.audit(path, sheet="old")


def test_folders_keep_their_partitions_and_a_lake_is_refused(tmp_path):
    for site, rows in (("north", BINARY[:50]), ("south", BINARY[50:])):
        (tmp_path / f"site={site}").mkdir()
        rows.to_csv(tmp_path / f"site={site}" / "part.csv", index=False)
    assert demur.audit(tmp_path, by="site").groups["site"]["south"].count == 100
    (tmp_path / "_delta_log").mkdir()
    for data in (tmp_path, f"{tmp_path}/*/*.csv"):
        with pytest.raises(demur.DemurError, match="Delta Lake"):
            demur.audit(data)


def test_periods_keep_their_names_though_pandas_is_not_loaded(tmp_path):
    rows = BINARY.assign(q=pd.PeriodIndex(["2024Q1", "2024Q2"] * 75, freq="Q"))
    rows.to_parquet(path := tmp_path / "rows.parquet")
    command = [sys.executable, "-m", "demur", "audit", path, "--segment", "q", "--json", "-"]
    found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert list(found["segments"]["q"]) == ["2024Q1", "2024Q2"]


def test_small_things(write):
    numbered = {"label": K, "prediction": [f"LABEL_{k}" for k in Z.argmax(1)]}
    assert demur.audit(**numbered).overall.accuracy.value == np.mean(Z.argmax(1) == K)
    audit = demur.audit(write("y,p\n1,1.00001\n0,.\n.,0.5\n0,\\N\n0,0\n"))
    assert (audit.rows.used, audit.overall.brier.value) == (2, 0)
    files = [write(f"y,p,g\n1,.5,{g}\n0,.5,2\n", f"{g}.csv") for g in ("1", "1.0")]
    assert "'1.0'" in " ".join(demur.audit(files, by="g").notes)
    assert "headed as a percentage" in demur.audit(write("y,p %\n1,.5\n"), score="p %").notes[0]


@pytest.mark.parametrize(
    ("name", "content", "flags", "message"),
    [
        ("a.arff", "% x\n@RELATION r\n", {}, "ARFF"),
        ("a", b"<stata_dta><header>", {}, "Stata.*export"),
        ("a.sas7bdat", b"\0" * 99, {}, "SAS.*PROC EXPORT"),
        ("a", b"$FL2@(#)", {}, "SPSS"),
        ("a", pickle.dumps([1]), {}, "pickle"),
        ("a", "y,p\nbad,.1\ngood,.2\n", {}, "--positive.*'bad', 'good'"),
        ("a", "y,p\n0.5,.1\n", {}, "never for a sample"),
        ("a", "y,d\na,x\nb,y\nc,z\n", {"prediction": "d"}, "No prediction is ever a label"),
        ("a", 'y,z\n0,"[0,7 0,3]"\n', {"logits": "z"}, "not a number"),
        ("a", "y,z\n0,[1 2 ... 9]\n", {"logits": "z"}, "not a number"),
        ("a", '{"y":1,"z":{"a":1}}\n{"y":1,"z":{"b":1}}\n', {"probs": "z"}, "--logprobs"),
        ("a", '{"y":1,"z":{"a":0.9,"b":0.1}}', {"logprobs": "z"}, "no log-probabilities"),
        ("a", '{"y":1,"z":{"a":1}}', {"score": "z.b"}, "no 'b'.*'a'"),
        ("a", '{"y":1,"p":' + '{"a":' * 40 + "1" + "}" * 41, {}, "nested over 32"),
        ("a", '[{"y":1,"p":0.5}, 3]', {}, "record 2"),
        (
            "a",
            "y,d,c\na,a,.9\na,b,.9\na,c,.9\n",
            {"prediction": "d", "confidence": "c", "positive": "a"},
            "only if there are two",
        ),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_cause(write, name, content, flags, message):
    with pytest.raises(demur.DemurError, match=message):
        demur.audit(write(content, name), **flags)


def test_an_archive_of_several_files_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "two.zip", "w") as archive:
        for name in "ab":
            archive.writestr(name, "y,p\n1,.5\n")
    with pytest.raises(demur.DemurError, match="unpack it"):
        demur.audit(path)


PIECES = [
    *"[]{}(),;:'\" .-%\n\\*|",
    "0",
    "1",
    "0.5",
    "1e999",
    "nan",
    "null",
    "tensor",
    "label",
    "score",
    "a",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | TEXTS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(PIECES[-6:]), inner)
    ),
    max_leaves=6,
)


@settings(max_examples=150)
@given(st.lists(TEXTS | VALUES.map(json.dumps) | VALUES.map(repr), min_size=1, max_size=3), TEXTS)
def test_any_cell_or_flag_ends_in_a_result_or_a_demur_error(cells, text):
    rows = {"y": ["a"] * len(cells), "c": cells, "b": [1] * len(cells), "p": [0.5] * len(cells)}
    plain = {"label": "b", "score": "p"}
    for flags in (
        *({role: "c"} for role in ("probs", "logits", "logprobs")),
        *({"label": "b", "score": name} for name in ("c", "c.a", "c.0.score", f"c.{text}")),
        plain | {"time": "c"},
        plain | {"segment": "p", "bands": f"p={text}"},
        plain | {"where": f"c>={text}"},
    ):
        with suppress(demur.DemurError), warnings.catch_warnings(action="ignore"):
            demur.tally(rows, **flags)


def test_a_full_stop_may_be_a_class_and_total_a_word(write, tmp_path):
    tags = {"label": [*"NV.J"], "prediction": [*"N.VJ"]}
    assert demur.audit(**tags).overall.accuracy.value == 0.5
    words = write("word,p\nfoo,.2\nbar,.3\ntotal,.9\n")
    assert demur.fit(BINARY).apply(words, out=tmp_path / "out.csv").rows.used == 3


def test_totals_are_found_in_a_first_column_that_no_flag_names(write):
    path = write("dept,g,n,s\na,F,10,2\na,M,20,9\nb,F,5,1\nTotal,F,15,3\nTotal,M,20,9\n")
    assert demur.audit(path, count="n", selected="s", by="g").overall.count == 35


def test_a_policy_keeps_its_scale_and_the_names_of_its_classes():
    policy = demur.fit({"y": Y, "p (%)": 100 * P}, score="p (%)", calibrator="none")
    assert policy.apply({"p (%)": [0.9]}, strict=True).probability == pytest.approx([0.009])
    with pytest.raises(demur.DemurError, match="works its score out"):
        policy.to_sql()
    policy = demur.fit(TOP, label="y", prediction="Label", confidence="Score", positive=1)
    with pytest.raises(demur.DemurError, match="'Y' is not one of the policy's classes"):
        policy.apply({"Label": ["Y"], "Score": [0.99]})


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"label": ["a", "b"] * 75, "logprobs": TOP_TWO, "positive": "a"}, "never list 'a'"),
        ({"label": Y, "prediction": TOP.Label, "confidence": P, "positive": 1}, "often under 0.5"),
        ({"label": K + 1, "prediction": Z.argmax(1)}, "runs from 1 to 3"),
        ({"data": TOP.assign(split="t"), "label": "y", "where": "split=t"}, "--confidence"),
    ],
)
def test_sources_that_do_not_fit_the_labels_are_doubted(flags, message):
    with pytest.raises(demur.DemurError, match=f"misread.*{message}"):
        demur.audit(**flags, strict=True)


def test_labels_as_savetxt_writes_them_are_their_classes(tmp_path):
    label = np.arange(48) % 12
    probs = np.where(np.eye(12)[label] > 0, 0.45, 0.05)
    header = ",".join(["y", *(f"p_{n}" for n in range(12))])
    rows = np.column_stack([label, probs])
    np.savetxt(tmp_path / "rows.csv", rows, delimiter=",", header=header, comments="")
    assert demur.audit(tmp_path / "rows.csv", label="y", probs="p_*").overall.accuracy.value == 1
