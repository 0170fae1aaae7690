"""What ten times the rows, groups or classes costs, and what a refusal past a limit does.

python -m benchmarks.scaling
"""

import gzip
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

import demur
from benchmarks.checkpoints import print_table
from demur.evidential import neighbours

RANDOM = np.random.default_rng(0)


def audit_seconds(rows: int, groups: int, classes: int) -> float:
    output = (
        {"score": RANDOM.random(rows)}
        if classes == 1
        else {"logits": RANDOM.normal(size=(rows, classes))}
    )
    label, by = RANDOM.integers(max(classes, 2), size=rows), RANDOM.integers(groups, size=rows)
    start = time.process_time()
    demur.audit(**output, label=label, by=by)
    return time.process_time() - start


def refusal(content: bytes) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "rows.csv.gz").write_bytes(gzip.compress(content, 1))
        # A fresh launcher, because a child's peak memory starts from its parent's.
        launcher = (
            "import resource as r, subprocess as s, sys; c = s.call(sys.argv[1:], "
            "stderr=s.DEVNULL); "
        )
        launcher += "u = r.getrusage(r.RUSAGE_CHILDREN); "
        launcher += "print(c, round(u.ru_utime + u.ru_stime, 1), u.ru_maxrss >> 10)"
        command = [sys.executable, "-m", "demur", "audit", os.fspath(folder), "--by", "g"]
        return subprocess.check_output(
            [sys.executable, "-c", launcher, *command], text=True
        ).split()


def search_megabytes() -> float:
    """The largest tensor that a search of a million rows makes."""
    bank, queries = torch.randn(10**6, 32).half(), torch.randn(1024, 32)
    with torch.profiler.profile(profile_memory=True) as profile:
        neighbours.search(queries, bank, torch.tensor([500_000] * 2))
    return max(event.cpu_memory_usage for event in profile.events()) / 2**20


def main() -> None:
    audit_seconds(50_000, 2, 1)
    pairs = {
        "Rows, 2e6 to 2e7": ((2 * 10**6, 2, 1), (2 * 10**7, 2, 1)),
        "Groups, 200 to 2,000": ((40_000, 200, 1), (40_000, 2000, 1)),
        "Classes, 30 to 300": ((3000, 2, 30), (3000, 2, 300)),
    }
    print_table(
        ["Audit", "Before (s)", "After (s)"],
        [
            [name, *(f"{audit_seconds(*size):.1f}" for size in sizes)]
            for name, sizes in pairs.items()
        ],
    )
    files = {
        "An id as --by, 3e6 rows": b"y,p,g\n"
        + b"".join(b"1,0.5,%d\n" % n for n in range(3 * 10**6)),
        "One line of 500 MB": b"y,p,g\n" + b"1" * 500 * 2**20,
    }
    print_table(
        ["Refusal", "Status", "CPU (s)", "Peak (MB)"],
        [[name, *refusal(c)] for name, c in files.items()],
    )
    print(
        f"Neighbour search of a million rows: the largest allocation is {search_megabytes():.0f} MB"
    )


if __name__ == "__main__":
    main()
