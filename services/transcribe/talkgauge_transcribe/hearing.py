"""Works out who said what, and when, in a conversation's recordings."""

import threading
from collections.abc import Sequence
from concurrent.futures import Executor
from functools import partial

from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.suite_pb2 import Transcription
from talkgauge_common.conversation.spoken_numbers import base_language
from talkgauge_transcribe.recognizer import Recognizer
from talkgauge_transcribe.speakers.naming import find_agent
from talkgauge_transcribe.speakers.sample import likeness
from talkgauge_transcribe.speakers.separation import separate
from talkgauge_transcribe.tracks import AGENT, LEFT, MIX, RIGHT, USER, Tracks, runs
from talkgauge_transcribe.utterances import (
    Utterance,
    Voice,
    add_words,
    find_utterances,
    skipped,
    tidied,
)

_ROLES = {AGENT: pb.ROLE_AGENT, USER: pb.ROLE_USER}
_CHANNELS = {pb.ROLE_AGENT: pb.CHANNEL_AGENT, pb.ROLE_USER: pb.CHANNEL_USER}
_EDGE_FRAMES = 15
"""By how much two tracks may disagree on where the same speech starts and ends."""

_ONE_VOICE = (
    "two voices could not be told apart in the recording: give one with a channel for each"
    " party or, for one voice alone, say whose with --channels"
)
_WHICH_VOICE = (
    "it is not clear which voice is the agent's: give the suite a sample of it in"
    " transcription.agent_voice_path"
)
_HIDDEN_OVERLAPS = (
    "a mix of both voices hides when they overlap: give a recording with a channel for each party"
)


def hear(
    conversation: pb.Conversation,
    audio: Sequence[bytes],
    settings: Transcription,
    recognizer: Recognizer,
    threads: Executor,
    at_once: int,
    cancelled: threading.Event,
) -> pb.Transcript:
    """A transcript whose words owe nothing to the conversation's own. Raises Failure."""
    tracks = Tracks(conversation, audio, cancelled)
    voices = _find_voices(tracks)
    utterances = find_utterances(tracks, voices)
    language = base_language(settings.language)
    language = add_words(utterances, tracks, recognizer, language, threads, at_once)
    add_words(skipped(utterances), tracks, recognizer, language, threads, at_once)
    sounds = tidied(utterances)
    utterances = [utterance for utterance in sounds if utterance.words]

    transcript = pb.Transcript(language=language)
    roles = {voice: _ROLES.get(voice, pb.ROLE_UNKNOWN) for voice in voices}
    if pb.ROLE_UNKNOWN in roles.values() and utterances:
        speaking, sample = {u.voice for u in utterances}, settings.agent_voice
        compare = partial(likeness, sample, tracks, voices, cancelled) if sample else None
        if len(speaking) == 2 and (
            agent := find_agent(utterances, conversation.messages, language, compare)
        ):
            roles = {voice: pb.ROLE_AGENT if voice == agent else pb.ROLE_USER for voice in voices}
        else:
            cause = _WHICH_VOICE if len(speaking) == 2 else _ONE_VOICE
            if LEFT in voices:
                cause = f"{_WHICH_VOICE}, or say who is on each channel with --channels"
            transcript.gaps.add(need=pb.NEED_ROLES, cause=cause)
    if MIX in tracks.speech:
        transcript.gaps.add(need=pb.NEED_OVERLAPS, cause=_HIDDEN_OVERLAPS)
    if tracks.layout == [[MIX, MIX]]:
        transcript.recordings.add(channels=[pb.CHANNEL_MIXED] * 2)
    elif roles.get(LEFT) in _CHANNELS:
        transcript.recordings.add(channels=[_CHANNELS[roles[side]] for side in (LEFT, RIGHT)])
    # In a mix only the messages say who spoke when, so speech without words has one too.
    kept = [u for u in sounds if u.words or (utterances and u.speech.track == MIX)]
    transcript.messages.extend(_message(u, roles[u.voice], tracks) for u in kept)
    return transcript


def _find_voices(tracks: Tracks) -> dict[str, Voice]:
    voices = {track: Voice(track, speech) for track, speech in tracks.speech.items()}
    if MIX not in voices:
        return voices
    if len(voices) == 1:
        both = separate(tracks)
        return {f"speaker_{i}": Voice(MIX, s) for i, s in enumerate(both)} if both else voices
    # One party has a track, so the rest of the mix is the other's.
    mix, [(party, own)] = voices.pop(MIX), voices.items()
    rest = mix.speech & ~own.speech
    for start, end in runs(rest):
        rest[start:end] = end - start > _EDGE_FRAMES
    return voices | {USER if party == AGENT else AGENT: Voice(MIX, rest)}


def _message(utterance: Utterance, role: pb.Role.ValueType, tracks: Tracks) -> pb.Message:
    message = pb.Message(
        role=role,
        content=utterance.text or "[unintelligible]",
        start_seconds=tracks.seconds(utterance.speech.start),
        end_seconds=tracks.seconds(utterance.speech.end),
        speaker="" if utterance.voice in (AGENT, USER, MIX) else utterance.voice,
        words=[
            pb.Word(text=word.text.strip(), start_seconds=word.start, end_seconds=word.end)
            for word in utterance.words
            if word.timed
        ],
    )
    if message.words:
        # Voice activity gives more exact edges than the speech model does.
        message.words[0].start_seconds = message.start_seconds
        message.words[-1].end_seconds = message.end_seconds
    return message
