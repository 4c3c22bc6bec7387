"""No acknowledged label is lost or duplicated after a process crash or a disk failure."""

import json
import os
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from rarefind import Project, RarefindError
from rarefind.errors import SaveError
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.project.store.database import ProjectDatabase, StoredItem

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")

SIGKILL_SCRIPT = """
import json, os, random, signal, sys, time
from rarefind.project.store.annotation_store import AnnotationStore

random.seed(0)
acknowledged, interrupted_count = [], 0
for trial in range(100):
    read_fd, write_fd = os.pipe()
    if not (child := os.fork()):
        store = AnnotationStore.open(sys.argv[1])
        for n in range(10_000):
            pair = [f"{trial}-{n}-a", f"{trial}-{n}-b"]
            stored_items = dict.fromkeys(pair, (None, {"c": "y" * 3000}, None))
            store.record_answers("label", dict.fromkeys(pair, "x"), stored_items)
            os.write(write_fd, f"{pair[0]}\\n".encode())
        os._exit(1)
    os.close(write_fd)
    with open(read_fd) as lines:
        acknowledged.append(lines.readline().strip())
        time.sleep(random.uniform(0, 0.01))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        acknowledged += lines.read().split()
    interrupted_count += os.path.exists(sys.argv[1] + "-journal")
print(json.dumps([acknowledged, interrupted_count]))
"""

WRITER_SCRIPT = """
import sys
from rarefind.project.store.annotation_store import AnnotationStore

store = AnnotationStore.open(sys.argv[1])
for n in range(30):
    store.record_answers("label", {f"{sys.argv[2]}{n}": sys.argv[2]})
    store.record_answers("label", {f"both{n}": "both"}, key=f"submit {n}")
"""

FILE_SIZE_LIMIT_SCRIPT = """
import os, resource, sys
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.errors import SaveError

store = AnnotationStore.open(sys.argv[1])
resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(sys.argv[1]) + 20_000,) * 2)
try:
    for n in range(100):
        store.record_answers("label", {str(n): "x"}, {str(n): (None, {"c": "y" * 3000}, None)})
except SaveError:
    print(n, len(store.labels))
"""


@pytest.fixture
def annotation_store(tmp_path):
    with AnnotationStore(ProjectDatabase.create(tmp_path / "p.rarefind", [])) as annotation_store:
        yield annotation_store


