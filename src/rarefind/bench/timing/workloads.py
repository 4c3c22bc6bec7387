"""The timed workloads. Each group runs in an empty directory on an input of `input_size`."""

from collections.abc import Callable
from functools import partial
from itertools import cycle
from pathlib import Path
from time import perf_counter
from urllib.parse import quote

import numpy as np
from sklearn.feature_extraction.text import CountVectorizer

from rarefind.bench.timing import samples
from rarefind.bench.timing.profiler import FeatureProfiler, FeatureTiming
from rarefind.features.prepare import prepare
from rarefind.pool.finder import Finder
from rarefind.pool.methods import all_methods
from rarefind.project.project import Project
from rarefind.project.saved import load
from rarefind.sources.open import open_source
from rarefind.sources.spec import SourceSpec
from rarefind.stream.finder import StreamFinder
from rarefind.topics.model import RareTopicModel

PROJECT_PATH, SOURCE_PATH = "timed.rarefind", "table.csv"
STEP_FEATURE = "label and see the next item"
N_STEPS = 20


def time_project(profiler: FeatureProfiler, input_size: int) -> None:
    true_labels = _create_project(profiler, input_size, n_classes=10, n_labels=150)
    spec = SourceSpec(SOURCE_PATH, ignore=("label",))
    profiler.time_call("read a CSV file", lambda: Project.create("a.rarefind", spec).close())
    profiler.time_command(
        "read a CSV file", "init", SOURCE_PATH, "--ignore", "label", "-p", "b.rarefind"
    )
    profiler.time_call("first question", Project.open("a.rarefind").ask)
    profiler.time_command("first question", "ask", "b.rarefind")
    _time_labelling_loop(profiler, true_labels)
    _time_review(profiler, true_labels[0])
    _time_deployment(profiler, SOURCE_PATH)
    with Project.open(PROJECT_PATH) as project:
        project.ask()
        profiler.time_call(
            "100 answers of a model", lambda: project.consult(lambda _: true_labels[0], calls=100)
        )


def _time_review(profiler: FeatureProfiler, label: str) -> None:
    with Project.open(PROJECT_PATH) as project:
        project.ask()
        jobs: dict[str, Callable[[], object]] = {
            "batch of 10": lambda: project.questions(10),
            "collect": lambda: project.ask(label),
            "undo": lambda: (project.undo(), project.ask()),
            "classes": project.classes,
            "map": project.map,
            "more like this": lambda: project.more_like(label),
            "doubts": project.doubts,
            "search, no match": lambda: project.search("nowhere"),
            "export CSV": lambda: project.export("out.csv"),
            "export Parquet": lambda: project.export("out.parquet"),
            "predict": lambda: project.predict(SOURCE_PATH, "new.parquet"),
        }
        for feature, job in jobs.items():
            profiler.time_call(feature, job)
    for feature, (command, *arguments) in {
        "batch of 10": ["ask", "-n", "10"],
        "collect": ["ask", "--collect", label],
        "undo": ["undo"],
        "more like this": ["more", label],
        "search, no match": ["search", "nowhere"],
        "export CSV": ["export", "-o", "out.csv"],
        "predict": ["predict", SOURCE_PATH, "-o", "new.parquet"],
        "report": ["report", "-o", "report.html"],
    }.items():
        profiler.time_command(feature, command, PROJECT_PATH, *arguments)
    with profiler.serve_page(PROJECT_PATH) as (time_request, request):
        profiler.timings.pop()  # reopening was timed above
        time_request("undo", lambda: (request("undo", {}), request("question")))
        for feature, path in {
            "collect": f"question?collect={quote(label)}",
            "status": "status",
            "history": "history?n=50",
            "classes": "classes",
            "map": "map",
            "more like this": f"more-like?n=24&label={quote(label)}",
            "doubts": "doubts",
            "search, no match": "search?n=50&text=nowhere",
            "export CSV": "export?format=csv",
            "report": "report",
        }.items():
            time_request(feature, partial(request, path))


def _time_deployment(profiler: FeatureProfiler, source: str) -> None:
    with Project.open(PROJECT_PATH) as project:
        profiler.time_call("save", lambda: project.save("a.model"))
    profiler.time_call("load and predict", lambda: load("a.model").predict(source))
    profiler.time_command("save", "save", PROJECT_PATH, "-o", "b.model")
    profiler.time_command("load and predict", "predict", "b.model", source, "-o", "new.parquet")
    profiler.time_command(
        "watch --from", "watch", source, "--from", "b.model", "--no-follow", "--no-serve"
    )


