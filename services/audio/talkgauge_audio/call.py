"""One conversation as the metrics see it: who speaks when, and with what voice."""

import threading
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from talkgauge.limits import MAX_AUDIO_SECONDS
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_INPUT, Error, TimelineItem
from talkgauge_audio.recordings import Tracks, Wanted, read_recordings
from talkgauge_audio.signal.frames import FPS, Mask, Runs, between, cover, lengths, runs
from talkgauge_audio.signal.lazy import lazy
from talkgauge_audio.signal.speech import Hearing, hear
from talkgauge_audio.signal.turns import Side, take_turns
from talkgauge_audio.signal.voice import Voice
from talkgauge_audio.timed import Phrase, TimedMessages
from talkgauge_audio.wording import wording_for
from talkgauge_common.outcomes import Failure, Skip
from talkgauge_common.worker.context import Context

Role: TypeAlias = pb.Role.ValueType
AGENT, USER = pb.ROLE_AGENT, pb.ROLE_USER
NAMES = {AGENT: "agent", USER: "user"}
OTHER = {AGENT: USER, USER: AGENT}
CHANNELS = {AGENT: pb.CHANNEL_AGENT, USER: pb.CHANNEL_USER}

_CLOCK_SLACK = 2 * FPS
"""How far a platform's times and its recording may disagree about the end of a call."""


@dataclass
class Timing:
    """When one party speaks."""

    speech: Runs
    source: str
    """`audio` or `messages`."""
    has_ends: bool = True
    """False if a message lacks its end, so that only the starts can be relied on."""


