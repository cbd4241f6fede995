"""The text of a message's content, or of a tool's result, however it is wrapped."""

from collections.abc import Iterable, Mapping
from typing import Any

from talkgauge import jsontext
from talkgauge.contract.proto_dict import FieldError

# Parts that nobody said. Any other kind must hold text, or speech would be lost unseen.
_UNSPOKEN = (
    *("thinking", "redacted_thinking", "reasoning", "cache_breakpoint", "compaction"),
    *("image", "image_url", "input_image", "image_content", "tool_reference"),
    *("file", "input_file", "document", "container_upload", "search_result"),
    *("audio", "input_audio", "output_audio", "audio_content", "video", "blob", "uri"),
    *("step-start", "source", "source-url", "source-document"),
)
# The same, where a part's key says what it is.
_UNSPOKEN_KEYS = (
    *("image", "document", "video", "audio", "cachePoint"),
    *("inlineData", "inline_data", "fileData", "file_data", "thoughtSignature"),
    "thought_signature",
)


def text_of(content: Any) -> str:
    """What was said, from text, nothing or a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, (list, tuple)):
        return text_of(content[0]) if len(content) == 1 else _joined(content)
    if type(content) is dict or isinstance(content, Mapping):
        return _part_text(content)
    if isinstance(content, bool):
        raise FieldError("content", "expected text, not true or false")
    return str(content)


def _part_text(part: Mapping[str, Any]) -> str:
    kind = part.get("type")
    if kind in ("reasoning", "thinking"):
        return ""
    for key in ("text", "transcript", "refusal"):
        if isinstance(text := part.get(key), str) and text:
            return text
    if kind == "text" and isinstance(text := part.get("content"), str):
        return text
    match part:
        case {"citationsContent": {"content": cited}}:
            return text_of(cited)
        case {"guardContent": {"text": text}} | {"text": {"value": text}}:
            return text_of(text)
        case {"audio_transcription": {"text": text}} | {"audioTranscription": {"text": text}}:
            return text_of(text)
    if kind in _UNSPOKEN or (kind is None and any(map(part.get, _UNSPOKEN_KEYS))):
        return ""
    if "" in (part.get("text"), part.get("transcript"), part.get("refusal")):
        return ""
    name = next((key for key in part if part[key] is not None), None) if kind is None else kind
    raise FieldError("content", f"a part of type {name!r:.40} holds no text")


def _joined(parts: Iterable[Any]) -> str:
    """A line for each part, unless a sentence runs on, as it does around a citation."""
    pieces: list[str] = []
    was_cited = False
    for part in parts:
        if text := text_of(part):
            cited = isinstance(part, Mapping) and bool(part.get("citations"))
            if pieces and not (cited or was_cited or pieces[-1][-1] == " " or text[0] == " "):
                pieces.append("\n")
            pieces.append(text)
            was_cited = cited
    return "".join(pieces)


def result_of(content: Any) -> str:
    """A tool's result as text: its text parts if that is what it is made of, or else JSON."""
    match content:
        case None | str():
            return content or ""
        case [{"json": value}]:
            return jsontext.dumps(value)
        case [_, *_] if all(map(_is_part, content)):
            return text_of(content)
    return jsontext.dumps(content)


def _is_part(value: Any) -> bool:
    kinds = ("text", "input_text", "output_text", *_UNSPOKEN)
    if not isinstance(value, dict) or "id" in value:
        return False
    return value.get("type") in kinds or value.keys() == {"text"}
