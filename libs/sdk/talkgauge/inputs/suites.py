"""Reads suite files."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from talkgauge.contract.proto_dict import FieldError, from_plain
from talkgauge.errors import InputError
from talkgauge.inputs import file_kinds, formats, textfile
from talkgauge.inputs.knowledge import read_knowledge
from talkgauge.inputs.yamltext import Document
from talkgauge.limits import MIB
from talkgauge.v1.conversation_pb2 import FORMAT_UNSPECIFIED
from talkgauge.v1.suite_pb2 import Suite

_MAX_VOICE_BYTES = 16 * MIB


class SuiteFile:
    """A suite, and where in its file each field stands."""

    def __init__(
        self, path: str | os.PathLike[str], *, shown_as: str = "", draft: bool = False
    ) -> None:
        """Raises InputError at the first fault. A `draft` is read as far as it can be.

        `shown_as` names the file in errors, for those who should not see its whole path.
        """
        self.path = Path(path)
        name = shown_as or str(path)
        if self.path.is_dir() or self.path.suffix.lower() in file_kinds.LINES:
            kind = "a folder" if self.path.is_dir() else "JSON Lines"
            raise InputError(name, f"this is {kind}, not a suite file")
        try:
            document = Document(textfile.decode(self.path.read_bytes()), name)
        except (OSError, ValueError) as error:
            raise InputError(name, getattr(error, "strerror", None) or str(error)) from None
        self.place = document.place
        self.suite = Suite()
        found: list[FieldError] = []
        try:
            _fill(self.suite, document.value)
        except FieldError as error:
            if _is_conversation(document.value):
                raise InputError(name, "this is a conversation, not a suite") from None
            found += [error, *error.others]
        folder = self.path.parent
        named = [entry.path for entry in self.suite.agent.knowledge_base]
        named.append(self.suite.transcription.agent_voice_path)
        self.inputs = [folder / each for each in named if each]
        """The other files that the suite is made from."""
        found += [*read_knowledge(self.suite, folder), *_read_agent_voice(self.suite, folder)]
        self.unread_fields = [fault.field for fault in found]
        """The fields of a draft that could not be read, and so are not in `suite`."""
        self.faults = document.faults + [InputError(self.place(f.field), str(f)) for f in found]
        if self.faults and not draft:
            first, *others = self.faults
            more = f" (and {len(others)} more, which `talkgauge validate` lists)" if others else ""
            raise InputError(first.place, first.cause + more)


def load_suite(path: str | os.PathLike[str]) -> Suite:
    """Read a suite from YAML or JSON. Raises InputError, which names the file and the line."""
    return SuiteFile(path).suite


def suite_from_plain(value: Any) -> Suite:
    return _fill(Suite(), value)


def _fill(suite: Suite, value: Any) -> Suite:
    if isinstance(value, Mapping):
        # JSON files name their schema this way, for editors.
        value = {key: item for key, item in value.items() if key != "$schema"}
    return from_plain(value, suite)


def _read_agent_voice(suite: Suite, folder: Path) -> list[FieldError]:
    """Replace the path of the agent's voice with its bytes. Gives any fault."""
    if not (path := suite.transcription.agent_voice_path):
        return []
    try:
        with (folder / path).open("rb") as file:
            voice = file.read(_MAX_VOICE_BYTES + 1)
        if not 0 < len(voice) <= _MAX_VOICE_BYTES:
            raise ValueError("it is larger than 16 MiB" if voice else "it is empty")
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        return [FieldError("transcription.agent_voice_path", f"{path}: {cause}")]
    suite.transcription.agent_voice = voice
    suite.transcription.ClearField("agent_voice_path")
    return []


def _is_conversation(value: Any) -> bool:
    if not formats.recognises(value):
        return False
    try:
        conversation = formats.read(value, FORMAT_UNSPECIFIED).conversation
    except ValueError:
        return False
    return bool(conversation.messages or conversation.recordings)
