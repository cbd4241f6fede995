"""Finds and reads conversation files, with the recordings and traces that go with them."""

import itertools
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any, TypedDict, Unpack

from talkgauge import contract
from talkgauge.errors import InputError, TalkgaugeError
from talkgauge.inputs import file_kinds, formats, sidecar_files, trace_files, transcript_files
from talkgauge.inputs.formats import speakers as speaker_roles
from talkgauge.inputs.unread_files import UnreadFiles
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.conversation_pb2 import Conversation

Item = Conversation | InputError
PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]

_CHANNEL_ROLES = {pb.CHANNEL_AGENT: pb.ROLE_AGENT, pb.CHANNEL_USER: pb.ROLE_USER}


class ReadOptions(TypedDict, total=False):
    """What a file may leave unsaid."""

    format: str | None
    """Such as `vapi`. Default: recognised by shape."""
    channels: str | Sequence[str] | None
    """Who is on each channel of a recording that does not say, such as `user,agent`."""
    speakers: str | Mapping[str, str] | None
    """Who is who where a transcript only names or numbers them, such as `0=agent,1=user`."""
    encoding: str | None
    """Of audio without a header: `mulaw`, `alaw`, `pcm16`, `gsm` or `g722`."""
    sample_rate_hz: int | None
    """Of audio without a header."""


class Conversations(Iterator[Item]):
    """Conversations as they are read, with an InputError in place of each that cannot be."""

    def __init__(self, items: Iterator[Item], unread: UnreadFiles) -> None:
        self._items = items
        self.unread = unread
        """The files in folders that have been passed over so far."""

    def __next__(self) -> Item:
        return next(self._items)


def load_conversations(*paths: Paths, **options: Unpack[ReadOptions]) -> list[Conversation]:
    """Every conversation in the files and folders. Raises InputError if any cannot be read."""
    conversations, items = [], read_conversations(*paths, **options)
    for item in items:
        if isinstance(item, InputError):
            raise item
        conversations.append(item)
    if items.unread:
        logging.getLogger("talkgauge").warning("%s", items.unread)
    return conversations


def read_conversations(*paths: Paths, **options: Unpack[ReadOptions]) -> Conversations:
    """Conversations one at a time, with an InputError in place of each that cannot be read.

    Recordings and traces that no transcript claims come last, as conversations of their own.
    """
    reader = _Reader(**options)
    roots = [root for each in paths for root in _roots(each)]
    return Conversations(reader.read(roots), reader.unread)


def read_sources(sources: Iterable[str], **options: Unpack[ReadOptions]) -> Iterator[Item]:
    """Read conversations again by their `source`, each file once and in the files' own order.

    A source that cannot be read gives an InputError whose `place` is that source. A mapping
    gives each source's id too, since one that is made up depends on the folder that was read.
    """
    wanted = dict(sources) if isinstance(sources, Mapping) else dict.fromkeys(sources, "")
    by_file = defaultdict(list)
    for source in wanted:
        by_file[re.sub(r"(:\d+)?(\[\d+\])?$", "", source)].append(source)
    reader = _Reader(**options)
    for file, own in by_file.items():
        # A path may be spelt otherwise than the reader would, as `./a.json` is.
        left = {str(Path(file)) + source.removeprefix(file): source for source in own}
        cause = "it is no longer there"
        for item in reader.read([Path(file)]):
            if isinstance(item, Conversation) and item.source in left:
                item.source = left.pop(item.source)
                item.id = wanted[item.source] or item.id
                yield item
            elif isinstance(item, InputError) and item.place in left:
                yield InputError(left.pop(item.place), item.cause)
            elif isinstance(item, InputError) and item.place == str(Path(file)):
                cause = item.cause
            if not left:
                break
        yield from (InputError(source, cause) for source in left.values())


def conversation_from_plain(value: Any, format: str | None = None) -> Conversation:
    """Read a conversation from parsed JSON in any known format. Raises ValueError if it is not."""
    return formats.read(value, _choice(pb.Format, format, "format")).conversation


