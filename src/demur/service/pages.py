"""The service's pages. Each is one document, in which only its own script and style can run."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from fastapi.responses import HTMLResponse

from demur.report.templating import templates


def rendered(name: str, **values: object) -> str:
    """A page's template, filled in."""
    own = {"script": _inline(name, "js"), "style": _inline(name, "css")}
    return templates("demur.service").get_template(f"{name}.html").render(**own, **values)


def response(name: str, page: str) -> HTMLResponse:
    """The page, under headers that let it load nothing and let no site frame it."""
    policy = (
        f"default-src 'none'; script-src {_digest(name, 'js')}; style-src {_digest(name, 'css')}; "
        "connect-src 'self'; img-src data:; frame-ancestors 'none'; base-uri 'none'; "
        "form-action 'none'"
    )
    headers = {
        "Content-Security-Policy": policy,
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "no-store",
    }
    return HTMLResponse(page, headers=headers)


@cache
def _inline(name: str, suffix: str) -> str:
    """The script or the style that the pages share, and then this page's."""
    folder = files("demur.service") / "templates"
    return "".join((folder / f"{own}.{suffix}").read_text("utf-8") for own in ("page", name))


def _digest(name: str, suffix: str) -> str:
    digest = hashlib.sha256(_inline(name, suffix).encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"
