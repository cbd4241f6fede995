"""A RequestError on the wire: a `google.rpc.Status` in the call's trailers."""

from collections.abc import Iterable
from datetime import timedelta
from typing import Any

from google.rpc import code_pb2, status_pb2
from google.rpc.error_details_pb2 import BadRequest, ErrorInfo, RetryInfo

from talkgauge.errors import RequestError
from talkgauge.v1.suite_pb2 import Problem

_TRAILER = "grpc-status-details-bin"


def short_message(error: RequestError) -> str:
    # It travels twice, in trailers that hold 8 KiB.
    return str(error).encode()[:1000].decode(errors="ignore")


def to_trailers(error: RequestError) -> tuple[tuple[str, bytes]]:
    status = status_pb2.Status(code=code_pb2.Code.Value(error.code), message=short_message(error))
    if error.problems:
        faults = [problem for problem in error.problems if not problem.warning][:8]
        violations = [{"field": p.field, "description": p.message[:200]} for p in faults]
        status.details.add().Pack(BadRequest(field_violations=violations))
    if error.retry_after is not None:
        status.details.add().Pack(RetryInfo(retry_delay=timedelta(seconds=error.retry_after)))
    if error.accepted:
        facts = {"accepted": str(error.accepted)}
        status.details.add().Pack(ErrorInfo(reason="STOPPING", domain="talkgauge", metadata=facts))
    return ((_TRAILER, status.SerializeToString()),)


def from_trailers(trailers: Iterable[Any] | None) -> RequestError | None:
    if not (data := dict(tuple(trailers or ())).get(_TRAILER)):
        return None
    status = status_pb2.Status.FromString(data)
    bad_request, retry, info = BadRequest(), RetryInfo(), ErrorInfo()
    for detail in status.details:
        any(map(detail.Unpack, (bad_request, retry, info)))
    return RequestError(
        code_pb2.Code.Name(status.code),
        status.message,
        [Problem(field=v.field, message=v.description) for v in bad_request.field_violations],
        retry.retry_delay.ToTimedelta().total_seconds() if retry.HasField("retry_delay") else None,
        int(info.metadata.get("accepted", 0)),
    )
