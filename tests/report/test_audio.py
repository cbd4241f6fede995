"""The report's player and waveforms, in a real browser."""

import base64
import re
from pathlib import Path

import numpy as np
import pytest
import soundfile
from playwright.async_api import expect

from tests.report.calls import MESSAGES, WAIT
from tests.support.processes import run_cli
from tests.support.runs import run_eval, waits
from tests.support.web import WebServer

CONSTANT = {"bitrate_mode": "CONSTANT", "compression_level": 0.85}
VARIABLE = {"bitrate_mode": "VARIABLE", "compression_level": 0.85}


async def expect_sounds(page, **starts):
    """Each speaker's waveform is loud for 2 s of 20, from their start."""
    for speaker, start in starts.items():
        points = await page.locator(f".wave.{speaker} polygon").get_attribute("points")
        xs, heights = np.array([point.split(",") for point in points.split()], float).T
        loud = xs[heights > 128] / (xs.max() + 0.5) * 20
        assert [loud.min(), loud.max()] == pytest.approx([start, start + 2], abs=0.1)


async def test_each_speaker_has_a_waveform_where_they_sound(visit, voice):
    await expect_sounds(await visit(voice), user=1, agent=14)


@pytest.mark.parametrize(
    ("name", "options", "channels", "as_it_is"),
    [
        ("a.ogg", {"subtype": "OPUS", "compression_level": 0.97}, ["user", "agent"], True),
        ("a.mp3", CONSTANT, [], True),
        # A browser cannot seek exactly in this one.
        ("a.mp3", VARIABLE, ["user", "agent"], False),
    ],
)
async def test_a_small_file_goes_in_as_it_is(
    visit, report, tmp_path, name, options, channels, as_it_is
):
    t = np.arange(20 * 16000) / 16000
    tones = [np.sin(2 * np.pi * 300 * t) * ((t >= at) & (t < at + 2)) / 2 for at in (1, 14)]
    soundfile.write(file := tmp_path / name, np.transpose(tones), 16000, **options)
    recordings = [{"path": str(file), "channels": channels}]
    path = report([waits(1)[0] | {"messages": MESSAGES, "recordings": recordings}])
    assert (base64.b64encode(file.read_bytes()) in path.read_bytes()) == as_it_is
    page = await visit(path)
    await expect_sounds(page, user=1, agent=14)
    await page.locator(".when").last.click()
    await expect(page.locator(".time")).to_contain_text(re.compile("0:1[4-7] /"))


async def test_a_finding_plays_its_moment_and_highlights_its_message(visit, voice):
    page = await visit(voice)
    await page.locator(".findings button").last.click()
    await expect(page.locator(".message.chosen")).to_contain_text("tomorrow")
    await expect(page.locator(".time")).to_contain_text(re.compile("0:1[6-9] /"))
    await expect(page.get_by_label("Play")).to_be_visible()
    start, end = await page.locator("audio").evaluate("a => [a.played.start(0), a.played.end(0)]")
    assert 13 < start <= 14
    assert 16 <= end < 19.9


async def test_findings_and_the_player_work_by_keyboard(visit, voice):
    page = await visit(voice)
    await expect(page.locator(".call-page h1")).to_be_focused()
    await page.keyboard.press("Space")
    await expect(page.get_by_label("Pause")).to_be_visible()
    for _ in range(20):
        await page.keyboard.press("Tab")
        if await page.locator(".findings button:focus").count():
            break
    await page.keyboard.press("Enter")
    await expect(page.locator(".message.chosen")).to_contain_text("When will it come?")
    await page.keyboard.press("ArrowRight")
    await page.keyboard.press("Enter")
    await expect(page.locator(".message.chosen")).to_contain_text("tomorrow")


async def test_space_pauses_a_finding_that_is_playing(visit, report, voice_call):
    page = await visit(report([voice_call], findings=[{"start_seconds": 1, "end_seconds": 19}]))
    await page.locator("summary.line").click()
    for finding in (".findings button", ".chip"):
        await page.locator(finding).click()
        await expect(page.get_by_label("Pause")).to_be_visible()
        await page.keyboard.press("Space")
        await expect(page.get_by_label("Play")).to_be_visible()
        assert await page.locator("audio").evaluate("a => a.paused && a.currentTime < 19")


async def test_the_speed_holds_and_its_menu_lets_keys_through(visit, report, voice_call):
    page = await visit(report([voice_call | call for call in waits(9, 3)]), "#call/c0")
    await page.get_by_label("Speed").select_option("1.5")
    await page.get_by_label("Speed").press("j")
    await expect(page.locator(".call-page h1")).to_have_text("c1")
    await expect(page.get_by_label("Speed")).to_have_value("1.5")
    await page.get_by_label("Play").click()
    await expect(page.locator("audio")).to_have_js_property("playbackRate", 1.5)


async def test_audio_stops_at_the_stated_size_and_the_worst_come_first(visit, report, voice_call):
    page = await visit(report([voice_call | call for call in waits(1, 9, 3)], audio_mb=0.15))
    await page.get_by_role("link", name="c1").click()
    await expect(page.get_by_label("Play")).to_be_visible()
    await page.keyboard.press("j")
    await expect(page.locator(".transport")).to_contain_text("up to 0.15 MB of audio")


async def test_a_recording_that_cannot_be_read_loses_nothing_else(visit, report, tmp_path):
    (file := tmp_path / "call.wav").write_bytes(b"not audio")
    call = waits(1)[0] | {"messages": MESSAGES, "recordings": [{"path": str(file)}]}
    page = await visit(report([call]))
    await expect(page.locator(".transport")).to_contain_text("cannot be decoded")
    await expect(page.locator(".message")).to_have_count(4)


@pytest.mark.slow
async def test_a_recording_at_a_url_plays_if_its_host_is_allowed(visit, voice_call, tmp_path):
    sound = Path(voice_call["recordings"][0]["path"]).read_bytes()
    with WebServer(lambda request: (200, sound) if "c0" in request.path else (404, b"")) as server:
        calls = [
            call | {"recordings": [{"url": f"{server.url}/{call['id']}?key=s3cret"}]}
            for call in waits(1, 2)
        ]
        run_eval(tmp_path, [WAIT], calls, "--output", "r.jsonl", "--report", "refused.html")
        assert server.requests == []
        allow = ("--allow-host", server.host)
        run_cli("report", "r.jsonl", *allow, cwd=tmp_path)
        run_eval(tmp_path, [WAIT], calls, "--report", "allowed.html", *allow)
    page = await visit(tmp_path / "refused.html", "#call/c0")
    await expect(page.locator(".transport")).to_contain_text("--allow-host 127.0.0.1")
    for path in (tmp_path / "r.html", tmp_path / "allowed.html"):
        assert "s3cret" not in path.read_text()
        page = await visit(path, "#call/c0")
        await expect_sounds(page, mixed=1)
        await page.keyboard.press("j")
        await expect(page.locator(".transport")).to_contain_text("answered 404")
