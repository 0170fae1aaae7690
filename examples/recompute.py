"""Checks demur against a second calculation that uses only Python's standard library.

    python examples/recompute.py

It recomputes a six-row audit in fractions, an isotonic fit with its certificate, and a
temperature. demur is run as a command, and never imported. The exit status is 1 on a mismatch.
"""

import json
import math
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

Check = tuple[str, Any, Any]


class Row(NamedTuple):
    group: str
    mass: Fraction
    eta: Fraction
    score: Fraction


SIX_ROWS = [
    Row(group, Fraction(1, 6), Fraction(eta, 10), Fraction(score, 20))
    for group, etas in (("0", (1, 4, 8)), ("1", (2, 6, 9)))
    for eta, score in zip(etas, (3, 10, 17), strict=True)
]
REJECT_COST = Fraction(1, 5)


def run_demur(command: str, header: str, rows: Sequence[Sequence[Any]]) -> Any:
    table = "\n".join([header, *(",".join(map(str, row)) for row in rows)])
    arguments = [sys.executable, "-m", "demur", *command.split(), "-", "--json", "-"]
    done = subprocess.run(arguments, input=table, capture_output=True, text=True, check=True)
    return json.loads(done.stdout)


def figures(rows: Sequence[Row]) -> dict[str, Fraction]:
    def mean(value: Callable[[Row], Any], among: Sequence[Row] = rows) -> Fraction:
        return sum(row.mass * value(row) for row in among) / sum(row.mass for row in among)

    def is_selected(row: Row) -> bool:
        return row.score >= Fraction(1, 2)

    def is_answered(row: Row) -> bool:
        return min(row.score, 1 - row.score) <= REJECT_COST

    def rate_at(row: Row) -> Fraction:
        return mean(lambda r: r.eta, [r for r in rows if r.score == row.score])

    base, answered = mean(lambda r: r.eta), mean(is_answered)
    caught = mean(lambda r: r.eta * is_selected(r))
    wrong = mean(lambda r: is_answered(r) * (1 - r.eta if is_selected(r) else r.eta))
    return {
        "base_rate": base,
        "brier": mean(lambda r: r.eta * (1 - r.score) ** 2 + (1 - r.eta) * r.score**2),
        "reliability": mean(lambda r: (r.score - rate_at(r)) ** 2),
        "resolution": mean(lambda r: (rate_at(r) - base) ** 2),
        "uncertainty": base * (1 - base),
        "selection_rate": mean(is_selected),
        "tpr": caught / base,
        "fpr": (mean(is_selected) - caught) / (1 - base),
        "ppv": caught / mean(is_selected),
        "mean_score_positive": mean(lambda r: r.eta * r.score) / base,
        "mean_score_negative": mean(lambda r: (1 - r.eta) * r.score) / (1 - base),
        "answer_rate": answered,
        "answered_wrong": wrong,
        "selective_risk": wrong / answered,
        "total_cost": wrong + REJECT_COST * (1 - answered),
    }


def audit_checks() -> Iterator[Check]:
    flags = "--population --label eta --score score --weight mass --by group --reject-cost 1/5"
    audit = run_demur(f"audit {flags}", ",".join(Row._fields), SIX_ROWS)
    ideal = [row._replace(score=row.eta) for row in SIX_ROWS]
    for title, rows, part in (("", SIX_ROWS, audit), ("ideal ", ideal, audit["ideal"])):
        for group, found in {"all": part["overall"], **part["groups"]["group"]}.items():
            own = [row for row in rows if group in ("all", row.group)]
            for name, value in figures(own).items():
                yield f"{title}{name} of {group}", value, Fraction(found[name]["exact"])
    gain = sum(row.mass * (row.score - row.eta) ** 2 for row in SIX_ROWS)
    yield "gain", gain, Fraction(audit["ideal"]["gain"]["exact"])


def isotonic_checks() -> Iterator[Check]:
    """The fit at k is the max over i <= k of the min over j >= k of the mean from i to j."""
    labels = [0, 1, 0, 0, 1, 1]
    rows = [(label, f"0.{place + 1}") for place, label in enumerate(labels)]
    trace = run_demur("fit --calibrator isotonic --trace", "y,p", rows)["trace"]
    running = Fraction(0)
    for k, label in enumerate(labels):
        fit = max(
            min(Fraction(sum(labels[i : j + 1]), j + 1 - i) for j in range(k, len(labels)))
            for i in range(k + 1)
        )
        running += label - fit
        yield f"isotonic fit at {k + 1}", fit, Fraction(trace["fitted"][k]["exact"])
        yield f"certificate at {k + 1}", running, Fraction(trace["certificate"][k]["exact"])


def temperature_checks() -> Iterator[Check]:
    """Bisects the slope of the log loss in 1/T."""
    rows = [(label, math.log(9)) for label in (1, 1, 1, 0)]
    policy = run_demur("fit --logit z --calibrator temperature", "y,z", rows)
    low, high = 0.0, 10.0
    for _ in range(60):
        inverse = (low + high) / 2
        slope = sum(z * (1 / (1 + math.exp(-inverse * z)) - y) for y, z in rows)
        low, high = (inverse, high) if slope < 0 else (low, inverse)
    yield "temperature", round(1 / low, 9), round(policy["calibrator"]["temperature"], 9)


def main() -> int:
    checks = [*audit_checks(), *isotonic_checks(), *temperature_checks()]
    for name, ours, theirs in checks:
        print(f"{name:40} {ours!s:>10}  {'agrees' if ours == theirs else f'but demur: {theirs}'}")
    agreed = sum(ours == theirs for _, ours, theirs in checks)
    print(f"{agreed} of {len(checks)} figures agree.")
    return int(agreed < len(checks))


if __name__ == "__main__":
    sys.exit(main())
