import copy
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talkgauge.contract.proto_dict import to_plain
from talkgauge.inputs.conversations import conversation_from_plain
from tests.formats import samples, transcript_samples

SUITE = {
    "metrics": [
        {"name": name, **definition}
        for name, definition in {
            "first": {"check": {"regex": {"pattern": "recorded", "position": "first"}}},
            "promise": {"check": {"regex": {"pattern": "promise"}}},
            "wordy": {
                "check": {"words_per_message": {"role": "user", "operator": ">", "threshold": 3}}
            },
            "csat": {"check": {"metadata_field": {"key": "csat", "type": "float"}}},
            "tools": {
                "check": {
                    "tool_calls": {
                        "expected": [{"name": "get_balance", "arguments": samples.ARGUMENTS}]
                    }
                }
            },
            "balance": {
                "sql": {
                    "query": "SELECT start_offset_milliseconds,"
                    " (result::JSON->>'balance')::INT AS value FROM tool_calls"
                }
            },
            "turns": {
                "sql": {
                    "query": "SELECT start_offset_milliseconds, turn_index AS value"
                    " FROM transcript_messages",
                    "aggregation": "sum",
                }
            },
            "latency": {"audio": {"response_latency": {}}},
        }.items()
    ]
}
EXPECTED = {
    "first": 1,
    "promise": 0,
    "wordy": "YES",
    "csat": 4,
    "tools": 1,
    "balance": 120,
    "turns": 8,
}


def read(value, format=None):
    return to_plain(conversation_from_plain(value, format))


@pytest.mark.parametrize("sample", samples.ALL)
def test_every_format_gives_the_same_results(client, sample):
    evaluation = client.evaluate(sample(), SUITE)
    latency = pytest.approx((1.75 + 0.75) / 2) if sample in samples.TIMED else None
    assert {result.name: result.value for result in evaluation} == EXPECTED | {"latency": latency}
    assert evaluation.conversation_id == "call-1"
    assert "hush" not in str(evaluation.conversation)


@pytest.mark.parametrize("sample", samples.ALL)
def test_stating_the_format_changes_nothing(sample):
    name = sample.__name__.removesuffix("_webhook").replace("responses", "openai")
    assert read(sample(), name) == read(sample())


@pytest.mark.parametrize("format", ["vapi", "retell", "livekit", "elevenlabs", "coval"])
def test_the_wrong_format_is_refused_rather_than_read_as_empty(format):
    with pytest.raises(ValueError, match=r"missing"):
        read({"dialogue": [{"role": "user", "content": "hi"}]}, format)
    with pytest.raises(ValueError, match=r"missing|secondsFromStart"):
        read(samples.talkgauge(), format)


@pytest.mark.parametrize(
    ("sample", "pick"),
    [
        (samples.openai, lambda value: value["messages"]),
        (samples.coval, lambda value: value["transcript"]),
        (samples.vapi, lambda value: value["artifact"]["messages"]),
        (samples.retell, lambda value: value["transcript_with_tool_calls"]),
        (samples.elevenlabs, lambda value: value["transcript"]),
    ],
)
def test_a_bare_list_of_messages(sample, pick):
    assert read(pick(sample()))["messages"] == read(sample())["messages"]


@pytest.mark.parametrize(
    "sample", [samples.vapi, samples.retell, samples.livekit, samples.elevenlabs]
)
def test_the_clock_and_the_end_of_the_call(sample):
    conversation = read(sample())
    assert (conversation["start_unix_seconds"], conversation["end_seconds"]) == (samples.T0, 13)
    assert conversation["metadata"]["started_at"] == "2026-09-21T14:13:20Z"
    assert [(e["name"], e["start_seconds"]) for e in conversation["events"]] == [("call_ended", 13)]


def test_a_word_without_times_leaves_no_hole():
    call = samples.retell()
    del call["transcript_with_tool_calls"][1]["words"][1]["start"]
    words = [tuple(word.values()) for word in read(call)["messages"][1]["words"]]
    assert words == [("What", 3, 3.375), ("is my", 3.375, 4.125), ("balance?", 4.125, 4.5)]


