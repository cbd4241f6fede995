import gzip
import json
import tracemalloc
from pathlib import Path

import pytest

from talkgauge import InputError, TalkgaugeError, load_conversations, read_conversations
from talkgauge.inputs.conversations import read_sources
from tests.formats import samples
from tests.support.data import public
from tests.support.processes import run_cli

CHAT = {"messages": [{"role": "user", "content": "café"}]}
LINE = json.dumps(CHAT, ensure_ascii=False)


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
    return folder


def tracks(conversation):
    return [(Path(r.path).name, list(r.channels)) for r in conversation.recordings]


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("a.json", LINE, ["a.json"]),
        ("a.json", "\ufeff\r\n" + json.dumps(CHAT, indent=1), ["a.json"]),
        ("a.json", f"[{LINE},\n{LINE}]", ["a.json[0]", "a.json[1]"]),
        ("a.json", f'{{"calls": [{LINE}]}}', ["a.json[0]"]),
        ("a.json", f"{LINE}\n{LINE}\n", ["a.json:1", "a.json:2"]),
        ("a.json", json.dumps(CHAT["messages"]), ["a.json"]),
        ("a.jsonl", LINE, ["a.jsonl:1"]),
        (
            "a.JSONL",
            f"\ufeff{LINE}\r\n \r\n{LINE}\r{LINE}",
            ["a.JSONL:1", "a.JSONL:3", "a.JSONL:4"],
        ),
        ("a.jsonl", json.dumps(CHAT, indent=1), ["a.jsonl"]),
        ("a.jsonl", json.dumps(CHAT["messages"][0]), ["a.jsonl"]),
        ("a.txt", LINE, ["a.txt"]),
        (
            "a.jsonl",
            f"{LINE}\n\ufeff{LINE}\ufeff{LINE}",
            ["a.jsonl:1", "a.jsonl:2[0]", "a.jsonl:2[1]"],
        ),
        ("a.json", json.dumps(CHAT, indent=1) * 2, ["a.json[0]", "a.json[1]"]),
        ("a.json", LINE.encode("utf-16"), ["a.json"]),
        ("a.json", LINE.encode("cp1252"), ["a.json"]),
        ("a.jsonl.2.gz", gzip.compress(LINE.encode("utf-16"), mtime=0), ["a.jsonl.2.gz:1"]),
    ],
)
def test_layouts(tmp_path, name, text, ids):
    conversations = load_conversations(write(tmp_path, {name: text}) / name)
    assert [c.id for c in conversations] == ids
    assert [c.source for c in conversations] == [f"{tmp_path}/{id}" for id in ids]
    assert {c.messages[0].content for c in conversations} == {"café"}


def test_a_bad_line_or_file_costs_only_itself(tmp_path):
    lines = [b'{"id": ', LINE.encode(), b'"', b'{"id": NaN}', b"7", LINE.encode()]
    files = {
        "a.jsonl": b"\n".join(lines),
        "b.json": '{\n "id": "b",\n}',
        "c.json": LINE.encode() + b"\n" + LINE.encode("cp1252"),
        "d.json": "",
        "e.json": "[" * 100_000,
        "f.json": LINE,
    }
    items = list(read_conversations(write(tmp_path, files), tmp_path / "gone.json"))
    assert [c.id for c in items if not isinstance(c, InputError)] == [
        "a.jsonl:2",
        "a.jsonl:6",
        "f.json",
    ]
    causes = {Path(e.place).name: e.cause for e in items if isinstance(e, InputError)}
    words = {
        "a.jsonl:1": "truncated",
        "a.jsonl:3": "JSON",
        "a.jsonl:4": "NaN",
        "a.jsonl:5": "object",
        "b.json": "line 3",
        "c.json": "mixes encodings",
        "d.json": "no conversations",
        "e.json": "JSON",
        "gone.json": "No such file",
    }
    assert causes.keys() == words.keys()
    assert all(words[place] in cause for place, cause in causes.items()), causes


@pytest.mark.parametrize(
    "opening", ["x" * 1_100_000, '<meta charset="windows-1252">', "~{ +AGE-"], ids=range(3)
)
def test_utf8_is_never_taken_for_a_code_page(tmp_path, opening):
    first = json.dumps({"messages": [{"role": "tool", "content": opening.replace('"', "'")}]})
    conversations = load_conversations(write(tmp_path, {"a.jsonl": f"{first}\n{LINE}"}))
    assert conversations[1].messages[0].content == "café"


