"""Puts a live call's updates together into the conversation that they describe."""

import io
import math
from collections import defaultdict
from collections.abc import Iterable

from talkgauge.inputs.formats.overlay import overlay
from talkgauge.limits import MAX_AUDIO_BYTES, MAX_AUDIO_SECONDS, MAX_MESSAGES
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.live_pb2 import AudioFrame, LiveUpdate

_SILENCE = {pb.ENCODING_PCM16: b"\0\0", pb.ENCODING_MULAW: b"\xff", pb.ENCODING_ALAW: b"\xd5"}
"""One silent sample."""
_CHANNELS = (pb.CHANNEL_AGENT, pb.CHANNEL_USER, pb.CHANNEL_MIXED)
_LOWEST_RATE, _HIGHEST_RATE = 8000, 48_000
_UNEVEN_SECONDS = 1
_JITTER_SECONDS = 0.06
"""A frame that is no later than this follows the last one directly."""


class Track:
    """One channel's frames, laid end to end."""

    def __init__(self, first: AudioFrame) -> None:
        self.encoding = first.encoding or pb.ENCODING_PCM16
        self.rate = first.sample_rate_hz
        self.offset_seconds = first.start_seconds
        self.size = 0
        self.leaves_silence_out = False
        if first.channel not in _CHANNELS or self.encoding not in _SILENCE:
            raise ValueError("audio needs a channel, and must be PCM16, mu-law or A-law")
        if not _LOWEST_RATE <= self.rate <= _HIGHEST_RATE:
            raise ValueError(f"sample_rate_hz must be from {_LOWEST_RATE} to {_HIGHEST_RATE}")
        self.silence = _SILENCE[self.encoding]

    @property
    def end_seconds(self) -> float:
        return self.offset_seconds + self.size / len(self.silence) / self.rate

    def place(self, frame: AudioFrame) -> int:
        """Gives the silent samples that come before the frame. Raises ValueError."""
        if (frame.encoding or pb.ENCODING_PCM16, frame.sample_rate_hz) != (
            self.encoding,
            self.rate,
        ):
            raise ValueError("a channel's encoding and sample rate cannot change")
        if not 0 <= frame.start_seconds <= MAX_AUDIO_SECONDS:
            raise ValueError("a frame's start_seconds must be seconds from the start of the call")
        self.leaves_silence_out |= frame.HasField("start_seconds")
        gap = frame.start_seconds - self.end_seconds
        silent = round(gap * self.rate) if gap > _JITTER_SECONDS else 0
        self.size += silent * len(self.silence) + len(frame.data)
        return silent


class Assembly:
    """The call so far. Audio is only measured, unless it is to be kept."""

    def __init__(self, known: pb.Conversation, *, keep_audio: bool = False) -> None:
        self.conversation = pb.Conversation()
        self.conversation.CopyFrom(known)
        self.elapsed_seconds = 0.0
        self.tracks: dict[pb.Channel.ValueType, Track] = {}
        self.audio: defaultdict[pb.Channel.ValueType, io.BytesIO] = defaultdict(io.BytesIO)
        self._keep_audio = keep_audio

    def add(self, update: LiveUpdate) -> None:
        """Raises ValueError, which quotes nothing of the call."""
        conversation = self.conversation
        match update.WhichOneof("kind"):
            case "audio":
                self._add_audio(update.audio)
            case "message":
                if len(conversation.messages) == MAX_MESSAGES:
                    raise ValueError(f"the call has passed the limit of {MAX_MESSAGES:,} messages")
                conversation.messages.append(update.message)
            case "correction":
                if (index := update.correction.message_index) >= len(conversation.messages):
                    raise ValueError(f"there is no message {index} to correct")
                conversation.messages[index].CopyFrom(update.correction.message)
            case "event":
                conversation.events.append(update.event)
            case "span":
                conversation.spans.append(update.span)
            case "elapsed_seconds":
                if not 0 <= update.elapsed_seconds < math.inf:
                    raise ValueError("elapsed_seconds must be 0 or more")
                self.elapsed_seconds = max(self.elapsed_seconds, update.elapsed_seconds)

    def _add_audio(self, frame: AudioFrame) -> None:
        if (track := self.tracks.get(frame.channel)) is None:
            track = self.tracks[frame.channel] = Track(frame)
        silent = track.place(frame)
        too_large = sum(each.size for each in self.tracks.values()) > MAX_AUDIO_BYTES
        if too_large or track.end_seconds > MAX_AUDIO_SECONDS:
            raise ValueError("the call's audio has passed the limit of 4 hours or 512 MiB")
        if self._keep_audio:
            self.audio[frame.channel].writelines([track.silence * silent, frame.data])


def whole_call(
    known: pb.Conversation, updates: Iterable[LiveUpdate], ending: pb.Conversation, *, audio: bool
) -> pb.Conversation:
    """What Evaluate would be given. Without `audio`, it has no recordings."""
    assembly = Assembly(known, keep_audio=audio)
    for update in updates:
        assembly.add(update)
    conversation = assembly.conversation
    if assembly.elapsed_seconds and all(e.name != "call_ended" for e in conversation.events):
        conversation.end_seconds = assembly.elapsed_seconds
    overlay(conversation, ending)
    ended = [e.start_seconds for e in conversation.events if e.name == "call_ended"]
    tracks = sorted(assembly.tracks.items()) if audio else []
    end = max(conversation.end_seconds, *ended, *(track.end_seconds for _, track in tracks), 0)
    for channel, track in tracks:
        # The silence at the end was left out too. A little is only the tracks' uneven ends.
        if track.leaves_silence_out and (
            not track.size or end > track.end_seconds + _UNEVEN_SECONDS
        ):
            last = AudioFrame(channel=channel, encoding=track.encoding, sample_rate_hz=track.rate)
            last.start_seconds = end
            assembly.add(LiveUpdate(audio=last))
        if data := assembly.audio[channel].getvalue():
            conversation.recordings.add(
                channels=[channel],
                offset_seconds=track.offset_seconds,
                encoding=track.encoding,
                sample_rate_hz=track.rate,
            ).data = data
    return conversation
