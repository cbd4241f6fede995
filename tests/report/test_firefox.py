"""The report's main paths in Firefox. Playwright drives only its own build, so Selenium does."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

from tests.report.calls import chat, long_chat
from tests.support.browsers import FIREFOX_OFFLINE
from tests.support.data import ROOT, need
from tests.support.runs import waits

pytestmark = pytest.mark.slow

LINKS = "#conversations tbody a"


class Tab:
    """A Firefox window. Elements are named by CSS selectors, and waited for."""

    def __init__(self, driver):
        self.driver = driver
        self.until = WebDriverWait(driver, 30, 0.05, [StaleElementReferenceException]).until

    def visit(self, path, view=""):
        self.driver.get("about:blank")
        self.driver.get(path.as_uri() + view)

    def find(self, selector):
        return self.until(lambda d: d.find_element("css selector", selector), selector)

    def press(self, key):
        ActionChains(self.driver).send_keys(key).perform()

    def shows(self, selector, *texts):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        self.until(lambda d: d.execute_script(script, selector) == list(texts), selector)

    def holds(self, selector, condition):
        """`condition` is JavaScript about the element, `e`."""
        script = f"const [e] = arguments; return {condition}"
        self.until(lambda d: d.execute_script(script, self.find(selector)), condition)

    def sees(self, selector):
        """Nothing hides the element's middle."""
        self.holds(
            selector,
            "((box) => e.contains(document.elementFromPoint(box.x + box.width / 2,"
            " box.y + box.height / 2)))(e.getBoundingClientRect())",
        )


@pytest.fixture(scope="module")
def tab():
    tools = os.pathsep.join([str(ROOT / ".tools/geckodriver/bin"), os.environ["PATH"]])
    need(geckodriver := shutil.which("geckodriver", path=tools), "geckodriver")
    need(firefox := shutil.which("firefox-esr") or shutil.which("firefox"), "Firefox")
    options = webdriver.FirefoxOptions()
    options.binary_location = firefox
    options.add_argument("--headless")
    for name, value in FIREFOX_OFFLINE.items():
        options.set_preference(name, value)
    # Without this, Firefox ignores the preference that names its settings server.
    environment = os.environ | {"MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"}
    service = webdriver.FirefoxService(geckodriver, env=environment)
    with webdriver.Firefox(options, service) as driver:
        driver.set_window_size(1280, 900)
        yield Tab(driver)


def test_filtering_searching_and_links(tab, report):
    calls = [chat("a", "I don’t know.", wait=3), chat("b/2", "Don't!", wait=9), chat("c", wait=1)]
    tab.visit(path := report(calls))
    tab.shows(LINKS, "b/2", "a", "c")
    tab.find(".tiles button:nth-child(2)").click()
    tab.shows(LINKS, "c")
    tab.find(".tiles button").click()
    tab.find("[type=search]").send_keys("don't")
    tab.shows(".snippet mark", "Don't", "don’t")
    tab.find(LINKS).click()
    tab.shows(".call-page h1", "b/2")
    tab.visit(path, "#" + tab.driver.current_url.partition("#")[2])
    tab.shows(".message mark", "Don't")
    tab.press("j")
    tab.shows(".message mark", "don’t")
    tab.press(Keys.ESCAPE)
    tab.shows(f"{LINKS}:focus", "a")


def test_a_finding_plays_and_space_pauses_it(tab, report, voice_call):
    tab.visit(report([voice_call], findings=[{"start_seconds": 2, "end_seconds": 19}]))
    tab.find(".wave.agent polygon")
    tab.find(".findings button").click()
    tab.holds("audio", "e.currentTime > 2 && e.played.start(0) > 1")
    tab.press(" ")
    tab.holds("audio", "e.paused && e.currentTime > 2 && e.currentTime < 19")
    tab.find("[aria-label=Play]")


def test_a_file_that_went_in_as_it_is_is_drawn_and_played(tab, report):
    recording = {"path": str(ROOT / "examples/call.ogg"), "channels": ["user", "agent"]}
    tab.visit(report([waits(1)[0] | {"recordings": [recording]}]))
    tab.holds(".wave.user polygon", "e.getBBox().height > 400")
    tab.find(".play").click()
    tab.holds("audio", "e.currentTime > 0.2")


def test_the_last_tool_call_of_a_long_chat_comes_into_view(tab, report):
    tab.visit(report([long_chat()]))
    tab.find(".lane.tool button:last-child").click()
    tab.shows(".chosen .tool-call", 'tool149({"n":149})')
    tab.sees(".chosen .tool-call")


def test_the_theme_is_remembered(tab, voice):
    tab.visit(voice)
    tab.find("#theme").click()
    tab.driver.refresh()
    tab.holds("body", "getComputedStyle(e).backgroundColor === 'rgb(14, 17, 22)'")
