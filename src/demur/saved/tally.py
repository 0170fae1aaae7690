"""The saved tally: a zip archive of one JSON header and one member for each array."""

import json
import zipfile
import zlib
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from demur.core import limits
from demur.core.arithmetic import Array, floats, is_exact
from demur.core.cells import Cells
from demur.core.errors import DemurError
from demur.core.predictions import Kind
from demur.core.replicates import COUNTED_CLUSTERS, ClusterSizes, Replicates
from demur.core.tally import Cutpoints, Layout, Rows, Sums
from demur.saved import TALLY_HEADER
from demur.saved.atomic import PathLike, replacing, strict_json
from demur.saved.versions import Rational, Strict, check_format, damaged, validated

FORMAT = "demur.tally/1"
# Version 2 adds the largest weight of each cell, and the rows that have no label or no score.
# Version 3 adds clusters, chances of a label, proxies, segments, periods and bands.
_SECOND, _NEWEST = "demur.tally/2", "demur.tally/3"
_OF_THIRD = ("clustered", "chance", "has_proxy", "segments", "period", "bands")
_REMEDY = "Copy it again, or make it again with demur tally."
_SheetName = Literal["cells", "class_cells", "ideal_cells", "unlabelled_cells"]
_Optional = Literal["squares", "score_mass", "heaviest", "label_noise"]


class _Replicates(Strict):
    size: PositiveInt
    clusters: Annotated[int, Field(ge=1, le=COUNTED_CLUSTERS)]
    losses: list[Literal["brier", "log_loss"]]
    folded: bool


class _Sheet(Strict):
    size: PositiveInt
    totals: list[str]
    arrays: list[_Optional]
    replicates: _Replicates | None = None


class _Header(Strict):
    """The layout, the groups and the size of each set of cells."""

    format: str
    kind: Kind
    population: bool
    labelled: bool
    weighted: bool
    by: tuple[str, ...]
    classes: tuple[str, ...]
    positive: str | None
    threshold: Rational
    reject_cost: Rational | None
    bins: Annotated[int, Field(ge=1, le=limits.BINS)]
    exact: bool
    precision: Literal["bfloat16", "float16", "float32", "float64"]
    rows_used: NonNegativeInt
    rows_left_out: dict[str, NonNegativeInt]
    columns: dict[str, str]
    notes: tuple[str, ...]
    groups: tuple[tuple[str, ...], ...]
    sheets: dict[_SheetName, _Sheet]
    clustered: bool = False
    chance: Literal["given", "uniform"] | None = None
    has_proxy: bool = False
    segments: tuple[str, ...] = ()
    period: str | None = None
    bands: tuple[str, ...] = ()
    unlabelled_groups: tuple[tuple[str, ...], ...] = ()
    rows_labelled: NonNegativeInt | None = None
    lost_unlabelled: NonNegativeInt = 0
    unscored: tuple[tuple[str, str, PositiveFloat], ...] = ()


