"""Every figure of a result as one tidy table, made from its JSON so that the two agree."""

from collections.abc import Iterator, Mapping
from typing import Any

import pyarrow as pa

from demur.saved.atomic import PathLike
from demur.tables.writers import Column, row_writer

Row = dict[str, Any]

_NUMBERS = ("value", "low", "high", "numerator", "denominator")
_SCHEMA = pa.schema(
    [(name, pa.string()) for name in ("section", "column", "group", "class", "stage", "figure")]
    + [(name, pa.float64()) for name in _NUMBERS]
    + [(name, pa.string()) for name in ("verdict", "note")]
)
# The keys under which JSON nests by its user's own names, and what each level of names is.
_NAMED = {
    **dict.fromkeys(("groups", "segments"), ("column", "group")),
    **dict.fromkeys(("group_coverage", "group_recall", "group_error"), ("column", "group")),
    **dict.fromkeys(("fairness", "tradeoffs"), ("column",)),
    "budgets": ("group",),
    **dict.fromkeys(("classes", "class_coverage"), ("class",)),
    "gaps": ("column", "stage"),
    "periods": ("group",),
}
_NO_FIGURES = frozenset(
    {
        "settings",
        "columns",
        "curves",
        "group_curves",
        "about",
        "history",
        "runs",
        "warm_start",
        "seed",
    }
)


def tidy(document: Mapping[str, Any]) -> pa.Table:
    """A row for each figure of an audit, a policy or a replay. Its doubts and notes come first."""
    notes = [{"section": "notes", "note": note} for note in document.get("notes", ())]
    rows = _rows(document.get("report", document), {}, ())
    return pa.Table.from_pylist([*notes, *rows], _SCHEMA)


def write_table(table: pa.Table, path: PathLike) -> None:
    with row_writer(path, raw_text=False) as writer:
        writer.write([Column(n, table[n].combine_chunks()) for n in table.column_names])


def _rows(node: Any, place: Row, path: tuple[str, ...]) -> Iterator[Row]:
    """The figures under a node. `path` has the keys that lead to it, and `place` the names."""
    row = place | {"section": ".".join(path[:-1]) or "overall", "figure": "".join(path[-1:])}
    if isinstance(node, int | float) and not isinstance(node, bool):
        yield row | {"value": float(node)}
    elif isinstance(node, list):
        for item in (item for item in node if isinstance(item, dict)):
            yield from _rows(item, place | _names_of(item), path)
    elif isinstance(node, dict) and ("value" in node or "verdict" in node):
        found = node.get("gap") or node
        numbers = {name: float(found[name]) for name in _NUMBERS if found.get(name) is not None}
        said = {"verdict": node.get("verdict"), "note": node.get("summary") or node.get("reason")}
        if "requirement" in node:
            row |= {"section": path[-1], "figure": node["requirement"]}
        yield row | numbers | said
    elif isinstance(node, dict):
        for key, child in node.items():
            if key in ("before", "after"):
                yield from _rows(child, place | {"stage": key}, path)
            elif key in _NAMED and isinstance(child, dict):
                yield from _named(child, place, (*path, key), _NAMED[key])
            elif key not in _NO_FIGURES:
                yield from _rows(child, place, (*path, key))


def _named(node: Any, place: Row, path: tuple[str, ...], levels: tuple[str, ...]) -> Iterator[Row]:
    if not levels:
        yield from _rows(node, place, path)
    elif isinstance(node, dict):
        for name, child in node.items():
            yield from _named(child, place | {levels[0]: name}, path, levels[1:])


def _names_of(item: Mapping[str, Any]) -> Row:
    """What an item of a list is of: an intersection, a hiring category, a score or a subgroup."""
    if isinstance(groups := item.get("groups"), dict):
        return {"column": " & ".join(groups), "group": " & ".join(groups.values())}
    if "score_high" in item:
        return {"stage": f"score {item['score']['value']:g}"}
    if "columns" in item:
        return {"column": " & ".join(item["columns"])}
    return {"group": item.get("rule", item.get("group"))}
