import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and signals")
@pytest.mark.parametrize("scenario", ["kills", "processes", "full_disk"])
def test_nothing_acknowledged_is_lost_or_repeated(tmp_path, scenario):
    command = [sys.executable, Path(__file__).with_name("crashes.py"), scenario]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=300, check=False
    )
    assert (done.stderr, done.stdout) == ("", "passed\n")
