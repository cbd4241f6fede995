"""Results as Python callers see them: thin views of the contract's messages."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from talkgauge import jsontext
from talkgauge.contract.proto_dict import to_plain
from talkgauge.errors import suggest
from talkgauge.results.conversation_hash import conversation_hash
from talkgauge.results.phrases import printable, target_text, value_text
from talkgauge.v1.conversation_pb2 import Conversation, Message
from talkgauge.v1.evaluator_pb2 import EvaluateResponse, ResultRecord
from talkgauge.v1.result_pb2 import Error, ErrorCode, MetricResult, Status, TimelineItem

FORMAT = 1
"""The version of a results file's lines. Adding a key does not change it."""

_RESPONSE_FIELDS = set(EvaluateResponse.DESCRIPTOR.fields_by_name)
_FINDINGS_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Result:
    """One metric's result. What was not measured is None, never 0."""

    proto: MetricResult

    @property
    def name(self) -> str:
        return self.proto.name

    @property
    def status(self) -> str:
        """COMPLETED, SKIPPED or FAILED."""
        return Status.Name(self.proto.status).removeprefix("STATUS_")

    @property
    def number(self) -> float | None:
        return self.proto.number if self.proto.HasField("number") else None

    @property
    def label(self) -> str | None:
        return self.proto.label if self.proto.HasField("label") else None

    @property
    def value(self) -> float | str | None:
        """The number or the label."""
        return self.label if self.number is None else self.number

    @property
    def unit(self) -> str:
        return self.proto.unit

    @property
    def passed(self) -> bool | None:
        return self.proto.passed if self.proto.HasField("passed") else None

    @property
    def explanation(self) -> str:
        return self.proto.explanation

    @property
    def reason(self) -> str:
        return self.proto.reason

    @property
    def code(self) -> str | None:
        """Why it FAILED, such as TIMEOUT."""
        code = self.proto.code
        return ErrorCode.Name(code).removeprefix("ERROR_CODE_") if code else None

    @property
    def retryable(self) -> bool:
        return self.proto.retryable

    @property
    def timeline(self) -> Sequence[TimelineItem]:
        return self.proto.timeline

    @property
    def details(self) -> dict[str, Any]:
        return dict(jsontext.loads(self.proto.details_json or "{}"))

    @property
    def target(self) -> dict[str, Any]:
        """As in the suite file, such as `{"lte": 2.5}`. Empty if the metric has none."""
        return dict(jsontext.loads(self.proto.target_json or "{}"))

    @property
    def gate(self) -> dict[str, Any]:
        """As in the suite file. Empty if the metric has none."""
        return dict(jsontext.loads(self.proto.gate_json or "{}"))

    @property
    def definition_hash(self) -> str:
        return self.proto.definition_hash

    @property
    def measure_hash(self) -> str:
        """Changes only with what is measured. Empty in results from before it was recorded."""
        return self.proto.measure_hash

    @property
    def transcribed_by(self) -> str:
        """The speech model that made the words or times that it rests on, if one did."""
        return self.proto.transcribed_by

    def to_dict(self) -> dict[str, Any]:
        return to_plain(self.proto)

    @property
    def outcome(self) -> str:
        """Such as `3.1 s, missed the target <= 2.5`, or why there is no value."""
        if (value := self.value) is None:
            code = f" ({self.code})" if self.code else ""
            return f"{self.status}{code}: {self.reason}"
        target = self.target
        shown = value_text(value, self.unit, target)
        if self.passed is None:
            return shown
        verb = "met" if self.passed else "missed"
        return f"{shown}, {verb} the target {target_text(target)}".rstrip()

    def __str__(self) -> str:
        explanation = f". {self.explanation}" if self.explanation else ""
        return printable(f"{self.name}: {self.outcome}{explanation}")

    def __repr__(self) -> str:
        return f"<Result {self}>"


