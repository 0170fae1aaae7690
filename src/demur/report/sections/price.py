"""What a policy costs: the rows that people must handle, and the groups that fare worse."""

from collections.abc import Iterator
from typing import NamedTuple

from demur import words
from demur.core.estimate import Estimate
from demur.policy import layout
from demur.policy.policy import FittedPolicy, fit_report
from demur.report.blocks import Chart, Entry, Intervals
from demur.report.pictures import label
from demur.report.tables import foremost, is_too_few
from demur.report.wording import shortened

# The figure that is each kind of rule's price, by the first that it has.
_PRICES = ("answer_rate", "handed_over", "mean_set_size", "selection_rate", "accuracy")
# Whether more of each figure is better for a group.
_IS_GOOD = {"accuracy": True, "tpr": True, "coverage": True, "fpr": False, "expected_cost": False}
_IS_GOOD |= {"selective_risk": False, "log_loss": False}
_MOST_WORSE, _MOST_GROUPS = 3, 8


class Worse(NamedTuple):
    """A figure of one group, whose interval with the policy lies wholly past its value without."""

    column: str
    group: str
    figure: str
    before: Estimate
    after: Estimate


def price_figure(policy: FittedPolicy) -> str:
    after = fit_report(policy).overall.estimates("after")
    return next(n for n in _PRICES if n in after and (n != "handed_over" or after[n].value))


def handed_over(policy: FittedPolicy) -> float | None:
    """The share of rows that go to a person, with any that are set aside for their reason."""
    report = fit_report(policy)
    after, gated = report.overall.estimates("after"), report.gated_share
    share = after["handed_over"].value if "handed_over" in after else None
    if "answer_rate" in after:
        share = 1 - (after["answer_rate"].value or 0)
    return gated + (1 - gated) * (share or 0) if gated else share


def price(policy: FittedPolicy) -> Entry:
    report, name = fit_report(policy), price_figure(policy)
    after, share = report.overall.estimates("after"), handed_over(policy)
    parts = [f"{words.percent(share)} of the rows go to a person"] if share else []
    if name == "mean_set_size":
        parts.append(f"a set has {label(after[name])} of the {len(policy.classes):,} classes")
    elif name == "selection_rate":
        parts.append(
            f"{label(after[name])} of the {'others' if report.gated_share else 'rows'} are selected"
        )
    sentences = []
    if name == "selection_rate" and "ppv" in after and after["ppv"].value is not None:
        sentences.append(f"Of those selected, {label(after['ppv'])} are true cases.")
    if not share and "changed" in after:
        sentences.append(f"The policy changes {label(after['changed'])} of the model's decisions.")
    for column, groups in list(report.groups.items())[:2]:
        figures = {n: own.estimates("after").get(name) for n, own in groups.items()}
        known = {
            n: f for n, f in figures.items() if f and f.value is not None and not is_too_few(f)
        }
        if len(known) > 1:
            low, *_, high = sorted(known, key=lambda group: known[group].value or 0)
            ends = (f"{label(known[group])} for {words.quoted(group)}" for group in (low, high))
            subject = f"By {shortened(column)}, {layout.titles(policy)[name].lower()}"
            subject += f", among those not {' or '.join(policy.abstain_on)}," * bool(
                policy.abstain_on
            )
            sentences.append(f"{subject} runs from {' to '.join(ends)}.")
    return Entry(
        f"The price: {', and '.join(parts) or 'no row goes to a person'}", " ".join(sentences)
    )


def worse_groups(policy: FittedPolicy) -> list[Worse]:
    """Each group that surely fares worse, by the figure that costs it most. The largest first."""
    found = []
    for column, groups in fit_report(policy).groups.items():
        for group, own in groups.items():
            losses = []
            for name, before in own.estimates("before").items() if own.before else ():
                after = own.estimates("after").get(name)
                if name not in _IS_GOOD or not after or None in (before.value, after.value):
                    continue
                best = after.high if _IS_GOOD[name] else after.low
                change = ((after.value if best is None else best) or 0) - (before.value or 0)
                if (loss := -change if _IS_GOOD[name] else change) > 1e-9:
                    size = loss * float(after.denominator or own.count)
                    losses.append((size, Worse(column, group, name, before, after)))
            found += sorted(losses, key=lambda each: -each[0])[:1]
    return [worse for _, worse in sorted(found, key=lambda each: -each[0])]


def worse_entries(policy: FittedPolicy) -> Iterator[Entry]:
    report, found, titles = fit_report(policy), worse_groups(policy), layout.titles(policy)
    if not found and report.groups and report.overall.before and not policy.abstain_on:
        yield Entry("No group is shown to fare worse than without the policy", "")
    changes = [
        f"{words.quoted(each.group)} ({shortened(each.column)}): {titles[each.figure].lower()} "
        f"goes from {label(each.before)} to {label(each.after)}"
        for each in found[:_MOST_WORSE]
    ]
    if found:
        overall = (label(report.overall.estimates(s)[found[0].figure]) for s in ("before", "after"))
        rest = [f"Over all the rows it goes from {' to '.join(overall)}."]
        rest += [f"Also for {change}." for change in changes[1:]]
        rest += [f"And for {len(found) - len(changes):,} more."] * (len(found) > len(changes))
        first = found[0]
        hit = sum((each.column, each.figure) == (first.column, first.figure) for each in found)
        is_every = hit == len(report.groups[first.column]) > 1
        yield Entry(f"Worse for {'every group, such as ' * is_every}{changes[0]}", " ".join(rest))


def picture(policy: FittedPolicy) -> Chart | None:
    """The figure that got worse, or else the price: by group, before and with the policy."""
    report, worse = fit_report(policy), worse_groups(policy)
    column = worse[0].column if worse else next(iter(report.groups), None)
    name = worse[0].figure if worse else price_figure(policy)
    titles, marked = layout.titles(policy), {w.group for w in worse if w.figure == name}
    if column is None:
        # With no groups, the rule's own rates stand in their place.
        names = [n for table in policy.rule.tables for n in table][:4]
        rows = {titles[n]: (report.overall, n) for n in names if n in report.overall.after}
        rows = {
            t: (own, n) for t, (own, n) in rows.items() if own.estimates("after")[n].denominator
        }
        title = "With the policy"
    else:
        own = report.groups[column]
        shown = foremost(own, lambda g: (g not in marked, -own[g].count), _MOST_GROUPS)
        rows = {group: (part, name) for group, part in shown.items()}
        title = f"{titles[name]}, by {shortened(column)}"
    figures = {
        row: [part.estimates(stage)[n] for stage in part.stages if n in part.estimates(stage)]
        for row, (part, n) in rows.items()
        if n in part.after
    }
    if not figures:
        return None
    is_staged = all(len(own) == 2 for own in figures.values())
    figures = {row: own if is_staged else own[-1:] for row, own in figures.items()}
    plot = Intervals(
        list(figures.items()),
        "Share" if column is None else titles[name],
        stages=("Before", "After") if is_staged else (),
        style="%" if any(own[-1].denominator for own in figures.values()) else ",~f",
        labels=[" to ".join(map(label, own)) for own in figures.values()],
        marked=[place for place, row in enumerate(figures) if row in marked],
    )
    sentence = "Each line is an interval." + " A square is without the policy." * is_staged
    return Chart("lead", title, plot, sentence)
