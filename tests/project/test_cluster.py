"""Cluster projects, on real worker processes."""

import json
import os
import shutil
import signal
import sqlite3
import time
from datetime import datetime, timedelta
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from rarefind import Project, RarefindError
from rarefind.__main__ import app
from rarefind.pool.default import geometry
from rarefind.project.paths import get_cache_directory
from rarefind.sources.spec import SourceSpec

pytest.importorskip("distributed")

from rarefind.project.cluster import background, candidate_cache, dataset, passes, workers
from rarefind.project.cluster.workers import WorkerPool, start_local_cluster

ROW_COUNT = 60_000
PLANTED_ROWS = [7, 14_999, 15_000, 31_234, 44_444, 59_999]
LABELLED_ROWS = [*range(100, ROW_COUNT, 2_000), *PLANTED_ROWS[:2]]


@pytest.fixture(scope="module")
def cluster():
    with start_local_cluster(2, use_tls=False) as running:
        yield running


@pytest.fixture(scope="module")
def address(cluster):
    return cluster.scheduler_address


@pytest.fixture(scope="module")
def table():
    """More rows than any sample takes, with nulls, many categories, dates and a sparse column."""
    rng = np.random.default_rng(0)
    kinds = rng.choice(["star", "galaxy"], ROW_COUNT, p=[0.8, 0.2]).astype(object)
    values = rng.normal(size=(ROW_COUNT, 3)) + 5 * (kinds == "galaxy")[:, None]
    kinds[PLANTED_ROWS], values[PLANTED_ROWS] = (
        "quasar",
        rng.normal([-12, 15, 2], 0.2, (len(PLANTED_ROWS), 3)),
    )
    seconds = rng.integers(0, 30 * 86_400, ROW_COUNT).tolist()
    columns = {
        "name": [f"J{row:06d}" for row in range(ROW_COUNT)],
        **dict(zip("ugr", values.T, strict=True)),
        "depth": pl.Series(rng.normal(1e9, 5, ROW_COUNT)).scatter(rng.choice(ROW_COUNT, 900), None),
        "field": [f"f{n}" for n in rng.zipf(2.5, ROW_COUNT) % 200],
        "seen": [datetime(2024, 1, 1) + timedelta(seconds=s) for s in seconds],
        "flare": pl.Series([None] * ROW_COUNT, dtype=pl.Float64).scatter(
            _find_unsampled_row(), 3.5
        ),
        "kind": kinds.tolist(),
    }
    return pl.DataFrame(columns)


def _find_unsampled_row():
    return int(
        np.setdiff1d(
            np.arange(ROW_COUNT), np.random.default_rng(0).choice(ROW_COUNT, 50_000, False)
        )[99]
    )


def write_partitions(table, directory, rows_per_file=15_000):
    for number, part in enumerate(table.iter_slices(rows_per_file)):
        (directory / f"half={number // 2}").mkdir(parents=True, exist_ok=True)
        part.write_parquet(directory / f"half={number // 2}" / f"{number}.parquet")
    return directory


def teach_rows(project, table, rows, id_column=None):
    for row in rows:
        project.teach(row if id_column is None else table[id_column][row], table["kind"][row])


def read_output(directory):
    assert (directory / "_SUCCESS").exists()
    return pl.concat(
        pl.read_parquet(f) for f in sorted(directory.iterdir()) if f.name != "_SUCCESS"
    )


@pytest.fixture(scope="module")
def indexed_directory(table, address, tmp_path_factory):
    directory = tmp_path_factory.mktemp("sky")
    spec = SourceSpec(write_partitions(table, directory / "sky").as_uri(), ignore=("kind",))
    Project.create(directory / "sky.rarefind", spec, scheduler=address).close()
    return directory


@pytest.fixture
def unlabelled_project(indexed_directory, address, tmp_path):
    """A copy of the indexed project, without labels."""
    path = shutil.copy(indexed_directory / "sky.rarefind", tmp_path / "sky.rarefind")
    shutil.copytree(
        get_cache_directory(indexed_directory / "sky.rarefind"), get_cache_directory(path)
    )
    with Project.open(path, address) as project:
        yield project


