"""The results file of a run: written as results arrive, and picked up again by --resume."""

import dataclasses
import io
import os
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from talkgauge import Conversation, Evaluation, InputError
from talkgauge.results.atomic_write import atomic_write
from talkgauge.results.evaluation import conversation_hash
from talkgauge.results_file import CutOff, from_line, read_with_offsets, to_line
from talkgauge.v1.evaluator_pb2 import EvaluateResponse
from talkgauge_cli.run.post_journal import PostJournal, call_of


class Store:
    """A resumed file only grows until the run ends, so that a crash loses nothing."""

    def __init__(self, path: Path, *, resume: bool) -> None:
        self._path = path
        self.begun = PostJournal(path, resume=resume)
        self._files = ExitStack()
        self._writer: IO[bytes] | None = None
        self._reader: IO[bytes] | None = None
        self._unclaimed: dict[str, tuple[int, str]] = {}
        """The offset and id of each earlier line, by the call that it is about."""
        self._outdated: set[int] = set()
        self.left_over: set[str] = set()
        """The ids in the file that this run has not come upon."""
        if resume and path.is_file() and path.stat().st_size:
            self._index()
            self._reader = self._files.enter_context(path.open("rb"))

    @property
    def resumed(self) -> bool:
        return self._reader is not None

    def earlier(self, conversation: Conversation, posts: Collection[str]) -> Evaluation | None:
        """What the file holds for it. If its recordings have changed, that is only its `posts`."""
        if not self._reader:
            return None
        digest = conversation_hash(conversation)
        if not (line := self._unclaimed.get(call_of(digest))):
            return None
        self._reader.seek(line[0])
        saved = from_line(self._reader.readline())
        if saved.conversation_hash != digest:
            results = [result for result in saved.proto.results if result.name in posts]
            return Evaluation(conversation, EvaluateResponse(results=results))
        return None if saved.error else saved

    def keep(self, saved: Evaluation, conversation: Conversation) -> Evaluation:
        """Let an earlier evaluation stand for this conversation."""
        evaluation = dataclasses.replace(saved, conversation=conversation)
        self.left_over.discard(evaluation.conversation_id)
        if saved.conversation_hash and saved.conversation.source == conversation.source:
            del self._unclaimed[call_of(saved.conversation_hash)]
            self.begun.end(evaluation)
        else:
            # Reports find a conversation by its source and hash, so a change needs a new line.
            self.write(evaluation)
        return evaluation

    def begin(self, conversation: Conversation) -> None:
        """Call it before sending a conversation that must not be scored twice."""
        self._opened()
        # A pipe or a device cannot be resumed.
        if self._path.is_file():
            self.begun.begin(conversation)

    def write(self, evaluation: Evaluation) -> None:
        writer = self._opened()
        writer.write(to_line(evaluation))
        writer.flush()
        self.begun.end(evaluation)
        if self._unclaimed:
            self.left_over.discard(evaluation.conversation_id)
            call = call_of(conversation_hash(evaluation.conversation))
            if line := self._unclaimed.pop(call, None):
                self._outdated.add(line[0])

    def close(self, *, finished: bool) -> None:
        """Drop the lines that have been replaced."""
        self._files.close()
        if self._reader or self._writer:
            self.begun.close()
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

    def _index(self) -> None:
        for offset, item in read_with_offsets(self._path):
            if isinstance(item, CutOff):
                os.truncate(self._path, offset)
                return
            if isinstance(item, InputError):
                raise InputError(item.place, f"{item.cause}. Delete that line to resume.")
            digest = call_of(item.conversation_hash) or f"unknown at {offset}"
            if replaced := self._unclaimed.get(digest):
                self._outdated.add(replaced[0])
            self._unclaimed[digest] = offset, item.conversation_id
            self.left_over.add(item.conversation_id)
        with self._path.open("r+b") as file:
            file.seek(-1, io.SEEK_END)
            if file.read(1) != b"\n":
                file.write(b"\n")
