"""One audit from two: that of a score, and that of the decisions that were stored beside it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

from demur.metrics.figures import FIGURES
from demur.metrics.results import Fairness, Period, Results, Slice

_Slice = TypeVar("_Slice", bound=Slice)
_FIGURES = [n for n, figure in FIGURES.items() if figure.topic == "decisions" and n != "base_rate"]
_CLAIMS = ("demographic_parity", "equal_opportunity", "equalized_odds", "predictive_parity")
_DOUBTS = ("selection", "direction", "reference")


def with_decisions(scored: Results, decided: Results) -> Results:
    """The score's audit, in which every figure and claim about a decision is the stored one's."""

    def parts(own: Mapping[str, _Slice], other: Mapping[str, Slice] | None) -> dict[str, _Slice]:
        return {name: _merged(part, (other or {}).get(name)) for name, part in own.items()}

    def claims(own: Fairness, other: Fairness | None) -> Fairness:
        return replace(own, **{claim: getattr(other, claim, None) for claim in _CLAIMS})

    crossed = {tuple(part.groups.values()): part for part in decided.intersections or ()}
    dropped = [doubt for doubt in scored.doubts or () if doubt.about in _DOUBTS]
    doubts = [doubt for doubt in scored.doubts or () if doubt not in dropped]
    theirs = [doubt for doubt in decided.doubts or () if doubt not in doubts]
    doubts += [replace(doubt, summary=f"Of the decisions: {doubt.summary}") for doubt in theirs]
    dropped += theirs
    notes = [
        note
        for note in (*scored.notes, *decided.notes)
        if note not in {doubt.summary for doubt in dropped}
    ]
    if scored.rows.used != decided.rows.used:
        notes.append(
            f"The scores are of {scored.rows.used:,} rows and the decisions of "
            f"{decided.rows.used:,}, since some rows lack one of the two."
        )
    segments, fairness = scored.segments, scored.intersection_fairness
    return replace(
        scored,
        overall=_merged(scored.overall, decided.overall),
        groups={c: parts(own, decided.groups.get(c)) for c, own in scored.groups.items()},
        fairness={c: claims(own, decided.fairness.get(c)) for c, own in scored.fairness.items()},
        intersections=scored.intersections
        and [_merged(p, crossed.get(tuple(p.groups.values()))) for p in scored.intersections],
        intersection_fairness=fairness and claims(fairness, decided.intersection_fairness),
        segments=segments
        and {c: parts(own, (decided.segments or {}).get(c)) for c, own in segments.items()},
        periods=scored.periods and parts(scored.periods, decided.periods),
        tradeoffs={},
        hiring=decided.hiring,
        columns={**scored.columns, "prediction": decided.columns["prediction"]},
        doubts=doubts or None,
        notes=list(dict.fromkeys([*(d.summary for d in doubts), *notes])),
    )


def _merged(own: _Slice, other: Slice | None) -> _Slice:
    figures: dict[str, Any] = {name: getattr(other, name, None) for name in _FIGURES}
    if isinstance(own, Period) and own.change is not None:
        theirs = getattr(other, "change", None) or {}
        figures["change"] = {n: f for n, f in own.change.items() if n not in _FIGURES} | {
            n: f for n, f in theirs.items() if n in _FIGURES
        }
    return replace(own, **figures)
