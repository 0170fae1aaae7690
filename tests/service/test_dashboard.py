from playwright.sync_api import expect

from tests.service.test_review_page import HOSTILE


def traffic(client, rounds, wrong):
    """Decides items of two groups as 'no'. The group HOSTILE is truly 'yes' if `wrong`."""
    items = [{"id": n, "probs": 0.01, "by": {"site": ["north", HOSTILE][n % 2]}} for n in rounds]
    asked = [int(a["id"]) for a in client.post("/v1/decisions", json=items).json() if a["query"]]
    labels = [{"id": n, "label": "yes" if wrong and n % 2 else "no"} for n in asked]
    client.post("/v1/labels", json=labels).raise_for_status()


def test_it_says_too_few_then_what_broke_and_keeps_a_cleared_alarm(serve, browser):
    flags = ["--classes=no", "--classes=yes", "--by=site", "--query-rate=0.3", "--seed=0"]
    client = serve(*flags, "--max-error=0.02", "--baseline-accuracy=0.99")
    page, requests, problems = browser.new_page(viewport={"width": 360, "height": 740}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: problems.append(message.text))
    board = page.locator("#board")
    page.goto(f"{client.base_url}dashboard")
    expect(board).to_contain_text("Nothing has been decided yet")
    traffic(client, range(20), wrong=False)
    page.reload()
    expect(board).to_contain_text("too early to tell")
    traffic(client, range(20, 3000), wrong=True)
    page.reload()
    expect(board).to_contain_text("Promise broken")
    expect(board).to_contain_text("It is worst for site '<img")
    assert page.evaluate("() => document.documentElement.scrollWidth") <= 360

    page.click("#clear")
    page.click("#cancel")
    assert client.get("/v1/status").json()["alarm"]
    page.click("#clear")
    page.click("#confirm")
    expect(page.locator("#clear")).to_have_count(0)
    expect(board).to_contain_text("cleared", ignore_case=True)
    assert not client.get("/v1/status").json()["alarm"]
    assert (page.locator("img").count(), problems) == (0, [])
    assert all(url.startswith(str(client.base_url)) for url in requests)
    assert client.get("/dashboard", params={"column": "site", "group": HOSTILE}).is_success
    assert client.get("/dashboard?column=site&group=west").status_code == 422
