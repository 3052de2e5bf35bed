"""This machine's Chromium, headless. Selenium is told where it is, so it downloads nothing."""

import os
import shutil

import pytest
from selenium import webdriver

from tests.support.waiting import free_port

_FLAGS = (
    "headless=new",
    "disable-dev-shm-usage",
    "disable-gpu",
    "window-size=1280,900",
    "disable-quic",
    "no-first-run",
    "disable-background-networking",
    "disable-component-update",
    "disable-sync",
)


def start_chromium():
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    driver = shutil.which("chromedriver")
    if not (browser and driver):
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("the browser tests need Chromium and chromedriver: apt install chromium chromium-driver")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    # Its sandbox doesn't start as root.
    for flag in _FLAGS + ("no-sandbox",) * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    options.set_capability("goog:loggingPrefs", {"browser": "WARNING"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver, port=free_port()))