@pytest.fixture
def labelled_project(unlabelled_project, table):
    for kind, rows in table.with_row_index()[LABELLED_ROWS].group_by("kind", maintain_order=True):
        unlabelled_project.teach_many(rows["index"], kind[0])
    return unlabelled_project


@pytest.fixture
def create_small_project(table, address, tmp_path):
    """Make a project on 600 rows in three files."""
    rows, projects = table.drop("flare", "seen", "depth").head(600), []

    def create_project(rows=rows, **options):
        spec = SourceSpec(
            write_partitions(rows, tmp_path / "few", 200), **{"ignore": ("kind",)} | options
        )
        projects.append(Project.create(tmp_path / "few.rarefind", spec, scheduler=address))
        return projects[-1]

    create_project.rows = rows
    yield create_project
    for project in projects:
        project.close()


def test_predictions_match_local_backend(labelled_project, indexed_directory, tmp_path):
    labelled_project.junk(5)
    spec = SourceSpec(indexed_directory / "sky", ignore=("kind",))
    with Project.create(tmp_path / "one.rarefind", spec) as local_project:
        local_project.annotation_store.record_answers("label", labelled_project.labels)
        local_project.junk(5)
        local_project.export(tmp_path / "one.parquet")
        assert labelled_project.get_roles() == local_project.get_roles()
        with (
            local_project.backend.acquire_model() as local_model,
            labelled_project.backend.acquire_model() as cluster_model,
        ):
            landmarks = (
                local_model.finder.learner.geometry.landmarks,
                cluster_model.finder.learner.geometry.landmarks,
            )
            assert np.array_equal(
                landmarks[0].rows, cluster_model.candidates.get_positions(landmarks[1].rows)
            )
            assert all(map(np.array_equal, landmarks[0][1:], landmarks[1][1:], strict=True))
        sizes = {c.name: c.predicted for c in local_project.classes()}
    assert labelled_project.export((tmp_path / "out").as_uri()).rows == ROW_COUNT
    assert_frame_equal(
        read_output(tmp_path / "out").cast({"half": int}),
        pl.read_parquet(tmp_path / "one.parquet"),
        abs_tol=2e-4,
    )

    for estimate in labelled_project.classes():
        assert estimate.estimated
        error = np.sqrt(sizes[estimate.name] * ROW_COUNT / geometry.N_UNIFORM_LANDMARKS)
        assert estimate.predicted == pytest.approx(sizes[estimate.name], abs=4 * error)
    assert labelled_project.scan() > 0
    assert {c.name: (c.predicted, c.estimated) for c in labelled_project.classes()} == {
        name: (size, False) for name, size in sizes.items()
    }
    labelled_project.teach(6, "star")
    assert all(summary.estimated for summary in labelled_project.classes())


@given(st.lists(st.lists(st.integers(0, 3), min_size=1), min_size=1))
def test_farthest_row_ties_are_independent_of_partitioning(parts):
    with patch.object(geometry, "LANDMARKS_PER_ROUND", 5):
        distances, starts = np.concatenate(parts), np.cumsum([0, *map(len, parts)])
        rows = np.hstack(
            [starts[index] + geometry.select_farthest(np.array(p)) for index, p in enumerate(parts)]
        )
        expected = np.sort(np.argsort(-distances, kind="stable")[:5])
        assert rows[geometry.select_farthest(distances[rows])].tolist() == expected.tolist()


def test_text_and_embedding_predictions_match_local_backend(address, tmp_path):
    rng = np.random.default_rng(0)
    kinds, words = rng.integers(2, size=300), [["card", "lost", "my"], ["fee", "why", "this"]]
    notes = [" ".join([*rng.choice(words[kind], 4), f"n{n}"]) for n, kind in enumerate(kinds)]
    rows = pl.DataFrame({"note": notes, "vector": rng.normal(size=(300, 9)) + kinds[:, None]})
    for name, out, options in [("many", "out", {"scheduler": address}), ("one", "one.parquet", {})]:
        source = SourceSpec(
            write_partitions(rows, tmp_path / "notes", 100), ignore=("half",), encoder="tfidf"
        )
        with Project.create(tmp_path / f"{name}.rarefind", source, **options) as project:
            project.annotation_store.record_answers(
                "label", {str(row): str(kinds[row]) for row in range(0, 300, 30)}
            )
            project.export(tmp_path / out)
            assert project.get_roles() == {"note": "text", "vector": "embedding", "half": "ignored"}
    assert_frame_equal(
        read_output(tmp_path / "out"), pl.read_parquet(tmp_path / "one.parquet"), abs_tol=2e-4
    )


