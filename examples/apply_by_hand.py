"""Applies a policy's file with the standard library alone, as a service in another language would.

It follows docs/policy-file.md, and proves itself on the checks in the file:

    python examples/apply_by_hand.py policy.json
"""

import json
import math
import sys
from bisect import bisect_right
from pathlib import Path


def sigmoid(z):
    return math.exp(min(z, 0)) / (1 + math.exp(-abs(z)))


def log(p):
    return math.log(p) if p > 0 else -math.inf


def logit(p):
    return log(p) - log(1 - p)


def log_sigmoid(z):
    return min(z, 0) - math.log1p(math.exp(-abs(z)))


def normalised(values):
    return [value / sum(values) for value in values]


def softmax(logits):
    return normalised([math.exp(z - max(logits)) for z in logits])


def clip(s, calibrator):
    floor = calibrator.get("floor")
    return s if floor is None else min(max(s, floor["low"]), 1 - floor["high"])


def calibrated(c, s, z, groups):
    """One score's probability. `z` is None where the input is a probability."""
    kind = c["kind"]
    if kind == "none":
        return clip(s, c)
    if kind == "isotonic":
        x, y, right = c["scores"], c["probabilities"], bisect_right(c["scores"], s)
        if right in (0, len(x)):
            return y[max(right - 1, 0)]
        along = (s - x[right - 1]) / (x[right] - x[right - 1])
        return y[right - 1] + along * (y[right] - y[right - 1])
    if kind == "base_rate":
        p = calibrated(c["base"], s, z, groups)
        return c["odds_factor"] * p / (c["odds_factor"] * p + 1 - p)
    if kind == "multicalibration":
        return shifted(c, calibrated(c["base"], s, z, groups), groups)
    z = logit(clip(s, c)) if z is None else z
    if kind == "temperature":
        return sigmoid(z / c["temperature"])
    if kind == "platt":
        return sigmoid(c["slope"] * (z if c["on"] == "logit" else s) + c["intercept"])
    assert kind == "beta", kind
    return sigmoid(c["a"] * log_sigmoid(z) - c["b"] * log_sigmoid(-z) + c["intercept"])


def shifted(c, p, groups):
    assert not c.get("subgroups"), "This example reads no features."
    scale = logit if c["scale"] == "logit" else float
    x = scale(p)
    for step in c["steps"]:
        is_above = step["low"] == 0 or x >= scale(step["low"]) - 1e-9
        is_below = step["high"] == 1 or x <= scale(step["high"]) - 1e-9
        if is_above and is_below and step["group"].items() <= groups.items():
            x += step["shift"]
            x = x if scale is logit else min(max(x, 0), 1)
    return sigmoid(x) if scale is logit else x


def calibrated_classes(c, s, z):
    if "per_class" in c:
        raw = [calibrated(own, each, None, {}) for own, each in zip(c["per_class"], s, strict=True)]
        return normalised(raw) if any(raw) else s
    if c["kind"] == "none":
        return normalised([clip(each, c) for each in s])
    z = [log(clip(each, c)) for each in s] if z is None else z
    return softmax([each / c["temperature"] for each in z])


def of_group(rule, key, groups):
    """The entry of the row's group in one of the rule's lists, or else the rule itself."""
    names = [groups[column] for column in rule.get("by", [])]
    return next((own for own in rule.get(key, []) if own["group"] == names), rule)


def decided(rule, q, groups, draw, is_top_label):
    """The place of the answer among the classes, or None if the row is handed over."""
    kind, has_classes = rule["kind"], isinstance(q, list)
    if kind == "costs":
        is_no = rule["reject_cost"] is None or q <= rule["clear_up_to"]
        return 1 if q >= rule["select_from"] else 0 if is_no else None
    if kind in ("min_recall", "min_precision", "recall_and_precision", "recall_and_budget"):
        band = of_group(rule, "bands", groups)
        is_yes = band["select_from"] is not None and q >= band["select_from"]
        return 0 if q < band["clear_below"] else 1 if is_yes else None
    if kind == "fair" and (own := of_group(rule, "mixtures", groups)) is not rule:
        return int(draw < [0, *own["chances"]][bisect_right(own["thresholds"], q)])
    t = 0.5 if kind == "coverage" else rule.get("threshold", 0.5)
    top = q.index(max(q)) if has_classes else int(is_top_label or q >= t)
    if kind in ("answer", "coverage", "fair"):
        return top
    assert kind in ("reject_cost", "max_error", "budget"), kind
    if has_classes or is_top_label:
        error = 1 - (max(q) if has_classes else q)
    else:
        error = min(2 * (1 - t) * q, 2 * t * (1 - q))
    cutoff = of_group(rule, "cutoffs", groups)["cutoff"]
    return top if round(error, 15) <= round(cutoff, 15) else None


def members(rule, q, groups, draw):
    """The places of the classes in the row's set."""
    q = q if isinstance(q, list) else [1 - q, q]
    limits = of_group(rule, "cells", groups).get("thresholds") or rule["per_class"]
    limits = limits or [rule["threshold"]]
    if rule["column"] is not None:
        limits = [rule["per_group"].get(groups[rule["column"]], rule["threshold"])]
    found, above = [], 0
    for rank, k in enumerate(sorted(range(len(q)), key=lambda k: -q[k]), 1):
        score, slack = 1 - q[k], 2e-15
        if rule["sets"] != "lac":
            penalty = rule["penalty"] * max(rank - rule["free_ranks"], 0)
            score, slack = above + draw * q[k] + penalty, 1e-12
        limit = limits[k if len(limits) > 1 else 0]
        if limit is None or score <= limit + slack:
            found.append(k)
        above += q[k]
    return sorted(found)


def apply(policy, given, groups, draw):
    """A row's probability, decision and set."""
    role, c, rule = policy["columns"]["role"], policy["calibrator"], policy["rule"]
    is_logit, names = role in ("logit", "logits"), policy["classes"]
    z = given if is_logit or role == "rating" else None
    if isinstance(given, list):
        s = softmax(given) if is_logit else normalised(given)
        p = calibrated_classes(c, s, z)
    else:
        s = sigmoid(given) if is_logit else given
        p = calibrated(c, s, z, groups)
    q = s if policy.get("rule_reads") == "model" else p
    answer = decided(rule, q, groups, draw, role == "confidence")
    is_set = rule["kind"] == "coverage"
    chosen = [names[k] for k in members(rule, q, groups, draw)] if is_set else None
    return p, None if answer is None else names[answer], chosen


def failed_checks(policy):
    def listed(value):
        return value if isinstance(value, list) else [value]

    def passes(check):
        p, decision, chosen = apply(policy, check["input"], check["groups"], check["draw"])
        gaps = (abs(a - b) for a, b in zip(listed(p), listed(check["probability"]), strict=True))
        return max(gaps) <= 1e-9 and (decision, chosen) == (check["decision"], check.get("set"))

    return [check for check in policy["checks"] if not passes(check)]


if __name__ == "__main__":
    document = json.loads(Path(sys.argv[1]).read_text(encoding="utf-8"))
    if failed := failed_checks(document):
        sys.exit(f"These checks fail: {failed}")
    print(f"All {len(document['checks'])} checks pass.")