class Call:
    """Everything is worked out when it is first asked for, and once. Times are in frames."""

    def __init__(
        self,
        context: Context,
        extras: Wanted,
        cancelled: threading.Event,
        tracks: Tracks | None = None,
    ) -> None:
        """A call in progress brings its own `tracks`, and sets what it has heard."""
        self.conversation = context.conversation
        self.wording = wording_for(context.suite.agent.vocabulary)
        self._read = partial(read_recordings, context, extras, cancelled)
        self._tracks: Tracks | Error | None = tracks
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
            heard |= dict(zip(group, hear([tracks[c] for c in group]), strict=True))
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
        return TimedMessages(self.conversation, self.tracks.origin)

    @lazy
    def length(self) -> int:
        """Until the call ends, by whichever of its recordings, messages and export says."""
        timings = [timing for timing in self.timings.values() if timing]
        last = max([self.tracks.count, *(int(t.speech.max(initial=0)) for t in timings)])
        # Past the end of a recording, only timed messages show that nobody spoke.
        if self.tracks.count and not all(map(self.timed.covers, NAMES)):
            return last
        ended = self._hang_up(last)
        return ended if ended > last + _CLOCK_SLACK * bool(self.tracks.count) else last

    @lazy
    def is_known_silent(self) -> bool:
        """Whether an export gives the call's length and its transcript, in which nobody speaks."""
        conversation = self.conversation
        spoken = any(self.timed.word_counts.values()) or any(self.timed.phrases.values())
        return conversation.end_seconds > 0 and bool(conversation.messages) and not spoken

    def unplaced_silences(self, role: Role) -> list[Phrase]:
        """The speaker's phrases that hold silence at an unknown place, if timing rests on them."""
        timing = self.timings[role]
        by_messages = timing and timing.source == "messages"
        return [phrase for phrase in self.timed.phrases[role] if by_messages and phrase.silent]

    def has_channel(self, role: Role) -> bool:
        return CHANNELS[role] in self.tracks.by_channel

    def has_timing(self, role: Role) -> bool:
        return (timing := self.timings[role]) is not None and timing.has_ends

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

    def timing(self, role: Role, *, ends: bool = True) -> Timing:
        if (timing := self.timings[role]) is None or (ends and not timing.has_ends):
            raise Skip(f"nothing says when the {NAMES[role]} speaks: {self._lack(role)}")
        return timing

    def speech_heard(self, role: Role) -> Runs:
        """The speaker's speech in the recordings. In a mix, it lies within their messages."""
        if self.has_channel(role):
            return runs(self.heard[CHANNELS[role]].speech)
        if not self.mix:
            return runs(np.zeros(0, np.bool_))
        own = cover(self.timing(role).speech, self.tracks.count)
        return runs(own & self.mix.speech)

    def source(self, *roles: Role) -> str:
        """Where these speakers' timing comes from. Skip if any is unknown."""
        return " and ".join(sorted({self.timing(role, ends=False).source for role in roles}))

    def exchange(self, *, agent_ends: bool = True) -> dict[Role, Side]:
        """Both parties' turns, for a metric that needs both."""
        if not len(self.timing(AGENT, ends=agent_ends).speech) + len(self.timing(USER).speech):
            raise Skip("nobody speaks")
        return self.sides

    @lazy
    def sides(self) -> dict[Role, Side]:
        """Each party's turns. A party of whom nothing is known counts as silent."""
        agent, user = (t.speech if t else runs(np.zeros(0, bool)) for t in self.timings.values())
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
    def timings(self) -> dict[Role, Timing | None]:
        timings: dict[Role, Timing | None] = dict.fromkeys(NAMES)
        for role in NAMES:
            if self.has_channel(role) and not self._recording_stops_early:
                timings[role] = Timing(self._checked(role, self.speech_heard(role)), "audio")
            elif self.timed.covers(role, ends=False) or self.is_known_silent:
                spans = self.timed.spans(role)
                # One party's track and words are a voice sample, and prove nobody else silent.
                if len(spans) or not self.has_channel(OTHER[role]):
                    timings[role] = Timing(
                        spans, "messages", not len(spans) or self.timed.covers(role)
                    )
        return timings

    @lazy
    def _recording_stops_early(self) -> bool:
        """As when it was cut off, or its recorder left the silences out."""
        last = max(int(self.timed.spans(role).max(initial=0)) for role in NAMES)
        return last > self.tracks.count + _CLOCK_SLACK

    def _checked(self, role: Role, heard: Runs) -> Runs:
        """A track without its silences runs its turns together, and then stops."""
        said = self.timed.spans(role)
        if len(heard) and len(said) > 1 and self.timed.covers(role):
            spoken, silent = lengths(said).sum(), lengths(between(said)).sum()
            took = heard[-1, 1] - heard[0, 0]
            all_heard = abs(lengths(heard).sum() - spoken) < spoken / 4
            if all_heard and silent > _CLOCK_SLACK and took < spoken + silent / 4:
                reason = (
                    f"the {NAMES[role]}'s channel lacks the silences between their messages:"
                    " record silence too, or leave the recording out"
                )
                raise Failure(ERROR_CODE_INVALID_INPUT, reason)
        return heard

    def _hang_up(self, last: int) -> int:
        """The frame at which the call ended, or left the agent. 0 if nothing says."""
        conversation = self.conversation
        ends = [conversation.end_seconds] if conversation.HasField("end_seconds") else []
        for event in conversation.events:
            after = (event.start_seconds - self.tracks.origin) * FPS > last - _CLOCK_SLACK
            if event.name in ("call_ended", "transfer") and event.start_seconds and after:
                ends.append(event.start_seconds)
        seconds = min(ends, default=0) - self.tracks.origin
        return round(seconds * FPS) if seconds <= MAX_AUDIO_SECONDS else 0

    def _find_voice(self, role: Role) -> Voice:
        tracks, count = self.tracks.by_channel, self.tracks.count
        if (channel := CHANNELS[role]) in tracks:
            return Voice(tracks[channel], self.heard[channel], np.ones(count, np.bool_))
        if not tracks:
            raise Skip("the conversation has no recording")
        if not self.mix:
            raise Skip(f"no recording holds the {NAMES[role]}")
        own, other = self.timing(role), self.timings[OTHER[role]]
        frames = cover(own.speech, count)
        if other and other.has_ends:
            frames &= ~cover(other.speech, count)
        return Voice(tracks[pb.CHANNEL_MIXED], self.mix, frames)

    def _lack(self, role: Role) -> str:
        if self.tracks.count and self._recording_stops_early:
            return "the recording stops before the messages do"
        need = f"give `channels` (for that voice alone, --channels {NAMES[role]}), or"
        if pb.CHANNEL_MIXED not in self.tracks.by_channel:
            need = "give a recording of their channel, or"
        return f"{need} start_seconds and end_seconds on every spoken message"

    def _takes_floor(self, role: Role, start: int, end: int) -> bool | None:
        return self.wording.takes_floor(self.timed.said(role, start, end))
