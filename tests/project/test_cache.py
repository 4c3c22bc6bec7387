"""Results do not change when the cache is corrupted or deleted."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from rarefind import Project
from rarefind.project.live.run import StreamRunner
from rarefind.project.paths import get_cache_directory
from rarefind.sources.spec import SourceSpec

CORRUPTIONS = {
    "emptied": lambda content: b"",
    "halved": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "flipped": lambda content: bytes(b ^ (i % 97 == 11) for i, b in enumerate(content)),
    "deleted": None,
}


@pytest.mark.parametrize("corruption", CORRUPTIONS)
@pytest.mark.parametrize("use_images", [False, True])
def test_export_is_unchanged_by_corrupt_cache_file(parcels_csv, tmp_path, corruption, use_images):
    np.save(stack := tmp_path / "stack.npy", np.random.default_rng(0).random((40, 8, 8)))
    with Project.create(
        path := tmp_path / "p.rarefind", stack if use_images else parcels_csv
    ) as project:
        project.teach(0, "a"), project.teach(1, "b")
        project.export(output_path := tmp_path / "out.csv")
    expected, cache = output_path.read_bytes(), get_cache_directory(path)
    for file in filter(os.path.isfile, sorted(cache.rglob("*"), reverse=True)):
        if file.name == "descriptions.sqlite":  # It is read only when the vectors are built.
            shutil.rmtree(next(cache.glob("vectors-*/")))
        original_status = file.stat()
        file.write_bytes(CORRUPTIONS[corruption](file.read_bytes())) if CORRUPTIONS[
            corruption
        ] else file.unlink()
        if file.exists():
            os.utime(file, ns=(original_status.st_atime_ns, original_status.st_mtime_ns))
        with Project.open(path) as project:
            project.export(output_path)
        assert output_path.read_bytes() == expected, file.name


def test_temporary_entry_of_killed_process_is_removed(parcels_csv, tmp_path):
    script = (
        "import os, sys; from rarefind import Project; from rarefind.sources import table; "
        "table.write_json = lambda *_: os._exit(1); Project.create(*sys.argv[1:])"
    )
    subprocess.run([sys.executable, "-c", script, path := tmp_path / "p.rarefind", parcels_csv])
    assert list(get_cache_directory(path).glob("*.draft"))
    Project.create(path, parcels_csv).close()
    assert not list(get_cache_directory(path).glob("*.draft"))


def test_truncating_source_array_does_not_crash_process(tmp_path):
    script = """
import numpy as np
from rarefind import Project
from rarefind.sources.spec import SourceSpec
np.save("v.npy", np.random.default_rng(0).random((9000, 32), np.float32))
project = Project.create("p.rarefind", SourceSpec("v.npy", as_embedding=True))
project.teach(project.ask().id, "a")
np.save("v.npy", np.ones((3, 32), np.float32))
project.teach(8999, "b"), project.ask()
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 0


def test_stream_project_stores_only_labelled_items_and_resumes_without_cache(tmp_path):
    lines = (f"{20 + n % 7}.5,secret-{n}-\n" for n in range(500))
    (log := tmp_path / "log.csv").write_text("ms,who\n" + "".join(lines))
    with Project.create_live(path := tmp_path / "w.rarefind", SourceSpec(log)) as project:
        StreamRunner(project, print, print).watch_to_end()
        project.teach(project.questions(5, record=True)[0].id, "fine")
    assert path.read_bytes().count(b"secret") == 1
    assert path.stat().st_size < 40_000
    shutil.rmtree(get_cache_directory(path))
    log.write_text(log.read_text() + "900.5,late\n")
    with Project.open(path) as project:
        StreamRunner(project, print, print).watch_to_end()
        assert (project.backend.progress.seen, project.ask().id) == (501, "500")


def test_open_image_preserves_pillow_pixel_limit(tmp_path):
    from rarefind.sources.media.images import open_image

    Image.new("L", (9, 9)).save(tmp_path / "a.png")
    open_image(tmp_path / "a.png", 8)
    assert Image.MAX_IMAGE_PIXELS == 2**30 // 12


def test_jit_compile_works_without_writable_cache():
    script = (
        "import numba.core.caching as c; c.CacheImpl._locator_classes = []; "
        "from rarefind.models.neighbours import compute_squared_distances as f; "
        "import numpy as np; print(f(np.zeros(1, 'f4'), np.full((1, 1), 3, 'f4'))[0])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "9.0\n"
