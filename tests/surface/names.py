"""Everything that a program may rely on, as one line for each name and for each default's value.

python -m tests.surface.names    adds the new lines to recorded.txt, and never removes one
"""

import inspect
import re
import tempfile
import warnings
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import typer

import demur
from demur.cli.main import app
from tests.surface.defaults import effective_defaults

RECORDED = Path(__file__).with_name("recorded.txt")
FIXTURES = Path(__file__).parents[1] / "fixtures"
# These types also carry their working parts, which are not public.
ONLY = {
    "Tally": ["rows", "on_grid", "save", "to_dict", "__add__"],
    "Head": ["explain", "save", "to_dict"],
}
INTERNAL = {"joined", "settings"}
# The keys below these are a user's own names: of columns, groups, classes or reasons.
NAMED_LEVELS = {"group_coverage": 2, "group_recall": 2, "group_error": 2} | {
    "groups": 2,
    "group_curves": 2,
    "segments": 2,
    "periods": 1,
    "gaps": 1,
    "fairness": 1,
    "tradeoffs": 1,
    "classes": 1,
    "left_out": 1,
    "reference": 1,
    "per_group": 1,
    "group": 1,
    "notes": 1,
}


def parameters(name, function):
    """A parameter keeps its default's value, and its place if it may be given by position."""
    found = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    for place, each in enumerate(found):
        if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
            yield f"{name}({each.name})"
            if each.kind is not each.KEYWORD_ONLY:
                yield f"{name}({each.name}) at {place}"
            if each.default is not each.empty:
                yield f"{name}({each.name}) is optional"
                yield f"{name}({each.name}) = {each.default!r}"


def members(kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("demur")]
    # scikit-learn writes its own set_*_request methods into each estimator.
    names = {n for base in own for n in vars(base) if not re.fullmatch(r"_.*|set_.*_request", n)}
    names |= {f.name for f in fields(kind) if f.name[0] != "_"} if is_dataclass(kind) else set()
    for name in ONLY.get(kind.__name__, names - INTERNAL):
        yield f"{kind.__name__}.{name}"
        if inspect.isroutine(member := getattr(kind, name, None)) and not name.startswith("_"):
            yield from parameters(f"{kind.__name__}.{name}", member)


def python_names():
    from demur import evidential, sklearn
    from demur.api.explain import Head
    from demur.evidential.explain import Explanations
    from demur.metrics.results import Fairness, Slice
    from demur.monitor.answers import Answer, Estimates, Promise, Queued, Share, Status

    for module, more in ((demur, ["train"]), (evidential, []), (sklearn, [])):
        for name in (*module.__all__, *more):
            value = getattr(module, name)
            yield f"{module.__name__}.{name}"
            if inspect.isclass(value):
                yield from members(value)
            if inspect.isfunction(value) or module is not demur:
                yield from parameters(f"{module.__name__}.{name}", value)
    for returned in (Slice, Fairness, Answer, Queued, Status, Head, Explanations):
        yield from members(returned)
    for in_status in (Estimates, Promise, Share):
        yield from members(in_status)


def command_names():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"demur {name}"
        for parameter in command.params:
            default = "required" if parameter.required else repr(parameter.default)
            for flag in (flag for flag in parameter.opts if flag.startswith("-")):
                yield f"demur {name} {flag}"
                yield f"demur {name} {flag} = {default}"


def http_field(name, schema, is_required):
    yield name
    yield f"{name} = {'required' if is_required else repr(schema.get('default'))}"


def http_names(folder):
    from demur.service.api import create_app
    from demur.service.metrics import exposition

    with demur.Monitor.open(folder / "live.db", classes=["a", "b"], seed=0) as monitor:
        monitor.decide_many([0.5] * 20)
        monitor.export(folder / "rounds.parquet")
        service, metrics = create_app(monitor, None), exposition(monitor.status())
    for route in service.routes:
        yield from (f"{method} {route.path}" for method in route.methods - {"HEAD"})
    schema = service.openapi()
    for name, body in schema["components"]["schemas"].items():
        if "ValidationError" not in name:
            for key, value in body["properties"].items():
                yield from http_field(f"body {name}.{key}", value, key in body.get("required", ()))
    for path, methods in schema["paths"].items():
        for method, route in methods.items():
            for each in route.get("parameters", ()):
                name = f"{method.upper()} {path}?{each['name']}"
                yield from http_field(name, each["schema"], each["required"])
    yield from (f"metric {name}" for name in re.findall(r"^demur_\w+", metrics, re.MULTILINE))


