"""Keeps card and social security numbers out of what a check reports."""

from dataclasses import replace

from talkgauge.v1.result_pb2 import TimelineItem
from talkgauge_common.conversation.sensitive import mask, mask_json
from talkgauge_common.outcomes import MAX_TIMELINE_ITEMS, Score


def masked(score: Score) -> Score:
    """A check may share one Score between conversations, so this changes a copy."""
    timeline, explanation = score.timeline, mask(score.explanation)
    if not timeline and not score.details and explanation == score.explanation:
        return score
    labels = {item.label for item in timeline[:MAX_TIMELINE_ITEMS]}
    if changed := {label: safe for label in labels if (safe := mask(label)) != label}:
        timeline = [_relabelled(item, changed.get(item.label, item.label)) for item in timeline]
    details = score.details and mask_json(dict(score.details))
    return replace(score, explanation=explanation, timeline=timeline, details=details)


def _relabelled(item: TimelineItem, label: str) -> TimelineItem:
    copy = TimelineItem()
    copy.CopyFrom(item)
    copy.label = label
    return copy