def test_candidate_cache_evicts_only_unanswered_rows(labelled_project, monkeypatch):
    monkeypatch.setattr(candidate_cache, "MAX_CACHED_ROWS", 5)
    labelled_project.scan()
    monkeypatch.setattr(WorkerPool, "_connect", None)
    with Project.open(labelled_project.path) as reopened, reopened.backend.acquire_model() as model:
        assert len(model.labels) == len(LABELLED_ROWS)
        landmark_rows = pl.read_parquet(model.candidates.directory / "landmarks.parquet")
        assert len(reopened.source) <= len(landmark_rows) + len(LABELLED_ROWS) + 5


def test_planted_class_is_discovered_without_workers(unlabelled_project, table, monkeypatch):
    monkeypatch.setattr(WorkerPool, "_connect", None)
    with Project.open(unlabelled_project.path) as project:
        while len(project.labels) < 60 and "quasar" not in project.labels.values():
            teach_rows(project, table, [int(project.ask().id)])
        assert project.status().items == ROW_COUNT
        assert project.status().classes.keys() == {"star", "galaxy", "quasar"}
        assert {int(card.id) for card in project.more_like("quasar", 1)} < set(PLANTED_ROWS)
        assert project.item(project.ask().id).cells
    assert "127.0.0.1" not in "".join(sqlite3.connect(unlabelled_project.path).iterdump())


def test_scan_and_export_recover_from_killed_worker(
    labelled_project, cluster, tmp_path, monkeypatch
):
    labelled_project.export(tmp_path / "calm")
    labelled_project.scan()
    expected = labelled_project.classes()
    next(get_cache_directory(labelled_project.path).glob("cluster-*/sizes.json")).unlink()
    map_partition = dataset.CommonSchema.map_partition

    def make_crashing_method(marker):
        def map_and_crash(schema, function, partition):
            results = map_partition(schema, function, partition)
            if partition.start == 30_000 and not marker.exists():
                marker.write_text(str(os.getpid()))
                os.kill(os.getpid(), signal.SIGKILL)  # the worker itself, its result unsent
            return results

        return lambda schema: lambda function, partition: map_and_crash(schema, function, partition)

    worker_pids = {nanny.pid for nanny in cluster.workers.values()}
    monkeypatch.setattr(
        dataset.CommonSchema, "map_partition", property(make_crashing_method(tmp_path / "scan"))
    )
    labelled_project.scan()
    assert int((tmp_path / "scan").read_text()) in worker_pids
    assert labelled_project.classes() == expected
    monkeypatch.setattr(
        dataset.CommonSchema, "map_partition", property(make_crashing_method(tmp_path / "export"))
    )
    labelled_project.export(tmp_path / "rough")
    assert (tmp_path / "export").exists()
    assert_frame_equal(read_output(tmp_path / "rough"), read_output(tmp_path / "calm"))


def test_background_scan_adds_candidates(labelled_project, monkeypatch):
    monkeypatch.setattr(background, "INTERVAL_SECONDS", 0.05)
    scanned, fetch_top_candidates = [], passes.fetch_top_candidates
    monkeypatch.setattr(
        passes,
        "fetch_top_candidates",
        lambda *a: (fetch_top_candidates(*a), scanned.extend(a[-1]))[0],
    )
    initial_count, points = len(labelled_project.source), labelled_project.map(300)
    with labelled_project.scanning():
        deadline = time.monotonic() + 120
        while (
            len(scanned) < 4 or len(labelled_project.source) == initial_count
        ) and time.monotonic() < deadline:
            time.sleep(0.1)
        time.sleep(0.3)
    assert sorted(part.start for part in scanned) == [0, 15_000, 30_000, 45_000]
    assert len(labelled_project.source) > initial_count
    assert labelled_project.map(300) == points


