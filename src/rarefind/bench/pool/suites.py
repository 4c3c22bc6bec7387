"""The benchmark's task suites: public tables, and synthetic problems that stress a default."""

from pathlib import Path

import numpy as np
from platformdirs import user_cache_path
from sklearn.datasets import load_digits

from rarefind.bench import inputs, synthetic, tasks
from rarefind.bench.tasks import PAPER_DATASETS
from rarefind.errors import RarefindError
from rarefind.simulation.task import SimulationTask, split_task
from rarefind.utils.arrays import Ints

DESIGN_DATASETS = (
    *("abalone", "anneal", "krvsk", "letter", "nursery", "obesity", "primary-tumor"),
    *("satellite", "segment", "soybean", "splice", "vowel", "yeast"),
)
HELD_OUT_DATASETS = ("ai4i", "audiology", "autos", "car", "frogs", "optdigits")
"""A random third of the wide suite, never used to design or tune the default method."""

SUITES = {
    "eight": PAPER_DATASETS,
    "glitches": tuple(f"{name}+glitches" for name in PAPER_DATASETS),
    "design": DESIGN_DATASETS,
    "kept-out": HELD_OUT_DATASETS,
    "wide": tuple(sorted(DESIGN_DATASETS + HELD_OUT_DATASETS)),
    "tuning": (
        *("kdd99-full", "covertype-mix", "mnist-mix", "text-tfidf"),
        *("categories", "overlap", "irrelevant", "needle"),
    ),
    "further": (
        *("covertype-full", "shuttle-mix", "kdd99-mix", "digits-mix"),
        *("text-minilm", "images-gradients", "inside", "noisy+mistakes"),
    ),
}

_GENERATORS = {
    "categories": synthetic.make_categorical_classes,
    "overlap": synthetic.make_overlapping_classes,
    "inside": synthetic.make_nested_classes,
    "irrelevant": synthetic.make_irrelevant_features,
    "noisy": synthetic.make_multimodal_classes,
}


def expand_suites(names: list[str]) -> list[str]:
    """Return the task names in `names`, replacing each suite by its tasks."""
    known_tasks = [task for suite in SUITES.values() for task in suite]
    for name in names:
        if name not in SUITES and name not in known_tasks:
            raise RarefindError(
                f"There is no task {name!r}. Choose from: {', '.join([*SUITES, *known_tasks])}."
            )
    return list(dict.fromkeys(task for name in names for task in SUITES.get(name, [name])))


def load_task(name: str, seed: int, data_directory: Path | None) -> SimulationTask:
    """Return a task of any suite. `seed` determines its split and its class sizes or items."""
    rng = np.random.default_rng([seed, 1])
    if "+" in name:
        name, perturbation = name.split("+")
        perturb_task = {
            "glitches": tasks.inject_corrupt_values,
            "mistakes": tasks.inject_label_noise,
        }[perturbation]
        return perturb_task(load_task(name, seed, data_directory), np.random.default_rng([seed, 2]))
    if name in PAPER_DATASETS:
        return tasks.load_paper_task(name, seed, data_directory)
    if name in SUITES["wide"]:
        return tasks.load_wide_task(name, seed, data_directory)
    if name == "needle":
        return split_task(name, *synthetic.make_extreme_imbalance(rng, 2_000_000, 20), rng)
    if name in _GENERATORS:
        data, labels = _GENERATORS[name](rng)
        return split_task(name, data, labels, rng)
    if name == "mnist-mix":
        return tasks.load_mnist_task(tuple(rng.permutation(10)), data_directory)
    source, variant = name.split("-")
    if source in ("text", "images"):
        # Encoding is slow, so the seeds share three samples of the pool.
        dataset_name, cache_directory = (
            "banking77" if source == "text" else "mnist",
            user_cache_path("rarefind"),
        )
        return inputs.load_encoded_task(
            dataset_name, variant, seed % 3, data_directory, cache_directory / "encoded"
        )
    if source == "digits":
        data, labels = load_digits(return_X_y=True)
    else:
        data, labels = tasks.load_labelled_table(source, data_directory)
    rows: Ints = np.arange(len(labels))
    if variant == "mix":
        # Class sizes are reassigned at random: the largest keeps up to 6,000 rows.
        max_size = min(6000, int(np.bincount(labels).max()))
        sizes = rng.permutation(np.geomspace(max_size, 12, labels.max() + 1))
        rows = tasks.subsample_classes(labels, lambda rank, _: sizes[rank], rng)
    return split_task(name, data[rows], labels[rows], rng, embedding=source == "digits")