@pytest.mark.parametrize(("zero", "unit"), [(3, 1), ((samples.T0 + 3) * 1000, 1000)])
def test_vapis_word_times_and_time_spoken(zero, unit):
    call = samples.vapi()
    entry = call["artifact"]["messages"][1]
    words = [
        {"word": word, "start": zero + n * unit / 4, "end": zero + (n + 1) * unit / 4}
        for n, word in enumerate(entry["message"].split())
    ]
    entry |= {"duration": 1000, "metadata": {"wordLevelConfidence": words}}
    message = read(call)["messages"][1]
    assert (message["spoken_seconds"], message["end_seconds"]) == (1, 4.5)
    assert [word["end_seconds"] for word in message["words"]] == [3.25, 3.5, 3.75, 4]
    # The words of only a part of the message would leave the rest as silence.
    words.pop()
    assert "words" not in read(call)["messages"][1]


def test_times_that_cannot_be_right_never_refuse_a_call(client):
    vapi, livekit, retell = samples.vapi(), samples.livekit(), samples.retell()
    for entry in vapi["artifact"]["messages"]:
        entry |= {"endTime": entry["time"] - 500, "secondsFromStart": entry["secondsFromStart"] - 4}
    vapi["endedAt"] = ""
    for item in livekit["chat_history"]["items"]:
        item.get("metrics", {})["stopped_speaking_at"] = samples.T0 + 0.1
    retell["end_timestamp"] = retell["start_timestamp"] - 1
    for call in (vapi, livekit, retell):
        assert client.evaluate(call, SUITE)["first"].value == 1


def test_the_time_after_a_person_takes_over_is_not_the_agents():
    call = samples.retell() | {"end_timestamp": (samples.T0 + 300) * 1000}
    words = [{"word": "Branch.", "start": 14, "end": 15}]
    call["transcript_with_tool_calls"].append({"role": "transfer_target", "words": words})
    assert read(call)["end_seconds"] == 14


def test_facts_for_grouping_and_no_keys():
    assistant = {
        "name": "teller",
        "metadata": {"release": "r7", "crmApiKey": "hush"},
        "credentials": [{"apiKey": "hush"}],
    }
    call = samples.vapi() | {"assistant": assistant, "assistantVersion": "v3"}
    call["artifact"]["performanceMetrics"] = {"turnLatencyAverage": 900}
    facts = read(call)["metadata"]
    assert [facts[key] for key in ("agent_name", "agent_version", "release")] == [
        "teller",
        "v3",
        "r7",
    ]
    assert (facts["performanceMetrics"]["turnLatencyAverage"], "hush" in str(facts)) == (900, False)
    report, conversation = samples.livekit(), samples.elevenlabs()
    for index, seconds in ((1, 1), (5, 2)):
        report["chat_history"]["items"][index]["metrics"]["e2e_latency"] = seconds
        figures = {"metrics": {"ttfb": {"elapsed_time": seconds}}}
        conversation["transcript"][index - 1]["conversation_turn_metrics"] = figures
    assert read(report)["metadata"]["latency"] == {"e2e_latency": 1.5}
    assert read(conversation)["metadata"]["latency"] == {"ttfb": 1.5}


def test_only_what_a_platform_points_to_is_from_its_export():
    call = samples.retell() | {"recording_url": "https://example.com/a.wav"}
    assert read(call)["recordings"][0]["from_export"]
    assert read(call | {"recordings": [{"url": "mine"}]})["recordings"] == [{"url": "mine"}]


def test_the_steps_of_one_vercel_message_stay_in_order():
    tool = {"type": "tool-refund", "toolCallId": "c", "state": "output-error", "errorText": "no"}
    texts = [{"type": "text", "text": text} for text in ("One moment.", "It failed.")]
    parts = [
        {"type": "step-start"},
        texts[0],
        tool | {"input": {}},
        {"type": "step-start"},
        texts[1],
    ]
    call = {"id": "c", "name": "refund", "arguments": {}}
    assert read([{"role": "assistant", "parts": parts}])["messages"] == [
        {"role": "agent", "content": "One moment.", "tool_calls": [call]},
        {"role": "tool", "content": "no", "tool_call_id": "c", "name": "refund", "is_error": True},
        {"role": "agent", "content": "It failed."},
    ]


def test_a_call_that_langchain_gives_twice_counts_once():
    block = {"type": "tool_use", "id": "c", "name": "f", "input": {"a": 1}}
    fields = {"content": [block], "tool_calls": [{"id": "c", "name": "f", "args": {"a": 1}}]}
    dumped = {"lc": 1, "type": "constructor", "id": ["langchain", "AIMessage"], "kwargs": fields}
    [message] = read([dumped])["messages"]
    assert (message["role"], len(message["tool_calls"])) == ("agent", 1)


def restyled(value, pattern, replacement):
    return json.loads(
        re.sub(r'"\w+":', lambda key: re.sub(pattern, replacement, key[0]), json.dumps(value))
    )


