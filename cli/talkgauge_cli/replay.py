"""Feeds a recorded call to a live one, in the order in which things happened."""

import heapq
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path

import numpy as np

from talkgauge import Conversation, InputError, contract
from talkgauge.live.call import AsyncLiveCall, LiveCall
from talkgauge.v1.conversation_pb2 import Channel, Recording
from talkgauge_common.conversation.transcript import times
from talkgauge_common.outcomes import Failure
from talkgauge_common.recordings.decoding import Decoder
from talkgauge_common.recordings.placing import Source

Step = tuple[float, Callable[[], object]]
"""When something is to be sent, and what sends it."""
_Call = LiveCall | AsyncLiveCall

FRAME_SECONDS = 0.02
_TICK_SECONDS = 0.25
_STREAMED = ("messages", "events", "recordings", "end_seconds")


def known_beforehand(conversation: Conversation) -> Conversation:
    fields = conversation.ListFields()
    return Conversation(**{f.name: value for f, value in fields if f.name not in _STREAMED})


def steps(conversation: Conversation, call: _Call) -> Iterator[Step]:
    """Raises InputError if a recording cannot be read."""
    recordings = [each for each in conversation.recordings if _is_at_hand(each)]
    events = [(e.start_seconds, partial(call.add_event, e)) for e in conversation.events]
    audio = [track for each in recordings for track in _tracks(each, conversation, call)]
    return heapq.merge(*audio, _words(conversation, call), events, key=itemgetter(0))


def _words(conversation: Conversation, call: _Call) -> Iterator[Step]:
    """A message arrives when it has been said, and never before the one ahead of it."""
    now = 0.0
    starts = [times(message)[0] for message in conversation.messages]
    timed = any(m.end_seconds for m in conversation.messages)
    for index, message in enumerate([*conversation.messages, None]):
        quiet_until = min(
            (s for s in starts[index:] if s is not None), default=conversation.end_seconds
        )
        while timed and now + _TICK_SECONDS <= quiet_until:
            now += _TICK_SECONDS
            yield now, partial(call.advance, now)
        if message:
            now = max(now, message.start_seconds, message.end_seconds)
            yield now, partial(call.add_message, message)


def _is_at_hand(recording: Recording) -> bool:
    return not recording.from_export or Path(recording.path).is_file()


def _tracks(recording: Recording, conversation: Conversation, call: _Call) -> list[Iterator[Step]]:
    try:
        if not (recording.data or recording.path):
            raise InputError(conversation.source, "a recording must be a file to be replayed")
        data = recording.data or Path(recording.path).read_bytes()
        roles = Source.survey(recording, data).roles(conversation)
        decoder = Decoder(recording, data)
        samples = np.concatenate([*decoder.blocks(), np.zeros((0, decoder.channels))])
    except Failure as failure:
        raise InputError(recording.path or conversation.source, str(failure)) from None

    def frames(role: Channel.ValueType) -> Iterator[Step]:
        own = samples[:, [each == role for each in roles]].mean(axis=1)
        pcm = (own * 2**15).round().clip(-(2**15), 2**15 - 1).astype("<i2")
        channel, size = contract.enum_names(Channel.DESCRIPTOR)[role], int(FRAME_SECONDS * rate)
        send = partial(call.add_audio, channel=channel, sample_rate_hz=rate)
        for at in range(0, len(pcm), size):
            data, first = pcm[at : at + size].tobytes(), None if at else recording.offset_seconds
            yield (
                recording.offset_seconds + (at + size) / rate,
                partial(send, data, start_seconds=first),
            )

    rate = decoder.rate
    return [frames(role) for role in dict.fromkeys(roles)]
