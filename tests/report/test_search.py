"""Searching the report, in a real browser."""

import pytest
from playwright.async_api import expect

from tests.report.calls import chat

POLICY = {"role": "system", "content": "Give no refund."}
BOOKING = {"name": "book_reservation", "arguments": '{"city": "Z\\u00fcrich"}'}


@pytest.fixture(scope="module")
def chats(report):
    calls = [
        chat("said", *["Hello."] * 80, "A refund, please.", *["Well?"] * 80, "My REFUND!"),
        chat("curly", "I don’t\nknow the cafe\u0301 (yet)."),
        chat("nested", customer={"plan": {"tier": "platinum"}}, tags=["vip", "late"]),
        chat("long", summary="word " * 100 + "escalated"),
        {"id": "tool", "messages": [{"role": "agent", "tool_calls": [BOOKING]}]},
    ]
    return report([call | {"messages": [POLICY, *call["messages"]]} for call in calls])


async def test_what_is_found_and_how_its_hit_is_shown(visit, chats):
    page = await visit(chats)
    for text, name, place, hit in (
        ("refund", "said", "User", "refund"),
        ("book_reservation", "tool", "Tool call", "book_reservation"),
        ("zürich", "tool", "Tool call", "Zürich"),
        ("platinum", "nested", "customer.plan.tier", "platinum"),
        ("late", "long", "summary", "late"),
        ("vip", "nested", "tags", "vip"),
        ("don't know", "curly", "User", "don’t know"),
        ("CAFÉ (yet", "curly", "User", "cafe\u0301 (yet"),
    ):
        await page.get_by_label("Search").fill(text)
        others = ["nested"] if text == "late" else []
        await expect(page.locator("#conversations tbody a")).to_have_text([name, *others])
        await expect(page.locator(".snippet b").first).to_have_text(place)
        await expect(page.locator(".snippet mark").first).to_have_text(hit)


async def test_the_first_hit_is_in_view_and_leads_to_the_next(visit, chats):
    page = await visit(chats, "#overview?search=refund")
    await page.get_by_role("link", name="said").click()
    hits = page.locator(".messages mark")
    await expect(hits).to_have_text(["refund", "REFUND"])
    await expect(hits.first).to_be_in_viewport()
    await page.get_by_label("Next hit").click()
    await expect(hits.last).to_be_in_viewport()
    await expect(page.locator(".hits")).to_contain_text("Hit 2 of 2")
    await page.keyboard.press("n")
    await expect(hits.first).to_be_in_viewport()


async def test_long_and_nested_metadata_can_be_read(visit, chats):
    page = await visit(chats, "#call/nested")
    await expect(page.locator(".facts dd")).to_have_text(["platinum", "vip, late"])
    page = await visit(chats, "#call/long")
    await page.locator(".metadata summary").click()
    value = page.locator(".metadata dd")
    await expect(value).to_contain_text("word escalated")
    assert await value.evaluate("e => e.offsetHeight > 20 && e.scrollWidth <= e.clientWidth")
    page = await visit(chats, "#call/long?search=escalated")
    await expect(page.locator(".metadata mark")).to_be_in_viewport()
