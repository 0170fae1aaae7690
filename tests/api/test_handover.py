import pickle

import pytest

import demur
from demur.api.handover import Handover
from demur.core.about import About
from tests.helpers import calibrated, strict_loads

ROWS = calibrated(400)
CSV = "y,p,g\n" + "".join(f"{y},{p},{g}\n" for y, p, g in zip(*ROWS.values(), strict=True))
COLUMNS = {"label": "y", "score": "p"}
FLAGS = ("--label", "y", "--score", "p", "--by", "g")
REPORTING = ("audit", "fit", "replay")


def files_of(*inputs):
    return Handover.of(None, None, full=False, html=None, table=None).about(*inputs).files


@pytest.mark.parametrize("command", REPORTING)
def test_a_title_notes_and_files_are_printed_saved_and_shown_again(cli, write, tmp_path, command):
    told = ("--title", "Loans\x1b[2J", "--note", "Model = v4", "--note", "Rule=p=0.5")
    ran = cli(command, write(CSV, "q3.csv"), *FLAGS, *told, "--json", tmp_path / "r.json")
    assert ran.out.startswith(r"Loans\x1b[2J")
    assert "Model: v4\nRule: p=0.5\nFile: q3.csv\n" in ran.out
    document = strict_loads((tmp_path / "r.json").read_text())
    assert document.get("report", document)["about"] == {
        "title": "Loans\x1b[2J",
        "notes": {"Model": "v4", "Rule": "p=0.5"},
        "files": ["q3.csv"],
    }
    shown = cli("show", tmp_path / "r.json").out
    assert shown.partition("What to do next")[0] == ran.out.partition("What to do next")[0]


@pytest.mark.parametrize("command", REPORTING)
def test_they_change_no_figure_and_survive_a_pickle(command):
    run = getattr(demur, command)
    plain, titled = run(ROWS, **COLUMNS), run(ROWS, **COLUMNS, title="T", note={"Year": 2024})
    assert plain.about is None
    assert pickle.loads(pickle.dumps(titled)).about == About("T", {"Year": "2024"}, [])
    document = titled.to_dict()
    document = {**document, "report": {**document["report"]}} if command == "fit" else document
    del document.get("report", document)["about"]
    assert document == plain.to_dict()


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"note": "Model"}, "takes KEY=VALUE"),
        ({"note": 4}, "takes KEY=VALUE"),
        ({"note": "=4"}, "has no key"),
        ({"note": ["a=1", "a=2"]}, "has two values"),
        ({"note": {"a": "x" * 2001}}, "Shorten it to 2,000"),
        ({"note": [f"{n}=1" for n in range(51)]}, "holds 50"),
        ({"title": "x" * 201}, "Shorten it to 200"),
    ],
)
def test_a_bad_title_or_note_is_refused_before_any_row_is_read(keywords, cause):
    with pytest.raises(demur.DemurError, match=cause):
        demur.audit("absent.csv", **keywords)


def test_files_are_named_without_the_folders_that_they_share(write, tmp_path):
    old, new = write(CSV, "2023/rows.csv"), write(CSV, "2024/rows.csv")
    assert files_of([old, new]) == ["2023/rows.csv", "2024/rows.csv"]
    assert files_of(tmp_path / "*" / "rows.csv") == ["2023/rows.csv", "2024/rows.csv"]
    assert files_of(old.parent) == ["2023"]
    assert files_of("-", new) == ["rows.csv", "standard input"]
    assert files_of(write(CSV, "caf\udce9.csv")) == [r"caf\udce9.csv"]


@pytest.mark.parametrize(
    ("address", "name"),
    [
        ("postgresql://me:secret@host/live", "live"),
        ("postgresql://me:se/cret@host", "postgresql address"),
        ("postgresql://host/live?password=se/cret", "postgresql address"),
        ("s3a://key:secret@bucket/rows/", "rows"),
    ],
)
def test_an_address_is_named_without_its_secrets(address, name):
    assert files_of(address) == [name]
