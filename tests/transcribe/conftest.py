import pytest

import talkgauge
from tests.transcribe.calls import StandIn, bank_call


@pytest.fixture(scope="session")
def call():
    """A short call in which a lost card is replaced."""
    return bank_call("3a20")


@pytest.fixture(scope="session")
def _endpoint(call):
    with StandIn(call) as server:
        yield server


@pytest.fixture
def endpoint(_endpoint):
    _endpoint.requests.clear()
    _endpoint.answer = _endpoint.transcribe
    return _endpoint


@pytest.fixture(scope="session")
def _hearing(_endpoint):
    with talkgauge.local(**_endpoint.settings()) as client:
        yield client


@pytest.fixture
def hearing(_hearing, endpoint):
    """A client whose speech model is the stand-in endpoint."""
    return _hearing
