"""The conversation file that `talkgauge transcribe` writes, a line at a time."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from talkgauge import Conversation, jsontext
from talkgauge.contract.proto_dict import to_plain
from talkgauge.results.atomic_write import atomic_write
from talkgauge.v1.conversation_pb2 import Transcript
from talkgauge.v1.suite_pb2 import Transcription
from talkgauge_gateway.producers import with_transcript

_KEY = "transcription"
"""The metadata field that says how a line was made."""
_OPENING = b'{"metadata":{"transcription":'


def fingerprint(conversation: Conversation, settings: Transcription) -> str:
    """Changes with the audio, the rest of the conversation or the settings, but not with paths."""
    digest, rest = hashlib.sha256(settings.SerializeToString()), Conversation()
    rest.CopyFrom(conversation)
    rest.ClearField("source")
    for recording in rest.recordings:
        if recording.path:
            # A file that cannot be read is reported when it is transcribed.
            with suppress(OSError), Path(recording.path).open("rb") as file:
                recording.data = hashlib.file_digest(file, "sha256").digest()
    digest.update(rest.SerializeToString(deterministic=True))
    return digest.hexdigest()[:16]


class TranscriptFile:
    """Each line is on disk before the next is begun, so an interruption loses no finished work."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._started = False
        self.backup: Path | None = None
        path.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise click.UsageError(f"{path} cannot be written: permission denied")
        self._lines = path.read_bytes().splitlines(keepends=True) if path.is_file() else []
        if not all(_OPENING.startswith(line.strip()[: len(_OPENING)]) for line in self._lines):
            raise click.UsageError(
                f"{path} was not written by this command, and may be an input, so it will not be"
                " overwritten. Delete it, or choose another name."
            )

    def resume(self, wanted: Mapping[str, str]) -> set[str]:
        """Returns the fingerprints that are done. `wanted` gives the id for each fingerprint."""
        kept, done, ids = [], set(), set(wanted.values())
        for line in self._lines:
            # The last line may be cut off.
            with suppress(ValueError):
                saved = jsontext.loads(line)
                mark = saved["metadata"][_KEY]["fingerprint"]
                if mark in wanted or saved.get("id") not in ids:
                    kept.append(line.rstrip() + b"\n")
                    done.add(mark)
        if kept != self._lines:
            with atomic_write(self._path) as file:
                file.writelines(kept)
        self._started = True
        return done

    def add(self, conversation: Conversation, transcript: Transcript | None, mark: str) -> None:
        """Without a transcript, the conversation keeps its own messages."""
        if self._lines and not self._started:
            self.backup = self._path.replace(self._path.with_name(f"{self._path.name}.bak"))
        self._started = True
        with self._path.open("ab") as file:
            file.write(jsontext.dumps(self._line(conversation, transcript, mark)).encode() + b"\n")

    def _line(
        self, conversation: Conversation, transcript: Transcript | None, mark: str
    ) -> dict[str, Any]:
        saved, made = Conversation(), {"fingerprint": mark}
        saved.CopyFrom(conversation)
        saved.ClearField("source")
        if transcript:
            with_transcript(saved, transcript)
            saved.gaps.extend(transcript.gaps)
            made |= {"model": transcript.model, "language": transcript.language}
        for recording in saved.recordings:
            if recording.path:
                recording.path = os.path.relpath(recording.path, self._path.parent.resolve())
        plain = to_plain(saved)
        metadata = {key: value for key, value in plain.pop("metadata", {}).items() if key != _KEY}
        return {"metadata": {_KEY: made} | metadata, "messages": [], **plain}
