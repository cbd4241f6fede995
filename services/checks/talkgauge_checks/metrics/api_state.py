"""Whether an HTTP API's reply equals an expected value."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

from talkgauge import jsontext
from talkgauge.v1.check_pb2 import ApiState
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_REPLY, ERROR_CODE_NOT_ALLOWED
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.api_request import ApiRequest
from talkgauge_checks.backends import Backends
from talkgauge_checks.comparison import Expectation
from talkgauge_checks.kinds import Remote
from talkgauge_common import deadlines
from talkgauge_common.fetcher import Reply
from talkgauge_common.outcomes import Failure, Score
from talkgauge_common.worker.context import Context

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.1, 2.0
_SECRET_HEADERS = ("authorization", "proxy-authorization", "cookie", "x-api-key", "api-key")


def api_state(spec: ApiState, plan: MetricPlan) -> Remote:
    request, expectation = ApiRequest(spec), Expectation(spec)
    plan.batch_size = 1
    plan.has_effects = request.method == "POST"
    _advise(spec, plan)

    async def score(context: Context, backends: Backends) -> Score:
        variables = context.variables
        url, body = request.url(variables), request.body(variables)
        expectation.require_variables(variables)
        bound = backends.credential(url, request.method)
        credential = bound if context.request.operator_suite else {}
        headers = request.headers(variables) | dict(credential)
        secrets = _secrets(
            {n: v for n, v in headers.items() if n in (*credential, *_SECRET_HEADERS)}
        )

        def compare(reply: Reply) -> Score:
            subject = f"The reply ({reply.status})"
            result = expectation.score(_value(reply), variables, subject, secrets)
            result.details = {"status": reply.status, **(result.details or {})}
            return result

        async def ask() -> Score:
            reply = await backends.fetcher.fetch(
                url,
                headers=headers,
                post=body,
                deadline=time.monotonic() + spec.timeout_seconds,
                max_bytes=backends.max_reply_bytes,
            )
            return await asyncio.to_thread(compare, reply)

        try:
            return await _poll(ask, spec.poll_seconds)
        except Failure as failure:
            if failure.code == ERROR_CODE_NOT_ALLOWED and bound and not credential:
                note = "The operator's credentials serve named suites, not one sent inline"
                raise Failure(failure.code, f"{failure}. {note}") from None
            raise

    return Remote(score)


async def _poll(ask: Callable[[], Awaitable[Score]], seconds: float) -> Score:
    """Ask until there is a match, and once more as the time ends. The last answer stands."""
    until, wait, attempts = time.monotonic() + seconds, _FIRST_WAIT_SECONDS, 0
    while True:
        attempts += 1
        try:
            result = await ask()
        except Failure as failure:
            if not failure.retryable or deadlines.remaining(until) <= 0:
                raise
        else:
            if result.value or deadlines.remaining(until) <= 0:
                result.details = {**(result.details or {}), "attempts": attempts}
                return result
        await asyncio.sleep(min(wait, deadlines.remaining(until)))
        wait = min(wait * 2, _LONGEST_WAIT_SECONDS)


def _value(reply: Reply) -> Any:
    try:
        text = reply.body.decode(reply.charset or "utf-8", "replace").lstrip("\ufeff").strip()
    except LookupError:
        raise Failure(ERROR_CODE_INVALID_REPLY, "the reply names an unknown charset") from None
    with suppress(ValueError):
        return jsontext.loads_shallow(text)
    return text


def _secrets(headers: Mapping[str, str]) -> list[str]:
    """What an API might echo: a header's value, less a scheme such as `Bearer`."""
    tokens = {value.split(maxsplit=1)[-1] for value in headers.values() if value}
    return sorted(tokens, key=len, reverse=True)


def _advise(spec: ApiState, plan: MetricPlan) -> None:
    for name, value in spec.headers.items():
        if name.lower() in _SECRET_HEADERS and "{{" not in value:
            message = "a secret belongs in TALKGAUGE_API_CREDENTIALS, not in a suite"
            plan.problems.add(field=f"headers.{name}", message=message, warning=True)
    if plan.has_effects and spec.poll_seconds:
        message = "polling repeats the POST, so use it only with one that changes nothing"
        plan.problems.add(field="poll_seconds", message=message, warning=True)
