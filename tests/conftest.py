import os
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import Phase, settings

from demur.cli.main import run

pytest.register_assert_rewrite("tests.helpers")

# Shrinking a failure would take minutes of audits; the first example is shown as it is.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    phases=[Phase.explicit, Phase.generate],
)
settings.load_profile("seeded")
# No test reads or fills its user's cache of features.
os.environ["DEMUR_CACHE"] = ""

DATA = Path(os.environ.get("DEMUR_DATA", Path(__file__).parents[2] / "shared" / "data"))
SIX_ROWS = """\
group,mass,eta,score
0,1/6,1/10,3/20
0,1/6,2/5,1/2
0,1/6,4/5,17/20
1,1/6,1/5,3/20
1,1/6,3/5,1/2
1,1/6,9/10,17/20
"""


@pytest.fixture(scope="session")
def public_table():
    def find(name):
        path = DATA / "tables" / name
        if not path.exists():
            pytest.skip(f"needs the public data set {name}; set DEMUR_DATA to its folder")
        return path

    return find


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="rows.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def six_rows(write):
    return write(SIX_ROWS, "six_rows.csv")


@dataclass
class Ran:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run_command(*arguments):
        status = run([str(argument) for argument in arguments])
        return Ran(status, *capsys.readouterr())

    return run_command


@pytest.fixture(scope="module")
def postgres():
    """A connection to the server that DEMUR_POSTGRES names."""
    import psycopg

    if not (url := os.environ.get("DEMUR_POSTGRES")):
        pytest.skip("needs PostgreSQL: run under .ci/with-postgres, or set DEMUR_POSTGRES to a URL")
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = os.environ.get("DEMUR_CHROMIUM") or shutil.which("chromium")
    if path is None:
        pytest.skip("needs Chromium on the PATH, or its path in DEMUR_CHROMIUM")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-quic"])
