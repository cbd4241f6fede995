"""Turns Whisper's tokens back into words."""

import codecs
import json
from collections.abc import Iterator, Sequence
from pathlib import Path

# A token spells bytes. Printable ones stand for themselves, and the rest follow from U+0100.
_PRINTABLE = [*range(33, 127), *range(161, 173), *range(174, 256)]
_BYTES = {256 + i: byte for i, byte in enumerate(sorted({*range(256)} - {*_PRINTABLE}))}
_WITHOUT_SPACES = {"zh", "yue", "ja", "th", "lo", "my", "km"}


def read_tokens(folder: Path) -> list[str]:
    """A model's tokens, in the order of their ids."""
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    ids = tokenizer["model"]["vocab"] | {t["content"]: t["id"] for t in tokenizer["added_tokens"]}
    return sorted(ids, key=ids.__getitem__)


def split_words(tokens: Sequence[str], language: str) -> Iterator[tuple[str, int, int]]:
    """Each word with any space before it, and the range of the tokens that say it aloud."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    word, first, last, begun = "", 0, 0, 0
    for index, token in enumerate(tokens):
        # A character may take several tokens.
        if not (text := decoder.decode(token.translate(_BYTES).encode("latin-1"))):
            continue
        spoken = any(map(str.isalnum, text))
        if last > first and (text[0].isspace() or (spoken and language in _WITHOUT_SPACES)):
            yield word, first, last
            word, first = "", last
        if spoken:
            first, last = first if last > first else begun, index + 1
        word, begun = word + text, index + 1
    if last > first:
        yield word, first, last
