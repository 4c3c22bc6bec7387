"""Video benchmarks: the default method on recordings, and published strategies on a stream."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
from sklearn.metrics import roc_auc_score

from rarefind.bench import datasets
from rarefind.features.motion.regions import (
    ClipActivity,
    compute_direction_words,
    find_regions,
    iter_clip_activities,
)
from rarefind.features.motion.scene import SceneModel
from rarefind.features.vectors import Vectors
from rarefind.kinds import detect_kind, open_items
from rarefind.kinds.video.recordings import SceneIndex
from rarefind.kinds.video.scores import compute_clip_scores, fit_scoring
from rarefind.pool.finder import Finder
from rarefind.project.live.run import StreamRunner
from rarefind.project.project import Project
from rarefind.simulation.metrics import compute_mean_recall
from rarefind.simulation.video import (
    NORMAL,
    LabelledVideo,
    VideoDataset,
    compute_frame_auroc,
    simulate_video,
)
from rarefind.sources.media.video import VideoReader
from rarefind.sources.spec import SourceSpec
from rarefind.stream.finder import StreamFinder
from rarefind.stream.methods import DISCRETE_METHODS
from rarefind.utils.arrays import Floats
from rarefind.utils.progress import track_progress
from rarefind.utils.result_table import ResultTable

DATASETS = {"Ped1": "ucsd-ped1", "Ped2": "ucsd-ped2", "UMN": "umn"}
BUDGET = 50
PUBLISHED_AREAS = {
    "adaptive": (12.26, 16.52),
    "bayes-random": (11.75, 15.22),
    "likelihood": (11.87, 16.52),
    "qbc-entropy": (11.83, 16.37),
    "qbc-prior": (11.90, 16.40),
    "interleave": (11.95, 16.33),
}
"""The talk's areas on MIT Traffic and QMUL Junction, in an unknown unit: compare ratios only."""
DATASET_NOTE = (
    "This is other footage than the talk's (MIT Traffic and QMUL Junction), so its figures are "
    "context and not targets."
)
_DEFAULT_METHOD = "auto, on the default features"


def benchmark_video_accuracy(data_directory: Path | None, n_seeds: int) -> Iterator[ResultTable]:
    pool_rows: list[dict[str, Any]] = []
    curves: dict[str, dict[str, Floats]] = {}
    for name, subdirectory in DATASETS.items():
        directory = datasets.locate_dataset(f"video/{subdirectory}", data_directory)
        dataset = VideoDataset(directory, directory / "events.csv")
        auto_scores, random_scores = (
            [simulate_video(dataset, BUDGET, method, seed).auroc for seed in range(n_seeds)]
            for method in ("auto", "random")
        )
        dispersion = {
            "standard error": float(np.std(auto_scores) / np.sqrt(max(n_seeds - 1, 1))),
            "worst": min(auto_scores),
        }
        pool_rows.append(
            {"set": name, "auto": np.mean(auto_scores)}
            | dispersion
            | {"random": np.mean(random_scores)}
        )
        curves[name] = _compare_strategies(dataset, n_seeds)
    yield ResultTable(
        f"Recorded video: frame AUROC on unseen files after {BUDGET} labels ({n_seeds} seeds)",
        pool_rows,
    )

    def get_ratio(method: str, index: int) -> float | None:
        return (
            PUBLISHED_AREAS[method][index] / PUBLISHED_AREAS["bayes-random"][index]
            if method in PUBLISHED_AREAS
            else None
        )

    yield ResultTable(
        f"Video as a stream: mean height of the curve of frame AUROC over {BUDGET} labels",
        [
            {"strategy": method}
            | {name: float(runs[method].mean()) for name, runs in curves.items()}
            | {
                "over random": float(
                    np.mean([r[method].mean() / r["bayes-random"].mean() for r in curves.values()])
                )
            }
            | {"talk, MIT": get_ratio(method, 0), "talk, QMUL": get_ratio(method, 1)}
            for method in [*DISCRETE_METHODS, _DEFAULT_METHOD]
            if method != "unsupervised"
        ],
        f"The last three columns are ratios to bayes-random. {DATASET_NOTE}",
    )
    published_aurocs = {"unsupervised": 0.7153, "adaptive": 0.7720, _DEFAULT_METHOD: None}
    yield ResultTable(
        "Active against unsupervised: final frame AUROC",
        [
            {"method": method}
            | {name: float(runs[method][:, -1].mean()) for name, runs in curves.items()}
            | {"talk": published}
            for method, published in published_aurocs.items()
        ],
        f"The talk used 250 labels, against {BUDGET} here. {DATASET_NOTE}",
    )


