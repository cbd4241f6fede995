"""The report in a real browser."""

import re

import numpy as np
import pytest
import soundfile
from playwright.async_api import expect

from tests.support.metrics import field
from tests.support.processes import run_cli
from tests.support.runs import read_lines, run_eval, waits, write_lines

WAIT = field("wait", target={"lte": 2.5})
TOOL_CALL = {"id": "1", "name": "find", "arguments": {"account": 1234567890123456789}}
MESSAGES = [
    {"role": "user", "content": "When will it come?", "start_seconds": 1, "end_seconds": 3},
    {"role": "agent", "tool_calls": [TOOL_CALL]},
    {"role": "tool", "tool_call_id": "1", "content": "five days"},
    {
        "role": "agent",
        "content": "😀 I promise,  tomorrow.",
        "start_seconds": 14,
        "end_seconds": 16,
    },
]
FINDINGS = [
    {"start_seconds": 3, "end_seconds": 3.2, "role": "user"},
    {"message_index": 3, "label": "i promise tomorrow"},
]


def with_findings(folder, calls, timeline, *options):
    """A report of saved results in which every result has these findings."""
    run_eval(folder, [WAIT], calls, "--output", "r.jsonl")
    lines = read_lines(folder / "r.jsonl")
    for line in lines:
        line["results"][0]["timeline"] = timeline
    write_lines(folder / "r.jsonl", lines)
    assert run_cli("report", "r.jsonl", *options, cwd=folder).returncode == 0
    return folder / "r.html"


@pytest.fixture(scope="module")
def voice(tmp_path_factory):
    """The user sounds from 1 to 3 s, and the agent, on a track that begins late, from 14 to 16."""
    folder = tmp_path_factory.mktemp("voice")
    for name, rate, start, length in (("user", 8000, 1, 20), ("agent", 44100, 2, 5)):
        t = np.arange(length * rate) / rate
        tone = 0.5 * np.sin(2 * np.pi * 300 * t) * ((t >= start) & (t < start + 2))
        soundfile.write(folder / f"{name}.wav", tone, rate)
    recordings = [
        {"path": "user.wav", "channels": ["user"]},
        {"path": "agent.wav", "channels": ["agent"], "offset_seconds": 12},
    ]
    call = waits(11)[0] | {"messages": MESSAGES, "recordings": recordings}
    return with_findings(folder, [call], FINDINGS)


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    calls = waits(*(n / 1000 for n in range(4999)), None)
    for n, call in enumerate(calls):
        call["metadata"]["team"] = "ab"[n % 2]
        call["messages"] = [{"role": "user", "content": f"My number is x{n}x."}] * 10
    run_eval(folder, [WAIT], calls, "--report", "r.html", "--group-by", "team")
    return folder / "r.html"


async def test_each_speaker_has_a_waveform_where_they_sound(visit, voice):
    page = await visit(voice)
    for speaker, start in (("user", 1), ("agent", 14)):
        points = await page.locator(f".wave.{speaker} polygon").get_attribute("points")
        xs, heights = np.array([point.split(",") for point in points.split()], float).T
        loud = xs[heights > 128] / (xs.max() + 0.5) * 20
        assert [loud.min(), loud.max()] == pytest.approx([start, start + 2], abs=0.05)


async def test_a_finding_plays_its_moment_and_highlights_its_message(visit, voice):
    page = await visit(voice)
    await page.locator(".findings button").last.click()
    await expect(page.locator(".message.chosen")).to_contain_text("tomorrow")
    await expect(page.get_by_label("Pause")).to_be_visible()
    await expect(page.get_by_label("Play")).to_be_visible()
    start, end = await page.locator("audio").evaluate("a => [a.played.start(0), a.played.end(0)]")
    assert 13 < start <= 14
    assert 16 <= end < 19.9


async def test_evidence_and_tool_calls_are_shown_exactly(visit, voice):
    page = await visit(voice)
    await expect(page.locator("mark")).to_have_count(1)
    assert await page.locator("mark").text_content() == "I promise,  tomorrow"
    await expect(page.locator(".tool-call")).to_have_text('find({"account":1234567890123456789})')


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


async def test_light_and_dark(visit, voice):
    page = await visit(voice)

    async def brightness():
        colour = await page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    assert await brightness() > 200
    await page.emulate_media(color_scheme="dark")
    assert await brightness() < 50
    await page.get_by_role("button", name="Light / dark").click()
    assert await brightness() > 200


