"""A Python metric. To use it, set TALKGAUGE_PLUGINS_DIR to this folder."""

from itertools import groupby

import talkgauge
from talkgauge_common.conversation.spoken_numbers import digit_runs


@talkgauge.metric
def reads_back(conversation: talkgauge.ConversationView, digits: int = 4) -> talkgauge.Score:
    """Whether each long number that the agent reads back is the caller's, or its last four."""
    given: set[str] = set()
    checked, wrong = 0, []
    spoken = [message for message in conversation.messages if message.role in ("user", "agent")]
    for role, group in groupby(spoken, lambda message: message.role):
        turn = list(group)
        runs = digit_runs(" ".join(message.content for message in turn))
        numbers = [run.digits for run in runs if len(run.digits) >= digits]
        if role == "user":
            given.update(numbers, (number[-4:] for number in numbers))
        elif given:
            checked += len(numbers)
            wrong += [talkgauge.Finding(n, turn[0].index) for n in numbers if n not in given]
    if not checked:
        raise talkgauge.NotApplicable("the agent read no number back")
    return talkgauge.Score(not wrong, f"{len(wrong)} of {checked} numbers differ.", wrong)
