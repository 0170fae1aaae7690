"""Writes the generated files that the manual's examples read, into the current folder.

    python examples/sample_files.py

The loans' model overstates the risk of women. The workbook is written if openpyxl is installed.
"""

import csv
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

Columns = dict[str, Any]

APPLICANTS = {
    "sex": ["Female", "Female", "Male", "Male", "Unknown"],
    "race": ["Black", "White", "Black", "White", "Unknown"],
    "applied": [240, 610, 260, 720, 90],
    "hired": [70, 238, 91, 295, 41],
}
GREETINGS = ["Hello,", "Hi team,", "Urgent:", "Good morning,", "Help please,"]
REQUESTS = {
    "billing": ["I was charged twice", "my invoice is wrong", "why did my payment fail"],
    "delivery": ["where is my parcel", "the courier never came", "my package is late"],
    "returns": ["I want to send this back", "how do I exchange it", "it arrived broken"],
}


def loans(rows: int, seed: int) -> Columns:
    random = np.random.default_rng(seed)
    sex, risk = random.choice(["Female", "Male"], rows), random.normal(-0.9, 2, rows)
    stated = risk + 0.7 * (sex == "Female")
    return {
        "defaulted": (random.random(rows) < expit(risk)).astype(int),
        "p": expit(stated).round(4),
        "p_old": expit(stated + random.normal(0, 1, rows)).round(4),
        "sex": sex,
        "race": random.choice(["Asian", "Black", "White"], rows),
        "age": random.integers(20, 70, rows),
    }


def messages(rows: int, seed: int, worsens_at: int | None = None) -> Columns:
    """A safety classifier's scores. From `worsens_at`, it sees little and stays as sure."""
    random = np.random.default_rng(seed)
    is_unsafe = random.random(rows) < 0.3
    signal = np.where(np.arange(rows) < (worsens_at or rows), 1.3, 0.4)
    evidence = random.normal(np.where(is_unsafe, signal, -signal))
    return {
        "verdict": np.where(is_unsafe, "unsafe", "safe"),
        "p_unsafe": expit(3 * evidence).round(5),
    }


def visits(patients: int, seed: int) -> Columns:
    """Four visits of each patient. The model understates the risk at one site, and everywhere in
    the last quarter."""
    random = np.random.default_rng(seed)
    patient = np.repeat(np.arange(patients), 4)
    site = random.choice(["East", "North", "South", "West"], patients)[patient]
    day = np.datetime64("2024-01-01") + random.integers(366, size=len(patient))
    stated = random.normal(-1.5, 1.2, patients)[patient] + random.normal(0, 0.4, len(patient))
    risk = stated + 0.6 * (site == "South") + 0.4 * (day >= np.datetime64("2024-10-01"))
    return {
        "patient": patient,
        "site": site,
        "date": day,
        "age": random.integers(18, 90, patients)[patient],
        "p": expit(stated).round(4),
        "readmitted": (random.random(patients)[patient] < expit(risk)).astype(int),
    }


def outputs(rows: int, seed: int) -> tuple[Columns, Columns]:
    """A safety classifier's scores beside a judge that is wrong 5% of the time; and the truth."""
    found, ids = messages(rows, seed), np.arange(rows)
    is_unsafe = found["verdict"] == "unsafe"
    judge = is_unsafe ^ (np.random.default_rng(seed + 1).random(rows) < 0.05)
    return (
        {"id": ids, "p": found["p_unsafe"], "judge": judge.astype(int)},
        {"id": ids, "unsafe": is_unsafe.astype(int)},
    )


def intents(rows: int, seed: int) -> Columns:
    random = np.random.default_rng(seed)
    intent = random.choice(["balance", "refund", "transfer"], rows)
    features = {
        f"f_{place}": random.normal(3 * (intent == name)).round(3)
        for place, name in enumerate(np.unique(intent))
    }
    return {"intent": intent, "text": [f"A question about a {name}" for name in intent], **features}


def tickets(rows: int, seed: int) -> Columns:
    random = np.random.default_rng(seed)
    team = random.choice(list(REQUESTS), rows)
    texts = [
        f"{random.choice(GREETINGS)} {random.choice(REQUESTS[name])} (order {number})"
        for name, number in zip(team, random.integers(10**5, size=rows), strict=True)
    ]
    opened = np.datetime64("2026-01-01") + np.arange(rows) * 365 // rows
    return {"opened": opened, "text": texts, "team": team}


def write_csv(path: Path, columns: Columns) -> None:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])


def write_workbook(path: Path, columns: Columns) -> None:
    from openpyxl import Workbook

    book = Workbook(write_only=True)
    sheet = book.create_sheet("Loans")
    sheet.append(["Loans made last year"])
    sheet.append(["Outcome", "Risk", "Sex", "Age"])
    outcome = np.where(columns["defaulted"], "Defaulted", "Repaid")
    for row in zip(outcome, columns["p"], columns["sex"], columns["age"], strict=True):
        sheet.append([cell.item() for cell in row])
    book.save(path)


def write_all(folder: Path) -> None:
    for seed, name in enumerate(("loans", "new", "monday", "tuesday")):
        write_csv(folder / f"{name}.csv", loans(4000, seed))
    write_csv(folder / "applicants.csv", APPLICANTS)
    write_csv(folder / "checked.csv", messages(2000, seed=0))
    write_csv(folder / "history.csv", messages(20_000, seed=1, worsens_at=10_000))
    write_csv(folder / "visits.csv", visits(3000, seed=0))
    for name, columns in zip(("outputs", "truth"), outputs(20_000, seed=2), strict=True):
        write_csv(folder / f"{name}.csv", columns)
    write_csv(folder / "intents.csv", intents(300, seed=0))
    write_csv(folder / "pool.csv", intents(300, seed=1))
    write_csv(folder / "tickets.csv", tickets(600, seed=0))
    if find_spec("openpyxl"):
        write_workbook(folder / "loans.xlsx", loans(4000, seed=0))
    else:
        print("For loans.xlsx too, install openpyxl and run this again.")


if __name__ == "__main__":
    write_all(Path.cwd())
