"""A conversation's findings and transcript, in a real browser."""

import re
from importlib import resources

import pytest
from playwright.async_api import expect

from talkgauge import Result, jsontext, load_suite
from talkgauge.results_file import save_results
from talkgauge.v1.conversation_pb2 import ROLE_UNKNOWN
from talkgauge.v1.result_pb2 import MetricResult
from talkgauge_report import assets, call_content, findings
from tests.report.calls import FINDINGS, MESSAGES, WAIT, chat, exchange, long_chat, with_findings
from tests.support.metrics import field
from tests.support.processes import run_cli
from tests.support.runs import read_lines, run_eval, waits, write_lines

TOOL_USE = load_suite(str(resources.files("talkgauge_cli") / "ready_made/tool-use.yaml"))


def replies(*seconds):
    return [
        {"start_seconds": 10 * n, "end_seconds": 10 * n + wait, "number": wait}
        for n, wait in enumerate(seconds)
    ]


def test_an_unanswered_wait_is_marked_as_the_gate_counts_it():
    timeline = [{"number": 1.5}, {"number": 1, "label": "unanswered"}]
    result = MetricResult(number=1.5, timeline=timeline, gate_json='{"findings": {"lte": 2}}')
    marks = [(item["number"], "cause" in item) for item in findings.findings(Result(result))]
    assert marks == [("1", True), ("1.5", False)]


@pytest.mark.parametrize(
    ("value", "target", "marked"),
    [
        (4.21, {"lte": 2.5}, ["4.21"]),  # The slowest.
        (1.8667, {"lte": 0.7}, ["4.21", "0.83"]),  # The mean.
        (0.56, {"gte": 0.6}, ["0.56"]),  # The quickest.
        (3, {"lte": 2.5}, ["4.21", "0.83", "0.56"]),  # How many.
        (4.21, {"lte": 5}, []),
    ],
)
async def test_only_findings_that_cause_a_miss_are_marked(visit, report, value, target, marked):
    page = await visit(
        report(waits(value), [field("wait", target=target)], replies(0.83, 4.21, 0.56))
    )
    await page.locator("summary.line").click()
    await expect(page.locator(".chip")).to_have_count(3)
    await expect(page.locator(".chip.missed")).to_contain_text(marked)
    await expect(page.locator(".chip.missed")).to_have_count(len(marked))
    colours = await page.locator(".findings button").evaluate_all(
        "bars => bars.map((bar) => getComputedStyle(bar).backgroundColor)"
    )
    assert colours.count("rgb(191, 36, 53)") == len(marked)


@pytest.mark.slow
async def test_a_long_list_begins_with_the_worst_and_opens_whole(visit, report):
    page = await visit(report(waits(9), findings=replies(*[1] * 2099, 9)))
    await expect(page.locator(".findings button.missed")).to_have_count(1)
    await page.locator("summary.line").click()
    await expect(page.locator(".chip").first).to_contain_text("· 9")
    await page.locator(".more").get_by_text("Show 2,000 more").click()
    await expect(page.locator(".chip")).to_have_count(2100)


@pytest.mark.parametrize("timed", [False, True])
async def test_each_failed_call_leads_to_its_error(visit, client, publish, timed):
    messages = []
    for n, result in enumerate(["fine", "Error: no seats", "fine", "Error: no card"]):
        asked = {"start_seconds": 10 * n, "end_seconds": 10 * n + 2} if timed else {}
        called = {"start_seconds": 10 * n + 2.1} if timed else {}
        messages += [{"role": "user", "content": "Go on.", **asked}, *exchange(n, result, **called)]
    page = await visit(publish([client.evaluate({"id": "c", "messages": messages}, TOOL_USE)]))
    await page.locator("summary.line", has_text="failed_calls").click()
    for chip, (name, error) in enumerate([("tool1", "no seats"), ("tool3", "no card")]):
        await expect(page.locator(".chip").nth(chip)).to_contain_text(name)
        await page.locator(".chip").nth(chip).click()
        await expect(page.locator(".message.chosen")).to_contain_text([name, error])
    await expect(page.locator(".message.tool.faulty p")).to_contain_text(["no seats", "no card"])
    await expect(page.locator(".message.tool:not(.faulty) p")).to_have_text(["fine", "fine"])


@pytest.mark.slow
async def test_the_last_tool_call_of_a_long_chat_comes_into_view_at_once(visit, report):
    page = await visit(report([long_chat()]))
    for n in (149, 70):
        await page.locator(".lane.tool button").nth(n).dispatch_event("click")
        # Several frames, in which messages that came into view could still move it.
        await page.evaluate(
            "async () => { for (const _ of '123456') await new Promise(requestAnimationFrame) }"
        )
        await expect(page.locator(".message.chosen").first).to_contain_text(f"tool{n}")
        await expect(page.locator(".message.chosen").first).to_be_in_viewport(ratio=0.99)


async def test_tool_calls_from_a_trace_are_shown_in_their_place(visit, client, publish):
    span = {
        "span_id": "01",
        "name": "execute_tool",
        "start_time_unix_nano": 105 * 10**9,
        "end_time_unix_nano": 106 * 10**9,
        "is_error": True,
        "tool_call": {"name": "track", "arguments": {"parcel": 7}},
        "tool_result": "no such parcel",
    }
    call = {"id": "c", "messages": MESSAGES[::3], "spans": [span], "start_unix_seconds": 100}
    page = await visit(publish([client.evaluate(call, TOOL_USE)]))
    said = ["When will", 'track({"parcel":7})', "no such parcel", "I promise"]
    await expect(page.locator(".message")).to_contain_text(said)
    await expect(page.locator(".number")).to_have_text(["#0", *["from the trace"] * 2, "#1"])
    await page.locator(".findings.missed button").click()
    await expect(page.locator(".message.chosen")).to_contain_text(said[1:3])


