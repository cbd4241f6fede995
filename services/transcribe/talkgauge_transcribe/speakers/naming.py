"""Decides which of two voices is the agent, from the best evidence at hand."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from talkgauge.v1.conversation_pb2 import ROLE_AGENT, ROLE_USER, Message
from talkgauge_common.conversation.comparable import comparable_words
from talkgauge_transcribe.speakers.wording import agent_by_wording
from talkgauge_transcribe.utterances import Utterance

# Similarities to a sample: the least for the same voice, and one that others seldom reach.
_PLAUSIBLE, _CERTAIN = 0.8, 0.92
_CLEAR_LEAD = 0.04


def find_agent(
    utterances: Sequence[Utterance],
    supplied: Sequence[Message],
    language: str,
    likeness: Callable[[], dict[str, float]] | None,
) -> str | None:
    """The agent's voice, or None where there is doubt. Both voices must have words."""
    voices = {utterance.voice for utterance in utterances}
    texts = {voice: " ".join(u.text for u in utterances if u.voice == voice) for voice in voices}
    if agent := _by_transcript(texts, supplied, language):
        return agent
    by_wording = agent_by_wording(texts, utterances[0].voice, utterances[0].text)
    if not likeness:
        return by_wording
    (_, further), (nearer, similarity) = sorted(likeness().items(), key=lambda item: item[1])
    if similarity < _PLAUSIBLE or similarity - further < _CLEAR_LEAD:
        return by_wording
    # The sample may be of another voice, which happens to be more like the user's.
    return nearer if similarity >= _CERTAIN or by_wording in (None, nearer) else None


def _by_transcript(texts: dict[str, str], supplied: Sequence[Message], language: str) -> str | None:
    """The voice that says what the transcript has the agent say, and not the user's part."""

    def pairs(parts: Iterable[str]) -> Counter[tuple[str, str]]:
        return Counter(pairwise(word.key for word in comparable_words(list(parts), language)))

    if not supplied:
        return None
    agent, user = (
        pairs(m.content for m in supplied if m.role == r) for r in (ROLE_AGENT, ROLE_USER)
    )
    heard = {voice: pairs([text]) for voice, text in texts.items()}
    one, other = heard
    fits = {
        as_agent: (heard[as_agent] & agent).total() + (heard[as_user] & user).total()
        for as_agent, as_user in ((one, other), (other, one))
    }
    worse, better = sorted(fits, key=fits.__getitem__)
    return better if fits[better] >= 2 * fits[worse] + 4 else None
