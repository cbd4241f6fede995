import asyncio

from hypothesis import given
from hypothesis import strategies as st

from talkgauge.transport.grouping import grouped, ungrouped
from talkgauge.v1.evaluator_pb2 import EvaluateStreamRequest

SIZES = st.sampled_from([0, 10, 200_000, 600_000])


@given(st.lists(st.tuples(SIZES, st.booleans()), max_size=100))
def test_grouping_keeps_order_and_bounds_size_and_an_error_comes_last(script):
    async def source():
        for index, (size, pause) in enumerate(script):
            if index % 5 == 4:
                yield EvaluateStreamRequest(chunk={"recording_index": index, "data": bytes(size)})
            else:
                yield EvaluateStreamRequest(conversation={"id": str(index), "source": "x" * size})
            if pause:
                await asyncio.sleep(0)
        raise LookupError

    async def wire():
        async for message in grouped(source()):
            assert not message.more or message.ByteSize() < 530_000
            yield EvaluateStreamRequest.FromString(message.SerializeToString())

    async def received():
        seen = []
        try:
            async for item in ungrouped(wire()):
                index = int(item.conversation.id or item.chunk.recording_index)
                seen.append((index, len(item.conversation.source or item.chunk.data)))
        except LookupError:
            return seen

    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        assert runner.run(received()) == [(index, size) for index, (size, _) in enumerate(script)]
