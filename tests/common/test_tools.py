import pytest
from hypothesis import given
from hypothesis import strategies as st

from talkgauge.v1.conversation_pb2 import Conversation, Message, Span, ToolCall
from talkgauge_common.conversation.tools import tool_uses

USER = Message(role="ROLE_USER", content="And?")


def calls(*pairs):
    return Message(role="ROLE_AGENT", tool_calls=[ToolCall(id=i, name=n) for i, n in pairs])


def result(content, call_id="", name=""):
    return Message(role="ROLE_TOOL", content=content, tool_call_id=call_id, name=name)


@pytest.mark.parametrize(
    ("messages", "expected"),
    [
        ([calls("1a", "2a"), result("y", "2"), result("x", "1")], ["x", "y"]),
        ([calls("1a"), USER, calls("1a"), result("y", "1")], [None, "y"]),
        ([calls("1a", "1b"), result("y", "1", "b"), result("x", "1", "a")], ["x", "y"]),
        ([calls("1a"), calls("1b"), result("x", "1"), result("y", "1")], ["x", "y"]),
        ([calls("1a", "2b"), result("y", name="b"), result("x")], ["x", "y"]),
        ([calls(("", "a")), result("x", "9")], ["x"]),
        ([calls("1a"), USER, result("", "1"), result("again", "1")], [""]),
        ([result("early", "1"), calls("1a"), result("other", "2")], [None]),
    ],
)
def test_a_result_goes_to_its_call(messages, expected):
    assert [use.result for use in tool_uses(Conversation(messages=messages))] == expected


@given(st.lists(st.lists(st.tuples(st.sampled_from("12"), st.sampled_from("ab")), min_size=1)))
def test_results_in_order_find_their_calls_however_ids_repeat(rounds):
    messages, count = [USER], 0
    for pairs in rounds:
        messages.append(calls(*pairs))
        messages += [result(str(count + at), *pair) for at, pair in enumerate(pairs)]
        count += len(pairs)
    uses = tool_uses(Conversation(messages=messages))
    assert [use.result for use in uses] == [str(at) for at in range(count)]


def test_the_trace_fills_in_only_where_messages_hold_no_calls():
    spans = [
        Span(start_time_unix_nano=3 * 10**9, tool_call=ToolCall(name="t"), is_error=True),
        Span(start_time_unix_nano=10**9),
        Span(name="untimed"),
    ]
    [use] = tool_uses(Conversation(messages=[USER], spans=spans))
    assert (use.call.name, use.start_seconds, use.is_error) == ("t", 2, True)
    [use] = tool_uses(Conversation(messages=[calls("1a")], spans=spans))
    assert use.call.name == "a"


def test_no_calls_is_not_the_same_as_none_captured():
    assert tool_uses(Conversation(messages=[USER])) == []
    assert tool_uses(Conversation(messages=[USER], tools_captured=False)) is None
    assert tool_uses(Conversation(messages=[USER, {"role": "ROLE_TOOL"}])) is None
    assert tool_uses(Conversation()) is None