class _Reader:
    def __init__(
        self,
        format: str | None = None,
        channels: str | Sequence[str] | None = None,
        speakers: str | Mapping[str, str] | None = None,
        encoding: str | None = None,
        sample_rate_hz: int | None = None,
    ) -> None:
        names = channels.replace(",", " ").split() if isinstance(channels, str) else channels
        self._channels = [_choice(pb.Channel, name, "channels") for name in names or ()]
        # A transcriber that was given the recording labels its speakers by their channels.
        by_channel = {f"ch_{n}": _CHANNEL_ROLES.get(each) for n, each in enumerate(self._channels)}
        self._speakers = {name: role for name, role in by_channel.items() if role}
        self._speakers |= _speaker_roles(speakers)
        self.unread = UnreadFiles()
        self._format = _choice(pb.Format, format, "format")
        self._encoding = _choice(pb.Encoding, encoding, "encoding")
        self._rate = sample_rate_hz
        self._folder = lru_cache(16)(sidecar_files.Folder)
        self._claimed: set[str] = set()

    def read(self, roots: Sequence[Path]) -> Iterator[Item]:
        self._claimed = set()
        audio: list[tuple[Path, str]] = []
        traces: list[Path] = []
        for root in roots:
            is_folder, before, found = root.is_dir(), len(audio) + len(traces), False
            for file in _walk(root, set()) if is_folder else [root]:
                if isinstance(file, InputError):
                    found = True
                    yield file
                    continue
                name = file.relative_to(root).as_posix() if is_folder else file.name
                suffix = file_kinds.split(file.name)[1]
                if file_kinds.is_trace(file):
                    traces.append(file)
                elif suffix in file_kinds.AUDIO or self._is_raw(suffix, is_folder):
                    audio.append((file, name))
                elif is_folder and not _may_hold_transcripts(file, suffix):
                    self.unread.add(file)
                else:
                    for item in self._read_file(file, name, is_folder):
                        found = True
                        yield item
            # A caller sees for itself that there was nothing at all, but not that a part is empty.
            if not found and before == len(audio) + len(traces) and len(roots) > 1:
                yield InputError(str(root), "it holds no conversations")
        yield from (self._read_audio(*each) for each in audio if self._is_free(each[0]))
        yield from trace_files.conversations(filter(self._is_free, traces))

    def _is_raw(self, suffix: str, in_folder: bool) -> bool:
        return bool(self._encoding) and not in_folder and suffix not in file_kinds.TRANSCRIPTS

    def _is_free(self, file: Path) -> bool:
        return _identity(file) not in self._claimed

    def _read_file(self, file: Path, name: str, in_folder: bool) -> Iterator[Item]:
        place, folder = str(file), self._folder(file.parent.absolute())
        own_stem, suffix = file_kinds.split(file.name)
        try:
            readings = transcript_files.read(file, self._format)
            head = list(itertools.islice(readings, 2))
            if not head and suffix not in file_kinds.LINES:
                yield InputError(place, "it holds no conversations")
            stem = own_stem if len(head) < 2 else None
            if stem:
                # Even if the transcript cannot be read, these are not calls of their own.
                self._claim(*folder.audio_files(stem), *folder.traces(stem, file.name))
            for position, reading in itertools.chain(head, readings):
                try:
                    if isinstance(reading, ValueError):
                        raise reading
                    conversation = self._completed(reading, file, folder, stem)
                except (ValueError, RecursionError) as error:
                    yield InputError(place + position, str(error))
                else:
                    conversation.source = place + position
                    conversation.id = conversation.id or name + position
                    yield conversation
        except transcript_files.NotConversations as error:
            if not in_folder:
                yield InputError(place, str(error))
            elif not isinstance(error, transcript_files.OwnFile):
                self.unread.add(file)
        except OSError as error:
            yield InputError(place, error.strerror or str(error))

    def _completed(
        self, reading: formats.Reading, file: Path, folder: sidecar_files.Folder, stem: str | None
    ) -> Conversation:
        """The conversation, with what the options and the files beside it add."""
        conversation = reading.conversation
        if self._speakers:
            speaker_roles.assign(conversation, self._speakers)
        for key in dict.fromkeys((conversation.id, stem)):
            if key and key in folder:
                self._add_companions(reading, folder, key, file)
        for recording in conversation.recordings:
            if recording.HasField("path"):
                # Windows tools write backslashes, which no real file here has in its name.
                recording.path = str((file.parent / recording.path.replace("\\", "/")).absolute())
                self._claim(recording.path)
            self._describe(recording)
        return conversation

    def _add_companions(
        self, reading: formats.Reading, folder: sidecar_files.Folder, stem: str, file: Path
    ) -> None:
        conversation = reading.conversation
        traces = list(folder.traces(stem, file.name))
        self._claim(*folder.audio_files(stem), *traces)
        if not reading.names_recordings and (found := folder.recordings(stem)):
            # A file at hand stands in for the platform's link to it.
            offset = min((old.offset_seconds for old in conversation.recordings), default=0)
            del conversation.recordings[:]
            for recording in found:
                recording.offset_seconds = offset
                recording.platform_channels.extend(() if recording.channels else reading.stereo)
                conversation.recordings.append(recording)
        if traces:
            trace_files.attach(conversation, traces)

    def _read_audio(self, file: Path, name: str) -> Item:
        if not file.exists():
            return InputError(str(file), "No such file or directory")
        conversation = Conversation(id=name, source=str(file))
        self._describe(conversation.recordings.add(path=str(file.absolute())))
        return conversation

    def _describe(self, recording: pb.Recording) -> None:
        """The options fill in only what a recording does not say itself."""
        if not recording.channels:
            recording.channels.extend(self._channels)
        suffix = os.path.splitext(recording.path)[1].lower()  # noqa: PTH122
        if suffix in file_kinds.HEADERLESS or suffix not in file_kinds.AUDIO:
            encoding, rate = file_kinds.HEADERLESS.get(suffix, (pb.ENCODING_UNSPECIFIED, 0))
            recording.encoding = recording.encoding or encoding or self._encoding
            if not recording.sample_rate_hz and (rate := rate or self._rate or 0):
                recording.sample_rate_hz = rate

    def _claim(self, *files: PathLike) -> None:
        self._claimed.update(map(_identity, files))


