"""The results file of a run: written as results arrive, and picked up again by --resume."""

import dataclasses
import io
import os
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from talkgauge import Conversation, Evaluation, InputError, __version__
from talkgauge.results.atomic_write import atomic_write
from talkgauge.results.conversation_hash import call_of
from talkgauge.results.matching import Match, match
from talkgauge.results_file import CutOff, from_line, read_with_offsets, to_line
from talkgauge.v1.evaluator_pb2 import EvaluateResponse
from talkgauge_cli.run.effects_journal import EffectsJournal
from talkgauge_cli.run.resuming import Resuming


@dataclass(slots=True)
class Claim:
    """One conversation of this run, and what the file already holds for it."""

    conversation: Conversation
    digest: str
    line: Evaluation | None = None
    offset: int = 0
    earlier: EvaluateResponse | None = None
    """The part of the line that may stand."""
    changed: bool = False
    """It was scored before, and is no longer the same."""
    interrupted: bool = False
    """An earlier run may have sent its POSTs without recording them."""


class Store:
    """The open results file. When resumed it only grows until the end, so a crash loses nothing."""

    def __init__(self, path: Path, rules: Resuming, *, resume: bool) -> None:
        self._path = path
        self.rules = rules
        self._files = ExitStack()
        self._writer: IO[bytes] | None = None
        self._reader: IO[bytes] | None = None
        self._unclaimed: dict[str, tuple[int, str]] = {}
        """The offset and id of each earlier line, by the call that it is about."""
        self._other_versions: dict[str, list[str]] = defaultdict(list)
        """By id, the calls whose lines another version wrote. It may have hashed them otherwise."""
        self._outdated: set[int] = set()
        self.left_over: set[str] = set()
        """The ids in the file that this run has not come upon."""
        if resume and path.is_file() and path.stat().st_size:
            self._index()
            self._reader = self._files.enter_context(path.open("rb"))
        self._journal = EffectsJournal(path, self._unclaimed, resume=resume)

    @property
    def resumed(self) -> bool:
        return self._reader is not None

    def claim(self, conversation: Conversation, digest: str) -> Claim:
        """Find the conversation's earlier line. `digest` is its hash."""
        claim = Claim(conversation, digest, changed=conversation.id in self.left_over)
        call = call_of(digest)
        calls = [call] if call in self._unclaimed else self._other_versions.get(conversation.id, ())
        if lines := {each: self._read(each) for each in calls if each in self._unclaimed}:
            matches = {each: match(line, conversation, digest) for each, line in lines.items()}
            call = max(matches, key=matches.__getitem__)
            claim.line, (claim.offset, _) = lines[call], self._unclaimed.pop(call)
            claim.earlier = self.rules.usable(lines[call], matches[call])
            claim.changed = matches[call] != Match.SAME
        self.left_over.discard(conversation.id)
        claim.interrupted = self._journal.was_interrupted(
            conversation.id, call, has_line=bool(lines)
        )
        return claim

    def keep(self, claim: Claim) -> Evaluation | None:
        """The conversation's evaluation, if its earlier line leaves nothing to do."""
        if not claim.line or not claim.earlier or claim.line.error:
            return None
        if not (evaluation := self.rules.finished(claim.earlier, claim.conversation)):
            return None
        evaluation = dataclasses.replace(
            evaluation, scored_unix_seconds=claim.line.scored_unix_seconds
        )
        if claim.line.conversation.source == claim.conversation.source:
            self._journal.end(evaluation)
            return evaluation
        # Reports find a conversation by its source, so one that has moved needs a new line.
        return self.write(claim, evaluation)

    def begin(self, claim: Claim) -> None:
        """Call it before sending a conversation that must not be scored twice."""
        self._opened()
        # A pipe or a device cannot be resumed.
        if self._path.is_file():
            self._journal.begin(claim.conversation.id)

    def write(self, claim: Claim, evaluation: Evaluation) -> Evaluation:
        """Its line keeps the earlier results of metrics that this suite lacks."""
        line = evaluation = dataclasses.replace(evaluation, conversation_hash=claim.digest)
        if claim.earlier:
            merged = self.rules.merged(evaluation.proto, claim.earlier)
            line = dataclasses.replace(evaluation, proto=merged)
        writer = self._opened()
        writer.write(to_line(line))
        writer.flush()
        self._journal.end(evaluation)
        if claim.line:
            self._outdated.add(claim.offset)
        return evaluation

    def close(self, *, finished: bool) -> None:
        """Drop the lines that have been replaced."""
        self._files.close()
        if self._reader or self._writer:
            self._journal.close()
        if finished:
            # These conversations have changed since, and have new lines.
            lines = self._unclaimed.values()
            self._outdated |= {offset for offset, name in lines if name not in self.left_over}
        if self._outdated:
            with atomic_write(self._path) as new, self._path.open("rb") as old:
                offset = 0
                for line in old:
                    if offset not in self._outdated:
                        new.write(line)
                    offset += len(line)

    def _opened(self) -> IO[bytes]:
        # Opened late, so that a mistyped PATH does not empty the results of the last run.
        if not self._writer:
            mode = "ab" if self._reader else "wb"
            self._writer = self._files.enter_context(self._path.open(mode))
        return self._writer

    def _read(self, call: str) -> Evaluation:
        assert self._reader
        self._reader.seek(self._unclaimed[call][0])
        return from_line(self._reader.readline())

    def _index(self) -> None:
        for offset, item in read_with_offsets(self._path, timelines=False):
            if isinstance(item, CutOff):
                os.truncate(self._path, offset)
                return
            if isinstance(item, InputError):
                raise InputError(item.place, f"{item.cause}. Delete that line to resume.")
            name = item.conversation_id
            call = call_of(item.conversation_hash) or f"unknown at {offset}"
            if replaced := self._unclaimed.get(call):
                self._outdated.add(replaced[0])
            else:
                self.rules.foresee(item)
            self._unclaimed[call] = offset, name
            if item.proto.version != __version__:
                self._other_versions[name].append(call)
            self.left_over.add(name)
        with self._path.open("r+b") as file:
            file.seek(-1, io.SEEK_END)
            if file.read(1) != b"\n":
                file.write(b"\n")
