"""How many messages nearly repeat an earlier one."""

from unicodedata import normalize

import regex

from talkgauge import contract
from talkgauge.v1.check_pb2 import Repetition
from talkgauge.v1.conversation_pb2 import NEED_ROLES, NEED_WORDS, Role
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import Bounded, Budget
from talkgauge_checks.near_repeats import near_repeats
from talkgauge_checks.passages import Passage
from talkgauge_checks.transcript import Transcript
from talkgauge_common.conversation.transcript import words
from talkgauge_common.outcomes import Score, Skip
from talkgauge_common.worker.context import Context

# Inside a number a mark counts: 1.5 is not 15.
_PUNCTUATION = regex.compile(r"(?<!\d)[\p{P}\p{S}]+|[\p{P}\p{S}]+(?!\d)")

# In other scripts, such as Devanagari and kana, a mark makes another letter.
_ACCENT = regex.compile(r"(?<=[\p{Latin}\p{Greek}])\p{Mn}+")


def repetition(spec: Repetition, plan: MetricPlan) -> Bounded:
    plan.needs.extend([NEED_WORDS, NEED_ROLES])
    who = contract.enum_names(Role.DESCRIPTOR)[spec.role]

    def score(context: Context, budget: Budget) -> Score:
        passages = context.derived(Transcript).spoken(spec.role, joined=spec.join_consecutive)
        if not passages:
            raise Skip(f"the {who} has no messages")
        texts = [_plain_words(passage, budget) for passage in passages]
        texts = [text if len(text) >= spec.min_words else [] for text in texts]
        timeline = [
            passages[at].finding(
                label=f"repeats message {passages[earlier].index}", number=similarity
            )
            for at, earlier, similarity in near_repeats(texts, spec.similarity_threshold, budget)
        ]
        explanation = f"{len(timeline):,} of {len(texts):,} {who} messages repeat an earlier one."
        return Score(len(timeline), explanation, "count", timeline, {"messages": len(texts)})

    return Bounded(score)


def _plain_words(passage: Passage, budget: Budget) -> list[str]:
    return [word for _, text in passage.windows(budget) for word in _comparable(text)]


def _comparable(text: str) -> list[str]:
    text = _PUNCTUATION.sub("", " ".join(words(text))).casefold()
    return (text if text.isascii() else _ACCENT.sub("", normalize("NFD", text))).split()
