"""A rare class within a group: promised by `--per class --per COL`, and never hidden."""

import html
import re

import numpy as np

import demur
from benchmarks.policy.cells import fitted
from demur.report.showing import full_text


def test_a_groups_coverage_stands_beside_its_rare_classs():
    policy = fitted(["g"], 0)
    weak = policy.report["groups"]["g"]["weak"]
    rare = weak["classes"]["2"]["after"]["coverage"]["value"]
    assert rare < 0.8 < 0.94 < weak["after"]["coverage"]["value"]
    for shown in (full_text(policy), html.unescape(re.sub("<[^>]+>", " ", policy.to_html()))):
        text = " ".join(shown.split())
        assert "'2' in 'weak' " in text.partition("Reads")[0]
        assert re.search(rf"weak & 2 \(\d+\) .{{0,30}}{100 * rare:.2f}%", text)


def test_of_many_classes_the_weakest_in_each_group_is_kept():
    random = np.random.default_rng(0)
    label, group = random.integers(30, size=6000), random.choice(["a", "b"], 6000)
    is_hard = (label == 17) & (group == "b")
    logits = random.normal(size=(6000, 30)) + np.where(is_hard, 1, 5)[:, None] * np.eye(30)[label]
    given = {"logits": logits, "label": label, "by": {"g": group}, "calibrator": "none"}
    assert "b & 17 (" in full_text(demur.fit(**given, coverage=0.95, per="g"))


def test_a_cell_with_too_few_rows_is_named_with_the_rows_needed():
    policy = fitted(["class", "g"], 0, rows=500)
    assert re.search(r"'weak & 2'.* too few rows.*needs 19 rows of each", policy.notes[-1])
    assert 2 in policy.apply(probs=[[1, 0, 0]], by={"g": ["weak"]}).sets[0]
