"""The SUITE argument: a file, or the name of a suite that the gateway serves."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from talkgauge import Client, InputError, Suite, jsontext
from talkgauge.contract.proto_dict import to_plain
from talkgauge.errors import suggest
from talkgauge.inputs.suites import SuiteFile
from talkgauge.results.phrases import printable
from talkgauge.v1.evaluator_pb2 import MetricIdentity, NamedSuite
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
    """A suite that has been validated, and what the gateway said of it."""

    title: str
    request: Suite | str
    metrics: list[Metric]
    problems: list[str]
    """Each fault and warning, with its place."""
    told: Told
    identities: list[MetricIdentity]
    gates: list[str]
    """Each metric's gate, as its results give it."""

    @property
    def has_effects(self) -> bool:
        return any(metric.has_effects for metric in self.identities)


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
    # A gateway of the first release gives only the hashes and the names of its POSTs.
    identities = list(report.metrics) or [
        MetricIdentity(
            name=m.name, definition_hash=digest, has_effects=m.name in report.metrics_with_effects
        )
        for m, digest in zip(metrics, report.definition_hashes, strict=False)
    ]
    gates = [jsontext.dumps(gate) if (gate := to_plain(m.gate)) else "" for m in metrics]
    return ChosenSuite(title, request, metrics, problems, told, identities, gates)


def _served(client: Client, name: str) -> NamedSuite:
    suites = {suite.name: suite for suite in client.list_suites()}
    if name not in suites:
        raise InputError(name, f"neither a file nor a served suite. {suggest(name, suites)}")
    if not suites[name].metrics:
        raise InputError(name, suites[name].error)
    return suites[name]
