"""Puts saved results back together with the conversations that they are about."""

import dataclasses
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from talkgauge import Conversation, Evaluation, InputError
from talkgauge.inputs.conversations import read_conversations, read_sources
from talkgauge.results.conversation_hash import conversation_hash
from talkgauge.results.matching import Match, match

_CHANGED = (
    "This conversation differs from the one that was scored, or was read with other options,"
    " so findings may not line up with it."
)
_ABSENT = "This conversation could not be read again, so only what its results hold is shown."


def rejoin(
    saved: Sequence[Evaluation], paths: Sequence[str], folder: Path, options: dict[str, Any]
) -> Iterator[tuple[Evaluation, bool, str]]:
    """Each evaluation, whether its conversation was found, and a note for the reader."""
    waiting: dict[str, list[Evaluation]] = defaultdict(list)
    for evaluation in saved:
        waiting[evaluation.conversation_id].append(evaluation)
    items: Iterable[Conversation | InputError]
    if paths:
        items = read_conversations(*paths, **options)
    else:
        ids = {e.conversation.source: e.conversation_id for e in saved if e.conversation.source}
        items = read_sources({_located(s, folder): id for s, id in ids.items()}, **options)
    for item in items:
        if isinstance(item, Conversation) and (namesakes := waiting.get(item.id)):
            digest = conversation_hash(item)
            matches = [match(each, item, digest) for each in namesakes]
            best = namesakes.pop(matches.index(max(matches)))
            changed = best.conversation_hash and max(matches) != Match.SAME
            item.metadata_json = best.conversation.metadata_json
            yield dataclasses.replace(best, conversation=item), True, _CHANGED if changed else ""
    yield from ((e, False, _ABSENT) for namesakes in waiting.values() for e in namesakes)


def _located(source: str, folder: Path) -> str:
    """A source is relative to where `eval` ran: most likely here, or beside the results."""
    file = re.sub(r"(:\d+|\[\d+\])$", "", source)
    return source if Path(file).exists() else str(folder / source)
