"""The time spent in long silences of both parties."""

from talkgauge.v1.audio_pb2 import DeadAir
from talkgauge.v1.conversation_pb2 import ROLE_UNSPECIFIED
from talkgauge_audio.call import NAMES, Call
from talkgauge_audio.signal.frames import FPS, cover, lengths, runs
from talkgauge_common.outcomes import Score, Skip


def dead_air(spec: DeadAir, call: Call) -> Score:
    if call.mix and not all(map(call.has_timing, NAMES)):
        # Silence in a mix is everyone's, so there is no need to tell the speakers apart.
        speech, source = cover(runs(call.mix.speech), call.length), "audio"
    else:
        agent, user = (cover(call.timing(role).speech, call.length) for role in NAMES)
        speech, source = agent | user, call.source(*NAMES)
    if not speech.any() and not call.is_known_silent:
        raise Skip("nobody speaks")
    least = round(spec.min_silence_seconds * FPS, 6)
    silences = runs(~(speech | call.music))
    timeline = call.lasting(silences[lengths(silences) > least], ROLE_UNSPECIFIED)
    timeline += [
        call.item(phrase.start, phrase.end, role, phrase.silent / FPS, "somewhere in this message")
        for role in NAMES
        for phrase in call.unplaced_silences(role)
        if phrase.silent > least
    ]
    timeline.sort(key=lambda item: item.start_seconds)
    seconds = [item.number for item in timeline]
    return Score(
        round(sum(seconds), 2),
        f"Silences of over {spec.min_silence_seconds:g} s: {len(seconds)}.",
        "seconds",
        timeline,
        {"count": len(seconds), "longest_seconds": max(seconds, default=0.0), "source": source},
    )
