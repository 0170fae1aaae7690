"""`demur serve`: opens a monitor's state and serves it over HTTP."""

from typing import Annotated, Any

import typer

from demur.cli.options import given, takes
from demur.cli.output import tell


@takes(
    classes="Each class, in the order of an item's probabilities.",
    coverage="The share of sets that should hold the true class. [default: 0.9]",
    query_rate="The share of items sent for a label. [default: 0.05 for the tracker]",
    seed="For tests: whoever knows it can foresee the queries. [default: a secret]",
)
def serve(
    state: Annotated[
        str,
        typer.Argument(
            metavar="STATE", help="A SQLite file or a postgresql:// address, made if new."
        ),
    ],
    host: Annotated[
        str, typer.Option(help="Any but a loopback address needs a token.")
    ] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    token: Annotated[
        str | None,
        typer.Option(
            envvar="DEMUR_TOKEN", help="What every request must carry. Set one behind any proxy."
        ),
    ] = None,
    **options: Any,
) -> None:
    """Run a monitor as an HTTP service with a review page and a dashboard.

    \b
    demur serve live.db --policy policy.json --coverage 0.9 --query-rate 0.05
    demur serve live.db --head router.safetensors --policy router.json
    demur serve live.db --classes safe --classes unsafe
    demur serve postgresql://host/db --policy policy.json
    """
    import demur
    from demur.service import server
    from demur.tables.labels import typed_classes

    def announce(monitor: demur.Monitor, address: str) -> None:
        store = monitor._store
        opening = "Started a new" if store.is_new else "Resumed the"
        pages = f"its review page at {address} and its dashboard at {address}dashboard"
        tell("note", f"{opening} monitor in {store.title}, with {pages}")

    path, encoder, head = options.pop("head"), options.pop("encoder"), None
    if path is not None:
        from demur.api.load import load_head

        trained = load_head(path)
        from demur.service.head import ServedHead

        head = ServedHead(trained, encoder)
        options["classes"] = options["classes"] or typed_classes(trained.settings.classes)
    elif encoder is not None:
        raise demur.DemurError("--encoder is a copy of a head's encoder. Give --head too.")
    server.serve(state, given(options), host, port, token, announce, head)
