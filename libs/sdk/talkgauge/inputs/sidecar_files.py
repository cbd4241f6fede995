"""The recordings and traces that lie beside a transcript."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from talkgauge.inputs.file_kinds import AUDIO, is_trace, split
from talkgauge.v1 import conversation_pb2 as pb

_TRACE_MARK = re.compile(r"[._-](otlp|otel|traces?|spans)$", re.IGNORECASE)
_TRACK_MARK = re.compile(r"[._-](?:(agent|assistant|bot)|user|customer|caller)$", re.IGNORECASE)


class Folder:
    """A folder's files by stem. It is listed once, however many conversations ask."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._audio: defaultdict[str, list[str]] = defaultdict(list)
        self._tracks: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
        self._others: defaultdict[str, list[str]] = defaultdict(list)
        with suppress(OSError):
            for name in sorted(entry.name for entry in os.scandir(path)):
                self._add(name)

    def __contains__(self, stem: str) -> bool:
        return stem in self._audio or stem in self._tracks or stem in self._others

    def audio_files(self, stem: str) -> list[Path]:
        """All the audio with this stem, of which `recordings` takes the best."""
        names = [*self._audio.get(stem, ()), *(name for _, name in self._tracks.get(stem, ()))]
        return [self._path / name for name in names]

    def recordings(self, stem: str) -> list[pb.Recording]:
        """A track for each party if both are there, or else `stem.wav`, or else a lone track."""
        tracks = sorted(self._tracks.get(stem, ()), key=lambda track: _rank(track[1]), reverse=True)
        best = dict(tracks)
        if len(best) < 2 and (names := self._audio.get(stem)):
            return [pb.Recording(path=str(self._path / min(names, key=_rank)))]
        return [
            pb.Recording(path=str(self._path / name), channels=[channel])  # type: ignore[list-item]
            for channel, name in sorted(best.items())
        ]

    def traces(self, stem: str, transcript: str) -> Iterator[Path]:
        """`stem.otlp` or `stem.trace.json`, or all the requests in a folder `stem.trace`."""
        for name in self._others.get(stem, ()):
            if name != transcript:
                path = self._path / name
                is_folder = _TRACE_MARK.search(name) and path.is_dir()
                yield from filter(is_trace, sorted(path.iterdir()) if is_folder else [path])

    def _add(self, name: str) -> None:
        stem, suffix = split(name)
        if suffix not in AUDIO:
            self._others[_TRACE_MARK.sub("", stem)].append(name)
            return
        self._audio[stem].append(name)
        if mark := _TRACK_MARK.search(stem):
            channel = pb.CHANNEL_AGENT if mark[1] else pb.CHANNEL_USER
            self._tracks[stem[: mark.start()]].append((channel, name))


def _rank(name: str) -> int:
    return AUDIO.index(Path(name).suffix.lower())
