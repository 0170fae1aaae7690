import sys

import pytest

from benchmarks.speed.__main__ import TINY, measure, target_rows
from benchmarks.speed.works import DisagreementError, works


# mcgrad is not among the development packages, and the other works repeat these jobs.
@pytest.mark.parametrize("name", ["csv", "temperature", "lac", "isotonic"])
def test_the_answers_agree_with_the_peers(name, tmp_path, request, monkeypatch):
    for peer in ("sklearn", "mapie", "model_diagnostics"):
        pytest.importorskip(peer, reason=f"needs the package {peer}, which make test installs")
    monkeypatch.chdir(request.config.rootpath)
    work = works(tmp_path, TINY)[name]()
    runs = measure(work, sys.executable, sys.executable, most_runs=1)
    assert target_rows(work, runs)[0][0] == work.title


def test_answers_that_differ_stop_the_benchmark(tmp_path):
    with pytest.raises(DisagreementError, match=r"T: 1\.5 against 1\.6"):
        works(tmp_path, TINY)["temperature"]().check({"temperature": 1.5}, {"temperature": 1.6})
