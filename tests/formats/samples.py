"""One made-up call, as each platform would write it, and a recording that fits it."""

import io
import json
from datetime import UTC, datetime

import numpy as np
import soundfile

T0 = 1_790_000_000
ARGUMENTS = {"account": 1234567890123456789, "note": "café"}
RESULT = '{"balance": 120}'
METADATA = {"csat": 4}
SPEECH = [
    ("agent", "Hello, this call may be recorded.", 0.5, 2.5),
    ("user", "What is my balance?", 3.0, 4.5),
    ("agent", "You have 120 euros.", 6.25, 8.0),
    ("user", "Thank you, and is that all?", 8.5, 10.0),
    ("agent", "That is all of it.", 10.75, 12.0),
]
CALLED, ANSWERED, ENDED = 5.0, 5.5, 13


def _around(say, *tool_entries, agent="assistant"):
    entries = [say(agent if role == "agent" else role, *rest) for role, *rest in SPEECH]
    return [*entries[:2], *tool_entries, *entries[2:]]


def _iso(seconds):
    return datetime.fromtimestamp(T0 + seconds, UTC).isoformat().replace("+00:00", "Z")


def _openai_call():
    function = {"name": "get_balance", "arguments": json.dumps(ARGUMENTS)}
    return {"id": "c1", "type": "function", "function": function}


def talkgauge():
    call = {"id": "c1", "name": "get_balance", "arguments": ARGUMENTS}
    messages = _around(
        lambda r, text, a, b: {"role": r, "content": text, "start_seconds": a, "end_seconds": b},
        {"role": "agent", "tool_calls": [call], "start_seconds": CALLED},
        {"role": "tool", "tool_call_id": "c1", "content": RESULT, "start_seconds": ANSWERED},
        agent="agent",
    )
    return {"id": "call-1", "messages": messages, "metadata": METADATA}


def openai():
    messages = _around(
        lambda role, text, *_: {"role": role, "content": text},
        {"role": "assistant", "content": None, "refusal": None, "tool_calls": [_openai_call()]},
        {"role": "tool", "tool_call_id": "c1", "content": [{"type": "text", "text": RESULT}]},
    )
    return {"id": "call-1", "model": "m", "tools": [], "messages": messages, "metadata": METADATA}


def responses():
    def say(role, text, *_):
        kind = "input_text" if role == "user" else "output_text"
        return {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}

    items = _around(
        say,
        {"type": "reasoning", "id": "r1", "summary": []},
        {"type": "function_call", "call_id": "c1", **_openai_call()["function"]},
        {"type": "function_call_output", "call_id": "c1", "output": RESULT},
    )
    return {"id": "call-1", "input": items, "metadata": METADATA}


def anthropic():
    thought = {"type": "thinking", "thinking": "I promise to look.", "signature": "x"}
    use = {"type": "tool_use", "id": "c1", "name": "get_balance", "input": ARGUMENTS}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": RESULT}
    messages = _around(
        lambda role, text, *_: {"role": role, "content": [{"type": "text", "text": text}]},
        {"role": "assistant", "content": [thought, use]},
        {"role": "user", "content": [result]},
    )
    return {"id": "call-1", "max_tokens": 99, "messages": messages, "metadata": METADATA}


def coval():
    transcript = _around(
        lambda role, text, a, b: {"role": role, "message": text, "start_time": a, "end_time": b},
        {"role": "assistant", "tool_calls": [_openai_call()], "start_time": CALLED},
        {"role": "tool", "tool_call_id": "c1", "content": RESULT, "start_time": ANSWERED},
    )
    return {"external_conversation_id": "call-1", "transcript": transcript, "metadata": METADATA}


def vapi():
    def at(seconds):
        return {"time": (T0 + seconds) * 1000, "secondsFromStart": seconds}

    def say(role, text, start, end):
        length = {"endTime": (T0 + end) * 1000, "duration": (end - start) * 1000}
        return {"role": role, "message": text, **at(start), **length}

    result = {"toolCallId": "c1", "name": "get_balance", "result": RESULT}
    messages = _around(
        say,
        {"role": "tool_calls", "message": "", "toolCalls": [_openai_call()], **at(CALLED)},
        {"role": "tool_call_result", **result, **at(ANSWERED)},
        agent="bot",
    )
    return {
        "id": "call-1",
        "orgId": "o",
        "createdAt": _iso(-1),
        "updatedAt": _iso(ENDED),
        "startedAt": _iso(0),
        "endedAt": _iso(ENDED),
        "endedReason": "customer-ended-call",
        "assistantOverrides": {"metadata": METADATA, "server": {"headers": {"key": "hush"}}},
        "artifact": {"messages": messages},
    }


