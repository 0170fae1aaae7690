"""Reports: their pages, and that the terminal says the same."""

import functools
import re
import shlex
import subprocess
import sys
from dataclasses import replace

import numpy as np
import openpyxl
import pytest

import demur
from demur.core.estimate import Estimate
from demur.metrics.figures import FIGURES
from demur.metrics.results import (
    Comparison,
    Hiring,
    HiringCategory,
    HiringTable,
    Requirement,
    Subgroup,
)
from demur.report import terminal
from demur.report.blocks import Text
from demur.report.sections import audit as audit_sections
from demur.report.sections.audit import advice
from demur.report.showing import full_text, report_of

HOSTILE = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(1)>',
    "</text></svg><b id=out>",
    "{{ 7 * 7 }} & ]]>",
    "__proto__",
    "bell\x07 " + "W" * 300,
]
COLUMN = "it's <i>a</i>; $(column)"
ESTIMATE = Estimate(0.15, 0.1, 0.2)
RATES = ("selection_rate", "impact_ratio", "scoring_rate", "scoring_impact_ratio")
CATEGORY = HiringCategory(
    groups={COLUMN: HOSTILE[0]},
    applicants=9,
    selected=3,
    excluded=True,
    **dict.fromkeys(RATES, ESTIMATE),
)
ADDITIONS = {
    "sha256": "ab" * 32,
    "requirements": [Requirement("auc>0.9", "fails", HOSTILE[0])],
    "subgroups": [Subgroup(HOSTILE[1], 99, ESTIMATE, 0.0, f"Too low where {HOSTILE[1]}.")],
    "baseline": Comparison(
        HOSTILE[2],
        "The candidate ranks better.",
        {"auc": ESTIMATE},
        {COLUMN: {HOSTILE[0]: {"auc": ESTIMATE}}},
    ),
    "hiring": Hiring("One ratio is low.", 0.4, [HiringTable([COLUMN], 2, [CATEGORY])]),
}
FAULTS = """() => {
  const faults = [], root = document.documentElement;
  if (root.scrollWidth > root.clientWidth) faults.push("the page overflows");
  for (const cell of document.querySelectorAll("th, td"))
    if (cell.scrollWidth > cell.clientWidth + 1) faults.push("overflows: " + cell.textContent);
  for (const node of document.querySelectorAll("main *")) {
    const { a = 1, b = 0 } = node.getScreenCTM?.() ?? {};
    const size = parseFloat(getComputedStyle(node).fontSize) * Math.hypot(a, b);
    if (!node.children.length && node.textContent.trim() && size < 11.9)
      faults.push("too small: " + node.textContent);
  }
  for (const svg of document.querySelectorAll("svg")) {
    const frame = svg.getBoundingClientRect();
    const texts = [...svg.querySelectorAll("text")]
      .filter(text => text.getAttribute("opacity") !== "0")
      .map(text => [text.textContent, text.getBoundingClientRect()]);
    texts.forEach(([name, a], place) => {
      if (a.left < frame.left - 1 || a.right > frame.right + 1 || a.top < frame.top - 1
          || a.bottom > frame.bottom + 1) faults.push("clipped: " + name);
      for (const [other, b] of texts.slice(place + 1))
        if (Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
            && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1)
          faults.push(`overlap: ${name}, ${other}`);
    });
  }
  return faults;
}"""
# Each section's title and texts, less the charts and what only explains or repeats the rest.
CONTENTS = """() => [...document.querySelectorAll("section")].map(section => {
  const title = section.querySelector("h2")?.textContent ?? "", facts = [];
  const walker = document.createTreeWalker(section, NodeFilter.SHOW_TEXT);
  while (walker.nextNode())
    if (!walker.currentNode.parentElement.closest("h2, h3, figure, .legend, .recap, .badge"))
      facts.push(walker.currentNode.data.trim());
  return [title, facts.filter(Boolean)];
})"""


def table(names, rows=1500):
    random = np.random.default_rng(0)
    group, p = random.integers(len(names), size=rows), random.beta(2, 3, rows)
    y = (random.random(rows) < p + 0.3 * (group % 2)).astype(int)
    return {
        "y": y,
        "p": p,
        "rating": np.ceil(10 * p),
        "said": (p > 0.5).astype(int),
        COLUMN: [names[g] for g in group],
    }


def many_classes():
    random = np.random.default_rng(0)
    y, logits = random.integers(40, size=600), random.normal(size=(600, 40))
    logits[np.arange(600), y] += 3
    return demur.audit(label=y, logits=logits)


def scored(make, names, **options):
    return make(table(names), label="y", score="p", by=COLUMN, **options)


