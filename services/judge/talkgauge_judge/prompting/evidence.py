"""Checks that a model's quotes are really in the messages that it names."""

import re
import unicodedata
from collections.abc import Container, Sequence

from talkgauge.v1.conversation_pb2 import Message
from talkgauge.v1.result_pb2 import TimelineItem
from talkgauge_common.conversation.text import plain
from talkgauge_common.conversation.transcript import finding
from talkgauge_judge.prompting.answers import Quote
from talkgauge_judge.prompting.rendering import body

# Models shorten dashes, drop Markdown's emphasis, and copy our "|".
_LIBERTIES = str.maketrans("—|", "- ", "*")
_TRIMMED = " \"'.,;:!?。，"


def check(
    quotes: Sequence[Quote], messages: Sequence[Message], shown: Container[int]
) -> tuple[list[TimelineItem], int]:
    """The quotes that hold, in the transcript's order, and how many do not."""
    held, unverified = [], 0
    for quote in dict.fromkeys(quotes):
        index = quote.message_index
        if index is not None and index in shown and _holds(quote.quote, body(messages[index])):
            held.append(finding(index, messages[index], label=quote.quote.strip()))
        else:
            unverified += 1
    return sorted(held, key=lambda item: item.message_index), unverified


def _holds(quote: str, text: str) -> bool:
    quote, text = _folded(quote).strip(_TRIMMED), _folded(text)
    if not any(map(str.isalnum, quote)):
        return False
    at = -1
    while (at := text.find(quote, at + 1)) >= 0:
        # "I can" is no quote of "I cannot", nor "$10" of "$100".
        end = at + len(quote)
        if not (at and _MID_WORD.match(text, at)) and not _MID_WORD.match(text, end):
            return True
    return False


_LETTER = "[0-9a-zà-ԯ]"
_MID_WORD = re.compile(rf"(?<={_LETTER})({_LETTER}|'t\b)|(?<=[0-9])[.,][0-9]")


def _folded(text: str) -> str:
    text = unicodedata.normalize("NFKC", plain(text)).translate(_LIBERTIES)
    return " ".join(text.casefold().split())
