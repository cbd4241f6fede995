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


def aggregate(values: Sequence[float], how: pb.Aggregation.ValueType) -> float:
    """Only a count or a sum can be taken of no values."""
    if how == pb.AGGREGATION_COUNT:
        return len(values)
    if how == pb.AGGREGATION_SUM:
        return math.fsum(values)
    if how == pb.AGGREGATION_AVERAGE:
        return math.fsum(values) / len(values)
    ranked = sorted(values)
    below, share = divmod((len(ranked) - 1) * _PERCENTILES[how], 100)
    if not share:
        return ranked[below]
    return ranked[below] + (ranked[below + 1] - ranked[below]) * share / 100
