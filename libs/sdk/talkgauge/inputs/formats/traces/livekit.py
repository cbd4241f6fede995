"""Traces of LiveKit Agents, which record each turn's words and when each party was heard."""

from contextlib import suppress
from itertools import pairwise

from talkgauge.inputs.formats import parts
from talkgauge.inputs.formats.content import text_of
from talkgauge.inputs.formats.traces import requests, tools
from talkgauge.inputs.formats.traces.account import Account, Line, ToolRun
from talkgauge.inputs.formats.traces.tree import Node, Tree
from talkgauge.v1 import conversation_pb2 as pb

_SPANS = ("agent_session", "agent_turn", "user_turn", "llm_node")


def recognises(tree: Tree) -> bool:
    return any(key.startswith("lk.") for node in tree.named(*_SPANS) for key in node.attributes)


def read(tree: Tree) -> Account:
    account = Account(tools=tools.from_spans(tree), is_unspoken=_is_unspoken)
    _read_instructions(tree, account)
    _read_user(tree, account)
    _read_agent(tree, account)
    _read_unrun_calls(tree, account)
    account.add_stage("model", ((node.start, node.last) for node in tree.named("llm_node")))
    activities = tree.named("start_agent_activity", "resume_agent_activity")
    for before, after in pairwise(activities):
        agents = {"from": before.text("lk.agent_label"), "to": after.text("lk.agent_label")}
        account.events += [("handoff", after.start, agents)] * (agents["from"] != agents["to"])
    # Closing can take seconds, during which nobody is on the line.
    ends = [node.start for node in tree.named("session_close")]
    if ends := ends or [node.end for node in tree.named("agent_session") if node.end is not None]:
        account.end = max(ends)
        reason = tree.text("lk.close_reason") or None
        account.events.append(("call_ended", account.end, {"reason": reason}))
    return account


def _is_unspoken(node: Node, key: str) -> bool:
    """Replies are drafted before the user has finished, and many of those are never spoken."""
    in_pipeline = node.name.startswith(("agent_", "user_", "llm_", "tts_", "eou_", "realtime_"))
    return in_pipeline and key.startswith(("lk.", *requests.KEYS))


def _text(node: Node, name: str) -> str:
    """Newer versions mark the attributes that hold personal data."""
    return node.text(f"lk.{name}", f"lk.pii.{name}")


def _read_instructions(tree: Tree, account: Account) -> None:
    for node in tree.named("llm_node")[:1]:
        with suppress(ValueError):
            match requests.parsed(_text(node, "chat_ctx")):
                case {"items": [{"role": "system", "content": content}, *_]}:
                    account.lines.append(Line(pb.ROLE_SYSTEM, text_of(content), -1))


def _read_user(tree: Tree, account: Account) -> None:
    speech = tree.by_parent("user_speaking")
    turns = [(turn, speech.get(turn.span.span_id, [])) for turn in tree.named("user_turn")]
    turns = [(turn, heard) for turn, heard in turns if _text(turn, "user_transcript")]
    for (_, before), (_, heard) in pairwise(turns):
        # Words that were transcribed late get a turn with no speech: theirs is in the one before.
        if not heard and len(before) > 1:
            heard.append(before.pop())
    for turn, heard in turns:
        delay = turn.seconds("lk.end_of_turn_delay")
        stopped = max(turn.last - (delay or 0), turn.start)
        line = _spoken(pb.ROLE_USER, _text(turn, "user_transcript"), heard, turn.start)
        if not heard and turn.end is not None:
            line.start, line.end = turn.start, stopped
        account.lines.append(line)
        if line.end is not None:
            account.add_stage("endpointing", [(line.end, turn.last)])
            if (late := turn.seconds("lk.transcription_delay")) is not None:
                account.add_stage("transcription", [(line.end, stopped + late)])
    if speech and not turns:
        account.gaps[pb.NEED_WORDS] = "the trace shows the user speaking, but not their words"

    # What was typed has no turn of the user's.
    transcribed = " ".join(_text(turn, "user_transcript") for turn, _ in turns)
    for turn in tree.named("agent_turn"):
        text, dropped = _text(turn, "user_input"), turn.attributes.get("lk.interrupted")
        if text not in transcribed and not (dropped and turns):
            account.lines.append(Line(pb.ROLE_USER, text, turn.start, turn.start, turn.start))


