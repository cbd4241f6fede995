"""Transcription beside tuned faster-whisper with the same weights, and who is found to speak.

With no arguments it runs `calls` with whisper:base. Name other parts, and a size, as in
`python -m benchmarks.transcribe small calls languages`.
"""

import itertools
import resource
import sys
import time
from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from faster_whisper import BatchedInferencePipeline, WhisperModel
from rapidfuzz.distance import Levenshtein
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

import talkgauge
from benchmarks.measure import heading, row
from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_UNKNOWN, ROLE_USER
from talkgauge_transcribe.whisper.store import model_folder
from tests.support.data import DATA
from tests.transcribe.calls import RATE, Call, wav

SIZE = next((name for name in sys.argv[1:] if name in ("tiny", "base", "small")), "base")
ROLES = {"agent": ROLE_AGENT, "user": ROLE_USER}
WORDS = {"name": "words", "check": {"regex": {"pattern": "."}}}
LATENCY = {"name": "latency", "audio": {"response_latency": {}}}
HOLD_MUSIC = Path("/usr/share/asterisk/moh")
"""From Debian's asterisk-moh-opsound-wav."""
CALLS = [Call(path) for path in sorted((DATA / "calls").glob("*.json"))]
ENGLISH, BASIC = EnglishTextNormalizer(), BasicTextNormalizer()


@cache
def client():
    local = talkgauge.local(transcribe_model=f"whisper:{SIZE}", transcribe_threads=1)
    local.evaluate(bare(wav(CALLS[0].agent[: 10 * RATE])), {"metrics": [WORDS, LATENCY]})
    return local


@cache
def peer():
    model = WhisperModel(str(model_folder(SIZE)), compute_type="int8", cpu_threads=1)
    return BatchedInferencePipeline(model)


def bare(data, *channels):
    return {"recordings": [{"data": data, "channels": list(channels)}]}


def ours(conversation, *more):
    """The language is detected, which the peer is spared."""
    scorer, began = client(), time.process_time()
    scored = scorer.evaluate(conversation, {"metrics": [WORDS, *more]})
    assert scored["words"].status != "FAILED", scored["words"].reason
    return scored, time.process_time() - began


def theirs(sound, rate, language):
    pipeline, began = peer(), time.process_time()
    sound = soxr.resample(sound, rate, 16000)
    segments, _ = pipeline.transcribe(sound, language=language, beam_size=1, word_timestamps=True)
    return " ".join(segment.text for segment in segments), time.process_time() - began


def text(scored, role=None):
    return " ".join(m.content for m in scored.messages if role in (None, m.role))


def errors(heard, published, language="en"):
    normal = ENGLISH if language == "en" else BASIC
    said = normal(published).split()
    return np.array([Levenshtein.distance(normal(heard).split(), said), len(said)])


def compare(title, cases):
    """Each case is a rate, a language, and each party's sound and published words."""
    cpu, wrong, minutes = np.zeros(2), np.zeros((2, 2)), 0
    for rate, language, parties in cases:
        sounds = [sound for sound, _ in parties.values()]
        scored, seconds = ours(bare(wav(*sounds, rate=rate), *parties))
        cpu[0], minutes = cpu[0] + seconds, minutes + len(sounds[0]) / rate / 60
        for name, (sound, published) in parties.items():
            heard, seconds = theirs(sound, rate, language)
            cpu[1] += seconds
            wrong += [errors(h, published, language) for h in (text(scored, ROLES[name]), heard)]
    row(f"{title}: CPU a minute", *cpu / minutes, unit="s", goal="2")
    row(f"{title}: errors in {wrong[0, 1]:.0f} words", *100 * wrong[:, 0] / wrong[:, 1], unit="%")


def joined(calls):
    return {
        name: (
            np.concatenate([getattr(call, name) for call in calls]),
            " ".join(call.text(name) for call in calls),
        )
        for name in ROLES
    }


def calls():
    compare("8 short telephone calls", [(RATE, "en", joined([call])) for call in CALLS])


def long():
    compare("The same as one call", [(RATE, "en", joined(CALLS))])


def hour():
    parties = joined(CALLS * 7)
    conversation = bare(wav(*(sound for sound, _ in parties.values())), *parties)
    minutes = len(parties["agent"][0]) / RATE / 60
    published = {name: words for name, (_, words) in parties.items()}
    del parties
    scored, seconds = ours(conversation)
    wrong, total = sum(errors(text(scored, ROLES[name]), published[name]) for name in ROLES)
    row("One hour: CPU a minute", seconds / minutes, unit="s")
    row("One hour: word errors", 100 * wrong / total, unit="%")
    row("Peak memory", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, unit="MiB")


def languages():
    cases = []
    for path in sorted((DATA / "languages").glob("*.ogg")):
        sound, rate = soundfile.read(path, dtype="float32")
        cases.append((rate, path.name[:2], {"user": (sound, path.with_suffix(".txt").read_text())}))
    compare("25 sentences in 5 languages", cases)


def frames(spans, count):
    covered = np.zeros(count, bool)
    for start, end in spans:
        covered[max(round(start * 100), 0) : round(end * 100)] = True
    return covered


