"""What the APIs of the stand-in model server have in common."""

import json

KEY = "dummy-key"


class Api:
    """One API's rules and wire forms. Each request gets an instance of its own."""

    charges_for_writes = True
    stream_type = "text/event-stream"
    early_events = ()
    """Streamed at once, before the prompt has been read."""

    def is_streamed(self, request):
        return request.body.get("stream")

    def failure(self, kind):
        """The event for an error in the middle of a stream."""
        return {"type": "error", "error": {"type": kind, "message": "failed"}}


class Rejected(Exception):
    """An error response. With a `body`, that is sent in place of the API's usual one."""

    def __init__(self, message, status=400, retry_after=None, body=None):
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after
        self.body = body


def require(condition, message, status=400):
    if not condition:
        raise Rejected(message, status)


def tokens(text):
    """Four bytes each, for us and our peers alike."""
    return -(-len(text.encode()) // 4)


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False) if value else ""


def check_schema(schema, unsupported=frozenset()):
    if isinstance(schema, dict):
        require(not unsupported & schema.keys(), "the schema has an unsupported constraint")
        if schema.get("type") == "object":
            require(
                schema.get("additionalProperties") is False, "additionalProperties must be false"
            )
        for part in [*schema.get("properties", {}).values(), schema.get("items")]:
            check_schema(part, unsupported)


def schema_of(body):
    """The schema that a request's reply must have."""
    if shape := (body.get("output_config") or body.get("text", {})).get("format"):
        return shape["schema"]
    if shape := body.get("response_format"):
        return shape["json_schema"]["schema"]
    tool = body["tools"][-1]
    return tool.get("input_schema") or tool.get("function", tool)["parameters"]


def example(schema):
    """A value that fits a schema."""
    if "enum" in schema or "anyOf" in schema:
        return schema["enum"][0] if "enum" in schema else example(schema["anyOf"][0])
    if schema["type"] == "object":
        return {name: example(part) for name, part in schema["properties"].items()}
    if schema["type"] == "array":
        return [example(schema["items"])]
    return {"string": "Scripted.", "boolean": True, "number": 1, "integer": 1}[schema["type"]]


def blocks_of(content, kind="text"):
    return [{"type": kind, "text": content}] if isinstance(content, str) else content or []


def pieces(text):
    """About a token each, as real streams come."""
    return [text[at : at + 6] for at in range(0, len(text), 6)]
