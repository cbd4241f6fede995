import itertools
import shutil

import numpy as np
import pytest
import soundfile
from playwright.async_api import async_playwright, expect

from talkgauge_report.page import Page
from talkgauge_report.run_summary import RunSummary
from tests.report.calls import FINDINGS, MESSAGES, WAIT, with_findings
from tests.support.browsers import OFFLINE
from tests.support.data import need
from tests.support.runs import waits

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
async def browser():
    need(chromium := shutil.which("chromium"), "chromium")
    async with async_playwright() as playwright:
        opened = await playwright.chromium.launch(executable_path=chromium, args=OFFLINE)
        yield opened
        await opened.close()


@pytest.fixture
async def visit(browser):
    """Opens a report. Any error, dialog or request for another file fails the test."""
    page = await browser.new_page(offline=True)
    trouble = []
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: trouble.append(dialog))
    page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
    requests = []
    page.on("request", lambda request: requests.append(request.url))

    async def go(path, view="", width=1280):
        await page.set_viewport_size({"width": width, "height": 800})
        if page.url != "about:blank":
            await page.goto("about:blank")
        await page.goto(path.as_uri() + view)
        return page

    yield go
    await page.close()
    assert trouble == []
    assert [
        url
        for url in requests
        if not url.startswith(("blob:", "data:")) and not url.partition("#")[0].endswith(".html")
    ] == []


@pytest.fixture(scope="session")
def publish(tmp_path_factory):
    """Writes the report of some evaluations, and gives its path."""
    folder, numbers = tmp_path_factory.mktemp("reports"), itertools.count()

    def write(evaluations, audio_mb=20, allowed_hosts=()):
        path = folder / f"{next(numbers)}.html"
        record = RunSummary("test", (), None, print)
        page = Page(path, record, audio_mb, allowed_hosts)
        for evaluation in evaluations:
            record.add(evaluation)
            page.add(evaluation)
        page.finish()
        return path

    return write


@pytest.fixture(scope="session")
def report(client, publish):
    """Scores conversations, gives the first metric's results any `findings`, and publishes."""

    def write(conversations, metrics=(WAIT,), findings=(), **options):
        evaluations = client.evaluate_many(conversations, {"metrics": list(metrics)})
        return publish((with_findings(each, findings) for each in evaluations), **options)

    return write


@pytest.fixture(scope="session")
def voice_call(tmp_path_factory):
    """The user sounds from 1 to 3 s, and the agent, on a track that begins late, from 14 to 16."""
    folder = tmp_path_factory.mktemp("voice")
    for name, rate, start, length in (("user", 8000, 1, 20), ("agent", 44100, 2, 5)):
        t = np.arange(length * rate) / rate
        tone = 0.5 * np.sin(2 * np.pi * 300 * t) * ((t >= start) & (t < start + 2))
        soundfile.write(folder / f"{name}.wav", tone, rate)
    recordings = [
        {"path": str(folder / "user.wav"), "channels": ["user"]},
        {"path": str(folder / "agent.wav"), "channels": ["agent"], "offset_seconds": 12},
    ]
    return waits(11)[0] | {"messages": MESSAGES, "recordings": recordings}


@pytest.fixture(scope="session")
def voice(report, voice_call):
    return report([voice_call], findings=FINDINGS)
