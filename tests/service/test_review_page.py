from playwright.sync_api import expect

HOSTILE = "<img src=x onerror=\"document.title='owned'\"><script>document.title='owned'</script>"


def test_a_reviewer_labels_by_keyboard_and_sees_the_alarm(serve, browser, tmp_path):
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
    expect(page.locator("#alarm")).to_have_text("Quiet")
    assert "0.123" not in page.content()
    page.keyboard.press("Escape")
    for done, entry in enumerate(queue[1:12]):
        expect(page.locator("#item")).to_have_text(entry["item"])
        page.keyboard.press("2")
        page.keyboard.press("Enter")
        expect(page.locator("#queued")).to_have_text(str(len(queue) - done - 1))
    expect(page.locator("#alarm")).to_have_text("Sounding")
    expect(page.locator("#coverage")).to_contain_text("% to ")
    page.screenshot(path=tmp_path / "review.png")
    page.get_by_text("Clear the alarm").click()
    expect(page.locator("#alarm")).to_have_text("Quiet")

    expect(page.locator("#item")).to_have_text(queue[12]["item"])
    other = page.context.new_page()
    other.goto(str(client.base_url))
    expect(other.locator("#item")).to_have_text(queue[0]["item"])
    other.keyboard.press("Escape")
    expect(other.locator("#item")).to_have_text(queue[13]["item"])
    other.keyboard.press("n")
    other.keyboard.press("Enter")
    expect(other.locator("#saved")).to_have_text(f"Saved {queue[13]['id']} as none of these.")
    assert client.post("/v1/labels", json={"id": queue[13]["id"], "label": None}).is_success

    assert client.get("/v1/queue").json() == [queue[0], queue[12], *queue[14:]]
    assert (page.title(), page.locator("img, b").count(), problems) == ("demur review", 0, [])
    assert all(url.startswith(str(client.base_url)) for url in requests)


def test_many_classes_are_typed_on_a_phone(serve, browser, tmp_path):
    client = serve(
        *(f"--classes=intent {n}" for n in range(12)), "--query-rate", "0.99", "--seed", "1"
    )
    page = browser.new_page(viewport={"width": 360, "height": 740})
    page.goto(str(client.base_url))
    expect(page.locator("#empty")).to_be_visible()
    client.post("/v1/decisions", json={"id": "a", "logits": [0] * 12, "item": "long" * 40})
    expect(page.locator("#typed")).to_be_focused()
    page.screenshot(path=tmp_path / "phone.png")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360
    page.get_by_text("None of these").click()
    page.keyboard.type("intent 11")
    page.keyboard.press("Enter")
    expect(page.locator("#saved")).to_have_text("Saved a as intent 11.")
    assert client.get("/v1/status").json()["pending"] == 0
