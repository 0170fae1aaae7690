"""No client holds up the others: not by a huge body, a slow status or a silent connection."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest

import demur
from demur.core import limits
from demur.monitor.monitor import open_to_read
from demur.service import idle, large_bodies
from demur.service.api import create_app
from demur.service.server import http_server

JSON = {"Content-Type": "application/json"}
POST = b"POST /v1/decisions HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
MANY = range(200_000)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    """The real server, in a thread, so that a test can reach inside it."""
    path = tmp_path_factory.mktemp("service") / "live.db"
    with ExitStack() as stack:
        monitor = stack.enter_context(demur.Monitor.open(path, classes=["a", "b"]))
        reader = stack.enter_context(open_to_read(path))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        address, server = listener.getsockname(), http_server(create_app(monitor, None, reader))
        stack.enter_context(ThreadPoolExecutor(1)).submit(server.run, [listener])
        stack.callback(setattr, server, "should_exit", True)
        client = httpx.Client(
            base_url=f"http://127.0.0.1:{address[1]}", trust_env=False, timeout=60
        )
        yield SimpleNamespace(client=stack.enter_context(client), address=address, reader=reader)


@pytest.mark.parametrize(
    "body",
    [{"probs": ["" for _ in MANY]}, [{} for _ in MANY], {'\\"': "\\", "by": dict.fromkeys(MANY)}],
    ids=["values", "objects", "keys"],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_an_overfull_body_is_refused_unparsed(service, monkeypatch, body, encoding):
    monkeypatch.setattr(large_bodies, "_adapter", None)
    content = json.dumps(body).encode(encoding)
    reply = service.client.post("/v1/decisions", content=content, headers=JSON)
    assert (reply.status_code, "too many values" in reply.text) == (422, True)


def test_the_fullest_batch_is_not_overfull_and_nor_is_punctuation_in_text():
    groups = dict.fromkeys(range(limits.ITEM_GROUPS))
    item = {"id": 1, "by": groups, "logits": None, "item": None, "probs": {"a": 0, "b": 1}}
    assert not large_bodies._is_overfull(json.dumps([item] * limits.BATCH_ITEMS), 2)
    assert not large_bodies._is_overfull(json.dumps({"id": "\\", "item": '"' + "[{,}" * 10**5}), 2)


@pytest.mark.parametrize(
    "item",
    [
        {"probs": 0.5, "id": 1},
        {"probs": ["", ""]},
        {"by": {"a": [], "b": []}},
        dict.fromkeys(range(30)),
    ],
    ids=str,
)
def test_a_large_body_is_treated_as_a_small_one_and_only_its_first_fault_is_named(service, item):
    small = json.dumps([item, item])
    replies = [
        service.client.post("/v1/decisions", content=body, headers=JSON)
        for body in (small, small + " " * large_bodies.LARGE_BYTES)
    ]
    assert len({(reply.status_code, repr(reply.json())) for reply in replies}) == 1
    assert replies[0].status_code == (200 if "id" in item else 422)
    assert not any(place in replies[0].text for place in ("body.1", "].1", "by.b"))


@pytest.mark.parametrize("slow", ["body", "status"])
def test_slow_work_stalls_neither_the_health_check_nor_a_decision(service, monkeypatch, slow):
    began, may_end, client = threading.Event(), threading.Event(), service.client
    owner, name = (large_bodies, "_checked") if slow == "body" else (service.reader._store, "head")

    def held_up(*arguments, work=getattr(owner, name)):  # noqa: B008
        began.set()
        may_end.wait(120)
        return work(*arguments)

    def request():
        if slow == "status":
            return client.get("/v1/status")
        return client.post("/v1/decisions", json={"probs": 0.5, "item": "x" * 90_000})

    monkeypatch.setattr(owner, name, held_up)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(request)
        assert began.wait(60)
        try:
            assert client.head("/healthz").is_success
            assert client.post("/v1/decisions", json={"probs": 0.5}).is_success
        finally:
            may_end.set()
        assert waiting.result().is_success


@pytest.mark.parametrize("sent", [b"", POST, POST + b'Content-Length: 99\r\n\r\n{"probs"'])
def test_a_silent_connection_is_closed(service, monkeypatch, sent):
    monkeypatch.setattr(idle, "IDLE_SECONDS", 0.1)
    with socket.create_connection(service.address, timeout=60) as silent:
        silent.sendall(sent)
        assert silent.recv(1) == b""


def test_a_connection_that_waits_for_its_answer_is_kept(service, monkeypatch):
    looks, look = threading.Semaphore(0), idle.ClosingWhenIdle._look
    monkeypatch.setattr(idle, "IDLE_SECONDS", 0.3)
    monkeypatch.setattr(idle.ClosingWhenIdle, "_look", lambda *own: (look(*own), looks.release()))
    with socket.create_connection(service.address, timeout=60) as waiting:
        with service.reader._store.transaction(writes=False):
            waiting.sendall(b"GET /v1/status HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert all(looks.acquire(timeout=60) for _ in range(3))
        assert waiting.recv(12) == b"HTTP/1.1 200"