def benchmark_junction(directories: Sequence[Path], n_seeds: int) -> Iterator[ResultTable]:
    """Evaluate on `directories` of traffic video, real or synthetic, each with an events.csv."""
    rows, curves = list[dict[str, Any]](), []
    for directory in directories:
        dataset = VideoDataset(directory, directory / "events.csv")
        recordings = [video.recording for video in dataset.videos]
        pool = SceneIndex(recordings).compute_vectors(recordings)
        for method, seed in product(("auto", "random", "watch"), range(n_seeds)):
            rows.append({"method": method} | _evaluate_on_junction(dataset, pool, method, seed))
        curves.append(_compare_strategies(dataset, n_seeds))
    means = pl.DataFrame(rows).group_by("method", maintain_order=True).mean()
    yield ResultTable("Unlabelled clips, after 100 labels", means.to_dicts())
    strategy_rows: list[dict[str, Any]] = [
        {"strategy": method}
        | {"mean AUROC": float(np.mean([dataset_curves[method] for dataset_curves in curves]))}
        | {
            "final AUROC": float(
                np.mean([dataset_curves[method][:, -1] for dataset_curves in curves])
            )
        }
        for method in curves[0]
    ]
    yield ResultTable(f"The talk's strategies, over {BUDGET} labels", strategy_rows, DATASET_NOTE)


def _evaluate_on_junction(
    dataset: VideoDataset, pool: Vectors, method: str, seed: int
) -> dict[str, float]:
    """Return one run's metrics. "watch" embeds each clip once, against the scene model so far."""
    true_labels, labels = (
        np.concatenate([video.clip_labels for video in dataset.videos]),
        dict[int, str](),
    )
    if method == "watch":
        scene, stream = SceneModel(), StreamFinder("auto", 100 / len(true_labels), seed)
        clip_vectors = []
        for recording in (video.recording for video in dataset.videos):
            for motion in map(recording.read_motion, range(recording.n_clips)):
                scene.add_motion(motion)
                clip_vectors.append(clip := scene.compute_features(motion).values)
                if stream.wants(clip) and len(labels) < 100:
                    stream.teach(
                        clip,
                        labels.setdefault(
                            len(clip_vectors) - 1, str(true_labels[len(clip_vectors) - 1])
                        ),
                    )
        scores, predictions = (
            stream.p_unusual(np.array(clip_vectors)),
            stream.predict(np.array(clip_vectors)),
        )
    else:
        finder = Finder(pool, method, seed)
        for _ in range(100):
            finder.teach(row := finder.ask(), labels.setdefault(row, str(true_labels[row])))
        scoring, lengths = (
            fit_scoring(pool, labels, NORMAL),
            [len(t.clip_labels) for t in dataset.videos],
        )
        scores, predictions = (
            compute_clip_scores(finder.build_classifier(), scoring, pool, lengths),
            finder.predict(pool),
        )
    is_unlabelled = ~np.isin(np.arange(len(true_labels)), list(labels))
    rare_classes, is_normal = (
        set(true_labels[is_unlabelled]) - {NORMAL},
        is_unlabelled & (true_labels == NORMAL),
    )

    def compute_auroc(is_positive: Any) -> float:
        return float(
            roc_auc_score(is_positive[is_positive | is_normal], scores[is_positive | is_normal])
        )

    return {
        "kinds met in 40": len(set(list(labels.values())[:40]) - {NORMAL}),
        "AUROC": compute_auroc(is_unlabelled & ~is_normal),
        "worst kind": min(
            compute_auroc(is_unlabelled & (true_labels == label)) for label in rare_classes
        ),
        "mean recall": float(
            compute_mean_recall(true_labels[is_unlabelled], np.asarray(predictions)[is_unlabelled])
        ),
    }


