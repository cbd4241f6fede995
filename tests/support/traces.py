"""Builds OTLP traces for tests."""

import json
from itertools import count

from talkgauge.inputs.formats import otlp
from talkgauge.v1.conversation_pb2 import Conversation

T0 = 1_790_000_000
_ids = count(1)


def _attributes(fields):
    def value(item):
        kinds = {bool: "boolValue", int: "intValue", float: "doubleValue", str: "stringValue"}
        return {kinds[type(item)]: item} if type(item) in kinds else value(json.dumps(item))

    return [{"key": key, "value": value(item)} for key, item in fields.items()]


def span(name, start, end, attributes=None, *children, events=()):
    """A span and those under it. Lists and dicts are written as JSON text, as tracers do."""
    own = {
        "spanId": f"{next(_ids):016x}",
        "name": name,
        "startTimeUnixNano": str(T0 * 10**9 + round(start * 1e9)),
        "endTimeUnixNano": "0" if end is None else str(T0 * 10**9 + round(end * 1e9)),
        "attributes": _attributes(attributes or {}),
        "events": [{"name": name, "attributes": _attributes(fields)} for name, fields in events],
    }
    below = ({"parentSpanId": own["spanId"]} | each for child in children for each in child)
    return [own, *below]


def export(*traces, resource=None):
    """One export request, in which each list of spans is a trace."""
    ids = (f"{next(_ids):032x}" for _ in traces)
    spans = [
        each | {"traceId": id} for id, trace in zip(ids, traces, strict=True) for each in trace
    ]
    group = {"resource": {"attributes": _attributes(resource or {})}}
    return json.dumps({"resourceSpans": [group | {"scopeSpans": [{"spans": spans}]}]}).encode()


def conversation(*traces, **fields):
    made = Conversation(**fields)
    otlp.add_spans(made, otlp.read_spans(export(*traces, resource={"session.id": "s"})))
    return made