@dataclass(frozen=True, slots=True)
class Evaluation:
    """One conversation's results, in the suite's order. Index it by a metric's name."""

    conversation: Conversation
    proto: EvaluateResponse
    error: Error | None = None
    """Set if the conversation could not be scored at all."""
    conversation_hash: str = ""
    """In a results file, what the conversation held when it was scored."""
    scored_unix_seconds: float | None = field(default_factory=time.time, compare=False)
    """None in a results file from before this was recorded."""

    @property
    def conversation_id(self) -> str:
        return self.proto.conversation_id or self.conversation.id

    @property
    def metadata(self) -> dict[str, Any]:
        """The conversation's. Empty if it has none, or none that is a JSON object."""
        with suppress(ValueError):
            if isinstance(value := jsontext.loads(self.conversation.metadata_json or "{}"), dict):
                return value
        return {}

    @property
    def results(self) -> list[Result]:
        return list(map(Result, self.proto.results[:]))

    def __iter__(self) -> Iterator[Result]:
        return iter(self.results)

    def __contains__(self, name: object) -> bool:
        return any(name in (result.name, result) for result in self)

    def __getitem__(self, name: str) -> Result:
        for result in self.proto.results:
            if result.name == name:
                return Result(result)
        advice = self.error.reason if self.error else suggest(name, (r.name for r in self))
        raise KeyError(f"no result named '{name}'. {advice}")

    @property
    def passed(self) -> bool:
        """Whether every target was met and no metric FAILED. A SKIPPED target is not met."""
        return not self.error and not self.problems()

    def problems(self, *names: str, allow_skipped: bool = False) -> list[Result]:
        """The results, of all metrics or the named ones, that keep it from passing."""
        return [
            result
            for result in ([self[name] for name in names] or self.results)
            if result.passed is False
            or result.status == "FAILED"
            or (result.status == "SKIPPED" and result.target and not allow_skipped)
        ]

    def assert_passed(self, *names: str, allow_skipped: bool = False) -> None:
        """Raise an AssertionError that explains each problem, and points into the conversation."""
        __tracebackhide__ = True
        who = printable(self.conversation_id) or "the conversation"
        if self.error:
            raise AssertionError(f"{who} could not be scored: {printable(self.error.reason)}")
        for name in names:
            if not self[name].target:
                raise AssertionError(f"'{name}' has no target to pass")
        if not any(result.target for result in self):
            raise AssertionError("no metric has a target to pass")
        if problems := self.problems(*names, allow_skipped=allow_skipped):
            lines = [f"{who} did not pass:"]
            for result in problems:
                lines.append(f"  {result}")
                # Against an upper bound, the largest findings are the likeliest cause.
                sign = -1 if result.target.keys() & {"lt", "lte"} else 0
                findings = sorted(result.timeline, key=lambda item: sign * item.number)
                lines += [f"    {self._finding(item)}" for item in findings[:_FINDINGS_SHOWN]]
                if (more := len(result.timeline) - _FINDINGS_SHOWN) > 0:
                    lines.append(f"    and {more:,} more")
            raise AssertionError("\n".join(lines))

    def _finding(self, item: TimelineItem) -> str:
        place = [f"at {item.start_seconds:.1f} s"] if item.HasField("start_seconds") else []
        found = [value_text(item.number)] if item.HasField("number") else []
        text = item.label
        if item.HasField("message_index"):
            place.append(f"message {item.message_index}")
            if not text and item.message_index < len(self.messages):
                text = self.messages[item.message_index].content
        if text:
            found.append(f'"{printable(text, 120)}"')
        return ": ".join(filter(None, [", ".join(place), " ".join(found)]))

    def __repr__(self) -> str:
        problems = "; ".join(f"{result.name}: {result.outcome}" for result in self.problems())
        verdict = self.error.reason if self.error else problems or "passed"
        return printable(f"<Evaluation {self.conversation_id!r}: {verdict}>")

    @property
    def messages(self) -> Sequence[Message]:
        """The conversation's or, where its recordings were transcribed, the machine-made ones."""
        return self.proto.transcript.messages or self.conversation.messages

    def to_record(self) -> ResultRecord:
        """What is stored of it."""
        record = ResultRecord(
            format=FORMAT,
            source=self.conversation.source,
            conversation_hash=self.conversation_hash or conversation_hash(self.conversation),
            metadata_json=jsontext.dumps(self.metadata),
            error=self.error,
            scored_unix_seconds=self.scored_unix_seconds,
            **{each.name: value for each, value in self.proto.ListFields()},
        )
        record.conversation_id = self.conversation_id
        return record

    @classmethod
    def from_record(cls, record: ResultRecord) -> "Evaluation":
        """Its conversation holds only an id, a source and metadata."""
        given = {each.name: value for each, value in record.ListFields()}
        response = {name: given[name] for name in given.keys() & _RESPONSE_FIELDS}
        conversation = Conversation(
            id=record.conversation_id,
            source=record.source,
            metadata_json=record.metadata_json or "{}",
        )
        return cls(
            conversation,
            EvaluateResponse(**response),
            given.get("error"),
            record.conversation_hash,
            given.get("scored_unix_seconds"),
        )

    def to_dict(self) -> dict[str, Any]:
        """A line of a results file."""
        always = {"format": FORMAT, "conversation_id": "", "source": "", "conversation_hash": ""}
        return always | {"metadata": {}, "results": []} | to_plain(self.to_record())
