"""The checks behind `talkgauge doctor`. They use only what any client can."""

from collections.abc import Iterator
from pathlib import Path

from talkgauge import Client
from talkgauge.errors import RequestError
from talkgauge_cli.diagnosing import judge, services
from talkgauge_cli.diagnosing.trial import Finding, Trial


def diagnose(
    client: Client, timeout: float, max_tokens: int, recording: Path | None
) -> Iterator[Finding]:
    trial = Trial(client, timeout)
    try:
        client.list_suites()
        yield Finding("gateway", "ok", "answers")
        yield from services.check_workers(trial)
        yield services.check_transcriber(trial, recording)
        yield from judge.check_judge(trial, max_tokens)
    except RequestError as error:
        advice = {
            "UNAVAILABLE": ". Check --server, and --tls if the gateway uses it",
            "UNAUTHENTICATED": ". Set TALKGAUGE_TOKEN to one of the gateway's tokens",
        }
        yield Finding("gateway", "failed", f"{error}{advice.get(error.code, '')}")
