"""Checks of the services that ask no language model."""

from collections.abc import Iterator
from pathlib import Path

from talkgauge import Conversation, Result
from talkgauge.inputs.suites import suite_from_plain
from talkgauge.results.phrases import count_text
from talkgauge.transport import rpcs
from talkgauge.v1.evaluator_pb2 import ValidateRequest
from talkgauge_cli.diagnosing.trial import CHAT, Finding, Trial, suite_of, three_beeps

_PATTERN = {"check": {"regex": {"pattern": "blocked"}}}
_QUERY = (
    "SELECT start_offset_milliseconds, end_offset_milliseconds, 1 AS value FROM transcript_messages"
)


def check_workers(trial: Trial) -> Iterator[Finding]:
    for service, conversation, metric, did in (
        ("checks", CHAT, _PATTERN, "matches a pattern"),
        ("sql", CHAT, {"sql": {"query": _QUERY, "aggregation": "count"}}, "runs a query"),
        ("audio", three_beeps(), {"audio": {"clipping": {}}}, "measures a recording"),
    ):
        [result] = trial.score(conversation, metric)
        if result.code == "TIMEOUT":
            advice = "A service's first use is slow on a busy machine: raise --timeout"
            yield Finding(service, "failed", f"{result.reason}. {advice}")
        elif result.status == "FAILED":
            yield Finding(service, "failed", cause(service, result))
        else:
            yield Finding(service, "ok", did)


def cause(service: str, result: Result) -> str:
    """Why a result FAILED, with the setting to look at if its service could not be reached."""
    if result.code == "UNAVAILABLE" and result.reason.startswith(f"the {service} service"):
        return f"{result.reason}. {_is_it_running(service)}"
    return result.reason


def check_transcriber(trial: Trial, recording: Path | None) -> Finding:
    request = ValidateRequest(suite=suite_from_plain(suite_of(_PATTERN)), ask_transcriber=True)
    report = trial.client.call(rpcs.VALIDATE, request)
    error, model = report.transcriber_error, report.speech_model
    if error.retryable:
        return Finding("transcribe", "failed", f"{error.reason}. {_is_it_running('transcribe')}")
    if not model:
        reason = error.reason or "TALKGAUGE_TRANSCRIBE_MODEL is off"
        return Finding("transcribe", "failed" if recording else "off", reason)
    if not recording:
        return Finding("transcribe", "ok", f"answers. To try {model} itself, add --transcribe FILE")
    conversation = Conversation()
    conversation.recordings.add(path=str(recording))
    # With no timeout, as the model may have to be downloaded.
    evaluation = trial.client.evaluate(conversation, {"metrics": [{"name": "m", **_PATTERN}]})
    if evaluation["m"].status == "FAILED":
        return Finding("transcribe", "failed", cause("transcribe", evaluation["m"]))
    heard = len(evaluation.proto.transcript.messages)
    detail = f"{model} heard {count_text(heard, 'message')}"
    return Finding("transcribe", "ok" if heard else "warning", detail)


def _is_it_running(service: str) -> str:
    return f"Check that it runs, and the gateway's TALKGAUGE_{service.upper()}_ADDRESS"
