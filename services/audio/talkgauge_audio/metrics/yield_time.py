"""How long the agent talks on once the user has interrupted."""

from talkgauge.results.aggregation import aggregate
from talkgauge.v1.audio_pb2 import YieldTime
from talkgauge.v1.measure_pb2 import AGGREGATION_COUNT
from talkgauge_audio.call import AGENT, USER, Call
from talkgauge_audio.signal.frames import FPS
from talkgauge_common.outcomes import NotApplicable, Score


def yield_time(spec: YieldTime, call: Call) -> Score:
    user = call.exchange()[USER]
    backchannels = [overlap for overlap in user.overlaps if overlap.is_backchannel]
    stops = sum(overlap.other_stopped for overlap in backchannels)
    stopped = f"stopped for {stops} of {len(backchannels)} backchannels"
    # Breaking in again on the same utterance does not restart the clock.
    first = {overlap.other_end: overlap.start for overlap in reversed(user.interruptions)}
    found = sorted((start, end) for end, start in first.items())
    counting = spec.aggregation == AGGREGATION_COUNT
    if not found and not counting:
        raise NotApplicable(
            "the user never interrupts" + f"; the agent {stopped}" * bool(backchannels)
        )
    return Score(
        round(aggregate([(end - start) / FPS for start, end in found], spec.aggregation), 4),
        f"Times the agent was interrupted: {len(found)}. It {stopped}.",
        "count" if counting else "seconds",
        [call.item(start, end, AGENT, (end - start) / FPS) for start, end in found],
        {
            "count": len(found),
            "backchannels": len(backchannels),
            "stops_for_backchannels": stops,
            "source": call.source(AGENT, USER),
        },
    )
