"""Benchmarks of a simulated model as a labeller, and of concurrent users."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from rarefind.bench import inputs
from rarefind.errors import import_optional
from rarefind.features.encoders.projection import normalise_rows
from rarefind.project.project import Project
from rarefind.project.team.model_labelling import Labeller, LabelRequest
from rarefind.simulation.metrics import compute_mean_recall
from rarefind.simulation.task import SimulationTask
from rarefind.sources.spec import SourceSpec
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.result_table import ResultTable
from rarefind.web.host import serve_in_background
from rarefind.web.server import create_routers, get_template_name

MODEL_CALLS = 600


def make_noisy_labeller(values: Floats, labels: Ints, model_accuracy: float, seed: int) -> Labeller:
    """Return a labeller with `model_accuracy`, whose errors favour similar and frequent classes."""
    names, counts = np.unique(labels, return_counts=True)
    centres = normalise_rows(np.array([values[labels == name].mean(axis=0) for name in names]))
    confusion_weights = np.exp(5 * centres @ centres.T) * counts * (1 - np.eye(len(names)))

    def answer_request(request: LabelRequest) -> str:
        rng, true_label = np.random.default_rng([seed, int(request.id)]), labels[int(request.id)]
        weights = confusion_weights[np.searchsorted(names, true_label)]
        is_correct = rng.random() < model_accuracy
        return f"class {true_label if is_correct else rng.choice(names, p=weights / weights.sum())}"

    return answer_request


def measure_assisted_recall(
    task: SimulationTask, n_labels: int, model_accuracy: float | None, seed: int
) -> float:
    """Return the mean recall after `n_labels` human labels. `model_accuracy=None` uses no model."""
    with TemporaryDirectory() as directory:
        np.save(file := Path(directory, "pool.npy"), task.pool)
        spec = SourceSpec(str(file), as_embedding=True)
        with Project.create(Path(directory, "a.rarefind"), spec, seed=seed) as project:
            if model_accuracy is not None:
                project.consult(
                    make_noisy_labeller(task.pool, task.pool_labels, model_accuracy, seed),
                    MODEL_CALLS,
                )
            for _ in range(n_labels):
                project.teach(
                    item_id := project.ask().id, f"class {task.pool_labels[int(item_id)]}"
                )
            predictions = project.backend.build_classifier().predict(task.test)
    return compute_mean_recall(np.char.add("class ", task.test_labels.astype(str)), predictions)


def benchmark_model_labeller(
    data_directory: Path | None, cache_directory: Path, seeds: range
) -> ResultTable:
    trials = {
        "50 alone": (50, None),
        "150 alone": (150, None),
        "50, model 85%": (50, 0.85),
        "50, model 40%": (50, 0.4),
    }
    rows: list[dict[str, Any]] = []
    for name in "clinc150", "trec50", "banking77":
        tasks = [
            (inputs.load_encoded_task(name, None, seed, data_directory, cache_directory), seed)
            for seed in seeds
        ]
        runs = {
            title: [measure_assisted_recall(task, *values, seed) for task, seed in tasks]
            for title, values in trials.items()
        }
        rows.append(
            {"set": name} | {title: float(np.mean(values)) for title, values in runs.items()}
        )
    return ResultTable(
        f"Mean recall, in percent, with {MODEL_CALLS} answers from a simulated model", rows
    )


def benchmark_concurrent_latency(
    n_users: int = 10, n_answers: int = 15, think_time: float = 2
) -> ResultTable:
    """Time each user from sending an answer to receiving the next item, on 10,000 rows."""
    httpx, rng = import_optional("httpx", "dev"), np.random.default_rng(0)
    labels = rng.geometric(0.5, 10_000).clip(max=8)
    rows = pl.DataFrame(rng.normal(size=(9, 20))[labels] + rng.normal(size=(10_000, 20)))
    with (
        TemporaryDirectory() as directory,
        Project.create(Path(directory, "a.rarefind"), rows) as project,
    ):
        for _ in range(10):
            project.teach(item_id := project.ask().id, f"class {labels[int(item_id)]}")
        with serve_in_background(
            create_routers(project),
            get_template_name(project),
            resolve_guest=project.find_guest_by_token,
        ) as url:

            def simulate_user(user: int) -> list[float]:
                token, latencies_ms = project.invite(f"guest {user}"), []
                with httpx.Client(
                    base_url=url.partition("?")[0], params={"token": token}, trust_env=False
                ) as client:
                    item_id = client.get("api/question").json()["item"]["id"]
                    for step, delay_factor in enumerate(
                        np.random.default_rng(user).uniform(0.5, 1.5, n_answers)
                    ):
                        time.sleep(think_time * delay_factor)
                        start = time.perf_counter()
                        payload = {
                            "id": item_id,
                            "label": f"class {labels[int(item_id)]}",
                            "key": f"{user}:{step}",
                        }
                        client.post("api/teach", json=payload).raise_for_status()
                        item_id = client.get("api/question").json()["item"]["id"]
                        latencies_ms.append(1000 * (time.perf_counter() - start))
                return latencies_ms

            with ThreadPoolExecutor(n_users) as executor:
                latencies_ms = np.concatenate(list(executor.map(simulate_user, range(n_users))))
    row = dict(
        zip(
            ("median", "95th percentile", "worst"),
            np.quantile(latencies_ms, [0.5, 0.95, 1]).tolist(),
            strict=True,
        )
    )
    return ResultTable(
        f"Milliseconds to the next item, for {n_users} people who answer every {think_time} s",
        [row],
    )
