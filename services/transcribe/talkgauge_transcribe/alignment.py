"""Combines the messages that a conversation brings with what is heard in its recordings."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate, groupby

from rapidfuzz.distance import Levenshtein

from talkgauge.contract.needs import SPEAKERS
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge_common.conversation.comparable import comparable_words
from talkgauge_common.conversation.transcript import spoken_text
from talkgauge_common.outcomes import Skip

_LEAST_AGREEMENT = 0.4
"""The share of the shorter text that must match. Unrelated talk shares about a tenth."""


def with_times(supplied: Sequence[pb.Message], heard: pb.Transcript) -> pb.Transcript:
    """The supplied messages, in their order. One that cannot be found keeps what times it had."""
    aligned = pb.Transcript(messages=supplied, language=heard.language, recordings=heard.recordings)
    in_a_mix = any(gap.need == pb.NEED_OVERLAPS for gap in heard.gaps)
    # In a mix, the order of the words says more than the voices do.
    by_order = in_a_mix or any(m.role == pb.ROLE_UNKNOWN for m in (*supplied, *heard.messages))
    agreed = possible = 0
    for roles in [SPEAKERS] if by_order else [(pb.ROLE_AGENT,), (pb.ROLE_USER,)]:
        same, most = _align(
            [message for message in aligned.messages if message.role in roles],
            [message for message in heard.messages if message.role in roles],
            heard.language,
        )
        agreed, possible = agreed + same, possible + most
    if not agreed or agreed < _LEAST_AGREEMENT * possible:
        raise Skip(
            "the transcript was not given times, as its words are not those in the recording"
        )
    aligned.gaps.extend(gap for gap in heard.gaps if gap.need == pb.NEED_OVERLAPS)
    return aligned


def _align(
    messages: Sequence[pb.Message], utterances: Sequence[pb.Message], language: str
) -> tuple[int, int]:
    """Time the messages. Returns how many words match, and how many could have."""
    written = [(i, w) for i, m in enumerate(messages) for w in spoken_text(m.content).split()]
    spoken = [(i, word) for i, utterance in enumerate(utterances) for word in _words(utterance)]
    ours = comparable_words([word for _, word in written], language)
    theirs = comparable_words([word.text for _, word in spoken], language)

    # Which message each heard word belongs to.
    owners: dict[int, int] = {}
    steps = Levenshtein.opcodes([w.key for w in ours], [w.key for w in theirs])
    for equal, group in groupby(steps, lambda step: step.tag == "equal"):
        block = list(group)
        here = ours[block[0].src_start : block[-1].src_end]
        there = theirs[block[0].dest_start : block[-1].dest_end]
        for position, word in enumerate(there if here else ()):
            # Misheard words are shared out evenly among those that stand in their place.
            match = here[position if equal else (2 * position + 1) * len(here) // (2 * len(there))]
            for part in range(word.first, word.last + 1):
                share = (part - word.first + 0.5) / (word.last - word.first + 1)
                owners[part] = written[match.first + int(share * (match.last - match.first + 1))][0]

    found: dict[int, list[tuple[float, float]]] = defaultdict(list)
    for index, places in groupby(sorted(owners), lambda part: spoken[part][0]):
        shares = [(owner, list(parts)) for owner, parts in groupby(places, owners.__getitem__)]
        for position, (owner, parts) in enumerate(shares):
            # An utterance's own edges are more exact than those of its words.
            start = spoken[parts[0]][1] if position else utterances[index]
            end = spoken[parts[-1]][1] if position + 1 < len(shares) else utterances[index]
            found[owner].append((start.start_seconds, end.end_seconds))
    for owner, spans in found.items():
        messages[owner].start_seconds, messages[owner].end_seconds = spans[0][0], spans[-1][1]
    same = sum(step.src_end - step.src_start for step in steps if step.tag == "equal")
    return same, min(len(ours), len(theirs))


def _words(utterance: pb.Message) -> Sequence[pb.Word]:
    """Where the model did not time them, they are spread evenly."""
    if utterance.words:
        return utterance.words
    texts, start = spoken_text(utterance.content).split(), utterance.start_seconds
    step = (utterance.end_seconds - start) / max(len(texts), 1)
    return [
        pb.Word(text=text, start_seconds=start + i * step, end_seconds=start + (i + 1) * step)
        for i, text in enumerate(texts)
    ]


def with_other_entries(supplied: Sequence[pb.Message], heard: pb.Transcript) -> pb.Transcript:
    """What was heard, with the conversation's tool calls, results and instructions among it."""
    kept = [m for m in supplied if m.role not in SPEAKERS or m.tool_calls]
    # An entry without a time stays after the one before it.
    starts = accumulate((m.start_seconds for m in kept), max)
    placed = [*zip(starts, kept, strict=True), *((m.start_seconds, m) for m in heard.messages)]
    return pb.Transcript(
        messages=[message for _, message in sorted(placed, key=lambda pair: pair[0])],
        language=heard.language,
        recordings=heard.recordings,
        gaps=heard.gaps,
    )
