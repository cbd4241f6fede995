"""The plain form of a message's text: without typography and SSML, and cut into words."""

import html
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from unicodedata import normalize

Edit = tuple[int, int, str]
"""The start and end of some text, and what takes its place."""

TYPOGRAPHY = {
    **dict.fromkeys("‘’‚‛ʼʹ′´＇", "'"),
    **dict.fromkeys("“”„‟″＂", '"'),
    **dict.fromkeys("‐‑‒–−﹣－", "-"),
    **dict.fromkeys("\xa0\u1680\u202f\u205f\u3000", " "),
    **dict.fromkeys(map(chr, range(0x2000, 0x200B)), " "),
}
"""Each character's plain form. An em dash is punctuation of its own, and not a hyphen."""

INVISIBLE = "\xad\u200b\u200e\u200f\u2060\ufeff"
"""Soft hyphens, zero-width spaces and direction marks."""

TAG = r"\[[^\W\d][\w -]{0,30}\](?!\()|<[A-Za-z_]{1,20}>"
"""Recognisers' marks, such as [noise] and <unk>. A Markdown link is not one."""

UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
"""Scripts written without spaces, as a character class: Thai, Lao, Burmese, Khmer, kana, Han."""

_PAUSES = "break|p|s|speak|par|seq|media|audio"
_ELEMENTS = (
    f"{_PAUSES}|emphasis|lang|lexicon|lookup|mark|phoneme|prosody|say-as|sub|token|voice|w"
    "|spell|emotion|speed|volume|flush|(?:amazon|mstts|google):[a-z-]+"
)
_SSML = rf"</?(?:{_ELEMENTS})(?:\s[^<>]{{0,500}})?/?>|<\?xml[^<>]{{0,200}}>"
_MARKUP = re.compile(rf"(?:(?:{_SSML})\s*)+|&(?:amp|apos|quot|lt|gt|nbsp|#\d{{2,5}});", re.I)
_PARTS_WORDS = re.compile(rf"</?(?:{_PAUSES})[\s/>]|\s$|>\s", re.I)
_TYPOGRAPHIC = re.compile(f"[{''.join(TYPOGRAPHY)}]")
_INVISIBLE = re.compile(f"[{INVISIBLE}]+")
_UNSPACED = re.compile(f"[{UNSPACED}]")
# ICU's time on one stretch with no punctuation grows faster than its length.
_STRETCH = re.compile(f"[{UNSPACED}]{{1,2000}}")


class Edited:
    """Text after some edits, which can say where a part of it came from."""

    __slots__ = ("_ends", "_sources", "_starts", "text")

    def __init__(self, source: str, edits: Iterable[Edit]) -> None:
        """`edits` are in order, and do not overlap."""
        self._starts: list[int] = []
        self._ends: list[int] = []
        self._sources: list[tuple[int, int]] = []
        pieces, done, length = [], 0, 0
        for start, end, new in edits:
            pieces += [source[done:start], new]
            length += start - done
            self._starts.append(length)
            length += len(new)
            self._ends.append(length)
            self._sources.append((start, end))
            done = end
        self.text = "".join([*pieces, source[done:]])

    def source_span(self, start: int, end: int) -> tuple[int, int]:
        """Where `text[start:end]` came from. A part of a replacement stands for all of it."""
        if (at := bisect_right(self._starts, start) - 1) >= 0:
            past = start - self._ends[at]
            start = self._sources[at][0] if past < 0 else self._sources[at][1] + past
        if (at := bisect_left(self._starts, end) - 1) >= 0:
            end = self._sources[at][1] + max(end - self._ends[at], 0)
        return start, max(start, end)


def plain(text: str) -> str:
    """With accents composed, plain quotes, hyphens and spaces, and no SSML."""
    if is_plain(text):
        return text
    return edited(normalize("NFC", text)).text


def is_plain(text: str) -> bool:
    """A quick test, which most English passes. Text that fails it may still be plain."""
    return text.isascii() and "<" not in text and "&" not in text


def edited(composed: str, *, keep_markup: bool = False) -> Edited:
    """As `plain`, for text whose accents are already composed."""
    text = plain_typography(composed)
    if keep_markup:
        return Edited(text, ())
    edits = list(_markup_edits(text)) if "<" in text or "&" in text else []
    if not text.isascii():
        edits += [(*found.span(), "") for found in _INVISIBLE.finditer(text)]
    return Edited(text, _disjoint(sorted(edits)))


def plain_typography(text: str) -> str:
    """With plain quotes, hyphens and spaces. The length stays the same."""
    return text if text.isascii() else _TYPOGRAPHIC.sub(lambda found: TYPOGRAPHY[found[0]], text)


def is_unspaced(text: str) -> bool:
    """Whether some of the text is in a script that has no spaces between its words."""
    return not text.isascii() and bool(_UNSPACED.search(text))


def word_breaks(text: str) -> Iterator[int]:
    """Where words begin and end in scripts without spaces, by ICU's dictionaries. In order."""
    from icu4py.breakers import WordBreaker

    at = -1
    for stretch in _STRETCH.finditer(text):
        if stretch.start() > at:
            yield (at := stretch.start())
        for word in WordBreaker(stretch[0], "und"):
            yield (at := at + len(word))


def _markup_edits(text: str) -> Iterator[Edit]:
    for found in _MARKUP.finditer(text):
        start, end = found.span()
        if found[0][0] == "&":
            yield start, end, plain_typography(html.unescape(found[0]))
        elif end == len(text):
            yield len(text[:start].rstrip()), end, ""
        else:
            spaced = not start or text[start - 1].isspace()
            yield start, end, " " if not spaced and _PARTS_WORDS.search(found[0]) else ""


def _disjoint(edits: list[Edit]) -> Iterator[Edit]:
    done = 0
    for edit in edits:
        if edit[0] >= done:
            yield edit
            done = edit[1]
