"""What a speaker's words say about their part in taking turns."""

import re

from talkgauge_common.conversation.transcript import words

_ASSENT = re.compile(
    r"[mh]+|m+h+m+|[uao]+h*m*|huh|hu+m|a+ha+|uhhuh|uhum|y(?:ea+h?|e+s|e+p|up|a+h?)|ok(?:ay|ey)?|"
    r"right|sure|alright|all|i|see|got|it|gotcha|cool|great|good|nice|fine|wow|true|really|exactly|"
    r"perfect|totally|absolutely|definitely|indeed|understood|sounds|makes|sense|of|course|go|on|"
    r"thanks?|you|s[ií]|vale|claro|aj[aá]|oui|ouais|d'accord|ja|genau|sim|haan|да|угу|ага|[はいうんえ嗯对好]"
)
_PROTEST = re.compile(
    r"wait|stop|hold|hang|no|nope|sorry|excuse|pardon|actually|but|what|hey|hello"
)
_UNCLEAR_SPEECH = re.compile(r"(?i)unk|intellig|audib|unclear|speech|speak|talk|foreign|redact")
_FAREWELL = re.compile(
    r"\b(?:(?:good)?bye|thanks|thank you|you too|you as well|take care|see you|cheers|good night|"
    r"have a \w+ (?:day|one|night|evening|weekend)|that(?:'s| is|'ll be| will be) (?:all|it)|"
    r"nothing else|adi[oó]s|gracias|merci|au revoir|danke|tschüss|ciao|tchau|obrigad[oa])\b"
)


def _plain(text: str) -> list[str]:
    spoken = " ".join(words(text)).lower().replace("’", "'")
    return re.findall(r"[\w']+", spoken)


def takes_floor(text: str) -> bool | None:
    """False for mere assent, True for a bid to speak, None where the words don't settle it."""
    if not (said := _plain(text)):
        return None
    others = [word for word in said if not _ASSENT.fullmatch(word)]
    if any(map(_PROTEST.fullmatch, others)) or len(others) > 1:
        return True
    return None if others or len(said) > 4 else False


def is_noise(tags: str) -> bool:
    """Whether a message with no words marks a sound other than speech."""
    return "[" in tags and not _UNCLEAR_SPEECH.search(tags)


def is_farewell(text: str) -> bool | None:
    """Whether a closing remark needs no answer. None where there are no words."""
    if not (said := _plain(text)):
        return None
    return not text.rstrip().endswith("?") and bool(_FAREWELL.search(" ".join(said[-8:])))
