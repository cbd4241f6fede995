"""Rewrites a user's pattern so that it means the same in a message's plain text."""

import re
from collections.abc import Iterator
from unicodedata import normalize

from talkgauge_common.conversation.text import INVISIBLE, TAG, TYPOGRAPHY

BREAK = "\u2063"
"""Put between the words of a script that has no spaces, so that \\b finds their edges."""

_CHARACTER = r"\\u[0-9a-fA-F]{4}|\\U[0-9a-fA-F]{8}|\\x[0-9a-fA-F]{2}|\\[pPN]\{[^}]*\}|\\[pP].|\\."
_SYNTAX = (
    r"\(\?#[^)]*\)|\(\?P?<\w+>|\(\?P=\w+\)|\(\?\(\w+\)|\(\?<?[=!]|\(\?[>|]|\(\?[\w-]*[:)]"
    r"|\(\*\w+\)|\(\?|\{\d*(?:,\d*)?\}|\\g<\w+>|\\[1-9]\d?|\\[bBAZzGKmM]|[()|^$*+?]"
)
_CLASS = r"\[\^?\]?(?:\\.|\[:\^?\w+:\]|[^]\\])*+\]"
_PIECE = rf"(?P<syntax>{_SYNTAX})|{_CLASS}|{_CHARACTER}|."
_PIECES = re.compile(_PIECE, re.DOTALL)
_VERBOSE_PIECES = re.compile(rf"(?P<layout>\s|#[^\n]*)|{_PIECE}", re.DOTALL)
_MEMBER = re.compile(rf"({_CHARACTER}|.)(?:-({_CHARACTER}|.))?", re.DOTALL)
VERBOSE = re.compile(r"\(\?[a-zA-Z01]*x")
# White space, with any Markdown emphasis and tags. It is lazy, so one space is still preferred.
_GAP = rf"(?:\*{{0,3}}\s(?:[\s*]|{TAG})*?)"


def with_plain_typography(pattern: str) -> str:
    """With accents composed, and plain quotes, hyphens and spaces, even if written as escapes."""
    if pattern.isascii() and not re.search(r"\\[uUx]", pattern):
        return pattern
    return normalize("NFC", "".join(_plain(text) if atom else text for text, atom in _cut(pattern)))


def with_gaps(pattern: str) -> str:
    """A lone space between two things matches whatever parts two words."""
    pieces = list(_cut(pattern))
    texts = ["^", *(text for text, _ in pieces), "$"]
    return "".join(
        _GAP
        if piece == (" ", True) and before not in "^ " and after[0] not in " $?*+{"
        else piece[0]
        for before, piece, after in zip(texts, pieces, texts[2:], strict=False)
    )


def skipping_to_capitals(pattern: str) -> str:
    """The same pattern, but quicker if it looks for a code, as \\b[A-Z]{2}\\d+ does.

    The engine tests an opening \\b at every character. With that in a lookahead, it skips to the
    next character of the class, which pays only where those are rare.
    """
    return re.sub(r"^\\b(?=\[[A-Z0-9-]+\])", r"(?=\\b)", pattern)


def across_breaks(pattern: str) -> str:
    """For text with a BREAK between its words. Nothing but \\b and \\B notices them."""
    return "".join(
        f"(?:{BREAK}?(?!{BREAK}){text}{BREAK}?)" if atom else text for text, atom in _cut(pattern)
    )


def has_word_boundary(pattern: str) -> bool:
    return any(text in (r"\b", r"\B") for text, _ in _cut(pattern))


def looks_for_markup(pattern: str) -> bool:
    """Whether it names what plain text leaves out: SSML, its entities or invisible characters."""
    members = (
        _character(member[1])
        for text, atom in _cut(pattern)
        if atom and not text.startswith("[^")
        for member in _MEMBER.finditer(text)
    )
    return bool(re.search(r"&#?\w+;", pattern)) or any(m in (*INVISIBLE, "<") for m in members)


def _cut(pattern: str) -> Iterator[tuple[str, bool]]:
    """Each piece, and whether it matches a character."""
    for found in (_VERBOSE_PIECES if VERBOSE.search(pattern) else _PIECES).finditer(pattern):
        yield found[0], not found.lastgroup


def _plain(atom: str) -> str:
    if atom[0] == "[" and len(atom) > 2:
        # A class keeps its members, and gains their plain forms.
        opening = re.match(r"\[\^?\]?", atom)
        assert opening
        body, twins = atom[opening.end() : -1], set()
        for low, high in _MEMBER.findall(body):
            low, high = _character(low), _character(high or low)
            # A wide range, such as all that is not ASCII, does not single out typography.
            if low == high or "\u2000" <= low <= high <= "\u206f":
                twins |= {plain for odd, plain in TYPOGRAPHY.items() if low <= odd <= high}
        dash = "\\" if twins and body.startswith("-") else ""
        return f"{opening[0]}{''.join(map(re.escape, sorted(twins)))}{dash}{body}]"
    character = _character(atom)
    if character in TYPOGRAPHY:
        return TYPOGRAPHY[character]
    return character if "\u0300" <= character <= "\u036f" else atom


def _character(atom: str) -> str:
    """What an escape such as \\u2019 stands for. Any other atom comes back as it is."""
    if re.fullmatch(r"\\(u....|x..|U000.....)", atom):
        return chr(int(atom[2:], 16))
    return atom[1] if re.fullmatch(r"\\\W", atom) else atom
