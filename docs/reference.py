"""A Sphinx extension that ends each reference page with what the code says today."""

import dataclasses
import inspect
from collections import ChainMap
from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import typer
from sphinx.application import Sphinx
from sphinx.util.typing import stringify_annotation

import demur
from demur.api.explain import Head
from demur.cli.main import app as command_line
from demur.core.arithmetic import Array
from demur.evidential.explain import Explanations
from demur.metrics.results import Fairness, Slice
from demur.monitor.answers import Answer, Queued, Status
from demur.report.showing import Shown
from demur.service.api import create_app

MODULES = ("demur", "demur.sklearn", "demur.evidential")
RETURNED = (Slice, Fairness, Answer, Queued, Status, Head, Explanations)
# Their fields are private, except those that their docstrings name.
OPAQUE = (demur.Policy, demur.Tally, Head)


def commands() -> Iterator[str]:
    for name, command in typer.main.get_command(command_line).commands.items():  # type: ignore[attr-defined]
        text, _, examples = inspect.cleandoc(command.help).partition("\b")
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        usage = " ".join(["demur", name, *(p.metavar for p in arguments), "[OPTIONS]"])
        yield from (f"## demur {name}", text, f"```text\n{usage}\n{examples}\n```")
        yield _table(("Argument or flag", "Meaning"), map(_parameter, command.params))


def _parameter(parameter: Any) -> tuple[str, str]:
    meaning = parameter.help or ""
    if parameter.param_type_name == "argument":
        return f"`{parameter.metavar}`", meaning
    if parameter.required:
        meaning += " Required."
    elif parameter.default not in (None, False):
        meaning += f" [default: {parameter.default}]"
    if parameter.envvar:
        meaning += f" Or set `{parameter.envvar}`."
    value = "" if parameter.is_flag else f" {parameter.metavar or parameter.name.upper()}"
    return f"`{parameter.opts[0]}{value}`", meaning.replace("*", r"\*")


def api() -> Iterator[str]:
    for name in MODULES:
        module = import_module(name)
        names = [*module.__all__, *(["train"] if module is demur else [])]
        yield f"## {name}"
        for each in sorted(names, key=lambda each: inspect.isclass(getattr(module, each))):
            yield _entry(name, each)
    yield "## What calls return"
    yield "Do not import these by name: their attributes are public, and their modules are not."
    yield from (_entry(kind.__module__, kind.__name__) for kind in RETURNED)


def _entry(module: str, name: str) -> str:
    thing = getattr(import_module(module), name)
    lines = [f".. currentmodule:: {module}", ""]
    if not inspect.isclass(thing):
        lines += [f".. autofunction:: {name}"]
    else:
        is_made_by_users = module in MODULES[1:]
        lines += [f".. autoclass:: {name}{'' if is_made_by_users else '()'}"]
        if thing is not Explanations and (members := _members(thing)):
            lines += [f"   :members: {', '.join(members)}", "   :undoc-members:"]
            lines += ["   :member-order: bysource"]
        if dataclasses.is_dataclass(thing) and thing not in OPAQUE:
            fields = ", ".join(f"`{field.name}`" for field in dataclasses.fields(thing))
            lines += ["", f"   Attributes: {fields}."]
    return "```{eval-rst}\n" + "\n".join(lines) + "\n```"


def _members(kind: type) -> list[str]:
    """A class's own methods and properties, and those that show it. Its other bases are private."""
    bases = (base for base in Shown.__mro__ if issubclass(kind, base))
    own = ChainMap(*(dict(vars(base)) for base in (kind, *bases)))
    return [
        name
        for name, member in own.items()
        # scikit-learn adds a set_*_request method for each method with further arguments.
        if not name.startswith(("_", "set_")) and hasattr(member, "__get__")
    ]


def _finish_docstring(
    app: Sphinx, what: str, name: str, thing: Any, options: Any, lines: list[str]
) -> None:
    if what in ("function", "method"):
        returned = inspect.signature(thing).return_annotation
        if returned not in (None, Any, inspect.Signature.empty):
            shown = "ndarray" if returned == Array else stringify_annotation(returned, "smart")
            lines += ["", f":rtype: {shown}"]
    elif what in ("property", "attribute"):
        # Napoleon has taken what comes before the first colon for a type.
        lines[:] = (inspect.getdoc(thing) or "").splitlines()


def http() -> Iterator[str]:
    with (
        TemporaryDirectory() as folder,
        demur.Monitor.open(Path(folder, "empty.db"), classes=["a", "b"]) as monitor,
    ):
        schema = create_app(monitor, token=None).openapi()
    yield "## Routes"
    for path, methods in schema["paths"].items():
        for method, route in methods.items():
            yield from (f"### {method.upper()} {path}", route["description"])
            if "requestBody" in route:
                yield f"Takes {_content(route['requestBody'])}."
            if parameters := route.get("parameters"):
                rows = (_field(p["name"], p["schema"]) for p in parameters)
                yield _table(("Query parameter", "Type"), rows)
            yield f"Gives {_content(route['responses']['200'])}."
    yield "## Bodies"
    for name, body in schema["components"]["schemas"].items():
        # FastAPI lists its own errors' shape, which the service replaces.
        if "ValidationError" not in name:
            yield from (f"### {name}", body.get("description", ""))
            yield _table(("Key", "Type"), (_field(*item) for item in body["properties"].items()))


def _content(message: dict[str, Any]) -> str:
    ((media, content),) = message["content"].items()
    return _shape(content["schema"]) if media == "application/json" else f"`{media}`"


def _field(name: str, schema: dict[str, Any]) -> tuple[str, str]:
    limits = (
        f"{key} {schema[key]:g}"
        for key in ("minimum", "maximum", "default")
        if type(schema.get(key)) in (int, float)
    )
    return f"`{name}`", ", ".join([_shape(schema), *limits])


def _shape(schema: dict[str, Any]) -> str:
    if reference := schema.get("$ref"):
        name = reference.rpartition("/")[2]
        return f"[{name}](#{name.lower()})"
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return " or ".join(map(_shape, choices))
    if "enum" in schema:
        return " or ".join(f'`"{value}"`' for value in schema["enum"])
    if parts := schema.get("items") or schema.get("additionalProperties"):
        inner = _shape(parts)
        return f"{schema['type']} of {f'({inner})' if ' or ' in inner else inner}"
    return str(schema.get("type", "any"))


def _table(header: tuple[str, str], rows: Iterable[tuple[str, str]]) -> str:
    lines = (header, ("---", "---"), *rows)
    return "\n".join("|".join(["", *(c.replace("|", r"\|") for c in line), ""]) for line in lines)


PAGES = {"commands": commands, "api": api, "http": http}


def _complete(app: Sphinx, page: str, source: list[str]) -> None:
    if page in PAGES:
        source[0] = "\n\n".join([source[0], *PAGES[page]()])


def setup(app: Sphinx) -> None:
    app.connect("source-read", _complete)
    app.connect("autodoc-process-docstring", _finish_docstring, priority=900)
