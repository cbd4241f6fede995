import itertools
import json
from contextlib import AsyncExitStack
from types import SimpleNamespace

import pytest

import talkgauge
from talkgauge_monitor.monitor import Monitor
from talkgauge_monitor.service import serving
from talkgauge_monitor.settings import Settings
from tests.monitor.running import CSAT, POLITE, Running


@pytest.fixture(scope="session")
def postgresql():
    from tests.monitor.servers import PostgreSQL

    with PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session")
def s3():
    from tests.monitor.servers import S3

    with S3() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def store(request, tmp_path):
    """An empty store of each kind: its `settings`, and `files()`, which lists its recordings."""
    if request.param == "sqlite":
        return _sqlite(tmp_path)
    database, bucket = request.getfixturevalue("postgresql"), request.getfixturevalue("s3")
    settings = {
        "monitor_database": database.new_database(),
        "monitor_recordings": (url := bucket.new_prefix()),
        "monitor_s3_options": bucket.options,
    }
    return SimpleNamespace(settings=settings, files=lambda: bucket.names(url), file=None)


def _sqlite(folder):
    def files():
        return list(folder.glob("calls.db-recordings/*/*"))

    file = folder / "calls.db"
    return SimpleNamespace(
        settings={"monitor_database": f"sqlite:///{file}"}, files=files, file=file
    )


@pytest.fixture
async def start(request, tmp_path):
    """Starts a monitor, on each kind of store if the test asks for `store`.

    `metrics` make its default suite, and `gateway` holds its gateway's settings.
    """
    wanted = "store" in request.fixturenames
    store = request.getfixturevalue("store") if wanted else _sqlite(tmp_path)
    numbers = itertools.count()

    async def run(metrics=(POLITE, CSAT), suites=None, gateway=None, **settings):
        (folder := tmp_path / f"suites-{next(numbers)}").mkdir()
        for name, own in ({"default": metrics} | (suites or {})).items():
            (folder / f"{name}.yaml").write_text(json.dumps({"metrics": own}))
        quick = {
            "listen": "127.0.0.1:0",
            "monitor_backoff_seconds": 0.01,
            "shutdown_grace_seconds": 0,
        }
        shared = {"suites_dir": folder, "allowed_hosts": settings.get("allowed_hosts", [])}
        client = talkgauge.local(**shared | (gateway or {})).aio
        monitor = Monitor(Settings(**quick | store.settings | settings), client)
        await stack.enter_async_context(monitor.opened())
        address = await stack.enter_async_context(serving(monitor))
        return await stack.enter_async_context(Running(monitor, address))

    async with AsyncExitStack() as stack:
        yield run
