"""The hashes by which a stored result is matched with its metric."""

import hashlib

from talkgauge import contract
from talkgauge.v1.suite_pb2 import Metric, Suite


class Hashes:
    """For the metrics of one suite. They must stay as they are from one release to the next."""

    def __init__(self, suite: Suite) -> None:
        agent = suite.agent
        self._agent = hashlib.sha256(f"{agent.attributes_json}\0{agent.context}".encode()).digest()
        judges = hashlib.sha256(b"packed" if suite.pack_judges else b"")
        for entry in agent.knowledge_base:
            judges.update(f"\0{entry.name}\0{entry.tags}\0{entry.text}".encode())
        self._judges = judges.digest()
        self._vocabulary = agent.vocabulary.SerializeToString(deterministic=True)
        settings = suite.transcription.SerializeToString(deterministic=True)
        self.transcription = f" {hashlib.sha256(settings).hexdigest()[:8]}" if settings else ""
        """Added to the setup of the metrics that transcription can bear on."""

    def definition(self, metric: Metric) -> str:
        return self._hash(without(metric, "name", "description", "tags", "gate", "each_turn"))

    def measure(self, metric: Metric) -> str:
        return self.definition(without(metric, "target", "sample_rate"))

    def _hash(self, metric: Metric) -> str:
        data = contract.as_hashed(metric).SerializeToString(deterministic=True)
        digest = hashlib.sha256(data)
        if b"{{" in data or metric.HasField("judge") or any(w.variable for w in metric.when):
            digest.update(self._agent)
        if metric.HasField("judge"):
            digest.update(self._judges)
        if metric.HasField("audio"):
            digest.update(self._vocabulary)
        return digest.hexdigest()[:16]


def without(metric: Metric, *fields: str) -> Metric:
    copy = Metric()
    copy.CopyFrom(metric)
    for field in fields:
        copy.ClearField(field)  # type: ignore[arg-type]
    return copy
