import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import demur
from demur.cli.main import app
from tests.helpers import strict_loads

ROWS = "y,p,g\n1,0.9,a\n0,0.2,a\n1,0.6,b\n0,0.7,b\n,0.5,b\n"
COMMANDS = typer.main.get_command(app).commands
DOCS = "\n".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))


def demur_process(*arguments, **options):
    return subprocess.run(
        [sys.executable, "-m", "demur", *map(str, arguments)], check=False, **options
    )


def test_results_go_to_stdout_and_notes_to_stderr(cli, write):
    ran = cli("audit", write(ROWS), "--by", "g", "--json", "-")
    assert ran.status == 0
    assert strict_loads(ran.out) == demur.audit(write(ROWS), by="g").to_dict()
    assert "Took the column 'p' as --score" in ran.err
    assert "Left out 1 row with a missing label" in ran.err


def test_a_json_file_is_written_beside_the_text_and_shown_again(cli, write, tmp_path):
    ran = cli("audit", write(ROWS), "--by", "g", "--full", "--json", tmp_path / "a.json")
    assert ran.out.index("Verdicts") < ran.out.index("Brier score")
    shown = cli("show", tmp_path / "a.json", "--full").out
    assert shown.partition("Verdicts")[2] == ran.out.partition("Verdicts")[2]


def test_tally_merge_show_and_audit(cli, write, tmp_path):
    total = tmp_path / "total.tally"
    assert cli("tally", write(ROWS), "--by", "g", "--out", total).status == 0
    assert cli("tally", total, write(ROWS, "more.csv"), "--by", "g", "--out", total).status == 0
    assert "10 read, 8 used" in cli("show", total).out
    assert strict_loads(cli("audit", total, "--json", "-").out)["groups"]["g"]["a"]["count"] == 4


@pytest.mark.parametrize(
    "arguments",
    [
        ["audit", "absent.csv"],
        ["audit", "{}", "--score", "q"],
        ["audit", "{}", "--bins", "many"],
        ["audit", "{}", "--no-such-flag"],
        ["audit", "{}", "--json", "no/such/folder.json"],
        ["audit", "{}", "--json", "{}"],
        ["tally", "{}", "--out", "{}"],
        ["show", "{}"],
    ],
)
def test_bad_input_gets_a_message_and_status_2_and_loses_nothing(cli, write, arguments):
    path = write(ROWS)
    ran = cli(*(argument.format(path) for argument in arguments))
    assert (ran.status, ran.out) == (2, "")
    assert "error: " in ran.err.lower()
    assert path.read_text() == ROWS


def test_the_demo_finds_its_planted_fault(cli):
    groups = strict_loads(cli("demo", "--json", "-").out)["groups"]["credit_file"]
    assert [group["calibration"]["verdict"] for group in groups.values()] == ["holds", "fails"]
    assert max(map(len, cli("demo").out.splitlines())) <= 80


def test_names_cannot_steer_the_terminal(cli, write):
    names = ["[bold red]x[/]", "\x1b[2Jy", "a\u202eb", ":smile:"]
    path = write("y,p,g\n" + "".join(f"1,0.5,{name}\n" for name in names))
    ran = cli("audit", path, "--by", "g", "--full")
    assert all(
        shown in ran.out for shown in ("[bold red]x[/]", r"\x1b[2Jy", r"a\u202eb", ":smile:")
    )
    refusal = cli("audit", write("y,p\n1,\x1b[2J\n")).err
    assert not re.search("[\x1b\u202e]", ran.out + refusal)


def test_standard_input():
    done = demur_process("audit", "-", "--json", "-", input=ROWS.encode(), capture_output=True)
    assert strict_loads(done.stdout)["rows"]["used"] == 4


@pytest.mark.parametrize("flags", [[], ["--json", "-"]])
def test_a_closed_pipe_is_no_traceback(flags):
    command = [sys.executable, "-m", "demur", "demo", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_long_read_shows_progress(write, monkeypatch, capsys):
    monkeypatch.setattr("demur.report.progress.PATIENCE_SECONDS", 0)
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    demur.audit(write(ROWS), progress=True)
    assert "Read 5 rows" in capsys.readouterr().err


def test_help_loads_no_numerical_library():
    code = "import sys, demur.cli.main; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"numpy", "pyarrow", "scipy", "torch", "sklearn"} & set(loaded.stdout.split())


@pytest.mark.parametrize("name", [name for name in COMMANDS if name in demur.__all__])
def test_every_flag_is_a_python_keyword(name):
    flags = {option.name for option in COMMANDS[name].params} - {"files", "json"}
    assert flags <= set(inspect.signature(getattr(demur, name)).parameters)


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_flag_is_in_the_docs(name):
    flags = [
        flag for option in COMMANDS[name].params for flag in option.opts if flag.startswith("--")
    ]
    assert [
        word for word in (f"demur {name}", *flags) if not re.search(rf"{word}(?![\w-])", DOCS)
    ] == []
