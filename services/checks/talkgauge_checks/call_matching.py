"""Expected tool calls, and how they pair with the calls that were made."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

from talkgauge import jsontext
from talkgauge.errors import suggest
from talkgauge_checks.comparison import Comparison, Difference
from talkgauge_checks.kinds import Budget
from talkgauge_common.templating.paths import MISSING

MAX_EXPECTED = 500

_FEW = 8
_ARGUMENTS = ("arguments", "args", "kwargs", "input")
_KEYS = ("name", *_ARGUMENTS, "id", "type")


@dataclass(frozen=True, slots=True)
class ComparedCall:
    """A tool call, expected or made."""

    name: str
    arguments: Any
    """MISSING in an expected call that takes any, and in a made one that may have had any."""

    def first_difference(self, made: "ComparedCall", comparison: Comparison) -> Difference | None:
        if self.arguments is MISSING or made.arguments is MISSING:
            return None
        return next(comparison.differences(self.arguments, made.arguments), None)


def read_expected(value: Any) -> list[ComparedCall]:
    """Raises ValueError."""
    # Metadata often holds its lists as text.
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")) and "{{" not in value:
        value = jsontext.loads_shallow(value)
    items = value if isinstance(value, list) else [value]
    if len(items) > MAX_EXPECTED:
        raise ValueError(f"it has {len(items):,} calls; the limit is {MAX_EXPECTED}")
    return [_read_call(item, index) for index, item in enumerate(items)]


def is_not_one_name(name: str) -> bool:
    """A list or a wildcard, which as a name would match no tool."""
    return "," in name or "*" in name


def _read_call(item: Any, index: int) -> ComparedCall:
    if isinstance(item, dict) and isinstance(item.get("function"), dict):
        item = item["function"]
    if not isinstance(item, dict):
        item = {"name": item}
    # A misspelt `arguments` must not turn into "any arguments".
    for key in item.keys() - _KEYS:
        raise ValueError(f"call {index} has the unknown key '{key}'. {suggest(key, _KEYS[:2])}")
    if not isinstance(name := item.get("name"), str) or not name:
        raise ValueError(f"call {index} needs a tool's name")
    if is_not_one_name(name):
        raise ValueError(f"call {index} needs one tool's whole name. List several, as in [a, b]")
    arguments = next((item[key] for key in _ARGUMENTS if item.get(key) is not None), MISSING)
    if isinstance(arguments, str):
        with suppress(ValueError):
            arguments = jsontext.loads_shallow(arguments)
    return ComparedCall(name, arguments)


def candidates(
    expected: Sequence[ComparedCall],
    made: Sequence[ComparedCall],
    comparison: Comparison,
    budget: Budget,
) -> list[list[int]]:
    """For each expected call, the positions of the calls that would do."""
    by_name = defaultdict(list)
    for position, call in enumerate(made):
        by_name[call.name].append(position)
    # Where there are many on both sides, only calls that share the rarest value are compared.
    by_leaf = defaultdict(list)
    known = all(call.arguments is not MISSING for call in made)
    if indexed := known and not comparison.tolerance and min(len(expected), len(made)) > _FEW:
        for position, call in enumerate(made):
            for leaf in _leaves(call.arguments, (call.name,)):
                by_leaf[leaf].append(position)

    def fitting(call: ComparedCall) -> list[int]:
        named = by_name[call.name]
        if call.arguments is MISSING:
            return named
        leaves = _leaves(call.arguments, (call.name,)) if indexed else ()
        likely = min((by_leaf[leaf] for leaf in leaves), key=len, default=named)
        return [at for at in budget.each(likely) if not call.first_difference(made[at], comparison)]

    return list(map(fitting, expected))


def _leaves(value: Any, path: tuple[str | int, ...]) -> Iterator[Hashable]:
    """Each plain value with its place. A call that fits has all of the expected call's."""
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*path, key))
    else:
        yield path, normalize("NFC", value) if isinstance(value, str) else value


def most_pairs(fits: Sequence[Sequence[int]], budget: Budget) -> dict[int, int]:
    """The expected call that each made call stands for, in as many pairs as there can be.

    First come, first served would let a bare name take the only call that another one fits.
    """
    pairs: dict[int, int] = {}

    def place(wanted: int, tried: set[int]) -> bool:
        budget.check()
        for at in fits[wanted]:
            if at not in pairs:
                pairs[at] = wanted
                return True
        for at in fits[wanted]:
            if at not in tried:
                tried.add(at)
                if place(pairs[at], tried):
                    pairs[at] = wanted
                    return True
        return False

    tried: set[int] = set()
    for wanted in range(len(fits)):
        # What led nowhere still does, until a pair changes.
        if place(wanted, tried):
            tried = set()
    return pairs


def first_out_of_order(fits: Sequence[Sequence[int]]) -> int | None:
    """The first expected call that no call fits after those before it."""
    last = -1
    for wanted, positions in enumerate(fits):
        if (last := next((at for at in positions if at > last), -1)) < 0:
            return wanted
    return None
