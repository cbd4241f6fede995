"""Cuts a conversation's recordings down to what a metric's scope names, as one mono file."""

import base64
import io
import math
from collections.abc import Iterable, Sequence

import numpy as np
import soundfile

from talkgauge.limits import MIB
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.judge_pb2 import Scope
from talkgauge.v1.result_pb2 import ERROR_CODE_LIMIT_EXCEEDED
from talkgauge_common.conversation.transcript import times
from talkgauge_common.outcomes import Failure, Skip
from talkgauge_common.recordings.placing import Samples, Source, signals
from talkgauge_common.recordings.speaker_roles import Roles
from talkgauge_common.worker.context import Context
from talkgauge_judge.llm.prompts import Sound
from talkgauge_judge.prompting.rendering import ROLE_NAMES

Window = tuple[float, float]

_JOIN_SECONDS = 0.5
_MAX_SECONDS = 3600
_RATES = (8000, 16000, 24000)
# Providers take about 20 MB in a request, and base64 adds a third.
_MAX_WAV_BYTES = 13 * MIB
_SILENCE = 1e-4
_CHANNELS = {pb.ROLE_AGENT: pb.CHANNEL_AGENT, pb.ROLE_USER: pb.CHANNEL_USER}


def excerpt(context: Context, scope: Scope, chosen: Sequence[int]) -> tuple[Sound, str]:
    """The audio of the `chosen` messages, and a line that tells the model what it is."""
    tracks, roles = context.derived(_survey)
    whole = min(track.window[0] for track in tracks), max(track.window[1] for track in tracks)
    speakers = [role for role in _CHANNELS if not scope.roles or role in scope.roles]
    present = {role for own in roles for role in own}
    wanted = {_CHANNELS[role] for role in speakers}
    if wanted and (len(speakers) == 2 or not wanted & present):
        wanted.add(pb.CHANNEL_MIXED)
    if not wanted & present:
        raise Skip("no recording holds the speaker in the metric's scope")
    shares_channel = len(speakers) == 1 and pb.CHANNEL_MIXED in wanted
    windows = _windows(context.conversation.messages, scope, chosen, whole, shares_channel)
    seconds = sum(end - start for start, end in windows)
    if seconds > _MAX_SECONDS:
        reason = "a model is sent at most an hour of audio: narrow the metric's `scope`"
        raise Failure(ERROR_CODE_LIMIT_EXCEEDED, reason)
    rate = next((r for r in _RATES if r >= max(track.rate for track in tracks)), _RATES[-1])
    samples = _mix(tracks, roles, wanted, windows, rate)
    peak = max(samples.max(initial=0), -samples.min(initial=0))
    if peak < _SILENCE:
        raise Skip("the recording is silent in the metric's scope")
    samples /= max(peak, 1)
    who = f"only the {ROLE_NAMES[speakers[0]]}" if len(speakers) == 1 else "the user and the agent"
    description = f"RECORDING: you hear {who}."
    if windows != [whole]:
        cuts = ", ".join(f"{start:.1f}-{end:.1f}s" for start, end in windows)
        description += f" It is cut from a longer one, and these parts run together: {cuts}."
    return _encode(samples, rate), description


def _survey(context: Context) -> tuple[list[Source], list[Roles]]:
    sources = list(map(Source.survey, context.conversation.recordings, context.audio))
    return sources, [source.roles(context.conversation) for source in sources]


def _windows(
    messages: Sequence[pb.Message],
    scope: Scope,
    chosen: Sequence[int],
    whole: Window,
    shares_channel: bool,
) -> list[Window]:
    has_range = bool(scope.WhichOneof("range"))
    if not has_range and not scope.roles:
        return [whole]
    spoken = _spoken(messages, whole[1])
    own = [spoken[index] for index in chosen if index in spoken]
    if not own or None in own:
        if has_range or shares_channel:
            raise Skip("the scope needs timed messages to cut the recording by, and has none")
        return [whole]
    windows = _joined(filter(None, own), _JOIN_SECONDS)
    if shares_channel:
        others = (w for i, w in spoken.items() if w and messages[i].role not in scope.roles)
        windows = _without(windows, _joined(others, 0))
    return _without(windows, [(-math.inf, whole[0]), (whole[1], math.inf)])


def _spoken(messages: Sequence[pb.Message], following: float) -> dict[int, Window | None]:
    """When each spoken message is heard. One without an end lasts until the next begins."""
    spoken: dict[int, Window | None] = {}
    for index in reversed(range(len(messages))):
        message = messages[index]
        if message.role in (*_CHANNELS, pb.ROLE_UNKNOWN) and message.content.strip():
            start, end = times(message)
            spoken[index] = None if start is None else (start, following if end is None else end)
            following = following if start is None else start
    return spoken


def _joined(windows: Iterable[Window], gap: float) -> list[Window]:
    joined: list[Window] = []
    for start, end in sorted(windows):
        if joined and round(start - joined[-1][1], 6) < gap:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        elif end > start:
            joined.append((start, end))
    return joined


def _without(windows: Sequence[Window], holes: Sequence[Window]) -> list[Window]:
    """Both are in order, and neither overlaps itself."""
    kept, first = [], 0
    for start, end in windows:
        while first < len(holes) and holes[first][1] <= start:
            first += 1
        at = first
        while at < len(holes) and holes[at][0] < end:
            kept.append((start, holes[at][0]))
            start = holes[at][1]
            at += 1
        kept.append((start, end))
    return [(start, end) for start, end in kept if end > start]


def _mix(
    sources: Sequence[Source],
    roles: Sequence[Roles],
    wanted: set[pb.Channel.ValueType],
    windows: Sequence[Window],
    rate: int,
) -> Samples:
    origin = min(source.window[0] for source in sources)
    starts, ends = np.round((np.array(windows).reshape(-1, 2).T - origin) * rate).astype(np.int64)
    places = np.concatenate([[0], np.cumsum(ends - starts)])
    mix, at = np.zeros(places[-1], np.float32), 0
    # A mixed recording beside both parties' own tracks would make each of them heard twice.
    if set(_CHANNELS.values()) <= {role for own in roles for role in own}:
        wanted = wanted - {pb.CHANNEL_MIXED}
    for sound in signals(sources, roles, rate, origin) if len(mix) else ():
        block = np.sum([sound[role] for role in wanted & sound.keys()], axis=0)
        stop = at + len(block)
        for i in range(np.searchsorted(ends, at, "right"), np.searchsorted(starts, stop)):
            low, high = max(starts[i], at), min(ends[i], stop)
            place = places[i] + low - starts[i]
            mix[place : place + high - low] = block[low - at : high - at]
        if (at := stop) >= ends[-1]:
            break
    return mix


def _encode(samples: Samples, rate: int) -> Sound:
    kind = "wav" if 2 * len(samples) <= _MAX_WAV_BYTES else "mp3"
    file = io.BytesIO()
    with soundfile.SoundFile(file, "w", rate, 1, format=kind) as writer:
        for start in range(0, len(samples), 1 << 16):
            writer.write(samples[start : start + (1 << 16)])
    return Sound(base64.b64encode(file.getbuffer()).decode(), kind, len(samples) / rate)
