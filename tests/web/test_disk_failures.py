"""A full disk or a read-only directory under a real server process: nothing is saved or lost."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
import pytest
from playwright.sync_api import expect

from rarefind import Project
from rarefind.bench.browser import wait_for_item

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs tmpfs or prlimit")

INITIAL_LABELS = {"0": "wren", "30": "crow"}
# Root ignores a directory's mode unless it drops CAP_DAC_OVERRIDE.
UNPRIVILEGED_PREFIX = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]


@pytest.fixture
def project_directory(tmp_path):
    """A 4 MB tmpfs if mounting is permitted, or else an ordinary directory."""
    (directory := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", directory], check=False)
    yield directory
    if directory.is_mount():
        subprocess.run(["umount", directory], check=True)


@pytest.fixture
def project_path(project_directory):
    frame = pl.DataFrame({"grams": [row + 500.5 * (row >= 30) for row in range(40)]})
    frame.with_columns(span=pl.col("grams") / 4).write_csv(source := project_directory / "a.csv")
    with Project.create(project_directory / "birds.rarefind", source) as project:
        for item, label in INITIAL_LABELS.items():
            project.teach(item, label)
    return project_directory / "birds.rarefind"


@pytest.fixture
def server(project_path):
    program = shutil.which("rarefind", path=Path(sys.executable).parent)
    command = [program, "label", project_path, "--no-browser", "--port", "0"]
    prefix = UNPRIVILEGED_PREFIX if os.geteuid() == 0 else []
    with subprocess.Popen([*prefix, *command], stdout=subprocess.PIPE, text=True) as process:
        yield process
        process.terminate()


@pytest.fixture
def page(server, open_url):
    return open_url(next(line for line in server.stdout if "token=" in line).split()[-1])


@contextmanager
def fill_disk(directory, server):
    if directory.is_mount():
        with suppress(OSError):
            (directory / "filler").write_bytes(bytes(5 << 20))
        assert shutil.disk_usage(directory).free == 0
        yield
        (directory / "filler").unlink()
    else:
        limits = resource.prlimit(server.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, (1, limits[1]))
        yield
        resource.prlimit(server.pid, resource.RLIMIT_FSIZE, limits)


@contextmanager
def make_read_only(directory, server):
    directory.chmod(0o555)
    yield
    directory.chmod(0o755)


def read_state(project_path):
    with Project.open(project_path) as project:
        return project.status().items, project.labels


def assert_not_saved(page, action_text):
    dialog = page.get_by_role("alertdialog", name="Not saved")
    expect(dialog).to_contain_text(action_text)
    expect(page.locator("#bar")).to_contain_text(f"Not saved{action_text}")
    text = dialog.inner_text()
    assert "space" in text or "permissions" in text
    assert "Errno" not in text


@pytest.mark.parametrize("break_disk", [fill_disk, make_read_only])
def test_label_is_reported_unsaved_and_retry_saves_it(project_path, server, page, break_disk):
    item = wait_for_item(page)
    with break_disk(project_path.parent, server):
        page.keyboard.type("rook\n")
        assert_not_saved(page, f"Label item {item} as rook")
        assert read_state(project_path) == (40, INITIAL_LABELS)
    page.get_by_role("button", name="Try again").click()
    wait_for_item(page, previous_id=item)
    assert read_state(project_path) == (40, INITIAL_LABELS | {item: "rook"})


@pytest.mark.parametrize("break_disk", [fill_disk, make_read_only])
@pytest.mark.parametrize(
    ("title", "content", "expected_state"),
    [
        ("Labels", b"id,label\n5,rook\n", (40, INITIAL_LABELS | {"5": "rook"})),
        ("More data", b"grams,span\n9.5,2.5\n", (41, INITIAL_LABELS)),
    ],
    ids=["labels", "data"],
)
def test_upload_is_reported_unsaved_and_retry_saves_it(
    project_path, server, page, break_disk, title, content, expected_state
):
    wait_for_item(page)
    page.get_by_role("button", name="Add").click()
    initial_files = set(project_path.parent.iterdir())
    with break_disk(project_path.parent, server):
        file = {"name": "new.csv", "mimeType": "text/csv", "buffer": content}
        page.get_by_label(title).first.set_input_files(file)
        assert_not_saved(page, "Add new.csv")
        assert read_state(project_path) == (40, INITIAL_LABELS)
    assert set(project_path.parent.iterdir()) == initial_files
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#bar")).to_have_attribute("data-state", "saved")
    assert read_state(project_path) == expected_state
