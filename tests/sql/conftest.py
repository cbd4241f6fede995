import math

import pytest

from talkgauge import Conversation
from talkgauge.inputs.conversations import conversation_from_plain
from talkgauge.transport import rpcs
from talkgauge.v1.worker_pb2 import QuerySqlRequest
from talkgauge_common.serving.remote_worker import RemoteWorker
from talkgauge_common.settings import CommonSettings
from tests.support.processes import Server


@pytest.fixture(scope="module")
async def explore():
    """Calls QuerySql on a sql service of its own."""
    with Server("sql", sql_timeout_seconds=2) as server:
        worker = RemoteWorker(server.address, CommonSettings())

        async def ask(query, conversation, **fields):
            if not isinstance(conversation, Conversation):
                conversation = conversation_from_plain(conversation)
            request = QuerySqlRequest(query=query, conversation=conversation, **fields)
            return await worker.call(rpcs.QUERY_SQL, request, math.inf)

        yield ask
        await worker.close()
