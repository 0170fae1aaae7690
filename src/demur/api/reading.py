"""How an audit's files were read, kept so that the commands in its advice can read them again."""

from collections.abc import Mapping
from typing import Any

from demur.api.source import Source, paths_in
from demur.metrics.results import Reading
from demur.tables.files import existing_files
from demur.tables.request import Request


def reading_of(source: Source, request: Request, flags: Mapping[str, Any]) -> Reading | None:
    """None unless all the rows are in local files, which are still there for another command.

    `flags` has further keywords of the audit, which a fit takes too.
    """
    columns, labels = request.columns, paths_in(source.labels)
    paths = [*source.paths, *labels]
    is_local = source.files and not (source.tally_files or source.addresses)
    if not is_local or (source.labels is not None and len(labels) != 1):
        return None
    if "-" in paths or not all(map(existing_files, paths)):
        return None
    options = request.options
    given = {
        **flags,
        "labels": labels,
        "id": columns.key,
        "classes": columns.classes,
        "separator": options.separator,
        "decimal": options.decimal,
        "encoding": options.encoding,
        "no_header": options.no_header,
    }
    words = [f"./{path}" if path.startswith("-") else path for path in source.paths]
    for name, value in given.items():
        flag = f"--{name.replace('_', '-')}"
        if value is True:
            words.append(flag)
        elif value:
            values = [value] if isinstance(value, str) else value
            words += [word for each in values for word in (flag, str(each))]
    return Reading(words, [each.column for each in columns.bands], columns.features)