async def test_five_thousand_conversations_sort_and_filter(visit, many):
    page = await visit(many)
    table = page.locator("#conversations")
    first, status = table.locator("tbody a").first, table.get_by_role("status")
    await expect(status).to_have_text("1 to 50 of 5,000")
    await expect(first).to_have_text("c4998")
    for wanted in ("c4998", "c0"):
        await table.get_by_role("button", name="wait").click()
        await expect(first).to_have_text(wanted)
    await table.get_by_label("Outcome").select_option("missed")
    await expect(status).to_contain_text("of 2,498")
    await page.get_by_role("button", name="2.5 to 3: 500 conversations, 499 missed").click()
    await expect(status).to_contain_text("of 500")
    await table.get_by_label("Outcome").select_option("missed")
    await expect(status).to_contain_text("of 499")
    await table.get_by_label("Metadata").select_option(label="team: a")
    await expect(status).to_contain_text("of 249")
    await table.get_by_label("Search").fill("IS X2600X")
    await expect(table.locator("tbody a")).to_have_text(["c2600"])
    await expect(page.locator("#groups tbody tr")).to_contain_text(["2,500", "1 skipped"])


async def test_past_its_limit_the_page_says_so_and_keeps_the_problems(visit, tmp_path):
    run_eval(tmp_path, [WAIT], waits(*[1] * 10_500, 9), "--report", "r.html")
    page = await visit(tmp_path / "r.html")
    await expect(page.locator(".notice")).to_contain_text(re.compile("all 10,501 .* lists 10,001 "))
    await expect(page.locator("#conversations tbody a").first).to_have_text("c10500")


async def test_conversations_open_and_close_by_keyboard(visit, many):
    page = await visit(many)
    await page.locator("#conversations tbody a").first.press("Enter")
    await expect(page.locator(".message").first).to_contain_text("x4998x")
    await page.keyboard.press("j")
    await expect(page.locator(".message").first).to_contain_text("x4997x")
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("link", name="c4997")).to_be_focused()


async def test_text_stays_text(visit, tmp_path):
    text = "</script><!--<img src=x onerror=alert(1)>&lt;{title}/* script */"
    call = {"name": text, "arguments": {text: text}}
    messages = [{"role": "agent", "content": text, "tool_calls": [call]}]
    calls = [{"id": text, "metadata": {"wait": 3, "t": text, text: 1}, "messages": messages}]
    (tmp_path / "titled.yaml").write_text(
        f"name: '{text}'\nmetrics: [{{name: wait, description: '{text}'}}]"
    )
    options = ("--group-by", "t", "--suite", "titled.yaml")
    report = with_findings(tmp_path, calls, [{"message_index": 0, "label": text}], *options)
    page = await visit(report, "#overview")
    await expect(page).to_have_title(f"{text} · talkgauge")
    await expect(page.locator(".description")).to_have_text(text)
    await page.get_by_role("link", name=text).click()
    await page.locator(".findings button").click()
    await expect(page.locator(".message.chosen mark")).to_have_text([text, text])
    await expect(page.locator("img")).to_have_count(0)


async def test_audio_stops_at_the_stated_size_and_the_worst_come_first(visit, voice):
    calls = read_lines(voice.parent / "calls.jsonl")
    write_lines(voice.parent / "three.jsonl", [calls[0] | call for call in waits(1, 9, 3)])
    options = ("--report", "small.html", "--audio-mb", "0.15")
    run_cli("eval", "suite.json", "three.jsonl", *options, cwd=voice.parent)
    page = await visit(voice.parent / "small.html")
    await page.get_by_role("link", name="c1").click()
    await expect(page.get_by_label("Play")).to_be_visible()
    await page.keyboard.press("j")
    await expect(page.locator(".transport")).to_contain_text("up to 0.15 MB of audio")


async def test_a_recording_that_cannot_be_read_loses_nothing_else(visit, tmp_path):
    (tmp_path / "call.wav").write_bytes(b"not audio")
    call = waits(1)[0] | {"messages": MESSAGES, "recordings": [{"path": "call.wav"}]}
    assert run_eval(tmp_path, [WAIT], [call], "--report", "r.html").returncode == 0
    page = await visit(tmp_path / "r.html")
    await expect(page.locator(".transport")).to_contain_text("cannot be decoded")
    await expect(page.locator(".message")).to_have_count(4)


async def test_saved_results_say_when_their_conversation_has_moved_or_changed(visit, tmp_path):
    call = waits(1)[0] | {"messages": MESSAGES}
    report = with_findings(tmp_path, [call], FINDINGS)
    (tmp_path / "calls.jsonl").unlink()
    write_lines(tmp_path / "moved.jsonl", [call])
    write_lines(tmp_path / "changed.jsonl", [call | {"messages": MESSAGES[:1]}])
    for paths, messages, notices in (
        ((), 0, [re.compile("could not be read again")]),
        (("moved.jsonl",), 4, []),
        (("changed.jsonl",), 1, [re.compile("differs from the one that was scored")]),
    ):
        assert run_cli("report", "r.jsonl", *paths, cwd=tmp_path).returncode == 0
        page = await visit(report)
        await expect(page.locator(".result")).to_have_count(1)
        await expect(page.locator(".message")).to_have_count(messages)
        await expect(page.locator(".call-page .notice")).to_have_text(notices)
