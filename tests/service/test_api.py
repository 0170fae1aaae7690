import re

import pytest
from starlette.testclient import TestClient

import demur
from demur.service.api import create_app

SEED = "987654321"
FLAGS = ("--classes", "safe", "--classes", "unsafe", "--query-rate", "0.5", "--seed", SEED)
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def client(serve):
    return serve(*FLAGS)


def test_decide_label_and_watch(serve):
    client = serve(*FLAGS)
    items = [{"id": f"r{n}", "probs": [0.3, 0.7], "item": f"text {n}"} for n in range(30)]
    answers = client.post("/v1/decisions", json=items).json()
    assert client.post("/v1/decisions", json=items[0]).json() == answers[0]
    queue = client.get("/v1/queue").json()
    assert [each["id"] for each in queue] == [answer["id"] for answer in answers if answer["query"]]
    assert set(queue[0]) == {"id", "round", "reason", "item"}
    assert client.post(
        "/v1/labels", json=[{"id": e["id"], "label": "unsafe"} for e in queue[1:]]
    ).is_success
    status = client.get("/v1/status").json()
    assert (status["rounds"], status["queries"], status["pending"]) == (30, len(queue), 1)
    metrics = client.get("/metrics").text
    assert "\ndemur_rounds_total 30\n" in metrics
    assert "\ndemur_alarm 0\n" in metrics
    assert (
        client.post("/v1/labels", json={"id": queue[1]["id"], "label": "safe"}).status_code == 409
    )
    assert client.post("/v1/decisions", json={"id": "r0", "probs": 0.1}).status_code == 409
    assert "/v1/decisions" in client.get("/openapi.json").json()["paths"]
    assert not any(
        SEED in client.get(path).text for path in ("/", "/v1/status", "/metrics", "/openapi.json")
    )


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("decisions", b"{", "not JSON"),
        ("decisions", b"", "required"),
        ("decisions", b"\xff", "pars"),
        ("decisions", b"[" * 50_000, "pars|JSON"),
        ("decisions", b"{}", "probs"),
        ("decisions", b'{"probs": [NaN, 1]}', "finite"),
        ("decisions", b'{"probs": [1e999, 1]}', "finite"),
        ("decisions", b'{"probs": [0.2, 0.2]}', "sum to 0.4"),
        ("decisions", b'{"probs": [1]}', "2 numbers"),
        ("decisions", b'{"probs": {"safe": 1, "odd": 0}}', "odd"),
        ("decisions", b'{"probs": 0.5, "prob": 1}', "prob: Extra"),
        ("decisions", b'{"probs": 0.5, "id": "\\ud800"}', "Unicode|unicode"),
        ("decisions", b'{"probs": 0.5, "\\ud800": 1}', "Extra|unicode"),
        ("decisions", b'{"probs": 0.5, "id": ""}', "An id"),
        ("decisions", b'[{"probs": 0.5}, {"logits": 0.5}]', "every item"),
        ("decisions", b'[{"probs": 0.5}, 7]', r"body\.1"),
        ("labels", b'{"id": "never sent", "label": "safe"}', "No decision"),
        ("labels", b'{"id": "a", "label": "odd"}', "not one of the classes"),
        ("labels", b'{"id": "a"}', "label: Field required"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_malformed_request_gets_a_4xx_that_names_the_cause(client, route, body, cause):
    reply = client.post(f"/v1/{route}", content=body, headers=JSON)
    assert reply.is_client_error
    assert re.search(cause, reply.json()["detail"]), reply.text
    assert client.get("/v1/status").json()["rounds"] == 0


def test_limits(client):
    assert client.post("/v1/decisions", json=[{"probs": 0.5}] * 10_001).status_code == 422
    assert (
        client.post("/v1/decisions", content=iter([b" " * 2**20] * 17), headers=JSON).status_code
        == 413
    )
    assert client.get(f"/v1/queue?after={10**30}").status_code == 422


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://other.example"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "other.example"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_another_sites_page_cannot_post(client, headers, status):
    assert (
        client.post("/v1/decisions", content=b'{"probs": 0.5}', headers=JSON | headers).status_code
        == status
    )


def test_with_a_token_only_the_health_check_is_open(serve):
    client, bearer = serve(*FLAGS, "--token", "sesame"), {"Authorization": "Bearer sesame"}
    paths = client.get("/openapi.json", headers=bearer).json()["paths"]
    routes = [(method, path) for path, methods in paths.items() for method in methods]
    routes += [("get", path) for path in ("/", "/openapi.json", "/docs", "/healthz/")]
    for headers in ({}, {"Authorization": "Bearer wrong"}, {"Authorization": "Basic !"}):
        unguarded = [
            path
            for m, path in routes
            if client.request(m, path, headers=headers).status_code != 401
        ]
        assert unguarded == ["/healthz"]
    assert (client.head("/healthz").status_code, client.head("/metrics").status_code) == (200, 401)
    assert client.get("/", auth=("anyone", "sesame")).is_success


def test_any_other_address_is_refused_without_a_token(cli, tmp_path, monkeypatch):
    monkeypatch.delattr("demur.service.server._listening")
    ran = cli("serve", tmp_path / "live.db", *FLAGS, "--host", "0.0.0.0")
    assert (ran.status, "needs a token" in ran.err, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize("token", [None, "sesame"])
def test_a_forwarded_request_warns_once_if_there_is_no_token(tmp_path, recwarn, token):
    with demur.Monitor.open(tmp_path / "live.db", classes=["a", "b"]) as monitor:
        client = TestClient(create_app(monitor, token), base_url="http://localhost")
        for headers in ({}, {"Via": "1.1 proxy"}, {"X-Real-IP": "127.0.0.1"}):
            client.get("/v1/queue", headers=headers)
    said = [str(each.message) for each in recwarn if "forwarded" in str(each.message)]
    assert ["Via" in each and "DEMUR_TOKEN" in each for each in said] == [True] * (token is None)
