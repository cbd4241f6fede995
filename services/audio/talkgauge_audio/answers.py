"""Tells the agent's real answer from what it says to fill the wait for one."""

from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_USER
from talkgauge_audio.call import AGENT, USER, Call
from talkgauge_audio.signal.frames import FPS
from talkgauge_common.conversation.tools import tool_uses
from talkgauge_common.conversation.transcript import words
from talkgauge_common.outcomes import Skip

Wait = tuple[int, int, str]
"""Its first frame, the frame at which it ends, and `unanswered` or nothing."""

_SLACK = FPS // 2
"""How far a message's times may be from the sound's."""
_MOST_WORDS_BEFORE_A_TOOL = 15
"""More than this is an answer in itself, even if a tool call follows."""


def to_answers(waits: list[Wait], call: Call) -> list[Wait]:
    """Each wait, lengthened past any filler. The user's "okay" in between does not end it."""
    if not call.timed.word_counts[AGENT] or not call.timed.covers(AGENT):
        raise Skip("`to_answer` needs the agent's words, with their times")
    phrases, fillers = call.timed.phrases[AGENT], _fillers(call)
    onsets = call.timing(AGENT).speech[:, 0]
    bids = [
        start
        for start, end in call.sides[USER].turns.tolist()
        if call.wording.takes_floor(call.timed.said(USER, start, end)) is not False
    ]
    longer: list[Wait] = []
    for start, reply, label in waits:
        if longer and start < longer[-1][1]:
            continue
        following = [i for i, phrase in enumerate(phrases) if phrase.end > reply]
        if not label and following and fillers[following[0]]:
            gave_up = next((bid for bid in bids if bid > reply), call.length)
            reply = next((phrases[i].start for i in following if not fillers[i]), call.length)
            nearest = int(onsets[abs(onsets - reply).argmin()])
            reply = nearest if abs(nearest - reply) <= _SLACK else reply
            reply, label = (reply, "") if reply < gave_up else (gave_up, "unanswered")
        longer.append((start, reply, label))
    return longer


def _fillers(call: Call) -> list[bool]:
    """For each of the agent's phrases: whether it asks the user to wait, or leads into a tool."""
    phrases, messages = call.timed.phrases[AGENT], call.conversation.messages
    leading, traced = set(), []
    for use in tool_uses(call.conversation) or ():
        if use.message_index is None:
            traced.append(((use.start_seconds or 0) - call.tracks.origin) * FPS)
            continue
        earlier = (i for i in range(use.message_index, -1, -1) if messages[i].content)
        spoken = (i for i in earlier if messages[i].role in (ROLE_AGENT, ROLE_USER))
        leading.add(next(spoken, None))
    return [
        call.wording.is_filler(phrase.text)
        or (
            len(words(phrase.text)) <= _MOST_WORDS_BEFORE_A_TOOL
            and (
                phrase.message_index in leading
                or any(phrase.start <= began <= phrase.end + _SLACK for began in traced)
            )
        )
        for phrase in phrases
    ]
