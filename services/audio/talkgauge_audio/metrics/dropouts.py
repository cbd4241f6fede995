"""Cut-outs inside speech, per minute."""

import numpy as np

from talkgauge.v1.audio_pb2 import Dropouts
from talkgauge_audio.call import NAMES, Call
from talkgauge_audio.signal.frames import FPS, lengths, spread
from talkgauge_audio.signal.holes import BLOCKS_A_FRAME, find_holes
from talkgauge_common.outcomes import Invalid, Score


def dropouts(spec: Dropouts, call: Call) -> Score:
    voice, per_second = call.voice(spec.role), FPS * BLOCKS_A_FRAME
    vowels = voice.sounding if voice.sounding.any() else voice.speech
    holes = find_holes(voice.track.samples, vowels)
    # The blocks at the two ends are partly hole, by one block in all on average.
    seconds = (lengths(holes) + 1) / per_second
    fits = (seconds >= spec.min_duration_seconds) & (seconds <= spec.max_duration_seconds)
    in_speech = spread(voice.speech, 3, 3)[holes // BLOCKS_A_FRAME].any(axis=1)
    found = (holes[fits & in_speech] + np.array([-0.5, 0.5])) / BLOCKS_A_FRAME
    return Score(
        len(found) / call.turn_minutes(spec.role),
        f"Cut-outs in the {NAMES[spec.role]}'s speech: {len(found)}.",
        "per minute",
        [call.item(start, end, spec.role, (end - start) / FPS) for start, end in found.tolist()],
        {"count": len(found), "total_seconds": round(float(np.diff(found).sum()) / FPS, 3)},
    )


def check_durations(spec: Dropouts) -> None:
    if spec.min_duration_seconds > spec.max_duration_seconds:
        limit = f"max_duration_seconds, {spec.max_duration_seconds:g}"
        raise Invalid("min_duration_seconds", f"must be at most {limit}")
