"""The checks. Each takes its parameters and plan, and returns what scores a conversation."""

from collections.abc import Callable
from typing import Any

from talkgauge.v1 import check_pb2 as pb
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import Check
from talkgauge_checks.metrics.api_state import api_state
from talkgauge_checks.metrics.latency_breakdown import latency_breakdown
from talkgauge_checks.metrics.metadata_field import metadata_field
from talkgauge_checks.metrics.observation_match import observation_match
from talkgauge_checks.metrics.python import python
from talkgauge_checks.metrics.regex import regex
from talkgauge_checks.metrics.repetition import repetition
from talkgauge_checks.metrics.said import said
from talkgauge_checks.metrics.scorecard import scorecard
from talkgauge_checks.metrics.sensitive_numbers import sensitive_numbers
from talkgauge_checks.metrics.sequence import sequence
from talkgauge_checks.metrics.tool_calls import tool_calls
from talkgauge_checks.metrics.trace import trace
from talkgauge_checks.metrics.transcript_accuracy import transcript_accuracy
from talkgauge_checks.metrics.words_per_message import words_per_message

METRICS: dict[type, Callable[[Any, MetricPlan], Check]] = {
    pb.Regex: regex,
    pb.WordsPerMessage: words_per_message,
    pb.MetadataField: metadata_field,
    pb.ApiState: api_state,
    pb.ObservationMatch: observation_match,
    pb.ToolCalls: tool_calls,
    pb.Trace: trace,
    pb.LatencyBreakdown: latency_breakdown,
    pb.Repetition: repetition,
    pb.Python: python,
    pb.Said: said,
    pb.Scorecard: scorecard,
    pb.SensitiveNumbers: sensitive_numbers,
    pb.Sequence: sequence,
    pb.TranscriptAccuracy: transcript_accuracy,
}
