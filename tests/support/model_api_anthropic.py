"""The rules and wire forms of Claude's API: at Anthropic, on Vertex and on Bedrock."""

import base64
import hashlib
import json
import struct
import zlib

from tests.support.model_apis import (
    KEY,
    Api,
    blocks_of,
    check_schema,
    compact,
    pieces,
    require,
    tokens,
)

_MIN_CACHED_TOKENS = 512
_LOOKBACK_BLOCKS = 20
_NOT_IN_SCHEMAS = {"minimum", "maximum", "minLength", "maxLength", "multipleOf", "maxItems"}


class Anthropic(Api):
    name = "anthropic"
    no_schema = "output_config.format: Extra inputs are not permitted"
    required = frozenset({"model", "max_tokens", "messages"})
    optional = frozenset({"system", "stream", "tools", "tool_choice", "output_config", "metadata"})

    def authenticate(self, request):
        require(request.path == "/v1/messages", "not found", 404)
        require(request.headers.get("authorization") == f"Bearer {KEY}", "invalid API key", 401)
        require("anthropic-version" in request.headers, "anthropic-version is required")

    def read(self, request, server):
        """Check the request and fill it in. Gives the prefixes that it may read, and write."""
        self.authenticate(request)
        body = request.body
        require(self.required <= body.keys(), "a required field is missing")
        extra = body.keys() - self.required - self.optional
        require(not extra, f"{extra}: extra inputs are not permitted")
        require(
            body.get("tool_choice", {}).get("type") not in ("any", "tool"), "forced tool_choice"
        )
        require(body["messages"][-1]["role"] == "user", "prefill is not supported")
        has_schema = "format" in body.get("output_config", {})
        require(not (has_schema and "output_config.format" in server.unsupported), self.no_schema)
        check_schema(body.get("output_config", {}).get("format", {}).get("schema"), _NOT_IN_SCHEMAS)
        head = compact(body.get("tools")) + compact(body.get("output_config"))
        running = hashlib.sha256(f"{body.get('model')}{head}".encode())
        total, marks, texts, asked = tokens(head), 0, [], []
        boundaries, readable, written = [], [], []
        for message in [{"role": "system", "content": body.get("system")}, *body["messages"]]:
            blocks = blocks_of(message["content"])
            answered = [b["tool_use_id"] for b in blocks if b["type"] == "tool_result"]
            require(answered == asked, "each tool_use needs its tool_result")
            asked = [block["id"] for block in blocks if block["type"] == "tool_use"]
            require(not asked or blocks[0]["type"] == "thinking", "thinking must be passed back")
            for block in blocks:
                text = self._text(block, request)
                texts += [text] * (message["role"] == "user" and block["type"] == "text")
                total += tokens(text)
                running.update(f"{message['role']}{len(text)}{text}".encode())
                marks += (marked := "cache_control" in block)
                boundaries.append((running.hexdigest(), total))
                if marked and total >= _MIN_CACHED_TOKENS:
                    written.append(boundaries[-1])
                    readable += boundaries[-_LOOKBACK_BLOCKS:]
        require(marks <= 4, "a maximum of 4 blocks with cache_control may be provided")
        limit = server.context_tokens
        require(total <= limit, f"prompt is too long: {total} tokens > {limit} maximum")
        request.text, request.input_tokens = "\n\n".join(texts), total
        return readable, written

    def _text(self, block, request):
        kind = block["type"]
        require(kind in ("text", "thinking", "tool_use", "tool_result"), f"{kind} is not a block")
        if kind == "tool_result":
            request.tool_results.append(block["content"])
            return block["content"]
        require(kind != "text" or block["text"].strip(), "text blocks must be non-empty")
        return block.get("text") or compact(block.get("input"))

    def error(self, error):
        kinds = {401: "authentication_error", 429: "rate_limit_error", 529: "overloaded_error"}
        kind = kinds.get(
            error.status, "invalid_request_error" if error.status < 500 else "api_error"
        )
        return {"type": "error", "error": {"type": kind, "message": str(error)}}

    def whole(self, request, text, calls, stop):
        body = request.body
        # The benchmark's peer takes its answer through a tool.
        if not (calls or request.questions or "output_config" in body) and body.get("tools"):
            text, calls = "", [(body["tools"][-1]["name"], json.loads(text))]
        content = [{"type": "thinking", "thinking": '{"answer": "decoy"}', "signature": "s"}]
        content += [{"type": "text", "text": text}] * bool(text)
        for number, (name, arguments) in enumerate(calls):
            call_id = f"toolu_{len(body['messages'])}_{number}"
            content.append({"type": "tool_use", "id": call_id, "name": name, "input": arguments})
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": body.get("model", "stand-in"),
            "content": content,
            "stop_reason": "tool_use" if calls else stop,
            "usage": {
                "input_tokens": request.input_tokens - request.cache_read - request.cache_write,
                "cache_read_input_tokens": request.cache_read,
                "cache_creation_input_tokens": request.cache_write,
                "output_tokens": request.output_tokens,
            },
        }

    def events(self, request, whole):
        usage = whole["usage"]
        start = whole | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
        yield {"type": "message_start", "message": start}
        for index, block in enumerate(whole["content"]):
            kind = block["type"]
            yield {
                "type": "content_block_start",
                "index": index,
                "content_block": block | {kind: ""},
            }
            for piece in pieces(block[kind]):
                delta = {"type": f"{kind}_delta", kind: piece}
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        counts = {"output_tokens": usage["output_tokens"], "input_tokens": None}
        yield {
            "type": "message_delta",
            "delta": {"stop_reason": whole["stop_reason"]},
            "usage": counts,
        }
        yield {"type": "message_stop"}

    def frame(self, event):
        return f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode()


class Vertex(Anthropic):
    no_schema = (
        "Organization Policy constraint constraints/vertexai.allowedPartnerModelFeatures violated:"
        " publishers/anthropic/models/stand-in:structured_outputs"
    )
    required = frozenset({"anthropic_version", "max_tokens", "messages"})

    def authenticate(self, request):
        require(request.headers.get("authorization") == f"Bearer {KEY}", "bad token", 401)


class Bedrock(Vertex):
    no_schema = Anthropic.no_schema
    stream_type = "application/vnd.amazon.eventstream"

    def is_streamed(self, request):
        return request.path.endswith("/invoke-with-response-stream")

    def frame(self, event):
        payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()})
        headers = b"".join(
            bytes([len(name)]) + name + struct.pack(">BH", 7, len(value)) + value
            for name, value in ((b":event-type", b"chunk"), (b":message-type", b"event"))
        )
        frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
        frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload.encode()
        return frame + struct.pack(">I", zlib.crc32(frame))
