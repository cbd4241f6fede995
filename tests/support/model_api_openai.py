"""The rules and wire forms of OpenAI's APIs, and of the servers that imitate them.

The model's id decides the rules. One that holds "audio" hears, and takes no response format. One
that begins with "gpt-5.6" follows that family's rules for the prompt cache, for tools and for
`max_tokens`. Any other caches every prefix unasked, and ignores what it does not know.
"""

import base64
import hashlib
import json
from itertools import accumulate

from tests.support.model_apis import (
    KEY,
    Api,
    blocks_of,
    check_schema,
    compact,
    pieces,
    require,
    schema_of,
)

_MIN_CACHED_TOKENS = 1024
_OLLAMA_KEEPS_TOKENS = 4


def _is_current(body):
    return body["model"].startswith("gpt-5.6")


class _OpenAI(Api):
    name = "openai"
    known = frozenset(
        {
            "model",
            "tools",
            "tool_choice",
            "stream",
            "service_tier",
            "prompt_cache_key",
            "prompt_cache_options",
        }
    )

    def check(self, request, server, path, refused=()):
        body, headers = request.body, request.headers
        root = "/openai/v1" if server.azure else "/v1"
        require(request.path == root + path and path not in server.unsupported, "not found", 404)
        given = headers.get("authorization")
        require(given == f"Bearer {KEY}", f"Incorrect API key provided: {given}", 401)
        require(headers.get("api-key") == (KEY if server.azure else None), "bad api-key", 401)
        for name in body:
            supported = name in self.known and name not in (*server.unsupported, *refused)
            require(supported, f"Unsupported parameter: '{name}'")
        self.charges_for_writes = _is_current(body)

    def prefixes(self, request, server, head, parts):
        """Counts the tokens. Gives the prefixes that the request may read, and write."""
        body = request.body
        marked = ["prompt_cache_breakpoint" in part for part in parts]
        refuses = "prompt_cache_breakpoint" in server.unsupported
        require(not (refuses and any(marked)), "prompt_cache_breakpoint is not supported")
        texts = [head, *(part["text"] for part in parts)]
        request.input_tokens = server.tokens("".join(texts))
        if _is_current(body):
            key = body.get("prompt_cache_key", "")
            ends = [
                (hashlib.sha256((key + text).encode()).hexdigest(), server.tokens(text))
                for text in accumulate(texts)
            ][1:]
            # There is no longest match: only a breakpoint is read, or written.
            marked[-1] |= body.get("prompt_cache_options", {}).get("mode") != "explicit"
            ends = [
                end for end in zip(ends, marked, strict=True) if end[0][1] >= _MIN_CACHED_TOKENS
            ]
            written = [end for end, is_marked in ends if is_marked]
            return written, written
        data = "".join(texts).encode()
        running, prefixes = hashlib.sha256(request.audio + data[:3584]), []
        for count in range(_MIN_CACHED_TOKENS, request.input_tokens, 128):
            running.update(data[4 * count - 512 : 4 * count])
            prefixes.append((running.hexdigest(), count))
        return prefixes, prefixes

    def error(self, error):
        return {"error": {"type": "invalid_request_error", "message": str(error)}}

    def frame(self, event):
        return f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


class ChatCompletions(_OpenAI):
    known = _OpenAI.known | {
        *("messages", "max_tokens", "max_completion_tokens", "response_format"),
        *("reasoning_effort", "stream_options"),
    }

    def read(self, request, server):
        body, self.server = request.body, server
        hears = "audio" in body["model"]
        refused = ["response_format", "reasoning_effort"] * hears
        self.check(
            request, server, "/chat/completions", refused + ["max_tokens"] * _is_current(body)
        )
        require(
            not (_is_current(body) and "tools" in body),
            "Function tools with reasoning_effort are not supported: use /v1/responses",
        )
        require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
        if "response_format" in body:
            check_schema(schema_of(body))
        parts, asked = [], []
        for message in body["messages"]:
            if message["role"] == "tool":
                require(asked and asked.pop(0) == message["tool_call_id"], "no such tool call")
                request.tool_results.append(message["content"])
            else:
                require(not asked, "each tool call needs a tool message")
                asked = [call["id"] for call in message.get("tool_calls", ())]
            is_list = isinstance(message.get("content"), list)
            require(not is_list or "parts" not in server.unsupported, "bad request", 422)
            for part in blocks_of(message.get("content")):
                if part["type"] == "input_audio":
                    require(hears, "this model does not support input_audio")
                    request.audio = self._audio(part["input_audio"])
                else:
                    parts.append(part | {"role": message["role"]})
        require(request.audio or not hears, "this model requires audio in its input")
        request.text = "".join(part["text"] for part in parts if part["role"] == "user")
        head = compact(body.get("tools")) + compact(body.get("response_format"))
        prefixes = self.prefixes(request, server, head, parts)
        if server.truncates and request.input_tokens > server.context_tokens:
            self._truncate(request, server, head, parts)
            return [], []
        require(request.input_tokens <= server.context_tokens, "context_length_exceeded")
        return prefixes

    def _truncate(self, request, server, head, parts):
        """As Ollama does: each part is a message, the oldest go, and what is left is halved."""
        request.truncated = True
        system, *rest = (part["text"] for part in parts)
        context = server.context_tokens
        while (count := server.tokens("".join([head, system, *rest]))) > context and rest[1:]:
            rest.pop(0)
        halved = context - (context - _OLLAMA_KEEPS_TOKENS) // 2
        request.input_tokens = count if count <= context else halved

    def _audio(self, part):
        data = base64.b64decode(part["data"], validate=True)
        is_right = {"wav": data[:4] == b"RIFF", "mp3": data[:3] == b"ID3" or data[0] == 255}
        require(is_right.get(part["format"]), "input_audio must be WAV or MP3")
        return data

    def whole(self, request, text, calls, stop):
        body = request.body
        calls = [(name, json.dumps(arguments)) for name, arguments in calls]
        if not calls and "tool_choice" in body:
            text, calls = None, [(body["tools"][-1]["function"]["name"], text)]
        if text and (thinking := self.server.thinking_part):
            thoughts = {"type": "thinking", "thinking": [{"type": "text", "text": thinking}]}
            text = [thoughts, {"type": "text", "text": text}]
        message = {"role": "assistant", "content": text or None, "refusal": None}
        if stop == "refusal":
            message |= {"content": None, "refusal": "I can't help with that."}
        elif calls:
            message["tool_calls"] = [
                {
                    "id": f"call_{n}",
                    "type": "function",
                    "function": {"name": name, "arguments": given},
                }
                for n, (name, given) in enumerate(calls)
            ]
        finish = "length" if stop == "max_tokens" else "tool_calls" if calls else "stop"
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 1,
            "model": body["model"],
            "system_fingerprint": self.server.fingerprint,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": request.input_tokens,
                "completion_tokens": request.output_tokens,
                "total_tokens": request.input_tokens + request.output_tokens,
                "prompt_tokens_details": {"cached_tokens": request.cache_read},
            },
        }

    def events(self, request, whole):
        [choice] = whole["choices"]
        message = choice["message"]
        deltas = [{"role": "assistant"}]
        for kind in ("content", "refusal"):
            said = message[kind] or ""
            split = [[part] for part in said] if isinstance(said, list) else pieces(said)
            deltas += [{kind: piece} for piece in split]
        for call in message.get("tool_calls", ()):
            function = call["function"]
            calls = [call | {"function": function | {"arguments": ""}}]
            calls += [{"function": {"arguments": piece}} for piece in pieces(function["arguments"])]
            deltas += [{"tool_calls": [{"index": 0, **part}]} for part in calls]
        head = {name: whole[name] for name in ("id", "model", "system_fingerprint")}
        head["object"] = "chat.completion.chunk"
        for delta in deltas:
            yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
        yield head | {
            "choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]
        }
        if request.body.get("stream_options", {}).get("include_usage"):
            yield head | {"choices": [], "usage": whole["usage"]}
        yield "[DONE]"


