"""No flag is dropped in silence."""

import pyarrow.csv
import pyarrow.parquet
import pytest
import typer

import demur
from demur.cli.main import app
from tests.helpers import strict_loads

ROWS = (
    "y,p,old,older,lang\n"
    + "1,0.9,0.8,0.6,en\n0,0.2,0.3,0.5,en\n1,0.6,0.4,0.5,fr\n0,0.7,0.1,0.5,fr\n" * 30
)
COMMANDS = typer.main.get_command(app).commands


@pytest.fixture
def rows(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(write(ROWS)), "rows.parquet")
    write(ROWS.replace("y,", "other,"), "unlabelled.csv")
    demur.fit("rows.csv", calibrator="none", out="plain.json")
    return "rows.csv"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_flag_of_one_value_notes_a_repeat(name, capsys):
    command = COMMANDS[name]
    flags = [
        option.opts[0]
        for option in command.params
        if option.param_type_name == "option" and not option.multiple and not option.is_flag
    ]
    files = ["a" for each in command.params if each.param_type_name == "argument"]
    command.make_context(name, [*files, *(w for flag in flags for w in (flag, "1", f"{flag}=2"))])
    assert [line.split()[1] for line in capsys.readouterr().err.splitlines()] == flags


def test_an_audit_keeps_the_last_and_records_what_it_dropped(cli, rows, tmp_path):
    flags = ["--baseline", "older", "--baseline", "old", "--adverse", "--no-adverse"]
    ran = cli("audit", rows, *flags, "--json", "-", "--html", "a.html")
    document = strict_loads(ran.out)
    assert (document["columns"]["baseline"], document["settings"]["adverse"]) == ("old", False)
    for words in ("Kept the last, 'old', and dropped 'older'.", "Kept the last, --no-adverse."):
        assert ran.err.count(words) == 1
        assert any(words in note for note in document["notes"])
    assert "--baseline takes one value" in (tmp_path / "a.html").read_text()


def test_a_policy_records_what_was_dropped(cli, rows):
    flags = ["--coverage", "0.9", "--coverage", "0.8", "--per", "lang", "--out", "p.json"]
    printed = strict_loads(cli("fit", rows, *flags, "--json", "-").out)
    policy = demur.load("p.json")
    assert list(policy.groups) == ["lang"]
    assert "dropped '0.9'" in policy.notes[0] == printed["notes"][0]


def test_nothing_is_said_where_nothing_is_dropped(cli, rows):
    flags = ["--label", "y", "--score", "p", "--score=p", "--strict", "--strict", "--keep-case"]
    flags += ["--by", "lang", "--by", "old", "--bins", "5", "--separator", ","]
    err = cli("audit", rows, *flags).err
    assert "Kept the last" not in err
    assert "no effect" not in err


def test_a_token_is_never_shown(capsys):
    COMMANDS["serve"].make_context("serve", ["live.db", "--token", "hush1", "--token", "hush2"])
    err = capsys.readouterr().err
    assert "--token" in err
    assert "hush" not in err


@pytest.mark.parametrize(
    ("command", "flag"),
    [
        ("audit rows.csv", "--keep-case"),
        ("audit rows.csv", "--unknown n/k"),
        ("audit rows.csv", "--sheet 2024"),
        ("audit rows.parquet", "--separator ;"),
        ("audit rows.parquet", "--encoding latin-1"),
        ("audit rows.csv --population", "--confidence-level 0.99"),
        ("audit rows.csv --rating p --threshold 0.5", "--bins 5"),
        ("audit rows.csv --rating p --threshold 0.5", "--tolerance 0.1"),
        ("audit unlabelled.csv --by lang", "--positive 0"),
        ("audit rows.csv --prediction y --confidence p --label y --by lang", "--reference lang=en"),
        ("fit rows.csv", "--id old"),
        ("fit rows.csv", "--keep-case"),
        ("fit rows.csv --by lang", "--unseen overall"),
        ("fit rows.csv --population", "--confidence-level 0.99"),
        ("apply plain.json rows.csv --out o.csv", "--by lang"),
        ("apply plain.json rows.csv --out o.csv", "--id old"),
        ("apply plain.json rows.csv --out o.csv", "--seed 0"),
        ("apply plain.json rows.csv --out o.csv", "--unseen refuse"),
        ("apply plain.json rows.csv --out o.parquet", "--raw-text"),
        ("replay rows.csv --method aci", "--query-rate 0.1"),
    ],
)
def test_a_flag_with_nothing_to_act_on_gets_a_note(cli, rows, command, flag):
    ran = cli(*command.split(), *flag.split(), "--json", "-")
    words = f"{flag.split()[0]} had no effect"
    assert (ran.status, ran.err.count(words)) == (0, 1)
    if command.startswith("audit") or command.startswith("fit"):
        assert any(words in note for note in strict_loads(ran.out)["notes"])