def time_many_labels(
    profiler: FeatureProfiler, input_size: int, n_classes: int, n_labels: int
) -> None:
    profiler.feature_prefix = f"{n_labels:,} labels, {n_classes} classes: "
    _time_labelling_loop(
        profiler, true_labels := _create_project(profiler, input_size, n_classes, n_labels)
    )
    _time_review(profiler, true_labels[0])


def time_logs(profiler: FeatureProfiler, input_size: int) -> None:
    profiler.feature_prefix, profiler.input_description = "log: ", f"{input_size:,} lines"
    _time_end_to_end(profiler, SourceSpec(str(samples.write_log(Path("service.log"), input_size))))


def time_signals(profiler: FeatureProfiler, input_size: int) -> None:
    profiler.feature_prefix, profiler.input_description = "sound: ", f"{input_size:,} samples"
    _time_end_to_end(profiler, SourceSpec(str(samples.write_sound(Path("pump.wav"), input_size))))


def _time_end_to_end(profiler: FeatureProfiler, spec: SourceSpec) -> None:
    with profiler.time_call("read", lambda: Project.create(PROJECT_PATH, spec)) as project:
        profiler.time_call("first question", project.ask)
        labels = cycle("aaab")
        profiler.time_call(
            STEP_FEATURE, lambda: project.teach(project.ask().id, next(labels)), N_STEPS
        )
    profiler.time_command("reopen and ask", "ask", PROJECT_PATH)
    with profiler.serve_page(PROJECT_PATH) as (time_request, request):
        item_id = quote(request("question")["question"]["id"])
        time_request("an item's surroundings", partial(request, f"details?id={item_id}"))
    _time_deployment(profiler, spec.path)


def time_cold_start(profiler: FeatureProfiler, input_size: int) -> None:
    _create_project(profiler, input_size, n_classes=10, n_labels=150)
    cache_directory = str(Path("numba").absolute())
    profiler.time_command(
        "ask, with an empty Numba cache", "ask", PROJECT_PATH, NUMBA_CACHE_DIR=cache_directory
    )


def time_methods(profiler: FeatureProfiler, input_size: int) -> None:
    profiler.input_description, (values, classes) = (
        f"{input_size:,} rows",
        samples.make_clusters(input_size),
    )

    def run_method(method: str) -> None:
        finder = Finder(values, method)
        for _ in range(N_STEPS):
            finder.teach(row := finder.ask(), classes[row])

    for method in all_methods():
        profiler.time_call(
            f"method {method}: start and {N_STEPS} questions", partial(run_method, method)
        )


def time_offline_encoders(profiler: FeatureProfiler, input_size: int) -> None:
    _time_encoders(profiler, 10 * input_size, input_size, "tfidf", "pixels", "gradients")


def time_pretrained_encoders(profiler: FeatureProfiler, input_size: int) -> None:
    _time_encoders(profiler, 10 * input_size, input_size, "minilm", "dinov2")


def time_streams(profiler: FeatureProfiler, input_size: int) -> None:
    profiler.input_description, table = f"{input_size:,} items", samples.make_table(input_size)
    items, true_labels = table.drop("label"), table["label"].to_list()
    items.write_csv(SOURCE_PATH)

    def run_stream() -> None:
        stream = StreamFinder(rate=0.002)
        for item, label in zip(items.iter_rows(named=True), true_labels, strict=True):
            if stream.wants(item):
                stream.teach(item, label)

    profiler.time_call("stream", run_stream)
    profiler.time_command("stream", "watch", SOURCE_PATH, "--no-follow", "--no-serve")


def time_video(profiler: FeatureProfiler, input_size: int) -> None:
    profiler.input_description, file = (
        f"{input_size} s of 640 x 360",
        samples.write_video(Path("film.avi"), input_size),
    )
    profiler.time_call("video: first question", lambda: Project.create("a.rarefind", file).ask())
    profiler.time_command("video: watch", "watch", file, "--no-follow", "--no-serve")