def save_tally(tally: Sums, path: PathLike) -> None:
    """Writes the tally. Fractions go as text, and floats as their bytes."""
    rest = tally.unlabelled
    every = {
        "cells": tally.cells,
        "class_cells": tally.class_cells,
        "ideal_cells": tally.ideal_cells,
        "unlabelled_cells": None if rest is None else rest.cells,
    }
    sheets = {name: cells for name, cells in every.items() if cells is not None}
    arrays = {name: _arrays(cells) for name, cells in sheets.items()}
    layout, cutpoints = tally.layout, tally.layout.cutpoints
    # A tally that needs nothing of a later version stays readable by every release.
    newer = {
        "unlabelled_groups": rest.groups if rest else (),
        "lost_unlabelled": tally.lost_unlabelled,
        "unscored": tally.rows.unscored,
    }
    is_newer = (
        tally.cells.heaviest is not None or "label" in tally.rows.missing or newer["unscored"]
    )
    third = {name: value for name in _OF_THIRD if (value := getattr(layout, name))}
    if layout.chance:
        third["rows_labelled"] = tally.rows.labelled
    header = _Header.model_validate(
        {n: value for n, value in vars(layout).items() if n not in ("cutpoints", *_OF_THIRD)}
        | third
        | {
            "format": _NEWEST if third else _SECOND if is_newer else FORMAT,
            "threshold": str(cutpoints.threshold),
            "reject_cost": None if cutpoints.reject_cost is None else str(cutpoints.reject_cost),
            "bins": cutpoints.bins,
            "precision": tally.precision,
            "rows_used": tally.rows.used,
            "rows_left_out": tally.rows.left_out,
            "columns": tally.columns,
            "notes": tally.notes,
            "groups": tally.groups,
            "sheets": {
                name: {
                    "size": len(cells),
                    "totals": list(cells.totals),
                    "arrays": [key for key in get_args(_Optional) if key in arrays[name]],
                }
                | _described(cells.replicates)
                for name, cells in sheets.items()
            },
        }
        | (newer if is_newer or third else {})
    )
    document = header.model_dump(mode="json", exclude_unset=True)
    members = {TALLY_HEADER: strict_json(document).encode()}
    for name, sheet in arrays.items():
        members |= dict(_encoded(f"{name}/{key}", values) for key, values in sheet.items())
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            # A member made this way has a fixed date, so equal tallies are equal files.
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED, compresslevel=1)


def load_tally(path: Path, title: str) -> Sums:
    """Reads a tally, and refuses one whose sums no rows could give."""
    try:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(_member(archive, TALLY_HEADER, 2**26))
            check_format(document, _NEWEST, title)
            header = validated(_Header, document, title, _REMEDY)
            sheets = {name: _cells(archive, name, header) for name in header.sheets}
            return _assembled(header, sheets)
    except DemurError:
        raise
    except (
        zipfile.BadZipFile,
        zlib.error,
        ArithmeticError,
        EOFError,
        KeyError,
        OSError,
        RuntimeError,
        ValueError,
    ) as error:
        raise damaged(title, str(error), _REMEDY) from None


def _arrays(cells: Cells) -> dict[str, Array]:
    own = {name: values for name, values in vars(cells).items() if isinstance(values, np.ndarray)}
    own |= {f"totals/{name}": values for name, values in cells.totals.items()}
    if (each := cells.replicates) is not None:
        found = {
            name: getattr(each, name) for name in ("group", "key", "score", "mass", "score_mass")
        }
        found |= {**each.losses, "clusters": each.sizes.keys, "rows": each.sizes.rows}
        own |= {f"replicates/{name}": values for name, values in found.items()}
    return own


def _described(own: Replicates | None) -> dict[str, object]:
    if own is None:
        return {}
    sizes = {"size": len(own), "clusters": len(own.sizes.keys)}
    return {"replicates": sizes | {"losses": list(own.losses), "folded": own.folded}}


def _encoded(name: str, values: Array) -> tuple[str, bytes]:
    if is_exact(values):
        return f"{name}.txt", "\n".join(map(str, values.ravel())).encode()
    if values.dtype == np.uint64:
        return f"{name}.u64", values.astype("<u8").tobytes()
    return f"{name}.f64", values.astype("<f8").tobytes()


def _member(archive: zipfile.ZipFile, name: str, most: int) -> bytes:
    if archive.getinfo(name).file_size > most:
        raise ValueError(f"{name} is larger than its header says")
    return archive.read(name)


def _decoded(archive: zipfile.ZipFile, name: str, shape: tuple[int, ...]) -> Array:
    """One array of the archive, checked against the shape that the header gives it."""
    size = int(np.prod(shape))
    if f"{name}.txt" in archive.namelist():
        pairs = (line.split(b"/") for line in _member(archive, f"{name}.txt", 9000 * size).split())
        values: Array = np.array([Fraction(*map(int, pair[:2])) for pair in pairs], dtype=object)
    else:
        values = floats(np.frombuffer(_member(archive, f"{name}.f64", 8 * size), dtype="<f8"))
    is_signed = name.endswith(("score", "score_mass"))
    if not np.isfinite(floats(values)).all() or (not is_signed and (values < 0).any()):
        raise ValueError(f"{name} holds an impossible sum")
    return values.reshape(shape)


