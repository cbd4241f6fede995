"""What a metric may know about the conversation that it scores."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from talkgauge import jsontext
from talkgauge.v1.conversation_pb2 import NEED_ACTIVITY, Conversation, Need, Transcript
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT, MetricResult
from talkgauge.v1.suite_pb2 import Agent, Suite
from talkgauge.v1.worker_pb2 import Activity, Product, ScoreItem, ScoreRequest
from talkgauge_common.outcomes import Failure, Skip

T = TypeVar("T")


class Context:
    """One conversation of a request. All of its metrics share this object."""

    def __init__(
        self,
        item: ScoreItem,
        request: ScoreRequest,
        suite: Suite,
        audio: Sequence[bytes],
        deadline: float,
    ) -> None:
        self.item = item
        self.conversation = item.conversation
        self.request = request
        self.suite = suite
        self.deadline = deadline
        self.produced: dict[Need.ValueType, Product] = {}
        self._audio = audio
        self._derived: dict[object, Any] = {}

    def derived(self, compute: Callable[["Context"], T]) -> T:
        """`compute(self)`, worked out once. A Skip or Failure is remembered too."""
        if compute not in self._derived:
            try:
                self._derived[compute] = compute(self)
            except (Skip, Failure) as outcome:
                self._derived[compute] = outcome
        if isinstance(known := self._derived[compute], Exception):
            raise known
        return known  # type: ignore[no-any-return]

    def release(self) -> None:
        """Free what was derived now. It may point back here, and would wait for the collector."""
        self._derived = {}
        self._audio = ()

    @property
    def audio(self) -> Sequence[bytes]:
        """Each recording's file, for a metric whose plan `needs_audio`."""
        for recording in self.conversation.recordings:
            if recording.unreadable:
                raise Failure(ERROR_CODE_INVALID_INPUT, recording.unreadable)
        return self._audio

    def product(self, need: Need.ValueType) -> Product:
        """What an earlier step made for a metric whose plan has this need."""
        for product in self.item.products:
            if product.need == need:
                if product.HasField("error"):
                    raise Failure.from_error(product.error)
                if product.unavailable:
                    raise Skip(product.unavailable)
                return product
        raise Skip("the conversation has no recording")

    def produce(self, need: Need.ValueType, make: Callable[[], Activity | Transcript]) -> None:
        """Meet a need of `item.produce`. `make` may raise Skip or Failure."""
        product = Product(need=need)
        try:
            made = make()
        except Skip as skip:
            product.unavailable = str(skip)
        except Failure as failure:
            product.error.CopyFrom(failure.to_error())
        else:
            getattr(product, type(made).__name__.lower()).CopyFrom(made)
        self.produced[need] = product

    @property
    def activity(self) -> Activity:
        """The voice activity, for a metric whose plan needs it."""
        return self.product(NEED_ACTIVITY).activity

    @cached_property
    def inputs(self) -> dict[str, MetricResult]:
        """The results that a metric's plan `depends_on`, by name."""
        return {result.name: result for result in self.item.inputs}

    @cached_property
    def metadata(self) -> dict[str, Any]:
        return _object(self.conversation.metadata_json)

    @cached_property
    def observations(self) -> dict[str, Any]:
        return _object(self.conversation.observations_json)

    @cached_property
    def variables(self) -> dict[str, Any]:
        """What templates can name."""
        return variables(self.conversation, self.suite.agent, self.metadata)


def variables(conversation: Conversation, agent: Agent, metadata: dict[str, Any]) -> dict[str, Any]:
    """What templates and conditions can name."""
    case, expected = conversation.test_case, {}
    if case.expected_output_json:
        expected["expected_output"] = jsontext.loads(case.expected_output_json)
    behaviors = list(case.expected_behaviors)
    return {
        "agent": _with_attributes(agent.attributes_json, context=agent.context),
        "test_case": _with_attributes(case.attributes_json, expected_behaviors=behaviors)
        | expected,
        "metadata": metadata,
        "customer_metadata": metadata,
        "conversation": {"id": conversation.id} if conversation.id else {},
        **expected,
    }


def _object(text: str) -> dict[str, Any]:
    value = jsontext.loads(text) if text else None
    return value if isinstance(value, dict) else {}


def _with_attributes(text: str, **fields: Any) -> dict[str, Any]:
    attributes = _object(text)
    given = {name: value for name, value in fields.items() if value}
    return {"attributes": attributes} | attributes | given
