"""What is known of a run as a whole: its summary, its groups, and the faults in its input."""

from collections.abc import Callable, Sequence
from typing import Any

from talkgauge import Evaluation, InputError, Summary, jsontext
from talkgauge.errors import suggest
from talkgauge.results.gates import Verdict
from talkgauge.results.phrases import count_text, printable, value_text
from talkgauge.results.tally import Tally
from talkgauge.v1.suite_pb2 import Metric
from talkgauge_common.templating.paths import MISSING, Path

VERDICTS = {
    Verdict.PASSED: ("Passed", "green"),
    Verdict.MISSED: ("Targets missed", "red"),
    Verdict.BAD_INPUT: ("Bad input", "red"),
    Verdict.NOT_MEASURED: ("Not fully measured", "red"),
}
_SUPPLY_AUDIO = (
    "had no audio, as the recording that the export points to is not available. To fetch it, pass"
    " --allow-host HOST (on a server, set TALKGAUGE_ALLOWED_HOSTS). If it is a file, put it back"
    " at that path"
)
_LABELS_SHOWN = 4
NO_GROUP = "(none)"
OTHER_GROUPS = "(others)"
MOST_GROUPS = 100
MOST_FAULTS = 1000
FEW = 3
"""Up to this many conversations are shown one by one."""


class RunSummary:
    """What the terminal, the JUnit file and the report all show of a run."""

    def __init__(
        self,
        title: str,
        metrics: Sequence[Metric],
        group_by: Path | None,
        say: Callable[[str], None],
    ) -> None:
        """`say` is told of each fault in the input when it is found."""
        self.title = title
        self.descriptions = {metric.name: metric.description for metric in metrics}
        self.group_by = group_by
        self.summary = Summary()
        self.first: list[Evaluation] = []
        self.faults: list[str] = []
        self.unread = ""
        """A sentence about the files that were passed over, if any were."""
        self.versions: set[str] = set()
        self._groups: dict[str, Summary] = {}
        self._keys: dict[str, None] = {}
        self._ids: set[int] = set()
        self.say = say

    def add(self, evaluation: Evaluation) -> None:
        name, source = evaluation.conversation_id, evaluation.conversation.source
        if evaluation.error:
            self.add_unreadable(InputError(source or name, evaluation.error.reason))
            return
        # Hashes take half the memory of the ids, and 64 bits do not collide at this scale.
        if hash(name) in self._ids:
            self.summary.repeated_ids += 1
            self._note(f"{source}: the id '{name}' is repeated".removeprefix(": "))
        self._ids.add(hash(name))
        self.summary.add(evaluation)
        self.versions.add(evaluation.proto.version)
        if len(self.first) < FEW:
            self.first.append(evaluation)
        if self.group_by:
            group = self.group_of(evaluation)
            if group not in self._groups:
                self._groups[group] = Summary()
            self._groups[group].add(evaluation)

    def add_unreadable(self, error: InputError) -> None:
        self.summary.unreadable += 1
        self._note(str(error))

    def group_of(self, evaluation: Evaluation) -> str:
        assert self.group_by
        metadata = evaluation.metadata
        value = self.group_by.find(metadata, {"metadata": metadata})
        if value is MISSING or value is None or value == "":
            if len(self._keys) < MOST_GROUPS:
                self._keys |= dict.fromkeys(metadata)
            return NO_GROUP
        group = _group_name(value)
        return group if group in self._groups or len(self._groups) < MOST_GROUPS else OTHER_GROUPS

    @property
    def groups(self) -> dict[str, Summary]:
        """By name, and numbers by size. Empty if no conversation has the field."""
        if self._groups.keys() == {NO_GROUP}:
            return {}
        return dict(sorted(self._groups.items(), key=lambda item: _order(item[0])))

    @property
    def cautions(self) -> list[str]:
        """What would otherwise make the figures mislead."""
        cautions = [
            f"{tally.name}: these results come from {len(found)} different {kind}"
            for tally in self.summary.metrics.values()
            for kind, found in (("definitions", tally.definitions), ("models", tally.models))
            if len(found - {""}) > 1
        ]
        if self.unread:
            cautions.append(self.unread)
        if most := max((tally.without_recording for tally in self.summary), default=0):
            cautions.append(f"{count_text(most, 'conversation')} {_SUPPLY_AUDIO}")
        if transcribed := [tally for tally in self.summary if tally.speech_models]:
            models = sorted({model for tally in transcribed for model in tally.speech_models})
            cautions.append(
                f"words and times that {', '.join(models)} made from recordings, which may hold"
                f" errors, were used for {', '.join(tally.name for tally in transcribed)}"
            )
        if self.group_by and self._groups.keys() == {NO_GROUP}:
            field = self.group_by.text
            advice = suggest(field, self._keys)
            cautions.append(f"no conversation has the metadata field '{field}'. {advice}")
        if OTHER_GROUPS in self._groups:
            cautions.append(f"groups after the first {MOST_GROUPS} are counted as {OTHER_GROUPS}")
        return cautions

    def _note(self, fault: str) -> None:
        self.say(fault := printable(fault, 1000))
        if len(self.faults) < MOST_FAULTS:
            self.faults.append(fault)


def figures(tally: Tally) -> str:
    """Its mean, or its commonest labels, for where there is room for little."""
    if (mean := tally.mean) is not None:
        return value_text(mean, tally.unit)
    shown = [f"{printable(x, 30)} {n:,}" for x, n in tally.labels.most_common(_LABELS_SHOWN)]
    more = len(tally.labels) - _LABELS_SHOWN
    return ", ".join(shown) + (f", {more:,} more" if more > 0 else "")


def _group_name(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else jsontext.dumps(value)


def _order(group: str) -> tuple[bool, float, str]:
    numeric = group.removeprefix("-").replace(".", "", 1).isdecimal()
    return group in (NO_GROUP, OTHER_GROUPS), float(group) if numeric else 0, group.casefold()
