"""JUnit XML: a test for each result and each gate. It holds a failure only if the run fails."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable
from html import escape
from pathlib import Path

from talkgauge import Evaluation, Result
from talkgauge.results import gates
from talkgauge.results.atomic_write import atomic_write
from talkgauge.results.gates import Verdict
from talkgauge.results.phrases import printable
from talkgauge.v1.result_pb2 import STATUS_FAILED, STATUS_SKIPPED
from talkgauge_report.run_summary import RunSummary

_Case = tuple[str, str, str]
"""A test's name, the element that says how it ended, and that element's text."""

_PASSED = "system-out"


class JUnit:
    """A JUnit file that takes evaluations one by one, and is written by `finish`."""

    def __init__(self, path: Path, record: RunSummary) -> None:
        self._path = path
        self._record = record
        self._counts: Counter[str] = Counter()
        # The totals come first in the file, so the tests wait on disk.
        self._body = tempfile.TemporaryFile()  # noqa: SIM115

    def add(self, evaluation: Evaluation) -> None:
        self._body.write(self._suite(evaluation.conversation_id, map(self._case, evaluation)))

    def finish(self) -> None:
        whole_run = self._suite("whole run", self._run_cases())
        with self._body, atomic_write(self._path) as file:
            file.write(b'<?xml version="1.0" encoding="UTF-8"?>\n')
            name = _text(self._record.title)
            file.write(f'<testsuites name="{name}" {_totals(self._counts)}>\n'.encode())
            file.write(whole_run)
            self._body.seek(0)
            shutil.copyfileobj(self._body, file)
            file.write(b"</testsuites>\n")

    def _case(self, result: Result) -> _Case:
        kind = _PASSED
        if result.proto.status == STATUS_FAILED:
            kind = "error"
        elif result.proto.status == STATUS_SKIPPED:
            kind = "skipped"
        # Where a gate allows some misses, the gate's own test decides.
        elif result.passed is False and gates.min_pass_rate(result.gate) == 1:
            kind = "failure"
        return result.name, kind, ". ".join(filter(None, [result.outcome, result.explanation]))

    def _run_cases(self) -> Iterable[_Case]:
        shortfalls = self._record.summary.shortfalls
        if faults := [s.text for s in shortfalls if not s.metric]:
            yield "input", "error", "; ".join([*faults, *self._record.faults[:20]])
        for name, tally in self._record.summary.metrics.items():
            if own := [s for s in shortfalls if s.metric == name]:
                kind = "failure" if all(s.verdict == Verdict.MISSED for s in own) else "error"
                yield name, kind, "; ".join(s.text for s in own)
            elif tally.gate:
                yield name, _PASSED, f"met the gate: {gates.gate_text(tally.gate)}"

    def _suite(self, title: str, cases: Iterable[_Case]) -> bytes:
        title = _text(title)
        lines = []
        counts: Counter[str] = Counter()
        for name, kind, words in cases:
            counts[kind] += 1
            text = _text(words)
            message = "" if kind == _PASSED else f' message="{text}"'
            lines.append(
                f'    <testcase classname="{title}" name="{_text(name)}">'
                f"<{kind}{message}>{text}</{kind}></testcase>\n"
            )
        if not lines:
            return b""
        self._counts.update(counts)
        opening = f'  <testsuite name="{title}" {_totals(counts)}>\n'
        return "".join([opening, *lines, "  </testsuite>\n"]).encode()


def _totals(counts: Counter[str]) -> str:
    return (
        f'tests="{counts.total()}" failures="{counts["failure"]}"'
        f' errors="{counts["error"]}" skipped="{counts["skipped"]}"'
    )


def _text(text: str) -> str:
    return escape(printable(text))