async def test_evidence_and_tool_calls_are_shown_exactly(visit, voice):
    page = await visit(voice)
    await expect(page.locator("mark")).to_have_count(1)
    assert await page.locator("mark").text_content() == "I promise,  tomorrow"
    await expect(page.locator(".tool-call")).to_have_text('find({"account":1234567890123456789})')


@pytest.mark.slow
async def test_machine_made_words_are_shown_as_such(visit, client, publish, voice_call, tmp_path):
    write_lines(tmp_path / "calls.jsonl", [bare := voice_call | {"messages": []}])
    scored = client.evaluate(bare, {"metrics": [WAIT]})
    scored.conversation.source = "calls.jsonl:1"
    scored.proto.transcript.model = scored.proto.results[0].transcribed_by = "whisper:base"
    for n, text in enumerate(["Hello", "Who is it?"]):
        scored.proto.transcript.messages.add(
            role=ROLE_UNKNOWN, speaker=f"spk_{n}", content=text, start_seconds=n, end_seconds=n + 1
        ).words.add(text=text)
    with_findings(scored, [{"message_index": 1}])
    save_results(tmp_path / "r.jsonl", [scored])
    assert run_cli("report", "r.jsonl", cwd=tmp_path).returncode == 0
    for path in (publish([scored]), tmp_path / "r.html"):
        page = await visit(path)
        await expect(page.locator(".machine-made")).to_contain_text(["whisper:base"] * 2)
        await expect(page.locator(".message header b")).to_contain_text(["spk_0", "spk_1"])
        await page.locator(".findings button").click()
        await expect(page.locator(".message.chosen p")).to_have_text("Who is it?")
        await expect(page.locator(".wave")).to_have_count(2)


async def test_printing_keeps_the_whole_transcript(visit, report):
    call = chat("long", *["Hello."] * 100)
    call["messages"] += exchange(1, "word " * 200 + "the end")
    page = await visit(report([call]))
    await expect(page.locator(".message")).to_have_count(102)
    await page.emulate_media(media="print")
    assert await page.locator(".messages").evaluate("e => e.scrollHeight <= e.clientHeight")
    assert await page.locator(".message.tool p").evaluate("e => e.checkVisibility()")


async def test_another_page_can_show_a_call_and_add_controls(visit, client, tmp_path):
    scored = client.evaluate(chat("c", "Hello.", wait=3), {"metrics": [WAIT]})
    own = f"""
      const source = {{ call: async () => ({jsontext.dumps(call_content.call(scored))}) }};
      const resultControls = (result, call) =>
        button(null, `Confirm ${{result.name}} of ${{call.id}}`);
      route({{ call: new CallPage(source, {{ list: "calls", resultControls }}) }});
    """
    (path := tmp_path / "own.html").write_text(
        f"<!doctype html><meta charset=utf-8><body><script>{assets.script(own)}</script>"
    )
    page = await visit(path, "#call/c")
    await expect(page.locator(".result button")).to_have_text("Confirm wait of c")
    await expect(page.locator(".line")).to_contain_text("target ≤ 2.5")


def from_saved_results(folder, calls, timeline, *options):
    """A report of a results file in which every result has these findings."""
    run_eval(folder, [WAIT], calls, "--output", "r.jsonl")
    lines = read_lines(folder / "r.jsonl")
    for line in lines:
        line["results"][0]["timeline"] = timeline
    write_lines(folder / "r.jsonl", lines)
    assert run_cli("report", "r.jsonl", *options, cwd=folder).returncode == 0
    return folder / "r.html"


async def test_text_stays_text(visit, tmp_path):
    text = "</script><!--<img src=x onerror=alert(1)>&lt;{title}/* script */"
    call = {"name": text, "arguments": {text: text}}
    messages = [{"role": "agent", "content": text, "tool_calls": [call]}]
    calls = [{"id": text, "metadata": {"wait": 3, "t": text, text: 1}, "messages": messages}]
    (tmp_path / "titled.yaml").write_text(
        f"name: '{text}'\nmetrics: [{{name: wait, description: '{text}'}}]"
    )
    options = ("--group-by", "t", "--suite", "titled.yaml")
    report = from_saved_results(tmp_path, calls, [{"message_index": 0, "label": text}], *options)
    page = await visit(report, "#overview")
    await expect(page).to_have_title(f"{text} · talkgauge")
    await expect(page.locator(".description")).to_have_text(text)
    await page.get_by_role("link", name=text).click()
    await page.locator(".findings button").click()
    await expect(page.locator(".message.chosen mark")).to_have_text([text, text])
    await page.keyboard.press("Escape")
    await page.get_by_label("Search").fill(text)
    await expect(page.locator(".snippet mark")).to_have_text(text)
    await expect(page.locator("img")).to_have_count(0)


@pytest.mark.slow
async def test_saved_results_say_when_their_conversation_has_moved_or_changed(visit, tmp_path):
    call = waits(1)[0] | {"messages": MESSAGES}
    report = from_saved_results(tmp_path, [call], FINDINGS[1:])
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
