"""Tells the agent from the user by a sample of the agent's voice."""

import io
import threading
from collections.abc import Mapping

import numpy as np
import soundfile
import soxr

from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_DEFINITION
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings.decoding import Decoder
from talkgauge_transcribe.speakers.features import measure
from talkgauge_transcribe.spectra import FPS, RATE, Floats
from talkgauge_transcribe.tracks import AGENT, Mask, Tracks, runs
from talkgauge_transcribe.utterances import Voice

_ENOUGH_SECONDS = 20


def likeness(
    sample: bytes, tracks: Tracks, voices: Mapping[str, Voice], cancelled: threading.Event
) -> dict[str, float]:
    """The cosine similarity of each voice to the sample."""
    try:
        own = _read(sample, min(tracks.lowest_rate, RATE), cancelled)
    except Failure as failure:
        reason = f"transcription.agent_voice: {failure}"
        raise Failure(ERROR_CODE_INVALID_DEFINITION, reason) from None
    if own.speech[AGENT].sum() < FPS:
        reason = "transcription.agent_voice holds under a second of speech"
        raise Failure(ERROR_CODE_INVALID_DEFINITION, reason)
    wanted = _voiceprint(own, AGENT, own.speech[AGENT])
    return {
        name: float(wanted @ _voiceprint(tracks, voice.track, voice.speech))
        for name, voice in voices.items()
    }


def _read(sample: bytes, rate: int, cancelled: threading.Event) -> Tracks:
    """At the call's own rate, as a voice sounds different in the telephone band."""
    decoder, blocks = Decoder(pb.Recording(), sample), [np.zeros(0, np.float32)]
    for block in decoder.blocks():
        blocks.append(block.mean(axis=1))
        if sum(map(len, blocks)) > 3 * _ENOUGH_SECONDS * decoder.rate:
            break
    file = io.BytesIO()
    sound = soxr.resample(np.concatenate(blocks), decoder.rate, rate)
    soundfile.write(file, sound, rate, "FLOAT", format="WAV")
    alone = pb.Conversation(recordings=[pb.Recording(channels=[pb.CHANNEL_AGENT])])
    return Tracks(alone, [file.getvalue()], cancelled)


def _voiceprint(tracks: Tracks, track: str, speech: Mask) -> Floats:
    enough = speech & (speech.cumsum() <= _ENOUGH_SECONDS * FPS)
    return measure(tracks, track, runs(enough)).voiceprint
