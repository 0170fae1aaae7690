"""Every example in the README and the manual runs, in order, on generated files."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import demur
from tests.helpers import calibrated

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if re.search("```(sh|python)", page.read_text())
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    random, rows = np.random.default_rng(0), calibrated(3000, spread=3)
    loans = pd.DataFrame({"defaulted": rows["y"], "p": rows["p"], "p_old": rows["p"] ** 2})
    loans = loans.assign(
        sex=random.choice(["f", "m"], 3000),
        race=random.choice(["Asian", "Other"], 3000),
        age=random.integers(20, 70, 3000),
    )
    for name in ("loans", "new", "monday", "tuesday"):
        loans.to_csv(tmp_path / f"{name}.csv", index=False)
    loans[:300].rename(
        columns={"defaulted": "intent", "p": "f_0", "age": "f_1", "race": "text"}
    ).to_csv(tmp_path / "intents.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")

    blocks = re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL)
    for language, code in blocks:
        if language == "python":
            exec(code, {"demur": demur})
        elif not code.startswith("make "):
            done = subprocess.run(
                ["bash", "-ec", code], capture_output=True, text=True, check=False
            )
            assert done.returncode == 0, (code, done.stderr)
