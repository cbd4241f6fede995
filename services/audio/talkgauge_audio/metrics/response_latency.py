"""How long the user waits for the agent to speak."""

import numpy as np

from talkgauge.results.aggregation import aggregate
from talkgauge.v1.audio_pb2 import ResponseLatency
from talkgauge.v1.measure_pb2 import AGGREGATION_COUNT
from talkgauge_audio.answers import to_answers
from talkgauge_audio.call import AGENT, USER, Call
from talkgauge_audio.signal.frames import FPS, Runs, lengths
from talkgauge_common.outcomes import NotApplicable, Score

_LONGEST_GOODBYE = 2 * FPS
_LONGEST_HANG_UP = 10 * FPS


def response_latency(spec: ResponseLatency, call: Call) -> Score:
    sides = call.exchange(agent_ends=spec.to_answer)
    replies, user = sides[AGENT].turns, sides[USER]
    patience = round(spec.unanswered_after_seconds * FPS)
    waits = [(a, b, "unanswered") for a, b in user.pauses.tolist() if b - a >= patience]
    early = 0
    following = np.searchsorted(replies[:, 1], user.turns[:, 1], "right").tolist()
    for (_, end), index in zip(user.turns.tolist(), following, strict=True):
        if index == len(replies):
            if end == user.turns[-1, 1] and _was_left_waiting(call, replies, patience):
                waits.append((end, call.length, "unanswered"))
        elif (reply := int(replies[index, 0])) >= end:
            waits.append((end, reply, ""))
        else:
            early += 1
    waits.sort()
    if spec.to_answer:
        waits = to_answers(waits, call)
    counting = spec.aggregation == AGGREGATION_COUNT
    if not waits and not counting:
        cause = "every reply began before the user had finished"
        raise NotApplicable(cause if early else "no turn of the user's awaits a reply")
    seconds = [(end - start) / FPS for start, end, _ in waits]
    unanswered = sum(bool(label) for _, _, label in waits)
    longest = f" The longest was {max(seconds):.2f} s." if waits else ""
    return Score(
        round(aggregate(seconds, spec.aggregation), 4),
        f"Waits for a reply: {len(waits)}, of which {unanswered} got none.{longest}",
        "count" if counting else "seconds",
        [call.item(a, b, AGENT, (b - a) / FPS, label) for a, b, label in waits],
        {
            "count": len(waits),
            "unanswered": unanswered,
            "overlapping_replies": early,
            "source": call.source(AGENT, USER),
        },
    )


def _was_left_waiting(call: Call, replies: Runs, patience: int) -> bool:
    """Whether the call's last words, which are the user's, deserved an answer."""
    last = call.timing(USER).speech[-1:]
    wait = call.length - int(call.sides[USER].turns[-1, 1])
    if (farewell := call.wording.is_farewell(call.timed.last_text[USER])) is None:
        short = lengths(last)[0] <= _LONGEST_GOODBYE
        farewell = len(replies) > 0 and short and wait < _LONGEST_HANG_UP
    # A recording that stops soon after the user does shows no wait, unless the agent is mute.
    return not farewell and wait >= (patience if len(replies) else 1)
