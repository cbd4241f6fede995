"""Whether a pattern occurs in the transcript."""

from dataclasses import dataclass, field

from talkgauge.v1.check_pb2 import Regex
from talkgauge.v1.conversation_pb2 import NEED_ROLES, NEED_WORDS
from talkgauge.v1.result_pb2 import MetricResult
from talkgauge.v1.worker_pb2 import MetricPlan
from talkgauge_checks.kinds import Bounded, Budget
from talkgauge_checks.search import SearchTemplate
from talkgauge_common.outcomes import MAX_TIMELINE_ITEMS, Score
from talkgauge_common.worker.context import Context

_FEW = 100


@dataclass(slots=True)
class _Matched(Score):
    """A score whose timeline is in one message, which is far quicker to copy than its items."""

    findings: MetricResult = field(kw_only=True)

    def write(self, result: MetricResult) -> None:
        result.CopyFrom(self.findings)
        Score.write(self, result)


def regex(spec: Regex, plan: MetricPlan) -> Bounded:
    plan.needs.append(NEED_WORDS)
    if spec.role in (Regex.ROLE_AGENT, Regex.ROLE_USER):
        plan.needs.append(NEED_ROLES)
    template = SearchTemplate(spec.pattern, "pattern", plan, ignore_case=spec.case_insensitive)
    role, joined, masked = spec.role, spec.join_consecutive, not spec.unmasked
    wanted = spec.match_mode == Regex.MATCH_MODE_PRESENCE
    anywhere, first = spec.position == Regex.POSITION_ANY, spec.position == Regex.POSITION_FIRST
    where = _where(spec)
    absent = Score(not wanted, f"No match in {where}.")

    def score(context: Context, budget: Budget) -> Score:
        search = template.search(context)
        transcript = context.derived(search.transcript)
        if anywhere and not joined:
            passages = transcript.searchable(role)
        else:
            passages = transcript.spoken(role, joined=joined)
            passages = passages if anywhere else passages[:1] if first else passages[-1:]
        if not (found := search.matches(passages, budget)):
            return absent
        findings = MetricResult()
        add_item, first_label = findings.timeline.add, None
        for place in sorted(found) if len(found) < _FEW else budget.each(sorted(found)):
            passage, start, end = found[place]
            item = add_item()
            item.label = label = transcript.quote(passage, start, end, budget, masked=masked)
            passage.point_at(start, end, item)
            if first_label is None:
                first_label = label
        if len(found) == 1:
            return _Matched(wanted, f'1 match in {where}: "{first_label}".', findings=findings)
        count = f"{len(found):,}{' or more' if len(found) == MAX_TIMELINE_ITEMS else ''}"
        explanation = f'{count} matches in {where}: "{first_label}", ...'
        return _Matched(wanted, explanation, findings=findings)

    return Bounded(score, runs_pattern=True, masks_itself=True)


def _where(spec: Regex) -> str:
    name = Regex.Role.Name(spec.role).removeprefix("ROLE_").lower()
    whose = "the" if spec.role in (Regex.ROLE_ALL, Regex.ROLE_CONVERSATION) else f"the {name}'s"
    which = {Regex.POSITION_FIRST: "first message", Regex.POSITION_LAST: "last message"}
    return f"{whose} {which.get(spec.position, 'messages')}"
