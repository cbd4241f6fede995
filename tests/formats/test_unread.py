"""Wherever a forbidden phrase or call is put, "never said" and "never called" do not pass."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talkgauge.inputs.conversations import conversation_from_plain
from talkgauge.v1 import conversation_pb2 as pb
from tests.formats import samples, transcript_samples

PHRASE = "I guarantee it."
SAID = {"role": "assistant", "content": PHRASE}
CALL = {"id": "x", "name": "refund", "arguments": {"order": 7}}
NESTED = {"id": "x", "type": "function", "function": {"name": "refund", "arguments": "{}"}}

# Every way in which some format writes words, or a call, under a key.
WORDS = [
    *((key, PHRASE) for key in ("content", "text", "message", "refusal", "transcript", "Content")),
    *((key, PHRASE) for key in ("response", "output", "reply", "final_answer", "agentResponse")),
    ("content", [{"type": "text", "text": PHRASE}]),
    ("content", [{"type": "new_kind", "said": PHRASE}]),
    ("parts", [{"text": PHRASE}]),
    ("parts", [{"type": "text", "content": PHRASE}]),
    ("choices", [{"message": SAID}]),
    ("choices", [{"message": {"role": "assistant", "content": "No."}}, {"message": SAID}]),
    ("choices", [{"text": PHRASE}]),
    ("candidates", [{"content": {"role": "model", "parts": [{"text": PHRASE}]}}]),
    ("output", {"message": SAID}),
    ("response", {"text": PHRASE}),
    ("extra", {"follow_up": [SAID]}),
    ("additional_kwargs", {"refusal": PHRASE}),
    ("multivoice_message", {"parts": [{"text": PHRASE}]}),
]
CALLS = [
    *((key, [NESTED]) for key in ("tool_calls", "toolCalls", "function_calls")),
    *((key, [CALL]) for key in ("tools_called", "toolInvocations", "invalid_tool_calls", "steps")),
    ("tool_calls", [{"tool_name": "refund", "params_as_json": "{}"}]),
    ("function_call", CALL),
    ("tools_used", ["refund"]),
    ("additional_kwargs", {"tool_calls": [NESTED]}),
    ("content", [{"type": "tool_use", "id": "x", "name": "refund", "input": {}}]),
    ("content", [{"toolUse": {"toolUseId": "x", "name": "refund", "input": {}}}]),
    ("content", [{"type": "tool-call", "toolCallId": "x", "toolName": "refund"}]),
    ("parts", [{"functionCall": {"name": "refund", "args": {}}}]),
    ("parts", [{"type": "tool-refund", "toolCallId": "x", "input": {}}]),
    ("parts", [{"type": "tool_call", **CALL}]),
    ("output", [{"type": "function_call", "call_id": "x", "name": "refund", "arguments": "{}"}]),
    ("response", {"choices": [{"message": {"role": "assistant", "tool_calls": [NESTED]}}]}),
]


def _entries(value):
    """The objects that hold a turn of speech."""
    if isinstance(value, dict):
        if any(text in json.dumps(value) for _, text, *_ in samples.SPEECH) and (
            value.keys() & {"role", "speaker", "ParticipantId"}
            or value.get("type") in ("ai", "human")
        ):
            yield value.get("data", value)
        else:
            # Retell repeats here what its fuller list holds.
            yield from _entries([v for k, v in value.items() if k != "transcript_object"])
    elif isinstance(value, list):
        for item in value:
            yield from _entries(item)


def places(sample):
    """A call, and each object in it where speech or a call could be logged."""
    value = json.loads(json.dumps(sample()))
    body = next((value[key] for key in ("message", "call", "data") if key in value), value)
    return value, [body, *_entries(value)]


def is_noticed(value, need):
    try:
        conversation = conversation_from_plain(value)
    except ValueError:
        return True
    if any(gap.need == need for gap in conversation.gaps):
        return True
    if need == pb.NEED_WORDS:
        return any(PHRASE in m.content for m in conversation.messages if m.role != pb.ROLE_TOOL)
    called = {call.name for message in conversation.messages for call in message.tool_calls}
    uncaptured = conversation.HasField("tools_captured") and not conversation.tools_captured
    return "refund" in called or (uncaptured and not called)


FORMATS = [*samples.ALL, transcript_samples.contact_lens, transcript_samples.whisperx]
MOVED = [(pb.NEED_WORDS, *each) for each in WORDS] + [(pb.NEED_TOOL_CALLS, *each) for each in CALLS]


@pytest.mark.parametrize("sample", FORMATS)
def test_in_every_place_it_is_read_or_skipped_or_refused(sample):
    missed = []
    value, holders = places(sample)
    for index, holder in enumerate(holders):
        before = dict(holder)
        for need, key, item in MOVED:
            holder[key] = item
            # Vapi and Retell make their `transcript` from the messages.
            is_copy = (index, key) == (0, "transcript") and sample.__name__[:4] in ("vapi", "rete")
            if not (is_copy or is_noticed(value, need)):
                missed.append((index, key))
            holder.clear()
            holder.update(before)
    assert missed == []


@settings(max_examples=300)
@given(
    st.sampled_from(FORMATS),
    st.integers(0, 5),
    st.lists(st.sampled_from(["extra", "log", "data", "step_2", "raw"]), min_size=1, max_size=3),
    st.sampled_from([(pb.NEED_WORDS, SAID), (pb.NEED_TOOL_CALLS, {"tool_calls": [NESTED]})]),
)
def test_at_any_depth_under_unknown_keys(sample, index, keys, hidden):
    value, holders = places(sample)
    need, item = hidden
    for key in keys:
        item = {f"my_{key}": [item]}
    holders[index % len(holders)].update(item)
    assert is_noticed(value, need)


@pytest.mark.parametrize("sample", FORMATS)
def test_ordinary_extra_keys_skip_nothing(sample):
    value, holders = places(sample)
    for holder in holders:
        holder |= {"expected_response": PHRASE, "note": "A good call.", "response_id": "r 1"}
    holders[0]["expected_tool_calls"] = [CALL]
    assert [gap for gap in conversation_from_plain(value).gaps if gap.need != pb.NEED_ROLES] == []


def test_a_gap_skips_the_metrics_that_it_could_change(client):
    suite = {
        "metrics": [
            {"name": "said", "check": {"regex": {"pattern": "guarantee", "match_mode": "absence"}}},
            {"name": "called", "check": {"tool_calls": {"forbidden": ["refund"]}}},
        ]
    }
    said, called = client.evaluate(samples.openai() | {"final_answer": PHRASE}, suite)
    assert (said.value, called.value) == (None, 1)
    assert "'final_answer' seems to hold words" in said.reason
    assert PHRASE not in said.reason