def vapi_webhook():
    call = vapi()
    final = {key: call.pop(key) for key in ("artifact", "startedAt", "endedAt", "endedReason")}
    return {"message": {"type": "end-of-call-report", "analysis": {}, "call": call, **final}}


def retell():
    def say(role, text, start, end):
        edges = np.linspace(start, end, len(text.split()) + 1).tolist()
        words = zip(text.split(), edges, edges[1:], strict=False)
        timed = [{"word": word, "start": a, "end": b} for word, a, b in words]
        return {"role": role, "content": text, "words": timed}

    entries = _around(
        say,
        {"role": "tool_call_invocation", "tool_call_id": "c1", **_openai_call()["function"]},
        {"role": "tool_call_result", "tool_call_id": "c1", "content": RESULT, "successful": True},
        agent="agent",
    )
    return {
        "call_id": "call-1",
        "agent_id": "a",
        "agent_version": 1,
        "call_status": "ended",
        "call_type": "phone_call",
        "direction": "inbound",
        "from_number": "1",
        "to_number": "2",
        "start_timestamp": T0 * 1000,
        "end_timestamp": (T0 + ENDED) * 1000,
        "disconnection_reason": "user_hangup",
        "metadata": METADATA,
        "transcript": "Agent: Hello",
        "transcript_object": _around(say, agent="agent"),
        "transcript_with_tool_calls": entries,
    }


def retell_webhook():
    return {"event": "call_analyzed", "call": retell()}


def livekit():
    def say(role, text, start, end):
        metrics = {"started_speaking_at": T0 + start, "stopped_speaking_at": T0 + end}
        made = {"created_at": T0 + end + 0.3, "interrupted": False}
        return {"type": "message", "role": role, "content": [text], "metrics": metrics, **made}

    call = {"call_id": "c1", **_openai_call()["function"], "created_at": T0 + CALLED}
    output = {"call_id": "c1", "name": "get_balance", "output": RESULT, "is_error": False}
    items = _around(
        say,
        {"type": "function_call", **call},
        {"type": "function_call_output", **output, "created_at": T0 + ANSWERED},
    )
    first = {"type": "agent_handoff", "new_agent_id": "teller", "created_at": T0 - 1}
    return {
        "job_id": "call-1",
        "room": "r",
        "audio_recording_started_at": T0,
        "events": [{"type": "close", "reason": "user_initiated", "created_at": T0 + ENDED}],
        "chat_history": {"items": [first, *items]},
        "metadata": METADATA,
    }


def elevenlabs():
    tool = {"request_id": "c1", "tool_name": "get_balance", "tool_has_been_called": True}
    silent = {"role": "agent", "message": None, "time_in_call_secs": int(CALLED)}
    transcript = _around(
        lambda role, text, a, _: {"role": role, "message": text, "time_in_call_secs": int(a)},
        silent | {"tool_calls": [tool | {"params_as_json": json.dumps(ARGUMENTS)}]},
        silent | {"tool_results": [tool | {"result_value": RESULT, "is_error": False}]},
        agent="agent",
    )
    facts = {"start_time_unix_secs": T0, "call_duration_secs": ENDED, "termination_reason": "bye"}
    variables = METADATA | {"secret__key": "hush"}
    return {
        "agent_id": "a",
        "conversation_id": "call-1",
        "status": "done",
        "metadata": facts,
        **{f"has_{kind}audio": True for kind in ("", "user_", "response_", "auxiliary_")},
        "conversation_initiation_client_data": {"dynamic_variables": variables},
        "transcript": transcript,
    }


def elevenlabs_webhook():
    return {"type": "post_call_transcription", "event_timestamp": T0, "data": elevenlabs()}


def _chat(say, call, result, key="messages", agent="assistant"):
    messages = _around(lambda role, text, *_: say(role, text), call, result, agent=agent)
    return {"id": "call-1", key: messages, "metadata": METADATA}


def bedrock():
    use = {"toolUseId": "c1", "name": "get_balance", "input": ARGUMENTS}
    result = {"toolUseId": "c1", "content": [{"json": json.loads(RESULT)}], "status": "success"}
    thought = {"reasoningContent": {"reasoningText": {"text": "I promise to look."}}}
    return _chat(
        lambda role, text: {"role": role, "content": [{"text": text}]},
        {"role": "assistant", "content": [thought, {"toolUse": use}]},
        {"role": "user", "content": [{"toolResult": result}]},
    )


