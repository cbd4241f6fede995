"""The pages, in a real browser."""

import base64
import json
import shutil
import time

import pytest
from click.testing import CliRunner
from playwright.async_api import async_playwright, expect

from talkgauge_cli.main import main
from tests.formats import samples
from tests.monitor.running import JUDGE, POLITE, call
from tests.support.browsers import OFFLINE
from tests.support.data import need
from tests.support.models import StandIn
from tests.support.web import WebServer

MARKUP = '<img src=x onerror="alert(1)">'

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
async def browser():
    need(chromium := shutil.which("chromium"), "chromium")
    async with async_playwright() as playwright:
        opened = await playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield opened
        await opened.close()


@pytest.fixture
async def page(browser):
    """Any error or dialog fails the test."""
    opened = await browser.new_page(http_credentials={"username": "", "password": "read"})
    trouble = []
    opened.on("pageerror", trouble.append)
    opened.on("dialog", lambda dialog: trouble.append(dialog))
    yield opened
    await opened.close()
    assert trouble == []


async def test_from_a_point_to_its_worst_call_its_replay_and_a_label(start, page):
    with StandIn() as model:
        model.answer = lambda *_: "YES"
        tokens = {"auth_tokens": "submit", "monitor_read_tokens": "read"}
        monitor = await start([POLITE, JUDGE], gateway=model.settings(), **tokens)
        wav = base64.b64encode(samples.encoded(samples.sound(rate=8000), 8000)).decode()
        sound = {"recordings": [{"data": wav, "channels": ["user", "agent"]}]}
        then = time.time() - 86_400
        calls = [
            call(f"rude/{MARKUP}", polite=False, start=then, version=MARKUP) | sound,
            call("kind", start=then, version=MARKUP),
            call("older", start=then, version="1"),
        ]
        monitor.headers["authorization"] = "Bearer submit"
        await monitor.submit(*calls)
        monitor.headers["authorization"] = "Bearer read"
        for each in calls:
            await monitor.settled(each["id"])

    await page.goto(monitor.address)
    await page.get_by_label("Split by").select_option("version")
    await page.get_by_label(f"{MARKUP} · 50% · 2 measured, 1 missed").click()
    await expect(page.locator("tbody th a")).to_have_count(2)
    await page.locator("tbody th a").first.click()
    await expect(page.get_by_role("heading", name=calls[0]["id"])).to_be_visible()
    await expect(page.get_by_text("0:00 / 0:13")).to_be_visible()
    await page.get_by_role("button", name="Should be NO").click()
    await expect(page.get_by_text("Corrected to NO")).to_be_visible()
    await page.reload()
    await expect(page.get_by_text("Corrected to NO")).to_be_visible()
    assert await monitor.lines("/v1/labels") == [
        {"conversation_id": calls[0]["id"], "metric": "helped", "label": "NO"}
    ]
    await page.get_by_role("button", name="Undo").click()
    await expect(page.get_by_role("button", name="Confirm")).to_be_visible()
    assert await monitor.lines("/v1/labels") == []


async def test_a_page_on_another_port_can_neither_read_nor_post(start, page):
    monitor = await start()
    await monitor.score(call("a"))
    attempt = """async ([base, body]) => {
      const options = {method: "POST", mode: "no-cors", body};
      await fetch(`${base}/v1/conversations`, options).catch(() => 0);
      return fetch(`${base}/v1/conversations/a`).then((reply) => reply.text(), () => "refused");
    }"""
    with WebServer(lambda _: (200, b"<p>Hello", {"Content-Type": "text/html"})) as other:
        await page.goto(other.url)
        assert await page.evaluate(attempt, [monitor.address, json.dumps(call("b"))]) == "refused"
    assert await monitor.sql("SELECT id FROM conversations") == [("a",)]


async def test_exports_feed_calibrate_and_compare(start, store, tmp_path, monkeypatch):
    with StandIn() as model:
        model.answer = lambda *_: "YES"
        monitor = await start([POLITE, JUDGE], gateway=model.settings())
        sound = {"recordings": [{"data": "c291bmQ="}]}
        await monitor.score(call("a") | sound, call("b", polite=False), call("c"))
        for id, metric, label, status in [
            ("a", "helped", "YES", 200),
            ("b", "helped", "YES", 200),
            ("b", "helped", "NO", 200),
            ("b", "polite", 1, 400),
            ("z", "helped", "NO", 404),
        ]:
            given = {"conversation_id": id, "metric": metric, "label": label}
            assert (await monitor.post("/v1/labels", json=given)).status_code == status
        monkeypatch.chdir(tmp_path)
        for name in ("labels", "conversations", "results"):
            (tmp_path / f"{name}.jsonl").write_text(
                (await monitor.get(f"/v1/{name}?labelled=true")).text
            )
        (tmp_path / "suite.yaml").write_text(json.dumps({"metrics": [JUDGE]}))
        environment = {f"TALKGAUGE_{key.upper()}": x for key, x in model.settings().items()}
        command = "calibrate suite.yaml conversations.jsonl --labels labels.jsonl --runs 1 --json"
        calibrated = CliRunner().invoke(main, command, env=environment)
    assert '"accuracy":0.5' in "".join(calibrated.output.split()), calibrated.output
    compared = CliRunner().invoke(main, "compare results.jsonl results.jsonl")
    assert (compared.exit_code, "polite" in compared.output) == (0, True), compared.output
