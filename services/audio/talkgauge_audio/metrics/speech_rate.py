"""Words per minute of the speaker's turns."""

from talkgauge.v1.audio_pb2 import SpeechRate
from talkgauge_audio.call import NAMES, Call
from talkgauge_audio.signal.frames import FPS, join, lengths
from talkgauge_common.outcomes import Score, Skip


def speech_rate(spec: SpeechRate, call: Call) -> Score:
    timing, name = call.timing(spec.role), NAMES[spec.role]
    if not (words := call.timed.word_counts[spec.role]):
        raise Skip(f"the transcript has none of the {name}'s words")
    # Every word counts, backchannels too, so every stretch of speech must.
    longest = round(spec.max_pause_seconds * FPS)
    waiting = sum(p.silent for p in call.unplaced_silences(spec.role) if p.silent > longest)
    if (seconds := float((lengths(join(timing.speech, longest + 1)).sum() - waiting) / FPS)) < 1:
        raise Skip(f"the {name} speaks for under a second")
    return Score(
        60 * words / seconds,
        f"The {name} says {words} words in {seconds:.1f} s.",
        "words per minute",
        details={"words": words, "seconds": seconds, "source": timing.source},
    )
