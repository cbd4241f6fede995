"""One conversation as the metrics see it: who speaks when, and with what voice."""

import threading
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.result_pb2 import Error, TimelineItem
from talkgauge_audio import wording
from talkgauge_audio.recordings import Tracks, Wanted, read_recordings
from talkgauge_audio.signal.frames import FPS, Mask, Runs, cover, lengths, runs
from talkgauge_audio.signal.lazy import lazy
from talkgauge_audio.signal.speech import Hearing, hear
from talkgauge_audio.signal.turns import Side, take_turns
from talkgauge_audio.signal.voice import Voice
from talkgauge_audio.timed import TimedMessages
from talkgauge_common.outcomes import Failure, Skip
from talkgauge_common.worker.context import Context

Role: TypeAlias = pb.Role.ValueType
AGENT, USER = pb.ROLE_AGENT, pb.ROLE_USER
NAMES = {AGENT: "agent", USER: "user"}
OTHER = {AGENT: USER, USER: AGENT}
CHANNELS = {AGENT: pb.CHANNEL_AGENT, USER: pb.CHANNEL_USER}


@dataclass
class Timing:
    speech: Runs
    source: str
    """`audio` or `messages`."""


class Call:
    """Everything is worked out when it is first asked for, and once. Times are in frames."""

    def __init__(self, context: Context, extras: Wanted, cancelled: threading.Event) -> None:
        self._messages = context.conversation.messages
        self._read = partial(read_recordings, context, extras, cancelled)
        self._tracks: Tracks | Error | None = None
        self._voices: dict[Role, Voice] = {}

    @property
    def tracks(self) -> Tracks:
        if self._tracks is None:
            try:
                self._tracks = self._read()
            except Failure as failure:
                self._tracks = failure.to_error()
        if isinstance(self._tracks, Error):
            raise Failure.from_error(self._tracks)
        return self._tracks

    @lazy
    def heard(self) -> dict[pb.Channel.ValueType, Hearing]:
        tracks = self.tracks.by_channel
        parties = [channel for channel in tracks if channel != pb.CHANNEL_MIXED]
        heard: dict[pb.Channel.ValueType, Hearing] = {}
        # A mix repeats the parties' own channels, so it is needed only where one is missing.
        for group in parties, [c for c in tracks if c not in parties and len(parties) < 2]:
            heard |= dict(zip(group, hear([tracks[c].samples for c in group]), strict=True))
        music = cover(self.timed.spans(pb.ROLE_MUSIC), self.tracks.count)
        for channel in heard.keys() - {pb.CHANNEL_USER}:
            heard[channel].music |= music
            heard[channel].rule_out(music)
        for role, channel in CHANNELS.items():
            if channel in heard:
                heard[channel].rule_out(self.timed.noises(role, heard[channel].speech))
        return heard

    @lazy
    def timed(self) -> TimedMessages:
        return TimedMessages(self._messages, self.tracks.origin)

    @lazy
    def length(self) -> int:
        """Until the recordings end or, if a party is known only by them, the messages do."""
        by_message = [role for role in NAMES if not self.has_channel(role)]
        ends = [int(self.timed.spans(role).max(initial=0)) for role in by_message]
        return max([self.tracks.count, *ends])

    def has_channel(self, role: Role) -> bool:
        return CHANNELS[role] in self.tracks.by_channel

    def has_timing(self, role: Role) -> bool:
        return self._timings[role] is not None

    @property
    def mix(self) -> Hearing | None:
        return self.heard.get(pb.CHANNEL_MIXED)

    def channel(self, role: Role) -> Voice:
        """The speaker's audio, however little of it is speech."""
        if role not in self._voices:
            self._voices[role] = self._find_voice(role)
        return self._voices[role]

    def voice(self, role: Role) -> Voice:
        """The speaker's audio, with enough speech to say how it sounds."""
        if (voice := self.channel(role)).seconds < 1:
            raise Skip(f"the recording has under a second of the {NAMES[role]}'s speech")
        return voice

    def timing(self, role: Role) -> Timing:
        if (timing := self._timings[role]) is None:
            raise Skip(f"nothing says when the {NAMES[role]} speaks: {self._lack(role)}")
        return timing

    def speech_heard(self, role: Role) -> Runs:
        """The speaker's speech in the recordings. In a mix, it lies within their messages."""
        if self.has_channel(role):
            return self.timing(role).speech
        if not self.mix:
            return runs(np.zeros(0, np.bool_))
        own = cover(self.timing(role).speech, self.tracks.count)
        return runs(own & self.mix.speech)

    def source(self, *roles: Role) -> str:
        """Where these speakers' timing comes from. Skip if any is unknown."""
        return " and ".join(sorted({self.timing(role).source for role in roles}))

    def exchange(self) -> dict[Role, Side]:
        """Both parties' turns, for a metric that needs both."""
        if not sum([len(self.timing(role).speech) for role in NAMES]):
            raise Skip("nobody speaks")
        return self.sides

    @lazy
    def sides(self) -> dict[Role, Side]:
        """Each party's turns. A party of whom nothing is known counts as silent."""
        agent, user = (t.speech if t else runs(np.zeros(0, bool)) for t in self._timings.values())
        verdicts = partial(self._takes_floor, AGENT), partial(self._takes_floor, USER)
        return dict(zip(NAMES, take_turns((agent, user), verdicts), strict=True))

    def pauses(self, role: Role, least_seconds: float) -> Runs:
        """The silences of at least this length inside the speaker's turns."""
        pauses = self.sides[role].pauses
        if not self.has_channel(role) and self.mix:
            # The messages give the turns, and the mix the silences inside them.
            turns = self.sides[role].turns
            silences = runs(~self.mix.speech)
            inside = cover(turns, self.tracks.count)
            pauses = silences[[inside[a:b].all() for a, b in silences.tolist()]].reshape(-1, 2)
            pauses = pauses[(pauses[:, 0] > 0) & (pauses[:, 1] < self.tracks.count)]
        pauses = pauses[lengths(pauses) >= round(least_seconds * FPS, 6)]
        return pauses[[not self.music[a:b].any() for a, b in pauses.tolist()]].reshape(-1, 2)

    @lazy
    def music(self) -> Mask:
        music = cover(self.timed.spans(pb.ROLE_MUSIC), self.length)
        for hearing in self.heard.values():
            music[: len(hearing.music)] |= hearing.music
        return music

    def turn_minutes(self, role: Role) -> float:
        """What "per minute" divides by: the speaker's turns, pauses included."""
        frames = lengths(self.sides[role].turns).sum() or lengths(self.timing(role).speech).sum()
        if not frames:
            raise Skip(f"the {NAMES[role]} never speaks")
        return float(frames) / FPS / 60

    def seconds(self, frame: float) -> float:
        """A frame's start on the conversation's clock."""
        return round(self.tracks.origin + float(frame) / FPS, 3)

    def item(
        self, start: float, end: float, role: Role, number: float | None = None, label: str = ""
    ) -> TimelineItem:
        return TimelineItem(
            start_seconds=self.seconds(start),
            end_seconds=self.seconds(end),
            number=None if number is None else round(float(number), 3),
            label=label,
            role=role,
        )

    def lasting(self, stretches: Runs, role: Role) -> list[TimelineItem]:
        """Timeline items whose number is their length in seconds."""
        return [self.item(a, b, role, (b - a) / FPS) for a, b in stretches.tolist()]

    @lazy
    def _timings(self) -> dict[Role, Timing | None]:
        timings: dict[Role, Timing | None] = dict.fromkeys(NAMES)
        for role in NAMES:
            if self.has_channel(role):
                timings[role] = Timing(runs(self.heard[CHANNELS[role]].speech), "audio")
            elif self.timed.covers(role):
                spans = self.timed.spans(role)
                # One party's track and words are a voice sample, and prove nobody else silent.
                if len(spans) or not self.has_channel(OTHER[role]):
                    timings[role] = Timing(spans, "messages")
        return timings

    def _find_voice(self, role: Role) -> Voice:
        tracks, count = self.tracks.by_channel, self.tracks.count
        if (channel := CHANNELS[role]) in tracks:
            return Voice(tracks[channel], self.heard[channel], np.ones(count, np.bool_))
        if not tracks:
            raise Skip("the conversation has no recording")
        if not self.mix:
            raise Skip(f"no recording holds the {NAMES[role]}")
        own, other = self.timing(role), self._timings[OTHER[role]]
        frames = cover(own.speech, count)
        if other:
            frames &= ~cover(other.speech, count)
        return Voice(tracks[pb.CHANNEL_MIXED], self.mix, frames)

    def _lack(self, role: Role) -> str:
        need = f"give `channels` (for that voice alone, --channels {NAMES[role]}), or"
        if pb.CHANNEL_MIXED not in self.tracks.by_channel:
            need = "give a recording of their channel, or"
        return f"{need} start_seconds and end_seconds on every spoken message"

    def _takes_floor(self, role: Role, start: int, end: int) -> bool | None:
        return wording.takes_floor(self.timed.said(role, start, end))
