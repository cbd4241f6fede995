"""The conversations whose POSTs may be under way, noted on disk so that a kill cannot hide them."""

from pathlib import Path

from talkgauge import Conversation, Evaluation
from talkgauge.results.evaluation import conversation_hash


def call_of(digest: str) -> str:
    """The part of a conversation's hash that outlasts a correction to its recordings."""
    return digest.partition("-")[0]


class PostJournal:
    """A file beside the results, with `+HASH` as a conversation is sent and `-HASH` as it ends."""

    def __init__(self, results: Path, *, resume: bool) -> None:
        self._path = Path(f"{results.resolve()}.begun")
        self._open: set[str] = set()
        # Without its results it is stale: they were deleted in order to start afresh.
        self._fresh = not (resume and results.is_file() and self._path.is_file())
        for note in () if self._fresh else self._path.read_text("ascii", "replace").split():
            (self._open.add if note[0] == "+" else self._open.discard)(note[1:])
        self._interrupted = frozenset(self._open)

    def was_interrupted(self, conversation: Conversation) -> bool:
        return bool(self._interrupted) and _key(conversation) in self._interrupted

    def begin(self, conversation: Conversation) -> None:
        self._open.add(digest := _key(conversation))
        self._note(f"+{digest}")

    def end(self, evaluation: Evaluation) -> None:
        if not self._open or (digest := _key(evaluation.conversation)) not in self._open:
            return
        # If its service was down, the POST's result does not yet say that the outcome is unknown.
        if digest not in self._interrupted or not any(result.retryable for result in evaluation):
            self._open.remove(digest)
            self._note(f"-{digest}")

    def close(self) -> None:
        if not self._open:
            self._path.unlink(missing_ok=True)

    def _note(self, note: str) -> None:
        with self._path.open("w" if self._fresh else "a", encoding="ascii") as file:
            file.write(f"{note}\n")
        self._fresh = False


def _key(conversation: Conversation) -> str:
    return call_of(conversation_hash(conversation))
