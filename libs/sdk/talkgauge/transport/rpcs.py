"""Every RPC, with its types. Callers and servers both name these, so mypy checks each side.

A deadline is an instant on `time.monotonic`'s clock, or infinity.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from talkgauge.v1 import evaluator_pb2 as evaluator
from talkgauge.v1 import judge_pb2 as judge
from talkgauge.v1 import sql_pb2 as sql
from talkgauge.v1 import worker_pb2 as worker

Q = TypeVar("Q", bound=Message)
R = TypeVar("R", bound=Message)

Route = tuple["Rpc[Any, Any]", Callable[..., Any]]
"""An RPC and the function that serves it."""


@dataclass(frozen=True, eq=False)
class Rpc(Generic[Q, R]):
    """A method of EvaluatorService or WorkerService."""

    name: str
    request: type[Q]
    reply: type[R]


class Unary(Rpc[Q, R]):
    """One request and one reply."""

    def to(self, handler: Callable[[Q, float], Awaitable[R]]) -> Route:
        return self, handler


class Upload(Rpc[Q, R]):
    """A stream of requests and one reply."""

    def to(self, handler: Callable[[AsyncIterator[Q], float], Awaitable[R]]) -> Route:
        return self, handler


class Duplex(Rpc[Q, R]):
    """A stream each way."""

    def to(self, handler: Callable[[AsyncIterator[Q], float], AsyncGenerator[R, None]]) -> Route:
        return self, handler


EVALUATE = Unary("Evaluate", evaluator.EvaluateRequest, evaluator.EvaluateResponse)
EVALUATE_STREAM = Duplex(
    "EvaluateStream", evaluator.EvaluateStreamRequest, evaluator.EvaluateStreamResponse
)
EVALUATE_LIVE = Duplex(
    "EvaluateLive", evaluator.EvaluateLiveRequest, evaluator.EvaluateLiveResponse
)
VALIDATE = Unary("Validate", evaluator.ValidateRequest, evaluator.ValidateResponse)
LIST_SUITES = Unary("ListSuites", evaluator.ListSuitesRequest, evaluator.ListSuitesResponse)
GET_SQL_SCHEMA = Unary("GetSqlSchema", sql.GetSqlSchemaRequest, sql.GetSqlSchemaResponse)
IMPROVE_PROMPT = Unary("ImprovePrompt", judge.ImprovePromptRequest, judge.ImprovePromptResponse)
DRAFT_SQL = Unary("DraftSql", judge.DraftSqlRequest, judge.DraftSqlResponse)

PLAN = Unary("Plan", worker.PlanRequest, worker.PlanResponse)
SCORE = Unary("Score", worker.ScoreRequest, worker.ScoreResponse)
SCORE_AUDIO = Upload("ScoreAudio", worker.ScoreAudioRequest, worker.ScoreResponse)
WATCH = Duplex("Watch", worker.WatchRequest, worker.WatchResponse)
QUERY_SQL = Unary("QuerySql", worker.QuerySqlRequest, worker.QuerySqlResponse)
