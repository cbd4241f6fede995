"""Decodes a conversation's recordings into one track for each party, on one clock."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from talkgauge.limits import MAX_AUDIO_SECONDS
from talkgauge.v1.conversation_pb2 import CHANNEL_AGENT, CHANNEL_MIXED, CHANNEL_USER, Channel
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT, ERROR_CODE_LIMIT_EXCEEDED
from talkgauge_audio.signal.frames import FPS, Floats
from talkgauge_audio.signal.track import Extras, Track, place, read_tracks
from talkgauge_common.outcomes import Failure, timed_out
from talkgauge_common.recordings.decoding import Decoder
from talkgauge_common.recordings.speaker_roles import channel_roles
from talkgauge_common.worker.context import Context

_LOWEST_RATE = 4000
_MOST_CHANNEL_SECONDS = 2 * MAX_AUDIO_SECONDS + 60
_GREATEST_SAMPLE = 1e6


Wanted = Mapping[Channel.ValueType, Extras]
"""The extras that metrics need of the agent and of the user."""


@dataclass
class Tracks:
    """A call's audio, ready for analysis."""

    by_channel: dict[Channel.ValueType, Track]
    origin: float
    """When frame 0 begins, on the conversation's clock."""
    count: int
    """Frames in every track."""


def read_recordings(context: Context, extras: Wanted, cancelled: threading.Event) -> Tracks:
    recordings = context.conversation.recordings
    if not all(math.isfinite(recording.offset_seconds) for recording in recordings):
        raise Failure(ERROR_CODE_INVALID_INPUT, "a recording's offset_seconds is not finite")
    origin = min((recording.offset_seconds for recording in recordings), default=0.0)
    parts: dict[Channel.ValueType, list[tuple[int, Track]]] = defaultdict(list)
    count, either = 0, extras[CHANNEL_AGENT] | extras[CHANNEL_USER]
    seconds_left = float(_MOST_CHANNEL_SECONDS)
    for recording, data in zip(recordings, context.audio, strict=True):
        decoder = Decoder(recording, data)
        if decoder.rate < _LOWEST_RATE:
            reason = f"the recording's sample rate, {decoder.rate} Hz, is too low for speech"
            raise Failure(ERROR_CODE_INVALID_INPUT, reason)
        wanted = [either] * decoder.channels
        if len(recording.channels) == decoder.channels:
            wanted = [extras.get(channel, either) for channel in recording.channels]
        blocks = _blocks(decoder, cancelled, seconds_left)
        seconds = min(decoder.seconds, seconds_left / decoder.channels)
        tracks = read_tracks(blocks, decoder.rate, wanted, seconds)
        power = np.array([track.power for track in tracks])
        if not power.max(initial=0) < _GREATEST_SAMPLE**2:
            raise Failure(ERROR_CODE_INVALID_INPUT, "the recording's samples are far out of range")
        seconds_left -= power.size / FPS
        roles = channel_roles(recording, context.conversation, power)
        if len(set(roles)) < len(roles) and set(wanted) != {either}:
            # The channels proved to hold a mix, so the louder must serve for both parties.
            blocks = _blocks(Decoder(recording, data), cancelled, math.inf)
            tracks = read_tracks(blocks, decoder.rate, [either] * decoder.channels, seconds)
        first = round((recording.offset_seconds - origin) * FPS)
        count = max(count, first + power.shape[1])
        for role, track in _one_each(roles, tracks).items():
            parts[role].append((first, track))
    lead = 0
    if parts and not {CHANNEL_AGENT, CHANNEL_USER} <= parts.keys():
        # A party known only by their messages may have spoken before the recording began.
        starts = (m.start_seconds for m in context.conversation.messages if m.end_seconds > 0)
        lead = math.ceil((origin - min([origin, *(max(0.0, start) for start in starts)])) * FPS)
    if (count := count + lead) > (MAX_AUDIO_SECONDS + 1) * FPS:
        reason = "the recordings span over 4 hours: check their offset_seconds"
        raise Failure(ERROR_CODE_LIMIT_EXCEEDED, reason)
    placed = {
        role: place([(lead + first, track) for first, track in parts.pop(role)], count)
        for role in sorted(parts)
    }
    return Tracks(placed, origin - lead / FPS, count)


def _one_each(
    roles: list[Channel.ValueType], tracks: list[Track]
) -> dict[Channel.ValueType, Track]:
    """One party on several channels of a file is one sound, so the loudest stands for it."""
    best_last = sorted(range(len(tracks)), key=lambda index: tracks[index].power.sum())
    return {roles[i] or CHANNEL_MIXED: tracks[i] for i in best_last}


def _blocks(decoder: Decoder, cancelled: threading.Event, seconds_left: float) -> Iterator[Floats]:
    for block in decoder.blocks():
        if cancelled.is_set():
            raise timed_out()
        if (seconds_left := seconds_left - block.size / decoder.rate) < 0:
            reason = "the recordings' channels add up to over 8 hours"
            raise Failure(ERROR_CODE_LIMIT_EXCEEDED, reason)
        yield block
