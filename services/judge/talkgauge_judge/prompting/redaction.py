"""Masks personal data in text before it reaches a provider."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import regex
from google.protobuf.message import Message

from talkgauge import jsontext
from talkgauge.contract import M
from talkgauge.v1.result_pb2 import ERROR_CODE_TIMEOUT
from talkgauge_common.outcomes import Failure
from talkgauge_judge.settings import Settings

_SPOKEN = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
_DIGITS = {word: str(digit) for digit, word in enumerate(_SPOKEN)} | {"oh": "0"}
_WORD = rf"\b(?i:{'|'.join(_DIGITS)})\b"
_SPOKEN_RUN = rf"(?:{_WORD}|\b\d)(?:[ ,.-]{{1,3}}(?:{_WORD}|\d\b))"
_PASS_OVER = "(*SKIP)(*FAIL)|"
_DATE_OR_DECIMAL = r"(?<![\d.])(?:\d{4}-\d\d-\d\d(?!\d)|\d{1,11}\.\d++(?!\.\d))"
_GAP = r"[\p{Zs}\p{Pd}.()]"
_INTERNATIONAL = rf"\+\d(?:{_GAP}{{0,2}}\d){{6,14}}(?!{_GAP}?\d)"
_MASK = r"\[(?:EMAIL|CARD|PHONE|REDACTED)_\d+\]"
# In this order, so that no part of an address or a card is left over from a shorter match.
# A card's check digit is not tested, as a misheard number still gives most of the real one away.
_BUILT_IN = {
    "email": r"(?<![\w.%+-])[\w.%+-]++(?:'[\w.%+-]++)?@[\w-]++(?:\.[\w-]++)+",
    "card": rf"(?:{_DATE_OR_DECIMAL}|{_INTERNATIONAL}){_PASS_OVER}"
    rf"(?<!\d)\d(?:(?:{_GAP}{{1,3}}|,? *\n|, )?\d){{12,}}|{_SPOKEN_RUN}{{12,}}",
    "phone": rf"{_INTERNATIONAL}|{_DATE_OR_DECIMAL}{_PASS_OVER}"
    rf"(?<!\d)\(?\d(?:{_GAP}{{0,3}}\d){{9,}}|(?<!\d)\d{{3}}-\d{{4}}(?!\d)|{_SPOKEN_RUN}{{6,}}",
}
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
    return [(name, regex.compile(f"{_MASK}{_PASS_OVER}(?:{p})")) for name, p in chosen + own]


class Masker:
    """For one conversation. A value always gets the same mask, so values can still be compared."""

    def __init__(self, patterns: Patterns) -> None:
        self._patterns = patterns
        self._masks: dict[str, dict[str, str]] = {}
        self._originals: dict[str, str] = {}

    def text(self, text: str) -> str:
        for name, pattern in self._patterns:
            try:
                text = pattern.sub(partial(self._mask, name), text, timeout=_TIMEOUT_SECONDS)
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

    def _mask(self, name: str, match: "regex.Match[str]") -> str:
        if not (value := match[0]):
            return ""
        identity = value.casefold()
        if name in ("CARD", "PHONE"):
            identity = "".join(_DIGITS.get(x, x) for x in regex.findall(r"\d|[a-z]+", identity))
        known = self._masks.setdefault(name, {})
        mask = known.setdefault(identity, f"[{name}_{len(known) + 1}]")
        self._originals.setdefault(mask, value)
        return mask

    def _mask_fields(self, message: Message) -> None:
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
