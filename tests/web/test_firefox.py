"""An end-to-end test in Firefox, driven by Marionette."""

import os
import shutil
import socket
import time

import polars as pl
import pytest
from marionette_driver import By, Wait
from marionette_driver.errors import NoSuchElementException, StaleElementException
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from rarefind.bench.browser import ANSWER_DELAY_MS, READY_SELECTOR
from rarefind.web.host import serve_in_background
from rarefind.web.server import create_routers, get_template_name


@pytest.fixture
def firefox(tmp_path):
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    if not program and "RAREFIND_NEEDS_SERVICES" not in os.environ:
        pytest.skip("there is no firefox on PATH")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    prefs = {
        "browser.download.folderList": 2,
        "browser.download.dir": str(tmp_path / "downloads"),
        "browser.download.alwaysOpenPanel": False,
        "network.dns.disabled": True,
    }
    (tmp_path / "downloads").mkdir()
    log = str(tmp_path / "firefox.log")  # Marionette deletes whatever is at this path.
    driver = Marionette(
        port=port, bin=os.path.realpath(program), headless=True, prefs=prefs, gecko_log=log
    )
    driver.start_session()
    yield driver
    driver.cleanup()


def test_firefox_supports_label_undo_search_audit_and_download(project, firefox, tmp_path):
    def wait_until(condition):
        transient_errors = NoSuchElementException, StaleElementException
        return Wait(firefox, 60, ignored_exceptions=transient_errors).until(lambda _: condition())

    def find_element(selector):
        return wait_until(lambda: firefox.find_element(By.CSS_SELECTOR, selector))

    def click_text(text):
        path = f"(//button|//a)[starts-with(normalize-space(), '{text}')]"
        wait_until(lambda: firefox.find_elements(By.XPATH, path))[-1].click()

    def wait_for_question(previous_id=None):
        item = find_element(f'{READY_SELECTOR}:not([data-item="{previous_id}"])').get_attribute(
            "data-item"
        )
        time.sleep(ANSWER_DELAY_MS / 1000)
        return item

    with serve_in_background(create_routers(project), get_template_name(project)) as url:
        firefox.navigate(url)
        items = [None]
        for keys in "wren" + Keys.ENTER, "swan" + Keys.ENTER:
            items.append(wait_for_question(items[-1]))
            find_element(".picker input").send_keys(keys)
        items.append(wait_for_question(items[-1]))
        find_element(".picker ul").send_keys("2")
        wait_for_question(items[-1])
        firefox.refresh()
        wait_for_question()
        find_element(".picker input").send_keys(Keys.CONTROL, "z")
        wait_until(lambda: project.labels == {items[1]: "wren", items[2]: "swan"})

        click_text("Search")
        find_element(".search-view input").send_keys("habitat=lake" + Keys.ENTER)
        assert find_element(".found").text == "10 matches"
        for view, view_selector in (
            ("Classes", ".class"),
            ("Map", ".legend"),
            ("Review", ".history"),
        ):
            click_text(view)
            assert "swan" in find_element(f".view:has({view_selector})").text
        click_text("Progress")
        click_text("Start an audit")
        wait_for_question()
        assert project.audit().running

        click_text("Export")
        for title, name in ("CSV", "predictions.csv"), ("Report", "report.html"):
            click_text(title)
            file = tmp_path / f"downloads/birds-{name}"
            wait_until(lambda file=file: file.exists() and file.stat().st_size)
    assert len(pl.read_csv(tmp_path / "downloads/birds-predictions.csv")) == 140
    assert "swan" in file.read_text()
