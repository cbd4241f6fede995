"""What counts as a word, as speech and as a turn, for every family alike."""

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise

import regex

from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_SYSTEM, ROLE_TOOL, ROLE_USER, Message
from talkgauge.v1.result_pb2 import TimelineItem
from talkgauge_common.conversation.text import TAG, is_unspaced, plain, word_breaks

ENDED_BEFORE_DEADLINE = "the conversation ended first"
"""Labels a breach that only the end made one. In a call that goes on, it may yet go away."""

_TAG = re.compile(TAG)
_WORD = regex.compile(r"[\p{L}\p{N}][^\s\x1c-\x1f—…，。、！？；：]*")
# An ellipsis and a dash, as they are typed.
_TYPED_BREAK = re.compile(r"\.{3,}|-{2,}")
_ASCII_WORD = re.compile(r"[A-Za-z0-9]\S*")
_PLACEHOLDER = re.compile(r"[\s.…]*")
_SENTENCE_END = re.compile(r"""[.!?:;。！？।؟]["'”’)*]*$""")


def words(text: str) -> list[str]:
    """The words in their plain form, with any punctuation that trails them.

    Tags and SSML are not words. Chinese, Japanese and Thai are split by dictionary.
    """
    text = spoken_text(text)
    if "..." in text or "--" in text:
        text = _TYPED_BREAK.sub(r"\g<0> ", text)
    if text.isascii():
        return _ASCII_WORD.findall(text)
    if is_unspaced(text):
        text = " ".join(text[a:b] for a, b in pairwise([0, *word_breaks(text), len(text)]))
    return _WORD.findall(text)


def spoken_text(text: str) -> str:
    """The plain text, with a space in place of each tag."""
    text = plain(text)
    return _TAG.sub(" ", text) if "[" in text or "<" in text else text


def is_utterance(message: Message) -> bool:
    """False for a message that is only a tool call, tags, SSML or "...". An empty reply is one."""
    text = message.content.strip()
    if not text:
        return not message.tool_calls
    if text[0] not in "[<.…":
        return True
    spoken = spoken_text(text)
    return bool(words(spoken)) if spoken != text else not _PLACEHOLDER.fullmatch(text)


def cut_sentences(messages: Sequence[Message]) -> dict[int, int]:
    """The messages that finish a sentence which tool entries cut, each with the one before it."""
    cuts: dict[int, int] = {}
    last, tools_since = -1, False
    for index, message in enumerate(messages):
        role = message.role
        if role == ROLE_TOOL:
            tools_since = True
            continue
        if message.content and is_utterance(message):
            if tools_since and last >= 0 and _continues(messages[last], message):
                cuts[index] = last
            last, tools_since = index, False
        tools_since = tools_since or bool(message.tool_calls)
    return cuts


def _continues(before: Message, after: Message) -> bool:
    if before.role != after.role or after.role == ROLE_SYSTEM:
        return False
    if _SENTENCE_END.search(spoken_text(before.content[-200:]).rstrip()[-8:]):
        return False
    first = next(iter(words(after.content[:200])), "")
    return not first[:1].isupper() or first.partition("'")[0] == "I"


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
    item = TimelineItem(label=label, number=number)
    point_at(index, message, item)
    return item


def point_at(index: int, message: Message, item: TimelineItem) -> None:
    """Give the item the message's place, role and times."""
    item.message_index = index
    item.role = message.role
    if message.HasField("start_seconds"):
        item.start_seconds = message.start_seconds
    if message.HasField("end_seconds"):
        item.end_seconds = message.end_seconds
