"""Chooses what a judge reads of the agent's knowledge base."""

import re
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import TYPE_CHECKING

from talkgauge import jsontext
from talkgauge.errors import suggest
from talkgauge.v1.judge_pb2 import KnowledgeEntry
from talkgauge.v1.suite_pb2 import Suite
from talkgauge_common.conversation.transcript import words
from talkgauge_common.outcomes import Invalid
from talkgauge_judge.prompting.rendering import quoted

if TYPE_CHECKING:
    import tantivy

WHOLE_CHARACTERS = 24_000
"""A base up to this size goes in whole."""
_PASSAGE_CHARACTERS = 1000
_MAX_QUERIES = 400
_MAX_TERMS = 200
_HEADING = re.compile(r"#{1,6} .{1,150}")


@dataclass(frozen=True, order=True)
class Passage:
    """A knowledge base's entry, or a piece of one."""

    position: int
    entry: str
    text: str


def choose(entries: Sequence[KnowledgeEntry], choice_json: str) -> tuple[int, ...]:
    """The positions of the entries that a metric's `knowledge_base` names."""
    field = "knowledge_base"
    choice = jsontext.loads(choice_json or "null")
    if choice in (None, False, []):
        return ()
    if not entries:
        raise Invalid(field, "the suite's `agent` has no `knowledge_base`")
    chosen = set(range(len(entries))) if choice is True else set()
    for key in [] if choice is True else choice if isinstance(choice, list) else [choice]:
        if not isinstance(key, str | int):
            raise Invalid(field, "must be true, or a list of names or tags")
        found = {i for i, e in enumerate(entries) if str(key) == e.name or str(key) in e.tags}
        if not found:
            known = {name for entry in entries for name in (entry.name, *entry.tags) if name}
            raise Invalid(
                field, f"no entry has the name or tag '{key}'. {suggest(str(key), known)}"
            )
        chosen |= found
    return tuple(sorted(chosen))


class Knowledge:
    """Some of a suite's entries."""

    def __init__(self, suite: Suite, chosen: Iterable[int]) -> None:
        # Kept, so that no other suite can take its id while this is looked up by it.
        self._suite = suite
        self.whole = [_whole(index, suite.agent.knowledge_base[index]) for index in chosen]
        self.is_small = sum(len(entry.text) for entry in self.whole) <= WHOLE_CHARACTERS
        self._lock = threading.Lock()
        self._passages: list[Passage] = []
        self._index: tantivy.Index | None = None

    def search(self, queries: Sequence[str], limit: int) -> list[Passage]:
        """The best passages by BM25. Queries take turns, so that no topic crowds out another."""
        index = self._indexed()
        searcher = index.searcher()
        rankings = []
        # Neighbours are merged, so that a very long conversation costs no more searches.
        size = len(queries) // _MAX_QUERIES + 1
        for start in range(0, len(queries), size):
            terms = list(dict.fromkeys(_terms(" ".join(queries[start : start + size]))))
            if terms:
                query = index.parse_query(" ".join(terms[: _MAX_TERMS * size]), ["text"])
                rankings.append(searcher.search(query, limit, count=False).hits)
        found: dict[int, None] = {}
        for tier in zip_longest(*rankings):
            for _, address in sorted(filter(None, tier), key=lambda hit: -hit[0]):
                found[searcher.doc(address)["position"][0]] = None
                if len(found) == limit:
                    return [self._passages[position] for position in found]
        return [self._passages[position] for position in found]

    def _indexed(self) -> "tantivy.Index":
        with self._lock:
            if self._index is None:
                pieces = ((e.entry, text) for e in self.whole for text in _split(e.text))
                self._passages = [Passage(i, *piece) for i, piece in enumerate(pieces)]
                self._index = _index(self._passages)
            return self._index


def render(passages: Iterable[Passage], heading: str) -> str:
    lines = [quoted(f"From {passage.entry}:\n{passage.text}") for passage in sorted(passages)]
    return "\n".join([heading, *lines]) if lines else ""


def _whole(index: int, entry: KnowledgeEntry) -> Passage:
    name = entry.name or f"entry {index + 1}"
    if not (text := entry.text.strip()):
        advice = ". A `path` is read only when a suite is loaded from its file" * bool(entry.path)
        raise Invalid("knowledge_base", f"the entry '{name}' has no `text`{advice}")
    return Passage(index, name, text)


def _index(passages: Sequence[Passage]) -> "tantivy.Index":
    import tantivy

    schema = tantivy.SchemaBuilder()
    schema.add_text_field("text", tokenizer_name="en_stem", index_option="freq")
    schema.add_integer_field("position", stored=True)
    index = tantivy.Index(schema.build())
    # One thread keeps the passages in order, so that ties always fall the same way.
    writer = index.writer(num_threads=1)
    for passage in passages:
        text = " ".join(_terms(f"{passage.entry} {passage.text}"))
        writer.add_document(tantivy.Document(text=text, position=passage.position))
    writer.commit()
    writer.wait_merging_threads()
    index.reload()
    return index


def _terms(text: str) -> list[str]:
    """Bare lower-case words, in which the query parser finds no operator."""
    return re.findall(r"[^\W_]+", " ".join(words(text.replace("[", " "))).lower())


def _split(text: str) -> Iterator[str]:
    """Passages that end at a line or a sentence where they can, each under its heading."""
    heading, passage = "", ""
    for piece in chain.from_iterable(map(_pieces, text.splitlines())):
        is_heading = bool(_HEADING.fullmatch(piece.rstrip()))
        is_full = len(passage) + len(piece) > _PASSAGE_CHARACTERS + len(heading)
        if passage != heading and (is_full or is_heading):
            yield passage
            passage = "" if is_heading else heading
        passage += piece
        if is_heading:
            heading = passage = passage[-_PASSAGE_CHARACTERS:]
    if passage:
        yield passage


_PIECE = re.compile(r".{1,400}$|.{1,400}(?:[.!?] |。)|.{1,400}\s|.{400}")


def _pieces(line: str) -> list[str]:
    if pieces := _PIECE.findall(line.rstrip()):
        pieces[-1] += "\n"
    return pieces
