"""The tools of an agentic judge. They only read, and only the conversation that is judged."""

import asyncio
import inspect
from collections.abc import Sequence
from typing import Any

import msgspec

from talkgauge import jsontext
from talkgauge.contract.proto_dict import to_plain
from talkgauge.errors import RequestError
from talkgauge.transport import rpcs
from talkgauge.transport.rpcs import Q, R, Unary
from talkgauge.v1.conversation_pb2 import Conversation
from talkgauge.v1.sql_pb2 import GetSqlSchemaRequest
from talkgauge.v1.worker_pb2 import QuerySqlRequest
from talkgauge_common.outcomes import Failure
from talkgauge_common.serving.service import Worker
from talkgauge_judge.definition import Definition
from talkgauge_judge.llm.prompts import ToolRequest
from talkgauge_judge.prompting import knowledge, rendering
from talkgauge_judge.prompting.builder import PromptBuilder
from talkgauge_judge.prompting.tools import offered

_PAGE_CHARACTERS = 16_000
_MAX_CALLS_PER_STEP = 8
_LOGGED_CHARACTERS = 500
_PASSAGES = 5


class _Arguments(msgspec.Struct):
    first: int = 0
    last: int = 1 << 30
    skip: int = 0
    text: str = ""
    name: str = ""
    query: str = ""


class Toolbox:
    """For one investigation. Each tool is the method of the same name."""

    def __init__(
        self, definition: Definition, builder: PromptBuilder, shown: Sequence[int], sql: Worker
    ) -> None:
        self.spec = definition.spec
        self.steps: list[dict[str, Any]] = []
        """Each call, for the result's details."""
        self.entries: list[str] = []
        """The knowledge base's entries that were read."""
        self._inputs = definition.inputs
        self._builder = builder
        self._conversation = builder.conversation
        self._shown = shown
        self._sql = sql

    async def run(self, calls: Sequence[ToolRequest]) -> list[str]:
        results = []
        for call in calls[:_MAX_CALLS_PER_STEP]:
            results.append(result := await self._call(call))
            masked = self._builder.remarks.text
            # A number that is cut in two would not be masked.
            logged = masked(result[: 4 * _LOGGED_CHARACTERS])[:_LOGGED_CHARACTERS]
            self.steps.append(
                {"tool": call.name, "arguments": masked(call.arguments), "result": logged}
            )
        excess = f"Error: make at most {_MAX_CALLS_PER_STEP} calls at once."
        return results + [excess] * (len(calls) - len(results))

    async def _call(self, call: ToolRequest) -> str:
        """A mistake is the model's to correct, so it is a result like any other."""
        if call.name not in (tool.name for tool in offered(self._inputs)):
            return "Error: there is no such tool, or it must be called alone."
        try:
            arguments = msgspec.json.decode(call.arguments or "{}", type=_Arguments, strict=False)
        except msgspec.DecodeError as error:
            return f"Error: bad arguments: {error}"
        tool = getattr(self, call.name)
        if inspect.iscoroutinefunction(tool):
            return _page(await tool(arguments))
        return await asyncio.to_thread(lambda: _page(tool(arguments)))

    def read_transcript(self, given: _Arguments) -> list[str]:
        wanted = [index for index in self._shown if given.first <= index <= given.last]
        return rendering.entries(self._conversation, wanted)

    def search_transcript(self, given: _Arguments) -> list[str]:
        messages, text = self._conversation.messages, given.text.casefold()
        found = [i for i in self._shown if text in rendering.body(messages[i]).casefold()]
        return rendering.entries(self._conversation, found)

    def read_spans(self, given: _Arguments) -> list[str]:
        if not self._conversation.spans:
            return ["No trace was recorded."]
        spans = rendering.ordered_spans(self._conversation)
        found = [span for span in spans if given.name.casefold() in span.name.casefold()]
        return rendering.span_entries(self._conversation, found[max(given.skip, 0) :], in_full=True)

    async def read_sql_schema(self, _: _Arguments) -> list[str]:
        schema = await self._ask_sql(rpcs.GET_SQL_SCHEMA, GetSqlSchemaRequest())
        for table in schema.tables:
            table.ClearField("sample_rows_json")
        return [jsontext.dumps(to_plain(table)) for table in schema.tables]

    async def run_sql(self, given: _Arguments) -> list[str]:
        request = QuerySqlRequest(query=given.query, conversation=self._conversation)
        # A transcript among the products would not be masked.
        products = self._builder.context.item.products
        request.products.extend(p for p in products if not p.HasField("transcript"))
        rows = await self._ask_sql(rpcs.QUERY_SQL, request)
        if rows.error:
            return [rendering.quoted(f"Error: {rows.error}")]
        more = ["(There are more rows. Narrow the query, or use OFFSET.)"] * rows.truncated
        return [jsontext.dumps(list(rows.columns)), *(rows.rows_json or ["(No rows.)"]), *more]

    async def _ask_sql(self, rpc: Unary[Q, R], request: Q) -> R:
        """If the service is away the metric fails, as a verdict without it would be a guess."""
        try:
            return await self._sql.call(rpc, request, self._builder.context.deadline)
        except RequestError as error:
            raise Failure.from_request_error("sql", error) from None

    def read_facts(self, _: _Arguments) -> list[str]:
        source = self._conversation
        facts = Conversation(
            test_case=source.test_case,
            metadata_json=source.metadata_json,
            observations_json=source.observations_json,
        )
        return [f"{name}: {jsontext.dumps(value)}" for name, value in to_plain(facts).items()]

    def read_results(self, _: _Arguments) -> list[str]:
        lines = []
        for name in self.spec.depends_on:
            result = to_plain(self._builder.masker.message(self._builder.context.inputs[name]))
            # These differ from run to run, and would sway nothing.
            for key in ("usage", "definition_hash"):
                result.pop(key, None)
            # The timeline goes last, as it may be too long to show.
            lines.append(jsontext.dumps(result | {"timeline": result.pop("timeline", [])}))
        share = _PAGE_CHARACTERS // (len(lines) + 1)
        return [_shortened(line, share) for line in lines]

    def search_knowledge(self, given: _Arguments) -> list[str]:
        assert self._inputs.knowledge
        found = self._inputs.knowledge.search([given.query], _PASSAGES)
        self.entries += [passage.entry for passage in found]
        text = self._builder.masker.text(knowledge.render(found, "KNOWLEDGE BASE (extracts):"))
        return [text] if text else []


def _page(items: Sequence[str]) -> str:
    """As many as fit. The model is always told what was left out."""
    room = _PAGE_CHARACTERS
    shown: list[str] = []
    for item in items:
        if shown and len(item) > room:
            shown.append(f"({len(items) - len(shown):,} more did not fit. Ask for them next.)")
            break
        shown.append(_shortened(item, _PAGE_CHARACTERS))
        room -= len(item)
    return "\n".join(shown) or "Nothing was found."


def _shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]} ({len(text) - limit:,} more characters did not fit.)"
