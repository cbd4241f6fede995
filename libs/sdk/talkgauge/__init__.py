"""Score conversations between people and voice or chat agents."""

from talkgauge.client.aio import AsyncClient
from talkgauge.client.blocking import Client, connect, local
from talkgauge.errors import InputError, RequestError, TalkgaugeError
from talkgauge.inputs.conversations import load_conversations, read_conversations
from talkgauge.inputs.suites import load_suite
from talkgauge.python_metrics import ConversationView, Finding, NotApplicable, Score, Skip, metric
from talkgauge.results.evaluation import Evaluation, Result
from talkgauge.results.summary import Summary, summarize
from talkgauge.results_file import load_results, read_results, save_results
from talkgauge.v1.conversation_pb2 import Conversation
from talkgauge.v1.suite_pb2 import Suite
from talkgauge.version import __version__

__all__ = [
    "AsyncClient",
    "Client",
    "Conversation",
    "ConversationView",
    "Evaluation",
    "Finding",
    "InputError",
    "NotApplicable",
    "RequestError",
    "Result",
    "Score",
    "Skip",
    "Suite",
    "Summary",
    "TalkgaugeError",
    "__version__",
    "connect",
    "load_conversations",
    "load_results",
    "load_suite",
    "local",
    "metric",
    "read_conversations",
    "read_results",
    "save_results",
    "summarize",
]
