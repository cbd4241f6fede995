"""The exceptions that callers see."""

import difflib
from collections.abc import Iterable, Sequence
from typing import Any

from talkgauge.v1.suite_pb2 import Problem

_NEAR_MISS = 0.7
"""The similarity of a slip of the keys. Unrelated names reach about 0.6."""


class TalkgaugeError(Exception):
    """The base of talkgauge's own exceptions."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Pickle would call __init__ with the message alone, and so break a process pool.
        return type(self).__new__, (type(self), *self.args), vars(self)


class InputError(TalkgaugeError):
    """A file, or one entry of it, cannot be read."""

    def __init__(self, place: str, cause: str) -> None:
        super().__init__(f"{place}: {cause}")
        self.place = place
        self.cause = cause


class RequestError(TalkgaugeError):
    """A request was refused as a whole, or its server could not be reached.

    `code` is the name of a gRPC status. `retry_after` is set only where the server began
    nothing, beyond the first `accepted` conversations of a stream. It gives the seconds to wait
    before sending the rest again.
    """

    def __init__(
        self,
        code: str,
        message: str,
        problems: Sequence[Problem] = (),
        retry_after: float | None = None,
        accepted: int = 0,
    ) -> None:
        super().__init__(message)
        self.code = code
        self.problems = problems
        self.retry_after = retry_after
        self.accepted = accepted

    @classmethod
    def invalid(cls, *problems: Problem) -> "RequestError":
        faults = (f"{p.field}: {p.message[:200]}" for p in problems[:8] if not p.warning)
        return cls("INVALID_ARGUMENT", "; ".join(faults), problems)


class MissingExtra(TalkgaugeError):
    """An optional part of talkgauge is not installed."""

    def __init__(self, extra: str, cause: ModuleNotFoundError) -> None:
        super().__init__(
            f"this needs the '{extra}' extra ({cause.name} is missing)."
            f" Install it with: pip install 'talkgauge[{extra}]'"
        )


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or else lists them."""
    names = list(choices)
    if nearest := difflib.get_close_matches(name[:200].lower(), names, n=1, cutoff=_NEAR_MISS):
        return f"Did you mean '{nearest[0]}'?"
    more = ", ..." if len(names) > 25 else ""
    return f"Choose from: {', '.join(names[:25])}{more}." if names else "There are none."
