"""SRT and WebVTT."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

from talkgauge.inputs.formats import speakers, transcript
from talkgauge.inputs.formats.transcript import Segment
from talkgauge.v1 import conversation_pb2 as pb

_TIME = r"(?:(\d{1,3}):)?(\d\d?):(\d\d?)(?:[.,](\d{1,9}))?"
_TIMING = re.compile(rf"{_TIME}\s*-->\s*{_TIME}(?:\s|$)")
_BAD_TIMING = re.compile(r"[\d:.,\s]*-->|\d+:\d\d[\d:.,]* *[-–—]+>")
_NOT_CUES = ("WEBVTT", "NOTE", "STYLE", "REGION")
_VOICE = re.compile(r"<v(?:\.[\w.-]+)?\s+([^<>]{1,100})>")
_MARKUP = re.compile(r"</?(?:[vcibu]|lang|ruby|rt|font)(?:[.\s][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}")
_LABEL = re.compile(r"(?:- *|>> *)?(?:\[([^][]{1,40})\]:?|([^:[\]]{1,40}):(?!\S))\s*")

_Cue = tuple[float, float, list[str]]


def read(lines: Iterable[str]) -> pb.Conversation:
    """Raises ValueError, which names the line."""
    cues = list(_cues(lines))
    if not cues:
        raise ValueError("it holds no subtitles")
    # Zoom, for one, begins each cue with a person's name. A lone colon may be part of a sentence.
    labels = [_LABEL.match(text[0]) for _, _, text in cues if text]
    names = {label[1] or label[2] for label in labels if label}
    any_name = all(labels) and len(names) < len(labels)
    segments: list[Segment] = []
    carried = ""
    for start, end, text in cues:
        pieces = [(carried, "")]
        for line in text:
            speaker = pieces[-1][0]
            if "<v" in line:
                before, *voices = _VOICE.split(line)
                named = zip(map(str.strip, voices[::2]), map(_plain, voices[1::2]), strict=True)
                pieces += [(speaker, _plain(before)), *named]
            elif plain := _plain(line):
                pieces.append(_labelled(plain, speaker, any_name))
                # A name on a line of its own holds until the next one.
                carried = carried if pieces[-1][1] else pieces[-1][0]
        # The lines of one speaker in one cue are one segment.
        for speaker, own in groupby(filter(itemgetter(1), pieces), itemgetter(0)):
            segments.append(Segment(speaker, " ".join(map(itemgetter(1), own)), start, end))
    return transcript.fill(pb.Conversation(), transcript.rejoined(segments))


def _cues(lines: Iterable[str]) -> Iterator[_Cue]:
    cue: _Cue | None = None
    # The lines since the last blank one, outside any cue.
    block: list[str] = []
    in_text = False
    for number, line in enumerate(map(str.strip, lines), 1):
        if timing := "-->" in line and _TIMING.match(line):
            if cue:
                # The line before is this cue's number or name.
                if in_text and cue[2] and cue[2][-1].isdigit():
                    cue[2].pop()
                if len(block) > 1:
                    cue[2].extend(_stray(block[:-1]))
                yield cue
            times = timing.groups()
            cue, block, in_text = (_seconds(*times[:4]), _seconds(*times[4:]), []), [], True
        elif ">" in line and _BAD_TIMING.match(line):
            raise ValueError(f"line {number}: expected times as in 00:01:02,500 --> 00:01:04,000")
        elif not line:
            if cue and block:
                cue[2].extend(_stray(block))
            elif block and _stray(block):
                raise ValueError(f"line {number - len(block)}: this text has no times above it")
            block, in_text = [], False
        elif in_text and cue:
            cue[2].append(line)
        else:
            block.append(line.lstrip("\ufeff"))
    if cue:
        cue[2].extend(_stray(block))
        yield cue


def _stray(block: list[str]) -> list[str]:
    """Text after a blank line still belongs to the cue above, unless it is a note or a number."""
    is_aside = not block or block[0].split(" ")[0] in _NOT_CUES or "".join(block).isdigit()
    return [] if is_aside else block


def _labelled(line: str, speaker: str, any_name: bool) -> tuple[str, str]:
    label = _LABEL.match(line)
    if label and (name := (label[1] or label[2]).strip()) and (any_name or _is_speaker(name)):
        return name, line[label.end() :]
    return speaker, line


def _is_speaker(name: str) -> bool:
    is_role = speakers.role_of(name) in (pb.ROLE_AGENT, pb.ROLE_USER)
    return is_role or bool(speakers.NUMBERED.fullmatch(name))


def _plain(text: str) -> str:
    return html.unescape(_MARKUP.sub("", text) if "<" in text or "{" in text else text).strip()


def _seconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    whole = (int(hours or 0) * 60 + int(minutes)) * 60 + int(seconds)
    return float(f"{whole}.{fraction or 0}")