def keys(document, path, named=0):
    """An estimate's keys are listed once, and so are those of a slice wherever it stands."""
    if isinstance(document, list):
        for item in document:
            yield from keys(item, path)
    elif isinstance(document, dict):
        for marker, shape in (("value", "estimate"), ("verdict", "finding"), ("tpr", "slice")):
            if marker in document and not named and (marker != "tpr" or "count" in document):
                yield f"{path} is {shape}"
                path = f"json {shape}"
                break
        for key, item in document.items():
            own = f"{path}/{'*' if named else key}"
            yield own
            yield from keys(item, own, named - 1 if named else NAMED_LEVELS.get(key, 0))


def documents(folder):
    random = np.random.default_rng(0)
    logit, age = random.normal(0, 1.5, 3000), random.integers(18, 80, 3000)
    rows = {
        "y": random.logistic(size=3000) < logit + 2 * (age < 30),
        "p": 1 / (1 + np.exp(-logit)),
        "old": random.random(3000),
        "w": random.random(3000) + 0.5,
        "age": age,
        "g": random.choice(["a", "b"], 3000),
        "h": random.choice(["c", "d"], 3000),
        "said": logit > 0,
    }
    binary = {"data": rows, "label": "y", "score": "p"}
    classes = {"label": random.integers(3, size=3000), "logits": random.normal(size=(3000, 3))}
    classes["logits"][np.arange(3000), classes["label"]] += 2
    told = {"title": "Loans", "note": "Model=4"}
    extras = {"feature": "age", "baseline": "old", "require": "brier<0.3", "where": "age!=18"}
    yield demur.audit(**binary, by=["g", "h"], reject_cost=0.2, hiring=True, **extras)
    yield demur.audit(**binary, weight="w", **told)
    yield demur.audit(**classes)
    day = np.datetime64("2024-01-01") + np.arange(3000) % 60
    collected = {"cluster": "age", "segment": "h", "time": day, "proxy": "old", "chance": "uniform"}
    few = binary | {"label": np.where(np.arange(3000) % 7 < 3, rows["y"], np.nan)}
    yield demur.audit(**few, **collected, cost_fp=1, cost_fn=5)
    stated = {"adverse": True, "reversed": True, "unknown": "d", "threshold": 50}
    yield demur.audit(rows, rating="age", by=["g", "h"], reference="g=a", **stated)
    yield demur.audit(rows, rating="age", by="g", hiring=True, **stated)
    yield demur.audit(selected=[900, 800], count=[1000] * 2, by=[*"ab"])
    eta = {"label": [0.1, 0.4, 0.2, 0.9], "score": [0.2, 0.8] * 2, "by": [*"aabb"]}
    yield demur.audit(**eta, population=True)
    yield demur.tally(**binary, by="g")
    yield demur.replay(**binary, method="ocpq", **told)
    yield demur.replay(**binary, min_recall=0.9, per="g")
    capped = demur.fit(**binary, calibrator="none", max_error=0.3)
    yield demur.replay(**binary, policy=capped, frozen=True)
    yield demur.load(FIXTURES / "head-v1.safetensors")
    for calibrator in ("temperature", "platt", "beta", "isotonic", "multicalibration"):
        yield demur.fit(**binary, by="g", calibrator=calibrator, trace=True)
    yield demur.fit(**binary, by="g", fair="equalized-odds", **told)
    yield demur.fit(**classes, calibrator="platt")
    yield demur.fit(
        **binary, calibrator="platt", cost_fp=1, cost_fn=5, reject_cost=0.5, base_rate=0.2
    )
    raw = {**binary, "calibrator": "none", "per": "g"}
    yield demur.fit(**raw, min_recall=0.9, min_precision=0.7)
    yield demur.fit(**raw, budget=0.2, threshold=0.3)
    yield demur.fit(**raw | {"per": ["class", "g"]}, coverage=0.9)
    yield demur.fit(
        rows, label="y", prediction="said", confidence="p", calibrator="none", budget=0.2
    )
    for goal in ({"budget": 0.2}, {"coverage": 0.9, "sets": "raps", "per": "g"}):
        yield (policy := demur.fit(**binary, calibrator="none", **goal))
        yield policy.apply(rows, out=folder / f"{next(iter(goal))}.parquet", seed=0)
    head = demur.train(label=classes["label"], feature=classes["logits"], epochs=1)
    yield head.explain(feature=classes["logits"][:9], out=folder / "why.parquet")


def public_names():
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        folder = Path(name)
        names = {*python_names(), *command_names(), *http_names(folder)}
        for result in documents(folder):
            document = result.to_dict()
            names.update(keys(document, f"json {document['format']}"))
        for path in folder.glob("*.parquet"):
            columns = pq.read_schema(path).names
            names.update(f"column {column}" for column in columns if column.startswith("demur_"))
        names.update(effective_defaults(folder))
    return names


def recorded_names():
    return set(RECORDED.read_text().splitlines())


if __name__ == "__main__":
    RECORDED.write_text("".join(f"{name}\n" for name in sorted(recorded_names() | public_names())))
