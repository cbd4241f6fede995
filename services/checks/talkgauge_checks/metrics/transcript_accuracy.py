"""The word error rate of the supplied transcript against what is heard in the recording."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from talkgauge import contract
from talkgauge.v1 import conversation_pb2 as pb
from talkgauge.v1.check_pb2 import TranscriptAccuracy
from talkgauge.v1.result_pb2 import TimelineItem
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import Bounded, Budget
from talkgauge_common.conversation.comparable import ComparableWord, comparable_words
from talkgauge_common.conversation.transcript import spoken_text
from talkgauge_common.outcomes import Invalid, NotApplicable, Score, Skip
from talkgauge_common.worker.context import Context

_OTHER_CHANNEL = {pb.ROLE_AGENT: pb.CHANNEL_USER, pb.ROLE_USER: pb.CHANNEL_AGENT}
_MOST_WORDS_SHOWN = 30


def transcript_accuracy(spec: TranscriptAccuracy, plan: MetricPlan) -> Bounded:
    if spec.role not in _OTHER_CHANNEL:
        raise Invalid("role", "must be agent or user")
    plan.needs.extend([pb.NEED_HEARD_WORDS, pb.NEED_ROLES])
    role, who = spec.role, contract.enum_names(pb.Role.DESCRIPTOR)[spec.role]

    def score(context: Context, budget: Budget) -> Score:
        transcript = _heard(context, role, who)
        supplied = [
            (index, word)
            for index, message in enumerate(budget.each(context.conversation.messages))
            if message.role == role
            for word in spoken_text(message.content).split()
        ]
        heard = [word for m in transcript.messages if m.role == role for word in _words(m)]
        written = comparable_words([word for _, word in supplied], transcript.language)
        budget.check()
        said = comparable_words([word.text for word in heard], transcript.language)
        if not written and not said:
            raise NotApplicable(f"the {who} says nothing, in the transcript or the recording")

        timeline, wrong, missing, extra = [], 0, 0, 0
        for ours, theirs in budget.each(_differences(written, said)):
            wrong += min(len(ours), len(theirs))
            extra += max(len(ours) - len(theirs), 0)
            missing += max(len(theirs) - len(ours), 0)
            logged, spoken = supplied[_parts(written, ours)], heard[_parts(said, theirs)]
            label = (
                f"transcript: {_quote([word for _, word in logged])};"
                f" heard: {_quote([word.text for word in spoken])}"
            )
            item = TimelineItem(label=label, role=role, number=max(len(ours), len(theirs)))
            if written:
                item.message_index = supplied[written[min(ours.start, len(written) - 1)].first][0]
            if spoken:
                item.start_seconds, item.end_seconds = (
                    spoken[0].start_seconds,
                    spoken[-1].end_seconds,
                )
            elif said:
                before = heard[said[max(theirs.start - 1, 0)].last]
                item.start_seconds = before.end_seconds if theirs.start else before.start_seconds
            timeline.append(item)

        errors = wrong + missing + extra
        return Score(
            errors / len(said) if said else 1.0,
            f"Against the {len(said):,} words heard from the {who}, the transcript has"
            f" {wrong:,} different, {missing:,} missing and {extra:,} extra.",
            timeline=timeline,
            details={
                "heard_words": len(said),
                "transcript_words": len(written),
                "substitutions": wrong,
                "deletions": missing,
                "insertions": extra,
            },
        )

    return Bounded(score)


def _heard(context: Context, role: pb.Role.ValueType, who: str) -> pb.Transcript:
    conversation, settings = context.conversation, context.suite.transcription
    if not any(m.content for m in conversation.messages if m.role in _OTHER_CHANNEL):
        raise Skip("the conversation has no transcript to compare with a recording")
    if conversation.recordings and settings.HasField("enabled") and not settings.enabled:
        raise Skip("the suite turns transcription off")
    transcript = context.product(pb.NEED_HEARD_WORDS).transcript
    if all({*r.channels} == {_OTHER_CHANNEL[role]} for r in conversation.recordings):
        raise Skip(f"no recording holds the {who}")
    for gap in transcript.gaps:
        if gap.need == pb.NEED_ROLES:
            raise Skip(gap.cause)
    return transcript


def _words(message: pb.Message) -> Sequence[pb.Word]:
    """Where the model did not time them, each has its message's times."""
    start, end = message.start_seconds, message.end_seconds
    return message.words or [
        pb.Word(text=text, start_seconds=start, end_seconds=end)
        for text in spoken_text(message.content).split()
    ]


def _differences(
    written: Sequence[ComparableWord], said: Sequence[ComparableWord]
) -> Iterator[tuple[range, range]]:
    """The stretches that differ by more than spaces, as "check book" and "checkbook" do."""
    from rapidfuzz.distance import Levenshtein

    ours, theirs = [word.key for word in written], [word.key for word in said]
    for equal, group in groupby(Levenshtein.opcodes(ours, theirs), lambda op: op.tag == "equal"):
        steps = list(group)
        a, b, c, d = steps[0].src_start, steps[-1].src_end, steps[0].dest_start, steps[-1].dest_end
        if not equal and "".join(ours[a:b]) != "".join(theirs[c:d]):
            yield range(a, b), range(c, d)


def _parts(words: Sequence[ComparableWord], among: range) -> slice:
    return slice(words[among[0]].first, words[among[-1]].last + 1) if among else slice(0)


def _quote(words: Sequence[str]) -> str:
    more = " …" * (len(words) > _MOST_WORDS_SHOWN)
    return f'"{" ".join(words[:_MOST_WORDS_SHOWN])}{more}"' if words else "nothing"
