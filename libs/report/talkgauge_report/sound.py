"""A conversation's recordings as one small MP3, with a waveform for each speaker."""

import base64
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import av
import numpy as np

from talkgauge import contract
from talkgauge.v1.conversation_pb2 import Channel, Conversation
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings.placing import Samples, Source, signals
from talkgauge_report.recordings import TooLong, Unplayable

_BITS_PER_SAMPLE = 2
_PEAKS_PER_SECOND = 50
_MOST_PEAKS = 4000


def clip(conversation: Conversation, files: Sequence[bytes], room: int = 1 << 40) -> dict[str, Any]:
    """What the player takes, as JSON of at most `room` bytes. `files` holds each recording's."""
    try:
        sources = [
            Source.survey(recording, data)
            for recording, data in zip(conversation.recordings, files, strict=True)
        ]
        rate = 8000 if all(source.rate <= 8000 for source in sources) else 16000
        speakers = [_speakers(source, conversation) for source in sources]
        mp3, peaks, seconds = _mix(signals(sources, speakers, rate), rate, room * 3 // 4)
    except Failure as failure:
        raise Unplayable(f"No audio: {failure}.") from None
    waves = [[speaker, _base64(_drawn(parts))] for speaker, parts in sorted(peaks.items())]
    encoded = _base64(mp3)
    if len(encoded) + sum(len(wave) for _, wave in waves) > room:
        raise TooLong
    return {"seconds": seconds, "waves": waves, "mp3": encoded}


def _speakers(source: Source, conversation: Conversation) -> list[str]:
    """Audio is worth playing even where nothing says who is on which channel."""
    try:
        roles = source.roles(conversation)
    except Failure:
        return [f"channel {n + 1}" for n in range(len(source.power))]
    return [contract.enum_names(Channel.DESCRIPTOR)[role] for role in roles]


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
    """Heights from 0 to 255. Quiet speech is lifted, but a silent channel stays flat."""
    peaks = np.concatenate(parts)
    starts = np.linspace(0, len(peaks), min(len(peaks), _MOST_PEAKS), endpoint=False)
    peaks = np.maximum.reduceat(peaks, starts.astype(int))
    return bytes((255 * (peaks / max(float(peaks.max()), 0.1)) ** 0.7).astype(np.uint8))


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
