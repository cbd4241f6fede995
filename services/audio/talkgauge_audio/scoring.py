"""Scores one conversation, in whichever thread or process has been given it."""

import threading
from collections.abc import Sequence
from typing import Any

from talkgauge.v1.conversation_pb2 import NEED_ACTIVITY
from talkgauge_audio.activity import find_activity
from talkgauge_audio.call import CHANNELS, Call
from talkgauge_audio.metrics import METRICS
from talkgauge_audio.signal.track import Extras
from talkgauge_common.worker.context import Context
from talkgauge_common.worker.runner import Task


def score(tasks: Sequence[Task[Any]], context: Context, cancelled: threading.Event) -> None:
    extras = dict.fromkeys(CHANNELS.values(), Extras.NONE)
    for task in tasks:
        if needed := METRICS[type(task.prepared)].extras:
            extras[CHANNELS[task.prepared.role]] |= needed
    call = Call(context, extras, cancelled)
    if NEED_ACTIVITY in context.item.produce:
        context.produce(NEED_ACTIVITY, lambda: find_activity(call))
    for task in tasks:
        if cancelled.is_set():
            return
        with task:
            task.outcome = METRICS[type(task.prepared)].measure(task.prepared, call)
