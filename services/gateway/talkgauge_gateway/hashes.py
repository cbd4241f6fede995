"""The hashes by which a stored result is matched with its metric."""

import hashlib
import re
from collections.abc import Callable

from talkgauge import contract, jsontext
from talkgauge.v1.conversation_pb2 import Conversation
from talkgauge.v1.suite_pb2 import Metric, Suite
from talkgauge_common.worker.context import variables

_AGENT_VARIABLE = re.compile(rb"agent(?:\.([\w-]+)|\[|\s*}})")
"""Gives no name where the path has brackets, or takes the whole agent."""


class Hashes:
    """For the metrics of one suite. They must stay as they are from one release to the next."""

    def __init__(self, suite: Suite) -> None:
        agent = suite.agent
        self._agent = hashlib.sha256(f"{agent.attributes_json}\0{agent.context}".encode()).digest()
        judges = hashlib.sha256(b"packed" if suite.pack_judges else b"")
        for entry in agent.knowledge_base:
            judges.update(f"\0{entry.name}\0{entry.tags}\0{entry.text}".encode())
        self._facts = variables(Conversation(), agent, {})["agent"]
        self._judges = judges.digest()
        self._vocabulary = agent.vocabulary.SerializeToString(deterministic=True)
        settings = suite.transcription.SerializeToString(deterministic=True)
        self.transcription = f" {hashlib.sha256(settings).hexdigest()[:8]}" if settings else ""
        """Added to the setup of the metrics that transcription can bear on."""

    def definition(self, metric: Metric) -> str:
        uses_agent = metric.HasField("judge") or any(when.variable for when in metric.when)
        return self._hash(metric, lambda data: self._agent * (uses_agent or b"{{" in data))

    def measure(self, metric: Metric) -> str:
        """A fact about the agent that the metric does not read must not have a POST sent again."""
        read = (lambda _: self._agent) if metric.HasField("judge") else self._facts_named_in
        return self._hash(without(metric, "target", "sample_rate"), read)

    def _hash(self, metric: Metric, agent: Callable[[bytes], bytes]) -> str:
        metric = without(metric, "name", "description", "tags", "gate", "each_turn")
        data = contract.as_hashed(metric).SerializeToString(deterministic=True)
        digest = hashlib.sha256(data + agent(data))
        if metric.HasField("judge"):
            digest.update(self._judges)
        if metric.HasField("audio"):
            digest.update(self._vocabulary)
        return digest.hexdigest()[:16]

    def _facts_named_in(self, definition: bytes) -> bytes:
        names = [name.decode() for name in _AGENT_VARIABLE.findall(definition)]
        if not all(name in self._facts for name in names):
            return self._agent
        return jsontext.dumps([self._facts[name] for name in names]).encode() if names else b""


def without(metric: Metric, *fields: str) -> Metric:
    copy = Metric()
    copy.CopyFrom(metric)
    for field in fields:
        copy.ClearField(field)  # type: ignore[arg-type]
    return copy
