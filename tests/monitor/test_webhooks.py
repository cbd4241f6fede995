"""Each platform's webhook, signed as its maker signs it."""

import base64
import hmac
import json
import time

import pytest

from talkgauge_monitor.webhooks import PLATFORMS
from tests.formats import samples
from tests.monitor.running import by_name

SECRET, BODY, THEN = b"dummy-secret", '{"event":"café"}'.encode(), 1_790_000_000
SPOKE = {"name": "spoke", "check": {"regex": {"pattern": "120 euros", "role": "agent"}}}


def signed(platform, body):
    now = int(time.time())
    if platform == "retell":
        digest = hmac.new(SECRET, body + b"%d000" % now, "sha256").hexdigest()
        return {"x-retell-signature": f"v={now}000,d={digest}"}
    digest = hmac.new(SECRET, b"%d." % now + body, "sha256").hexdigest()
    if platform == "vapi":
        return {"x-signature": digest, "x-timestamp": str(now)}
    return {"elevenlabs-signature": f"t={now},v0={digest}"}


@pytest.mark.parametrize(
    ("platform", "header", "signature", "seconds"),
    [
        # Made by retell-sdk 6.2.13.
        (
            "retell",
            "X-Retell-Signature",
            "v=1790000000000,d=71e576060420355aa23fd460b5193909524d106ee99189eecd56bc3b017dce53",
            300,
        ),
        # Accepted by elevenlabs 2.86.0.
        (
            "elevenlabs",
            "ElevenLabs-Signature",
            "t=1790000000,v0=0e73aa33a7b993f75b703c71c8cd04c333f43370bc7299a01dd123868526384f",
            1800,
        ),
    ],
)
def test_the_makers_own_signatures_verify(platform, header, signature, seconds):
    verify, headers = PLATFORMS[platform].verify, {header: signature}
    assert verify(headers, BODY, SECRET, THEN + seconds - 1)
    assert not verify(headers, BODY, SECRET, THEN + seconds + 1)
    assert not verify(headers, BODY + b" ", SECRET, THEN)
    assert not verify(headers, BODY, b"other", THEN)
    for broken in ("", "v=,d=", "t=é,v0=é", signature[:-1], "v=" + "9" * 5000):
        assert not verify({header: broken}, BODY, SECRET, THEN)


@pytest.mark.parametrize(
    ("platform", "other_event"),
    [
        ("vapi", {"message": {"type": "status-update"}}),
        ("retell", {"event": "call_started", "call": {"call_id": "call-1"}}),
        ("elevenlabs", {"type": "call_initiation_failure", "data": {}}),
    ],
)
async def test_a_signed_call_is_scored_and_other_events_are_ignored(start, platform, other_event):
    secret = {f"monitor_{platform}_secret": "old-secret,dummy-secret"}
    monitor = await start([SPOKE], **secret)
    path = f"/v1/webhooks/{platform}"
    event = getattr(samples, f"{platform}_webhook")()

    async def post(value, sign=None):
        body = json.dumps(value).encode()
        headers = signed(platform, sign or body) | {"host": "tunnel.example"}
        return (await monitor.post(path, content=body, headers=headers)).status_code

    assert (await monitor.post(path, json=event)).status_code == 401
    assert await post(event, sign=b"another body") == 401
    assert await post(other_event) == 200
    assert await post({"id": "no event"}) == 400
    assert await monitor.sql("SELECT * FROM conversations") == []
    assert await post(event) == await post(event) == 202
    assert by_name(await monitor.settled("call-1"))["spoke"]["number"] == 1
    assert await monitor.sql("SELECT count(*) FROM parts") == [(1,)]


async def test_vapi_may_send_its_secret_itself(start):
    monitor = await start(monitor_vapi_secret="dummy-secret", auth_tokens="submitter")
    for headers, status in [
        ({"x-vapi-secret": "dummy-secret"}, 202),
        ({"authorization": "Bearer dummy-secret"}, 202),
        ({"x-vapi-secret": "wrong"}, 401),
    ]:
        reply = await monitor.post(
            "/v1/webhooks/vapi", json=samples.vapi_webhook(), headers=headers
        )
        assert reply.status_code == status
    reply = await monitor.post("/v1/webhooks/retell", json=samples.retell_webhook())
    assert reply.status_code == 401


async def test_elevenlabs_audio_joins_its_transcript(start):
    monitor = await start([SPOKE])
    audio = base64.b64encode(b"sound").decode()
    sound = {"type": "post_call_audio", "data": {"conversation_id": "call-1", "full_audio": audio}}
    for event in (sound, samples.elevenlabs_webhook()):
        assert (await monitor.post("/v1/webhooks/elevenlabs", json=event)).status_code == 202
    assert by_name(await monitor.settled("call-1"))["spoke"]["number"] == 1
    [whole] = await monitor.lines("/v1/conversations")
    assert whole["recordings"][0]["data"] == audio