def test_search_and_audit_cover_every_row(labelled_project, table):
    assert [card.id for card in labelled_project.search("u<-10 g>10")] == list(
        map(str, PLANTED_ROWS)
    )
    assert [card.id for card in labelled_project.search("j054321")] == ["54321"]
    assert labelled_project.search("nowhere") == []
    labelled_project.start_audit(30)
    assert sum(
        size for _, size in labelled_project.annotation_store.state.latest_audit_sample.strata
    ) == ROW_COUNT - len(LABELLED_ROWS)
    teach_rows(
        labelled_project, table, [int(question.id) for question in labelled_project.questions(30)]
    )
    truth = dict(table["kind"].value_counts().iter_rows())
    assert labelled_project.audit().answered == 30
    assert all(
        c.count.low <= truth[c.name] <= c.count.high for c in labelled_project.audit().classes
    )


@pytest.mark.parametrize("ids", [None, "name"])
def test_labels_survive_rewritten_files(create_small_project, ids, tmp_path):
    project, rows = create_small_project(id=ids), create_small_project.rows
    teach_rows(project, rows, [7, 250, 251, 599], ids)
    shutil.rmtree(tmp_path / "few")
    changed = rows.filter(pl.col("name") != "J000250")
    for half, part in enumerate([changed[:399], changed[399:]]):
        (tmp_path / "few" / f"half={half}").mkdir(parents=True)
        part.reverse().write_parquet(tmp_path / "few" / f"half={half}" / "all.parquet")
    assert "(1)" in project.export(tmp_path / "out").note
    labelled = read_output(tmp_path / "out").drop_nulls("rarefind_label")
    assert sorted(labelled["name"]) == ["J000007", "J000251", "J000599"]
    assert labelled["kind"].equals(labelled["rarefind_label"], check_names=False)
    assert len(project.status().unmatched) == 1


def test_ids_survive_new_files_relink_and_cache_deletion(create_small_project, table, tmp_path):
    project = create_small_project()
    teach_rows(project, table, [7, 450])
    table[create_small_project.rows.columns][600:700].write_parquet(
        tmp_path / "few" / "half=0" / "00.parquet"
    )
    project.relink((tmp_path / "few").rename(tmp_path / "moved"))
    shutil.rmtree(get_cache_directory(project.path))
    assert project.status().items == 700
    names = [next(c.value for c in project.item(i).cells if c.column == "name") for i in (450, 600)]
    assert (names, list(project.labels)) == (["J000450", "J000600"], ["7", "450"])


def test_file_modified_after_listing_raises(create_small_project, tmp_path):
    project = create_small_project()
    create_small_project.rows[:200].reverse().write_parquet(
        tmp_path / "few" / "half=0" / "0.parquet"
    )
    with pytest.raises(RarefindError, match="has just changed"):
        project.search("J000007")


def test_commands_import_labels_scan_and_predict_from_an_archive(
    create_small_project, address, tmp_path
):
    def run_cli(*arguments):
        command = [*map(str, arguments), "--scheduler", address, "--json"]
        return json.loads(CliRunner().invoke(app, command, catch_exceptions=False).stdout)

    rows, path = create_small_project.rows, tmp_path / "zipped.rarefind"
    partly_labelled = rows.with_columns(known=pl.when(pl.int_range(600) % 20 == 7).then("kind"))
    directory = write_partitions(partly_labelled, tmp_path / "few", 200)
    url = f"zip://::{shutil.make_archive(tmp_path / 'few', 'zip', directory)}"
    assert (
        run_cli("init", url, "-p", path, "--labels", "known", "--ignore", "kind")["labelled"] == 30
    )
    assert sum(run_cli("scan", path)["predicted"].values()) == 600
    other = rows.select(pl.all().name.to_uppercase()).with_columns(pl.col("U").cast(pl.String))
    run_cli(
        "predict", path, write_partitions(other, tmp_path / "other", 200), "-o", tmp_path / "new"
    )
    run_cli("export", path, "-o", tmp_path / "old")
    old, new = read_output(tmp_path / "old"), read_output(tmp_path / "new")
    assert old["rarefind_predicted"].equals(new["rarefind_predicted"])
    assert (old["rarefind_predicted"] == rows["kind"]).mean() > 0.95