RESULTS = {
    "hostile": lambda: replace(
        scored(demur.audit, HOSTILE, reject_cost=0.2, title=HOSTILE[0], note=dict([HOSTILE[1:3]])),
        **ADDITIONS,
    ),
    "periods": lambda: demur.audit(
        table(HOSTILE) | {"t": [f"{2010 + n % 15}" for n in range(1500)]},
        segment=COLUMN,
        time="t",
        cost_fp=1,
        cost_fn=3,
    ),
    "rare": lambda: demur.audit(label=np.arange(3000) % 150 == 0, score=table("a", 3000)["p"] ** 6),
    "fifty groups": lambda: scored(demur.audit, [f"Regional office {n}" for n in range(50)]),
    "rating": lambda: demur.audit(table("ab"), label="y", rating="rating", threshold=5, by=COLUMN),
    "decisions": lambda: demur.audit(table("ab"), label="y", prediction="said", by=COLUMN),
    "no labels": lambda: demur.audit(score=[0.2, 0.7, 0.6], by=["a", "b", "b"]),
    "one outcome": lambda: demur.audit(label=[0, 0, 0], score=[0.0, 0.2, 0.2]),
    "population": lambda: demur.audit(
        label=["1/10", "4/5"], score=["3/20", "17/20"], population=True
    ),
    "classes": many_classes,
    "policy": lambda: scored(demur.fit, HOSTILE, calibrator="platt", coverage=0.9),
    "replay": lambda: demur.replay(table("ab"), label="y", score="p", query_rate=0.2),
}


@functools.cache
def result(name):
    return RESULTS[name]()


@functools.cache
def html(name):
    return result(name).to_html()


