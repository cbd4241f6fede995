"""The voice activity from which the sql service builds its audio tables."""

import numpy as np

from talkgauge.v1.worker_pb2 import Activity
from talkgauge_audio.call import AGENT, NAMES, USER, Call
from talkgauge_audio.signal.frames import cover, lengths, totals
from talkgauge_common.outcomes import Skip

_KINDS = ("silence", "agent", "user", "overlap")


def find_activity(call: Call) -> Activity:
    if not (count := call.tracks.count):
        raise Skip("the conversation has no recorded sound")
    speaking = {role: cover(call.speech_heard(role), count) for role in NAMES}
    activity = Activity()
    stretches = [(a, b, role) for role in NAMES for a, b in call.speech_heard(role).tolist()]
    for start, end, role in sorted(stretches):
        activity.speech.add(
            role=role, start_seconds=call.seconds(start), end_seconds=call.seconds(end)
        )

    kinds = speaking[AGENT] + 2 * speaking[USER]
    edges = np.flatnonzero(np.diff(kinds, prepend=-1, append=-1))
    segments = np.column_stack([edges[:-1], edges[1:]])
    power = sum(call.tracks.by_channel[channel].power for channel in call.heard)
    means = totals(np.asarray(power), segments) / lengths(segments)
    for (start, end), mean in zip(segments.tolist(), means.tolist(), strict=True):
        activity.segments.add(
            kind=_KINDS[kinds[start]],
            start_seconds=call.seconds(start),
            end_seconds=call.seconds(end),
            level_dbfs=round(10 * np.log10(mean), 2) if mean > 0 else None,
        )
    return activity
