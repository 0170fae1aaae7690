from typing import Any

from demur.cli.options import COLUMNS, MARKS, READING, Files, given, takes
from demur.cli.output import present, protect_inputs, shows_progress


@takes(*COLUMNS, *MARKS, "tolerance", "confidence_level", "keep_case", *READING, "json")
def audit(files: Files, **options: Any) -> None:
    """Can these predictions be trusted, and for whom?

    \b
    demur audit loans.csv --label defaulted --score p --by sex --by race
    demur audit val.parquet --label label --logits 'logit_*'
    """
    import demur
    from demur.report.audit import audit_page

    json = options.pop("json")
    protect_inputs(files, json)
    result = demur.audit(files, progress=shows_progress(), **given(options))
    present(result, lambda: audit_page(result), json)
