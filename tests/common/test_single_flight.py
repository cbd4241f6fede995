import asyncio

import pytest

from talkgauge_common.single_flight import SingleFlight


class Work:
    def __init__(self):
        self.starts, self.release = 0, asyncio.Event()

    async def __call__(self):
        self.starts += 1
        await self.release.wait()
        return "done"


@pytest.mark.parametrize(("stop_with_caller", "starts"), [(False, 1), (True, 2)])
async def test_callers_share_one_computation_even_if_the_first_leaves(stop_with_caller, starts):
    cache, work = SingleFlight({}, stop_with_caller=stop_with_caller), Work()
    first, *rest = (asyncio.create_task(cache.get("key", work)) for _ in range(4))
    while not work.starts:
        await asyncio.sleep(0)
    first.cancel()
    await asyncio.wait([first])
    work.release.set()
    assert await asyncio.gather(*rest) == ["done"] * 3
    assert (await cache.get("key", work), work.starts) == ("done", starts)


async def test_a_failure_is_not_kept():
    async def fail():
        raise OSError

    cache = SingleFlight({})
    with pytest.raises(OSError):
        await cache.get("key", fail)
    assert "key" not in cache


async def test_work_cancelled_before_it_starts_is_not_left_running():
    cache = SingleFlight({}, stop_with_caller=True)
    caller = asyncio.create_task(cache.get("key", Work()))
    await asyncio.sleep(0)
    caller.cancel()
    await asyncio.wait([caller])
    assert "key" not in cache
