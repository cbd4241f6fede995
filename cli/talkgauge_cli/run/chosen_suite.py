"""The SUITE argument: a file, or the name of a suite that the gateway serves."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from talkgauge import Client, Evaluation, InputError, Suite, jsontext
from talkgauge.contract.proto_dict import to_plain
from talkgauge.errors import suggest
from talkgauge.inputs.suites import SuiteFile
from talkgauge.results.phrases import printable
from talkgauge.v1.evaluator_pb2 import NamedSuite
from talkgauge.v1.result_pb2 import STATUS_FAILED
from talkgauge.v1.suite_pb2 import Metric

_FILE_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True)
class Told:
    """What was said before the run, and need not be said again with each result."""

    faulty: set[str] = field(default_factory=set)
    """The metrics whose definitions are wrong."""
    warnings: set[str] = field(default_factory=set)

    def shorten(self, metric: str, reason: str) -> str:
        if metric in self.faulty:
            return "see the error above"
        return f"{reason.partition('. ')[0]}: see above" if reason in self.warnings else reason


@dataclass(frozen=True)
class ChosenSuite:
    title: str
    request: Suite | str
    metrics: list[Metric]
    problems: list[str]
    """Each fault and warning, with its place."""
    told: Told
    signature: list[tuple[str, str, str]]
    with_effects: set[str]

    def covered_by(self, earlier: Evaluation) -> bool:
        """Whether scoring it again would change nothing."""
        results = earlier.proto.results
        return self.signature == [
            (r.name, r.definition_hash, r.gate_json) for r in results if r.status != STATUS_FAILED
        ] and len(results) == len(self.signature)


def choose(client: Client, argument: str, *, served: bool) -> ChosenSuite:
    """Raises InputError if there is no such suite, or it is wrong as a whole."""
    path = Path(argument)
    request: Suite | str
    problems, told = [], Told()
    if (
        served
        and not path.is_file()
        and path.name == argument
        and path.suffix not in _FILE_SUFFIXES
    ):
        file, title, request = None, argument, argument
        named = _served(client, argument)
        metrics = list(named.metrics)
        if named.error:
            stale = f"{argument}: warning: its last good version is used, as: {named.error}"
            problems.append(printable(stale))
    else:
        file = SuiteFile(path)
        title, request, metrics = file.suite.name or path.stem, file.suite, list(file.suite.metrics)

    report = client.validate(request)
    warnings = Counter(problem.message for problem in report.problems if problem.warning)
    for problem in report.problems:
        place = file.place(problem.field) if file else argument
        position, _, rest = problem.field.partition("]")
        subject, message = problem.field, problem.message
        if position.startswith("metrics[") and report.definition_hashes:
            name = metrics[int(position.removeprefix("metrics["))].name
            subject = f"{name}: {rest[1:]}" if rest else name
            if not problem.warning:
                told.faulty.add(name)
        if not report.definition_hashes:
            raise InputError(place, printable(f"{subject}: {message}"))
        if not problem.warning:
            problems.append(printable(f"{place}: error: {subject}: {message}"))
        elif message not in told.warnings:
            told.warnings.add(message)
            more = f" (and {others} more)" if (others := warnings[message] - 1) else ""
            problems.append(printable(f"{place}: warning: {subject}{more}: {message}"))
    signature = [
        (metric.name, digest, jsontext.dumps(gate) if (gate := to_plain(metric.gate)) else "")
        for metric, digest in zip(metrics, report.definition_hashes, strict=False)
    ]
    return ChosenSuite(
        title, request, metrics, problems, told, signature, set(report.metrics_with_effects)
    )


def _served(client: Client, name: str) -> NamedSuite:
    suites = {suite.name: suite for suite in client.list_suites()}
    if name not in suites:
        raise InputError(name, f"neither a file nor a served suite. {suggest(name, suites)}")
    if not suites[name].metrics:
        raise InputError(name, suites[name].error)
    return suites[name]
