"""The audio metrics. Each takes its parameters and the call, and returns a score."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from talkgauge.v1 import audio_pb2 as pb
from talkgauge.v1.conversation_pb2 import NEED_OVERLAPS, NEED_ROLES, NEED_TIMING, NEED_WORDS, Need
from talkgauge_audio.call import AGENT, NAMES, Call
from talkgauge_audio.metrics.abrupt_pitch_changes import abrupt_pitch_changes
from talkgauge_audio.metrics.clipping import clipping
from talkgauge_audio.metrics.dead_air import dead_air
from talkgauge_audio.metrics.dropouts import check_durations, dropouts
from talkgauge_audio.metrics.interruptions import interruptions
from talkgauge_audio.metrics.loudness import loudness
from talkgauge_audio.metrics.non_expressive_pauses import non_expressive_pauses
from talkgauge_audio.metrics.pauses import pauses
from talkgauge_audio.metrics.pitch_variability import pitch_variability
from talkgauge_audio.metrics.response_latency import response_latency
from talkgauge_audio.metrics.signal_to_noise import signal_to_noise
from talkgauge_audio.metrics.speaking_time import speaking_time
from talkgauge_audio.metrics.spectrogram_pitch import spectrogram_pitch
from talkgauge_audio.metrics.speech_rate import speech_rate
from talkgauge_audio.metrics.time_to_first_audio import time_to_first_audio
from talkgauge_audio.metrics.vocal_fry import criteria, vocal_fry
from talkgauge_audio.metrics.volume_pitch_misalignment import volume_pitch_misalignment
from talkgauge_audio.metrics.volume_variance import limits, volume_variance
from talkgauge_audio.metrics.yield_time import yield_time
from talkgauge_audio.signal.track import Extras
from talkgauge_common.outcomes import Invalid, Score

_SPEAKERS = (NEED_TIMING, NEED_ROLES)


@dataclass(frozen=True)
class Metric:
    """One row of the table."""

    measure: Callable[[Any, Call], Score]
    extras: Extras = Extras.NONE
    """What must be kept for it as the recording is decoded."""
    check: Callable[[Any], object] | None = None
    """Raises Invalid if its parameters contradict each other."""
    needs: tuple[Need.ValueType, ...] = _SPEAKERS


METRICS: dict[type, Metric] = {
    pb.Pauses: Metric(pauses),
    pb.VolumeVariance: Metric(volume_variance, check=limits),
    pb.AbruptPitchChanges: Metric(abrupt_pitch_changes),
    pb.VolumePitchMisalignment: Metric(volume_pitch_misalignment),
    pb.NonExpressivePauses: Metric(non_expressive_pauses),
    pb.VocalFry: Metric(vocal_fry, check=criteria),
    pb.SpectrogramPitch: Metric(spectrogram_pitch, Extras.WIDEBAND),
    pb.ResponseLatency: Metric(response_latency),
    pb.TimeToFirstAudio: Metric(time_to_first_audio),
    pb.Interruptions: Metric(interruptions, needs=(*_SPEAKERS, NEED_OVERLAPS)),
    pb.YieldTime: Metric(yield_time, needs=(*_SPEAKERS, NEED_OVERLAPS)),
    pb.DeadAir: Metric(dead_air, needs=()),
    pb.SpeakingTime: Metric(speaking_time),
    pb.SpeechRate: Metric(speech_rate, needs=(*_SPEAKERS, NEED_WORDS)),
    pb.PitchVariability: Metric(pitch_variability),
    pb.Loudness: Metric(loudness, Extras.LOUDNESS),
    pb.SignalToNoise: Metric(signal_to_noise),
    pb.Clipping: Metric(clipping, Extras.CLIPPING),
    pb.Dropouts: Metric(dropouts, check=check_durations),
}


def check(spec: Any) -> None:
    if getattr(spec, "role", AGENT) not in NAMES:
        raise Invalid("role", "must be agent or user")
    if own := METRICS[type(spec)].check:
        own(spec)
