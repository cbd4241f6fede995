"""Turns several values into one, the same way for metrics and for summaries."""

import math
from collections.abc import Sequence

from talkgauge.v1 import measure_pb2 as pb

_PERCENTILES = {
    pb.AGGREGATION_MINIMUM: 0,
    pb.AGGREGATION_MEDIAN: 50,
    pb.AGGREGATION_P90: 90,
    pb.AGGREGATION_P95: 95,
    pb.AGGREGATION_P99: 99,
    pb.AGGREGATION_MAXIMUM: 100,
}
# Dividing by a power of two is exact, and keeps sums of huge values from overflowing.
_HEADROOM = 2.0**64


def aggregate(values: Sequence[float], how: pb.Aggregation.ValueType) -> float:
    """Only a count or a sum can be taken of no values."""
    if how == pb.AGGREGATION_COUNT:
        return len(values)
    if how in (pb.AGGREGATION_SUM, pb.AGGREGATION_AVERAGE):
        divisor = len(values) if how == pb.AGGREGATION_AVERAGE else 1
        try:
            return math.fsum(values) / divisor
        except OverflowError:
            # Metadata may hold the largest float, as a marker.
            return math.fsum(value / _HEADROOM for value in values) / divisor * _HEADROOM
    ranked = sorted(values)
    below, share = divmod((len(ranked) - 1) * _PERCENTILES[how], 100)
    if not share:
        return ranked[below]
    low, high = ranked[below] / _HEADROOM, ranked[below + 1] / _HEADROOM
    return (low + (high - low) * share / 100) * _HEADROOM
