"""Who is who, in a transcript that only names or numbers its speakers."""

import re
from collections.abc import Mapping
from functools import lru_cache

from talkgauge.inputs.formats.parts import ROLES
from talkgauge.v1 import conversation_pb2 as pb

Roles = Mapping[str, pb.Role.ValueType]
"""By a speaker's name or number, or `first` for whoever speaks first."""

NUMBERED = re.compile(r"(?:speaker|spk|ch|channel)[ _-]?0*(\d+|[a-z])", re.IGNORECASE)

_OTHER_PARTY = {pb.ROLE_AGENT: pb.ROLE_USER, pb.ROLE_USER: pb.ROLE_AGENT}
_UNKNOWN = (
    "nothing says which speaker is the agent."
    " Say it with --speakers, as in `--speakers 0=agent` or `--speakers first=agent`"
)


@lru_cache(1024)
def role_of(speaker: str) -> pb.Role.ValueType:
    """The role that a speaker's name gives away, as `Agent` and `customer` do."""
    return pb.Role.ValueType(ROLES.get(speaker.strip().lower(), pb.ROLE_UNKNOWN))


def assign(conversation: pb.Conversation, roles: Roles) -> None:
    """Give unknown speakers their roles. Any that are left make a gap."""
    unknown = [message for message in conversation.messages if message.role == pb.ROLE_UNKNOWN]
    if not unknown:
        return
    speech = [m for m in conversation.messages if m.role in (*_OTHER_PARTY, pb.ROLE_UNKNOWN)]
    # `ch_0` is a channel, which says nothing of the speaker who was numbered 0.
    stated = {name if name.startswith("ch_") else _key(name): role for name, role in roles.items()}
    if "first" in stated and speech[0].speaker:
        stated.setdefault(_key(speech[0].speaker), stated["first"])
    names = {message.speaker for message in unknown}
    found = {name: stated.get(_key(name)) or stated.get(name) for name in names}
    known = {*filter(None, found.values()), *(message.role for message in speech)}
    parties = known & _OTHER_PARTY.keys()
    left = [name for name, role in found.items() if not role]
    # With two left, one of them could be either party under a second label.
    if len(left) == 1 and left[0] and len(parties) == 1:
        found[left.pop()] = _OTHER_PARTY[parties.pop()]
    for message in unknown:
        message.role = found[message.speaker] or pb.ROLE_UNKNOWN
    gaps = [gap for gap in conversation.gaps if gap.need != pb.NEED_ROLES]
    del conversation.gaps[:]
    conversation.gaps.extend(gaps)
    if left:
        conversation.gaps.add(need=pb.NEED_ROLES, cause=_UNKNOWN)


def _key(speaker: str) -> str:
    """`0` stands for `spk_0` and `SPEAKER_00` too."""
    name = speaker.strip().lower()
    return numbered[1] if (numbered := NUMBERED.fullmatch(name)) else name
