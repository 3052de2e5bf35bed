"""An operator's night, in headless Chromium, on the production roles."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from tests.admin.chromium import start_chromium
from tests.admin.shop import CONFIG, HOOKS, mend
from tests.support.site import ADMIN_TOKEN


class Tab:
    def __init__(self, browser, site):
        self.browser, self.site = browser, site

    def open(self, path):
        self.browser.get(self.site.url + path)

    def find(self, selector):
        return self.site.wait_until(lambda: self.browser.find_elements(By.CSS_SELECTOR, selector))[0]

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(each => each.textContent.trim())"
        return self.browser.execute_script(script, selector)

    def wait_for(self, selector, *texts):
        self.site.wait_until(lambda: self.texts(selector) == list(texts), 30)

    def press(self, *keys):
        ActionChains(self.browser).send_keys(*keys).perform()

    def log_in(self, path):
        self.open(path)
        self.find("[name=token]").send_keys(ADMIN_TOKEN, Keys.ENTER)
        self.find("#sections")


@pytest.fixture(scope="module")
def browser():
    with start_chromium() as browser:
        yield browser


@pytest.fixture
def tab(browser, deploy):
    browser.execute_cdp_cmd("Network.clearBrowserCookies", {})
    yield Tab(browser, deploy(config=CONFIG, hooks=HOOKS).up())
    browser.get("about:blank")
    # A script's error or a breach of the content security policy would be here.
    assert [line for line in browser.get_log("browser") if line["source"] != "network"] == []


@pytest.mark.parametrize("backend", ["postgresql"])
def test_logging_in_finding_dead_events_and_replaying_them(tab):
    site = tab.site
    for number in range(3):
        site.send(f"e{number}", resource_id=f"r{number}", data={"raise": "KeyError", "n": 2**70 + 1})
    site.send("fine")
    site.settle()

    tab.open("/inbox")
    tab.find("[name=token]").send_keys("not it", Keys.ENTER)
    tab.wait_for("[role=alert]", "That is not the admin token.")
    tab.log_in("/inbox")
    tab.wait_for("#stage-handlers p", "3 events dead.")

    tab.find("#sources a.is-dead").click()
    tab.wait_for(".row-link .mono", "e2", "e1", "e0")
    tab.find(".events .when").click()
    assert "KeyError: 'no account for r2'" in tab.find("#attempts pre").text
    assert str(2**70 + 1) in tab.find("#payload").text
    mend(site)
    tab.find("#replay").click()
    tab.wait_for("h1 .badge", "processed")

    tab.press("g", "r")
    tab.wait_for(".cause .figure", "2")
    tab.find(".cause .button").click()
    tab.wait_for("h1", "Replay 2 events?")
    assert site.statuses()["e0"] == "dead"
    tab.find("#confirm").click()
    tab.wait_for("h1", "Replayed 2 events")
    site.settle()
    assert set(site.statuses().values()) == {"processed"}


@pytest.mark.parametrize("backend", ["sqlite"])
def test_the_live_tail_the_keyboard_the_resource_page_and_a_phone(tab):
    site, order = tab.site, "orders/../7"
    tab.log_in("/inbox/events")
    tab.find("#tail").click()
    for state, at in (("paid", 2), ("created", 0), ("settled", 3), ("pending", 1)):
        site.send(state, f"order.{state}", order, at)
        site.wait_for(state)
    tab.wait_for(".row-link .mono", "pending", "settled", "created", "paid")
    tab.find("#tail").click()

    tab.press("/", "created", Keys.ENTER)
    tab.wait_for(".row-link .mono", "created")
    tab.press("j", Keys.ENTER)
    tab.find(".callout a").click()
    tab.wait_for("#state", "settled")
    assert tab.texts(".orders .badge") == ["applied", "stale", "applied", "stale"]
    assert tab.texts(".true b") == ["created", "pending", "paid", "settled"]
    # Each event is drawn on its state's row of the rank table.
    rows = {row.text: row.rect for row in tab.browser.find_elements(By.CSS_SELECTOR, ".tiers ul li")}
    points = tab.browser.find_elements(By.CSS_SELECTOR, ".point circle")
    for state, point in zip(("paid", "created", "settled", "pending"), points, strict=True):
        assert 0 <= point.rect["y"] - rows[state]["y"] < rows[state]["height"] / 2

    site.send("x" * 200, "y" * 200, "z" * 200, data={"raise": "KeyError"})
    site.settle()
    phone = {"width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": False}
    tab.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    for path in (
        "",
        "/events",
        "/events/5",
        f"/resources/pay?id={order}",
        "/queue",
        "/forwards",
        "/events/replay?status=dead",
    ):
        tab.open(f"/inbox{path}")
        assert tab.browser.execute_script("return document.documentElement.scrollWidth") <= 360, path
    tab.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
