"""The share of the call in which the speaker speaks."""

from talkgauge.v1.audio_pb2 import SpeakingTime
from talkgauge_audio.call import NAMES, Call
from talkgauge_audio.signal.frames import FPS, lengths
from talkgauge_common.outcomes import Score, Skip


def speaking_time(spec: SpeakingTime, call: Call) -> Score:
    timing = call.timing(spec.role)
    if not call.length:
        raise Skip("the recording is empty")
    silent = sum(phrase.silent for phrase in call.unplaced_silences(spec.role))
    seconds, whole = float(max(lengths(timing.speech).sum() - silent, 0) / FPS), call.length / FPS
    return Score(
        100 * seconds / whole,
        f"The {NAMES[spec.role]} speaks for {seconds:.1f} s of {whole:.1f} s.",
        "percent",
        call.lasting(timing.speech, spec.role),
        {"speech_seconds": seconds, "call_seconds": whole, "source": timing.source},
    )
