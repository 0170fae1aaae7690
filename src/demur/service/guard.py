"""What every request passes first: the token, its origin and its size."""

import base64
import hmac
import ipaddress
import warnings
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from demur.core import limits

OPEN_PATH = "/healthz"
PROXY_WARNING = (
    "There is no token, so a proxy in front, such as nginx, would open this service to all who can "
    "reach the proxy. Behind one, set DEMUR_TOKEN."
)
_FORWARDING = (
    "forwarded",
    "via",
    "x-forwarded-for",
    "x-forwarded-host",
    "x-forwarded-proto",
    "x-real-ip",
)
_READS = ("GET", "HEAD")
_TOO_LARGE = 413, f"A request may be at most {limits.REQUEST_BYTES >> 20} MB. Send smaller batches."
_NO_TOKEN = 401, "Send the token as 'Authorization: Bearer TOKEN', or in a browser as the password."
# Basic makes a browser ask for the token, as the password of the review page.
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="demur"'}


def is_loopback(host: str) -> bool:
    """Whether a host name or an address can mean only this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


class Guard:
    """ASGI middleware that refuses a request before the routes see it, or passes it on whole."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token
        self._watches_for_proxy = token is None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or (scope["path"] == OPEN_PATH and scope["method"] in _READS):
            await self._app(scope, receive, send)
            return
        if self._watches_for_proxy and (sign := _sign_of_proxy(scope)):
            self._watches_for_proxy = False
            warnings.warn(f"A request looks forwarded: {sign}. {PROXY_WARNING}", stacklevel=1)
        refusal = self._refusal(scope["method"], Headers(scope=scope))
        body = None if refusal else await _body_within_limit(receive)
        if body is None:
            status, detail = refusal or _TOO_LARGE
            challenge = _CHALLENGE if status == 401 else None
            await JSONResponse({"detail": detail}, status, challenge)(scope, receive, send)
            return
        waiting: list[Message] = [{"type": "http.request", "body": body}]

        async def replayed() -> Message:
            return waiting.pop() if waiting else await receive()

        await self._app(scope, replayed, send)

    def _refusal(self, method: str, headers: Headers) -> tuple[int, str] | None:
        """The status and the reason for a request whose headers rule it out, or None."""
        token = self._token
        if token is not None and not hmac.compare_digest(_offered(headers), token.encode()):
            return _NO_TOKEN
        # A hostile site can point its own name at this machine, and its pages are then same-origin.
        if token is None and not is_loopback(_host_name(headers.get("host", ""))):
            return 403, "Without a token, the Host must be localhost or a loopback address."
        if method in _READS:
            return None
        if _is_cross_site(headers):
            return 403, "A request from another site's page cannot change the monitor."
        media = headers.get("content-type", "").partition(";")[0].strip().lower()
        if method == "POST" and media != "application/json":
            return 415, "Send JSON, with the header 'Content-Type: application/json'."
        length = headers.get("content-length", "0")
        return _TOO_LARGE if len(length) > 12 or int(length) > limits.REQUEST_BYTES else None


def _sign_of_proxy(scope: Scope) -> str | None:
    """What suggests that a proxy sent the request on, if anything does."""
    headers = Headers(scope=scope)
    if name := next((name for name in _FORWARDING if name in headers), None):
        return f"it has the header {name.title()}"
    # A bare proxy_pass adds no header, but few other clients still speak this version.
    return "it is HTTP/1.0" if scope["http_version"] == "1.0" else None


def _offered(headers: Headers) -> bytes:
    """The token that a request carries, as a bearer or as a Basic password. Empty if none."""
    scheme, _, value = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "basic":
        return value.strip().encode("latin-1") if scheme.lower() == "bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except ValueError:
        return b""


def _host_name(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _is_cross_site(headers: Headers) -> bool:
    """Whether a browser says that the request comes from another site's page."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")


async def _body_within_limit(receive: Receive) -> bytes | None:
    """The request's body, or None if it is too large.

    A chunked body has no declared length, so it is counted as it comes. One that the client broke
    off is dropped, though what came of it may parse.
    """
    body = bytearray()
    while len(body) <= limits.REQUEST_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            return b""
        body += message.get("body", b"")
        if not message.get("more_body"):
            break
    return bytes(body) if len(body) <= limits.REQUEST_BYTES else None
