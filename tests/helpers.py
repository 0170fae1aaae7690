import json
import math
from contextlib import contextmanager
from unittest import mock

import numpy as np
import pytest


def strict_loads(text):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def leaves(document, path=""):
    if isinstance(document, dict | list):
        items = document.items() if isinstance(document, dict) else enumerate(document)
        return {k: v for key, item in items for k, v in leaves(item, f"{path}/{key}").items()}
    return {path: document}


def assert_same_audit(first, second, *, ignore=(), tolerance=1e-7):
    """Every number agrees to rounding, and every verdict exactly."""
    skipped = (
        "/about",
        "/notes",
        "/sha256",
        "/columns",
        "summary",
        "/witness",
        "rows_needed",
        *ignore,
    )
    ours, theirs = (
        {
            path: leaf
            for path, leaf in leaves(audit.to_dict()).items()
            if not any(s in path for s in skipped)
        }
        for audit in (first, second)
    )
    assert_close(ours, theirs, tolerance)


def assert_close(ours, theirs, tolerance):
    def agree(first, second):
        if isinstance(first, int | float) and isinstance(second, int | float):
            return math.isclose(first, second, rel_tol=tolerance, abs_tol=tolerance)
        return first == second

    assert ours.keys() == theirs.keys()
    differences = [(p, leaf, theirs[p]) for p, leaf in ours.items() if not agree(leaf, theirs[p])]
    assert not differences, differences[:4]


@contextmanager
def batches_of(rows):
    with (
        mock.patch("demur.tables.table.BATCH_ROWS", rows),
        mock.patch("demur.tables.formats.streams.BLOCK_BYTES", 8 * rows),
    ):
        yield


def grid_after(cells):
    return mock.patch("demur.core.tally.EXACT_CELLS", cells)


def calibrated(rows, seed=0, centre=-0.5, spread=1.5):
    random = np.random.default_rng(seed)
    score = 1 / (1 + np.exp(-random.normal(centre, spread, rows)))
    label = (random.random(rows) < score).astype(int)
    return {"y": label, "p": score, "g": random.choice(["a", "b", "c"], rows)}


def need_model(name):
    transformers = pytest.importorskip("transformers", reason="needs the encoders extra")
    try:
        transformers.AutoConfig.from_pretrained(name)
    except OSError:
        pytest.skip(f"needs the model {name}")
