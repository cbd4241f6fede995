"""The suites that the gateway serves by name, kept up to date with their folder."""

import asyncio
import math
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from talkgauge.errors import InputError, RequestError, TalkgaugeError, suggest
from talkgauge.inputs.suites import SuiteFile
from talkgauge.v1.evaluator_pb2 import NamedSuite
from talkgauge.v1.result_pb2 import ERROR_CODE_INVALID_DEFINITION
from talkgauge.v1.suite_pb2 import Metric, Problem, Suite
from talkgauge_common import telemetry
from talkgauge_gateway.planner import Planner, packed
from talkgauge_gateway.settings import Settings

_SUFFIXES = (".yaml", ".yml", ".json")
_LISTED = ("name", "description", "tags", "target", "gate")
_CHECK_SECONDS = 10
_RECHECK_SECONDS = 3

_Stamp = tuple[Path, int, int, int]


@dataclass(slots=True)
class _Entry:
    served: Suite | None = None
    packed: bytes = b""
    """`served`, packed once for all requests, as a knowledge base may be large."""
    faulty: bool = False
    """Whether `served` has known faults."""
    fallback: Suite | None = None
    """The last good version before `latest`."""
    latest: SuiteFile | None = None
    check_at: float = math.inf
    """When to ask the workers about `latest`. Never, once all of them have had their say."""
    error: str = ""

    def serve(self, suite: Suite) -> None:
        self.served, self.packed = suite, packed(suite)


class NamedSuites:
    """Requests only look at memory. The folder is watched by a task, and read in a thread."""

    def __init__(self, settings: Settings, planner: Planner) -> None:
        self._folder = settings.suites_dir
        self._default = settings.default_suite
        self._interval = settings.suites_poll_seconds
        self._planner = planner
        self._entries: dict[str, _Entry] = {}
        self._stamps: list[_Stamp] | None = None
        self._inputs: set[Path] = set()
        self._missed: set[str] = set()
        self._checks: dict[str, asyncio.Task[None]] = {}
        self._starting: asyncio.Task[None] | None = None
        self._watcher: asyncio.Task[None] | None = None

    async def start(self) -> None:
        if self._folder and not self._watcher:
            self._starting = self._starting or asyncio.create_task(self._start(self._folder))
            await asyncio.shield(self._starting)

    async def close(self) -> None:
        for task in filter(None, (self._starting, self._watcher, *self._checks.values())):
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)

    async def get(self, name: str) -> tuple[str, bytes]:
        """The name and the packed suite, or with no name the default's. Raises RequestError."""
        await self.start()
        if not self._folder:
            cause = "this gateway serves no named suites: send a suite, or set TALKGAUGE_SUITES_DIR"
            raise RequestError("NOT_FOUND", cause)
        if not (name := name or self._default_name()):
            cause = f"is required, as there is no default suite. {suggest('', self._entries)}"
            raise RequestError.invalid(Problem(field="suite_name", message=cause))
        if (entry := self._entries.get(name)) is None:
            cause = f"there is no suite '{name:.100}'. {suggest(name[:100], self._entries)}"
            raise RequestError("NOT_FOUND", cause)
        if entry.served is None:
            raise RequestError("FAILED_PRECONDITION", f"the suite is broken: {entry.error:.1000}")
        return name, entry.packed

    async def listing(self) -> list[NamedSuite]:
        await self.start()
        # Faults that the workers are about to find belong in the list.
        fresh = [self._checks.get(name) for name, e in self._entries.items() if not e.check_at]
        if waiting := [task for task in fresh if task]:
            await asyncio.wait(waiting, timeout=3)
        default = self._default_name()
        return [
            NamedSuite(
                name=name,
                description=entry.served.description if entry.served else "",
                is_default=name == default,
                metrics=map(_outline, entry.served.metrics if entry.served else ()),
                error=entry.error,
            )
            for name, entry in sorted(self._entries.items())
        ]

    def _default_name(self) -> str:
        if self._default:
            return self._default
        if len(self._entries) == 1:
            return next(iter(self._entries))
        return "default" if "default" in self._entries else ""

    async def _start(self, folder: Path) -> None:
        try:
            await self._reload(folder)
        except OSError as error:
            raise TalkgaugeError(f"TALKGAUGE_SUITES_DIR: {folder}: {error.strerror}") from None
        # Workers may not be up yet, so they check these afterwards.
        for entry in self._entries.values():
            if entry.latest:
                entry.serve(entry.latest.suite)
        if self._default and self._default not in self._entries:
            telemetry.log.warning("TALKGAUGE_DEFAULT_SUITE names no suite in %s", folder)
        self._begin_checks()
        self._watcher = asyncio.create_task(self._watch(folder))

    async def _watch(self, folder: Path) -> None:
        while True:
            await asyncio.sleep(self._interval)
            try:
                await self._reload(folder)
            except OSError:
                # It is being replaced, or its volume is away. What was read still stands.
                continue
            except Exception as error:
                telemetry.log_crash("reading the suites", error)
            self._begin_checks()

    def _begin_checks(self) -> None:
        """Each on its own, so that a worker that is down holds up no other suite."""
        self._checks = {name: task for name, task in self._checks.items() if not task.done()}
        for name, entry in self._entries.items():
            if entry.check_at <= time.monotonic() and name not in self._checks:
                self._checks[name] = asyncio.create_task(self._check(name, entry))

    async def _reload(self, folder: Path) -> None:
        stamps = await asyncio.to_thread(_stamps, folder, self._inputs)
        if stamps == self._stamps:
            return
        known = set(self._entries)
        found = await asyncio.to_thread(_read_folder, folder, known)
        # What changed as it was read, as in a ConfigMap's swap, is read again next time.
        if self._watcher and stamps != await asyncio.to_thread(_stamps, folder, self._inputs):
            return
        # An editor may save by removing the file and writing it anew, so a name is dropped
        # only when it is missed twice.
        self._missed = known - found.keys() - self._missed
        self._stamps = None if self._missed else stamps
        entries = {name: self._entries.get(name) or _Entry() for name in {*found, *self._missed}}
        for name, file in found.items():
            entry = entries[name]
            if isinstance(file, str):
                entry.latest, entry.check_at = None, math.inf
                _note(name, entry, file)
            else:
                if not entry.faulty and entry.served != file.suite:
                    entry.fallback = entry.served
                entry.latest, entry.check_at = file, 0
                self._inputs.update(file.inputs)
        self._entries = entries

    async def _check(self, name: str, entry: _Entry) -> None:
        if (file := entry.latest) is None:
            return
        problems, complete = await self._problems(file.suite)
        if entry.latest is not file:
            return
        entry.check_at = math.inf if complete or problems else time.monotonic() + _RECHECK_SECONDS
        if complete and not problems:
            entry.fallback = None
        # With nothing to fall back on, the sound metrics of a faulty suite are still scored.
        served = entry.fallback if problems and entry.fallback else file.suite
        if served != entry.served:
            telemetry.log.info("serving another version of the suite '%s'", name)
        entry.serve(served)
        entry.faulty = bool(problems) and served is file.suite
        faults = (f"{file.place(p.field)}: {p.field}: {p.message}" for p in problems[:5])
        _note(name, entry, "; ".join(faults))

    async def _problems(self, suite: Suite) -> tuple[list[Problem], bool]:
        """Its faults, and whether every family answered. A worker that is down is not a fault."""
        try:
            planning = self._planner.planning(packed(suite))
            plan = await planning.plan(time.monotonic() + _CHECK_SECONDS)
        except RequestError as error:
            return list(error.problems), True
        wrong = tuple(
            f"metrics[{metric.index}]"
            for metric in plan.metrics
            if metric.failure and metric.failure.code == ERROR_CODE_INVALID_DEFINITION
        )
        problems = [p for p in plan.problems if not p.warning and p.field.startswith(wrong)]
        return problems, plan.complete


