"""The HTTP API of a monitor: its routes and its pages."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import TYPE_CHECKING, Annotated, Any, Literal

from fastapi import Body, FastAPI, Query
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, Response

from demur.core.errors import DemurError
from demur.monitor.answers import Answer, Queued, Status
from demur.monitor.monitor import Monitor
from demur.service import pages
from demur.service.bodies import Item, Label, Lease, OneOrBatch
from demur.service.dashboard import dashboard
from demur.service.guard import OPEN_PATH, Guard
from demur.service.lane import Lane
from demur.service.large_bodies import LargeBodies, LargeBodyRoute
from demur.service.metrics import scrape
from demur.service.refusals import refusal
from demur.service.shared import SharedDecisions

if TYPE_CHECKING:
    from demur.service.head import ServedHead


@dataclass(frozen=True)
class Review:
    """`began` is the time of the first round that is kept, which tells one monitor from another."""

    classes: tuple[Any, ...]
    queued: int
    alarm: bool
    began: float | None


def create_app(
    monitor: Monitor,
    token: str | None,
    reader: Monitor | None = None,
    head: "ServedHead | None" = None,
) -> FastAPI:
    """The service for an open monitor. With a `token`, all but the health check need it.

    `reader` is the same monitor on another connection, so that a slow status delays no decision.
    """
    watched, reading = reader or monitor, Lane()
    # FastAPI's own documentation pages would load scripts from another site.
    app = FastAPI(title="demur", version=version("demur"), docs_url=None, redoc_url=None)
    app.router.route_class = LargeBodyRoute
    width = len(monitor._books.setup.order)
    if head is not None:
        head.check_fits(monitor)
        width = max(width, head.head.settings.shape.features)
    decided = SharedDecisions(partial(_decided if head is None else head.decide, monitor))
    app.state.bodies = LargeBodies(width)
    app.add_middleware(Guard, token=token)
    app.add_exception_handler(DemurError, refusal)
    app.add_exception_handler(RequestValidationError, refusal)

    @app.post("/v1/decisions")
    async def decide(body: Annotated[OneOrBatch[Item], Body()]) -> Answer | list[Answer]:
        """A decision and a set, or a query, for one item or each of a list: all, or none."""
        items = body if isinstance(body, list) else [body]
        answers = await decided(items)
        return answers if isinstance(body, list) else answers[0]

    @app.post("/v1/labels")
    def label(body: Annotated[OneOrBatch[Label], Body()]) -> dict[str, int]:
        """Records the true class of one item, or of each of a list."""
        labels = body if isinstance(body, list) else [body]
        monitor.label_many([each.id for each in labels], [each.label for each in labels])
        return {"labelled": len(labels)}

    @app.post("/v1/corrections")
    def correct(body: Annotated[OneOrBatch[Label], Body()]) -> dict[str, int]:
        """Replaces the recorded label of one item, or of each of a list."""
        labels = body if isinstance(body, list) else [body]
        monitor.correct_many([each.id for each in labels], [each.label for each in labels])
        return {"corrected": len(labels)}

    @app.post("/v1/leases")
    def lease(body: Lease) -> list[Queued]:
        """The oldest items past `after` that no other reviewer holds, now held for this one."""
        return monitor.lease(body.reviewer, body.limit, after=body.after, seconds=body.seconds)

    @app.get("/v1/queue")
    def queue(
        limit: Annotated[int, Query(ge=1, le=1000)] = 100, after: Annotated[int, Query(ge=0)] = 0
    ) -> list[Queued]:
        """The items that wait for a label, oldest first, from the round past `after`."""
        return monitor.queue(limit, after=after)

    @app.get("/v1/review")
    def review() -> Review:
        """What a reviewer's page needs to know. It costs far less than the status."""
        with monitor._reading() as books:
            first = books.store.rounds(0, books.head.rounds, 1)
            began, alarm = first[0].time if first else None, books.state.alarms.is_sounding
            return Review(books.setup.classes, books.store.queue_length(), alarm, began)

    @app.get("/v1/status")
    async def status(
        since: str | None = None, until: str | None = None, by: str | None = None
    ) -> Status:
        """The promises, estimates, coverage bounds, set size, queue and alarm.

        `since` and `until` are each a round's number, a date or an ISO time, in which + is written
        %2B. `by` is a column of groups, or day, week or month.
        """
        return await reading.run(watched.status, since, until, by)

    @app.delete("/v1/alarm")
    def clear_alarm() -> Status:
        """Marks the alarms so far as dealt with."""
        monitor.clear_alarm()
        return monitor.status()

    @app.get("/metrics", response_class=PlainTextResponse)
    async def metrics() -> Response:
        """The status, for Prometheus."""
        text = await reading.run(scrape, watched)
        return PlainTextResponse(text, media_type="text/plain; version=0.0.4")

    @app.head(OPEN_PATH, include_in_schema=False)
    @app.get(OPEN_PATH)
    async def health() -> dict[str, str]:
        """Says that the service is up, and nothing else. HEAD works too."""
        return {"status": "ok"}

    @app.get("/", include_in_schema=False)
    async def review_page() -> Response:
        return pages.response("review", pages.rendered("review"))

    @app.get("/dashboard", include_in_schema=False)
    async def dashboard_page(
        by: Literal["day", "week", "month"] | None = None,
        column: str | None = None,
        group: str = "",
        promise: int | None = None,
    ) -> Response:
        groups = () if column is None else ((column, group),)
        page = await reading.run(dashboard, watched, by, groups, promise)
        return pages.response("dashboard", page)

    return app


def _decided(monitor: Monitor, items: Sequence[Item]) -> list[Answer]:
    probs = [item.probs for item in items if item.probs is not None]
    logits = [item.logits for item in items if item.logits is not None]
    if any((item.text, item.image, item.feature) != (None,) * 3 for item in items):
        raise DemurError(
            "This service has no --head to read a text, image or feature. Send probs, and "
            "anything for a reviewer as item."
        )
    if {len(probs), len(logits)} != {0, len(items)}:
        raise DemurError("Give every item its probs, or every item its logits.")
    return monitor.decide_many(
        None if logits else probs,
        logits=logits or None,
        ids=[item.id for item in items],
        items=[item.item for item in items],
        by=[item.by for item in items],
    )
