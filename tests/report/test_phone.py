"""The report at a phone's width, in a real browser."""

from itertools import pairwise

import pytest
from playwright.async_api import expect

from tests.support.metrics import field

WIDTH = 390
NAME = "identity_is_verified_before_the_card_is_blocked"
BOXES = "nodes => nodes.map((node) => node.getBoundingClientRect().toJSON())"


@pytest.fixture(scope="module")
def calls(report, voice_call):
    metrics = [field(f"{NAME}_{n}", "wait", target={"lte": 2}) for n in range(15)]
    ids = [f"support-line-2026-10-31-7c9e6679-7425-40de-944b-e07fc1f90ae{n}" for n in range(2)]
    findings = [{"start_seconds": 1, "end_seconds": 1.01}, {"start_seconds": 3, "end_seconds": 19}]
    return report([voice_call | {"id": each} for each in ids], metrics, findings)


async def test_a_long_id_leaves_room_for_the_outcome(visit, calls):
    page = await visit(calls, "#overview?sort=id", WIDTH)
    await expect(page.locator("#conversations tbody .badge").first).to_be_in_viewport(ratio=1)
    link = page.locator("#conversations tbody a").first
    assert await link.evaluate("a => a.scrollWidth <= a.clientWidth")
    assert await page.evaluate("document.documentElement.scrollWidth") <= WIDTH


async def test_the_timeline_and_the_player_fit(visit, calls):
    page = await visit(calls, width=WIDTH)
    await page.locator("#conversations tbody a").first.click()
    await expect(page.locator(".ruler span").nth(2)).to_be_visible()
    ticks = await page.locator(".ruler span").evaluate_all(BOXES)
    assert all(one["right"] + 8 < other["left"] for one, other in pairwise(ticks))
    name = page.locator(".findings .label span")
    assert await name.evaluate("e => e.scrollWidth <= e.clientWidth")
    await expect(name).to_be_in_viewport(ratio=1)
    assert (await page.get_by_label("Position").bounding_box())["width"] >= 120
    short, _ = await page.locator(".findings button").evaluate_all(BOXES)
    assert min(short["width"], short["height"]) >= 24
    assert await page.evaluate("document.documentElement.scrollWidth") <= WIDTH
    await page.locator(".findings button").last.click()
    await expect(page.locator(".message.chosen")).to_be_in_viewport()
    await expect(page.get_by_label("Pause")).to_be_in_viewport(ratio=1)
