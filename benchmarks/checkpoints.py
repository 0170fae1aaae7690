"""Results kept on disk as they come, so that an interrupted benchmark resumes."""

import json
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

RESULTS = Path("build/benchmarks")


def resumed(name: str, compute: Callable[[], Any]) -> Any:
    """The JSON result saved under the name, computed if there is none. Delete it to rerun."""
    path = RESULTS / f"{name.replace(' ', '-')}.json"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(".part")
        draft.write_text(json.dumps(compute()))
        draft.replace(path)
    return json.loads(path.read_text())


def print_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print()


def with_spread(values: Sequence[float]) -> str:
    """The mean with the standard deviation over seeds, or blank if there are no values."""
    if len(values) < 2:
        return "".join(f"{value:.1f}" for value in values)
    return f"{statistics.mean(values):.1f} ±{statistics.stdev(values):.1f}"