@pytest.mark.parametrize("name", RESULTS)
def test_a_page_is_offline_inert_and_tidy_at_both_widths(browser, name):
    page, requests = browser.new_page(), []
    page.on("request", lambda request: requests.append(request.url))
    page.set_content(html(name))
    for width in (1100, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate(FAULTS) == []
    assert page.locator("script, img, link, a:not([href^='#']), i, #out, [onerror]").count() == 0
    assert page.locator("[role=img][aria-label] > svg").count() == page.locator("svg").count() > 0
    if name in ("hostile", "policy"):
        assert all(group in page.inner_text("main") for group in HOSTILE[:5])
        assert "__proto__" in page.locator("svg text").all_text_contents()
        assert page.pdf().startswith(b"%PDF")
    assert requests == []
    assert not re.search(r"url\(|href=.(?!#)|\bNaN\b|complies", html(name))
    page.close()


@pytest.mark.parametrize("name", RESULTS)
def test_the_terminal_and_the_page_have_the_same_sections_and_facts(browser, name):
    page = browser.new_page()
    page.set_content(html(name))
    sections = page.evaluate(CONTENTS)
    whole = " ".join(page.inner_text("body").split()).lower()
    page.close()
    # So wide that nothing wraps.
    text = terminal.render(report_of(result(name)), width=2000, full=True)
    printed = " ".join(text.split())

    titles = re.findall(r"^(.+) -{9,}$", text, re.MULTILINE)
    assert titles == [title for title, _ in sections if title in titles]
    for title, facts in sections:
        assert title in (*titles, "Commands") or not title or not facts
        # The terminal may join an interval's ends with a dash.
        ends = [end for fact in facts for end in fact.split(" to ")]
        assert [end for end in ends if " ".join(end.lower().split()) not in printed.lower()] == []
    said = set(re.findall(r"[a-z]+|[0-9][0-9.,/]*[0-9]", printed.lower()))
    assert [word for word in said if word not in whole] == []


def test_a_section_takes_one_function(monkeypatch):
    outline = audit_sections.outline
    report_of(result("rating"))
    monkeypatch.setattr(outline, "_sections", list(outline._sections))

    @outline.section(10, "Doubts", "doubts")
    def doubts(audit):
        yield Text(f"Only {audit.overall.count} rows.")

    for shown in (str(result("no labels")), result("no labels").to_html()):
        assert (
            shown.index("Doubts") < shown.index("Only 3 rows.") < shown.index("What matters most")
        )


def test_a_new_figure_of_groups_reaches_the_intersections(monkeypatch):
    rows = {"y": [0, 1] * 20, "p": [0.2, 0.7] * 20, "a": [*"aabb"] * 10, "b": [*"ccccdddd"] * 5}
    audit = demur.audit(rows, label="y", score="p", by=["a", "b"])

    def heads():
        return re.search(r"^Groups .*", terminal.render(report_of(audit), 2000, full=True), re.M)[0]

    assert "Log loss" not in heads()
    monkeypatch.setitem(FIGURES, "log_loss", replace(FIGURES["log_loss"], by_group=True))
    assert "Log loss" in heads()


def test_printing_an_audit_imports_nothing_for_pages():
    code = (
        "import sys, demur; str(demur.audit(label=[0, 1], score=[0.2, 0.7])); print(*sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert not {"altair", "jinja2", "pydantic", "vl_convert"} & set(done.stdout.split())


def test_the_same_result_gives_the_same_bytes(tmp_path):
    result("rating").save(tmp_path / "audit.json")
    assert html("rating") == demur.load(tmp_path / "audit.json").to_html()
    assert html("replay") == result("replay").to_html()


def test_a_long_hiring_table_is_whole_in_the_terminal_and_cut_to_its_largest_on_a_page():
    audit = demur.audit(
        score=[0.7] * 60, by=[f"c{n}x" for n in range(60)], count=[*range(1, 61)], hiring=True
    )
    printed, page = (
        shown.split("Selection rates and")[1] for shown in (full_text(audit), audit.to_html())
    )
    assert all(f"c{n}x" in printed for n in range(60))
    assert [n for n in range(60) if f"c{n}x" in page] == [*range(10, 60)]
    assert "Showing 50 of 60 rows" in page


def test_many_columns_of_many_groups_stay_under_a_megabyte():
    audit = result("fifty groups")
    repeated = {
        field: {f"column {n}": getattr(audit, field)[COLUMN] for n in range(4)}
        for field in ("groups", "fairness", "tradeoffs", "group_curves")
    }
    page = replace(audit, **repeated).to_html()
    assert len(page.encode()) < 800_000
    assert "Showing 25 of 50 groups" in page
    assert "Showing 3 of 4 group columns" in page


def test_optional_sections_appear_only_with_their_keys():
    for title in ("Requirements", "Hidden subgroups", "Against the model", "Selection rates and"):
        assert f"<h2>{title}" in html("hostile")
        assert f"<h2>{title}" not in html("rating")
    assert ADDITIONS["sha256"] in html("hostile")
    assert "confirmed no subgroup" in replace(result("no labels"), subgroups=[]).to_html()


@pytest.mark.parametrize("given", [{"score": "p"}, {"rating": "rating", "threshold": 5}])
def test_the_suggested_commands_run(cli, write, tmp_path, monkeypatch, given):
    monkeypatch.chdir(tmp_path)
    columns = table("ab")
    lines = [columns, *zip(*columns.values(), strict=True)]
    path = write("\n".join(",".join(map(str, line)) for line in lines), "FILE.csv")
    steps = advice.next_steps(demur.audit(path, label="y", by=COLUMN, **given))
    commands = [shlex.split(" ".join(step.shell_words)) for step in steps if step.command]
    assert commands
    for command in commands:
        ran = cli(*command[1:])
        assert ran.status == 0, ran.err


def test_charts_are_valid_altair_charts():
    found = result("hostile").charts()
    assert {"reliability", "brier", "roc", "net_benefit", "risk", f"tpr/{COLUMN}"} <= set(found)
    for chart in (found["reliability"], found["brier"], found[f"tpr/{COLUMN}"]):
        assert chart.to_dict()["layer"]
    assert "coverage" in result("replay").charts()
    assert "overall/calibration" in result("policy").charts()


def test_a_report_and_its_suggested_commands_keep_the_event_and_the_filter(tmp_path):
    rows = {"y": ["bad", "good"] * 50, "p": [0.2, 0.9] * 50, "year": [2025] * 60 + [2026] * 40}
    rows["p"] = [0.4, 0.1] * 50
    audit = demur.audit(rows, label="y", score="p", positive="bad", where="year!=2026")
    audit.save(tmp_path / "audit.json")
    for found in (audit, demur.load(tmp_path / "audit.json")):
        assert "Only the rows where 'year!=2026'." in str(found)
        command = next(step.command for step in advice.next_steps(found) if step.command)
        assert command[command.index("--positive") + 1] == "bad"
        assert command[command.index("--where") + 1] == "year!=2026"


@pytest.mark.parametrize("name", RESULTS)
def test_the_summary_fits_a_screen_unless_it_is_of_a_population(name):
    lines = str(result(name)).splitlines()
    assert name == "population" or len(lines) <= 60
    assert (str(result(name)) == full_text(result(name))) == (name == "population")


def test_compas_leads_with_its_false_positives(public_table):
    flags = {"label": "two_year_recid", "rating": "decile_score", "threshold": 5, "adverse": True}
    audit = demur.audit(public_table("compas_two_year.csv"), **flags, by=["sex", "race"])
    first = " ".join(str(audit).partition("FAILS")[2].split())
    assert first.startswith(
        "'African-American' is wrongly flagged more often than 'Caucasian': 44.8%"
    )
    assert "lead" in audit.charts()


def test_a_rare_event_never_leads_with_accuracy():
    lead = str(result("rare")).partition("What to do next")[0]
    assert "misses" in lead
    assert not re.search("(?i)accura|is right", lead)


@pytest.mark.parametrize("name", RESULTS)
def test_the_table_has_each_figure_once(name):
    found = result(name).to_arrow().to_pandas().query("section != 'notes'")
    assert len(found) > 5
    assert not found.duplicated(["section", "column", "group", "class", "stage", "figure"]).any()


def test_a_workbook_of_figures_keeps_names_as_text_and_agrees_with_the_audit(tmp_path):
    names = ["=1+1", "value", "<r>x</r>"]
    audit = scored(demur.audit, names, table=tmp_path / "figures.xlsx")
    header, *rows = openpyxl.load_workbook(tmp_path / "figures.xlsx").active.iter_rows()
    rows = [{h.value: cell for h, cell in zip(header, row, strict=True)} for row in rows]
    found = {
        r["group"].value: r
        for r in rows
        if (r["section"].value, r["figure"].value) == ("groups", "tpr")
    }
    for name in names:
        assert found[name]["group"].data_type == "s"
        assert found[name]["low"].value == pytest.approx(audit.groups[COLUMN][name].tpr.low)
