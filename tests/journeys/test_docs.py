"""The manual: its examples run and print what it shows, and its site builds with no broken link.

A page's `sh` and `python` blocks run in order, on the files of examples/sample_files.py. A `text`
block right after one is its output, where ... stands for anything.
"""

import doctest
import io
import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from html import unescape
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest
import typer

import demur
from demur.cli.main import app
from examples import sample_files
from tests.helpers import need_model

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = typer.main.get_command(app).commands
RUN_HERE = ("sh", "python")
NOT_CODE = ("text", "{toctree}")
# A `console` or `pycon` block needs data, a model or a cluster. These tests run its small form.
RUN_ELSEWHERE = {
    "examples/llm_safety.py": "monitor/test_real_streams.py::test_the_safety_journey",
    "benchmarks.online.experiments": "monitor/test_real_streams.py::test_the_experiments_run",
    "benchmarks.evidential.": "evidential/test_experiments.py::test_the_frozen_table_runs",
    "compas.csv": "report/test_html.py::test_compas_leads",
    "spark.read.": "spark/test_on_spark.py::test_a_frame_gives_the_embedded_audit",
    "--engine spark": "spark/test_on_spark.py::test_the_commands_write_a_tally",
    "make bench": "journeys/test_speed_benchmark.py::test_",
}
NEEDS = {"demur train": "torch", "demur serve": "fastapi", ".xlsx": "openpyxl"}
FENCE = re.compile(r"^ *```([^\n]*)\n(.*?)^ *```$(?:\n\n```text\n(.*?)^```$)?", re.S | re.M)


class Block(NamedTuple):
    language: str
    code: str
    output: str


def blocks(page):
    return [Block(*found) for found in FENCE.findall(page.read_text())]


def examples(page):
    """A `make` block is left out, since it would start these tests again."""
    return [b for b in blocks(page) if b.language in RUN_HERE and not b.code.startswith("make ")]


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    sample_files.write_all(folder)
    return folder


def start_service(code, cleanup):
    """Runs it as if in another terminal, on a free port with fixed coins. Gives its address."""
    command = shlex.split(code.replace("--port 8000", "--port 0 --seed 0"))
    process = cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    cleanup.callback(process.terminate)
    said = process.stderr.readline()
    assert "http://" in said, said
    return re.search(r"http://([^/]+)", said)[1]


def run_shell(code, address):
    if "curl" in code:
        if not shutil.which("curl"):
            pytest.skip("needs curl on the PATH")
        assert address, "No earlier example on the page starts the service."
        code = code.replace("localhost:8000", address)
    done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True, check=False)
    assert done.returncode == 0, (code, done.stdout, done.stderr)
    return done.stdout


@pytest.mark.parametrize("page", [*filter(examples, PAGES)], ids=lambda page: page.name)
def test_the_examples_run_and_print_what_is_shown(page, samples, tmp_path, monkeypatch):
    shutil.copytree(samples, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    names, address = {}, None
    with ExitStack() as cleanup:
        for language, code, shown in examples(page):
            for mark, package in NEEDS.items():
                if mark in code and not find_spec(package):
                    pytest.skip(f"needs the package {package}, which make test installs")
            if "demur train tickets.csv" in code:
                need_model("sentence-transformers/all-MiniLM-L6-v2")
            printed = ""
            if language == "python":
                with redirect_stdout(io.StringIO()) as stream:
                    exec(code, names)
                printed = stream.getvalue()
            elif code.startswith("demur serve"):
                address = start_service(code, cleanup)
            else:
                printed = run_shell(code, address)
            loosely = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
            assert not shown or doctest.OutputChecker().check_output(shown, printed, loosely), (
                f"{code}\nprints:\n{printed}"
            )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_goes_unrun(page):
    for language, code, _ in blocks(page):
        if language in ("console", "pycon"):
            tests = [test for mark, test in RUN_ELSEWHERE.items() if mark in code]
            assert tests, f"Make this an sh or python block, or name its test:\n{code}"
            for path, name in (test.split("::") for test in tests):
                assert f"def {name}" in (ROOT / "tests" / path).read_text()
        else:
            assert language in RUN_HERE + NOT_CODE, code
            assert language in RUN_HERE or not re.search(r"^(\$ |>>> |demur \w+ )", code, re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_command_in_a_sentence_or_an_unrun_block_has_real_flags(page):
    for name, rest in re.findall(rf"demur ({'|'.join(COMMANDS)}) ([^`\n]*)", page.read_text()):
        known = {flag for option in COMMANDS[name].params for flag in option.opts}
        assert set(re.findall(r"--[\w-]+", rest)) <= known | {"--help"}, (name, rest)


def test_the_readme_links_every_page_and_nothing_else():
    linked = set(re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text()))
    assert [path for path in linked if not (ROOT / path).exists()] == []
    assert {f"docs/{page.name}" for page in PAGES[1:]} - linked == set()


def test_the_site_builds_works_offline_and_lists_everything_public(tmp_path):
    pytest.importorskip("sphinx", reason="needs the docs group, which make docs installs")
    recipe = re.search(r"sphinx-build (.*)", (ROOT / "Makefile").read_text())[1]
    arguments = [word.replace("build/", f"{tmp_path}/") for word in recipe.split()]
    done = subprocess.run(
        [sys.executable, "-m", "sphinx", *arguments],
        cwd=ROOT,
        capture_output=True,
        text=True,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")

    site = tmp_path / "site"
    remote = r"""(src=|<link[^>]*href=|url\(|@import )["']?(https?:)?//"""
    files = [*site.rglob("*.html"), *site.rglob("*.css")]
    assert [file.name for file in files if re.search(remote, file.read_text())] == []

    def lacking(page, words):
        text = unescape(re.sub("<[^>]+>", "", (site / page).read_text()))
        return [word for word in words if word not in text]

    flags = {o.opts[0] for c in COMMANDS.values() for o in c.params if o.opts[0].startswith("--")}
    assert lacking("commands.html", [*(f"demur {name}" for name in COMMANDS), *flags]) == []
    names = [f"demur.{name}" for name in (*demur.__all__, "train", "evidential.MoDEXHead")]
    assert lacking("api.html", [*names, "predict_set", "Head", "raw_text", "to_html"]) == []
    assert 'id="demur.Audit.to_dict"' in (site / "api.html").read_text()
    assert lacking("http.html", ["POST /v1/decisions", "GET /metrics", "coverage_low"]) == []
