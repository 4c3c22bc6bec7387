"""End-to-end contract of every kind. A new kind adds one function to `SOURCE_FACTORIES`."""

import json
import shutil

import numpy as np
import polars as pl
import pytest
from fastapi.testclient import TestClient
from PIL import Image

import rarefind
from rarefind import Project, kinds
from rarefind.project.live.run import StreamRunner
from rarefind.project.prediction import write_predictions
from rarefind.sources.spec import SourceSpec
from rarefind.web.guard import RequestGuard
from rarefind.web.host import create_app
from rarefind.web.pages import STATIC_DIRECTORY
from rarefind.web.report import render_report
from rarefind.web.server import create_routers, get_template_name

N_ITEMS, RARE_ROWS = 60, (7, 23, 41, 58)


def create_table(directory, rng, write_video):
    kg = [rng.normal(400 if n in RARE_ROWS else 20, 2) for n in range(N_ITEMS)]
    pl.DataFrame({"kg": kg, "cm": rng.random(N_ITEMS)}).write_csv(directory / "parcels.csv")
    return SourceSpec(directory / "parcels.csv"), set(map(str, RARE_ROWS))


def create_text(directory, rng, write_video):
    normal_text, rare_text = (
        "please send my new card by post today",
        "fire alarm smoke in server room now",
    )
    for n in range(N_ITEMS):
        words = rng.permutation((rare_text if n in RARE_ROWS else normal_text).split())[:5]
        (directory / f"{n}.txt").write_text(" ".join(words))
    return SourceSpec(directory), {f"{n}.txt" for n in RARE_ROWS}


