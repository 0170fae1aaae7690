"""Feeds demur's own parsers damaged input. Each must end in a result or a `DemurError`.

python -m benchmarks.fuzz [--seconds 1800] [--seed 0]
"""

import argparse
import contextlib
import json
import random
import tempfile
import time
import traceback
import warnings
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import demur
from demur.api.gate import parse_demands
from demur.api.show import view_of

FIXTURES = Path(__file__).parents[1] / "tests" / "fixtures"
TABLES = (
    b"g,y,p,w\na,1,0.9,2\nb,0,0.2,1\na,0,0.6,3\n",
    b'sep=;\r\nLoans;;\r\n"g";"y";"p";"w"\r\n"a b";yes;0,9;1.234,5\r\nb;no;20%;1/6\r\n',
    b'{"g": "a", "y": true, "p": 0.9, "w": 1}\n{"g": [1], "y": 0, "p": "0.2", "w": 2}\n',
    "g\ty\tp\tw\né\t1\t0.9\t1\n".encode("utf-16"),
    b"g y p w\na 1 0.9 1\nb  0 0.2 1\n",
)
DEMANDS = (b"brier<0.15", b"g.equal_opportunity", b"g.a.tpr >= 4/5", b"calibration")
PIECES = (
    *(bytes([code]) for code in b',;\t| "\n\r.%/-e01{}[]:<>=\0\xe9\xff'),
    b"NA",
    b"inf",
    b"1e999",
    b"9" * 30,
    b"\xef\xbb\xbf",
    b"y,p\n",
)
ODD_VALUES = (None, [], {}, "", "x", -1, 0, 2, 1e308, True, [[]], [1, 2], 10**30)


def damaged(content: bytes, chance: random.Random) -> bytes:
    for _ in range(chance.randint(1, 4)):
        start = chance.randint(0, len(content))
        stop = start + chance.choice((0, 0, 1, 1, 3, 12))
        piece = chance.choice(
            (b"", chance.choice(PIECES), chance.choice(PIECES), content[start:stop] * 2)
        )
        content = content[:start] + piece + content[stop:]
    return content


def with_odd_value(value: Any, chance: random.Random) -> Any:
    """Valid JSON with one part replaced, which gets further than damaged bytes do."""
    if not value or not isinstance(value, dict | list) or chance.random() < 0.15:
        return chance.choice(ODD_VALUES)
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    value[key] = with_odd_value(value[key], chance)
    return value


def text_file(chance: random.Random, path: Path) -> None:
    path.write_bytes(damaged(chance.choice(TABLES), chance))
    roles = chance.choice(
        (
            {"score": "p"},
            {"logit": "p"},
            {"prediction": "y"},
            {"score": "p", "count": "w"},
            {"weight": "w"},
        )
    )
    demur.tally(path, label="y", by="g", population=chance.random() < 0.3, **roles)


def requirement(chance: random.Random, path: Path) -> None:
    text = damaged(chance.choice(DEMANDS), chance).decode(errors="replace")
    parse_demands(text)
    demur.audit(FIXTURES / "classes-grid-v1.tally", require=text)


def saved_file(chance: random.Random, path: Path) -> None:
    source = chance.choice(sorted([*FIXTURES.rglob("*.json"), *FIXTURES.glob("*.tally")]))
    if source.suffix == ".json" and chance.random() < 0.8:
        path.write_text(json.dumps(with_odd_value(json.loads(source.read_text()), chance)))
    else:
        path.write_bytes(damaged(source.read_bytes(), chance))
    view_of(path)


TARGETS: tuple[Callable[[random.Random, Path], None], ...] = (
    *[text_file] * 6,
    requirement,
    saved_file,
)


def run_case(case: int, path: Path) -> None:
    """The same number gives the same input."""
    with contextlib.suppress(demur.DemurError), warnings.catch_warnings(action="ignore"):
        TARGETS[case % len(TARGETS)](random.Random(case), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1800)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    deadline, first = time.monotonic() + arguments.seconds, arguments.seed * 10**9
    case, crashes = first, Counter[tuple[str, int | None]]()
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < deadline:
            try:
                run_case(case, Path(folder) / "input")
            except Exception as error:
                place = [
                    f for f in traceback.extract_tb(error.__traceback__) if "demur" in f.filename
                ][-1]
                crashes[place.filename, place.lineno] += 1
                if crashes[place.filename, place.lineno] == 1:
                    print(
                        f"case {case}: {error!r:.150} at "
                        f"{Path(place.filename).name}:{place.lineno}",
                        flush=True,
                    )
            case += 1
    print(
        f"{case - first:,} cases in {time.process_time():.0f} s of CPU, {crashes.total()} crashes"
    )
    raise SystemExit(bool(crashes))


if __name__ == "__main__":
    main()
