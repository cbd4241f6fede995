"""Whether a pattern occurs in the transcript."""

import time
from collections.abc import Iterable

from regex import Pattern

from talkgauge.v1.check_pb2 import Regex
from talkgauge.v1.conversation_pb2 import NEED_ROLES, NEED_WORDS
from talkgauge.v1.result_pb2 import MetricResult, TimelineItem
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import GLANCE_SECONDS, Bounded
from talkgauge_checks.passages import Passage, Transcript
from talkgauge_checks.patterns import advice, compile_pattern, refuse_slips, screen
from talkgauge_common.outcomes import MAX_TIMELINE_ITEMS, Score
from talkgauge_common.worker.context import Context

_LABEL_CHARACTERS = 200


def regex(spec: Regex, plan: MetricPlan) -> Bounded:
    plan.needs.extend(
        [NEED_WORDS, NEED_ROLES]
        if spec.role in (Regex.ROLE_AGENT, Regex.ROLE_USER)
        else [NEED_WORDS]
    )
    refuse_slips(spec.pattern, "pattern")
    pattern = compile_pattern(spec.pattern, "pattern", ignore_case=spec.case_insensitive)
    for message in advice(spec.pattern):
        plan.problems.add(field="pattern", message=message, warning=True)
    role = None if spec.role in (Regex.ROLE_ALL, Regex.ROLE_CONVERSATION) else spec.role
    wanted = spec.match_mode == Regex.MATCH_MODE_PRESENCE
    position, joined = spec.position, spec.join_consecutive
    where = _where(spec)

    anywhere, first = position == Regex.POSITION_ANY, position == Regex.POSITION_FIRST
    likely = screen(spec.pattern, ignore_case=spec.case_insensitive)
    absent = Score(not wanted, f"No match in {where}.")

    def score(context: Context, seconds: float) -> Score:
        transcript = context.derived(Transcript)
        if anywhere and not joined:
            passages = transcript.searchable(role)
        else:
            passages = transcript.spoken(role, joined=joined)
            passages = passages if anywhere else passages[:1] if first else passages[-1:]
        passages = likely(passages)
        if not (found := passages and _matches(pattern, passages, seconds)):
            return absent
        # One object in place of one for each match, which halves the collector's work on a batch.
        timeline = MetricResult(timeline=[found[place] for place in sorted(found)]).timeline
        if len(found) == 1:
            return Score(wanted, f'1 match in {where}: "{timeline[0].label}".', "", timeline)
        count = f"{len(found):,}{' or more' if len(found) == MAX_TIMELINE_ITEMS else ''}"
        return Score(
            wanted, f'{count} matches in {where}: "{timeline[0].label}", ...', "", timeline
        )

    return Bounded(score)


def _matches(
    pattern: Pattern[str], passages: Iterable[Passage], seconds: float
) -> dict[tuple[int, int], TimelineItem]:
    """By place, so that what is found both in a run and in one of its messages counts once."""
    found: dict[tuple[int, int], TimelineItem] = {}
    until = time.monotonic() + seconds
    # Handing the GIL to another core and back costs more than a quick search does.
    concurrent = seconds > GLANCE_SECONDS
    for passage in passages:
        if (left := until - time.monotonic()) <= 0:
            raise TimeoutError
        for match in pattern.finditer(passage.text, timeout=left, concurrent=concurrent):
            start, end = match.span()
            if (place := passage.place(start)) not in found:
                found[place] = passage.finding(start, end, match[0][:_LABEL_CHARACTERS])
                if len(found) == MAX_TIMELINE_ITEMS:
                    return found
    return found


def _where(spec: Regex) -> str:
    name = Regex.Role.Name(spec.role).removeprefix("ROLE_").lower()
    whose = "the" if spec.role in (Regex.ROLE_ALL, Regex.ROLE_CONVERSATION) else f"the {name}'s"
    which = {Regex.POSITION_FIRST: "first message", Regex.POSITION_LAST: "last message"}
    return f"{whose} {which.get(spec.position, 'messages')}"
