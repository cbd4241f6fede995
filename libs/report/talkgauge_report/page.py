"""Writes the report. Conversations go in compressed packs, which the browser opens on demand."""

import base64
import gzip
import hashlib
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from html import escape
from pathlib import Path
from typing import Any, BinaryIO

from talkgauge import Conversation, Evaluation, __version__, jsontext
from talkgauge.errors import MissingExtra
from talkgauge.results.atomic_write import atomic_write
from talkgauge.results.phrases import printable
from talkgauge.results.summary import Badness
from talkgauge_report import assets, call_content, content, recordings
from talkgauge_report.run_summary import RunSummary
from talkgauge_report.worst import Worst

MOST_PACKED_BYTES = 100_000_000
_PACK_BYTES = 500_000
_MOST_RECORDINGS = 500
_MOST_TOO_LONG = 3
_MOST_FILTER_FIELDS = 30
_LONGEST_FILTER_VALUE = 80
_SCRIPTS = ("embedded.js", "cards.js", "overview.js", "main.js")


@dataclass(slots=True)
class _Entry:
    """A conversation's row, and where its page and its recordings wait in the temporary file."""

    row: dict[str, Any]
    source: str
    call: slice
    audible: slice | None


class Page:
    """The HTML report. Add each evaluation once the run's summary has it, then call `finish`."""

    def __init__(
        self, path: Path, record: RunSummary, audio_mb: float, allowed_hosts: Sequence[str] = ()
    ) -> None:
        """Recordings at URLs are downloaded from `allowed_hosts` and TALKGAUGE_ALLOWED_HOSTS."""
        self._path = path
        self._record = record
        self._audio_mb = audio_mb
        self._files = recordings.Files(allowed_hosts)
        self._worst = Worst(record.summary, self._entry)
        self._note = ""
        self._waiting = tempfile.TemporaryFile()  # noqa: SIM115

    def add(self, evaluation: Evaluation, note: str = "") -> None:
        """`note` is a warning to show on its page."""
        self._note = note
        self._worst.offer(evaluation)

    def finish(self) -> None:
        script = assets.script(*map(assets.read, _SCRIPTS))
        head, tail = assets.read("page.html").split("<!-- data -->")
        # The title comes last, so that nothing in it is taken for a placeholder.
        for name, value in {
            "{version}": __version__,
            "{script_hash}": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            "/* style */": assets.style(),
            "{title}": escape(printable(self._record.title, 200)),
        }.items():
            head = head.replace(name, value)
        with self._waiting, atomic_write(self._path) as file:
            file.write(head.encode())
            entries = self._write_packs(file, self._worst.kept())
            _tell_namesakes_apart(entries)
            no_audio = self._write_audio(file, [entry for entry in entries if entry.audible])
            run = content.run(self._record) | {
                "written": datetime.now(UTC).isoformat(),
                "noAudio": no_audio,
                "rows": [entry.row for entry in entries],
            }
            _write_block(file, "run", _inert(run))
            file.write(tail.replace("/* script */", script).encode())

    def _entry(self, evaluation: Evaluation, badness: Badness) -> _Entry:
        record = self._record
        call = call_content.call(evaluation, record.descriptions, self._note)
        fields = [pair for pair in call["metadata"] if len(pair[1]) <= _LONGEST_FILTER_VALUE]
        row = content.row(evaluation, record.summary.metrics) | {
            "badness": badness,
            "fields": fields[:_MOST_FILTER_FIELDS],
            "group": record.group_by and record.group_of(evaluation),
        }
        audible = None
        if call["hasRecording"] and self._audio_mb:
            audible = self._put(recordings.audible(evaluation).SerializeToString())
        return _Entry(row, call["source"], self._put(jsontext.dumps(call).encode()), audible)

    def _put(self, data: bytes) -> slice:
        start = self._waiting.tell()
        return slice(start, start + self._waiting.write(data))

    def _get(self, place: slice) -> bytes:
        self._waiting.seek(place.start)
        return self._waiting.read(place.stop - place.start)

    def _write_packs(self, file: BinaryIO, entries: list[_Entry]) -> list[_Entry]:
        """Returns those that fit."""
        pack: list[bytes] = []
        number = size = written = 0
        for count, entry in enumerate(entries, 1):
            entry.row |= {"pack": number, "slot": len(pack)}
            pack.append(self._get(entry.call))
            size += len(pack[-1])
            if size > _PACK_BYTES or count == len(entries):
                packed = base64.b64encode(gzip.compress(b"[%b]" % b",".join(pack), compresslevel=1))
                _write_block(file, f"pack-{number}", packed)
                pack, size, number = [], 0, number + 1
                if (written := written + len(packed)) > MOST_PACKED_BYTES:
                    return entries[:count]
        return entries

    def _write_audio(self, file: BinaryIO, entries: list[_Entry]) -> str:
        """Returns why the recordings that it leaves out are left out."""
        did_not_fit = (
            f"This page holds up to {self._audio_mb:g} MB of audio, worst conversations first,"
            " and this recording did not fit. Raise --audio-mb to hear it."
        )
        if not entries:
            return did_not_fit
        try:
            from talkgauge_report import sound
        except ModuleNotFoundError as error:
            self._record.say(reason := f"The report has no audio: {MissingExtra('report', error)}")
            return reason
        room, too_long = int(self._audio_mb * 1e6), 0
        for number, entry in enumerate(entries[:_MOST_RECORDINGS]):
            assert entry.audible
            conversation = Conversation.FromString(self._get(entry.audible))
            try:
                files = [self._files.read(recording) for recording in conversation.recordings]
                clip = _inert(sound.clip(conversation, files, room))
            except recordings.Unplayable as error:
                entry.row["noAudio"] = str(error)
                continue
            except recordings.TooLong:
                # A shorter one may still fit, but each try costs a download or a decoding.
                if (too_long := too_long + 1) == _MOST_TOO_LONG:
                    break
                continue
            entry.row["audio"] = f"audio-{number}"
            _write_block(file, entry.row["audio"], clip)
            room -= len(clip)
        return did_not_fit


def _tell_namesakes_apart(entries: list[_Entry]) -> None:
    """Links go by id, so a repeated id gets its source added, and then a number if need be."""
    ids = Counter(entry.row["id"] for entry in entries)
    seen: Counter[str] = Counter()
    for entry in entries:
        if ids[entry.row["id"]] > 1:
            seen[name := f"{entry.row['id']} ({entry.source})"] += 1
            entry.row["id"] = name if seen[name] == 1 else f"{name} {seen[name]}"


def _inert(value: object) -> bytes:
    """JSON without a <, so that nothing in it can close the element that holds it."""
    return jsontext.dumps(value).encode().replace(b"<", b"\\u003c")


def _write_block(file: BinaryIO, name: str, data: bytes) -> None:
    file.writelines([f'<script type="text/plain" id="{name}">'.encode(), data, b"</script>\n"])
