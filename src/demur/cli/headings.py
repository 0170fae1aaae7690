"""The headings under which --help lists a command's flags, the usual ones first."""

from typing import Any

from demur.cli.dropped import NotingCommand

_OWN = "Settings"
_HEADINGS = {
    "Usual": "label positive score probs by text image head policy out html",
    "Goals": "max-error min-recall min-precision budget coverage sets fair per cost-fp cost-fn "
    "reject-cost abstain-on require",
    _OWN: "",
    "Other outputs of a model": "logit logits logprobs classes rating reversed prediction "
    "confidence selected baseline reason",
    "Rows and groups": "where segment bands time period date-format reference unknown keep-case",
    "How the rows were collected": "weight count cluster chance proxy labels id population",
    "The report": "title note full json table raw-text",
    "Reading files": "strict separator decimal encoding sheet no-header engine master help",
}
_HEADING_OF = {f"--{flag}": name for name, flags in _HEADINGS.items() for flag in flags.split()}
_FEW = 10


class Command(NotingCommand):
    """A command whose help has headings, if it has many flags."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        params = self.get_params(ctx)
        if len(params) <= _FEW:
            return super().format_options(ctx, formatter)
        records: dict[str, list[Any]] = {name: [] for name in ("Arguments", *_HEADINGS)}
        for param in params:
            is_flag = param.opts[0].startswith("-")
            heading = _HEADING_OF.get(max(param.opts, key=len), _OWN) if is_flag else "Arguments"
            records[heading] += filter(None, [param.get_help_record(ctx)])
        for heading in (name for name in records if records[name]):
            with formatter.section(heading):
                formatter.write_dl(records[heading])
        return None