def create_images(directory, rng, write_video):
    stripes = 200 * (np.arange(32) // 4 % 2) + np.zeros((32, 1))
    for n in range(N_ITEMS):
        pixels = (stripes.T if n in RARE_ROWS else stripes) + rng.integers(30, size=(32, 32))
        Image.fromarray(pixels.astype(np.uint8)).save(directory / f"{n}.png")
    return SourceSpec(directory), {f"{n}.png" for n in RARE_ROWS}


def create_embeddings(directory, rng, write_video):
    topics = [3 if n in RARE_ROWS else n % 3 for n in range(N_ITEMS)]
    vectors = 3 * rng.normal(size=(4, 32))[topics] + rng.normal(size=(N_ITEMS, 32))
    np.save(directory / "vectors.npy", vectors)
    return SourceSpec(directory / "vectors.npy", as_embedding=True), set(map(str, RARE_ROWS))


def create_sequences(directory, rng, write_video):
    normal_calls, rare_calls = (
        ["open", "read", "seek", "close"],
        ["fork", "exec", "chmod", "connect"],
    )
    runs = (
        rng.choice(rare_calls if n in RARE_ROWS else normal_calls, 12).tolist()
        for n in range(N_ITEMS)
    )
    (directory / "runs.jsonl").write_text("".join(json.dumps({"calls": r}) + "\n" for r in runs))
    return SourceSpec(directory / "runs.jsonl"), set(map(str, RARE_ROWS))


def create_log(directory, rng, write_video):
    normal_template, rare_template = (
        "INFO sent {} bytes to 10.0.0.{} in zone-{}",
        "ERROR disk {} has failed in bay {}",
    )
    lines = [
        (rare_template if n in RARE_ROWS else normal_template).format(
            *rng.integers(100, 200, 2), chr(103 + n % 15)
        )
        for n in range(N_ITEMS)
    ]
    (directory / "app.log").write_text(
        "".join(f"2026-01-02 10:00:{n:02} {t}\n" for n, t in enumerate(lines))
    )
    return SourceSpec(directory / "app.log"), set(map(str, RARE_ROWS))


def create_video(directory, rng, write_video):
    return SourceSpec(write_video(directory / "gate.mp4", 16, dash=(4, 7))), {
        f"gate.mp4@{s}" for s in "456"
    }


def create_signal(directory, rng, write_video):
    t = np.arange(N_ITEMS * 200) / 200
    fault_tone = np.isin(t.astype(int), RARE_ROWS) * np.sin(400 * t)
    vibration = np.sin(60 * t) + fault_tone + rng.normal(0, 0.1, len(t))
    pl.DataFrame({"t": t, "g": vibration}).write_csv(directory / "pump.csv")
    return SourceSpec(directory / "pump.csv", signal="t", window=1), set(map(str, RARE_ROWS))


SOURCE_FACTORIES = (
    create_table,
    create_text,
    create_images,
    create_embeddings,
    create_sequences,
    create_log,
    create_video,
    create_signal,
)
SOURCES = {factory.__name__.removeprefix("create_"): factory for factory in SOURCE_FACTORIES}


def test_every_kind_has_source_factory_and_view_module():
    assert {kind.name for kind in kinds.KINDS} == set(SOURCES)
    assert all((STATIC_DIRECTORY / f"items/{k.view}.js").exists() for k in kinds.KINDS if k.view)


@pytest.fixture(scope="module", params=SOURCES)
def labelled_project(request, tmp_path_factory, write_video):
    directory = tmp_path_factory.mktemp(request.param)
    (directory / "data").mkdir()
    spec, rare_ids = SOURCES[request.param](
        directory / "data", np.random.default_rng(0), write_video
    )
    with Project.create(directory / "p.rarefind", spec) as project:
        assert project.status().kind == request.param
        for _ in range(10):
            id = project.ask().id
            project.teach(id, "rare" if id in rare_ids else "normal")
        yield project, spec, rare_ids


def test_export_predicts_rare_class_and_includes_labels(labelled_project, tmp_path):
    project, _, rare_ids = labelled_project
    project.export(tmp_path / "all.parquet")
    rows = pl.read_parquet(tmp_path / "all.parquet").cast({"rarefind_id": pl.String})
    assert set(rows.filter(rarefind_predicted="rare")["rarefind_id"]) == rare_ids
    assert dict(rows.select("rarefind_id", "rarefind_label").drop_nulls().rows()) == project.labels


def test_predict_on_source_matches_export(labelled_project, tmp_path):
    project, spec, _ = labelled_project
    project.export(tmp_path / "all.parquet")
    project.predict(spec, tmp_path / "new.parquet")
    columns = ["rarefind_predicted", "rarefind_confidence", "rarefind_unfamiliar"]
    expected, actual = (
        pl.read_parquet(tmp_path / f"{n}.parquet", columns=columns) for n in ("all", "new")
    )
    assert expected.equals(actual)


def test_undo_and_reopen_restore_same_question(labelled_project):
    project = labelled_project[0]
    question = project.ask()
    project.teach(question.id, "mistake")
    project.undo()
    with Project.open(project.path) as reopened_project:
        assert project.ask() == reopened_project.ask() == question


def test_api_and_report_render_items(labelled_project):
    project, _, rare_ids = labelled_project
    guard = RequestGuard("127.0.0.1")
    client = TestClient(
        create_app(create_routers(project), get_template_name(project), guard), "http://127.0.0.1"
    )

    def get_route(route, **parameters):
        return client.get(f"/api/{route}", params=parameters | {"token": guard.token})

    id, status = min(rare_ids), get_route("status").json()
    item = get_route("item", id=id).json()
    assert item["cells"] and item["neighbours"]
    assert get_route("picture", id=id, size=64).is_success == item["has_picture"]
    assert get_route("details", id=id).is_success
    assert get_route("media", id=id).is_success == (status["view"] == "clip")
    assert get_route("timeline").is_success == status["has_timeline"]
    assert {summary["name"] for summary in get_route("classes").json()} == {"normal", "rare"}
    assert get_route("map").json() and "rare" in render_report(project)


def test_sequence_item_joins_tokens_with_arrows(tmp_path):
    spec, _ = create_sequences(tmp_path, np.random.default_rng(0), None)
    with Project.create(tmp_path / "p.rarefind", spec) as project:
        assert project.item(0).cells[0].value.count(" → ") == 11


def test_saved_classifier_predictions_match_project(labelled_project, tmp_path):
    project, spec, _ = labelled_project
    project.predict(spec, tmp_path / "project.csv")
    project.save(tmp_path / "model")
    model = rarefind.load(tmp_path / "model")
    write_predictions(model, SourceSpec(spec.path), tmp_path / "model.csv")
    assert (tmp_path / "model.csv").read_text() == (tmp_path / "project.csv").read_text()
    assert (
        model.predict(spec.path).tolist()
        == pl.read_csv(tmp_path / "model.csv")["rarefind_predicted"].to_list()
    )


def test_warm_started_stream_alarms_immediately_and_saves_classifier(labelled_project, tmp_path):
    project, spec, rare_ids = labelled_project
    expected = project.predict(spec)["rarefind_predicted"] == "rare"
    classifier, alarms = project.backend.build_classifier(), []
    with Project.create_live(
        tmp_path / "w.rarefind", SourceSpec(spec.path), rate=0.2, start=classifier
    ) as live:
        StreamRunner(live, alarms.extend, print, grouped=False).watch_to_end()
        assert [int(alarm["id"]) for alarm in alarms] == expected.arg_true().to_list()
        live.teach(alarms[0]["id"], "rare")
        id = next(q.id for q in live.questions(50) if not expected[int(q.id)])
        assert (
            (live.render_picture(id, 64) is not None)
            == live.item(id).has_picture
            == project.item(min(rare_ids)).has_picture
        )
        live.teach(id, "normal")
        assert live.export(tmp_path / "answers.csv").rows == 2
    shutil.rmtree(live.backend.cache_directory)
    with Project.open(live.path) as reopened_project:
        reopened_project.save(tmp_path / "model")
    assert (
        rarefind.load(tmp_path / "model").predict(spec.path) == "rare"
    ).tolist() == expected.to_list()
