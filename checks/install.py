"""Installs demur away from the checkout, bare and with each extra alone, and uses it there.

`python -m checks.install [EXTRA ...]` tries every extra unless some are named.
"""

import json
import re
import subprocess
import sys
import tempfile
import tomllib
import venv
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[1]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
HEAD = ROOT / "tests" / "fixtures" / "head-v1.safetensors"
HEAVY = {"fastapi", "pandas", "psycopg", "pyspark", "scikit-learn", "starlette", "torch", "uvicorn"}
HEAVY |= {"pillow", "transformers"}

SERVE = """
import re, subprocess, sys, urllib.request
command = [sys.executable, "-m", "demur", "serve", "live.db", "--port", "0"]
command += ["--classes", "no", "--classes", "yes"]
with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
    try:
        address = re.search(r"http://\\S+", server.stderr.readline())[0]
        get = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        assert b"<html" in get(address, timeout=120).read()
        assert b"coverage" in get(address + "v1/status", timeout=120).read()
    finally:
        server.terminate()
"""
SKLEARN = """
from demur.sklearn import PolicyClassifier
from sklearn.datasets import make_classification
from sklearn.naive_bayes import GaussianNB
X, y = make_classification(1000, random_state=0)
assert PolicyClassifier(GaussianNB(), coverage=0.9).fit(X, y).score(X, y) > 0.7
"""
SPARK_FRAME = """
import demur
from demur.tables.spark.session import spark_session
with spark_session("local[1]") as spark:
    assert demur.audit(spark.read.parquet("rows.parquet")).overall.accuracy.value > 0.6
"""
# Nothing listens on the port, so the driver is shown to load without a server.
POSTGRES = """
import demur, socket
with socket.socket() as deaf:
    deaf.bind(("127.0.0.1", 0))
    try:
        demur.Monitor.open(f"postgresql://127.0.0.1:{deaf.getsockname()[1]}/db", classes=[0, 1])
    except demur.StorageError as error:
        assert "server is up" in str(error), error
    else:
        raise SystemExit("No server was there.")
"""
SPARK = "demur audit rows.csv --engine spark --master local[1]"
TRAIN = "demur train rows.csv --label y --feature p --epochs 2 --out head.safetensors"
ENCODE = "demur train rows.csv --label y --text g --encoder encoder --epochs 2 --out t.safetensors"
# Random weights will do, and need no download.
ENCODER = """
from pathlib import Path
from transformers import BertConfig, BertModel, BertTokenizerFast
words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "north", "south"]
sizes = dict(hidden_size=8, intermediate_size=8, num_attention_heads=1, num_hidden_layers=1)
BertModel(BertConfig(vocab_size=len(words), **sizes)).save_pretrained("encoder")
Path("encoder/vocab.txt").write_text("\\n".join(words))
BertTokenizerFast.from_pretrained("encoder").save_pretrained("encoder")
"""

# A step is a command line or else Python. These must be refused without the extra.
REFUSED = {
    "encoders": [ENCODE],
    "postgres": [POSTGRES],
    "serve": ["demur serve live.db --classes no --classes yes"],
    "sklearn": ["import demur.sklearn"],
    "spark": [SPARK, "import demur; demur.audit('rows.csv', engine='spark')"],
    "torch": [
        *(TRAIN, "demur explain saved.safetensors rows.csv", "demur show saved.safetensors"),
        *("import demur; demur.train", "import demur; demur.load('saved.safetensors')"),
        "import demur.evidential",
    ],
}
WORKING = {
    "encoders": [ENCODER, ENCODE, "demur explain t.safetensors rows.csv --out why.csv"],
    "postgres": [POSTGRES],
    "serve": [SERVE],
    "sklearn": [SKLEARN],
    "spark": [SPARK, SPARK_FRAME],
    "torch": [TRAIN, "demur explain head.safetensors rows.csv --out why.csv --html why.html"],
}


