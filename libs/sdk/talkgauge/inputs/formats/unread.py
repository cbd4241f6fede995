"""Finds words and tool calls in the parts of a log that no reader took.

If they were taken for nothing, "never said" and "never called" would pass. So each becomes a gap,
and the metrics that it could change are SKIPPED.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from talkgauge.contract.needs import SPEAKERS
from talkgauge.inputs.formats.parts import snake
from talkgauge.limits import MAX_JSON_DEPTH
from talkgauge.v1 import conversation_pb2 as pb

Unread = list[tuple[str, Any]]
"""Keys that were not read, each with its value."""

_SPEECH_KEY = re.compile(
    r"(.*_)?(text|message|msg|transcript|transcription|utterance|part|body|content|value|speech"
    r"|said|spoken|response|reply|replies|answer|completion|generation|output|choice|candidate"
    r"|delta|chunk|refusal|turn|segment|history|dialog|dialogue|conversation|assistant|bot"
    r"|kwarg)s?"
)
_CALLS_KEY = re.compile(
    r"(.*_)?((tool|function)s?_?(calls?|called|invocations?|uses?|used|requests?|executions?)"
    r"|(called|used|invoked|executed)_(tools|functions))(_.*)?"
)
# What should have happened, and what nobody heard.
_OTHER_KEY = re.compile(
    r"(.*_)?(expected|reference|ideal|gold|golden|target|error|system|original|reasoning|thinking"
    r"|available|allowed|summary|analysis|metadata|test_case|observations)(_.*)?"
)
_SENTENCE = re.compile(r"\w\W*\s\W*\w|[^\W\d][.!?]$|[^\x00-\x7f]")
_SPEAKER_LABEL = re.compile(r"^\s*(user|agent|assistant|ai|bot|customer|human):", re.IGNORECASE)
_NAME_KEYS = ("name", "tool_name", "toolName", "tool", "function")
_ARGUMENT_KEYS = {"arguments", "args", "input", "tool_input", "input_parameters", "params"}


def note(conversation: pb.Conversation, unread: Unread) -> None:
    """Add a gap for any words or calls that the conversation's messages do not hold."""
    read: dict[int, set[str]] = {}
    whole, missed = "", set()
    for key, value in unread:
        for need, found in _findings(key, value, True, 0):
            if need in missed:
                continue
            if need not in read and need == pb.NEED_WORDS:
                said = [_squeezed(m.content) for m in conversation.messages if m.role in SPEAKERS]
                read[need], whole = set(said), "".join(said)
            elif need not in read:
                read[need] = {call.name for m in conversation.messages for call in m.tool_calls}
            if found not in read[need] and (need != pb.NEED_WORDS or found not in whole):
                missed.add(need)
                add_gap(conversation, need, key)


def beyond(known: frozenset[str], objects: Iterable[Any]) -> Unread:
    """What objects hold beyond the keys that their reader knows."""
    return [
        (key, value)
        for each in objects
        if not known.issuperset(each)
        for key, value in each.items()
        if value and key not in known and (type(value) in (dict, list) or _kind(key))
    ]


def add_gap(conversation: pb.Conversation, need: pb.Need.ValueType, key: str) -> None:
    """Record that words or tool calls stand under this key, unread."""
    if any(gap.need == need for gap in conversation.gaps):
        return
    if need == pb.NEED_TOOL_CALLS:
        if conversation.tools_captured:
            return
        conversation.tools_captured = False
    what = "words" if need == pb.NEED_WORDS else "tool calls"
    conversation.gaps.add(
        need=need,
        cause=f"'{key!s:.40}' seems to hold {what}, and is not read."
        " Move them into the messages, or under `metadata` if they were no part of the call",
    )


def is_sentence(text: str) -> bool:
    """Whether it reads as speech, rather than as a label or an id."""
    return bool(_SENTENCE.search(text))


def _findings(
    key: Any, value: Any, may_be_speech: bool, depth: int
) -> Iterator[tuple[pb.Need.ValueType, str]]:
    """Each line of speech and each called tool's name.

    Text is speech if every key down to it, or down from an object with a role, is named for speech.
    """
    kind = _kind(key)
    if not value or kind == "other" or depth > MAX_JSON_DEPTH:
        return
    may_be_speech &= kind == "speech"
    if isinstance(value, str):
        if kind == "calls" and value not in ("none", "auto", "[]", "0"):
            yield pb.NEED_TOOL_CALLS, value
        elif may_be_speech and is_sentence(value):
            for line in value.splitlines():
                yield pb.NEED_WORDS, _squeezed(_SPEAKER_LABEL.sub("", line))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _findings(key, item, may_be_speech, depth + 1)
    elif isinstance(value, Mapping):
        name = next((value[k] for k in _NAME_KEYS if isinstance(value.get(k), str)), "")
        is_call = kind == "calls" or _kind(str(value.get("type"))) == "calls"
        if name and (is_call or value.keys() & _ARGUMENT_KEYS):
            yield pb.NEED_TOOL_CALLS, name
        elif is_call:
            nested = (_findings("tool_call", v, False, depth + 1) for v in _objects(value))
            yield from [each for found in nested for each in found] or [(pb.NEED_TOOL_CALLS, "")]
        elif value.get("role") not in ("system", "developer", "tool"):
            may_be_speech |= "role" in value or "speaker" in value
            for inner, item in value.items():
                yield from _findings(inner, item, may_be_speech, depth + 1)


def _objects(value: Mapping[str, Any]) -> Iterator[Any]:
    return (item for item in value.values() if isinstance(item, Mapping | list))


@lru_cache(4096)
def _kind(key: Any) -> str:
    name = re.sub(r"[\W_]+", "_", snake(f"{key!s:.100}")).strip("_")
    if str(key).isupper():
        name = str(key).lower()
    for kind, pattern in (("other", _OTHER_KEY), ("calls", _CALLS_KEY), ("speech", _SPEECH_KEY)):
        if pattern.fullmatch(name):
            return kind
    return ""


def _squeezed(text: str) -> str:
    return "".join(text.split())
