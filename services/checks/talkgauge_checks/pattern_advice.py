"""Finds the usual mistakes in patterns that are valid."""

import re
from collections.abc import Iterator

from talkgauge_common.outcomes import Invalid

# A symbol that ends an alternative just before \b, or begins one just after it.
_SYMBOL = r"(\\[$+?!.*%#@]|[%!#@€£¥])"
_ENDS_IN_SYMBOL = re.compile(rf"{_SYMBOL}(?:(?:\|[^()]*)?\))?\\b")
_BEGINS_WITH_SYMBOL = re.compile(rf"\\b(?:\((?:\?:)?(?:[^()]*\|)?)?{_SYMBOL}(?![?*])")


def advice(text: str) -> Iterator[str]:
    """Ways in which a valid pattern is unlikely to do what its author meant."""
    if found := _ENDS_IN_SYMBOL.search(text):
        yield rf"\b after '{found[1][-1]}' matches only if a letter or digit follows. Use (?!\w)"
    if found := _BEGINS_WITH_SYMBOL.search(text):
        yield rf"\b before '{found[1][-1]}' matches only after a letter or digit. Use (?<!\w)"
    if re.fullmatch(r"/.+/[gimsu]{1,3}", text):
        yield "its slashes and flags are searched for too. Leave them out, and use case_insensitive"


def refuse_backspace(text: str, field: str) -> None:
    """Such a pattern would match nothing, so a rule against saying it would always pass."""
    if "\b" in text:
        advice = r"in double quotes, write \b as \\b, or use single quotes"
        raise Invalid(field, f"holds a backspace: {advice}")
