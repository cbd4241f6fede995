"""The one comparison of JSON values, which says where and how they differ."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any
from unicodedata import normalize

from talkgauge import jsontext
from talkgauge.v1.check_pb2 import ApiState, ObservationMatch, ToolCalls
from talkgauge_common import tolerance
from talkgauge_common.conversation.sensitive import mask, sensitive_numbers
from talkgauge_common.outcomes import Score
from talkgauge_common.templating.paths import MISSING
from talkgauge_common.templating.templates import json_template, parse_path

_MOST_DIFFERENCES = 10
_SHOWN_CHARACTERS = 120
_NUMBER_CHARACTERS = 200


@dataclass(frozen=True, slots=True)
class Difference:
    """One place at which two values differ."""

    path: str
    expected: Any
    actual: Any

    def describe(self, secrets: Sequence[str] = ()) -> str:
        expected, actual = _hide(_json(self.expected), secrets), _hide(_json(self.actual), secrets)
        # Two long texts are shown from a little before where they part.
        pairs = enumerate(zip(expected, actual, strict=False))
        same = next((at for at, (a, b) in pairs if a != b), min(len(expected), len(actual)))
        skip = same - 20 if same > _SHOWN_CHARACTERS - 20 else 0
        found = f"expected {_cut(expected, skip)}, found {_cut(actual, skip)}"
        return f"{_cut(_hide(self.path, secrets))}: {found}" if self.path else found


class Comparison:
    """A metric's `subset` and `tolerance`."""

    def __init__(self, spec: ApiState | ObservationMatch | ToolCalls) -> None:
        self.subset = spec.subset
        self.tolerance = spec.tolerance if tolerance.is_set(spec.tolerance) else None

    def differences(self, expected: Any, actual: Any, path: str = "") -> Iterator[Difference]:
        found = differences(expected, actual, subset=self.subset, path=path)
        if not (allowed := self.tolerance):
            return found
        return (d for d in found if not tolerance.tolerates(allowed, d.expected, d.actual))


def differences(
    expected: Any, actual: Any, *, subset: bool, path: str = ""
) -> Iterator[Difference]:
    """Key order is ignored and 1 equals 1.0, but true is not 1, nor is "1"."""
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key in expected if subset else expected | actual:
            pair = expected.get(key, MISSING), actual.get(key, MISSING)
            yield from differences(*pair, subset=subset, path=_child(path, key))
    elif isinstance(expected, list) and isinstance(actual, list):
        for at in range(max(len(expected), len(actual))):
            pair = _item(expected, at), _item(actual, at)
            yield from differences(*pair, subset=subset, path=f"{path}[{at}]")
    elif isinstance(expected, str) and isinstance(actual, str):
        if expected != actual and normalize("NFC", expected) != normalize("NFC", actual):
            yield Difference(path, expected, actual)
    elif expected != actual or isinstance(expected, bool) != isinstance(actual, bool):
        yield Difference(path, expected, actual)


class Expectation:
    """A metric's `match_path`, `expected` and `subset`."""

    def __init__(self, spec: ApiState | ObservationMatch) -> None:
        self._path = parse_path(spec.match_path, "match_path")
        self._expected = json_template(jsontext.loads(spec.expected_json), "expected")
        self._comparison = Comparison(spec)

    def require_variables(self, variables: Mapping[str, Any]) -> None:
        """Raise now the Failure that `score` would, before anything is sent."""
        self._expected(variables)
        self._path.find(None, variables)

    def score(
        self, value: Any, variables: Mapping[str, Any], subject: str, secrets: Sequence[str] = ()
    ) -> Score:
        """`subject` names the value in the explanation, from which `secrets` are kept out."""
        path = self._path.text
        expected, actual = self._expected(variables), self._path.find(value, variables)
        found = self._comparison.differences(expected, actual, path)
        lines = [difference.describe(secrets) for difference in islice(found, _MOST_DIFFERENCES)]
        if not lines:
            return Score(1, f"{subject} matches{f' at {path}' if path else ''}.")
        explanation = f"{subject} differs: {'; '.join(lines[:3])}{'; ...' if lines[3:] else '.'}"
        if actual is MISSING:
            explanation += f" The path leads nowhere in {_cut(_hide(_json(value), secrets))}"
        return Score(0, explanation, details={"differences": lines})


def _child(path: str, key: str) -> str:
    if not key.isidentifier():
        return f'{path}["{key}"]'
    return f"{path}.{key}" if path else key


def _item(items: list[Any], at: int) -> Any:
    return items[at] if at < len(items) else MISSING


def _json(value: Any) -> str:
    return "nothing" if value is MISSING else jsontext.dumps(value)


def _cut(text: str, skip: int = 0) -> str:
    end = skip + _SHOWN_CHARACTERS
    # A number that the cut falls in would no longer be recognised, so the cut moves past it.
    near = max(skip - _NUMBER_CHARACTERS, 0)
    start = skip
    for number in sensitive_numbers(text[near : end + _NUMBER_CHARACTERS]):
        if near + number.start < start < near + number.end:
            start = near + number.start
        if near + number.start < end < near + number.end:
            end = near + number.end
    return f"{'...' if start else ''}{mask(text[start:end])}{'...' if len(text) > end else ''}"


def _hide(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, "[secret]").replace(jsontext.dumps(secret)[1:-1], "[secret]")
    return text
