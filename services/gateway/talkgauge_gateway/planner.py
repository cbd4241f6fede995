"""Has the workers validate a suite, once however many conversations it scores."""

import asyncio
import math
import time

from cachetools import TTLCache

from talkgauge.errors import RequestError
from talkgauge.transport import rpcs
from talkgauge.v1.result_pb2 import ERROR_CODE_UNAVAILABLE
from talkgauge.v1.suite_pb2 import Suite
from talkgauge.v1.worker_pb2 import PlanRequest, PlanResponse
from talkgauge_common import telemetry
from talkgauge_common.deadlines import halfway, remaining
from talkgauge_common.outcomes import Failure
from talkgauge_common.serving.service import Workers
from talkgauge_common.worker.runner import SUITE_CACHE_BYTES, cache_cost
from talkgauge_gateway.plan import Plan, split

# Upgraded or reconfigured workers may answer differently.
_KEEP_SECONDS = 60
# How long a request waits when a family that failed is asked again. Requests that come within
# this time of the failure do not wait at all, so that an outage does not slow every one.
_SECOND_CHANCE_SECONDS = 0.5


class Planning:
    """The plan for one suite. It is worked out again for as long as a family is missing."""

    def __init__(self, suite: Suite, workers: Workers, cost: int) -> None:
        self.cost = cost
        self._suite = suite
        self._workers = workers
        self._shares = split(suite)
        self._answers: dict[str, PlanResponse | Failure] = {}
        self._asking: dict[str, tuple[asyncio.Task[None], float]] = {}
        self._failed_at: dict[str, float] = {}
        self._building: asyncio.Future[Plan] | None = None
        self._complete: Plan | None = None

    async def plan(self, deadline: float) -> Plan:
        if self._complete:
            return self._complete
        for family in self._shares:
            answer = self._answers.get(family)
            if not isinstance(answer, PlanResponse) and family not in self._asking:
                self._asking[family] = (
                    asyncio.create_task(self._ask(family)),
                    self._patience(family),
                )
        # Half of the caller's time is kept for the families that do answer.
        latest = halfway(deadline)
        for family, (task, patience) in list(self._asking.items()):
            # A family that is back is waited for, or its old failure would be given again.
            until = latest if self._workers[family].connected else min(latest, patience)
            if (seconds := remaining(until)) > 0:
                await asyncio.wait([task], timeout=min(seconds, 3600))
        if self._building is None:
            answers = {name: self._answers.get(name) or _silent(name) for name in self._shares}
            build = asyncio.to_thread(Plan, self._suite, self._shares, answers)
            self._building = asyncio.ensure_future(build)
        plan = await asyncio.shield(self._building)
        if plan.complete:
            self._complete = plan
        return plan

    def _patience(self, family: str) -> float:
        """Until when calls wait for the answer to a question asked now."""
        if family not in self._failed_at:
            return math.inf
        now = time.monotonic()
        just_failed = now - self._failed_at[family] < _SECOND_CHANCE_SECONDS
        return now if just_failed else now + _SECOND_CHANCE_SECONDS

    async def _ask(self, family: str) -> None:
        request = PlanRequest(suite=self._shares[family])
        answer: PlanResponse | Failure
        try:
            answer = await self._workers[family].call(rpcs.PLAN, request, time.monotonic() + 60)
        except RequestError as error:
            answer = Failure.from_request_error(family, error)
        except Exception as error:
            answer = telemetry.crashed(family, error)
        finally:
            del self._asking[family]
        if isinstance(answer, Failure):
            self._failed_at[family] = time.monotonic()
            if repr(answer) == repr(self._answers.get(family)):
                return
        self._answers[family] = answer
        self._building = None


class Planner:
    """Keeps the plans of recent suites."""

    def __init__(self, workers: Workers) -> None:
        self._workers = workers
        self._known: TTLCache[bytes, Planning] = TTLCache(
            SUITE_CACHE_BYTES, _KEEP_SECONDS, getsizeof=lambda planning: planning.cost
        )

    def planning(self, data: bytes) -> Planning:
        """For a `packed` suite. Raises RequestError if it is wrong as a whole."""
        if (planning := self._known.get(data)) is None:
            planning = Planning(Suite.FromString(data), self._workers, cache_cost(data))
            self._known[data] = planning
        return planning


def packed(suite: Suite) -> bytes:
    """The same bytes for suites that are equal."""
    return suite.SerializeToString(deterministic=True)


def _silent(family: str) -> Failure:
    reason = f"the {family} service did not answer in time"
    return Failure(ERROR_CODE_UNAVAILABLE, reason, retryable=True)
