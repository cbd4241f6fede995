"""Whether a stored result can stand for a metric as it is now, given the same conversation."""

import re

from talkgauge.results.effects import may_have_taken_effect
from talkgauge.v1.evaluator_pb2 import MetricIdentity
from talkgauge.v1.result_pb2 import STATUS_FAILED, MetricResult


def must_stand(result: MetricResult, metric: MetricIdentity) -> bool:
    """Whether it must never be worked out again, whatever else has changed."""
    taken = may_have_taken_effect(result, has_effects=metric.has_effects)
    return taken and measures_the_same(result, metric)


def still_holds(result: MetricResult, metric: MetricIdentity) -> bool:
    """Whether working it out again would give the same value."""
    if must_stand(result, metric):
        return True
    if result.status == STATUS_FAILED or not measures_the_same(result, metric):
        return False
    if metric.setup and not metric.model and result.definition_hash != metric.definition_hash:
        # What costs nothing is redone for a new target too.
        return False
    if result.setup or not metric.setup:
        # With its service away or its model unset, nothing better can be had.
        return metric.setup in ("", result.setup)
    # The first release recorded no setup, but its judges named the model, perhaps with a date.
    dated = re.escape(metric.model) + r"([-@]\d{4}-?\d\d-?\d\d)?"
    return bool(metric.model and re.fullmatch(dated, result.usage.model))


def measures_the_same(result: MetricResult, metric: MetricIdentity) -> bool:
    """The first release's results have only the hash that includes the target."""
    if result.measure_hash:
        return result.measure_hash == metric.measure_hash
    return result.definition_hash == metric.definition_hash