@pytest.mark.parametrize(
    ("name", "message"),
    [("out.csv", "folder of Parquet"), ("few/out", "change the source"), (".", "not empty")],
)
def test_export_rejects_invalid_or_occupied_output_path(
    create_small_project, tmp_path, name, message
):
    with pytest.raises(RarefindError, match=message):
        create_small_project().export(tmp_path / name)


def test_unsupported_source_raises_and_creates_no_files(create_small_project, address, tmp_path):
    def assert_create_raises(message, source, **options):
        with pytest.raises(RarefindError, match=message):
            Project.create(tmp_path / "p.rarefind", source, scheduler=address, **options)
        assert not list(tmp_path.glob("p.*"))

    assert_create_raises("no Parquet files", tmp_path)
    assert_create_raises("default method", tmp_path, method="adaptive")
    assert_create_raises("password", "file://me:secret@/data")
    assert_create_raises(
        "repeats",
        SourceSpec(write_partitions(create_small_project.rows, tmp_path / "few"), id="field"),
    )
    (tmp_path / "few" / "bad.parquet").write_text("no")
    assert_create_raises(r"bad\.parquet cannot be read", tmp_path / "few")


def test_worker_version_mismatch_raises(address, monkeypatch):
    client_pid = os.getpid()
    monkeypatch.setattr(workers, "version", lambda _: "2" if os.getpid() == client_pid else "1")
    with pytest.raises(RarefindError, match="Install rarefind 2 on every worker"):
        WorkerPool(address).thread_count  # noqa: B018


def test_duplicate_id_outside_sample_raises(table, address, tmp_path, monkeypatch):
    monkeypatch.setattr("rarefind.project.cluster.ids.ROWS_PER_BUCKET", 20_000)
    duplicated = table.with_columns(table["name"].clone().scatter(_find_unsampled_row(), "J000001"))
    spec = SourceSpec(write_partitions(duplicated, tmp_path / "sky"), id="name")
    with pytest.raises(RarefindError, match="'J000001' repeats"):
        Project.create(tmp_path / "p.rarefind", spec, scheduler=address)


def test_local_cluster_requires_its_tls_credentials():
    import ssl

    from distributed import Client, Security

    with start_local_cluster(1) as tls_cluster:
        assert tls_cluster.scheduler_address.startswith("tls://127.0.0.1")
        with pytest.raises((OSError, ssl.SSLError)):
            Client(tls_cluster.scheduler_address, security=Security.temporary(), timeout=1)
        with Client(tls_cluster, set_as_default=False) as client:
            assert client.submit(abs, -1).result() == 1


def test_failed_task_is_retried(address, tmp_path):
    def fail_once(file):
        if not file.exists():
            file.touch()
            raise OSError("The storage is busy.")
        return file.name

    workers = WorkerPool(address)
    assert list(workers.map(fail_once, [tmp_path / "tried"], "")) == ["tried"]
    workers.close()


def test_labels_survive_edit_of_column_that_role_ignored(create_small_project, tmp_path):
    rows = create_small_project.rows.with_columns(score=pl.int_range(600) / 7)
    project = create_small_project(rows)
    teach_rows(project, rows, [7, 250])
    project.decide(599, rows["kind"][599])
    project.set_role("score", "ignored")
    shutil.rmtree(tmp_path / "few")
    write_partitions(rows.with_columns(pl.col("score") * 10), tmp_path / "few", 200)
    project.export(tmp_path / "out")
    labelled = read_output(tmp_path / "out").drop_nulls("rarefind_label").sort("name")
    expected = [("J000007", "answer"), ("J000250", "answer"), ("J000599", "decision")]
    assert labelled.select("name", "rarefind_origin").rows() == expected
