"""Writes the page. Conversations wait on disk, packed, and the browser unpacks one when asked."""

import base64
import gzip
import hashlib
import heapq
import shutil
import tempfile
from datetime import UTC, datetime
from html import escape
from importlib import resources
from pathlib import Path
from typing import Any, BinaryIO

from talkgauge import Conversation, Evaluation, __version__, jsontext
from talkgauge.errors import MissingExtra
from talkgauge.results.atomic_write import atomic_write
from talkgauge.results.phrases import printable
from talkgauge.results.summary import Badness
from talkgauge_report import content
from talkgauge_report.run_summary import RunSummary

MOST_OF_A_KIND = 10_000
"""Of the conversations with a problem, and again of those without."""
MOST_RESULTS_OF_A_KIND = 500_000
MOST_PACKED_BYTES = 100_000_000
_PACK_BYTES = 200_000
_MOST_RECORDINGS = 500
_MOST_TOO_LONG = 3
_SCRIPTS = ("dom", "data", "cards", "table", "overview", "player", "timeline", "transcript", "call")


class Page:
    def __init__(self, path: Path, record: RunSummary, audio_mb: float) -> None:
        self._path = path
        self._record = record
        self._audio_mb = audio_mb
        self._rows: list[dict[str, Any]] = []
        self._admitted = {True: 0, False: 0}
        self._packs = tempfile.TemporaryFile()  # noqa: SIM115
        self._pack: list[str] = []
        self._pack_size = self._pack_count = 0
        self._audible: list[tuple[Badness, int, bytes]] = []

    def add(self, evaluation: Evaluation) -> None:
        if self.admits(evaluation):
            self.include(evaluation)

    def admits(self, evaluation: Evaluation) -> bool:
        troubled = any(self._record.summary.badness(evaluation))
        self._admitted[troubled] += 1
        count = self._admitted[troubled]
        results = count * len(self._record.summary.metrics)
        return count <= MOST_OF_A_KIND and results <= MOST_RESULTS_OF_A_KIND

    def include(self, evaluation: Evaluation, note: str = "") -> None:
        if self._packs.tell() > MOST_PACKED_BYTES:
            return
        badness = self._record.summary.badness(evaluation)
        row = content.row(evaluation, self._record, badness)
        self._rows.append(row | {"pack": self._pack_count, "slot": len(self._pack)})
        self._pack.append(jsontext.dumps(content.conversation(evaluation, note)))
        self._pack_size += len(self._pack[-1])
        if self._pack_size > _PACK_BYTES:
            self._close_pack()
        if evaluation.conversation.recordings and self._audio_mb:
            # The messages' times tell who is on which channel.
            kept = Conversation(
                recordings=evaluation.conversation.recordings, messages=evaluation.messages
            )
            keep = heapq.heappush if len(self._audible) < _MOST_RECORDINGS else heapq.heappushpop
            keep(self._audible, (badness, 1 - len(self._rows), kept.SerializeToString()))

    def finish(self) -> None:
        self._close_pack()
        script = "".join(_source(f"{name}.js") for name in (*_SCRIPTS, "main"))
        script = f'"use strict";\n{script}'
        head, tail = _source("page.html").split("<!-- data -->")
        # The title comes last, so that nothing in it is taken for a placeholder.
        for name, value in {
            "{version}": __version__,
            "{script_hash}": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            "/* style */": _source("base.css") + _source("overview.css") + _source("call.css"),
            "{title}": escape(printable(self._record.title, 200)),
        }.items():
            head = head.replace(name, value)
        with self._packs, atomic_write(self._path) as file:
            file.write(head.encode())
            self._packs.seek(0)
            shutil.copyfileobj(self._packs, file)
            no_audio = self._write_audio(file)
            run = content.run(self._record) | {
                "written": datetime.now(UTC).isoformat(),
                "noAudio": no_audio,
                "rows": self._rows,
            }
            _write_json(file, "run", run)
            file.write(tail.replace("/* script */", script).encode())

    def _close_pack(self) -> None:
        if self._pack:
            packed = gzip.compress(f"[{','.join(self._pack)}]".encode(), compresslevel=1)
            _write_block(self._packs, f"pack-{self._pack_count}", base64.b64encode(packed))
            self._pack, self._pack_size, self._pack_count = [], 0, self._pack_count + 1

    def _write_audio(self, file: BinaryIO) -> str:
        """Returns why the recordings that it leaves out are left out."""
        if self._audible:
            try:
                from talkgauge_report import sound
            except ModuleNotFoundError as error:
                self._record.say(
                    reason := f"The report has no audio: {MissingExtra('report', error)}"
                )
                return reason
            room, too_long = int(self._audio_mb * 1e6), 0
            for _, negated, kept in sorted(self._audible, reverse=True):
                try:
                    clip = jsontext.dumps(sound.clip(Conversation.FromString(kept), room)).encode()
                except sound.Unplayable as error:
                    self._rows[-negated]["noAudio"] = str(error)
                    continue
                except sound.TooLong:
                    # A shorter one may still fit, but finding out costs as much as encoding it.
                    if (too_long := too_long + 1) == _MOST_TOO_LONG:
                        break
                    continue
                _write_block(file, f"audio-{-negated}", _inert(clip))
                self._rows[-negated]["audio"] = True
                room -= len(clip)
        return (
            f"This page holds up to {self._audio_mb:g} MB of audio, worst conversations first,"
            " and this recording did not fit. Raise --audio-mb to hear it."
        )


def _source(name: str) -> str:
    return (resources.files(__package__) / "source" / name).read_text("utf-8")


def _write_json(file: BinaryIO, name: str, value: object) -> None:
    _write_block(file, name, _inert(jsontext.dumps(value).encode()))


def _inert(json: bytes) -> bytes:
    """Without a <, nothing can close the element that holds it."""
    return json.replace(b"<", b"\\u003c")


def _write_block(file: BinaryIO, name: str, data: bytes) -> None:
    file.writelines([f'<script type="text/plain" id="{name}">'.encode(), data, b"</script>\n"])
