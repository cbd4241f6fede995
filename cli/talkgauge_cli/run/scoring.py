"""Takes conversations through a gateway, and hands each evaluation to those who want it."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing

from talkgauge import Client, Conversation, Evaluation, InputError, RequestError
from talkgauge.client.aio import Options
from talkgauge.client.session import Interrupted, StreamItem
from talkgauge.results.conversation_hash import conversation_hash
from talkgauge.results.phrases import printable
from talkgauge_cli.exporting.table import Table
from talkgauge_cli.run.chosen_suite import ChosenSuite
from talkgauge_cli.run.store import Claim, Store
from talkgauge_cli.run.terminal import say
from talkgauge_report.run_summary import RunSummary

# What a gateway scores at once by default. Any more would be noted as begun while they only wait.
_MOST_BEGUN = 16
_GRACE_SECONDS = 3
_CHANGES_NAMED = 5


class Scoring:
    """One run, from its inputs to its results file, summary and other outputs."""

    def __init__(
        self,
        client: Client,
        suite: ChosenSuite,
        record: RunSummary,
        store: Store | None,
        table: Table | None,
        listeners: Sequence[Callable[[Evaluation], None]],
    ) -> None:
        self.kept = 0
        """How many conversations an earlier run had finished."""
        self.changed = 0
        """How many it had scored, but are no longer the same."""
        self._claims: dict[int, Claim] = {}
        """Those under way, by the identity of the conversation that the client hands back."""
        self._client = client
        self._suite = suite
        self._record = record
        self._store = store
        self._table = table
        self._listeners = listeners
        # The client reads its input on another thread, which also finds the finished ones.
        self._lock = threading.Condition()
        self._begun = 0
        self._ended = False
        self._returned = threading.Event()

    def run(self, inputs: Iterable[Conversation | InputError], options: Options) -> None:
        """Raises KeyboardInterrupt if it is interrupted."""
        finished = False
        try:
            work = self._unfinished(inputs)
            stream = self._client.evaluate_many(work, self._suite.request, ordered=False, **options)
            with closing(stream):
                for evaluation in stream:
                    self._arrived(evaluation)
            finished = not self._ended
        except RequestError:
            if not self._ended:
                raise
        finally:
            self._returned.set()
            with self._lock:
                self._ended = True
                self._lock.notify()
                if self._store:
                    self._store.close(finished=finished)
        if not finished:
            raise KeyboardInterrupt

    def interrupt(self, *_: object) -> None:
        """A signal handler. POSTs get a moment to finish, as they cannot be sent again."""
        if self._ended or not self._begun:
            raise KeyboardInterrupt
        self._ended = True
        threading.Thread(target=self._wind_down, daemon=True).start()

    def _wind_down(self) -> None:
        say(f"Waiting up to {_GRACE_SECONDS} s for the conversations under way.")
        if not self._returned.wait(_GRACE_SECONDS):
            self._client.close()

    def _unfinished(self, inputs: Iterable[Conversation | InputError]) -> Iterator[StreamItem]:
        for item in inputs:
            # Outside the lock, as it reads whole recordings.
            digest = (
                conversation_hash(item) if self._store and isinstance(item, Conversation) else ""
            )
            with self._lock:
                self._lock.wait_for(lambda: self._begun < _MOST_BEGUN or self._ended)
                if self._ended:
                    return
                work = self._left_to_do(item, digest)
            if work is not None:
                yield work

    def _left_to_do(self, item: Conversation | InputError, digest: str) -> StreamItem | None:
        if isinstance(item, InputError):
            self._record.add_unreadable(item)
            return None
        if not (store := self._store):
            return item
        claim = store.claim(item, digest)
        if kept := store.keep(claim):
            self.kept += 1
            self._add(kept)
            return None
        if claim.changed:
            self.changed += 1
            if self.changed <= _CHANGES_NAMED:
                say(printable(f"To be scored again, as the conversation has changed: {item.id}"))
        self._claims[id(item)] = claim
        if self._suite.has_effects:
            store.begin(claim)
            self._begun += 1
        if claim.interrupted:
            return Interrupted(item, claim.earlier.results if claim.earlier else ())
        return Evaluation(item, claim.earlier) if claim.earlier else item

    def _arrived(self, evaluation: Evaluation) -> None:
        with self._lock:
            if self._store:
                claim = self._claims.pop(id(evaluation.conversation))
                evaluation = self._store.write(claim, evaluation)
            self._add(evaluation)
            if self._begun:
                self._begun -= 1
                self._lock.notify()

    def _add(self, evaluation: Evaluation) -> None:
        self._record.add(evaluation)
        if self._table:
            self._table.add(evaluation)
        if not evaluation.error:
            for listener in self._listeners:
                listener(evaluation)
