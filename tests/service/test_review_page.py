from playwright.sync_api import expect

from demur.api.monitored import opened as opened_state

HOSTILE = "<img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"


def test_a_reviewer_labels_by_keyboard_and_sees_the_alarm(serve, browser):
    flags = [
        "--classes",
        "safe",
        "--classes",
        "<b>unsafe</b>",
        "--query-rate",
        "0.9",
        "--seed",
        "1",
    ]
    client = serve(*flags, "--token", "sesame", "--baseline-accuracy", "0.99")
    client.headers["Authorization"] = "Bearer sesame"
    client.post(
        "/v1/decisions",
        json=[{"id": n, "probs": 0.123, "item": f"{n} {HOSTILE}"} for n in range(40)],
    )
    queue = client.get("/v1/queue").json()
    page = browser.new_context(http_credentials={"username": "", "password": "sesame"}).new_page()
    requests, problems = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    page.goto(str(client.base_url))

    expect(page.locator("#item")).to_have_text(queue[0]["item"])
    expect(page.locator("#alarm")).to_be_hidden()
    assert "0.123" not in page.content()
    page.keyboard.press("Escape")
    for entry in queue[1:12]:
        expect(page.locator("#item")).to_have_text(entry["item"])
        page.keyboard.press("2")
        page.keyboard.press("Enter")
        expect(page.locator("#saved")).to_contain_text(f"Saved item {entry['id']} as")
    expect(page.locator("#alarm")).to_be_visible()
    expect(page.locator("#queued")).to_have_text(f"{len(queue) - 11} waiting")

    expect(page.locator("#item")).to_have_text(queue[12]["item"])
    other = page.context.new_page()
    other.goto(str(client.base_url))
    expect(other.locator("#item")).to_have_text(queue[0]["item"])
    other.keyboard.press("Escape")
    expect(other.locator("#item")).to_have_text(queue[13]["item"])
    other.keyboard.press("n")
    other.keyboard.press("Enter")
    expect(other.locator("#saved")).to_contain_text(f"item {queue[13]['id']} as none of these.")
    assert client.post("/v1/labels", json={"id": queue[13]["id"], "label": None}).is_success

    assert client.get("/v1/queue").json() == [queue[0], queue[12], *queue[14:]]
    assert (page.title(), page.locator("img, b").count(), problems) == ("demur review", 0, [])
    assert all(url.startswith(str(client.base_url)) for url in requests)


def opened(serve, browser, classes, texts, **options):
    client = serve(*(f"--classes={name}" for name in classes), "--query-rate=0.99", "--seed=1")
    items = [{"id": n, "logits": [0] * len(classes), "item": text} for n, text in enumerate(texts)]
    assert all(answer["query"] for answer in client.post("/v1/decisions", json=items).json())
    page = browser.new_page(**options)
    page.goto(str(client.base_url))
    expect(page.locator("#item")).to_have_text(texts[0])
    return client, page


def labels(client):
    with opened_state(client.state) as monitor:
        return monitor.export()["label"].to_pylist()


def test_one_of_150_classes_is_found_by_any_part_and_shown_whole_on_a_phone(serve, browser):
    classes = [f"{'a_very_long_name_' * 4}{n}_end" for n in range(150)]
    phone = {"viewport": {"width": 360, "height": 740}}
    client, page = opened(serve, browser, classes, ["long" * 40], **phone)
    expect(page.locator("#typed")).to_be_focused()
    page.keyboard.type("name 117")
    expect(page.locator("#choices")).to_have_text(classes[117])
    assert page.locator("#choices bdi").evaluate("e => e.scrollWidth <= e.clientWidth + 1")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
    page.keyboard.press("Enter")
    expect(page.locator("#empty")).to_be_visible()
    expect(page.locator("#empty")).to_contain_text("waiting")
    assert labels(client) == [classes[117]]


def test_a_key_overrides_a_click_and_an_answer_can_be_corrected(serve, browser):
    texts = ["first\n" * 200, "second\n" * 200]
    client, page = opened(serve, browser, ["cat", "dog", "none"], texts)
    page.locator("#item").evaluate("e => e.scrollTop = 1e6")
    page.get_by_text("cat").click()
    page.keyboard.press("2")
    page.keyboard.press("Enter")
    expect(page.locator("#item")).to_contain_text("second")
    assert (page.locator("#item").evaluate("e => e.scrollTop"), labels(client)) == (
        0,
        ["dog", None],
    )
    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#item")).to_contain_text("first")
    page.keyboard.press("n")
    page.keyboard.press("Enter")
    expect(page.locator("#item")).to_contain_text("second")
    assert labels(client) == ["(none of these)", None]


def test_a_slow_save_shows_and_a_failed_one_keeps_the_answer(serve, browser):
    client, page = opened(serve, browser, ["cat", "dog"], ["first", "second"])
    held = []
    page.route("**/v1/labels", lambda route: held.append(route))
    page.keyboard.press("1")
    page.keyboard.press("Enter")
    expect(page.locator("#saved")).to_have_text("Saving item 0…")
    while not held:
        page.wait_for_timeout(10)
    held[0].fulfill(status=502, body="<html>Bad gateway</html>")
    expect(page.locator("#problem")).to_contain_text("may not be saved. The service failed")
    page.unroute("**/v1/labels")
    page.keyboard.press("Enter")
    expect(page.locator("#item")).to_have_text("second")
    assert labels(client) == ["cat", None]


def test_an_open_page_takes_the_classes_of_a_new_monitor(serve, browser):
    _, page = opened(serve, browser, ["cat", "dog"], ["first"])
    other = {"classes": ["ash", "elm"], "queued": 1, "alarm": False, "began": 1}
    page.route("**/v1/review", lambda route: route.fulfill(json=other))
    expect(page.locator("#choices")).to_contain_text("elm")