def run_script(script, *arguments):
    command = [sys.executable, "-c", script, *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def passes_integrity_check(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@posix_only
def test_sigkill_loses_no_acknowledged_label(annotation_store):
    acknowledged_ids, interrupted_count = json.loads(
        run_script(SIGKILL_SCRIPT, annotation_store.path)
    )
    labels = annotation_store.labels
    assert interrupted_count > 0, "no kill fell inside a transaction"
    assert len(acknowledged_ids) >= 100
    assert set(acknowledged_ids) <= labels.keys()
    assert all(f"{item[:-1]}a" in labels and f"{item[:-1]}b" in labels for item in labels)
    assert annotation_store.get_stored_cells(labels).keys() == labels.keys()
    assert passes_integrity_check(annotation_store.path)


def test_full_disk_raises_and_retry_with_same_key_succeeds(annotation_store):
    annotation_store.record_answers("label", {"1": "a"})
    annotation_store.database._execute_sql("PRAGMA max_page_count = 1")  # Simulates a full disk.
    answer = "label", {"2": "b"}, {"2": StoredItem(None, {"text": "y" * 50_000})}
    with pytest.raises(SaveError, match="disk is full"):
        annotation_store.record_answers(*answer, key="k")
    assert annotation_store.labels == {"1": "a"}
    assert passes_integrity_check(annotation_store.path)
    annotation_store.database._execute_sql("PRAGMA max_page_count = 1000")
    annotation_store.record_answers(*answer, key="k")
    assert annotation_store.labels == {"1": "a", "2": "b"}


def test_rollback_removes_label_from_state(annotation_store):
    with pytest.raises(ZeroDivisionError), annotation_store.database.transaction():
        print(annotation_store.record_answers("label", {"1": "lost"}).count / 0)
    annotation_store.record_answers("label", {"2": "kept"})
    assert annotation_store.labels == {"2": "kept"}


@posix_only
def test_partial_write_preserves_database_integrity(annotation_store):
    saved_count, in_memory_count = map(
        int, run_script(FILE_SIZE_LIMIT_SCRIPT, annotation_store.path).split()
    )
    assert 0 < saved_count == in_memory_count == len(annotation_store.labels)
    assert passes_integrity_check(annotation_store.path)


def test_concurrent_writers_neither_lose_nor_duplicate_labels(annotation_store):
    with ThreadPoolExecutor(6) as threads:
        jobs = [
            threads.submit(run_script, WRITER_SCRIPT, annotation_store.path, name) for name in "pq"
        ]
        jobs += [
            threads.submit(annotation_store.record_answers, "label", {f"t{n}": "t"})
            for n in range(30)
        ]
    for job in jobs:
        job.result()
    assert annotation_store.build_status().classes == {"both": 30, "p": 30, "q": 30, "t": 30}
    assert len(annotation_store.history(None)) == 120


@posix_only
def test_open_preserves_lock_of_active_transaction(annotation_store):
    lock_script = "import sqlite3, sys; sqlite3.connect(sys.argv[1], 0).execute('BEGIN IMMEDIATE')"
    with annotation_store.database.transaction():
        annotation_store.record_answers("label", {"1": "a"})
        AnnotationStore.open(annotation_store.path).close()
        result = subprocess.run(
            [sys.executable, "-c", lock_script, annotation_store.path], capture_output=True
        )
    assert b"database is locked" in result.stderr
    assert annotation_store.labels == {"1": "a"}


@pytest.mark.parametrize("written", [0, 3_000_000])
def test_create_succeeds_after_interrupted_create(tmp_path, written):
    crash_script = f"""
import os, sqlite3, sys
database = sqlite3.connect(sys.argv[1], isolation_level=None)
database.executescript("PRAGMA cache_size = 1; BEGIN; CREATE TABLE t (x)")
database.execute("INSERT INTO t VALUES (zeroblob({written}))")
os._exit(0)
"""
    run_script(crash_script, path := tmp_path / "p.rarefind")
    assert (path.stat().st_size > 0) == (written > 0)
    with pytest.raises(RarefindError, match="There is no project"):
        AnnotationStore.open(path)
    with AnnotationStore(ProjectDatabase.create(path, [])) as annotation_store:
        assert annotation_store.record_answers("label", {"1": "again"}).number == 1


def test_exactly_one_concurrent_create_succeeds(tmp_path, parcels_csv):
    with ThreadPoolExecutor(4) as threads:
        jobs = [
            threads.submit(Project.create, tmp_path / "p.rarefind", parcels_csv) for _ in range(4)
        ]
    (project,) = [job.result() for job in jobs if job.exception() is None]
    assert all("already exists" in str(job.exception()) for job in jobs if job.exception())
    with project:
        assert project.teach(project.ask().id, "letter").count == 1


def test_cache_distinguishes_files_with_same_name_size_and_mtime(tmp_path):
    def write_source(month, first_value):
        (file := tmp_path / month / "data.csv").parent.mkdir(exist_ok=True)
        file.write_text("a\n" + "".join(f"{first_value + n}.5\n" for n in range(50)))
        os.utime(file, (1.7e9, 1.7e9))
        return file

    with Project.create(tmp_path / "p.rarefind", write_source("jan", 100)) as project:
        project.append(write_source("feb", 900))
        assert project.item(50).cells[0].value == "900.5"
        write_source("jan", 300)
        project.backend.check_source()
        assert project.search("a=300.5")
