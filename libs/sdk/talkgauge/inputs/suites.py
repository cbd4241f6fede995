"""Reads suite files."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from talkgauge.contract.proto_dict import FieldError, from_plain
from talkgauge.errors import InputError
from talkgauge.inputs import formats
from talkgauge.inputs.jsonfile import LINES_SUFFIXES
from talkgauge.inputs.knowledge import read_knowledge
from talkgauge.inputs.yamltext import Document
from talkgauge.v1.conversation_pb2 import FORMAT_UNSPECIFIED
from talkgauge.v1.suite_pb2 import Suite


class SuiteFile:
    """A suite, and where in its file each field stands."""

    def __init__(self, path: str | os.PathLike[str], *, shown_as: str = "") -> None:
        """`shown_as` names the file in errors, for those who should not see its whole path."""
        self.path = Path(path)
        name = shown_as or str(path)
        if self.path.is_dir() or self.path.suffix.lower() in LINES_SUFFIXES:
            kind = "a folder" if self.path.is_dir() else "JSON Lines"
            raise InputError(name, f"this is {kind}, not a suite file")
        try:
            document = Document(self.path.read_bytes(), name)
        except OSError as error:
            raise InputError(name, error.strerror or str(error)) from None
        self.place = document.place
        try:
            self.suite = suite_from_plain(document.value)
            entries = self.suite.agent.knowledge_base
            self.inputs = [self.path.parent / entry.path for entry in entries if entry.path]
            """The other files that the suite is made from."""
            read_knowledge(self.suite, self.path.parent)
        except FieldError as error:
            if _is_conversation(document.value):
                raise InputError(name, "this is a conversation, not a suite") from None
            raise InputError(self.place(error.field), str(error)) from None


def load_suite(path: str | os.PathLike[str]) -> Suite:
    """Read a suite from YAML or JSON. Raises InputError, which names the file and the line."""
    return SuiteFile(path).suite


def suite_from_plain(value: Any) -> Suite:
    if isinstance(value, Mapping):
        # JSON files name their schema this way, for editors.
        value = {key: item for key, item in value.items() if key != "$schema"}
    return from_plain(value, Suite())


def _is_conversation(value: Any) -> bool:
    if not value or (isinstance(value, Mapping) and "metrics" in value):
        return False
    try:
        conversation = formats.read(value, FORMAT_UNSPECIFIED).conversation
    except ValueError:
        return False
    return bool(conversation.messages or conversation.recordings)
