"""Steps whose edge cases the public calls do not reach."""

import itertools
import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from talkgauge.v1 import conversation_pb2 as pb
from talkgauge_transcribe.speakers.separation import _best_path
from talkgauge_transcribe.speakers.wording import agent_by_wording
from talkgauge_transcribe.spectra import HOP, RATE
from talkgauge_transcribe.tracks import MIX, Span, Tracks
from talkgauge_transcribe.utterances import Voice, _windows, find_utterances
from talkgauge_transcribe.whisper.vocabulary import split_words
from tests.transcribe.calls import wav

FRAMES = 7000


@pytest.fixture(scope="module")
def noise():
    return np.random.default_rng(0).uniform(-0.1, 0.1, FRAMES * HOP)


@pytest.fixture(scope="module")
def tracks(noise):
    return Tracks(pb.Conversation(recordings=[{}]), [wav(noise, rate=RATE)], threading.Event())


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, FRAMES - 1), st.integers(1, 2500)), max_size=6))
def test_cutting_gives_each_spans_own_sound(tracks, noise, places):
    spans = sorted(Span(start, min(start + length, FRAMES), MIX) for start, length in places)
    for span, sound in zip(spans, tracks.cut(spans), strict=True):
        assert np.abs(sound - noise[span.start * HOP : span.end * HOP]).max() < 1e-4


@settings(max_examples=15)
@given(st.lists(st.tuples(st.integers(0, FRAMES), st.integers(0, 2)), max_size=12))
def test_all_speech_is_heard_once_in_windows_that_fit_whisper(tracks, changes):
    who = np.ones(FRAMES, int)
    for frame, speaker in sorted(changes):
        who[frame:] = speaker
    voices = {name: Voice(MIX, who == index) for index, name in enumerate("ab", 1)}
    heard = np.zeros(FRAMES, int)
    for group, clips in _windows(find_utterances(tracks, voices), tracks):
        assert sum(map(len, clips)) <= 29 * RATE and len({u.voice for u in group}) == 1
        for utterance in group:
            heard[utterance.clip.start : utterance.clip.end] += 1
    assert heard.max() <= 1 and heard[who > 0].all()


@given(st.lists(st.tuples(st.integers(-5, 5), st.integers(1, 6)), min_size=1, max_size=7))
def test_the_best_path_is_the_best_of_all_paths(frames):
    evidence, costs = np.array(frames).T

    def worth(path):
        path = np.array(path, bool)
        return evidence[path].sum() - costs[1:][path[1:] != path[:-1]].sum()

    best = max(map(worth, itertools.product([0, 1], repeat=len(frames))))
    assert worth(_best_path(evidence.astype(float), costs.tolist())) == best


def test_tokens_become_words():
    assert list(split_words(["ĠHel", "lo", ",", "Ġ$", "5", "."], "en")) == [
        (" Hello,", 0, 2),
        (" $5.", 4, 5),
    ]
    # The second character is split between two tokens.
    assert list(split_words(["ä½ł", "å¥", "½", "ãĢĤ"], "zh")) == [("你", 0, 1), ("好。", 1, 3)]


@pytest.mark.parametrize(
    ("first", "second", "agent"),
    [
        ("Thanks for calling, how can I help?", "I need to move my appointment.", "first"),
        ("Hello? Not interested.", "I'm calling from Acme about your order.", "second"),
        ("Gracias por llamar, ¿en qué puedo ayudarle?", "Quiero cancelar mi pedido.", "first"),
        ("Ich möchte meinen Termin ändern.", "Gern, wie kann ich Ihnen helfen?", "second"),
        ("The weather has been lovely this week.", "Yes, it has.", None),
        (
            "Thanks for calling, how can I help?",
            "I'm a virtual assistant, on a recorded line.",
            None,
        ),
        ("Good morning.", "I need to pay my bill, can you help me?", None),
    ],
)
def test_the_agent_is_named_only_by_clear_wording(first, second, agent):
    assert agent_by_wording({"first": first, "second": second}, "first", first) == agent
