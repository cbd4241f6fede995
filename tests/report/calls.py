"""Conversations and findings that the report's tests share."""

from tests.support.metrics import field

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
    {"start_seconds": 3, "end_seconds": 3.2, "role": "ROLE_USER"},
    {"message_index": 3, "label": "i promise tomorrow"},
]


def with_findings(evaluation, findings):
    for finding in findings:
        evaluation.proto.results[0].timeline.add(**finding)
    return evaluation


def chat(name, *said, **metadata):
    """A conversation in which the user says these things."""
    messages = [{"role": "user", "content": text} for text in said]
    return {"id": name, "messages": messages, "metadata": metadata}


def exchange(n, result, **times):
    """A call of tool N, and its result."""
    called = {"id": str(n), "name": f"tool{n}", "arguments": {"n": n}}
    return [
        {"role": "agent", "tool_calls": [called], **times},
        {"role": "tool", "tool_call_id": str(n), "content": result},
    ]


def long_chat():
    """150 tool calls, among messages of many heights."""
    messages = []
    for n in range(150):
        messages += [{"role": "user", "content": "A line.\n" * (n * 7 % 40)}, *exchange(n, "ok")]
    messages += [{"role": "agent", "content": "Goodbye.\n" * 30}] * 5
    return {"id": "long", "messages": messages}
