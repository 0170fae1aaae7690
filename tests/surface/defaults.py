"""The defaults that hide behind None or an absent flag, as seen in results.

Most are stated in a result's JSON. The others are found by trying values: the default is the one
that gives the same result as leaving the option out.
"""

import contextlib
import io
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import demur
from demur.cli.main import run
from tests.helpers import leaves

ROWS = 1200
MONITORING = "method target query_rate confidence_level"
TRAINING = "recipe shape unfamiliar_share validation_rows"
# A command, the options that it is given, and the parts of its JSON that show defaults.
STATED = [
    ("audit", {}, "mode settings on_grid"),
    ("audit", {"population": True}, "settings"),
    ("tally", {}, "mode threshold reject_cost bins"),
    ("fit", {}, "calibrator/kind rule unseen keep_case seed"),
    ("fit", {"max_error": 0.45}, "guarantee/confidence data/calibrator_rows data/rule_rows"),
    ("fit", {"coverage": 0.9}, "rule/sets rule/per_class rule/column"),
    ("replay", {}, f"{MONITORING} seed"),
    ("replay", {"method": "ocpq"}, MONITORING),
    ("train", {"feature": "x", "epochs": 1}, TRAINING),
    ("train", {"feature": "x", "epochs": 1, "published": True}, TRAINING),
]
# Two cells with a mass either side of 0.01, and two with a residual either side of it.
CELLS = {
    "score": [0.15, 0.35, 0.55, 0.75],
    "label": [0.18, 0.38, 0.5595, 0.7605],
    "weight": [0.0095, 0.0105, 0.49, 0.49],
    "by": [*"abcd"],
}


def sample():
    """Overconfident scores in two groups."""
    random = np.random.default_rng(0)
    logit, group = random.normal(0, 1.5, ROWS), random.integers(2, size=ROWS)
    label = random.logistic(size=ROWS) < logit / 2
    return {"y": label.astype(int), "p": 1 / (1 + np.exp(-logit)), "g": group, "x": logit}


def called(name, options):
    return f"{name}({', '.join(f'{key}={value!r}' for key, value in options.items())})"


def stated(title, document, parts):
    found = leaves(document)
    for part in parts.split():
        for path in (path for path in found if f"{path}/".startswith(f"/{part}/")):
            value = round(found[path], 9) if isinstance(found[path], float) else found[path]
            yield f"{title} gives {path[1:]} = {value!r}"


def tried(title, function, option, values):
    usual = function()
    same = [value for value in values if function(**{option: value}) == usual]
    return f"{title} takes {option} = {', '.join(map(repr, same))}"


def printed(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert run([str(argument) for argument in arguments]) == 0
    return out.getvalue()


def stated_defaults(path, folder):
    for command, options, parts in STATED:
        result = getattr(demur, command)(path, label="y", **options)
        yield from stated(called(f"demur.{command}", options), result.to_dict(), parts)
        flags = [f"--{k}" if v is True else f"--{k}={v}" for k, v in options.items()]
        flags = [flag.replace("_", "-") for flag in flags]
        out = [] if command in ("audit", "replay") else ["--out", folder / f"{command}.out"]
        document = json.loads(printed(command, path, "--label=y", *flags, *out, "--json=-"))
        yield from stated(" ".join(["demur", command, *flags]), document, parts)


def policy_defaults(rows, folder):
    def steps(**options):
        policy = demur.fit(**CELLS, calibrator="multicalibration", population=True, **options)
        return policy.to_dict()["calibrator"]

    yield tried("multicalibration", steps, "buckets", [9, 10, 11])
    yield tried("multicalibration", steps, "max_residual", [0.009, 0.01, 0.011])
    yield tried("multicalibration", steps, "min_mass", [0.009, 0.01, 0.011])

    policy = demur.fit(rows, coverage=0.8, sets="aps", id="x", seed=7)
    yield tried("apply, fitted with seed 7", lambda **o: sets_of(policy, rows, o), "seed", [0, 7])
    policy = demur.fit(rows, coverage=0.8, per="g", unseen="overall")
    sets = sets_of(policy, rows | {"g": rows["g"] + 100}, {})
    yield f"apply, fitted with unseen='overall', answers unseen groups = {len(sets) == ROWS}"

    def sql(output=None):
        return printed(
            "show", folder / "sql.json", "--sql", *(["--output", output] if output else [])
        )

    demur.fit(rows, calibrator="platt", out=folder / "sql.json")
    yield tried("demur show --sql", sql, "output", ["probability", "decision"])


def sets_of(policy, rows, options):
    return list(policy.apply(rows, **options).sets)


def monitor_defaults(rows, folder):
    def regret(**options):
        return demur.replay(rows, method="ocpq", **options).to_dict()["regret"]

    def alarms(**options):
        replay = demur.replay(rows, baseline_accuracy=0.75, query_rate=0.5, seeds=20, **options)
        return [each["alarms"] for each in replay.to_dict()["runs"]]

    yield tried("OCPQ", regret, "thresholds", [20, 21, 22, "dense"])
    yield tried("the alarm", alarms, "baseline_rows", [900, 1000, 1100])

    queries = []
    for number, options in enumerate([{}, {}, {"method": "ocpq"}]):
        with demur.Monitor.open(folder / f"{number}.db", classes=[0, 1], **options) as monitor:
            status = monitor.status().to_dict()
            yield from stated(called("Monitor.open", options), status, MONITORING)
            queries.append([answer.query for answer in monitor.decide_many(rows["p"].tolist())])
    yield f"Monitor.open() takes a fresh seed = {queries[0] != queries[1]}"


def column_defaults():
    def is_read(columns):
        try:
            return demur.audit(columns).overall.brier is not None
        except demur.DemurError:
            return False

    labels = ["label", "y", "y_true", "target", "outcome", "class", "truth"]
    scores = ["score", "p", "prob", "probability", "y_prob", "pred", "risk"]
    yield f"the label's column = {[n for n in labels if is_read({n: [0, 1], 'p': [0.2, 0.7]})]}"
    yield f"the score's column = {[n for n in scores if is_read({'y': [0, 1], n: [0.2, 0.7]})]}"


def effective_defaults(folder):
    rows, path = sample(), folder / "rows.parquet"
    pq.write_table(pa.table(rows), path)
    yield from stated_defaults(path, folder)
    yield from policy_defaults(rows, folder)
    yield from monitor_defaults(rows, folder)
    yield from column_defaults()
