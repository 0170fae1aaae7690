"""Feeds demur's own parsers damaged input. Each must end in a result or a `DemurError`.

python -m benchmarks.fuzz [--seconds 1800] [--seed 0]
"""

import argparse
import contextlib
import json
import random
import shutil
import sqlite3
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
# What other tools write, each with the keywords that read it.
SHAPES: tuple[tuple[bytes, dict[str, Any]], ...] = (
    (b'y,z\n0,"[1.5, -2e-1]"\n1,[ 0.5  2.5]\n1,"tensor([0., 1.])"\n', {"logits": "z"}),
    (b'{"y": 1, "o": {"p": [0.2, 0.8]}}\n{"y": 0, "o": {"p": [0.6, 0.4]}}\n', {"probs": "o.p"}),
    (b'[{"y": "a", "p": {"a": 0.7, "b": 0.3}}, {"y": "b", "p": {"b": 1, "a": 0}}]', {"probs": "p"}),
    (
        b'{"y": "a", "p": [{"label": "a", "score": 0.7}, {"label": "b", "score": 0.3}]}\n',
        {"probs": "p"},
    ),
    (
        b'{"y": "A", "t": [{"token": "A", "logprob": -0.1}, {"token": "B", "logprob": -3}]}\n',
        {"logprobs": "t"},
    ),
    (b"y,p,d\n1,0.9,2024-03-01T10:00:00Z\n0,0.2,2024-04-30\n", {"score": "p", "time": "d"}),
    (b"y,p,d\n1,0.9,31/01/2024\n0,0.2,13/2/2024 9:30\n", {"score": "p", "time": "d"}),
)
DATED = {"y": [1, 0, 1], "p": [0.9, 0.2, 0.6], "age": [20, 50, 70], "day": ["2024-03-01"] * 3}
FLAGS = (("bands", b"age=25,45,65"), ("where", b"age>=25"), ("where", b"day<=2024-03"))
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


def shaped_file(chance: random.Random, path: Path) -> None:
    content, roles = chance.choice(SHAPES)
    path.write_bytes(damaged(content, chance))
    demur.tally(path, label="y", **roles)


def bands_or_comparison(chance: random.Random, path: Path) -> None:
    name, text = chance.choice(FLAGS)
    flag: dict[str, Any] = {name: damaged(text, chance).decode(errors="replace")}
    demur.tally(DATED, label="y", score="p", by="age", **flag)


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


def _change_cell(path: Path, chance: random.Random) -> None:
    with contextlib.closing(sqlite3.connect(path)) as base, base:
        tables = base.execute("select name from sqlite_master where type = 'table'").fetchall()
        (table,) = chance.choice(tables)
        found = base.execute(f"select * from {table}")
        names, rows = [column[0] for column in found.description], found.fetchall()
        if not rows:
            return
        name, old = chance.choice(list(zip(names, chance.choice(rows), strict=True)))
        new = chance.choice((None, -1, 0, 10**9, 1e308, "", "x", b"", b"\xff" * 8))
        if isinstance(old, str) and old.startswith(("{", "[")) and chance.random() < 0.9:
            new = json.dumps(with_odd_value(json.loads(old), chance))
        with contextlib.suppress(sqlite3.IntegrityError):
            base.execute(f'update {table} set "{name}" = ? where "{name}" is ?', (new, old))


def monitor_file(chance: random.Random, path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        own = Path(folder, "state.db")
        shutil.copyfile(chance.choice(sorted(FIXTURES.glob("*.db"))), own)
        if chance.random() < 0.8:
            _change_cell(own, chance)
        else:
            own.write_bytes(damaged(own.read_bytes(), chance))
        with demur.Monitor.open(own) as monitor:
            str(monitor.status())
            monitor.export()
            for item in monitor.queue(2):
                monitor.label(item.id, "none of these")
            monitor.decide(0.4)


TARGETS: tuple[Callable[[random.Random, Path], None], ...] = (
    *[text_file, shaped_file] * 5,
    bands_or_comparison,
    monitor_file,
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