def test_a_stray_message_does_not_swallow_the_conversations_after_it(tmp_path):
    write(tmp_path, {"a.jsonl": f"{json.dumps(CHAT['messages'][0])}\n{LINE}"})
    stray, conversation = read_conversations(tmp_path)
    assert (stray.place[-2:], conversation.id) == (":1", "a.jsonl:2")


def test_a_folder_holds_more_than_conversations(tmp_path):
    call = CHAT | {"id": "call", "recordings": [{"path": "../audio/1.wav"}]}
    files = {
        "calls/call.json": call,
        "audio/1.wav": "",
        "audio/2.wav": "",
        "calls/bad.json": "{",
        "calls/bad.wav": "",
        "results.jsonl": {"conversation_id": "call", "results": []},
        "unwritten.jsonl": "",
        "suite.json": {"metrics": [{"name": "m"}]},
        "suite.yaml": "metrics: []",
        "suite.schema.json": {"$schema": "x", "properties": {}},
        "weights.bin": "junk",
        ".hidden/a.json": CHAT,
        "x/transcript.json": CHAT,
        "y/transcript.json": CHAT,
    }
    write(tmp_path, files)
    (tmp_path / "x/loop").symlink_to(tmp_path)
    names = [getattr(item, "id", "error") for item in read_conversations(tmp_path)]
    assert names == ["error", "call", "x/transcript.json", "y/transcript.json", "audio/2.wav"]
    with pytest.raises(InputError, match="a results file"):
        load_conversations(tmp_path / "results.jsonl")


def test_nothing_in_a_folder_is_passed_over_in_silence(tmp_path, caplog):
    read = {"a.jsonl.1": LINE, "b.jsonl.gz": gzip.compress(LINE.encode()), "c.txt": LINE}
    unread = {
        "d.txt": "Agent: I guarantee it.",
        "e.log": '{"level": "info"}',
        "f.xlsx": "",
        "labels.csv": "id,label\n1,YES",
        "x.txt": "",
    }
    items = read_conversations(write(tmp_path, read | unread | {"s.json": {"metrics": [{}]}}))
    assert len([item.messages[0] for item in items]) == 3
    assert items.unread.kinds == {".txt": 2, ".log": 1, ".xlsx": 1, ".csv": 1}
    load_conversations(tmp_path)
    assert "5 files were not read (2 .txt, " in caplog.text
    assert "d.txt" in caplog.text


def test_a_cut_off_gzip_file_is_named_after_what_could_be_read(tmp_path):
    lines = "".join(json.dumps(CHAT | {"id": str(n), "x": "y" * 999}) + "\n" for n in range(3000))
    write(tmp_path, {"a.jsonl.gz": gzip.compress(lines.encode())[:-100]})
    *whole, fault = read_conversations(tmp_path)
    assert (len(whole) > 1000, "cut off" in fault.cause) == (True, True)


def test_a_conversation_with_metrics_is_not_a_suite(tmp_path):
    call = samples.retell() | {"metrics": [{"name": "csat"}]}
    assert len(load_conversations(write(tmp_path, {"a.json": call}))[0].messages) == 7


def test_a_packed_trace(tmp_path):
    trace = gzip.compress(json.dumps(samples.trace_json()).encode("utf-16"))
    [conversation] = load_conversations(write(tmp_path, {"a.json": CHAT, "a.trace.json.gz": trace}))
    assert len(conversation.spans) == 1


def test_telephone_audio_is_described_by_its_name(tmp_path):
    write(tmp_path, dict.fromkeys(["a.g722", "b.gsm", "c.sln", "d.sln16", "e.sph"], ""))
    found = [each.recordings[0] for each in load_conversations(tmp_path, sample_rate_hz=11025)]
    described = [(recording.encoding, recording.sample_rate_hz) for recording in found]
    assert described == [(5, 16000), (4, 8000), (3, 8000), (3, 16000), (0, 0)]


def test_a_shells_glob_does_not_score_tracks_as_calls():
    conversations = load_conversations(*sorted(public("calls").iterdir()))
    assert [len(c.recordings) for c in conversations] == [2] * 8


