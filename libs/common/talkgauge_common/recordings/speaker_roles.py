"""Decides who is on each channel of a recording, and whether the transcript's times fit it."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from talkgauge import contract
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT
from talkgauge_common.outcomes import Failure

Power = NDArray[np.float32]
Roles = list[pb.Channel.ValueType]

_FPS = 100
_PARTIES = {pb.ROLE_AGENT: pb.CHANNEL_AGENT, pb.ROLE_USER: pb.CHANNEL_USER}
_NAMES = contract.enum_names(pb.Channel.DESCRIPTOR)
_SILENCE = 1e-6
# The share of a sound's energy that a lossy codec moves between frames.
_CODEC_CHANGE = 0.04
# A channel 30 dB under the other holds no voice of its own.
_SILENT_SHARE = 1e-3
# Each party must talk alone for this long before the times are taken as evidence.
_LEAST_FRAMES = 50
# How much louder two channels are, between them, while one party talks than the other.
_CLEAR_DB = 12
_LONGEST_SHIFT_SECONDS = 30
_HOW = "with `channels` or --channels, such as user,agent"


def channel_roles(recording: pb.Recording, conversation: pb.Conversation, power: Power) -> Roles:
    """One role for each channel, or a Failure that says why they cannot be told.

    `power` is the mean square of each 10 ms frame, shaped (channels, frames).
    """
    _check_unit(conversation, power.shape[1] / _FPS)
    count, stated = len(power), list(recording.channels)
    if not all(channel in _NAMES for channel in stated):
        raise _unusable("`channels` may only name agent, user and mixed")
    if count > 1 and _are_copies(power):
        if len(set(stated)) == 1:
            return stated[:1] * count
        # Silence and steady tones look alike without being one sound.
        varies = power.size > 0 and power[0].std() > power[0].mean() / 4
        if not stated or (len(stated) == count and varies):
            return [pb.CHANNEL_MIXED] * count
    if stated and len(stated) != count:
        held = f"{count} channel{'s' * (count != 1)}"
        raise _unusable(f"the recording has {held}, but `channels` gives {_shown(stated)}")
    if count == 1 and stated in ([], [pb.CHANNEL_MIXED]):
        return [pb.CHANNEL_MIXED]
    usual = list(recording.platform_channels)
    roles = stated or (usual if len(usual) == count else [])
    talking = _talking(conversation, recording.offset_seconds, power)
    if count == 2 and _one_holds_both(talking, power):
        return [pb.CHANNEL_MIXED] * count
    heard = _order_heard(talking, power, roles)
    if not roles and not heard:
        raise _unusable(f"the recording has {count} channels: say who is on each, {_HOW}")
    if roles and heard:
        origin = "`channels` says" if stated else "this platform usually records"
        raise _unusable(
            f"{origin} {_shown(roles)}, but by the timed messages the recording holds"
            f" {_shown(heard)}. Correct the times, or say who is on each channel, {_HOW}"
        )
    return roles or heard


def _are_copies(power: Power) -> bool:
    """Whether one sound is on every channel, at any levels, to within what a codec changes."""
    totals = power.sum(axis=1, dtype=np.float64)
    if not totals.all():
        return not totals.any()
    shapes = power / totals[:, None]
    return all(np.abs(other - shapes[0]).sum() <= _CODEC_CHANGE for other in shapes[1:])


def _one_holds_both(talking: NDArray[np.int8], power: Power) -> bool:
    """Whether one of two channels is silent, and the other sounds whenever either party talks.

    A mute agent also leaves its channel silent, but then the other is quiet during its messages.
    """
    quiet, loud = sorted(power, key=np.sum)
    if quiet.sum() > loud.sum() * _SILENT_SHARE:
        return False
    groups = [loud[talking == who] for who in (1, -1, 0)]
    if min(map(len, groups)) < _LEAST_FRAMES:
        return False
    agent, user = (np.median(frames) for frames in groups[:2])
    background = np.quantile(groups[2], 0.25) + _SILENCE
    return bool(min(agent, user) > background * 10 ** (_CLEAR_DB / 10))


def _talking(conversation: pb.Conversation, offset: float, power: Power) -> NDArray[np.int8]:
    """For each frame, by the timed messages: 1 if only the agent talks, -1 if only the user."""
    talking = {role: np.zeros(power.shape[1], np.int8) for role in _PARTIES}
    timed = _timed(conversation)
    for message, following in zip(timed, [*timed[1:], None], strict=False):
        start = message.start_seconds
        if message.HasField("end_seconds"):
            end = message.end_seconds
        else:
            # A start alone may be rounded down to the second.
            start, end = start + 0.5, following.start_seconds if following else start + 2
        first, last = (round(min(max(time - offset, 0), 1e6) * _FPS) for time in (start, end))
        talking[message.role][first:last] = 1
    return talking[pb.ROLE_AGENT] - talking[pb.ROLE_USER]


def _order_heard(talking: NDArray[np.int8], power: Power, expected: Roles) -> Roles:
    """Who is on each channel, if the messages leave no doubt and it is the reverse of `expected`.

    With nothing expected, either order is given.
    """
    agent, user = talking > 0, talking < 0
    if len(power) > 2 or min(np.count_nonzero(agent), np.count_nonzero(user)) < _LEAST_FRAMES:
        return []
    # Each channel is compared with itself, which leaves its gain out.
    leanings = [
        10 * math.log10((channel[agent].mean() + _SILENCE) / (channel[user].mean() + _SILENCE))
        for channel in power
    ]
    leaning = leanings[0] - sum(leanings[1:])
    # One of two channels may be silent, but they may not lean the same way.
    if abs(leaning) < _CLEAR_DB or (len(power) == 2 and (min(leanings) > 1 or max(leanings) < -1)):
        return []
    order = [pb.CHANNEL_AGENT, pb.CHANNEL_USER][:: 1 if leaning > 0 else -1]
    if expected and expected != order[::-1][: len(power)]:
        return []
    return order[: len(power)] if _in_step(talking if leaning > 0 else -talking, power) else []


def _in_step(talking: NDArray[np.int8], power: Power) -> bool:
    """Whether no shift in time makes the opposite order fit as well.

    Turns alternate, so a transcript that is a few seconds out can agree with the wrong order.
    """
    loudness = np.sqrt(power[:, : len(talking) // 10 * 10].reshape(len(power), -1, 10).mean(axis=2))
    # Capped at each channel's usual loud level, so that a bang or a gain counts for little.
    usual = (loudness**2).sum(axis=1, keepdims=True) / (loudness.sum(axis=1, keepdims=True) + 1e-9)
    sounding = np.minimum(2 * loudness / (usual + math.sqrt(_SILENCE)), 1)
    contrast = sounding[0] - (sounding[1] if len(power) == 2 else sounding[0].mean())
    reach = _LONGEST_SHIFT_SECONDS * _FPS // 10
    fit = np.correlate(np.pad(contrast, reach), talking[5::10][: len(contrast)].astype(np.float32))
    return bool(fit[reach] > -fit.min())


def _check_unit(conversation: pb.Conversation, seconds: float) -> None:
    """A transcript may outlast its recording, or cover only a part, but not by this much."""
    if not (timed := _timed(conversation)):
        return
    last = max(max(message.start_seconds, message.end_seconds) for message in timed)
    end = seconds + max((r.offset_seconds for r in conversation.recordings), default=0)
    # Another track may be far longer than this one.
    leeway = 10 if len(conversation.recordings) < 2 else 200
    if last > leeway * end + 60:
        guess = "counted from 1970" if last > 1e9 else "in milliseconds"
    elif last < seconds / 10 and _words_per_second(timed) > 30:
        guess = "in minutes"
    else:
        return
    raise _unusable(
        f"the messages' times run to {last:,.6g} s, but the recording lasts {seconds:,.1f} s."
        f" They must be seconds from the start of the conversation: are they {guess}?"
    )


def _words_per_second(timed: Sequence[pb.Message]) -> float:
    whole = [message for message in timed if message.end_seconds > message.start_seconds]
    words = sum(len(message.content.split()) for message in whole)
    seconds = sum(message.end_seconds - message.start_seconds for message in whole)
    return words / seconds if words >= 10 else 0


def _timed(conversation: pb.Conversation) -> list[pb.Message]:
    return [
        message
        for message in conversation.messages
        if message.HasField("start_seconds") and message.role in _PARTIES and message.content
    ]


def _shown(roles: Roles) -> str:
    return ",".join(_NAMES.get(role, "?") for role in roles)


def _unusable(reason: str) -> Failure:
    return Failure(ERROR_CODE_INVALID_INPUT, reason)