class Environment:
    """An empty virtual environment in a folder of sample files. This Python's pip fills it."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.bin = folder, folder / "venv" / "bin"
        venv.create(self.bin.parent, symlinks=True)
        write_samples(folder)

    def pip(self, *arguments: str | Path) -> str:
        return output(sys.executable, "-m", "pip", "--python", self.bin / "python", *arguments)

    def install(self, requirement: str) -> None:
        # The dev group's pins, so that torch is the build that is tested.
        pins = [item for item in PYPROJECT["dependency-groups"]["dev"] if "==" in item]
        (self.folder / "pins.txt").write_text("\n".join(pins))
        self.pip("install", "--no-compile", "--constraint", self.folder / "pins.txt", requirement)

    def packages(self) -> set[str]:
        return {item["name"].lower() for item in json.loads(self.pip("list", "--format", "json"))}

    def run(self, step: str) -> subprocess.CompletedProcess[str]:
        program, *rest = step.split() if step.startswith("demur ") else ("python", "-c", step)
        # No PYTHONPATH may lead back to the checkout.
        command = ["env", "-u", "PYTHONPATH", str(self.bin / program), *rest]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, check=False)

    def works(self, step: str) -> None:
        done = self.run(step)
        require(done.returncode == 0, f"{step}\nfailed:\n{done.stderr}")


def require(holds: object, problem: str) -> None:
    if not holds:
        raise SystemExit(problem)


def output(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=ROOT, text=True)


def write_samples(folder: Path) -> None:
    random = np.random.default_rng(0)
    score = random.random(400).round(3)
    rows = pd.DataFrame({"y": (random.random(400) < score).astype(int), "p": score})
    rows = rows.assign(g=random.choice(["north", "south"], 400))
    rows.to_csv(folder / "rows.csv", index=False)
    rows.to_parquet(folder / "rows.parquet")
    rows.to_excel(folder / "rows.xlsx", index=False)
    (folder / "saved.safetensors").write_bytes(HEAD.read_bytes())


def built_wheel(folder: Path) -> Path:
    """The wheel, which must hold exactly the files that git tracks under src."""
    output(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (wheel,) = folder.glob("demur-*.whl")
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if not re.match(r"demur-.*\.dist-info/", name)}
    tracked = set(output("git", "-C", "src", "ls-files").splitlines())
    require(held == tracked, f"The wheel lacks {tracked - held} and adds {held - tracked}.")
    return wheel


def check_bare(environment: Environment) -> None:
    pulled = environment.packages() & HEAVY
    require(not pulled, f"The bare package pulls in {pulled}.")
    for name in ("rows.csv", "rows.parquet", "rows.xlsx"):
        environment.works(f"demur audit {name} --by g --html report.html")
        report = environment.folder / "report.html"
        page = report.read_text()
        require("<svg" in page and "north" in page, f"The report of {name} lacks its content.")
        report.unlink()


def check_refusals(environment: Environment, extra: str) -> None:
    for step in REFUSED[extra]:
        done = environment.run(step)
        is_named = f"demur[{extra}]" in "".join(done.stderr.splitlines()[-1:])
        is_plain = done.returncode == 2 and "Traceback" not in done.stderr
        require(
            is_named and (is_plain or not step.startswith("demur ")),
            f"{step}\ndoes not plainly ask for the {extra} extra:\n{done.stderr}",
        )


def main(extras: list[str], folder: Path) -> None:
    wheel, environment = built_wheel(folder), Environment(folder)
    for source in (f"git+{ROOT.as_uri()}", str(wheel)):
        environment.pip("uninstall", "--quiet", "--quiet", "--yes", "demur")
        environment.install(source)
        check_bare(environment)
        print(f"Bare, from {source}: audits CSV, Parquet and Excel.", flush=True)
    bare = environment.packages()
    for extra in extras:
        check_refusals(environment, extra)
        environment.install(f"{wheel}[{extra}]")
        for step in WORKING[extra]:
            environment.works(step)
        environment.pip("uninstall", "--yes", *environment.packages() - bare)
        print(f"{extra}: named when it is absent, and works alone.", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(sys.argv[1:] or list(PYPROJECT["project"]["optional-dependencies"]), Path(temporary))
