import pytest

from tests.checks.chats import check

LOOSE = {"loose": True}


@pytest.mark.parametrize(
    ("expected", "found", "tolerance", "equal"),
    [
        (135, "135", LOOSE, True),
        (1200.5, "$1,200.50", LOOSE, True),
        ("Tuesday", "tuesday ", LOOSE, True),
        ("8:15 AM", "8:15am", LOOSE, True),
        ("11:00 AM", "11 am", LOOSE, True),
        ("8:15 PM", "20:15", LOOSE, True),
        ("2025-03-05", "March 5, 2025", LOOSE, True),
        ("(415) 555-0100", "4155550100", LOOSE, True),
        ("8:15 AM", "8:15 PM", LOOSE, False),
        ("01234", "1234", LOOSE, False),
        ("$5", "€5", LOOSE, False),
        (5, "-5", LOOSE, False),
        ("a.b@example.com", "ab@example.com", LOOSE, False),
        (10**18, 10**18 + 1, LOOSE, False),
        (0.3, 0.4, {"margin": 0.1}, True),
        (0.3, 0.41, {"margin": 0.1}, False),
        (200, 190, {"relative_margin": 0.05}, True),
        ("Monday", "monday", {"margin": 1}, False),
        ("11:58 PM", "00:01", {"margin_seconds": 180}, True),
        ("2025-03-05T10:00:00Z", "2025-03-05T11:00:30+01:00", {"margin_seconds": 30}, True),
        ("2025-03-05T10:00:00Z", "2025-03-06T10:00:00Z", {"margin_seconds": 30}, False),
    ],
)
def test_the_same_everywhere(score, expected, found, tolerance, equal):
    call = {
        "messages": [{"role": "agent", "tool_calls": [{"name": "f", "arguments": {"x": found}}]}],
        "observations": {"state": {"x": [found]}},
        "metadata": {"x": found, "one": 1},
    }
    state = check(
        "observation_match", observation="state", expected={"x": [expected]}, tolerance=tolerance
    )
    calls = check(
        "tool_calls", expected=[{"name": "f", "arguments": {"x": expected}}], tolerance=tolerance
    )
    when = {"when": {"metadata": "x", "eq": expected, "tolerance": tolerance}}
    assert score(state, call).number == score(calls, call).number == equal
    conditional = score(check("metadata_field", key="one", type="float") | when, call)
    assert (conditional.status == "COMPLETED") == equal
