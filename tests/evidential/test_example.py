import re
import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_network.py"


def test_own_network_learns_digits_and_doubts_its_mistakes(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    accuracy, after_handing_over = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().out))
    assert accuracy > 95
    assert 100 - after_handing_over < (100 - accuracy) / 2