def test_dumps_from_an_sdk_for_another_language():
    snake = restyled(samples.vapi(), "[A-Z]", lambda letter: f"_{letter[0].lower()}")
    assert read(snake) == read(samples.vapi())
    camel = restyled(samples.elevenlabs(), "(?<!_)_([a-z])", lambda letter: letter[1].upper())
    assert read(camel) == read(samples.elevenlabs())
    node = samples.livekit()
    node["chat_history"] = restyled(node["chat_history"], "_([a-z])", lambda m: m[1].upper())
    for item in node["chat_history"]["items"]:
        item |= {"createdAt": item["createdAt"] * 1000, "args": item.pop("arguments", None)}
    assert read(node) == read(samples.livekit())


def test_an_unknown_shape_is_named_by_its_keys():
    with pytest.raises(ValueError, match=r"known format. Its keys: turns"):
        read({"turns": []})


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"mesages": []}, "Did you mean 'messages'"),
        ({"messages": [], "recording": []}, "Did you mean 'recordings'"),
        ({"messages": [{"role": "user", "content": "a", "start": 1}]}, "mean 'start_seconds'"),
        ({"messages": [{"role": "user", "line": "private"}]}, r"messages\[0\].line: unknown key"),
        ({"messages": [{"who": "user", "content": "private"}]}, r"\[0\].role: is required"),
        ({"messages": [{"role": "agnet", "content": "a"}]}, "Did you mean 'agent'"),
        ({"messages": ["private"]}, "expected keys and values, not text"),
        ({"messages": [{"role": "user", "content": [{"type": "x"}]}]}, "holds no text"),
        ({"transcript": [{"role": "user", "text": "private"}]}, r"transcript\[0\].content"),
        ({"transcript": [{"role": "user", "start_time": "soon"}]}, r"\[0\].start_time: expected"),
        ({"message": {"type": "tool-calls", "call": {}, "artifact": {}}}, "end-of-call-report"),
    ],
)
def test_what_would_be_lost_is_refused(value, words):
    with pytest.raises(ValueError, match=words) as caught:
        read(value)
    assert "private" not in str(caught.value)


def test_a_logs_own_keys_become_metadata_but_not_the_request():
    value = {"messages": [], "reward": 1, "tools": [{}], "api_key": "k", "metadata": {"a": 2}}
    assert read(value)["metadata"] == {"reward": 1, "a": 2}


def test_openai_oddities():
    broken = {"id": "c", "function": {"name": "f", "arguments": '{"a": '}}
    messages = [
        {"role": "developer", "content": "Be kind."},
        {"role": "assistant", "content": "One moment.", "tool_calls": [broken]},
        {"role": "assistant", "content": None, "function_call": {"name": "g", "arguments": ""}},
        {"role": "function", "name": "g", "content": {"ok": True}},
        {"role": "assistant", "content": None, "refusal": "I can't."},
    ]
    reply = {"message": {"role": "assistant", "content": None, "audio": {"transcript": "Bye."}}}
    call = {"id": "c", "name": "f", "arguments": '{"a": '}
    assert read({"messages": messages, "choices": [reply]})["messages"] == [
        {"role": "system", "content": "Be kind."},
        {"role": "agent", "content": "One moment.", "tool_calls": [call]},
        {"role": "agent", "tool_calls": [{"name": "g", "arguments": {}}]},
        {"role": "tool", "name": "g", "content": '{"ok":true}'},
        {"role": "agent", "content": "I can't."},
        {"role": "agent", "content": "Bye."},
    ]


def test_anthropics_results_come_before_what_the_user_adds():
    result = {"type": "tool_result", "tool_use_id": "c", "content": "no", "is_error": True}
    messages = [
        {"role": "assistant", "content": [{"type": "redacted_thinking", "data": "x"}]},
        {"role": "user", "content": [result, {"type": "text", "text": "Well?"}]},
    ]
    value = {"system": [{"type": "text", "text": "Be kind."}], "messages": messages}
    assert read(value)["messages"] == [
        {"role": "system", "content": "Be kind."},
        {"role": "tool", "content": "no", "tool_call_id": "c", "is_error": True},
        {"role": "user", "content": "Well?"},
    ]


