"""How long it is until the speaker first speaks."""

from talkgauge.v1.audio_pb2 import TimeToFirstAudio
from talkgauge.v1.result_pb2 import TimelineItem
from talkgauge_audio.call import NAMES, Call
from talkgauge_common.outcomes import Score, Skip


def time_to_first_audio(spec: TimeToFirstAudio, call: Call) -> Score:
    timing, name = call.timing(spec.role, ends=False), NAMES[spec.role]
    if not len(timing.speech):
        raise Skip(f"the {name} never speaks")
    seconds = max(0.0, call.seconds(timing.speech[0, 0]))
    return Score(
        seconds,
        f"The {name} first speaks at {seconds:.2f} s.",
        "seconds",
        [TimelineItem(start_seconds=0, end_seconds=seconds, number=seconds, role=spec.role)],
        {"source": timing.source},
    )
