"""Masks card and social security numbers in what a model writes, before it goes into a result."""

from collections.abc import Sequence
from functools import cached_property

from talkgauge.v1.conversation_pb2 import Message
from talkgauge_common.conversation import sensitive
from talkgauge_common.conversation.spoken_numbers import has_number
from talkgauge_common.conversation.text import Edited
from talkgauge_judge.prompting import long_numbers


class RemarkMasker:
    """For one conversation. Quotes could give away piece by piece a card that was said so."""

    def __init__(self, messages: Sequence[Message]) -> None:
        self._messages = messages

    def text(self, text: str) -> str:
        if not has_number(text):
            return text
        text = sensitive.mask(text)
        runs = long_numbers.runs(text, long_numbers.languages_of(text))
        edits = (
            (run.start, run.end, "[part of a card number]")
            for run in runs
            if not text.endswith(" ending ", 0, run.start)
            and long_numbers.source_of(run, self._split_cards)
        )
        return Edited(text, edits).text

    @cached_property
    def _split_cards(self) -> list[str]:
        languages = long_numbers.languages_of(" ".join(m.content for m in self._messages))
        return [
            number.digits
            for number in long_numbers.split_numbers(self._messages, languages)
            if sensitive.sensitive_numbers(" ".join(run.digits for _, run in number.pieces))
        ]
