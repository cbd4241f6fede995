import pytest

import talkgauge
from tests.support.processes import split_services


@pytest.fixture(scope="package")
def remote():
    with (
        split_services("checks", "audio") as servers,
        talkgauge.connect(servers["gateway"].address) as connected,
    ):
        yield connected


@pytest.fixture(params=["client", "remote"], ids=["whole", "split"])
def either(request):
    return request.getfixturevalue(request.param)
