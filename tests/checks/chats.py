"""Short ways to write conversations and checks."""


def chat(*lines, timed=False, **more):
    """A line is "role: text", or "call: name" for a tool call. Timed ones begin 10 s apart."""
    messages = []
    for at, line in enumerate(lines):
        role, _, text = line.partition(": ")
        message = {"role": role, "content": text}
        if role == "call":
            message = {"role": "agent", "tool_calls": [{"name": text}]}
        elif role == "error":
            message = {"role": "tool", "content": text, "is_error": True}
        times = {"start_seconds": 10 * at, "end_seconds": 10 * at + 2} if timed else {}
        messages.append(message | times)
    return {"messages": messages, **more}


def check(kind, /, **spec):
    return {"check": {kind: spec}}


def suite(**metrics):
    return {"metrics": [{"name": name, **metric} for name, metric in metrics.items()]}
