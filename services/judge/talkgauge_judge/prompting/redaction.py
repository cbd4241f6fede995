"""Masks personal data in text before it reaches a provider."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import regex
from google.protobuf.message import Message

from talkgauge import jsontext
from talkgauge.contract import M
from talkgauge.v1.conversation_pb2 import Conversation
from talkgauge.v1.result_pb2 import ERROR_CODE_TIMEOUT
from talkgauge_common.conversation.spoken_numbers import DigitRun
from talkgauge_common.conversation.text import Edit, Edited
from talkgauge_common.outcomes import Failure
from talkgauge_judge.prompting import long_numbers
from talkgauge_judge.prompting.long_numbers import INTERNATIONAL, MASK
from talkgauge_judge.settings import Settings

_PASS_OVER = "(*SKIP)(*FAIL)|"
_DATE_OR_DECIMAL = r"(?<![\d.])(?:\d{4}-\d\d-\d\d(?!\d)|\d{1,11}\.\d++(?!\.\d))"
_GAP = r"[\p{Zs}\p{Pd}.()]"
# In this order, so that no part of an address or a card is left over from a shorter match.
_BUILT_IN = {
    "email": r"(?<![\w.%+-])[\w.%+-]++(?:'[\w.%+-]++)?@[\w-]++(?:\.[\w-]++)+",
    "card": rf"(?:{_DATE_OR_DECIMAL}|{INTERNATIONAL}){_PASS_OVER}"
    rf"(?<!\d)\d(?:(?:{_GAP}{{1,3}}|,? *\n|, )?\d){{12,}}",
    "phone": rf"{INTERNATIONAL}|{_DATE_OR_DECIMAL}{_PASS_OVER}"
    rf"(?<!\d)\(?\d(?:{_GAP}{{0,3}}\d){{9,}}|(?<!\d)\d{{3}}-\d{{4}}(?!\d)",
}
# A card's check digit is not tested, as a misheard number still gives most of the real one away.
_LEAST_DIGITS = {"CARD": 13, "PHONE": 10}
_LEAST_DICTATED_PHONE_DIGITS = 7
_KEY_PRESS = regex.compile(r"(?i)dtmf|keypad|touch_?tone|press_?(digit|key|button)|key_?press")
_TIMEOUT_SECONDS = 10
# Ids only pair things up, and would no longer if parts of them were masked.
_KEPT = ("id", "tool_call_id", "span_id", "parent_span_id")

Patterns = Sequence[tuple[str, "regex.Pattern[str]"]]


def patterns(settings: Settings) -> Patterns:
    own = [("REDACTED", pattern) for pattern in settings.judge_redact_patterns]
    chosen = [
        (n.upper(), pattern) for n, pattern in _BUILT_IN.items() if n in settings.judge_redact
    ]
    # The operator's come last, as one that matched part of a card would expose the rest.
    return [(name, regex.compile(f"{MASK}{_PASS_OVER}(?:{p})")) for name, p in chosen + own]


class Masker:
    """For one conversation. A value always gets the same mask, so values can still be compared."""

    def __init__(self, patterns: Patterns) -> None:
        self._patterns = patterns
        self._number_kinds = [name for name, _ in patterns if name in _LEAST_DIGITS]
        self._masks: dict[str, dict[str, str]] = {}
        self._originals: dict[str, str] = {}
        self._split: dict[str, str] = {}
        """The masks of numbers that were given in pieces, by their digits."""
        self._languages: list[str] = []

    def text(self, text: str) -> str:
        for name, pattern in self._patterns:
            if [name] == self._number_kinds[:1]:
                text = Edited(text, self._number_edits(text)).text
            try:
                text = pattern.sub(partial(self._mask_match, name), text, timeout=_TIMEOUT_SECONDS)
            except TimeoutError:
                reason = "a redaction pattern took too long, so nothing was sent"
                raise Failure(ERROR_CODE_TIMEOUT, reason) from None
        return text

    def message(self, message: M) -> M:
        """The message with all of its text masked, at any depth."""
        if not self._patterns:
            return message
        copy = type(message)()
        copy.CopyFrom(message)
        self._mask_fields(copy)
        return copy

    def restore(self, text: str, source: str) -> str:
        """Put back what was masked in `source`."""
        for mask, original in self._originals.items():
            if original in source:
                text = text.replace(mask, original)
        return text

    def _mask(self, name: str, identity: str, original: str = "") -> str:
        known = self._masks.setdefault(name, {})
        mask = known.setdefault(identity, f"[{name}_{len(known) + 1}]")
        if original:
            self._originals.setdefault(mask, original)
        return mask

    def _mask_match(self, name: str, match: "regex.Match[str]") -> str:
        value = match[0]
        identity = regex.sub(r"\D", "", value) if name in _LEAST_DIGITS else value.casefold()
        return value and self._mask(name, identity, value)

    def _kind(self, digits: str) -> str | None:
        return next((k for k in self._number_kinds if len(digits) >= _LEAST_DIGITS[k]), None)

    def _number_edits(self, text: str) -> Iterator[Edit]:
        """What no pattern finds: numbers with words in them, and pieces of a split number."""
        languages = list(dict.fromkeys([*self._languages, *long_numbers.languages_of(text)]))
        for run in long_numbers.runs(text, languages):
            if kind := self._kind_of_run(run):
                yield run.start, run.end, self._mask(kind, run.digits, text[run.start : run.end])
            elif source := long_numbers.source_of(run, self._split):
                yield run.start, run.end, self._split[source]

    def _kind_of_run(self, run: DigitRun) -> str | None:
        if (kind := self._kind(run.digits)) == "CARD":
            return kind
        # A phone number in figures is left to its pattern, which knows its brackets too.
        is_dictated = len(run.parts) > 2 and any(part.in_words for part in run.parts)
        is_long = len(run.digits) >= _LEAST_DICTATED_PHONE_DIGITS
        return "PHONE" if is_dictated and is_long and "PHONE" in self._number_kinds else None

    def _mask_split_numbers(self, conversation: Conversation) -> None:
        messages = conversation.messages
        self._languages = long_numbers.languages_of(" ".join(m.content for m in messages))
        edits: dict[int, list[Edit]] = defaultdict(list)
        for number in long_numbers.split_numbers(messages, self._languages):
            # A card that is whole in one message keeps its own mask, whatever comes beside it.
            pieces = [piece for piece in number.pieces if self._kind(piece[1].digits) != "CARD"]
            digits = "".join(run.digits for _, run in pieces)
            if len({run.digits for _, run in pieces}) == 1 and self._kind(pieces[0][1].digits):
                continue  # So does a phone number that is only said again.
            if kind := self._kind(digits):
                mask = self._split[digits] = self._mask(kind, digits)
                for index, run in pieces:
                    edits[index].append((run.start, run.end, mask))
        for index, own in edits.items():
            messages[index].content = Edited(messages[index].content, sorted(own)).text

    def _mask_key_presses(self, conversation: Conversation) -> None:
        """All of them, if together they are long enough: menu choices look like card digits."""
        calls = [call for message in conversation.messages for call in message.tool_calls]
        sources: list[tuple[Sequence[Any], str]] = [
            (conversation.events, "attributes_json"),
            (calls, "arguments_json"),
            ([span.tool_call for span in conversation.spans], "arguments_json"),
            (conversation.spans, "attributes_json"),
        ]
        for entries, field in sources:
            presses = [entry for entry in entries if _KEY_PRESS.search(entry.name)]
            digits = "".join(_keys(getattr(press, field)) for press in presses)
            if kind := self._kind(digits):
                mask = self._split[digits] = self._mask(kind, digits)
                for press in presses:
                    setattr(press, field, jsontext.dumps({"digit": mask}))

    def _mask_conversation(self, conversation: Conversation) -> None:
        said = [message.content for message in conversation.messages]
        if self._number_kinds:
            self._mask_split_numbers(conversation)
            self._mask_key_presses(conversation)
        self._mask_each_field(conversation)
        for message, content in zip(conversation.messages, said, strict=True):
            # Its timed words would spell out what was masked.
            if message.content != content:
                del message.words[:]

    def _mask_fields(self, message: Message) -> None:
        if isinstance(message, Conversation):
            self._mask_conversation(message)
        else:
            self._mask_each_field(message)

    def _mask_each_field(self, message: Message) -> None:
        for field, value in message.ListFields():
            if field.message_type:
                for part in value if field.is_repeated else [value]:
                    self._mask_fields(part)
            elif field.type != field.TYPE_STRING or field.name in _KEPT:
                continue
            elif field.is_repeated:
                value[:] = map(self.text, list(value))
            else:
                setattr(message, field.name, self._json(value, strict=field.name.endswith("_json")))

    def _json(self, text: str, *, strict: bool = False) -> str:
        """Text that may be JSON, whose escapes could hide a match. If `strict`, it stays JSON."""
        if strict or text.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                value = jsontext.loads_shallow(text)
                if (inside := self._value(value)) != value:
                    text = jsontext.dumps(inside)
        # A pattern may take in a key as well as its value.
        masked = self.text(text)
        return jsontext.dumps(masked) if strict and masked != text else masked

    def _value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self._value(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item) for item in value]
        if isinstance(value, str):
            return self._json(value)
        if type(value) is int and (masked := self.text(str(value))) != str(value):
            return masked
        return value


def _keys(details_json: str) -> str:
    """The digits that one key press, or one call that presses keys, holds."""
    keys: Any = details_json
    with suppress(ValueError, LookupError, TypeError):
        keys = jsontext.loads_shallow(details_json)["digit"]
    return regex.sub(r"\D", "", str(keys))
