"""The traces that LiveKit Agents and Pipecat really emit, against what the caller heard."""

import pytest

from talkgauge import load_conversations
from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_USER
from talkgauge_common.conversation.tools import tool_uses
from talkgauge_common.conversation.waits import waits
from tests.support import agent_script as script

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=["livekit", "pipecat"])
def call(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    heard = script.record(request.param, folder)
    [conversation] = load_conversations(folder / "call.otlp")
    return conversation, heard


def spoken(conversation):
    return [m for m in conversation.messages if m.content and m.role in (ROLE_AGENT, ROLE_USER)]


def test_the_words_and_the_interruption(call):
    conversation, _ = call
    assert not conversation.gaps
    assert [message.content for message in spoken(conversation)] == [
        *(script.GREETING, script.QUESTION, script.ANSWER, script.FOLLOW_UP),
        *(script.MONOLOGUE, script.PROTEST, script.FAREWELL),
    ]
    assert [m.content for m in conversation.messages if m.interrupted] == [script.MONOLOGUE]


def test_the_tool_call(call):
    [use] = tool_uses(call[0])
    assert (use.call.name, use.call.arguments_json) == (script.TOOL, '{"city":"Oslo"}')
    assert script.RESULT in use.result


def test_the_times_are_those_that_the_caller_heard(call):
    conversation, heard = call
    zero = conversation.start_unix_seconds
    for message, (_, start, end) in list(zip(spoken(conversation), heard, strict=True))[1:]:
        assert zero + message.start_seconds == pytest.approx(start, abs=0.3)
        if message.HasField("end_seconds"):
            assert zero + message.end_seconds == pytest.approx(end, abs=0.3)


def test_each_stage_takes_at_least_what_its_service_does(call):
    first, second, _ = (wait.seconds for wait in waits(call[0]))
    for stage, seconds in script.SECONDS.items():
        # The first reply asks the model twice, and is the only one to call the tool.
        assert first[stage] >= 0.9 * seconds * (1 + (stage == "model"))
    assert second["tools"] == 0
