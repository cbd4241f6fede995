"""The public bank calls as bare recordings, and a stand-in endpoint that knows their words."""

import io
import json
from email.parser import BytesParser
from functools import cache

import numpy as np
import soundfile
import soxr
from scipy.fft import irfft, next_fast_len, rfft

from talkgauge_common.conversation.transcript import words
from tests.support.data import public
from tests.support.web import WebServer

RATE = 8000
_SNIPPET = RATE // 10


def wav(*channels, rate=RATE):
    file = io.BytesIO()
    soundfile.write(file, np.column_stack(channels), rate, "PCM_16", format="WAV")
    return file.getvalue()


class Call:
    """Each party's sound on one clock, with the published transcript."""

    def __init__(self, path):
        written = json.loads(path.read_text())
        self.messages = [m for m in written["messages"] if words(m["content"])]
        tracks = {
            r["channels"][0]: np.pad(
                soundfile.read(path.parent / r["path"], dtype="float32")[0],
                (round(r["offset_seconds"] * RATE), 0),
            )
            for r in written["recordings"]
        }
        length = max(map(len, tracks.values()))
        self.agent, self.user = (
            np.pad(tracks[role], (0, length - len(tracks[role]))) for role in ("agent", "user")
        )
        self.seconds = length / RATE

    def mono(self, **more):
        return {"recordings": [{"data": wav(self.agent + self.user)}], **more}

    def stereo(self, channels=("user", "agent"), **more):
        data = wav(self.user, self.agent)
        return {"recordings": [{"data": data, "channels": list(channels)}], **more}

    def untimed(self):
        return [{"role": m["role"], "content": m["content"]} for m in self.messages]

    def text(self, role):
        return " ".join(m["content"] for m in self.messages if m["role"] == role)


@cache
def bank_call(prefix):
    [path] = public("calls").glob(f"{prefix}*.json")
    return Call(path)


def form(request):
    """The fields of a multipart request."""
    head = f"Content-Type: {request.headers['content-type']}\n\n".encode()
    parts = BytesParser().parsebytes(head + request.body).get_payload()
    return {
        p.get_param("name", header="content-disposition"): p.get_payload(decode=True) for p in parts
    }


class StandIn(WebServer):
    """Answers with the published words of each message whose loudest moment it is sent."""

    def __init__(self, call, *, times_words=True):
        super().__init__(self.transcribe)
        self.call, self.times_words = call, times_words

    def settings(self):
        return {
            "transcribe_model": "openai:stand-in",
            "transcribe_base_url": f"{self.url}/v1",
            "transcribe_api_key": "dummy-key",
        }

    def transcribe(self, request):
        fields = form(request)
        verbose = fields["response_format"] == b"verbose_json"
        if verbose and not self.times_words:
            return 400, {"error": {"message": "response_format must be json or text"}}
        sound, rate = soundfile.read(io.BytesIO(fields["file"]), dtype="float32")
        found = sorted(self._words(soxr.resample(sound, rate, RATE)), key=lambda w: w["start"])
        reply = {"text": " ".join(word["word"] for word in found)}
        return 200, reply | ({"language": "english", "words": found} if verbose else {})

    def _words(self, sound):
        size = next_fast_len(len(sound) + _SNIPPET, real=True)
        spectrum = rfft(sound, size)
        energy = _moving_sum(np.pad(sound, (0, size - len(sound))) ** 2).clip(1e-4)
        for message in self.call.messages:
            start, end = (round(message[f"{edge}_seconds"] * RATE) for edge in ("start", "end"))
            said = getattr(self.call, message["role"])[start:end]
            at = int(_moving_sum(said**2).argmax())
            snippet = said[at : at + _SNIPPET]
            match = irfft(spectrum * rfft(snippet, size).conj(), size)[: len(energy)]
            match /= np.sqrt(energy * (snippet @ snippet))
            if match.max() > 0.985:
                texts = words(message["content"])
                edges = (np.linspace(0, len(said), len(texts) + 1) + match.argmax() - at) / RATE
                for text, first, last in zip(texts, edges, edges[1:], strict=False):
                    yield {"word": text, "start": first, "end": last}


def _moving_sum(values):
    totals = values.cumsum(dtype=np.float64)
    return totals[_SNIPPET:] - totals[:-_SNIPPET]
