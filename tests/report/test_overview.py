"""The report's overview, its table and its links, in a real browser."""

import re

import pytest
from playwright.async_api import expect

from talkgauge_report import page as page_module
from talkgauge_report import worst
from tests.report.calls import WAIT, chat
from tests.support.metrics import field
from tests.support.runs import run_eval, waits

LINKS = "#conversations tbody a"
STATUS = "#conversations [role=status]"


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    folder = tmp_path_factory.mktemp("many")
    calls = waits(*(n / 1000 for n in range(4999)), None)
    for n, call in enumerate(calls):
        call["metadata"]["team"] = "ab"[n % 2]
        call["messages"] = [{"role": "user", "content": f"My number is x{n}x."}] * 3
    run_eval(folder, [WAIT], calls, "--report", "r.html", "--group-by", "team")
    return folder / "r.html"


@pytest.mark.slow
async def test_five_thousand_conversations_sort_and_filter(visit, many):
    page = await visit(many)
    table = page.locator("#conversations")
    first, status = page.locator(LINKS).first, page.locator(STATUS)
    await expect(status).to_have_text("1 to 50 of 5,000")
    await expect(first).to_have_text("c4998")
    for wanted in ("c4998", "c0"):
        await table.get_by_role("button", name="wait").click()
        await expect(first).to_have_text(wanted)
    await page.get_by_role("button", name="2.5 to 3: 500 conversations, 499 missed").click()
    await expect(status).to_contain_text("of 500")
    await table.get_by_label("Outcome").select_option("missed")
    await expect(status).to_contain_text("of 499")
    await table.get_by_label("Metadata").select_option(label="team: a")
    await expect(status).to_contain_text("of 249")
    await table.get_by_label("Search").fill("IS X2600X")
    await expect(page.locator(LINKS)).to_have_text(["c2600"])
    await expect(page.locator("#groups tbody tr")).to_contain_text(["2,500", "1 skipped"])


@pytest.mark.slow
async def test_the_address_keeps_the_filter_the_order_and_the_search(visit, many):
    page = await visit(many)
    await page.locator("#groups").get_by_role("button", name="b", exact=True).click()
    await page.get_by_label("Outcome").select_option("clean")
    await page.locator("#conversations").get_by_role("button", name="wait").click()
    await page.get_by_label("Search").fill("x2")
    # The odd numbers up to 2500 that begin with 2: 5 of two digits, 50 of three, 250 of four.
    await expect(page.locator(STATUS)).to_have_text("1 to 50 of 305")
    await page.get_by_role("button", name="Next").click()
    await page.locator(LINKS).first.click()
    await expect(page.locator(".call-page h1")).to_have_text("c2399")
    page = await visit(many, await page.evaluate("location.hash"))
    await expect(page.locator(".steps")).to_contain_text("51 of 305")
    await page.keyboard.press("k")
    await expect(page.locator(".call-page h1")).to_have_text("c2401")
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("link", name="c2401")).to_be_focused()
    await expect(page.locator(STATUS)).to_have_text("1 to 50 of 305")
    await expect(page.get_by_label("Search")).to_have_value("x2")
    await page.get_by_label("Clear the filter team: b").click()
    await expect(page.locator(STATUS)).to_have_text("1 to 50 of 612")


@pytest.mark.slow
async def test_the_top_counts_show_their_conversations(visit, many):
    page = await visit(many)
    for number, words in (("2,498", "missed a target"), ("2,502", "with no"), ("5,000", "conv")):
        await page.locator(".tiles").get_by_role("button", name=f"{number} {words}").click()
        await expect(page.locator(STATUS)).to_have_text(f"1 to 50 of {number}")


async def test_a_link_opens_the_same_conversation_whatever_order_they_finished_in(visit, report):
    odd = "a/b?c=d&e#f +%41é"
    calls = [chat(odd, "mine", wait=1), chat("other", "theirs", wait=1)]
    page = await visit(report(calls))
    address = await page.get_by_role("link", name=odd).get_attribute("href")
    page = await visit(report(calls[::-1]), address)
    await expect(page.locator(".message p")).to_have_text("mine")


async def test_an_unknown_link_says_so(visit, voice):
    page = await visit(voice, "#call/gone%")
    await expect(page.locator("main:visible")).to_contain_text(
        "no conversation with the id “gone%”"
    )
    await page.evaluate("location.hash = '#call-7'")
    await expect(page.locator("main:visible")).to_contain_text("This link leads to nothing")
    await page.get_by_role("link", name="Go to the start").click()
    await expect(page.locator(LINKS)).to_be_visible()


async def test_conversations_that_share_an_id_can_each_be_opened(visit, report):
    page = await visit(report([chat("same", "first", wait=9), chat("same", "second", wait=1)]))
    await page.locator(LINKS).first.click()
    await expect(page.locator(".message p")).to_have_text("first")
    await page.keyboard.press("j")
    await expect(page.locator(".message p")).to_have_text("second")


async def test_past_its_limit_the_page_says_so_and_keeps_the_worst(visit, report, monkeypatch):
    monkeypatch.setattr(worst, "MOST_OF_A_KIND", 3)
    page = await visit(report(waits(*[1] * 5, *range(3, 110))))
    await expect(page.locator(".notice")).to_contain_text(re.compile("all 112 .* lists 6 "))
    await expect(page.locator(LINKS)).to_have_text(["c111", "c110", "c109", "c0", "c1", "c2"])


@pytest.mark.slow
async def test_past_its_size_the_page_keeps_the_worst(visit, report, monkeypatch):
    monkeypatch.setattr(page_module, "MOST_PACKED_BYTES", 1)
    page = await visit(report([chat(f"c{n}", "a " * 300_000, wait=n) for n in (1, 3, 9)]))
    await expect(page.locator(LINKS)).to_have_text(["c9"])


async def test_an_empty_label_is_measured_and_not_skipped(visit, report):
    calls = [chat("a", topic=""), chat("b", topic=""), chat("c", topic="cards"), chat("d")]
    page = await visit(report(calls, [field("topic", kind="string")]))
    cells = page.locator("#conversations td:last-child")
    await expect(cells).to_have_text(["(empty)", "(empty)", "cards", "skipped"])
    await page.locator(".labels").get_by_role("button", name="(empty)").click()
    await expect(page.locator(LINKS)).to_have_text(["a", "b"])


async def test_a_cards_title_breaks_only_between_words(visit, report):
    words = ["identity_", "verification_", "completed_", "beforehand"]
    page = await visit(report(waits(1, 9), [field("".join(words), "wait", target={"lte": 2})]))
    lines = await page.locator(".metric h3").evaluate(
        """title => [...title.childNodes].filter((node) => node.data).map((word) => {
          const range = new Range();
          range.selectNode(word);
          return [word.data, range.getClientRects().length];
        })"""
    )
    assert lines == [[word, 1] for word in words]


async def test_the_theme_is_remembered(visit, voice):
    page = await visit(voice)

    async def brightness():
        colour = await page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    assert await brightness() > 200
    await page.emulate_media(color_scheme="dark")
    assert await brightness() < 50
    await page.get_by_role("button", name="Light / dark").click()
    assert await brightness() > 200
    await page.reload()
    assert await brightness() > 200
