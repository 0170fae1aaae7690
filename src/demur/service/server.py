"""Running the service: the checks on its address and token, its socket, and uvicorn."""

import re
import socket
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from demur.core.errors import DemurError, missing_extra
from demur.monitor.monitor import Monitor, open_to_read
from demur.words import quoted

try:
    import uvicorn
    from starlette.types import ASGIApp

    from demur.service.api import create_app
    from demur.service.guard import PROXY_WARNING, is_loopback
    from demur.service.idle import ClosingWhenIdle
except ImportError as error:
    raise missing_extra("serve", "demur serve") from error

if TYPE_CHECKING:
    from demur.service.head import ServedHead

# Left to itself, uvicorn would wait for ever for a stalled client before it stopped.
_GRACE_SECONDS = 5


def serve(
    state: str,
    settings: dict[str, Any],
    host: str,
    port: int,
    token: str | None,
    announce: Callable[[Monitor, str], None],
    head: "ServedHead | None" = None,
) -> None:
    """Serves until interrupted. The monitor is opened last, so a refusal makes no state file."""
    if token is not None and not re.fullmatch("[!-~]+", token):
        raise DemurError("The token must be printable ASCII with no spaces, and cannot be empty.")
    if token is None and not is_loopback(host):
        raise DemurError(
            f"--host {quoted(host)} would let other machines in, so it needs a token. Set "
            "DEMUR_TOKEN, or give --token."
        )
    with (
        _listening(host, port) as listener,
        Monitor.open(state, **settings) as monitor,
        open_to_read(state) as reader,
    ):
        app = create_app(monitor, token, reader, head)
        name = f"[{host}]" if ":" in host else host
        announce(monitor, f"http://{name}:{listener.getsockname()[1]}/")
        if token is None:
            warnings.warn(PROXY_WARNING, stacklevel=1)
        http_server(app).run(sockets=[listener])


def http_server(app: ASGIApp) -> uvicorn.Server:
    """uvicorn, set up to run the service."""
    config = uvicorn.Config(
        app,
        log_level="warning",
        http=ClosingWhenIdle,
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    return uvicorn.Server(config)


def _listening(host: str, port: int) -> socket.socket:
    """A socket that listens at the address, or an error that says why none can."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, UnicodeError) as error:
        raise DemurError(
            f"Cannot listen on {quoted(host)}, port {port} ({error}). Choose another "
            "--port or --host."
        ) from None
    # Connections inherit this. Without it, each reply waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