def agreement(true, found):
    """Of the frames in which one speaker talks and one is found: those that are right, and all."""
    both = (true[0] != true[1]) & (found[0] != found[1])
    return np.array([(true[0] == found[0])[both].sum(), both.sum()])


def spans(scored, keep):
    return [(m.start_seconds, m.end_seconds) for m in scored.messages if keep(m)]


def mixes():
    """The bank calls mixed to mono, against their published messages and their two channels."""
    right, named, misses, shifts, cpu = np.zeros(2), [], [], [], 0
    for call in CALLS:
        scored, seconds = ours(call.mono(), LATENCY)
        cpu, count = cpu + seconds, round(call.seconds * 100)
        published = {
            name: [
                (m["start_seconds"], m["end_seconds"]) for m in call.messages if m["role"] == name
            ]
            for name in ROLES
        }
        own = agreement(
            [frames(published[name], count) for name in ROLES],
            [frames(spans(scored, lambda m, r=r: m.role == r), count) for r in ROLES.values()],
        )
        right += own
        named.append(None if scored.messages[0].role == ROLE_UNKNOWN else own[0] > own[1] / 2)
        for name, role in ROLES.items():
            for start, end in spans(scored, lambda m, r=role: m.role == r):
                shifts += [min(abs(start - first) for first, _ in published[name])]
                shifts += [min(abs(end - last) for _, last in published[name])]
        by_channel = client().evaluate(call.stereo(), {"metrics": [LATENCY]})["latency"]
        for reply in by_channel.timeline:
            near = [
                i for i in scored["latency"].timeline if abs(i.end_seconds - reply.end_seconds) < 1
            ]
            misses.append(min((abs(i.number - reply.number) for i in near), default=np.inf))
    row("Mono: CPU a minute", 60 * cpu / sum(call.seconds for call in CALLS), unit="s")
    row("Mono: speech given to the right party", 100 * right[0] / right[1], unit="%", goal="97")
    row("Mono: agent named rightly", named.count(True), unit=f"of {len(named)}")
    row("Mono: agent named wrongly", named.count(False), unit=f"of {len(named)}", goal="0")
    row("Mono: median error of message times", 1000 * np.median(shifts), unit="ms", goal="100")
    close = 100 * np.mean(np.array(misses) <= 0.2)
    row(f"Mono: {len(misses)} latencies within 0.2 s of stereo's", close, unit="%", goal="90")


def turns(name, random):
    """A voice's first 20 s, cut at quiet moments into turns of 0.6 to 6 s."""
    sound, rate = soundfile.read(DATA / f"tts/{name}.wav", dtype="float32")
    sound = soxr.resample(sound, rate, RATE)[: 25 * RATE].reshape(-1, RATE // 100)
    power, at = np.convolve(np.square(sound).mean(axis=1), np.ones(5), "same"), 0
    while at < 1900:
        end = at + random.choice([60, 150, 250, 400, 550])
        yield sound[at : (at := end + power[end : end + 40].argmin())] * 0.05 / sound.std()


def voices():
    """Every pair of synthetic voices of one sex, in the telephone band. Half the turns touch."""
    groups = (("clara", "layla", "naina"), ("elliot", "godfrey", "neil", "sagar", "sid"))
    pairs = [pair for group in groups for pair in itertools.combinations(group, 2)]
    random, right, separated = np.random.default_rng(1), np.zeros(2), 0
    for pair in pairs:
        parts, who = [], []
        for both in zip(*(list(turns(name, random)) for name in pair), strict=False):
            for speaker, turn in enumerate(both):
                gap = random.choice([0, 0, 40, 90])
                parts += [turn.ravel(), np.zeros(gap * RATE // 100)]
                who += [speaker] * len(turn) + [-1] * gap
        scored, _ = ours(bare(wav(np.concatenate(parts))))
        found = [
            frames(spans(scored, lambda m, i=i: m.speaker == f"speaker_{i}"), len(who))
            for i in (0, 1)
        ]
        same, total = agreement([np.array(who) == i for i in (0, 1)], found)
        right += max(same, total - same), total
        separated += total > 0
    row("Similar synthetic voices: told apart", separated, unit=f"of {len(pairs)} pairs")
    row("Their speech given to the right voice", 100 * right[0] / right[1], unit="%", goal="97")


def noise():
    clips = [path.read_bytes() for path in sorted((DATA / "noise").glob("*/*"))]
    silent = np.mean([not ours(bare(clip))[0].messages for clip in clips])
    row(f"{len(clips)} noises: no word", 100 * silent, unit="%", goal="98")
    if music := sorted(HOLD_MUSIC.glob("*.wav")):
        invented = sum(len(text(ours(bare(path.read_bytes()))[0]).split()) for path in music)
        row(f"{len(music)} pieces of hold music", invented, unit="words", goal="0")


def main():
    parts = {part.__name__: part for part in (calls, long, hour, languages, mixes, voices, noise)}
    heading(f"Transcription with whisper:{SIZE}")
    for name in [name for name in sys.argv[1:] if name != SIZE] or ["calls"]:
        parts[name]()
    client().close()


if __name__ == "__main__":
    main()
