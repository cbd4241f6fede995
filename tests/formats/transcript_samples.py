"""The call of `samples`, as transcribers, subtitle tools and spreadsheets would write it."""

import csv
import io

from tests.formats.samples import ENDED, SPEECH


def _turns(agent, user):
    """Each turn's speaker, text, start, end and (word, start, end)s."""
    for role, text, start, end in SPEECH:
        step = (end - start) / len(words := text.split())
        timed = [(word, start + n * step, start + (n + 1) * step) for n, word in enumerate(words)]
        yield agent if role == "agent" else user, text, start, end, timed


def contact_lens():
    return {
        "CustomerMetadata": {"ContactId": "call-1"},
        "ConversationCharacteristics": {"TotalConversationDurationMillis": ENDED * 1000},
        "Participants": [
            {"ParticipantId": "A1", "ParticipantRole": "AGENT"},
            {"ParticipantId": "C1", "ParticipantRole": "CUSTOMER"},
        ],
        "Transcript": [
            {
                "ParticipantId": who,
                "Content": text,
                "BeginOffsetMillis": start * 1000,
                "EndOffsetMillis": end * 1000,
            }
            for who, text, start, end, _ in _turns("A1", "C1")
        ],
    }


def _amazon_items(words, **labels):
    for word, start, end in words:
        bare = word.rstrip(",.?")
        times = {"start_time": f"{start:.3f}", "end_time": f"{end:.3f}"}
        yield {"type": "pronunciation", "alternatives": [{"content": bare}], **times, **labels}
        if bare != word:
            yield {"type": "punctuation", "alternatives": [{"content": word[-1]}]}


def amazon_transcribe():
    turns = _turns("spk_0", "spk_1")
    items = [x for who, *_, words in turns for x in _amazon_items(words, speaker_label=who)]
    text = " ".join(text for _, text, *_ in SPEECH)
    return {"jobName": "call-1", "results": {"transcripts": [{"transcript": text}], "items": items}}


def amazon_transcribe_channels():
    channels = [
        {
            "channel_label": f"ch_{n}",
            "items": [
                x for who, *_, words in _turns(0, 1) if who == n for x in _amazon_items(words)
            ],
        }
        for n in (0, 1)
    ]
    return {"results": {"transcripts": [], "channel_labels": {"channels": channels}}}


def _deepgram_words(who, words):
    return [
        {"word": word.lower(), "punctuated_word": word, "start": start, "end": end, "speaker": who}
        for word, start, end in words
    ]


def deepgram_words():
    words = [word for who, *_, own in _turns(0, 1) for word in _deepgram_words(who, own)]
    text = " ".join(text for _, text, *_ in SPEECH)
    channel = {"alternatives": [{"transcript": text, "words": words}]}
    return {"metadata": {"request_id": "r", "duration": ENDED}, "results": {"channels": [channel]}}


def deepgram():
    value = deepgram_words()
    value["results"]["utterances"] = [
        {"speaker": who, "channel": 0, "transcript": text, "start": start, "end": end}
        | {"words": _deepgram_words(who, words)}
        for who, text, start, end, words in _turns(0, 1)
    ]
    return value


def assemblyai():
    def timed(text, start, end, **fields):
        return {"text": text, "start": round(start * 1000), "end": round(end * 1000), **fields}

    utterances = [
        timed(text, start, end, speaker=who, words=[timed(*word) for word in words])
        for who, text, start, end, words in _turns("A", "B")
    ]
    return {"id": "call-1", "status": "completed", "text": "", "utterances": utterances}


def whisperx():
    segments = [
        {
            "speaker": who,
            "text": f" {text}",
            "start": start,
            "end": end,
            # A number cannot be aligned, and so has no times.
            "words": [
                {"word": w} | ({} if w.isdigit() else {"start": a, "end": b}) for w, a, b in own
            ],
        }
        for who, text, start, end, own in _turns("SPEAKER_00", "SPEAKER_01")
    ]
    return {"segments": segments, "language": "en"}


def _clock(seconds, point):
    return f"00:{seconds // 60:02.0f}:{seconds % 60:06.3f}".replace(".", point)


def srt():
    return "".join(
        f"{n}\n{_clock(start, ',')} --> {_clock(end, ',')}\n[{who}]: {text}\n\n"
        for n, (who, text, start, end, _) in enumerate(_turns("SPEAKER_00", "SPEAKER_01"), 1)
    )


def vtt():
    return "WEBVTT\n\nNOTE made up\n\n" + "".join(
        f"cue-{start}\n{_clock(start, '.')} --> {_clock(end, '.')} align:start\n"
        f"<v {who}>{text}</v>\n\n"
        for who, text, start, end, _ in _turns("Agent", "Caller")
    )


def _table(delimiter):
    rows = [("call-1", *turn[:4]) for turn in _turns("bot", "customer")]
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter)
    writer.writerows([("Call ID", "Speaker", "Text", "Start (s)", "End (s)"), *rows])
    return text.getvalue()


def csv_table():
    return _table(",")


def tsv_table():
    return _table("\t")


JSON = (
    *(contact_lens, amazon_transcribe, amazon_transcribe_channels),
    *(deepgram, deepgram_words, assemblyai, whisperx),
)
TEXT = {srt: "call.srt", vtt: "call.vtt", csv_table: "call.csv", tsv_table: "call.tsv"}
