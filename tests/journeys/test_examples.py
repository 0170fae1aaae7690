import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_standard_library_recomputes_demurs_answers():
    printed = subprocess.check_output([sys.executable, EXAMPLES / "recompute.py"], text=True)
    assert printed.endswith("104 of 104 figures agree.\n")
