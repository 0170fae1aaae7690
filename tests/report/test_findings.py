"""What a summary leads with."""

import re

import numpy as np
import pytest

import demur

RANDOM = np.random.default_rng(0)
P = RANDOM.uniform(0.1, 0.7, 40_000)
SITE, SEX = RANDOM.choice(["a", "b", "c"], 40_000, p=[0.6, 0.39, 0.01]), RANDOM.choice(2, 40_000)
COIN = RANDOM.random(40_000)


def text(result):
    return " ".join(str(result).split())


def summary(risk):
    rows = {"y": risk > COIN, "p": P, "site": SITE, "sex": SEX}
    return text(demur.audit(rows, label="y", score="p", by="sex", segment="site"))


def test_a_fault_of_all_the_rows_is_said_once():
    found = summary(P + 0.08)
    assert found.count("Scores are too low") == 1
    assert "Scores are too low: they say" in found


def test_a_fault_of_one_site_names_it_and_is_not_said_again_of_each_sex():
    found = summary(P + 0.15 * (SITE == "a"))
    assert found.count("Scores are too low") == 1
    assert "Scores are too low for 'site a'" in found


@pytest.mark.parametrize(("chance", "counted"), [(None, " of "), ("uniform", "about ")])
def test_missed_cases_are_counted_or_with_few_labels_estimated(chance, counted):
    label = (P / 20 > COIN).astype(float)
    label[10_000 if chance else len(P) :] = np.nan
    found = text(demur.audit({"y": label, "p": P / 20}, label="y", score="p", chance=chance))
    assert counted in found.partition("of the true cases (")[2].partition(")")[0]


def test_a_fit_opens_with_its_price():
    policy = demur.fit({"y": P > COIN, "p": P}, label="y", score="p", max_error=0.2)
    handed_over = policy.apply(score=P).abstain.mean()
    said = float(text(policy).partition("The price: ")[2].partition("% of the rows go to")[0])
    assert said == pytest.approx(100 * handed_over, abs=2)


def test_the_hollow_mark_of_a_legend_has_an_outline():
    rows = {"y": P > COIN, "p": P, "sex": SEX}
    page = demur.fit(rows, label="y", score="p", by="sex", min_recall=0.9).to_html()
    hollow = re.findall(r'<path [^>]*fill="white"[^>]*/></g><g><text [^>]*>Before<', page)
    assert hollow
    assert all(' stroke="#' in mark for mark in hollow)
