"""What is timed: each side's command, the target, and the check that the answers agree."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq

import demur
from benchmarks.speed import data

Answers = dict[str, Any]
Command = Sequence[object]

_COLUMNS = ("--label", "y", "--score", "p", "--by", "region", "--by", "sex")


@dataclass(frozen=True)
class Sizes:
    rows: int = 10**7
    resampled_rows: int = 10**5
    resamples: int = 100
    matrix: tuple[int, int] = (50_000, 1000)
    groups: int = 2000
    decisions: int = 2000


@dataclass(frozen=True)
class Work:
    """Commands are arguments to Python. `speedup` is the least that the peer's time may be over
    ours; `slowdown` is the most that ours may be over the floor's. Both are of CPU time: the
    whole process's, or with `of_calls` that of the calls alone."""

    title: str
    ours: Command
    floor: Command
    check: Callable[[Answers, Answers], None]
    peer: Command | None = None
    peer_name: str = ""
    speedup: float | None = None
    slowdown: float | None = None
    megabytes: float | None = None
    of_calls: bool = False


class DisagreementError(Exception):
    pass


def works(folder: Path, sizes: Sizes) -> dict[str, Callable[[], Work]]:
    """By name. A work makes its data only when it is called for."""

    def audit(title: str, suffix: str, speedup: float, *flags: str, **limits: float) -> Work:
        path = data.scores(folder, sizes.rows, suffix)
        return Work(
            title,
            ours=_audit(path, *flags),
            floor=_job("floors", "decode", path),
            check=_same_audit,
            peer=_job("peers", "audit", path),
            peer_name="pandas, scikit-learn, model-diagnostics",
            speedup=speedup,
            **limits,
        )

    def intervals() -> Work:
        path = data.scores(folder, sizes.resampled_rows)
        return Work(
            f"Audit with intervals, {sizes.resampled_rows:,} rows",
            ours=_audit(path),
            floor=_job("floors", "decode", path),
            check=_same_intervals,
            peer=_job("peers", "intervals", path, sizes.resamples),
            peer_name=f"fairlearn, {sizes.resamples} resamples",
            speedup=100,
        )

    def large() -> Work:
        rows = 10 * sizes.rows
        return Work(
            f"Audit, {rows:,} rows, against a tenth of them",
            ours=_audit(data.scores(folder, rows)),
            floor=_audit(data.scores(folder, sizes.rows)),
            check=lambda ours, _: _close("rows", ours["rows"]["used"], rows, 0),
            slowdown=11,
            megabytes=500,
        )

    def overall() -> Work:
        work = audit("The same, against overall figures alone", "parquet", 4)
        peer = _job("peers", "overall", data.scores(folder, sizes.rows))
        return replace(work, peer=peer, peer_name="pandas, scikit-learn")

    def beside_audit(title: str, command: Command, slowdown: float) -> Work:
        floor = _audit(data.scores(folder, sizes.rows))
        return Work(f"{title}, against the audit", command, floor, _has_rows, slowdown=slowdown)

    def slices(title: str, job: str, count: int) -> Work:
        ours, floor = (_job("ours", job, size) for size in (count, 2))

        def check(ours: Answers, _: Answers) -> None:
            _close("slices", ours["slices"], count, 0)

        return Work(f"Audit, {title}, against 2", ours, floor, check, slowdown=4)

    def html() -> Work:
        plain = _audit(data.scores(folder, 30_000))
        command = (*plain, "--html", folder / "audit.html")
        return Work("`--html` on 30,000 rows, against none", command, plain, _has_rows, slowdown=2)

    def isotonic() -> Work:
        path = data.scores(folder, sizes.rows)

        def check(ours: Answers, peer: Answers) -> None:
            knots = ours["calibrator"]
            found = np.interp(peer["scores"], knots["scores"], knots["probabilities"])
            _close("probability", np.abs(found - peer["probabilities"]).max(), 0, 0.005)

        return Work(
            f"`fit`, isotonic, {sizes.rows:,} rows",
            ours=_fit(path, "--calibrator", "isotonic"),
            floor=_job("floors", "decode", path),
            check=check,
            peer=_job("peers", "isotonic", path),
            peer_name="scikit-learn",
            speedup=2,
            megabytes=600,
        )

    def goal(rows: int, slowdown: float, flag: str = "--max-error") -> Work:
        path = data.scores(folder, rows)
        return Work(
            f"`fit {flag}`, {rows:,} rows, against their audit",
            ours=_fit(path, flag, 0.1),
            floor=_audit(path),
            check=lambda ours, _: _close("rows", ours["data"]["rows"], rows, 0),
            slowdown=slowdown,
            megabytes=600,
        )

    def one_score() -> Work:
        ours, floor = (_job("ours", "one_score", way) for way in ("list", "table"))

        def check(ours: Answers, table: Answers) -> None:
            _close("probability", ours["total"], table["total"], 0)

        title = "1,000 calls of `policy.apply` on one score, against one-row tables"
        return Work(title, ours, floor, check, slowdown=0.25, of_calls=True)

    def decisions(clients: int) -> Work:
        return Work(
            f"{sizes.decisions:,} decisions over HTTP, {clients} at a time, against Python",
            ours=_job("service", "served", sizes.decisions, clients),
            floor=_job("service", "direct", sizes.decisions),
            check=lambda ours, direct: _close("rounds", ours["rounds"], direct["rounds"], 0),
            slowdown=3,
            of_calls=True,
        )

    def temperature() -> Work:
        path = data.classes(folder, *sizes.matrix)
        return Work(
            "Temperature, {:,} × {:,}".format(*sizes.matrix),
            ours=_job("ours", "temperature", path),
            floor=_job("floors", "load", path / "logits.npy"),
            check=lambda ours, peer: _close("T", ours["temperature"], peer["temperature"], 2e-3),
            peer=_job("peers", "temperature", path),
            peer_name="scikit-learn",
            speedup=10,
            of_calls=True,
        )

    def sets(method: str, speedup: float) -> Work:
        path = data.classes(folder, *sizes.matrix)

        def check(ours: Answers, peer: Answers) -> None:
            # Randomised sets draw apart, so they agree only within their noise.
            noise = 1e-9 if method == "lac" else 3 / sizes.matrix[0] ** 0.5
            _close("coverage", ours["coverage"], peer["coverage"], noise)
            _close("set size", ours["size"] / peer["size"], 1, 10 * noise)

        return Work(
            "{} sets, {:,} × {:,}".format(method.upper(), *sizes.matrix),
            ours=_job("ours", "sets", path, method),
            floor=_job("floors", "load", path / "probs.npy"),
            check=check,
            peer=_job("peers", "sets", path, method),
            peer_name="MAPIE",
            of_calls=True,
            speedup=speedup,
        )

    def multicalibration() -> Work:
        path = data.scores(folder, sizes.resampled_rows)
        return Work(
            f"Multicalibration, {sizes.resampled_rows:,} rows",
            ours=_job("ours", "multicalibration", path),
            floor=_job("floors", "decode", path),
            check=lambda ours, peer: _close("Brier", ours["brier"], peer["brier"], 1e-3),
            peer=_job("peers", "multicalibration", path),
            peer_name="mcgrad",
            of_calls=True,
            speedup=10,
        )

    def apply() -> Work:
        path, out = data.scores(folder, sizes.rows), folder / "decisions.parquet"
        policy = demur.fit(
            data.scores(folder, sizes.resampled_rows),
            label="y",
            score="p",
            calibrator="isotonic",
            reject_cost=0.2,
            out=folder / "policy.json",
        )

        def check(ours: Answers, floor: Answers) -> None:
            _close("rows", ours["rows"]["used"], floor["rows"], 0)
            written = pq.ParquetFile(out).read_row_group(0)
            error = written["demur_probability"].to_numpy() - policy.apply(written).probability
            _close("probability", np.abs(error).max(), 0, 0)

        return Work(
            f"`apply`, {sizes.rows:,} rows, against reading and writing",
            ours=_demur("apply", folder / "policy.json", path, "--out", out, "--json", "-"),
            floor=_job("floors", "copy", path, folder / "copy.parquet"),
            check=check,
            slowdown=2,
        )

    def start(title: str, command: Command, slowdown: float, expected: str) -> Work:
        def check(ours: Answers, _: Answers) -> None:
            if expected not in ours["text"]:
                raise DisagreementError(f"{title} does not print {expected!r}")

        floor = ("-c", "import numpy")
        return Work(f"{title}, against importing NumPy", command, floor, check, slowdown=slowdown)

    def small() -> Work:
        command = _demur("audit", data.scores(folder, 1000, "csv"), *_COLUMNS)
        return start("Audit, 1,000 rows", command, 10, "1,000 rows")

    rows = f"{sizes.rows:,} rows"
    return {
        "parquet": lambda: audit(
            f"Audit, {rows} of Parquet", "parquet", 8, slowdown=5, megabytes=450
        ),
        "exact": lambda: audit("The same with `--exact`", "parquet", 4, "--exact"),
        "csv": lambda: audit("The same from CSV", "csv", 4),
        "overall": overall,
        "million": lambda: beside_audit(
            "Audit, a tenth of the rows", _audit(data.scores(folder, sizes.rows // 10)), 1
        ),
        "intervals": intervals,
        "groups": lambda: slices(f"{sizes.groups:,} groups", "groups", sizes.groups),
        "classes": lambda: slices(f"{sizes.matrix[1]:,} classes", "classes", sizes.matrix[1]),
        "html": html,
        "isotonic": isotonic,
        "goal": lambda: goal(sizes.rows, 3),
        "budget": lambda: goal(sizes.rows, 3, "--budget"),
        "large-goal": lambda: goal(10 * sizes.rows, 3),
        "one": one_score,
        "decision": lambda: decisions(1),
        "clients": lambda: decisions(32),
        "large": large,
        "temperature": temperature,
        "lac": lambda: sets("lac", 4),
        "aps": lambda: sets("aps", 5),
        "multicalibration": multicalibration,
        "apply": apply,
        "help": lambda: start("`demur --help`", _demur("--help"), 3, "audit"),
        "small": small,
    }


def _demur(*arguments: object) -> Command:
    return ("-m", "demur", *arguments)


def _audit(path: Path, *flags: str) -> Command:
    return _demur("audit", path, *_COLUMNS, *flags, "--json", "-")


def _fit(path: Path, *flags: object) -> Command:
    return _demur("fit", path, "--label", "y", "--score", "p", *flags, "--json", "-")


def _has_rows(ours: Answers, _: Answers) -> None:
    _close("rows", ours["overall"]["count"], ours["rows"]["read"], 0)


def _job(side: str, *arguments: object) -> Command:
    return ("-m", f"benchmarks.speed.{side}", *arguments)


def _close(name: str, ours: float, theirs: float, within: float) -> None:
    if not abs(ours - theirs) <= within:
        raise DisagreementError(f"{name}: {ours} against {theirs}, more than {within:g} apart")


def _same_audit(ours: Answers, peer: Answers) -> None:
    pairs = [(ours["overall"], peer["overall"])]
    for by, groups in peer["groups"].items():
        pairs += [(ours["groups"][by][name], figures) for name, figures in groups.items()]
    for found, figures in pairs:
        is_on_grid = "grid_error" in found["auc"]
        within = {"auc": min(found["auc"].get("grid_error", 0), 1e-4), "resolution": 1e-5}
        for name, value in figures.items():
            _close(name, found[name]["value"], value, 1e-10 + is_on_grid * within.get(name, 0))


def _same_intervals(ours: Answers, peer: Answers) -> None:
    for name, (value, low, high) in peer["overall"].items():
        found = ours["overall"][name]
        _close(name, found["value"], value, 1e-12)
        # The ends of so few resamples are themselves noisy.
        width = found["high"] - found["low"]
        _close(f"{name}, low end", found["low"], low, width / 2)
        _close(f"{name}, high end", found["high"], high, width / 2)
