import json
import os
from contextlib import ExitStack

import numpy as np
import polars as pl
import pytest
from playwright.sync_api import expect

from rarefind.bench.browser import find_chromium, launch_chromium
from rarefind.project.project import Project
from rarefind.sources.spec import SourceSpec
from rarefind.web.host import serve_in_background
from rarefind.web.server import create_routers, get_template_name

TIMEOUT_MS = 60_000  # The first use of the model may have to compile it.


@pytest.fixture(scope="session")
def browser():
    if find_chromium() is None and "RAREFIND_NEEDS_SERVICES" not in os.environ:
        pytest.skip("there is no chromium on PATH")
    expect.set_options(timeout=TIMEOUT_MS)
    with launch_chromium() as instance:
        yield instance


@pytest.fixture
def context(browser):
    """A browser profile. A script error or a policy violation in it fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 800}, reduced_motion="reduce")
    context.set_default_timeout(TIMEOUT_MS)
    errors = []

    def record_console_error(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            errors.append(message.text)

    context.on("weberror", lambda event: errors.append(event.error))
    context.on("console", record_console_error)
    yield context
    context.close()
    assert errors == []


@pytest.fixture
def open_url(context):
    """Return a function that opens a URL in a new tab."""

    def open_tab(url):
        page = context.new_page()
        page.goto(url)
        return page

    return open_tab


@pytest.fixture
def make_project(tmp_path):
    """Return a function that creates a project from a data frame or a path."""
    with ExitStack() as stack:

        def create_project(source, **options):
            if isinstance(source, pl.DataFrame):
                source.write_csv(source := tmp_path / "data.csv")
            spec = SourceSpec(str(source), **options)
            return stack.enter_context(Project.create(tmp_path / "birds.rarefind", spec))

        yield create_project


@pytest.fixture
def project(make_project):
    """Birds by size: rows 0 to 99 are wrens, 100 to 129 crows, and 130 to 139 swans."""
    rng, sizes = np.random.default_rng(0), [100, 30, 10]
    birds = {
        "grams": np.repeat([10, 500, 11_000], sizes) * rng.normal(1, 0.08, 140),
        "span": np.repeat([15, 95, 220], sizes) * rng.normal(1, 0.08, 140),
        "habitat": np.repeat(["hedge", "field", "lake"], sizes),
    }
    return make_project(pl.DataFrame(birds).with_columns(pl.col("grams", "span").round(2)))


@pytest.fixture
def labelled_project(project):
    """The `project` fixture with two labels per class."""
    for first_row, name in (0, "wren"), (100, "crow"), (130, "swan"):
        project.teach_many([first_row, first_row + 1], name)
    return project


@pytest.fixture
def open_page(context, open_url):
    """Serve a project and open a view. Without `quick_keys`, the browser has them turned off."""
    with ExitStack() as stack:

        def open_view(project, view="label", quick_keys=True):
            if not quick_keys:
                storage_key = json.dumps(f"rarefind quick keys {project.path}")
                context.add_init_script(
                    f"if (location.host) localStorage.setItem({storage_key}, 'false')"
                )
            project.backend.load_model()
            server = serve_in_background(create_routers(project), get_template_name(project))
            return open_url(f"{stack.enter_context(server)}#{view}")

        yield open_view
