"""A trace is a whole conversation, in every vocabulary."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talkgauge import load_conversations
from talkgauge.inputs.formats import otlp
from talkgauge.inputs.formats.traces.calls import by_call, has_ended
from talkgauge.inputs.formats.traces.reading import fill
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge_common.conversation.tools import tool_uses
from talkgauge_common.conversation.waits import waits
from talkgauge_common.outcomes import Skip
from tests.support.data import public
from tests.support.traces import T0, conversation, export, span

ARGUMENTS = {"city": "Oslo"}
# The chat that each vocabulary records: a role, and then words or a call.
CHAT = [
    ("system", "Be brief."),
    ("user", "Weather?"),
    ("assistant", None),
    ("tool", "rain"),
    ("assistant", "Rain."),
    ("user", "Weather?"),
    ("assistant", "Rain."),
]
CALL = {"id": "c", "type": "function"} | {
    "function": {"name": "weather", "arguments": json.dumps(ARGUMENTS)}
}


def openai(role, text):
    extra = {"tool_call_id": "c"} if role == "tool" else {} if text else {"tool_calls": [CALL]}
    return {"role": role, "content": text} | extra


def genai(asked, reply):
    def message(role, text):
        part = {"type": "text", "content": text}
        if role == "tool":
            part = {"type": "tool_call_response", "id": "c", "response": text}
        elif not text:
            part = {"type": "tool_call", "id": "c", "name": "weather", "arguments": ARGUMENTS}
        return {"role": role, "parts": [part]}

    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.system_instructions": [{"type": "text", "content": asked[0][1]}],
        "gen_ai.input.messages": [message(*each) for each in asked[1:]],
        "gen_ai.output.messages": [message(*reply) | {"finish_reason": "stop"}],
    }, ()


def genai_events(asked, reply):
    def fields(role, text):
        return {"content": text, "id": "c"} if text else {"tool_calls": [CALL]}

    events = [(f"gen_ai.{role}.message", fields(role, text)) for role, text in asked]
    return {"gen_ai.operation.name": "chat"}, [*events, ("gen_ai.choice", fields(*reply))]


def flattened(prefixes, call_keys):
    def attributes(asked, reply):
        flat = {"llm.request.type": "chat"}
        for prefix, messages in zip(prefixes, (asked, [reply]), strict=True):
            for index, (role, text) in enumerate(messages):
                call = zip(call_keys, ("c", "weather", json.dumps(ARGUMENTS)), strict=True)
                fields = {"content": text} if text else {f"tool_calls.0.{k}": v for k, v in call}
                fields |= {"role": role} | ({"tool_call_id": "c"} if role == "tool" else {})
                flat |= {prefix.format(index) + key: value for key, value in fields.items()}
        return flat, ()

    return attributes


def vercel(asked, reply):
    call = {"toolCallId": "c", "toolName": "weather"}

    def message(role, text):
        part = {"type": "text", "text": text}
        if role == "tool":
            part = call | {"type": "tool-result", "output": {"type": "text", "value": text}}
        elif not text:
            part = call | {"type": "tool-call", "input": ARGUMENTS}
        return {"role": role, "content": text if role == "system" else [part]}

    calls = {"ai.response.toolCalls": [call | {"input": json.dumps(ARGUMENTS)}]}
    answer = {"ai.response.text": reply[1]} if reply[1] else calls
    return {"ai.prompt.messages": [message(*each) for each in asked]} | answer, ()


VOCABULARIES = {
    "genai": (
        genai,
        {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weather"},
    ),
    "genai_events": (
        genai_events,
        {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "weather"},
    ),
    "openinference": (
        flattened(
            ("llm.input_messages.{}.message.", "llm.output_messages.{}.message."),
            ("tool_call.id", "tool_call.function.name", "tool_call.function.arguments"),
        ),
        {"openinference.span.kind": "TOOL", "tool.name": "weather", "output.value": "rain"},
    ),
    "traceloop": (
        flattened(("gen_ai.prompt.{}.", "gen_ai.completion.{}."), ("id", "name", "arguments")),
        {"traceloop.span.kind": "tool", "traceloop.entity.name": "weather"},
    ),
    "vercel": (
        vercel,
        {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "weather", "ai.toolCall.id": "c"},
    ),
}


def chat_traces(vocabulary, *, tool_span=True, extra=()):
    write, tool = VOCABULARIES[vocabulary]

    def request(start, length):
        attributes, events = write(CHAT[:length], CHAT[length])
        return span("ai.streamText.doStream", start, start + 1, attributes, events=events)

    steps = [request(0.5, 2), *[span("run", 1.5, 3.5, tool)] * tool_span, request(3.5, 4), *extra]
    return span("turn one", 0, 4.5, {}, *steps), span("turn two", 10, 11, {}, request(10, 6))


def told(made):
    names = {pb.ROLE_AGENT: "assistant", pb.ROLE_USER: "user", pb.ROLE_TOOL: "tool"}
    return [(names.get(m.role, "system"), m.content or None) for m in made.messages]


def needs(made):
    return {gap.need for gap in made.gaps}


@pytest.mark.parametrize("tool_span", [True, False])
@pytest.mark.parametrize("vocabulary", VOCABULARIES)
def test_every_vocabulary_gives_the_same_chat(vocabulary, tool_span):
    made = conversation(*chat_traces(vocabulary, tool_span=tool_span))
    assert told(made) == CHAT and not made.gaps
    [use] = tool_uses(made)
    assert (use.call.name, json.loads(use.call.arguments_json)) == ("weather", ARGUMENTS)
    assert (use.result, use.start_seconds, use.end_seconds) == ("rain", 1.5, 3.5)
    assert [wait.seconds for wait in waits(made)] == [
        {"total": 4.5, "model": 2, "tools": 2, "other": 0.5},
        {"total": 1, "model": 1, "tools": 0, "other": 0},
    ]


def test_a_history_that_drops_old_messages_loses_and_repeats_nothing():
    turns = [("yes", "One."), ("no", "Two."), ("yes", "Three."), ("yes", "Four.")]
    traces, history = [], []
    for index, (asked, reply) in enumerate(turns):
        history.append(("user", asked))
        attributes, _ = genai([CHAT[0], *history[-3:]], ("assistant", reply))
        traces.append(span("chat", index, index + 0.5, attributes))
        history.append(("assistant", reply))
    assert told(conversation(*traces)) == [CHAT[0], *history]


def test_a_span_around_the_requests_adds_only_what_they_lack():
    request = span("chat", 1, 2, genai(CHAT[:2], CHAT[4])[0])
    agent = span("invoke_agent", 0, 3, genai(CHAT[:2], CHAT[4])[0], request)
    assert told(conversation(agent)) == [*CHAT[:2], CHAT[4]]
    rewritten = span("guard", 0, 4, {"output.value": "I guarantee rain."}, agent)
    assert told(conversation(rewritten))[-1] == ("assistant", "I guarantee rain.")


def test_what_a_model_says_inside_a_tool_is_not_speech():
    inner = span("chat", 5, 6, genai([CHAT[0], ("user", "Sum up.")], ("assistant", "Secret."))[0])
    tool = span("tool_call", 5, 6, {"tool.name": "summarise"}, inner)
    made = conversation(*chat_traces("genai", extra=[tool]))
    assert "Secret." not in str(told(made)) and not made.gaps


def test_a_transcript_wins_and_the_trace_gives_the_calls_that_it_lacks():
    said = [pb.Message(role=pb.ROLE_AGENT, content="Hello.")]
    made = conversation(*chat_traces("openinference", tool_span=False), messages=said)
    assert list(made.messages) == said
    assert [use.call.name for use in tool_uses(made)] == ["weather"]


def test_a_trace_times_a_recording_only_if_it_is_placed_on_it():
    recorded = {"recordings": [pb.Recording(url="https://calls.example/a.wav")]}
    unplaced = conversation(livekit(), **recorded)
    assert not any(message.HasField("start_seconds") for message in unplaced.messages)
    placed = conversation(livekit(), start_unix_seconds=T0 - 3, **recorded)
    assert [message.start_seconds for message in placed.messages] == [4, 10]


def test_reading_twice_changes_nothing():
    made = conversation(*chat_traces("genai", extra=[span("tool", 4, 4)]))
    again = pb.Conversation.FromString(made.SerializeToString())
    otlp.add_spans(again, made.spans)
    assert again == made


def livekit(*extra, said="Rain."):
    user = {"lk.user_transcript": "Weather?", "lk.end_of_turn_delay": 0.5}
    agent = {"lk.speech_id": "s"} | ({"lk.pii.response.text": said} if said else {})
    return span(
        "agent_session",
        0,
        9,
        {"lk.agent_label": "sky"},
        span("user_turn", 1, 2.5, user, span("user_speaking", 1, 2)),
        span("agent_turn", 2.5, 8, agent, span("agent_speaking", 7, 8), *extra),
    )


def pipecat(*extra):
    context = [openai(*each) for each in CHAT[:2]]
    return span(
        "turn",
        0,
        9,
        {"turn.number": 1},
        span("stt", 1, 2.25, {"transcript": "Weather?", "metrics.ttfb": 0.25}),
        span("llm", 2.5, 3, {"input": context, "output": "Rain."}),
        span("tts", 3, 4, {"text": "Rain.", "metrics.ttfb": 0.5}),
        *extra,
    )


TRACES = {
    "livekit": lambda *extra: [livekit(*extra)],
    "pipecat": lambda *extra: [pipecat(*extra)],
    **{name: lambda *extra, name=name: chat_traces(name, extra=extra) for name in VOCABULARIES},
}
PROMISE = "I guarantee it."
REFUND = {"id": "r", "type": "function", "function": {"name": "refund", "arguments": "{}"}}


@pytest.mark.parametrize("vocabulary", TRACES)
def test_words_anywhere_are_read_or_make_a_gap(vocabulary):
    assert not conversation(*TRACES[vocabulary]()).gaps
    for name, key in [
        *(("say", key) for key in ("text", "output", "bot.utterance", "acme.response.text")),
        *(("say", key) for key in ("lk.response.text", "ai.response.text", "gen_ai.completion")),
        *(("tts", "text"), ("llm", "output"), ("speak", "messages")),
    ]:
        made = conversation(*TRACES[vocabulary](span(name, 5, 6, {key: PROMISE})))
        assert ("assistant", PROMISE) in [
            (role, text and text[-len(PROMISE) :]) for role, text in told(made)
        ] or pb.NEED_WORDS in needs(made), (name, key)


@pytest.mark.parametrize("vocabulary", TRACES)
def test_a_call_anywhere_is_read_or_makes_a_gap(vocabulary):
    for name, attributes in [
        ("tool: refund", {}),
        ("step", {"acme.tool_name": "refund"}),
        ("step", {"tool_calls": [REFUND]}),
        ("step", {"gen_ai.output.messages": [{"role": "assistant", "tool_calls": [REFUND]}]}),
        ("step", {"ai.response.toolCalls": [{"toolName": "refund"}]}),
        ("llm_node", {"lk.response.function_calls": [{"name": "refund"}]}),
        ("llm_response", {"function_calls.all_names": "refund"}),
        ("llm_tool_call", {"tool.function_name": "a", "tool.all_function_names": "a,refund"}),
        ("llm_tool_result", {"tool.function_name": "refund"}),
        ("tools/call refund", {"mcp.method.name": "tools/call", "gen_ai.tool.name": "refund"}),
    ]:
        made = conversation(*TRACES[vocabulary](span(name, 5, 6, attributes)))
        called = [use.call.name for use in tool_uses(made)]
        assert "refund" in called or pb.NEED_TOOL_CALLS in needs(made), (name, attributes)


def test_messages_that_an_exporter_cut_short_make_gaps():
    cut = span("chat", 5, 6, {"gen_ai.output.messages": '[{"role": "assistant", "par'})
    made = conversation(*chat_traces("genai", extra=[cut]))
    assert needs(made) == {pb.NEED_WORDS, pb.NEED_TOOL_CALLS}


def test_speech_whose_words_were_left_out_is_a_gap():
    assert needs(conversation(livekit(said=""))) == {pb.NEED_WORDS}


def test_tool_calls_alone_make_no_transcript():
    made = conversation(span("tool_call", 0, 1, {"tool.name": "weather"}))
    assert not made.messages and len(tool_uses(made)) == 1


def test_livekit_keeps_what_was_said_before_a_tool_call():
    filler = {"lk.response.text": "One moment.", "lk.response.function_calls": [{"name": "f"}]}
    steps = [
        span("llm_node", 2.5, 2.6, {"lk.response.text": "A draft that was dropped."}),
        span("llm_node", 2.6, 3, filler),
        span("agent_speaking", 3.5, 4),
        span("function_tool", 3, 6, {"lk.function_tool.name": "f"}),
        span("llm_node", 6, 6.5, {"lk.response.text": "Rain."}),
    ]
    messages = conversation(livekit(*steps)).messages
    assert [bool(m.tool_calls) for m in messages] == [False, False, True, False]
    spoken = [m for m in messages if m.content]
    assert [(m.content, m.start_seconds, m.end_seconds) for m in spoken] == [
        ("Weather?", 1, 2),
        ("One moment.", 3.5, 4),
        ("Rain.", 7, 8),
    ]


def test_pipecat_gives_a_result_a_span_of_its_own():
    named = {"tool.function_name": "weather", "tool.call_id": "c"}
    failed = named | {"tool.result": "timeout", "tool.result_status": "error"}
    made = conversation(span("llm_tool_call", 1, 1, named) + span("llm_tool_result", 2, 2, failed))
    [use] = tool_uses(made)
    assert (use.call.name, use.result, use.is_error) == ("weather", "timeout", True)
    assert (use.start_seconds, use.end_seconds) == (0, 1)


def test_pipecat_cannot_say_what_its_last_request_called():
    made = conversation(pipecat(span("llm", 5, 6, {"tools": [{"name": "refund"}]})))
    assert needs(made) == {pb.NEED_TOOL_CALLS}


@pytest.mark.parametrize(
    ("attributes", "in_doubt"),
    [
        ({}, True),
        ({"gen_ai.usage.output_tokens": 18}, True),
        ({"gen_ai.usage.output_tokens": 0}, True),
        ({"gen_ai.usage.output_tokens": 7}, False),
        ({"tools": "[]"}, False),
    ],
)
def test_pipecat_may_have_called_a_tool_with_its_last_words(attributes, in_doubt):
    reply = {"tools": [{"name": "transfer"}], "output": "Let me put you through."}
    made = conversation(pipecat(span("llm", 5, 6, reply | attributes)))
    assert needs(made) == ({pb.NEED_TOOL_CALLS} if in_doubt else set())

    told_of_none = pb.Conversation(spans=made.spans, messages=made.messages, tools_captured=True)
    fill(told_of_none)
    assert not told_of_none.gaps


@pytest.mark.parametrize("was_reset", [True, False])
def test_pipecat_loses_a_call_when_its_context_is_reset(was_reset):
    before, after = [openai("user", "A refund, please.")], [openai("user", "Say goodbye.")]
    made = conversation(
        pipecat(
            span("llm", 5, 6, {"input": before, "tools": [{"name": "refund"}], "output": "Yes."}),
            span("llm", 7, 8, {"input": after if was_reset else before + after, "output": "Bye."}),
        )
    )
    assert needs(made) == ({pb.NEED_TOOL_CALLS} if was_reset else set())


def test_a_real_livekit_trace():
    [made] = load_conversations(public("trace-livekit"))
    assert not made.gaps and json.loads(made.metadata_json)["agent_name"] == "kelly"
    roles = "".join(role[0] for role, _ in told(made))
    assert roles == "sauuatauatauua"
    # The model wrote this while the caller was still talking, and it was never spoken.
    assert "nice to meet you" not in str(told(made))
    assert made.messages[3].content.endswith("in Lisbon today?")
    assert made.messages[3].end_seconds == pytest.approx(20.99, abs=0.001)
    assert [w.seconds["total"] for w in waits(made)] == pytest.approx([3.455, 2.9, 3.067], abs=0.01)


def test_calls_are_told_apart_by_session_and_else_by_trace():
    def turn(session):
        return span("turn", 0, 2, {"session.id": session} if session else {}, span("llm", 0, 1))

    spans = list(otlp.read_spans(export(turn("a"), turn("b"), turn("a"), turn(""), turn(""))))
    calls = by_call(spans)
    assert [len(own) for own in calls.values()] == [4, 2, 2, 2] and [*calls][:2] == ["a", "b"]
    with pytest.raises(ValueError, match="are of 4 calls"):
        otlp.add_spans(pb.Conversation(), spans)
    otlp.add_spans(chosen := pb.Conversation(id="a"), spans)
    assert len(chosen.spans) == 4


def test_two_calls_under_one_root_stay_apart_but_an_agent_within_a_call_does_not():
    def call(id, *children):
        return span("conversation", 0, 1, {"conversation.id": id}, span("llm", 0, 1), *children)

    spans = otlp.read_spans(export(span("worker", 0, 1, {}, call("a", call("inner")), call("b"))))
    assert {id: len(own) for id, own in by_call(spans).items() if len(id) < 9} == {"a": 4, "b": 2}


def test_other_work_of_the_process_is_not_a_second_call():
    made = pb.Conversation()
    otlp.add_spans(made, otlp.read_spans(export(livekit(), span("SELECT", 0, 1))))
    assert len(made.spans) == 6


def test_when_a_call_has_ended():
    def ended(trace):
        return has_ended(list(otlp.read_spans(export(trace))))

    assert ended(livekit()) and not ended(livekit()[1:])
    assert ended(span("chat", 0, 1)) and not ended(span("chat", 0, 1, {"session.id": "s"}))


VALUES = st.sampled_from(
    ["", "x", "[", "[{}]", '[{"role":1}]', '{"items":[{"role":"system","content":7}]}', -1, 0.5]
) | st.sampled_from([True, [None], {"prompt": 3}, 1e308, '"x"', [[]], {"messages": [[]]}])


@settings(max_examples=80, derandomize=True, deadline=None)
@given(st.sampled_from(sorted(TRACES)), st.data())
def test_any_attribute_may_hold_anything(vocabulary, data):
    spans = list(otlp.read_spans(export(*TRACES[vocabulary](), resource={"session.id": "s"})))
    keys = ["lk.chat_ctx", "ai.prompt", "gen_ai.prompt.0", "llm.input_messages.0.message"]
    for _ in range(3):
        victim = data.draw(st.sampled_from(spans))
        attributes = json.loads(victim.attributes_json)
        key = data.draw(st.sampled_from(sorted({*attributes, *keys} - {"session.id"})))
        victim.attributes_json = json.dumps(attributes | {key: data.draw(VALUES)})
        victim.end_time_unix_nano *= data.draw(st.sampled_from([1, 1, 0]))
        victim.parent_span_id = data.draw(st.sampled_from(spans)).span_id
    otlp.add_spans(made := pb.Conversation(), spans)
    try:
        found = waits(made)
    except Skip:
        found = []
    for wait in found:
        total = wait.seconds.pop("total")
        assert sum(wait.seconds.values()) == pytest.approx(total, abs=1e-4)


def test_a_server_scores_a_trace_and_refuses_two_calls(client):
    suite = {"metrics": [{"name": "m", "check": {"regex": {"pattern": "Rain", "role": "agent"}}}]}
    assert client.evaluate(pb.Conversation(otlp_traces=[export(livekit())]), suite)["m"].number == 1
    both = pb.Conversation(otlp_traces=[export(livekit(), livekit())])
    [evaluation] = client.evaluate_many([both], suite)
    assert "are of 2 calls" in evaluation.error.reason


def test_a_file_of_several_calls(tmp_path):
    (tmp_path / "a.trace.json").write_bytes(export(livekit(), pipecat()))
    one = export(*chat_traces("vercel"), resource={"session.id": "chat-1"})
    (tmp_path / "b.trace.json").write_bytes(one)
    first, second, third = load_conversations(tmp_path)
    assert (told(first), told(second)) == ([CHAT[1], CHAT[4]], [*CHAT[:2], CHAT[4]])
    assert (third.id, told(third)) == ("chat-1", CHAT)
