import time

import psutil
import pytest

import talkgauge
from tests.audio.sounds import conversation, hush, recording, talk

pytestmark = pytest.mark.slow


def children():
    found = psutil.Process().children()
    return [c for c in found if c.status() != "zombie" and "audio.child" in " ".join(c.cmdline())]


@pytest.fixture
def busy(catalogue):
    """A client under load, and a function that checks a batch against results found alone."""
    call = talk(20, agent=[(1, 8), (14, 18)], user=[(7, 12)])
    sounds = [conversation(s) for s in (call, recording(b"damaged"), hush(20, 0.01))]
    with talkgauge.local(audio_threads=2) as client:
        alone = [client.evaluate(sound, catalogue).proto.results for sound in sounds]

        def batch():
            results = [e.proto.results for e in client.evaluate_many(sounds * 8, catalogue)]
            assert [results.count(expected) for expected in alone] == [8, 8, 8]

        yield batch


def load_until(batch, condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        batch()


def test_lasting_load_is_shared_with_a_child_whose_death_loses_nothing(busy):
    before = children()
    load_until(busy, lambda: len(children()) > len(before))
    [child] = [process for process in children() if process not in before]
    # That is more than it takes to start, so it has been scoring.
    load_until(busy, lambda: sum(child.cpu_times()[:2]) > 2)
    child.kill()
    busy()


def test_closing_ends_the_children(catalogue):
    before, sounds = children(), [conversation(talk(20, agent=[(1, 18)]))] * 16
    with talkgauge.local(audio_threads=2) as client:
        load_until(
            lambda: list(client.evaluate_many(sounds, catalogue)), lambda: children() != before
        )
    assert children() == before
