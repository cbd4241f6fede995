"""Each platform's webhook: how it is signed, and which of its events hold a call."""

import hashlib
import hmac
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from talkgauge.v1.conversation_pb2 import Conversation
from talkgauge_monitor.intake import read_conversation

Headers = Mapping[str, str]

# As in each maker's own SDK.
_RETELL_SECONDS = 5 * 60
_ELEVENLABS_SECONDS = 30 * 60
_RETELL_EVENTS = ("call_ended", "call_analyzed", "chat_ended", "chat_analyzed")


@dataclass(frozen=True, slots=True)
class Platform:
    """A maker of voice agents that sends a webhook after each call."""

    proofs: tuple[str, ...]
    """The headers that may show a request to be its own."""
    verify: Callable[[Headers, bytes, bytes, float], bool]
    """From the headers, the body, the secret and the time."""
    read: Callable[[dict[str, Any]], Conversation | None]
    """None for an event that holds no call. Raises ValueError."""


def same_secret(given: str, secret: bytes) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret)


def _signed(given: str, secret: bytes, *pieces: bytes) -> bool:
    signature = hmac.new(secret, digestmod=hashlib.sha256)
    for piece in pieces:
        signature.update(piece)
    return same_secret(given, signature.hexdigest().encode())


def _verify_vapi(headers: Headers, body: bytes, secret: bytes, now: float) -> bool:
    """A bearer credential, the older X-Vapi-Secret, or an HMAC credential with its defaults.

    Vapi states neither a unit nor a tolerance for the timestamp. A replay is only a repeat.
    """
    bearer = headers.get("Authorization", "").removeprefix("Bearer ")
    if same_secret(bearer, secret) or same_secret(headers.get("X-Vapi-Secret", ""), secret):
        return True
    stamp = headers.get("X-Timestamp")
    prefix = f"{stamp}.".encode(errors="replace") if stamp else b""
    return _signed(headers.get("X-Signature", ""), secret, prefix, body)


def _verify_retell(headers: Headers, body: bytes, secret: bytes, now: float) -> bool:
    match = re.fullmatch(r"v=([0-9]{1,16}),d=(\w+)", headers.get("X-Retell-Signature", ""))
    if not match or abs(now - int(match[1]) / 1000) > _RETELL_SECONDS:
        return False
    return _signed(match[2], secret, body, match[1].encode())


def _verify_elevenlabs(headers: Headers, body: bytes, secret: bytes, now: float) -> bool:
    fields = dict(re.findall(r"(\w+)=([^,]*)", headers.get("ElevenLabs-Signature", "")))
    stamp = fields.get("t", "")
    if not re.fullmatch("[0-9]{1,16}", stamp) or now - int(stamp) > _ELEVENLABS_SECONDS:
        return False
    return _signed(fields.get("v0", ""), secret, f"{stamp}.".encode(), body)


def _read_vapi(event: dict[str, Any]) -> Conversation | None:
    kind = _event_type(event.get("message"), "type", "message.type")
    return read_conversation(event, "vapi") if kind == "end-of-call-report" else None


def _read_retell(event: dict[str, Any]) -> Conversation | None:
    kind = _event_type(event, "event", "event")
    return read_conversation(event, "retell") if kind in _RETELL_EVENTS else None


def _read_elevenlabs(event: dict[str, Any]) -> Conversation | None:
    match _event_type(event, "type", "type"), event.get("data"):
        case "post_call_transcription", _:
            return read_conversation(event, "elevenlabs")
        case "post_call_audio", {"conversation_id": str(id), "full_audio": str(audio)} if id:
            return read_conversation({"id": id, "recordings": [{"data": audio}]})
        case "post_call_audio", {"conversation_id": str(id), "audio_url": str(url)} if id:
            return read_conversation({"id": id, "recordings": [{"url": url, "from_export": True}]})
        case "post_call_audio", _:
            raise ValueError("data: needs conversation_id, and full_audio or audio_url")
    return None


def _event_type(holder: Any, key: str, path: str) -> str:
    """Without one it is no event of this platform, and ignoring it would lose a call unseen."""
    if not isinstance(holder, dict) or not isinstance(kind := holder.get(key), str):
        raise ValueError(f"{path}: is missing. Send an exported call to /v1/conversations")
    return kind


PLATFORMS = {
    "vapi": Platform(("Authorization", "X-Vapi-Secret", "X-Signature"), _verify_vapi, _read_vapi),
    "retell": Platform(("X-Retell-Signature",), _verify_retell, _read_retell),
    "elevenlabs": Platform(("ElevenLabs-Signature",), _verify_elevenlabs, _read_elevenlabs),
}
