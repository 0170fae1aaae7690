"""`demur.sample` gives each row the chance that it states, and its labels come back whole."""

import shlex

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import demur
from demur.core import picking
from demur.core.draws import mixed
from tests.helpers import assert_same_audit, batches_of, calibrated, strict_loads

pytestmark = pytest.mark.filterwarnings("ignore::demur.DemurWarning")

SIZE = 1000
WHOLE = pd.DataFrame(calibrated(SIZE, spread=3)).assign(id=[f"{n:04}" for n in range(SIZE)])
ROWS, TRUTH = WHOLE.drop(columns="y"), WHOLE.set_index("id").y


def chances(score, size):
    """In proportion to 0.3/N + 0.7·u/Σu, capped at 1, and adding up to the size."""
    doubt = np.sqrt(score * (1 - score))
    share = 0.3 / len(score) + 0.7 * doubt / doubt.sum()
    scale = optimize.brentq(lambda c: np.minimum(c * share, 1).sum() - size, 0, 1e9)
    return np.minimum(scale * share, 1)


def picked(rows=ROWS, size=100, **options):
    return demur.sample(rows, size=size, **{"id": "id", **options}).to_arrow().to_pandas()


def labelled(**options):
    table = picked(score="p", **options)
    return table.assign(human=table.id.map(TRUTH))


def audit(labels, rows=ROWS, **options):
    return demur.audit(rows, labels=labels, **{"id": "id", "label": "human", **options})


def audit_of_merged(labels):
    merged = ROWS.merge(labels[["id", "human", "demur_chance"]], how="left")
    return demur.audit(merged.rename(columns={"demur_chance": "pi"}), label="human", chance="pi")


@pytest.fixture(scope="module")
def labels():
    return labelled()


@pytest.mark.parametrize("size", [1, 100, 900])
def test_the_chances_follow_the_formula(size):
    table = picked(size=size)
    expected = ROWS.assign(demur_chance=chances(ROWS.p, size)).set_index("id").loc[table.id]
    assert table.id.nunique() == len(table) == size
    pd.testing.assert_frame_equal(table.set_index("id").drop(columns="demur_pick"), expected)
    assert (table.demur_chance == 1).any() == (size == 900)


def test_each_row_is_picked_as_often_as_its_chance_says_and_in_a_random_turn(monkeypatch):
    monkeypatch.setattr(picking, "_BUCKETS", 8)
    score, runs = np.array([0, 0.001, 0.01, 0.05, 0.1, 0.2, 0.5, 0.5, 0.97, 1]), 1500
    records = picking.records(mixed(np.arange(10, dtype=np.uint64)), score, np.zeros(10, int))
    turns = np.array([picking.pick([records], [""], 6, seed).positions for seed in range(runs)])
    expected = chances(score, 6)
    assert expected.max() == 1
    for rows, share in ((turns, expected), (turns[:, :2], expected / 3)):
        low, high = stats.binom.interval(0.9999, runs, share)
        times = np.bincount(rows.ravel())
        assert ((low <= times) & (times <= high)).all()


def test_groups_share_the_labels_equally_as_far_as_their_rows_go():
    rows = ROWS.assign(g=np.repeat(["large", "middle", "Middle", "tiny"], [800, 130, 60, 10]))
    table = picked(rows, 110, by="g")
    group, own = rows.g.str.lower(), table.g.str.lower()
    assert own.value_counts().to_dict() == {"large": 50, "middle": 50, "tiny": 10}
    assert set(table.demur_chance[own == "tiny"]) == {1}
    for name in ("large", "middle"):
        expected = chances(rows[group == name].set_index("id").p, 50)
        part = table[own == name]
        np.testing.assert_allclose(part.demur_chance, expected[part.id], rtol=1e-6)


def test_classes_are_picked_by_the_top_one_and_decisions_evenly():
    logits = np.random.default_rng(0).normal(0, 2, (SIZE, 4))
    table = picked(None, id=None, logits=logits)
    expected = chances(special.softmax(logits, axis=1).max(axis=1), 100)
    np.testing.assert_allclose(table.demur_chance, expected[table.demur_row], rtol=1e-6)
    for output in ({"rating": "p"}, {"prediction": "g"}):
        np.testing.assert_allclose(picked(**output).demur_chance, 0.1)


def test_only_the_seed_changes_which_rows_are_picked(labels):
    with batches_of(64):
        pd.testing.assert_frame_equal(picked(ROWS[::-1]), labels.drop(columns="human"))
    assert len(set(picked(seed=1).id) & set(labels.id)) < 40


def test_rows_that_are_left_out_have_no_chance():
    rows = ROWS.assign(p=ROWS.p.where(ROWS.index % 2 == 0))
    result = demur.sample(rows, size=5000, where="g=a")
    expected = rows.index[rows.p.notna() & (rows.g == "a")]
    assert sorted(result.to_arrow()["demur_row"].to_pylist()) == list(expected)
    assert result.to_dict()["notes"][-1] == f"There are only {len(expected)} rows, all picked."


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS, {"size": 0}, "--size"),
        (ROWS, {"size": 2, "by": "g"}, "3 groups, and each needs a label"),
        (ROWS.assign(id=ROWS.index // 2), {}, "is on several rows"),
        (ROWS.assign(id=ROWS.id.where(ROWS.index != 4)), {}, "row 5, .*the id is missing"),
    ],
)
def test_a_sample_that_could_not_be_joined_is_refused(rows, options, message):
    with pytest.raises(demur.DemurError, match=message):
        picked(rows, **options)


