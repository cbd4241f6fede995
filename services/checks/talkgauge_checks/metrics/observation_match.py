"""Whether state that was recorded with the conversation equals an expected value."""

from talkgauge.errors import suggest
from talkgauge.v1.check_pb2 import ObservationMatch
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.comparison import Expectation
from talkgauge_checks.kinds import Quick
from talkgauge_common.outcomes import Score, Skip
from talkgauge_common.worker.context import Context


def observation_match(spec: ObservationMatch, plan: MetricPlan) -> Quick:
    expectation, name = Expectation(spec), spec.observation

    def score(context: Context) -> Score:
        observations = context.observations
        if name not in observations:
            advice = f". {suggest(name, observations)}" if observations else ""
            raise Skip(f"the conversation has no observation '{name}'{advice}")
        return expectation.score(observations[name], context.variables, f"Observation '{name}'")

    return score
