"""`demur fit`: fits a policy, prints its report and saves it."""

from typing import Annotated, Any

from demur.cli.options import Files, given, out_flag, takes
from demur.cli.output import present, protect_inputs, shows_progress, tell


@takes()
def fit(
    files: Files,
    out: Annotated[str | None, out_flag("Where to save the policy.")] = None,
    **options: Any,
) -> None:
    """Fit a calibrator and a decision rule.

    Give at most one goal: --reject-cost, --max-error, --budget, --coverage or --fair.

    \b
    demur fit holdout.csv --label y --score p --max-error 0.02 --out policy.json
    demur fit val.parquet --logits 'logit_*' --coverage 0.9 --out policy.json
    """
    import demur

    json = options.pop("json")
    protect_inputs(files, out, json, options["html"])
    policy = demur.fit(files, out=out, progress=shows_progress(), **given(options))
    present(policy, json)
    if out is None:
        tell("note", "The policy was not saved. Give --out policy.json to keep it.")
