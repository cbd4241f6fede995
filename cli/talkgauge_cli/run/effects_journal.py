"""The conversations whose POSTs may be under way, noted on disk so that a kill cannot hide them."""

import hashlib
from collections import Counter
from collections.abc import Container
from pathlib import Path

from talkgauge import Evaluation

_BY_ID = "id:"


class EffectsJournal:
    """A file beside the results, with `+KEY` as a conversation is sent and `-KEY` as it ends.

    The key comes from its id, as its hash may change with an upgrade.
    """

    def __init__(self, results: Path, saved_calls: Container[str], *, resume: bool) -> None:
        self._path = Path(f"{results.resolve()}.begun")
        self._fresh = not (resume and self._path.is_file())
        self._open: Counter[str] = Counter()
        for note in () if self._fresh else self._path.read_text("ascii", "replace").split():
            self._count(note[0], note[1:])
        self._interrupted = set(self._open)
        # The first release's keys are hashes of calls.
        self._unplaced = [
            key for key in self._open if not key.startswith(_BY_ID) and key not in saved_calls
        ]

    def was_interrupted(self, name: str, call: str, *, has_line: bool) -> bool:
        """`call` is from the conversation's line if it has one, and else from its hash."""
        if not self._interrupted:
            return False
        if (key := _key(name)) not in self._interrupted:
            # Conversations were begun in order, so those that no hash finds are the first
            # that have no line.
            if call not in self._interrupted and not has_line and self._unplaced:
                call = self._unplaced[0]
            if call not in self._interrupted:
                return False
            self._unplaced = [other for other in self._unplaced if other != call]
            self._interrupted.add(key)
            self._note("+", key)
            self._end_all(call)
        return True

    def begin(self, name: str) -> None:
        self._note("+", _key(name))

    def end(self, evaluation: Evaluation) -> None:
        if not self._open or (key := _key(evaluation.conversation.id)) not in self._open:
            return
        if key not in self._interrupted:
            self._note("-", key)
            return
        # It stays open until a result records the POST. A smaller suite gives no such result, and
        # nor does a service that is down.
        posts = [result for result in evaluation.proto.results if result.has_effects]
        if posts and not any(result.retryable for result in evaluation):
            self._end_all(key)

    def close(self) -> None:
        if not self._open:
            self._path.unlink(missing_ok=True)

    def _end_all(self, key: str) -> None:
        while key in self._open:
            self._note("-", key)

    def _note(self, sign: str, key: str) -> None:
        with self._path.open("w" if self._fresh else "a", encoding="ascii") as file:
            file.write(f"{sign}{key}\n")
        self._fresh = False
        self._count(sign, key)

    def _count(self, sign: str, key: str) -> None:
        # Ids can repeat. The first release noted a call again at each attempt, but ended it once.
        if sign == "+":
            self._open[key] += 1
        elif self._open[key] > 1 and key.startswith(_BY_ID):
            self._open[key] -= 1
        else:
            del self._open[key]


def _key(name: str) -> str:
    return _BY_ID + hashlib.sha256(name.encode()).hexdigest()[:16]
