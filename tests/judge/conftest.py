from contextlib import ExitStack

import pytest

import talkgauge
from tests.support.models import StandIn


@pytest.fixture(scope="package")
def _stand_in():
    with StandIn() as server:
        yield server


@pytest.fixture
def model(_stand_in):
    _stand_in.reset()
    return _stand_in


@pytest.fixture
def open_client(model):
    """Opens a client whose judge uses the stand-in."""
    with ExitStack() as stack:
        yield lambda provider="anthropic", **settings: stack.enter_context(
            talkgauge.local(**model.settings(provider, **settings))
        )


@pytest.fixture
def judged(open_client):
    return open_client()


@pytest.fixture(params=["anthropic", "openai", "responses"])
def either(request, open_client):
    return open_client(request.param)
