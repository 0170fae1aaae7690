import numpy as np
import pandas as pd
import pytest
from scipy import stats

import demur
from tests.helpers import calibrated, strict_loads

SIX = ["--population", "--label", "eta", "--weight", "mass", "--by", "group"]


@pytest.mark.parametrize(
    ("demand", "status"),
    [
        ("calibration", 0),
        ("group.demographic_parity", 0),
        ("Group.equal-opportunity", 1),
        ("equalized_odds", 1),
        ("group.calibration", 1),
        ("group.0.calibration", 1),
        ("brier <= 101/600", 0),
        ("brier<101/600", 1),
        ("group.tpr>0.9", 1),
        ("group.0.tpr>90%", 0),
        ("group.impact_ratio>=0.8", 0),
        ("brier", 2),
        ("brier<low", 2),
        ("sex.equal_opportunity", 2),
        ("answer_rate>0.5", 2),
        ("baseline.brier<0", 2),
    ],
)
def test_exit_statuses(cli, six_rows, demand, status):
    assert cli("audit", six_rows, *SIX, "--require", demand).status == status


def test_undecided_is_3_a_failure_wins_and_the_report_is_still_written(cli, write):
    rows = write("y,p\n1,0.9\n0,0.2\n1,0\n")
    assert cli("audit", rows, "--require", "brier<0.5").status == 3
    ran = cli("audit", rows, "--require", "brier<0.5", "--require", "log_loss<9", "--json", "-")
    assert (ran.status, [r["verdict"] for r in strict_loads(ran.out)["requirements"]]) == (
        1,
        ["undecided", "fails"],
    )


def test_a_bound_at_the_true_value_rarely_fails_or_passes_even_over_many_groups():
    random, demands = (
        np.random.default_rng(0),
        ["selection_rate<=0.3", "group.selection_rate<=0.3", "selection_rate<0.35"],
    )
    verdicts = []
    for _ in range(120):
        hits = random.binomial(400, 0.3, 12)
        given = {
            "prediction": [1] * 12 + [0] * 12,
            "by": np.tile(range(12), 2),
            "count": [*hits, *(400 - hits)],
        }
        verdicts.append(
            [each.verdict for each in demur.audit(**given, require=demands).requirements]
        )
    shares = {name: (np.array(verdicts) == name).mean(axis=0) for name in ("fails", "holds")}
    assert max(*shares["fails"], *shares["holds"][:2]) <= stats.binom.isf(0.01, 120, 0.05) / 120
    assert shares["holds"][2] == 1


def candidates(seed, rows=2000):
    table = pd.DataFrame(calibrated(rows, seed))
    noise = np.random.default_rng([seed, 1]).normal(0, 0.08, (2, rows))
    return table.assign(
        old=np.clip(table.p + noise[0], 0.01, 0.99), twin=np.clip(table.p + noise[1], 0.01, 0.99)
    )


def test_paired_differences_are_the_two_audits_differences_with_tighter_intervals(tmp_path):
    rows = candidates(0, 8000).assign(w=np.tile([1, 3], 4000))
    new, old = (demur.audit(rows, score=name, by="g", weight="w") for name in ("p", "old"))
    audit = demur.audit(
        rows,
        score="p",
        baseline="old",
        by="g",
        weight="w",
        require="baseline.brier<0",
        json=tmp_path / "a",
    )
    for found, ours, theirs in (
        (audit.baseline.overall, new.overall, old.overall),
        (audit.baseline.groups["g"]["b"], new.groups["g"]["b"], old.groups["g"]["b"]),
    ):
        assert len(found.keys() - {"impact_ratio"}) == 7
        for name, figure in found.items():
            assert figure.value == pytest.approx(
                getattr(ours, name).value - getattr(theirs, name).value
            )
    paired = audit.baseline.overall["brier"]
    assert paired.high - paired.low < (new.overall.brier.high - new.overall.brier.low) / 2
    assert (
        audit.requirements[0].verdict,
        "is better than 'old'" in str(demur.load(tmp_path / "a")),
    ) == ("holds", True)


def test_paired_intervals_cover_zero_for_equally_good_models():
    found = [
        demur.audit(candidates(seed, 600), score="twin", baseline="old").baseline.overall
        for seed in range(100)
    ]
    for name in found[0]:
        assert np.mean([each[name].low <= 0 <= each[name].high for each in found]) >= 0.88, name


def test_the_hiring_table(cli, write, tmp_path):
    rows = write("sex,race,r,n\nf,x,9,60\nf,x,1,40\nm,x,9,75\nm,x,5,25\n,x,5,7\nm,y,9,3\n")
    command = [
        "audit",
        rows,
        "--rating",
        "r",
        "--threshold",
        9,
        "--count",
        "n",
        "--by",
        "sex",
        "--by",
        "race",
        "--hiring",
    ]
    sex, race, both = strict_loads(cli(*command, "--omit-small", "--json", "-").out)["hiring"][
        "tables"
    ]
    assert [
        (c["applicants"], c["selected"], c["impact_ratio"].get("exact")) for c in both["categories"]
    ] == [(100, 60, "4/5"), (100, 75, "1"), (3, 3, None)]
    assert [table["unknown"] for table in (sex, race, both)] == [7, 0, 7]
    ran = cli(*command, "--json", tmp_path / "a.json")
    assert "0.600" in ran.out
    assert cli("show", tmp_path / "a.json").out == ran.out


@pytest.mark.parametrize("ratings", [[1, 2, 3, 4], [1, 2, 2, 2, 5], [3, 3], [1, 2, 3]])
def test_the_scoring_rate_is_strictly_above_the_median(ratings):
    hiring = demur.audit(rating=ratings, threshold=1, by=["a"] * len(ratings), hiring=True).hiring
    assert hiring.median == np.median(ratings)
    assert hiring.tables[0].categories[0].scoring_rate.value == np.mean(
        ratings > np.median(ratings)
    )


def test_applicants_with_no_outcome_are_still_applicants(write):
    rows = write("p,sex,y\n0.9,F,1\n" + "0.1,F,\n" * 3 + "0.9,M,1\n" * 4)
    women, _ = demur.audit(rows, by="sex", hiring=True).hiring.tables[0].categories
    assert (women.applicants, women.impact_ratio.value) == (4, 0.25)
    assert (
        demur.audit(rows, by="sex", hiring=True, label="y").hiring.tables[0].categories[0] == women
    )


def test_one_group_has_no_impact_ratio_to_pass_a_gate_with():
    given = {"score": [0.9, 0.1], "by": ["M", None], "count": [200, 200]}
    audit = demur.audit(**given, require="group.impact_ratio>=0.8", hiring=True)
    assert audit.requirements[0].verdict == "undecided"
    assert audit.hiring.summary.startswith("No impact ratio is defined")


def test_the_label_is_no_feature():
    with pytest.raises(demur.DemurError, match="give the answer away"):
        demur.audit(calibrated(50), label="y", feature="y")
