"""Headless Chromium helpers for the page benchmark and the browser tests."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rarefind.errors import RarefindError, import_optional

ANSWER_DELAY_MS = 170
"""Slightly longer than the delay before the page accepts an answer to a new item."""

READY_SELECTOR = '.desk[aria-busy="false"]'


def find_chromium() -> str | None:
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "chrome"))), None)


@contextmanager
def launch_chromium() -> Iterator[Any]:
    """Yield a Playwright browser."""
    if (path := find_chromium()) is None:
        raise RarefindError("No Chromium executable was found on PATH. Install Chromium.")
    with import_optional("playwright.sync_api", "dev").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


def wait_for_item(page: Any, previous_id: str | None = None) -> str:
    """Wait for an item other than `previous_id`, then for `ANSWER_DELAY_MS`. Return its id."""
    locator = page.locator(READY_SELECTOR).last
    if previous_id is not None:
        locator = page.locator(f'{READY_SELECTOR}:not([data-item="{previous_id}"])').last
    item_id: str = locator.get_attribute("data-item")
    page.wait_for_timeout(ANSWER_DELAY_MS)
    return item_id