class Responses(_OpenAI):
    known = _OpenAI.known | {
        *("input", "instructions", "max_output_tokens", "text", "reasoning", "store", "include")
    }
    early_events = ({"type": "response.created", "response": {"status": "in_progress"}},)

    def read(self, request, server):
        body = request.body
        self.check(request, server, "/responses")
        if "text" in body:
            check_schema(schema_of(body))
        parts, asked, before = [{"text": body.get("instructions", "")}], [], None
        for item in body["input"]:
            kind = item.get("type", "message")
            if kind == "reasoning":
                require(item.get("encrypted_content"), "Item not found: store is false", 404)
            elif kind == "function_call":
                require(before in ("reasoning", kind), "a call needs its reasoning item")
                asked.append(item["call_id"])
            elif kind == "function_call_output":
                require(asked and asked.pop(0) == item["call_id"], "no such tool call")
                request.tool_results.append(item["output"])
                parts.append({"text": item["output"]})
            elif item["role"] != "assistant":
                content = blocks_of(item["content"], "input_text")
                require({part["type"] for part in content} == {"input_text"}, "bad part")
                request.text += "".join(part["text"] for part in content)
                parts += content
            before = kind
        require(not asked, "No tool output found for function call")
        head = compact(body.get("tools")) + compact(body.get("text"))
        prefixes = self.prefixes(request, server, head, parts)
        require(request.input_tokens <= server.context_tokens, "context_length_exceeded")
        return prefixes

    def whole(self, request, text, calls, stop):
        decoy = [{"type": "summary_text", "text": '{"answer": "decoy"}'}]
        output = [{"type": "reasoning", "id": "rs_1", "summary": decoy, "encrypted_content": "e"}]
        # The benchmark's peer takes its answer through a tool.
        if not calls and "text" not in request.body and "tool_choice" in request.body:
            calls = [(request.body["tools"][-1]["name"], json.loads(text))]
        part = {"type": "output_text", "text": text, "annotations": []}
        if stop == "refusal":
            part = {"type": "refusal", "refusal": "I can't help with that."}
        if not calls:
            output.append({"type": "message", "role": "assistant", "content": [part]})
        for number, (name, arguments) in enumerate(calls):
            call = {"call_id": f"call_{number}", "name": name, "arguments": json.dumps(arguments)}
            output.append({"type": "function_call", **call})
        cache = {"cached_tokens": request.cache_read, "cache_write_tokens": request.cache_write}
        is_cut = stop == "max_tokens"
        return {
            "id": "resp_1",
            "created_at": 1,
            "model": request.body["model"],
            "status": "incomplete" if is_cut else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut else None,
            "error": None,
            "output": output,
            "usage": {
                "input_tokens": request.input_tokens,
                "input_tokens_details": cache,
                "output_tokens": request.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": request.input_tokens + request.output_tokens,
            },
        }

    def events(self, request, whole):
        for item in whole["output"]:
            yield {"type": "response.output_item.added", "item": {"type": item["type"]}}
            for part in item.get("content", ()):
                for piece in pieces(part.get("text", "")):
                    yield {"type": "response.output_text.delta", "delta": piece}
        yield {"type": f"response.{whole['status']}", "response": whole}

    def failure(self, kind):
        error = {"code": kind, "message": "failed"}
        return {"type": "response.failed", "response": {"status": "failed", "error": error}}