def _roots(paths: Paths) -> list[Path]:
    several = isinstance(paths, Iterable) and not isinstance(paths, str | Mapping)
    roots: list[Any] = list(paths) if several else [paths]  # type: ignore[arg-type]
    for root in roots:
        if not isinstance(root, str | os.PathLike):
            cause = f"expected files or folders, not {type(root).__name__}"
            raise InputError("paths", f"{cause}. A client takes a dict as it is")
        # As from an unset variable. Path would take it for the current folder.
        if root == "":
            raise InputError("paths", "one is empty")
    return list(map(Path, roots))


def _speaker_roles(given: str | Mapping[str, str] | None) -> dict[str, pb.Role.ValueType]:
    if not isinstance(given, str):
        return {
            str(name): _choice(pb.Role, role, "speakers") for name, role in (given or {}).items()
        }
    roles = {}
    for pair in filter(str.strip, given.split(",")):
        name, _, role = map(str.strip, pair.rpartition("="))
        if not name or not role:
            raise TalkgaugeError("speakers: expected NAME=ROLE, as in 0=agent,1=user")
        if speaker_roles.role_of(role) == pb.ROLE_UNKNOWN != speaker_roles.role_of(name):
            name, role = role, name
        roles[name] = _choice(pb.Role, role, "speakers")
    return roles


def _may_hold_transcripts(file: Path, suffix: str) -> bool:
    if suffix in file_kinds.MAYBE_JSON:
        return file_kinds.begins_as_json(file)
    return suffix in file_kinds.TRANSCRIPTS


def _identity(file: PathLike) -> str:
    return os.path.abspath(file)  # noqa: PTH100 (resolving links would cost a call for each part)


def _choice(enum: Any, name: str | None, option: str) -> Any:
    try:
        return contract.enum_number(enum.DESCRIPTOR, name) if name else 0
    except ValueError as error:
        raise TalkgaugeError(f"{option}: {error}") from None


def _walk(folder: Path, above: set[Path]) -> Iterator[Path | InputError]:
    """The files in order of name, less hidden ones. A link back up is not followed."""
    if (real := folder.resolve()) in above:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        yield InputError(str(folder), error.strerror or str(error))
        return
    for entry in entries:
        if not entry.name.startswith((".", "__MACOSX")):
            path = folder / entry.name
            yield from _walk(path, above | {real}) if entry.is_dir() else [path]