def _cells(archive: zipfile.ZipFile, name: _SheetName, header: _Header) -> Cells:
    sheet = header.sheets[name]
    own = {"class_cells": header.classes, "unlabelled_cells": header.unlabelled_groups}
    groups = len(own.get(name, header.groups))
    group = _decoded(archive, f"{name}/group", (sheet.size,))
    score = _decoded(archive, f"{name}/score", (sheet.size,))
    if not np.array_equal(np.unique(group), np.arange(groups)) or (score[1:] < score[:-1]).any():
        raise ValueError(f"{name} does not match its groups")
    sums = {
        k: _decoded(archive, f"{name}/{k}", (sheet.size,) if k == "heaviest" else (2, sheet.size))
        for k in ("mass", *sheet.arrays)
    }
    totals = {
        k: _decoded(archive, f"{name}/totals/{k}", (groups,)) for k in ("rows", *sheet.totals)
    }
    if header.clustered != (sheet.replicates is not None):
        raise ValueError(f"{name} does not match its clusters")
    if (
        header.chance
        and header.labelled
        and name == "cells"
        and not {"squares", "heaviest", "label_noise"} <= set(sums)
    ):
        raise ValueError(f"{name} lacks its chances")
    own_replicates = (
        _replicates(archive, name, sheet.replicates, groups) if sheet.replicates else None
    )
    return Cells(group.astype(np.int32), score, totals=totals, replicates=own_replicates, **sums)


def _replicates(archive: zipfile.ZipFile, name: str, own: _Replicates, groups: int) -> Replicates:
    def sums(key: str, *shape: int) -> Array:
        return _decoded(archive, f"{name}/replicates/{key}", shape)

    def keys(key: str, size: int) -> Array:
        content = _member(archive, f"{name}/replicates/{key}.u64", 8 * size)
        return np.frombuffer(content, dtype="<u8").astype(np.uint64).reshape(size)

    found = Replicates(
        sums("group", own.size).astype(np.int32),
        keys("key", own.size),
        sums("score", own.size),
        sums("mass", 2, own.size),
        sums("score_mass", 2, own.size),
        {loss: sums(loss, own.size) for loss in own.losses},
        ClusterSizes(keys("clusters", own.clusters), sums("rows", own.clusters)),
        own.folded,
    )
    is_numbered = not own.folded or found.key.max() < len(found.numbered[0])
    if not is_numbered or not np.array_equal(np.unique(found.group), np.arange(groups)):
        raise ValueError(f"the replicates of {name} do not match its groups")
    return found


def _assembled(header: _Header, sheets: dict[_SheetName, Cells]) -> Sums:
    cost = None if header.reject_cost is None else Fraction(header.reject_cost)
    shared = {name: getattr(header, name) for name in Layout.__annotations__ if name != "cutpoints"}
    cutpoints = Cutpoints(Fraction(header.threshold), cost, header.bins)
    layout, rows = (
        Layout(**shared, cutpoints=cutpoints),
        Rows(header.rows_used, header.rows_left_out, header.unscored, header.rows_labelled),
    )
    if any(len(group) != layout.width for group in (*header.groups, *header.unlabelled_groups)):
        raise ValueError("its groups do not match its columns")
    if (
        layout.chance
        and layout.labelled
        and not set(header.groups) <= set(header.unlabelled_groups)
    ):
        raise ValueError("its labelled rows are not among all its rows")
    unlabelled = None
    if rest := sheets.get("unlabelled_cells"):
        own = replace(layout, labelled=False)
        unlabelled = Sums(own, header.unlabelled_groups, rest, precision=header.precision)
    lost = rows.missing.get("label", 0) if header.format == FORMAT else header.lost_unlabelled
    return Sums(
        layout=layout,
        groups=header.groups,
        cells=sheets["cells"],
        class_cells=sheets.get("class_cells"),
        ideal_cells=sheets.get("ideal_cells"),
        precision=header.precision,
        rows=rows,
        columns=header.columns,
        notes=header.notes,
        unlabelled=unlabelled,
        lost_unlabelled=lost,
    )
