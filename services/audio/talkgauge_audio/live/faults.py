"""Which items of a timing metric's timeline are faults, and certain, before a call has ended."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from talkgauge import contract
from talkgauge.v1.measure_pb2 import AGGREGATION_AVERAGE, AGGREGATION_COUNT, AGGREGATION_SUM
from talkgauge.v1.result_pb2 import TimelineItem
from talkgauge.v1.suite_pb2 import Metric
from talkgauge_audio.call import NAMES, Call
from talkgauge_audio.metrics.dead_air import dead_air
from talkgauge_audio.metrics.interruptions import interruptions
from talkgauge_audio.metrics.response_latency import response_latency
from talkgauge_audio.signal.frames import FPS
from talkgauge_audio.signal.turns import CARRIES_ON_WITHIN, LONGEST_BACKCHANNEL

_LONGEST_ASSENT = 2 * FPS
"""An overlap that is longer is an interruption, whatever its words turn out to be."""


@dataclass(frozen=True)
class Watched:
    """One timing metric in a live call."""

    name: str
    find: Callable[[Call], Sequence[TimelineItem]]
    explanation: str
    limit_seconds: float | None = None
    """How long a wait or a silence may last. None for overlaps."""


def watched(metric: Metric) -> Watched | None:
    """None if nothing says what a fault would be."""
    audio, target = contract.with_defaults(metric.audio), metric.target
    bounds = [getattr(target, name) for name in ("lt", "lte") if target.HasField(name)]
    match audio.WhichOneof("metric"):
        case "response_latency":
            spec = audio.response_latency
            per_wait = spec.aggregation not in (AGGREGATION_COUNT, AGGREGATION_SUM)
            limit = min(bounds) if bounds and per_wait else spec.unanswered_after_seconds
            spec.unanswered_after_seconds = min(spec.unanswered_after_seconds, limit)
            spec.aggregation = AGGREGATION_AVERAGE
            return Watched(
                metric.name,
                lambda call: [i for i in response_latency(spec, call).timeline if i.number > limit],
                f"The user has waited over {limit:g} s for a reply.",
                limit,
            )
        case "dead_air":
            least = audio.dead_air.min_silence_seconds
            explanation = f"Nobody has spoken for over {least:g} s."
            return Watched(
                metric.name,
                lambda call: dead_air(audio.dead_air, call).timeline,
                explanation,
                least,
            )
        case "time_to_first_audio" if bounds:
            role, most = audio.time_to_first_audio.role, min(bounds)

            def late_start(call: Call) -> list[TimelineItem]:
                first = int(call.timing(role).speech[:, 0].min(initial=call.length))
                return [call.item(0, first, role, first / FPS)] * (first > most * FPS)

            explanation = f"The {NAMES[role]} did not speak in the first {most:g} s."
            return Watched(metric.name, late_start, explanation, most)
        case "interruptions":
            role = audio.interruptions.role

            def settled(call: Call) -> list[TimelineItem]:
                items = interruptions(audio.interruptions, call).timeline
                longest = _LONGEST_ASSENT if call.timed.word_counts[role] else LONGEST_BACKCHANNEL
                return [
                    item
                    for item, overlap in zip(items, call.sides[role].interruptions, strict=True)
                    if overlap.end - overlap.start > longest
                    or call.length - overlap.end > CARRIES_ON_WITHIN
                    or call.wording.takes_floor(call.timed.said(role, overlap.start, overlap.end))
                ]

            return Watched(metric.name, settled, f"The {NAMES[role]} interrupted.")
    return None
