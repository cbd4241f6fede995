"""The schema, erasing and retention."""

import time

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from pydantic import ValidationError

from talkgauge import TalkgaugeError
from talkgauge_monitor import intake
from talkgauge_monitor.settings import Settings
from talkgauge_monitor.store import blocks
from talkgauge_monitor.store.schema import METADATA
from tests.monitor.running import call

SOUND = {"recordings": [{"data": "c291bmQ="}]}


async def test_the_migrations_make_the_schema_that_the_code_uses(start, store):
    database = (await start()).monitor.database
    differences = await database.read(
        lambda db: compare_metadata(MigrationContext.configure(db), METADATA)
    )
    assert differences == []
    await database.write(
        lambda db: db.exec_driver_sql("UPDATE alembic_version SET version_num='x'")
    )
    with pytest.raises(TalkgaugeError, match="later talkgauge"):
        await database.migrate()


async def test_an_erased_call_leaves_nothing_and_cannot_come_back(start, store):
    monitor = await start()
    private = call("private-id", caller="private-name") | SOUND
    await monitor.score(private, call("other") | SOUND)
    database = monitor.monitor.database
    [(version,)] = await monitor.sql("SELECT version FROM blocks")
    await database.write(blocks.save, 0, version, built := await database.read(blocks.build, 0))

    assert (await monitor.delete("/v1/conversations/private-id")).json() == {"erased": True}
    assert len(store.files()) == 1
    for file in store.file.parent.glob("calls.db*") if store.file else ():
        assert file.is_dir() or b"private-" not in file.read_bytes()
    await database.write(blocks.save, 0, version, built)
    assert await monitor.sql("SELECT * FROM block_columns") == []
    assert (await monitor.post("/v1/conversations", json=private)).status_code == 410
    assert (await monitor.get("/v1/conversations/private-id")).status_code == 404
    assert (await monitor.delete("/v1/conversations/private-id")).status_code == 404
    assert [line["conversation_id"] for line in await monitor.lines("/v1/results")] == ["other"]
    assert len(store.files()) == 1


async def test_nothing_is_deleted_until_there_is_a_retention_period(start, store):
    keeping = await start()
    for id, days in (("old", 31), ("new", 29)):
        conversation = intake.read_conversation(call(id) | SOUND)
        await keeping.monitor.intake.add(conversation, now=time.time() - days * 86_400)
        await keeping.settled(id)
    await keeping.monitor.tidy()
    assert len(await keeping.lines("/v1/results")) == len(store.files()) == 2
    expiring = await start(monitor_retention_days=30)
    await expiring.monitor.tidy()
    assert [line["conversation_id"] for line in await expiring.lines("/v1/results")] == ["new"]
    assert len(store.files()) == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"monitor_database": "calls.db"}, "sqlite:///PATH"),
        ({"monitor_database": "sqlite:///:memory:"}, "sqlite:///PATH"),
        ({"monitor_database": "postgresql://me:hush@db/calls"}, "MONITOR_RECORDINGS"),
        ({"auth_tokens": "hush", "monitor_read_tokens": "hush"}, "cannot also read"),
        ({"monitor_alert_url": "hush"}, "not an http"),
    ],
)
def test_settings_that_would_lose_or_leak_are_refused(settings, cause):
    with pytest.raises(ValidationError, match=cause) as raised:
        Settings(**settings)
    assert "hush" not in str(raised.value)
