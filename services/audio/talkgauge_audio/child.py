"""What a child process of the audio service runs, and what is said to it.

Both ends are this module, which is why pickle is safe.
"""

import math
import pickle
import threading
from collections.abc import Sequence
from typing import Any

from talkgauge.v1.result_pb2 import Error
from talkgauge.v1.suite_pb2 import Metric
from talkgauge.v1.worker_pb2 import ScoreRequest
from talkgauge_audio.scoring import score
from talkgauge_common.outcomes import Failure
from talkgauge_common.worker.child_process import ChildProcess, serve_parent
from talkgauge_common.worker.context import Context
from talkgauge_common.worker.runner import Task


async def score_in(child: ChildProcess, tasks: Sequence[Task[Any]], context: Context) -> None:
    """Raises ChildDied."""
    specs = [task.prepared for task in tasks]
    request = pickle.dumps((specs, context.item, context.suite, list(context.audio)))
    outcomes, context.produced = pickle.loads(await child.ask(request))
    for task, outcome in zip(tasks, outcomes, strict=True):
        with task:
            task.outcome = Failure.from_error(outcome) if type(outcome) is Error else outcome


def _answer(request: bytes) -> bytes:
    specs, item, suite, audio = pickle.loads(request)
    context = Context(item, ScoreRequest(), suite, audio, math.inf)
    tasks = [Task(Metric(), spec, context) for spec in specs]
    score(tasks, context, threading.Event())
    outcomes = [
        t.outcome.to_error() if isinstance(t.outcome, Failure) else t.outcome for t in tasks
    ]
    return pickle.dumps((outcomes, context.produced))


if __name__ == "__main__":
    serve_parent(_answer)