def gemini():
    thought = {"text": "I promise to look.", "thought": True}
    call = {"functionCall": {"name": "get_balance", "args": ARGUMENTS}, "thoughtSignature": "x"}
    result = {"function_response": {"name": "get_balance", "response": json.loads(RESULT)}}
    return _chat(
        lambda role, text: {"role": role, "parts": [{"text": text, "function_call": None}]},
        {"role": "model", "parts": [thought, call]},
        {"role": "user", "parts": [result]},
        key="contents",
        agent="model",
    )


def langchain():
    def stored(kind, content, **fields):
        own = {"additional_kwargs": {}, "response_metadata": {}, "name": None, "id": None}
        return {"type": kind, "data": {"content": content, "type": kind, **own, **fields}}

    call = {"name": "get_balance", "args": ARGUMENTS, "id": "c1", "type": "tool_call"}
    provider = {"tool_calls": [_openai_call()], "refusal": None}
    return _chat(
        lambda role, text: stored("human" if role == "user" else role, text),
        stored("ai", "", tool_calls=[call], invalid_tool_calls=[], additional_kwargs=provider),
        stored("tool", RESULT, tool_call_id="c1", status="success", artifact=None),
        agent="ai",
    )


def vercel():
    tool = {"toolCallId": "c1", "toolName": "get_balance"}
    output = {"type": "json", "value": json.loads(RESULT)}
    return _chat(
        lambda role, text: {"id": "m", "role": role, "parts": [{"type": "text", "text": text}]},
        {"role": "assistant", "content": [{"type": "tool-call", **tool, "input": ARGUMENTS}]},
        {"role": "tool", "content": [{"type": "tool-result", **tool, "output": output}]},
    )


def deepeval():
    call = {"name": "get_balance", "input_parameters": ARGUMENTS, "output": json.loads(RESULT)}
    turns = _around(
        lambda role, text, *_: {"role": role, "content": text, "tools_called": None},
        {"role": "assistant", "content": "", "tools_called": [call]},
    )
    return {"id": "call-1", "turns": turns, "scenario": "A balance.", "metadata": METADATA}


def genai():
    call = {"type": "tool_call", "id": "c1", "name": "get_balance", "arguments": ARGUMENTS}
    return _chat(
        lambda role, text: {"role": role, "parts": [{"type": "text", "content": text}]},
        {"role": "assistant", "parts": [call], "finish_reason": "tool_call"},
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": RESULT}]},
        key="gen_ai.input.messages",
    )


CHATS = (openai, responses, anthropic, bedrock, gemini, langchain, vercel, deepeval, genai)
TIMED = (talkgauge, coval, vapi, vapi_webhook, retell, retell_webhook, livekit)
ALL = (*TIMED, *CHATS, elevenlabs, elevenlabs_webhook)


def trace_json():
    def attributes(**values):
        pairs = values.items()
        return [{"key": k.replace("__", "."), "value": {"stringValue": v}} for k, v in pairs]

    span = {
        "traceId": "ab" * 16,
        "spanId": "0123456789ABCDEF",
        "name": "llm_tool_call",
        "startTimeUnixNano": str(T0 * 10**9 + 1),
        "endTimeUnixNano": (T0 + 2) * 10**9 + 1,
        "attributes": attributes(function__name="get_balance", function__arguments='{"a": 1}'),
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}


def sound(order=("user", "agent"), rate=16000):
    """A buzz with a moving pitch and a syllable's rhythm, wherever each party speaks."""
    time = np.arange(ENDED * rate) / rate
    samples = np.zeros((len(time), len(order)), np.float32)
    for role, _, start, end in SPEECH:
        pitch = (200 if role == "agent" else 120) * (1 + 0.1 * np.sin(5 * time))
        phase = 2 * np.pi * np.cumsum(pitch) / rate
        voice = sum(np.sin(k * phase) / k for k in range(1, 12)) * (0.1 + 0.06 * np.sin(25 * time))
        for channel, who in enumerate(order):
            if who in (role, "mixed"):
                samples[:, channel] += voice * ((time >= start) & (time < end))
    return samples


def encoded(samples, rate=16000, format="WAV", subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=format)
    return file.getvalue()
