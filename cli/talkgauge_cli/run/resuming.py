"""What `--resume` keeps of an earlier line, and what it says of the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from talkgauge import Conversation, Evaluation, __version__
from talkgauge.results import effects, reuse
from talkgauge.results.matching import Match
from talkgauge.results.phrases import count_text, printable
from talkgauge.v1.evaluator_pb2 import EvaluateResponse, MetricIdentity
from talkgauge.v1.result_pb2 import SKIP_KIND_MISSING_INPUT, STATUS_FAILED, MetricResult


class Resuming:
    """Applies the gateway's rules of reuse to a results file, for one suite."""

    def __init__(self, metrics: Sequence[MetricIdentity], gates: Sequence[str]) -> None:
        """`gates` holds each metric's gate as a result gives it."""
        self._metrics = {metric.name: metric for metric in metrics}
        self._gates = dict(zip(self._metrics, gates, strict=False))
        self._redone: Counter[tuple[str, str]] = Counter()

    def foresee(self, saved: Evaluation) -> None:
        """Count the results of this line that will be worked out again."""
        results = {result.name: result for result in saved.proto.results}
        for name, metric in self._metrics.items():
            if why := _why_redone(results.get(name), metric):
                self._redone[name, why] += 1

    def forecast(self) -> Iterator[str]:
        """Lines that say what `foresee` found. Metrics with the same fate share one."""
        names = defaultdict(list)
        for (name, why), count in self._redone.items():
            metric = self._metrics[name]
            cost = " (a POST)" if metric.has_effects else f" (asks {metric.model})"
            names[count, why].append(name + cost * bool(metric.has_effects or metric.model))
        for (count, why), own in names.items():
            saved = count_text(count, "saved conversation")
            yield printable(f"To be scored for {saved}, as {why}: {', '.join(own)}")

    def usable(self, saved: Evaluation, match: Match) -> EvaluateResponse:
        """The part of a line that may stand, for a conversation with the same id."""
        if match == Match.SAME:
            return saved.proto
        posts = [result for result in saved.proto.results if self._took_effect(result)]
        if match == Match.NONE:
            posts = [effects.in_doubt(result, saved.proto.version) for result in posts]
        return EvaluateResponse(results=posts)

    def finished(self, earlier: EvaluateResponse, conversation: Conversation) -> Evaluation | None:
        """The suite's results, if the gateway would only hand them back."""
        saved = {result.name: result for result in earlier.results}
        if earlier.version != __version__ or not self._metrics.keys() <= saved.keys():
            return None
        for name, metric in self._metrics.items():
            result = saved[name]
            # Only the gateway knows its speech model, and whether it now has one.
            rests_on_speech_model = result.transcribed_by or (
                conversation.recordings and result.skip_kind == SKIP_KIND_MISSING_INPUT
            )
            if (
                rests_on_speech_model
                or not reuse.still_holds(result, metric)
                or result.definition_hash != metric.definition_hash
                or result.gate_json != self._gates[name]
            ):
                return None
        if list(saved) != list(self._metrics):
            earlier = _with_results(earlier, [saved[name] for name in self._metrics])
        return Evaluation(conversation, earlier)

    def merged(self, new: EvaluateResponse, earlier: EvaluateResponse) -> EvaluateResponse:
        """The new results, followed by the earlier ones of metrics that gave none this time."""
        now = {result.name: _outcome(result) for result in new.results}
        others = [result for result in earlier.results if result.name not in now]
        merged = _with_results(new, [*new.results, *others])
        if any(now[r.name] != _outcome(r) for r in earlier.results if r.name in now):
            # They may depend on what changed. Without this hash, they go to the gateway next time.
            for result in merged.results[len(now) :]:
                if result.measure_hash:
                    result.ClearField("definition_hash")
        transcribed = any(result.transcribed_by for result in merged.results)
        if transcribed and earlier.HasField("transcript") and not new.HasField("transcript"):
            merged.transcript.CopyFrom(earlier.transcript)
        merged.version = new.version or earlier.version
        return merged

    def _took_effect(self, result: MetricResult) -> bool:
        # The first release's results do not say whether they have effects.
        metric = self._metrics.get(result.name)
        has_effects = result.has_effects or bool(metric and metric.has_effects)
        return effects.may_have_taken_effect(result, has_effects=has_effects)


def _why_redone(result: MetricResult | None, metric: MetricIdentity) -> str:
    if result is None:
        return "there is no result yet"
    if reuse.still_holds(result, metric):
        return ""
    if not reuse.measures_the_same(result, metric):
        return "the definition or what it draws on has changed"
    if result.status == STATUS_FAILED:
        return "it FAILED"
    if not result.HasField("value") and not result.usage.input_tokens:
        return "it was SKIPPED, and the cause may have gone"
    if metric.model:
        return "the model or its settings have changed"
    if result.definition_hash != metric.definition_hash:
        return "the target or another metric has changed"
    return "talkgauge or the metric's code has changed"


def _outcome(result: MetricResult) -> tuple[object, ...]:
    return result.status, result.number, result.label, result.passed


def _with_results(response: EvaluateResponse, results: list[MetricResult]) -> EvaluateResponse:
    fields = {field.name: value for field, value in response.ListFields()}
    fields["results"] = results
    return EvaluateResponse(**fields)
