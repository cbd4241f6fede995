"""One syntax for reaching into JSON: `a.b[0]`, `items[id=7]`, `users[test_case.name]`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from talkgauge import jsontext
from talkgauge.errors import suggest
from talkgauge.v1.result_pb2 import ERROR_CODE_MISSING_VARIABLE
from talkgauge_common.outcomes import Failure

ROOTS = ("agent", "test_case", "expected_output", "metadata", "customer_metadata", "conversation")
MISSING: Any = object()
"""What a path that leads nowhere gives. None is JSON's null."""

_MAX_NESTING = 8
_NAME = re.compile(r"[^.\[\]{}]+")
_NAME_IN_BRACKETS = re.compile(r"[^.\[\]{}=]+")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,99})(\.[0-9]+)?")
_SPACE = re.compile(r"\s*")
_LITERAL = re.compile(r"[^\[\]{}=]*")
_QUOTED = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)')\s*""")
_BARE_VARIABLE = re.compile(rf"\s*(?:{'|'.join(ROOTS)})[.\[]")


@dataclass(frozen=True)
class _Step:
    key: "str | Path"
    equals: "str | Path | None" = None
    """If set, the step picks the first list item whose `key` has this value."""


@dataclass(frozen=True)
class Path:
    """A parsed path."""

    text: str
    steps: tuple[_Step, ...]

    @classmethod
    def parse(cls, text: str) -> "Path":
        """Raises ValueError. An empty path is the whole value."""
        body = re.sub(r"^\$(\.|(?=\[)|$)", "", text.strip())
        path, end = _path(body, 0, 0)
        if end < len(body):
            raise ValueError(f"unexpected '{body[end]}' in the path '{text}'")
        return path

    def find(self, value: Any, variables: Mapping[str, Any]) -> Any:
        """The part of `value` at this path, or MISSING."""
        # Flat metadata and span attributes often have dots in their keys.
        if isinstance(value, dict) and self.text in value:
            return value[self.text]
        for step in self.steps:
            key = _key(step.key, variables)
            if step.equals is not None:
                wanted = _key(step.equals, variables)
                items = value if isinstance(value, list) else []
                value = next((x for x in items if _has(x, key, wanted)), MISSING)
            elif isinstance(value, dict):
                value = value.get(key, MISSING)
            elif isinstance(value, list) and re.fullmatch(r"-?[0-9]{1,9}", key):
                value = value[int(key)] if -len(value) <= int(key) < len(value) else MISSING
            else:
                # The later steps still run, so that a missing variable in one is not masked.
                value = MISSING
        return value

    def variable(self, variables: Mapping[str, Any]) -> Any:
        """The template variable that this path names. A missing one is a Failure."""
        if (value := self.find(variables, variables)) is MISSING:
            reason = f"the template variable {{{{{self.text}}}}} has no value for this conversation"
            raise Failure(ERROR_CODE_MISSING_VARIABLE, reason)
        return value


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else jsontext.dumps(value)


def placeholder(text: str, start: int, depth: int = 0) -> tuple[Path, int]:
    """The variable of the `{{...}}` that opens at `start`, and where it ends."""
    path, end = _path(text, start + 2, depth + 1)
    if not text.startswith("}}", end):
        raise ValueError(f"'{text[start : end + 1][:60]}' is not closed by }}}}")
    root = path.steps[0].key if path.steps else ""
    if root not in ROOTS:
        advice = suggest(str(root), ROOTS)
        raise ValueError(f"{{{{{path.text}}}}} does not begin with a known variable. {advice}")
    return path, end + 2


def _key(key: "str | Path", variables: Mapping[str, Any]) -> str:
    return key if isinstance(key, str) else as_text(key.variable(variables))


def _has(item: Any, key: str, wanted: str) -> bool:
    """`key` may have dots, as in `[customer.id=7]`."""
    for name in [key] if isinstance(item, dict) and key in item else key.split("."):
        if not isinstance(item, dict) or name not in item:
            return False
        item = item[name]
    if type(item) in (int, float) and _NUMBER.fullmatch(wanted):
        return bool(item == (float(wanted) if "." in wanted else int(wanted)))
    return as_text(item) == wanted


def _path(text: str, start: int, depth: int, names: re.Pattern[str] = _NAME) -> tuple[Path, int]:
    if depth > _MAX_NESTING:
        raise ValueError(f"variables are nested more than {_MAX_NESTING} deep")
    steps: list[_Step] = []
    at = start
    while at < len(text):
        if text[at] == "[":
            step, at = _bracket(text, at + 1, depth)
            steps.append(step)
        elif text[at].isspace():
            at += 1
        elif steps and text[at] != ".":
            break
        elif text.startswith("{{", begin := at + bool(steps)):
            variable, at = placeholder(text, begin, depth)
            steps.append(_Step(variable))
        elif name := names.match(text, begin):
            steps.append(_Step(name[0].strip()))
            at = name.end()
        else:
            break
    return Path(text[start:at].strip(), tuple(steps)), at


def _bracket(text: str, start: int, depth: int) -> tuple[_Step, int]:
    key, at = _operand(text, start, depth)
    equals = None
    if text.startswith("=", at):
        equals, at = _operand(text, at + 1, depth)
    if not text.startswith("]", at):
        raise ValueError(f"'{text[start - 1 : at + 1][:60]}' is not closed by ]")
    # Taken as keys, these would lead nowhere, and every conversation would score 0.
    if re.fullmatch(r"\*?|\?.*|-?\d*:-?\d*", text[start:at].strip()):
        advice = "Pick one item, as in [0], [-1] or [id=7]"
        raise ValueError(f"'{text[start - 1 : at + 1][:60]}' is not supported. {advice}")
    return _Step(key, equals), at + 1


def _operand(text: str, at: int, depth: int) -> tuple["str | Path", int]:
    if quoted := _QUOTED.match(text, at):
        return quoted[1] or quoted[2] or "", quoted.end()
    if _BARE_VARIABLE.match(text, at):
        return _path(text, at, depth + 1, _NAME_IN_BRACKETS)
    literal = _LITERAL.match(text, at)
    assert literal
    if not literal[0].strip() and text.startswith("{{", literal.end()):
        variable, end = placeholder(text, literal.end(), depth)
        space = _SPACE.match(text, end)
        assert space
        return variable, space.end()
    return literal[0].strip(), literal.end()
