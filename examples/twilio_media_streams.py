"""Scores phone calls from Twilio Media Streams while they happen.

    pip install '.[all]' websockets
    python examples/twilio_media_streams.py suite.yaml

Put it behind a proxy that ends TLS and checks Twilio's signature, and point TwiML at that:

    <Start><Stream url="wss://example.com/" track="both_tracks"/></Start>
"""

import asyncio
import base64
import json
import sys

from websockets.asyncio.server import serve

import talkgauge

# For a call that the user made. Swap them if the agent dials out from the other leg.
CHANNELS = {"inbound": "user", "outbound": "agent"}


def show(finding):
    print(f"{finding.start_seconds:.1f} s  {finding.name}: {finding.explanation}", flush=True)


async def follow(socket, client, suite):
    events = (json.loads(text) async for text in socket)
    start = await anext(event["start"] async for event in events if event["event"] == "start")
    async with client.live(suite, id=start["callSid"], on_finding=show) as call:
        mulaw = {"encoding": "mulaw", "sample_rate_hz": 8000}
        # Twilio sends nothing while a track is silent, so both are announced.
        for channel in CHANNELS.values():
            call.add_audio(b"", channel=channel, start_seconds=0, **mulaw)
        async for event in events:
            if event["event"] == "media":
                media = event["media"]
                data, seconds = base64.b64decode(media["payload"]), int(media["timestamp"]) / 1000
                call.add_audio(
                    data, channel=CHANNELS[media["track"]], start_seconds=seconds, **mulaw
                )
            elif event["event"] == "stop":
                break
        print(await call.finish(), flush=True)


async def main(suite_file, port=8765):
    suite = talkgauge.load_suite(suite_file)
    async with (
        talkgauge.local() as client,
        serve(lambda socket: follow(socket, client, suite), "127.0.0.1", int(port)) as server,
    ):
        print(f"Listening on port {server.sockets[0].getsockname()[1]}", flush=True)
        await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
