"""Breaks one formula at a time in a copy of the source, and checks that a test then fails.

make check-mutations
python -m checks.mutations [MODULE...]
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

_TESTS_FAILED = 1


class Mutation(NamedTuple):
    """`tests` are arguments to pytest: the tests nearest the formula, which keeps a run short."""

    module: str
    right: str
    wrong: str
    tests: str


_CONDENSED, _STACKS = "tests/policy/test_condensed.py", "tests/laws/test_stacks.py"
_PEERS, _AUDITS = "tests/oracles/test_peers.py", "tests/api/test_six_rows.py"
_FITS, _RULES = "tests/calibrate/test_calibrators.py", "tests/decide/test_rules.py"
_PROMISES = "tests/monitor/test_promises.py"
_LEARNERS, _OPINION = "tests/monitor/test_learners.py", "tests/evidential/test_distribution.py"
_PUBLISHED, _SMALL = "tests/oracles/test_published.py", "tests/api/test_small_cases.py"
_GOALS, _ROWS = "tests/decide/test_goals.py", "tests/policy/test_fitting_rows.py"
_DESIGNS, _COLLECTED = "tests/oracles/test_designs.py", "tests/api/test_as_collected.py"
_ANCHORED, _SHAPES = "tests/evidential/test_anchored.py", "tests/tables/test_tool_shapes.py"
MUTATIONS = [
    Mutation("evidential/anchor", "(2 - s) / (1 + s),", "(2 + s) / (1 + s),", _ANCHORED),
    Mutation("evidential/anchor", "inter=heard**2 *", "inter=heard *", _ANCHORED),
    Mutation("evidential/subspaces", "(spread + shared)).sqrt()", "(spread + shared))", _ANCHORED),
    Mutation("policy/gate", "else decided.abstain | marks", "else decided.abstain", _ANCHORED),
    Mutation(
        "policy/condensed",
        "np.where(label == 0, -rows.values, rows.values)",
        "np.where(label == 0, -rows.values, rows.values + 0.01)",
        "tests/policy/test_condensed.py",
    ),
    Mutation("tables/derived", "np.round(1 - given.values, 15)", "given.values", _SHAPES),
    Mutation(
        "tables/derived", "mass[class_key(name)] += value", "mass[class_key(name)] = value", _SHAPES
    ),
    Mutation(
        "metrics/effects",
        "(sums - share * sums.sum()) /",
        "(sums - share * sums.sum()) / 2 /",
        _DESIGNS,
    ),
    Mutation(
        "metrics/few_labels", "mass=_moved(residual),", "mass=_moved(residual / 2),", _COLLECTED
    ),
    Mutation(
        "metrics/few_labels",
        "labelled.label_noise * (_OUTCOMES - left_out) ** 2",
        "labelled.label_noise * (_OUTCOMES - left_out) ** 4",
        "tests/guarantees/test_design_promises.py -k few_labels",
    ),
    Mutation(
        "metrics/strata", "(now - then) * np.log(now / then)", "now * np.log(now / then)", _DESIGNS
    ),
    Mutation(
        "metrics/intervals",
        "misses = self.misses + self.heaviest_miss",
        "misses = self.misses + self.heaviest_hit",
        "tests/metrics/test_uneven_weights.py",
    ),
    Mutation(
        "metrics/gross_errors",
        "1 - (1 - said) / GROSS_FACTOR",
        "1 - (1 - said) / 40",
        "tests/metrics/test_gross_errors.py",
    ),
    Mutation("core/losses", "squared + label * (1 - label)", "squared + label * label", _AUDITS),
    Mutation(
        "core/losses", "score * (1 - 2 * outcome)", "score * (1 - outcome)", f"{_SMALL} {_PEERS}"
    ),
    Mutation("core/top_label", "np.log(total) + behind", "total - 1 + behind", _PUBLISHED),
    Mutation(
        "core/pav",
        "hits + earlier_hits, mass + earlier_mass",
        "hits + earlier_hits, mass + 1",
        "tests/core/test_pav.py",
    ),
    Mutation("core/grid", "step -= upper", "step -= 0", "tests/core/test_grid.py"),
    Mutation(
        "metrics/auc",
        "reached[0] - negative / 2",
        "reached[0]",
        _PEERS,
    ),
    Mutation(
        "metrics/auc",
        "maximum(side.size - 1, 1) for",
        "maximum(2 * side.size, 1) for",
        f"{_PEERS} {_PUBLISHED}",
    ),
    Mutation(
        "metrics/figures",
        "(c.tn, c.fn), EVERYBODY",
        "(c.tn, c.fp), EVERYBODY",
        f"{_PEERS} {_AUDITS}",
    ),
    Mutation("metrics/scores", "(fitted - base_rate) ** 2", "abs(fitted - base_rate)", _AUDITS),
    Mutation(
        "metrics/ece",
        "sums(abs(bins.positive - bins.expected))",
        "abs(sums(bins.positive - bins.expected))",
        _PUBLISHED,
    ),
    Mutation(
        "metrics/ece",
        "deviation = 2 * unit",
        "deviation = 1.8 * unit",
        f"{_PEERS} tests/metrics/test_verdicts.py",
    ),
    Mutation("metrics/intervals", "self._beta_with(1.0)", "self._beta_with(0.5)", _PEERS),
    Mutation(
        "metrics/slope",
        "normal_quantile(design.alpha / 2) * (factor",
        "normal_quantile(design.alpha) * (factor",
        _PUBLISHED,
    ),
    Mutation(
        "metrics/selective", "for price in (0, 1, cost)", "for price in (0, 1, 1 - cost)", _AUDITS
    ),
    Mutation(
        "metrics/calibration_null",
        "% 2, 8, -8)",
        "% 2, 4, -4)",
        f"{_PEERS} tests/metrics/test_verdicts.py",
    ),
    Mutation(
        "metrics/curves",
        "odds = threshold / (1 - threshold)",
        "odds = threshold",
        f"{_PEERS} {_SMALL}",
    ),
    Mutation("calibrate/temperature", "self.trail + mean,", "1.01 * self.trail + mean,", _FITS),
    Mutation("calibrate/logistic", "self.b * second", "self.a * second", _FITS),
    Mutation("calibrate/isotonic", "low + along *", "low + along**2 *", _FITS),
    Mutation(
        "calibrate/boosting",
        "excess[worst] / mass[worst]",
        "excess[worst] / mass[worst] / 2",
        "tests/calibrate/test_multicalibration.py",
    ),
    Mutation("decide/rule", "round(reached[-1]) + round(new)", "round(reached[-1])", _RULES),
    Mutation(
        "decide/conformal", "(1 - draws[:, None]) * falling", "draws[:, None] * falling / 2", _RULES
    ),
    Mutation(
        "decide/regions", "alpha * share / len(starts)", "alpha * share", f"{_RULES} {_GOALS}"
    ),
    Mutation(
        "decide/evidence",
        "self.wrong + self.heaviest, self",
        "self.wrong + self.heaviest / 2, self",
        "tests/decide/test_evidence.py",
    ),
    Mutation("decide/min_recall", "alpha and alpha / len(parts)", "alpha", _GOALS),
    Mutation("decide/min_precision", "alpha and alpha / len(parts)", "alpha", _GOALS),
    Mutation("decide/max_error", "given.alpha / len(parts)", "given.alpha", _GOALS),
    Mutation("decide/recall_and_precision", "given.alpha / 2", "given.alpha", _GOALS),
    Mutation("decide/recall_and_budget", "[is_flagged])) + new", "[is_flagged]))", _GOALS),
    Mutation("decide/budget", "np.maximum(error, other)", "np.minimum(error, other)", _CONDENSED),
    Mutation(
        "decide/recall_and_budget",
        "np.minimum(score, other)",
        "np.maximum(score, other)",
        _CONDENSED,
    ),
    Mutation("core/runs", "before[self.firsts] *= 0", "before[0] *= 0", _STACKS),
    Mutation(
        "metrics/calibration_null", "(rows - count) / (count + 1)", "rows / (count + 1)", _STACKS
    ),
    Mutation("metrics/effects", "rows.unit * typical", "typical", _STACKS),
    Mutation("decide/costs", "1 - self.reject / self.false_positive", "1 - self.reject", _GOALS),
    Mutation("calibrate/base_rate", "float(positive / negative)", "float(positive)", _ROWS),
    Mutation("policy/division", "rows.counts - pilot", "rows.counts", _ROWS),
    Mutation("monitor/learners/window", "-(-(size + 1) * covered", "-(-size * covered", _LEARNERS),
    Mutation("monitor/learners/ocpq", "score) / self.epsilon(epoch)", "score)", _LEARNERS),
    Mutation("monitor/bounds", "feared, risk / 2)", "feared, risk)", _LEARNERS),
    Mutation("monitor/learners/tracker", "(then - now) / _LAG", "(then - now)", _LEARNERS),
    Mutation("monitor/queries", "(1 - chance) / chance * budget", "1 / chance * budget", _LEARNERS),
    Mutation("monitor/limit_alarm", "(is_error - rate) / chance", "(is_error - rate)", _LEARNERS),
    Mutation("monitor/ledger", "left = 1 - chances", "left = chances", _PROMISES),
    Mutation("monitor/alarm", "stake * _STAKE_SHARES", "2 * stake * _STAKE_SHARES", _LEARNERS),
    Mutation("evidential/moments", "- 2 * a * deviation", "- a * deviation", _OPINION),
    Mutation("evidential/entropy", "y**2 / 12", "y**2 / 6", _OPINION),
    Mutation(
        "evidential/losses",
        "(is_true.shape[-1] - 1)",
        "is_true.shape[-1]",
        "tests/evidential/test_losses.py",
    ),
]


def catcher(mutation: Mutation, source: Path) -> str | None:
    """A test that fails under the mutation and passes without it, if there is one."""
    path = source / "demur" / f"{mutation.module}.py"
    text = path.read_text()
    if text.count(mutation.right) != 1:
        raise SystemExit(f"{mutation.module} no longer has exactly one {mutation.right!r}.")
    path.write_text(text.replace(mutation.right, mutation.wrong))
    caught = first_failure(mutation.tests.split(), source)
    path.write_text(text)
    if caught and first_failure([caught], source):
        raise SystemExit(f"{caught} fails with nothing broken.")
    return caught


def first_failure(tests: list[str], source: Path) -> str | None:
    done = subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "-xq", "--tb=no", *tests],
        env=os.environ | {"PYTHONPATH": str(source)},
        capture_output=True,
        text=True,
    )
    if done.returncode not in (0, _TESTS_FAILED):
        raise SystemExit(f"The tests did not run:\n{done.stdout}")
    failure = re.search(r"^FAILED (.+?)( - .*)?$", done.stdout, re.MULTILINE)
    return failure and failure[1]


def main() -> None:
    chosen = [each for each in MUTATIONS if each.module in sys.argv[1:] or not sys.argv[1:]]
    survivors = 0
    with tempfile.TemporaryDirectory() as folder:
        ignored = shutil.ignore_patterns("__pycache__")
        source = shutil.copytree("src", Path(folder) / "src", ignore=ignored)
        for mutation in chosen:
            caught = catcher(mutation, source)
            survivors += caught is None
            print(f"{mutation.module}: {mutation.wrong}: {caught or 'NO TEST FAILED'}", flush=True)
    print(f"{len(chosen) - survivors} of {len(chosen)} were caught.")
    sys.exit(bool(survivors))


if __name__ == "__main__":
    main()
