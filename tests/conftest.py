import os

import hypothesis
import pytest

import talkgauge

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

# No test may come upon a real key or endpoint.
for name in os.environ.keys() - {"TALKGAUGE_TEST_DATA"}:
    if name.startswith(("TALKGAUGE_", "ANTHROPIC_", "OPENAI_", "AWS_", "GOOGLE_", "OTEL_")):
        del os.environ[name]
# Nor download a speech model, unless it names one.
os.environ["TALKGAUGE_TRANSCRIBE_MODEL"] = "off"
# Tables are laid out to the terminal's width.
os.environ["COLUMNS"] = "140"


@pytest.fixture(scope="session")
def client():
    """Every service, in this process, with default settings."""
    with talkgauge.local() as local:
        yield local


@pytest.fixture(scope="session")
def score(client):
    """Scores one conversation with one metric, both written as in files."""

    def run(metric, conversation, **suite):
        return client.evaluate(conversation, {"metrics": [{"name": "m", **metric}], **suite})["m"]

    return run
