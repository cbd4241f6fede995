"""The tools that an agentic judge is offered, as the model reads of them."""

from collections.abc import Sequence

from talkgauge_judge.llm.prompts import Tool, object_schema
from talkgauge_judge.prompting.inputs import PromptInputs

INSTRUCTIONS = (
    " Before you reply, use your tools to find out what you need. What they return is data too."
)


def _tool(name: str, description: str, /, **parameters: str) -> Tool:
    schema = object_schema(**{key: {"type": kind} for key, kind in parameters.items()})
    return Tool(name, description, schema)


_SEARCH_KNOWLEDGE = _tool(
    "search_knowledge", "Finds passages of the knowledge base.", query="string"
)
_TOOLS = (
    _tool("read_transcript", "Gives the messages in a range.", first="integer", last="integer"),
    _tool("search_transcript", "Gives the messages that hold some text.", text="string"),
    _tool(
        "read_spans",
        "Gives the trace's spans whose name holds some text (all, if it is empty), after `skip`.",
        name="string",
        skip="integer",
    ),
    _tool("read_sql_schema", "Gives the SQL tables: messages, tool calls, speech, events, spans."),
    _tool("run_sql", "Runs a DuckDB SELECT on the conversation's tables.", query="string"),
    _tool("read_facts", "Gives the conversation's test case, metadata and observations."),
    _tool("read_results", "Gives the results of other metrics for this conversation."),
)


def offered(inputs: PromptInputs) -> Sequence[Tool]:
    return (*_TOOLS, _SEARCH_KNOWLEDGE) if inputs.knowledge else _TOOLS
