"""Build the fixtures other than the team project. `generate.py` calls these.

Each `build_*` function writes a fixture to the working directory.
"""

import shutil
from pathlib import Path

import numpy as np
import polars as pl

from rarefind import Finder, Project, RareTopicModel
from rarefind.project.events.model import EventModel
from rarefind.sources.spec import SourceSpec

from . import generate_data as data
from .snapshots import watch_source

CLASS_NAMES = ["normal", "box", "tube", "anvil"]
SOURCE_CLASSES = [0, 0, 0, 0, 1, 0, 0, 0, 0, 2]
NEW_CLASSES = [0, 0, 1, 0, 2, 0, 3, 0]
VIDEO_CLASSES = [0] * 6 + [1] * 3 + [0] * 7
NEW_VIDEO_CLASSES = [0] * 5 + [1] * 2 + [0]


def build_project(write_source, item_count=40, cluster=False, **options):
    """Label the first half of up to 40 items, and save the project's classifier."""
    rng, is_video = np.random.default_rng(0), write_source is data.write_video
    classes = VIDEO_CLASSES if is_video else SOURCE_CLASSES * (item_count // 10)
    spec = SourceSpec(write_source("source", classes, rng), **options)
    write_source("new", NEW_VIDEO_CLASSES if is_video else NEW_CLASSES, rng)
    with Project.create("project.rarefind", spec, cluster=cluster) as project:
        item_ids = range(len(classes))
        if not cluster:
            project.export("ids.parquet")
            item_ids = pl.read_parquet("ids.parquet")["rarefind_id"]
            Path("ids.parquet").unlink()
        assert len(item_ids) == len(classes), f"The source has {len(item_ids)} items."
        for index in range(min(len(classes), 40) // 2):
            project.teach(item_ids[index], CLASS_NAMES[classes[index]])
        project.skip(item_ids[-1])
        project.junk(item_ids[-2])
        project.mark("box", True)
        project.save("classifier.model")


def build_array_classifier():
    """Save a `Finder`'s classifier, whose columns have no names and whose labels are integers."""
    rng = np.random.default_rng(0)
    values = data.sample_parcels(SOURCE_CLASSES * 20, rng).drop("depot").to_numpy()
    np.save("new.npy", data.sample_parcels(NEW_CLASSES, rng).drop("depot").to_numpy())
    finder = Finder(values)
    finder.restore(dict(enumerate(SOURCE_CLASSES * 2)))
    finder.save("classifier.model")


def build_stream(warm_start=False):
    """Watch a table, and answer some items. With `warm_start`, begin from a saved classifier."""
    rng, options = np.random.default_rng(1), []
    if warm_start:
        with Project.create(
            "pool.rarefind", data.write_parcels("pool", [0] * 99 + [1], rng)
        ) as pool:
            pool.teach_many([0, 1, 2], "normal")
            pool.teach(99, "box")
            pool.save("pool.model")
        options = ["--from", "pool.model"]
    classes = [0] * 400
    classes[300], classes[340], classes[380] = 1, 2, 1
    watch_source(data.write_parcels("source", classes, rng), *options)
    with Project.open("project.rarefind") as project:
        item_ids = {int(question.id) for question in project.questions(6)} | {300, 340}
        for item_id in sorted(item_ids):
            project.teach(item_id, CLASS_NAMES[classes[item_id]])
        project.rename("tube", "cylinder")
        project.mark("cylinder", warm_start)
        project.save("classifier.model")
    data.write_parcels("new", [0, 0, 1, 0, 2, 0, 1, 0], rng)
    for path in Path().glob("pool.*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def build_video_stream():
    rng = np.random.default_rng(0)
    watch_source(data.write_video("source", VIDEO_CLASSES, rng), "--rate", "1")
    with Project.open("project.rarefind") as project:
        for question in sorted(project.questions(16), key=lambda question: question.id):
            cells = {cell.column: cell.value for cell in project.item(question.id).cells}
            project.teach(question.id, CLASS_NAMES[VIDEO_CLASSES[int(float(cells["start"]))]])
    data.write_video("new", NEW_VIDEO_CLASSES, rng)


def build_event_models():
    rng = np.random.default_rng(0)
    for directory in "video", "tokens", "log", "text":
        for label in "normal", "event":
            Path("training", directory, label).mkdir(parents=True)
    for index in range(4):
        data.write_video(f"training/video/normal/{index}", [0] * 12, rng)
    data.write_video("training/video/event/0", [1] * 3, rng)
    data.write_video("new-video", NEW_VIDEO_CLASSES, rng)

    def write_tokens(stem, classes, rng):
        calls = (call for index in classes for call in data.SYSTEM_CALLS[index])
        Path(f"{stem}.txt").write_text("\n".join(calls))

    def write_text(stem, classes, rng):
        Path(f"{stem}.txt").write_text("\n".join(data.sample_sentence(i, rng) for i in classes))

    for name, write in {"tokens": write_tokens, "log": data.write_log, "text": write_text}.items():
        for index in range(15):
            write(f"training/{name}/normal/{index}", rng.choice([0, 2], 30), rng)
        write(f"training/{name}/event/0", [0, 2] * 5 + [1] * 4 + [2, 0] * 5, rng)
        write(f"new-{name}", [0, 2] * 40 + [1] * 4 + [2, 0] * 20, rng)
        ngrams = 2 if name == "tokens" else 1
        model = EventModel.fit(f"training/{name}", words=name, ngrams=ngrams, n_topics=3)
        model.save(f"{name}.npz")
    for name in "things", "motion", "place":
        model = EventModel.fit("training/video", words=name, n_topics=3)
        model.save(f"{name}.npz")
    # The vocabulary `things` has two modes: words of tracked objects, and words of moving cells.
    assert not EventModel.load("things.npz").words.cells
    data.write_video("training/video/event/0", [1], rng)
    model = EventModel.fit("training/video", words="things", n_topics=3)
    assert model.words.cells
    model.save("things-without-objects.npz")
    shutil.rmtree("training")

    rates = np.array([[8, 8, 4, 4, 0, 0], [8, 8, 4, 4, 6, 6]])
    model = RareTopicModel(n_topics=2, typical="normal", seed=0)
    model.fit(rng.poisson(rates[[0] * 50 + [1]]), ["normal"] * 50 + ["event"]).save("counts.npz")
    np.save("new-counts.npy", rng.poisson(rates))


def build_question_data():
    rng = np.random.default_rng(0)
    pool_classes = rng.permutation(np.repeat(range(4), [160, 25, 10, 5]))
    stream_classes = rng.choice(4, 300, p=[0.9, 0.05, 0.03, 0.02])
    for name, classes in ("pool", pool_classes), ("stream", stream_classes):
        values = rng.normal(8 * np.eye(4)[classes, 1:]).round(3)
        labels = pl.Series("label", np.array(CLASS_NAMES)[classes])
        pl.DataFrame(values, ["x", "y", "z"]).with_columns(labels).write_csv(f"{name}.csv")