def time_topics(profiler: FeatureProfiler, input_size: int) -> None:
    profiler.input_description, documents = (
        f"{input_size:,} texts of 100 words",
        samples.make_documents(input_size, 100),
    )
    documents.write_csv(SOURCE_PATH)
    counts, model = CountVectorizer().fit_transform(documents["text"]), RareTopicModel()
    profiler.time_call("topics: fit", lambda: model.fit(counts, documents["label"].to_numpy()))
    profiler.time_call("topics: scan", lambda: model.predict(counts))
    profiler.time_command("topics: fit", "events", "fit", SOURCE_PATH, "-o", "events.npz")
    profiler.time_command("topics: scan", "events", "scan", "events.npz", SOURCE_PATH)


def _create_project(
    profiler: FeatureProfiler, input_size: int, n_classes: int, n_labels: int
) -> list[str]:
    """Create a project with `n_labels` labelled rows and a warm cache. Return the true labels."""
    profiler.input_description, table = (
        f"{input_size:,} rows",
        samples.make_table(input_size, n_classes),
    )
    table.write_csv(SOURCE_PATH)
    true_labels = table["label"].to_list()
    with Project.create(PROJECT_PATH, SourceSpec(SOURCE_PATH, ignore=("label",))) as project:
        with project.annotation_store.database.transaction():
            for row in range(n_labels):
                project.annotation_store.record_answers("label", {str(row): true_labels[row]})
        project.backend.load_model()
    return true_labels


def _time_labelling_loop(profiler: FeatureProfiler, true_labels: list[str]) -> None:
    with Project.open(PROJECT_PATH) as project:
        item_id = profiler.time_call("reopen and ask", project.ask).id
        profiler.timings += _time_project_overhead(project, true_labels, profiler.input_description)

        def run_library_step() -> None:
            item_id = project.ask().id
            project.item(item_id)
            project.teach(item_id, true_labels[int(item_id)])

        project.item(item_id)
        profiler.time_call(STEP_FEATURE, run_library_step, N_STEPS)
    profiler.time_command("status", "status", PROJECT_PATH)
    profiler.time_command("reopen and ask", "ask", PROJECT_PATH)
    profiler.time_command("teach", "teach", PROJECT_PATH, len(true_labels) - 1, true_labels[-1])
    with profiler.serve_page(PROJECT_PATH) as (time_request, request):
        item_ids = [request("question")["question"]["id"]]

        def run_page_step() -> None:
            request("teach", {"id": item_ids[-1], "label": true_labels[int(item_ids[-1])]})
            item_ids.append(request("question")["question"]["id"])

        time_request(STEP_FEATURE, run_page_step, N_STEPS)


def _time_project_overhead(
    project: Project, true_labels: list[str], input_description: str
) -> list[FeatureTiming]:
    """Time label to next question, alternating `project` and a `Finder` with the same labels."""
    with project.backend.acquire_display() as display:
        finder = Finder(display.model.vectors)
        finder.restore(display.model.labels)
    item_id, _ = project.ask().id, finder.ask()
    timestamps = []
    for _ in range(N_STEPS):
        start = perf_counter()
        finder.teach(int(item_id), true_labels[int(item_id)])
        finder.questions(1)
        split_time = perf_counter()
        project.teach(item_id, true_labels[int(item_id)])
        item_id = project.ask().id
        timestamps.append((start, split_time, perf_counter()))
    return [
        FeatureTiming(
            f"label to next question, in a {name}",
            "library",
            input_description,
            float(seconds),
            None,
        )
        for name, seconds in zip(
            ("Finder", "Project"), np.median(np.diff(timestamps), 0), strict=True
        )
    ]


def _time_encoders(
    profiler: FeatureProfiler, n_texts: int, n_images: int, text_encoder: str, *image_encoders: str
) -> None:
    def time_encoder(path: object, encoder: str) -> None:
        spec = SourceSpec(str(path), encoder=encoder)
        profiler.time_call(f"encoder {encoder}", lambda: prepare(open_source(spec)))

    profiler.input_description = f"{n_texts:,} texts"
    samples.make_documents(n_texts, 20).select("text").write_parquet("texts.parquet")
    time_encoder("texts.parquet", text_encoder)
    profiler.input_description = f"{n_images:,} JPEG files"
    directory = samples.write_images(Path("pictures"), n_images)
    for encoder in image_encoders:
        time_encoder(directory, encoder)
