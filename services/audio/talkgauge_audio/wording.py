"""What a speaker's words say about their part in taking turns."""

import tomllib
import unicodedata
from functools import lru_cache
from importlib import resources

import regex

from talkgauge.v1.suite_pb2 import Vocabulary
from talkgauge_common.conversation.transcript import words

_BUILT_IN = tomllib.loads((resources.files(__package__) / "vocabulary.toml").read_text("utf-8"))
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_NOT_A_WORD = regex.compile(r"[^\p{L}\p{M}\p{N}']+|ー")
_SPACE_IN_UNSPACED = regex.compile(rf"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")
_DRAWN_OUT = regex.compile(r"(\p{Latin})\1+")
_UNCLEAR_SPEECH = regex.compile(r"(?i)unk|intellig|audib|unclear|speech|speak|talk|foreign|redact")
_MOST_ASSENT_PHRASES = 4
_MOST_WORDS_AFTER_FAREWELL = 3
_MOST_WORDS_BESIDE_FILLER = 8


class Wording:
    """The built-in phrases and a suite's own."""

    def __init__(self, extra: Vocabulary) -> None:
        self._assent, self._protest, self._farewell, self._filler = (
            _pattern(kind, extra) for kind in ("assent", "protest", "farewell", "filler")
        )
        self._either = regex.compile(f"{self._assent.pattern}|{self._protest.pattern}", regex.POSIX)

    def takes_floor(self, text: str) -> bool | None:
        """False for mere assent, True for a protest, None where only its length can tell."""
        # The longest phrase wins, so "no problem" is assent and "不好意思" is not.
        found = self._either.findall(said := _plain(text))
        if not all(map(self._assent.fullmatch, found)):
            return True
        only_assent = found and not self._either.sub("", said).strip()
        return False if only_assent and len(found) <= _MOST_ASSENT_PHRASES else None

    def is_farewell(self, text: str) -> bool | None:
        """Whether a closing remark needs no answer. None where there are no words."""
        if not (said := _plain(text)):
            return None
        *before, after = self._farewell.split(said)
        rest = words(self._assent.sub(" ", after))
        asks = text.rstrip().endswith(("?", "？"))
        return bool(before) and not asks and len(rest) <= _MOST_WORDS_AFTER_FAREWELL

    def is_filler(self, text: str) -> bool:
        """Whether it only asks the user to wait."""
        rest, count = self._filler.subn(" ", _plain(text))
        return bool(count) and len(words(self._assent.sub(" ", rest))) <= _MOST_WORDS_BESIDE_FILLER


def wording_for(extra: Vocabulary) -> Wording:
    return _compiled(extra.SerializeToString(deterministic=True))


def is_noise(tags: str) -> bool:
    """Whether a message with no words marks a sound other than speech."""
    return "[" in tags and not _UNCLEAR_SPEECH.search(tags)


@lru_cache(32)
def _compiled(extra: bytes) -> Wording:
    return Wording(Vocabulary.FromString(extra))


def _pattern(kind: str, extra: Vocabulary) -> regex.Pattern[str]:
    built_in = (phrase for lists in _BUILT_IN.values() for phrase in lists[kind].split(","))
    phrases = set(filter(None, map(_plain, [*built_in, *getattr(extra, kind)])))
    choices = "|".join(map(regex.escape, sorted(phrases, key=lambda p: (-len(p), p))))
    letter = rf"(?![{_UNSPACED}])[\p{{L}}\p{{M}}\p{{N}}']"
    edge = rf"(?!(?<={letter}){letter})"
    return regex.compile(f"{edge}(?:{choices}){edge}")


def _plain(text: str) -> str:
    spoken = unicodedata.normalize("NFKC", " ".join(words(text))).casefold().replace("’", "'")
    return _DRAWN_OUT.sub(r"\1", _SPACE_IN_UNSPACED.sub("", _NOT_A_WORD.sub(" ", spoken))).strip()