def benchmark_video_speed(data_directory: Path | None) -> ResultTable:
    file = datasets.locate_dataset("video/traffic/motorway.avi", data_directory)
    spec, duration = SourceSpec(str(file)), VideoReader(file).measure_duration()

    def run_watch(method: str) -> None:
        with TemporaryDirectory(prefix="rarefind-") as directory:
            project = Project.create_live(Path(directory) / "motorway.rarefind", spec, method)
            with project:
                StreamRunner(project, lambda _: None, lambda _: None).watch_to_end()

    rows: list[dict[str, Any]] = []
    jobs: dict[str, Callable[[], object]] = {
        "watch, default": lambda: run_watch("auto"),
        "watch, the paper's words": lambda: run_watch("adaptive"),
        "label, preparing the pool": lambda: detect_kind(source := open_items(spec)).encode(
            source, None
        ),
    }
    for job, function in jobs.items():
        function()  # Warm-up: imports and JIT.
        wall, cpu = time.perf_counter(), time.process_time()
        function()
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        rows.append({"job": job, "by the clock": duration / wall, "by CPU time": duration / cpu})
    return ResultTable(f"Times faster than real time on {file.name}, decoding included", rows)


def _compare_strategies(dataset: VideoDataset, n_seeds: int) -> dict[str, Floats]:
    """Return each strategy's AUROC after each label, shape (seeds, BUDGET)."""
    activities = {
        video.recording.file: list(
            iter_clip_activities(VideoReader(video.recording.file).iter_frames())
        )
        for video in track_progress(dataset.videos, "Computing flow", len(dataset.videos))
    }
    curves: dict[str, list[Floats]] = {}
    for seed in track_progress(range(n_seeds), "Streaming", n_seeds):
        rng = np.random.default_rng(seed)
        train, test_videos = dataset.split_train_test(rng)
        train = [train[index] for index in rng.permutation(len(train))]
        views = SceneIndex(video.recording for video in train)
        word_features = _encode_words(train, test_videos, activities)
        default_features = [
            views.compute_vectors([t.recording for t in subset]).values
            for subset in (train, test_videos)
        ]
        for method in DISCRETE_METHODS:
            curves.setdefault(method, []).append(
                _compute_auroc_curve(
                    StreamFinder(method, 1, seed), word_features, train, test_videos
                )
            )
        finder = StreamFinder("auto", min(BUDGET / len(default_features[0]), 1), seed)
        curves.setdefault(_DEFAULT_METHOD, []).append(
            _compute_auroc_curve(finder, default_features, train, test_videos)
        )
    return {method: np.array(runs) for method, runs in curves.items()}


def _encode_words(
    train: list[LabelledVideo],
    test_videos: list[LabelledVideo],
    activities: dict[Path, list[ClipActivity]],
) -> list[Any]:
    regions = find_regions(
        activity for video in train for activity in activities[video.recording.file]
    )
    return [
        np.array(
            [
                compute_direction_words(a, regions)
                for t in subset
                for a in activities[t.recording.file][: len(t.clip_labels)]
            ]
        )
        for subset in (train, test_videos)
    ]


def _compute_auroc_curve(
    finder: StreamFinder,
    values: Sequence[Floats],
    train: list[LabelledVideo],
    test_videos: list[LabelledVideo],
) -> Floats:
    """Return the frame AUROC after each label, padded to `BUDGET` with the final value.

    It starts from one normal and one unusual clip, because a committee needs two classes.
    """
    (stream, test), true_labels = (
        values,
        np.concatenate([video.clip_labels for video in train]).tolist(),
    )
    for index in (
        true_labels.index(NORMAL),
        next(index for index, label in enumerate(true_labels) if label != NORMAL),
    ):
        finder.teach(stream[index], true_labels[index])
    aurocs = []
    for item, label in zip(stream, true_labels, strict=True):
        if finder.wants(item):
            finder.teach(item, label)
            aurocs.append(compute_frame_auroc(test_videos, finder.p_unusual(test)))
            if len(aurocs) == BUDGET:
                break
    final_auroc = compute_frame_auroc(test_videos, finder.p_unusual(test))
    return np.array(aurocs + [final_auroc] * (BUDGET - len(aurocs)), float)