@pytest.mark.parametrize("flags", [["--id", "id"], ["--where", "p>=0.01", "--by", "g"]])
def test_the_printed_command_audits_the_labelled_file(cli, tmp_path, monkeypatch, flags):
    monkeypatch.chdir(tmp_path)
    ROWS.assign(judge=WHOLE.y ^ (WHOLE.index % 20 == 0)).to_parquet("outputs.parquet")
    asked = ["outputs.parquet", "--score", "p", *flags]
    printed = cli("sample", *asked, "--size", 300, "--out", "to_label.csv").out
    table = pd.read_csv("to_label.csv")
    table.assign(human=TRUTH.to_numpy()[table.id]).to_csv("to_label.csv", index=False)
    command = shlex.split(printed[printed.index("demur audit") :].replace("\\\n", ""))
    found = strict_loads(cli(*command[1:], "--proxy", "judge", "--json", "-").out)
    truth = WHOLE if "--id" in flags else WHOLE[WHOLE.p >= 0.01]
    assert (found["rows"]["used"], found["rows"]["labelled"]) == (len(truth), 300)
    accuracy = found["overall"]["accuracy"]
    assert accuracy["low"] < ((truth.p >= 0.5) == truth.y).mean() < accuracy["high"]


def test_sampling_again_does_not_destroy_labels(tmp_path, labels):
    out = tmp_path / "to_label.csv"
    for size in (5, 7):
        demur.sample(ROWS, size=size, out=out)
        assert len(pd.read_csv(out)) == size
    labels.to_csv(out, index=False)
    with pytest.raises(demur.DemurError, match=r"also has 'human'.*another --out"):
        demur.sample(ROWS, size=5, out=out)
    assert list(pd.read_csv(out).human) == list(labels.human)


def test_demur_chance_is_used_without_being_named(labels):
    expected = audit_of_merged(labels)
    assert_same_audit(audit(labels), expected)
    merged = ROWS.merge(labels[["id", "human", "demur_chance"]], how="left")
    assert_same_audit(demur.audit(merged, label="human"), expected)
    assert_same_audit(demur.audit(demur.tally(merged, label="human")), expected)


def test_labelling_that_stopped_early_is_a_smaller_sample(labels):
    expected = audit_of_merged(labels[:60].assign(demur_chance=labels.demur_chance * 0.6))
    unfinished = labels.assign(human=labels.human[:60]).sort_values("p")
    for table in (unfinished, labels[:60]):
        assert_same_audit(found := audit(table), expected)
        assert "Only the first 60 of the 100 picked rows" in " ".join(found.notes)


def test_samples_of_different_rows_add_up():
    halves = [labelled(where=where, size=50) for where in ("id<500", "id>=500")]
    assert_same_audit(audit(pd.concat(halves)), audit_of_merged(pd.concat(halves)))


def test_labels_that_would_flatter_the_model_are_refused(labels):
    is_right = (labels.p >= 0.5) == labels.human
    wrong, others = (~is_right).sum(), ROWS[~ROWS.id.isin(labels.id)]
    extra = labelled(rows=others, size=5)
    for table, message in [
        (labels[is_right], f"{wrong} of the 100 rows picked for a label are not in"),
        (labels.assign(human=labels.human[is_right]), f"{wrong} of 100 rows picked .* have none"),
        (labels.sort_values("p")[:60], "40 of the 100 rows"),
        (labelled(where="p<0.99"), "some had no chance of a label"),
        (pd.concat([labels, extra]), "Two samples of the same rows do not mix"),
        (pd.concat([labels, extra.assign(demur_pick=None)]), "not picked cannot join"),
    ]:
        with pytest.raises(demur.DemurError, match=message):
            audit(table)
    with pytest.raises(demur.DemurError, match="not picked uniformly"):
        audit(labels, chance="uniform")
    merged = ROWS.merge(labels.assign(human=labels.human[is_right]), how="left")
    with pytest.raises(demur.DemurError, match="picked but not labelled"):
        demur.audit(merged, label="human")


def test_the_picked_rows_alone_do_not_pass_for_all(labels):
    for options in ({}, {"chance": "demur_chance"}):
        with pytest.raises(demur.DemurError, match=r"the picked rows alone.*--labels"):
            demur.audit(labels, label="human", **options)
    with pytest.raises(demur.DemurError, match="the inverse of a weight"):
        demur.audit(labels, label="human", weight="demur_chance")
    weight = 1 / labels.demur_chance
    base_rate = demur.audit(labels, label="human", weight=weight).overall.base_rate
    assert base_rate.value == pytest.approx(np.average(labels.human, weights=weight))
    with pytest.warns(demur.DemurWarning, match="rows picked unevenly"):
        demur.fit(labels, label="human", score="p", calibrator="platt")


def test_rows_that_moved_since_they_were_picked_are_noticed(labels):
    renumbered = ROWS.assign(id=ROWS.id.to_numpy()[::-1])
    assert "the labels are on the wrong ones" in " ".join(audit(labels, renumbered).notes)
    classes = ROWS.assign(q_1=ROWS.p, q_0=1 - ROWS.p).drop(columns="p")
    for rows, output in ((ROWS, {}), (classes, {"probs": "q_*"})):
        table = picked(rows, id=None, **output)
        table["human"] = table.id.map(TRUTH)
        assert audit(table.round(4), rows, id=None, **output).rows.labelled == 100
        with pytest.raises(demur.DemurError, match="seem to have moved"):
            audit(table, rows[::-1], id=None, **output)
