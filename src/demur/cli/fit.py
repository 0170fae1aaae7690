"""`demur fit`: fits a policy, prints its report and saves it."""

from dataclasses import replace
from typing import Annotated, Any

import typer

from demur.cli.dropped import note, unused_by_fit
from demur.cli.options import Files, given, out_flag, takes
from demur.cli.output import present, protect_inputs, shows_progress, tell


@takes(reject_cost="What handing over costs, beside --cost-fp, or else where an error costs 1.")
def fit(
    context: typer.Context,
    files: Files,
    out: Annotated[str | None, out_flag("Where to save the policy.")] = None,
    **options: Any,
) -> None:
    """Fit a calibrator and a decision rule.

    Give at most one goal: --cost-fp with --cost-fn, --min-recall, --min-precision, --reject-cost,
    --max-error, --budget, --coverage or --fair. Costs can take a --reject-cost, and --min-recall
    a --min-precision or a --budget, to hand some rows to a person.

    \b
    demur fit holdout.csv --label y --score p --max-error 0.02 --out policy.json
    demur fit flags.csv --label y --score p --min-recall 0.95 --per language --out policy.json
    demur fit val.parquet --logits 'logit_*' --coverage 0.9 --out policy.json
    """
    import demur
    from demur.report.showing import write_page

    json, html = options.pop("json"), options.pop("html")
    protect_inputs([*files, *filter(None, [options["labels"]])], out, json, html, options["table"])
    policy = demur.fit(files, progress=shows_progress(), **given(options))
    notes = note(context, unused_by_fit(options, policy))
    policy = replace(policy, notes=(*notes, *policy.notes), _path=out)
    if out is not None:
        policy.save(out)
    write_page(policy, html)
    present(policy, json, full=options["full"])
    if out is None:
        tell("note", "The policy was not saved. Give --out policy.json to keep it.")
