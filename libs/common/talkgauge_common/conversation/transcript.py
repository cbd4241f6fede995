"""What counts as a word, as speech and as a turn, for every family alike."""

import re
from collections.abc import Iterable

import regex

from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_TOOL, ROLE_USER, Message
from talkgauge.v1.result_pb2 import TimelineItem

# Recognisers' marks, such as [noise] and <unk>. A Markdown link is not one.
_TAG = re.compile(r"\[[^\W\d][\w -]{0,30}\](?!\()|<[A-Za-z_]{1,20}>")
_ONE_EACH = r"\p{Han}\p{Hiragana}\p{Katakana}ー"
_WORD = regex.compile(
    rf"(?V1)[{_ONE_EACH}]|[\p{{L}}\p{{N}}][^\s\x1c-\x1f—…，。、！？；：{_ONE_EACH}]*"
)
# An ellipsis and a dash, as they are typed.
_TYPED_BREAK = re.compile(r"\.{3,}|-{2,}")
_ASCII_WORD = re.compile(r"[A-Za-z0-9]\S*")


def words(text: str) -> list[str]:
    """The words, with any punctuation that trails them. Tags are not words."""
    if "[" in text or "<" in text:
        text = _TAG.sub(" ", text)
    if "..." in text or "--" in text:
        text = _TYPED_BREAK.sub(r"\g<0> ", text)
    return _ASCII_WORD.findall(text) if text.isascii() else _WORD.findall(text)


def is_utterance(message: Message) -> bool:
    """False for a message that is only a tool call, or only tags. An empty reply is one."""
    text = message.content.strip()
    if not text:
        return not message.tool_calls
    return text[0] not in "[<" or not _TAG.match(text) or bool(words(text))


def turn_indexes(messages: Iterable[Message]) -> list[int]:
    """Each message's turn: what the user said, then all that the agent said and did in reply."""
    indexes, turn, answered = [], 0, False
    for message in messages:
        role = message.role
        if role == ROLE_USER and answered and is_utterance(message):
            turn, answered = turn + 1, False
        elif role in (ROLE_AGENT, ROLE_TOOL) and not answered:
            answered = role == ROLE_TOOL or bool(message.tool_calls) or is_utterance(message)
        indexes.append(turn)
    return indexes


def times(message: Message) -> tuple[float | None, float | None]:
    """The start and end, or None for either that is not known."""
    return (
        message.start_seconds if message.HasField("start_seconds") else None,
        message.end_seconds if message.HasField("end_seconds") else None,
    )


def finding(
    index: int, message: Message, *, label: str = "", number: float | None = None
) -> TimelineItem:
    """A timeline item that points at a message."""
    item = TimelineItem(label=label, role=message.role, message_index=index)
    if number is not None:
        item.number = number
    if message.HasField("start_seconds"):
        item.start_seconds = message.start_seconds
    if message.HasField("end_seconds"):
        item.end_seconds = message.end_seconds
    return item
