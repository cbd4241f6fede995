"""What a speech model is given, and what it gives back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from talkgauge_transcribe.spectra import Floats

Window = Sequence[Floats]
"""Clips of one speaker, in order, which are heard together. They last under 30 s in all."""


@dataclass(frozen=True, slots=True)
class Word:
    """A word, with the space before it and its punctuation. Times are in seconds."""

    text: str
    start: float
    end: float
    timed: bool = True
    """False for a clip's whole text, from a model that does not time words."""


class Recognizer(Protocol):
    """A speech model. Several threads may call it at once."""

    windows_per_batch: int

    def recognize(self, windows: Sequence[Window], language: str) -> tuple[list[list[Word]], str]:
        """Each window's words, timed from its start, and the language: detected if it is empty.

        Raises Failure.
        """
