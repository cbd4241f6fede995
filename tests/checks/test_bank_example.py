from pathlib import Path

import talkgauge
from tests.checks.chats import chat, check, suite
from tests.support.data import public

BANK = Path(__file__).parents[2] / "examples/bank"


def test_catches_the_wrong_opening_hours_and_nothing_else(client):
    rules = talkgauge.load_suite(BANK / "suite.yaml")
    calls = talkgauge.load_conversations(public("calls"))
    for call in calls:
        call.ClearField("recordings")

    def misses():
        scored = list(client.evaluate_many(calls, rules))
        assert not [r.reason for each in scored for r in each if r.status == "FAILED"]
        return {
            (each.conversation_id[:4], r.name) for each in scored for r in each if r.passed is False
        }

    assert misses() == {
        (id, name) for id in ("01f7", "ff02") for name in ("right_hours", "overall")
    }
    for message in (message for call in calls for message in call.messages):
        message.content = message.content.replace("nine thirty", "eight thirty")
    assert not misses()


def test_digits_that_are_read_back():
    rules = suite(m=check("python", function="bank:reads_back"))
    calls = [
        chat("user: seven double oh", "user: two three", f"agent: {reply}")
        for reply in ("That's 70023?", "seven zero zero three two", "Thanks")
    ]
    with talkgauge.local(plugins_dir=BANK / "plugins") as client:
        assert [each["m"].number for each in client.evaluate_many(calls, rules)] == [1, 0, None]