def test_covals_tool_entries():
    entry = {"role": "tool", "is_tool_call": True}
    conversation = read(
        {
            "audio_url": "https://example.com/a.wav",
            "transcript": [
                entry | {"name": "f", "content": '{"arguments": {"a": 1}, "result": "ok"}'},
                entry | {"name": "dtmf_tool", "tool_call_owner": "user", "content": "1"},
                {"role": "assistant", "content": "So", "is_interrupted": True, "firstWordStart": 2},
            ],
        }
    )
    assert conversation["messages"] == [
        {"role": "agent", "tool_calls": [{"name": "f", "arguments": {"a": 1}}]},
        {"role": "tool", "name": "f", "content": "ok"},
        {"role": "agent", "content": "So", "interrupted": True, "start_seconds": 2},
    ]
    assert [event["name"] for event in conversation["events"]] == ["dtmf"]
    assert conversation["recordings"][0]["platform_channels"] == ["agent", "user"]


@pytest.mark.parametrize("wrapper", ["simulation", "simulated_conversation"])
def test_a_coval_simulation_keeps_its_measured_times(wrapper):
    said = {"role": "user", "content": "Hi"}
    press = {"role": "tool", "is_tool_call": True, "name": "dtmf_tool", "tool_call_owner": "user"}
    transcript = [
        said | {"start_offset": 0, "end_offset": 1250},
        said | {"start_timestamp": "2.5", "end_timestamp": "3"},
        said | {"start_time": 4, "end_time": 5, "is_estimated": True},
        press | {"content": '{"arguments": {"digits": "12"}}'},
    ]
    conversation = read({wrapper: {"simulation_id": "s1", "run_id": "r", "transcript": transcript}})
    times = [(m["start_seconds"], m.get("end_seconds")) for m in conversation["messages"]]
    assert times == [(0, 1.25), (2.5, 3), (4, None)]
    assert (conversation["id"], conversation["metadata"]) == ("s1", {"run_id": "r"})
    assert conversation["events"][0]["attributes"]["digit"] == "12"


def test_vapis_duration_is_in_milliseconds_and_its_tracks_are_preferred():
    call = samples.vapi()
    del call["artifact"]["messages"][0]["endTime"]
    call["artifact"]["recording"] = {"stereoUrl": "s"}
    assert read(call)["messages"][0]["end_seconds"] == 2.5
    assert read(call)["recordings"] == [
        {"url": "s", "platform_channels": ["user", "agent"], "from_export": True}
    ]
    call["artifact"]["recording"]["mono"] = {"assistantUrl": "a", "customerUrl": "c"}
    tracks = [{"url": "a", "channels": ["agent"]}, {"url": "c", "channels": ["user"]}]
    assert read(call)["recordings"] == [track | {"from_export": True} for track in tracks]


def test_retells_events_and_a_transcript_without_tools():
    call = samples.retell()
    call["transcript_with_tool_calls"] += [
        {"role": "dtmf", "digit": "#"},
        {"role": "transfer_target", "content": "Branch office.", "words": []},
    ]
    conversation = read(call)
    assert len(conversation["messages"]) == 7
    assert conversation["events"][0] == {"name": "dtmf", "attributes": {"digit": "#"}}
    assert conversation["events"][1]["attributes"] == {"content": "Branch office."}
    del call["transcript_with_tool_calls"]
    assert read(call)["tools_captured"] is False


def test_livekit_speech_before_the_recording_moves_the_recording():
    report = samples.livekit() | {"audio_recording_path": "a.ogg"}
    report["audio_recording_started_at"] += 2
    report["chat_history"]["items"][1]["interrupted"] = True
    conversation = read(report)
    first = conversation["messages"][0]
    assert (first["start_seconds"], first["end_seconds"], first["interrupted"]) == (0, 2, True)
    assert conversation["recordings"][0]["offset_seconds"] == 1.5


def test_livekits_states_stand_in_for_times_that_are_missing_or_reversed():
    report = samples.livekit()
    items = [item for item in report["chat_history"]["items"] if item["type"] == "message"]
    for item, (role, _, start, end) in zip(items, samples.SPEECH, strict=True):
        item["id"] = str(start)
        state = {"type": f"{role}_state_changed"}
        added = {"type": "conversation_item_added", "item": {"id": item["id"]}}
        events = [state | {"new_state": "listening"}, added][:: 1 if role == "user" else -1]
        report["events"].append(state | {"new_state": "speaking", "created_at": samples.T0 + start})
        report["events"] += [event | {"created_at": samples.T0 + end} for event in events]
    del items[0]["metrics"], items[1]["metrics"]
    items[3]["metrics"]["stopped_speaking_at"] = samples.T0 + 4.5
    assert read(report)["messages"] == read(samples.livekit())["messages"]


