"""Identical requests share one reply, whether they come together or one after another."""

from collections.abc import Sequence
from dataclasses import dataclass

from cachetools import TTLCache

from talkgauge.limits import MIB
from talkgauge_common.outcomes import Failure
from talkgauge_common.single_flight import SingleFlight
from talkgauge_judge.prompting.answers import Answer

_KEEP_SECONDS = 3600
_OVERHEAD_BYTES = 500


@dataclass(frozen=True)
class Response:
    """What came of one request."""

    model: str
    answers: Sequence[Answer | Failure]
    schema_enforced: bool = True


ResponseCache = SingleFlight[str, Response]


def response_cache(mib: int) -> ResponseCache:
    def worth_keeping(response: Response) -> bool:
        is_whole = all(isinstance(answer, Answer) for answer in response.answers)
        return is_whole and _size(response) <= mib * MIB

    known: TTLCache[str, Response] = TTLCache(mib * MIB, _KEEP_SECONDS, getsizeof=_size)
    return SingleFlight(known, keep=worth_keeping, stop_with_caller=True)


def _size(outcome: Response) -> int:
    return sum(
        _OVERHEAD_BYTES + len(answer.explanation) + sum(100 + len(q.quote) for q in answer.quotes)
        for answer in outcome.answers
        if isinstance(answer, Answer)
    )