def test_what_lies_beside_a_transcript_is_picked_up(tmp_path):
    linked = samples.vapi()
    linked["artifact"]["stereoRecordingUrl"] = "https://example.com/a.wav"
    files = dict.fromkeys(["a.mp3", "a.WAV", "b-agent.wav", "b_user.ogg", "two.wav", "c.wav"], "")
    files |= {
        "a.json": linked,
        "a.trace.json": samples.trace_json(),
        "b.json": CHAT,
        "b.otlp/1.json": samples.trace_json(),
        "b.otlp/sent-again.json": samples.trace_json(),
        "c.json": CHAT | {"recordings": [{"url": "https://example.com/c.wav"}]},
        "many.jsonl": "\n".join(json.dumps(CHAT | {"id": id}) for id in ("one", "two")),
    }
    a, b, c, one, two = load_conversations(write(tmp_path, files))
    assert (tracks(a), len(a.spans)) == ([("a.WAV", [])], 1)
    assert list(a.recordings[0].platform_channels) == [2, 1]
    assert (tracks(b), len(b.spans)) == ([("b-agent.wav", [1]), ("b_user.ogg", [2])], 1)
    assert [recording.url for recording in c.recordings] == ["https://example.com/c.wav"]
    assert (tracks(one), tracks(two)) == ([], [("two.wav", [])])


def test_a_broken_trace_is_not_taken_for_none(tmp_path):
    with pytest.raises(InputError, match=r"a.json: a.otlp: not an OTLP trace"):
        load_conversations(write(tmp_path, {"a.json": CHAT, "a.otlp": "junk"}))


def test_options_fill_in_only_what_a_recording_leaves_unsaid(tmp_path):
    stated = CHAT | {"recordings": [{"path": "a.wav", "channels": ["agent", "user"]}]}
    write(tmp_path, {"a.json": stated, "b.ulaw": "", "c.mp3": ""})
    found = load_conversations(tmp_path, channels="User, agent", encoding="pcm16", sample_rate_hz=8)
    recordings = [conversation.recordings[0] for conversation in found]
    described = [(list(r.channels), r.encoding, r.sample_rate_hz) for r in recordings]
    assert described == [([1, 2], 0, 0), ([2, 1], 1, 8), ([2, 1], 0, 0)]
    with pytest.raises(TalkgaugeError, match="Did you mean 'agent'"):
        read_conversations(tmp_path, channels="agnet")


def test_sources_are_read_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {"a.jsonl": f"{LINE}\n{LINE}", "b/c.json": [CHAT], "d.wav": ""}
    files |= {f"t/{n}.json": samples.trace_json() for n in (1, 2)}
    write(tmp_path, files)
    first = load_conversations(".")
    assert len(first) == 5
    assert list(read_sources({c.source: c.id for c in first})) == first
    found, *gone = read_sources(["a.jsonl:2", "a.jsonl:9", "e.json[0]"])
    assert (found, [error.place for error in gone]) == (first[1], ["a.jsonl:9", "e.json[0]"])


def test_a_long_file_is_read_in_constant_memory(tmp_path):
    write(tmp_path, {"a.jsonl": f"{LINE}{' ' * 10_000}\n" * 4000, "b.json": LINE})
    load_conversations(tmp_path / "b.json")
    tracemalloc.start()
    count = sum(1 for _ in read_conversations(tmp_path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 4001
    assert peak < 10_000_000


def test_eval_scores_a_mixed_folder_and_names_the_rest(tmp_path):
    files = {
        f"in/{s.__name__}.json": json.dumps(s()).replace("call-1", s.__name__) for s in samples.ALL
    }
    suite = {"metrics": [{"name": "m", "check": {"regex": {"pattern": "120 euros"}}}]}
    write(tmp_path, files | {"in/bad.json": {"turns": []}, "in/suite.json": suite})
    run = run_cli("eval", "in/suite.json", "in", "--output", "in/out.jsonl", cwd=tmp_path)
    assert run.returncode == 2
    assert "in/bad.json: not a conversation in a known format" in run.stdout + run.stderr
    lines = map(json.loads, (tmp_path / "in/out.jsonl").read_text().splitlines())
    numbers = [result["number"] for line in lines for result in line["results"]]
    assert numbers == [1] * len(samples.ALL)


def test_paths_may_come_in_a_list(tmp_path):
    write(tmp_path, {"a.json": LINE, "b.json": LINE})
    for paths in ([tmp_path / "a.json", str(tmp_path / "b.json")], tmp_path.glob("*.json")):
        assert sorted(each.id for each in load_conversations(paths)) == ["a.json", "b.json"]
    for wrong in (CHAT, [CHAT], None):
        with pytest.raises(InputError, match="expected files or folders, not"):
            load_conversations(wrong)
    with pytest.raises(InputError, match="one is empty"):
        load_conversations("")


def test_a_page_of_a_platforms_list_of_calls(tmp_path):
    files = {
        "retell.json": {"items": [{"call_id": "r", "call_status": "ended"}], "has_more": False},
        "vapi.json": {"results": [{"id": "v", "orgId": "o"}], "metadata": {"totalItems": 1}},
    }
    assert [each.id for each in load_conversations(write(tmp_path, files))] == ["r", "v"]