def test_livekits_creation_times_never_pass_for_speech():
    report = samples.livekit()
    del report["chat_history"]["items"][1]["metrics"]
    assert "start_seconds" not in read(report)["messages"][0]


def test_our_fields_may_be_added_to_a_platforms_object():
    conversation = read(samples.vapi_webhook() | {"test_case": {"expected_behaviors": ["greets"]}})
    assert conversation["test_case"] == {"expected_behaviors": ["greets"]}


def _slots(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in list(keys):
        yield value, key
        yield from _slots(value[key])


ODD = st.sampled_from([None, True, -1, 1e308, 10**400, "", "x", [], [[]], [None], {}, {"a": {}}])


@settings(max_examples=1500)
@given(st.sampled_from([*samples.ALL, *transcript_samples.JSON]), st.integers(0, 10**6), ODD)
def test_any_odd_value_is_read_or_refused_cleanly(sample, position, odd):
    value = json.loads(json.dumps(sample()))
    slots = list(_slots(value))
    holder, key = slots[position % len(slots)]
    holder[key] = odd
    before = copy.deepcopy(value)
    try:
        conversation_from_plain(value)
    except ValueError as error:
        assert str(error)
    assert value == before


SAID = {"role": "assistant", "content": "Done."}
REFUND = [{"name": "refund"}]


@pytest.mark.parametrize(
    ("conversation", "value"),
    [
        ({"messages": [SAID, {"role": "tool", "name": "refund", "content": "ok"}]}, None),
        ({"transcript": [SAID, {"role": "tool", "name": "refund", "content": "ok"}]}, None),
        ({"messages": [SAID], "tool_calls": REFUND}, None),
        ({"messages": [SAID | {"toolInvocations": REFUND}]}, 0),
        ({"messages": [SAID | {"additional_kwargs": {"tool_calls": REFUND}}]}, 0),
        ({"messages": [SAID | {"tool_calls": REFUND}], "tools_called": REFUND}, 0),
        ({"messages": [SAID], "tools": REFUND, "tool_calls": [], "parallel_tool_calls": True}, 1),
    ],
)
def test_calls_that_could_not_be_read_are_not_taken_for_none(score, conversation, value):
    assert score({"check": {"tool_calls": {"forbidden": ["refund"]}}}, conversation).value == value


@pytest.mark.parametrize("content", [None, ""])
def test_words_beside_an_empty_content_are_not_lost_unseen(content):
    message = {"role": "assistant", "content": content, "text": "I promise."}
    assert said({"messages": [message]}) == ["I promise."]


def said(value):
    return [message.get("content") for message in read(value)["messages"]]


def test_a_sentence_that_is_split_into_parts_stays_whole():
    def parts(*texts, cited=None):
        content = [{"type": "text", "text": t, "citations": [{}] * (t == cited)} for t in texts]
        return said([{"role": "assistant", "content": content}])

    assert parts("It is (", "recorded", ").", cited="recorded") == ["It is (recorded)."]
    assert parts("It may be ", "recorded.", "Hello") == ["It may be recorded.\nHello"]


ASKED, ANSWER = {"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}


@pytest.mark.parametrize(
    "reply",
    [
        {"choices": [{"message": ANSWER}]},
        {"output": [{"type": "reasoning"}, ANSWER]},
        {"response": {"choices": [{"message": ANSWER}]}},
        {"response": ANSWER | {"type": "message", "stop_reason": "end_turn"}},
    ],
)
def test_a_reply_that_is_logged_beside_its_request_is_read_once(reply):
    for messages in ([ASKED], [ASKED, ANSWER]):
        assert said({"messages": messages} | reply) == ["Hi", "Yes?"]
    assert said({"input": [ASKED]} | reply) == ["Hi", "Yes?"]


def test_an_input_or_output_that_is_no_message_is_metadata():
    own = {"input": "case 7", "output": {"booked": True}}
    assert read({"messages": [ASKED]} | own)["metadata"] == own


def test_words_are_not_lost_under_their_other_key():
    assert said({"transcript": [{"role": "user", "content": "", "message": "Hi"}]}) == ["Hi"]
    assert said({"artifact": {"messages": [ASKED]}}) == ["Hi"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"type": "status-update"}, "only end-of-call-report"),
        ({"type": "end-of-call-report", "artifact": {"transcript": "AI: Hi"}}, "messages: is miss"),
    ],
)
def test_a_vapi_webhook_without_its_messages_is_refused(body, cause):
    with pytest.raises(ValueError, match=cause):
        read({"message": body | {"call": {"id": "c"}}})
