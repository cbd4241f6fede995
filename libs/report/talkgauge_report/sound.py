"""Turns a conversation's recordings into one small file that a browser plays."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import av
import numpy as np

from talkgauge import contract
from talkgauge.v1.conversation_pb2 import Channel, Conversation
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings.decoding import Decoder
from talkgauge_common.recordings.placing import Samples, Source, signals
from talkgauge_report.recordings import TooLong, Unplayable

_BITS_PER_SAMPLE = 2
_PEAKS_PER_SECOND = 50
_MOST_PEAKS = 4000
_HIGHEST_BIT_RATE_AS_IT_IS = 48_000
# To draw a file, the browser holds all its samples: up to 350 MB for this many seconds.
_LONGEST_AS_IT_IS = 900
_CHANNELS = contract.enum_names(Channel.DESCRIPTOR)


def clip(conversation: Conversation, files: Sequence[bytes], room: int = 1 << 40) -> dict[str, Any]:
    """What the player takes, as JSON of about `room` bytes at most.

    `files` holds the file of each of the conversation's recordings.
    """
    try:
        made = _as_it_is(conversation, files) or _encoded(conversation, files, room)
    except Failure as failure:
        raise Unplayable(f"No audio: {failure}.") from None
    if len(made["file"]) + sum(len(wave) for _, wave in made.get("waves", ())) > room:
        raise TooLong
    return made


def _as_it_is(conversation: Conversation, files: Sequence[bytes]) -> dict[str, Any] | None:
    """A file that is small and playable already. The browser draws its channels' waveforms."""
    if len(files) != 1 or (recording := conversation.recordings[0]).offset_seconds:
        return None
    data = files[0]
    if recording.encoding or not data.startswith((b"OggS", b"ID3", b"\xff")):
        return None
    decoder = Decoder(recording, data)
    if (
        decoder.channels > 2
        or not 0 < decoder.seconds <= _LONGEST_AS_IT_IS
        or len(data) * 8 > decoder.seconds * _HIGHEST_BIT_RATE_AS_IT_IS
        or not (kind := _exactly_seekable_type(data))
    ):
        return None
    if len(recording.channels) == decoder.channels:
        speakers = [_CHANNELS.get(channel, "mixed") for channel in recording.channels]
    elif decoder.channels == 1:
        speakers = ["mixed"]
    else:
        speakers = _speakers(Source.survey(recording, data), conversation)
    return {"seconds": decoder.seconds, "speakers": speakers, "type": kind, "file": _base64(data)}


def _exactly_seekable_type(data: bytes) -> str | None:
    """The media type of one Ogg stream of Opus or Vorbis, or of MP3 at a constant bit rate."""
    if data.startswith(b"OggS"):
        known = data.startswith((b"OpusHead", b"\1vorbis"), 28)
        return "audio/ogg" if known and data.find(b"OggS\0\2", 1) < 0 else None
    with (
        suppress(av.FFmpegError),
        av.open(io.BytesIO(data), "r", "mp3", metadata_errors="ignore") as file,
    ):
        sizes = {packet.size for packet in file.demux(audio=0)} - {0}
        if sizes and max(sizes) - min(sizes) <= 1:
            return "audio/mpeg"
    return None


def _encoded(conversation: Conversation, files: Sequence[bytes], room: int) -> dict[str, Any]:
    """All the recordings as one MP3, with a waveform for each speaker."""
    sources = [
        Source.survey(recording, data)
        for recording, data in zip(conversation.recordings, files, strict=True)
    ]
    rate = 8000 if all(source.rate <= 8000 for source in sources) else 16000
    speakers = [_speakers(source, conversation) for source in sources]
    mp3, peaks, seconds = _mix(signals(sources, speakers, rate), rate, room * 3 // 4)
    waves = [[speaker, _base64(_drawn(parts))] for speaker, parts in peaks.items()]
    return {"seconds": seconds, "waves": waves, "type": "audio/mpeg", "file": _base64(mp3)}


def _speakers(source: Source, conversation: Conversation) -> list[str]:
    """Audio is worth playing even where nothing says who is on which channel."""
    try:
        roles = source.roles(conversation)
    except Failure:
        return [f"channel {n + 1}" for n in range(len(source.power))]
    return [_CHANNELS[role] for role in roles]


def _mix(
    blocks: Iterator[dict[str, Samples]], rate: int, room: int
) -> tuple[bytes, dict[str, list[Samples]], float]:
    peaks: dict[str, list[Samples]] = defaultdict(list)
    file, frames = io.BytesIO(), 0
    with av.open(file, "w", format="mp3") as container:
        # A constant bit rate lets a browser seek to the exact moment.
        options = {"b": str(rate * _BITS_PER_SAMPLE), "compression_level": "9"}
        stream: Any = container.add_stream("libmp3lame", rate, options, layout="mono")
        for voices in blocks:
            length = max(map(len, voices.values()))
            if (frames := frames + length) * _BITS_PER_SAMPLE // 8 > room:
                raise TooLong
            starts = np.arange(0, length, rate // _PEAKS_PER_SECOND)
            for name, voice in voices.items():
                peaks[name].append(np.maximum.reduceat(np.abs(voice), starts))
            mixed = np.clip(np.sum(list(voices.values()), axis=0, keepdims=True), -1, 1)
            frame = av.AudioFrame.from_ndarray(mixed, format="fltp", layout="mono")
            frame.sample_rate, frame.pts = rate, frames - length
            container.mux(stream.encode(frame))
        if not frames:
            raise Unplayable("No audio: the recording is empty.")
        container.mux(stream.encode(None))
    return file.getvalue(), peaks, frames / rate


def _drawn(parts: list[Samples]) -> bytes:
    """The square roots of the peaks, from 0 to 255, so that a byte can hold quiet speech."""
    peaks = np.concatenate(parts)
    starts = np.linspace(0, len(peaks), min(len(peaks), _MOST_PEAKS), endpoint=False)
    peaks = np.maximum.reduceat(peaks, starts.astype(int))
    return bytes((255 * np.sqrt(np.minimum(peaks, 1))).astype(np.uint8))


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