def _read_agent(tree: Tree, account: Account) -> None:
    speech, drafts = tree.by_parent("agent_speaking"), tree.by_parent("llm_node")
    voices = tree.by_parent("tts_node")
    turns = {turn.span.span_id: turn for turn in tree.named("agent_turn")}
    # A turn's own span is missing if the process died during it.
    for id in dict.fromkeys([*turns, *speech, *drafts]):
        turn, heard = turns.get(id), speech.get(id, [])
        said = _text(turn, "response.text") if turn else ""
        interrupted = bool(turn and turn.attributes.get("lk.interrupted"))
        if interrupted and not (heard or said):
            continue
        written = [(n, text) for n in drafts.get(id, ()) if (text := _text(n, "response.text"))]
        if not (texts := _utterances(said, written, heard)):
            if heard:
                cause = "the trace shows the agent speaking, but not its words"
                account.gaps[pb.NEED_WORDS] = cause
            continue
        # Words that come with a tool call go before it, even if they are heard later.
        fillers = {text: node.start for node, text in written if _called(node)}
        for text, own in texts:
            order = written[-1][0].last if written else turn.last if turn else 0
            line = _spoken(pb.ROLE_AGENT, text, own, order)
            line.order = fillers.get(text, line.order)
            if not speech:
                line.start = line.end = order
            account.lines.append(line)
        line.interrupted = interrupted
        for spoken in heard:
            earlier = [voice for voice in voices.get(id, ()) if voice.start <= spoken.start]
            if earlier and (wait := earlier[-1].seconds("lk.response.ttfb")) is not None:
                account.add_stage("synthesis", [(spoken.start - wait, spoken.start)])


def _utterances(
    said: str, written: list[tuple[Node, str]], heard: list[Node]
) -> list[tuple[str, list[Node]]]:
    """A turn's words with their speech. With tool calls it may speak several times.

    The turn's span then holds only the last of them, and the others are in the model's.
    """
    # A reply that called no tool ends the turn, so any such reply before the last was dropped.
    steps = [step for step in written[:-1] if _called(step[0])] + written[-1:]
    texts = [text for _, text in steps] or [said]
    if said:
        # The turn's own text stops where the speech was cut off.
        fitting = [i for i, text in enumerate(texts) if text.startswith(said[:20])]
        if fitting or not _called(steps[-1][0]):
            texts[max(fitting, default=len(texts) - 1) :] = [said]
        else:
            texts.append(said)
    if len(texts) == len(heard):
        return [(text, [spoken]) for text, spoken in zip(texts, heard, strict=True) if text]
    return [(" ".join(texts), heard)] if any(texts) else []


def _called(draft: Node) -> bool:
    return _text(draft, "response.function_calls") not in ("", "[]")


def _spoken(role: pb.Role.ValueType, text: str, heard: list[Node], order: float) -> Line:
    if not heard:
        return Line(role, text, order)
    line = Line(role, text, heard[0].start, heard[0].start, heard[-1].end)
    if len(heard) > 1:
        line.spoken_seconds = sum(node.last - node.start for node in heard)
    return line


def _read_unrun_calls(tree: Tree, account: Account) -> None:
    """Calls that the model made to a tool that has no span at all."""
    names = {run.call.name for run in account.tools}
    for node in tree.named("llm_node"):
        if node.parent and node.parent.attributes.get("lk.interrupted"):
            continue
        try:
            for each in requests.parsed(_text(node, "response.function_calls")):
                call = parts.tool_call(each.get("call_id"), each["name"], each.get("arguments"))
                account.tools += [ToolRun(call, node.last, node.end)] * (call.name not in names)
        except (ValueError, TypeError, AttributeError, KeyError):
            account.gaps[pb.NEED_TOOL_CALLS] = "a span's tool calls are cut short or malformed"