def _note(name: str, entry: _Entry, error: str) -> None:
    if error and error != entry.error:
        telemetry.log.warning("the suite '%s' is broken: %s", name, error)
    entry.error = error


def _outline(metric: Metric) -> Metric:
    return Metric(**{f.name: value for f, value in metric.ListFields() if f.name in _LISTED})


def _visible(folder: Path) -> Iterator[Path]:
    """A ConfigMap volume keeps its versions in hidden folders, and links to the current one."""
    return (path for path in sorted(folder.iterdir()) if not path.name.startswith((".", "#")))


def _stamps(folder: Path, inputs: Iterable[Path]) -> list[_Stamp]:
    """Changes when a file is edited, added, removed or linked elsewhere."""
    stamps = []
    for path in sorted({*_visible(folder), *inputs}):
        try:
            status = path.stat()
        except OSError:
            stamps.append((path, 0, 0, 0))
        else:
            stamps.append((path, status.st_ino, status.st_size, status.st_ctime_ns))
    return stamps


def _read_folder(folder: Path, known: Container[str]) -> dict[str, SuiteFile | str]:
    """Each suite by name, or what is wrong with its file."""
    found: dict[str, SuiteFile | str] = {}
    for path in _visible(folder):
        if path.suffix.lower() in _SUFFIXES and (path.stem in known or _is_suite(path)):
            try:
                file = SuiteFile(path, shown_as=path.name)
            except InputError as error:
                found[path.stem] = str(error)
            else:
                twice = f"{path.name}: another file has the name '{path.stem}' too"
                found[path.stem] = twice if path.stem in found else file
    return found


def _is_suite(path: Path) -> bool:
    """The schema and a knowledge base may be JSON too, and a ConfigMap's links may dangle."""
    if not path.is_file() or path.name.endswith(".schema.json"):
        return False
    with suppress(OSError):
        return path.suffix.lower() != ".json" or b'"metric' in path.read_bytes()
    return True
