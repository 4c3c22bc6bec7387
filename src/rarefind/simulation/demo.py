"""The demo: a long-tailed pool of handwritten digits, from those that scikit-learn bundles.

They are the UCI Optical Recognition of Handwritten Digits set, by E. Alpaydin and C. Kaynak.
"""

from pathlib import Path
from statistics import fmean

import numpy as np
from sklearn.datasets import load_digits

from rarefind.simulation import protocol
from rarefind.simulation.task import SimulationTask
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.result_table import ResultTable

CLASS_SIZES = (150, 150, 100, 40, 20, 10, 6, 4, 3, 2)
"""The number of pool images of each digit. The last 20 images of each are the test set."""
N_TEST_PER_CLASS = 20
QUERY_BUDGET = 30
N_RUNS = 5


def load_digit_split() -> tuple[Floats, Ints, Ints, Ints]:
    """Return the 8 by 8 images, their labels, the pool indices and the test indices."""
    dataset = load_digits()
    rows = [np.flatnonzero(dataset.target == digit) for digit in range(10)]
    pool = np.concatenate(
        [class_rows[:size] for class_rows, size in zip(rows, CLASS_SIZES, strict=True)]
    )
    test = np.concatenate([class_rows[-N_TEST_PER_CLASS:] for class_rows in rows])
    return dataset.images / 16, dataset.target, np.random.default_rng(0).permutation(pool), test


def save_pool(directory: Path) -> Path:
    """Write the pool to `directory` as an unlabelled array of dark-on-light images."""
    images, _, pool, _ = load_digit_split()
    np.save(directory / "digits.npy", (255 - 255 * images[pool]).astype(np.uint8))
    return directory / "digits.npy"


def compare_with_random() -> ResultTable:
    """Simulate the default strategy and random sampling, and return their mean results."""
    images, labels, pool, test = load_digit_split()
    pixels = images.reshape(len(images), -1)
    task = SimulationTask(
        "digits", pixels[pool], labels[pool], pixels[test], labels[test], embedding=True
    )
    rows: list[dict[str, str | int | float | None]] = []
    for name, method in (("rarefind", "auto"), ("random", "random")):
        runs = [protocol.run_protocol(task, method, seed, QUERY_BUDGET) for seed in range(N_RUNS)]
        rows.append(
            {
                "questions": name,
                "digits found, of 10": fmean(run.found[-1] for run in runs) / 10,
                "accuracy, %": fmean(run.accuracy[-1] for run in runs),
            }
        )
    title = (
        f"{len(pool)} handwritten digits, from {max(CLASS_SIZES)} pictures of the commonest to "
        f"{min(CLASS_SIZES)} of the rarest. After {QUERY_BUDGET} questions:"
    )
    note = f"The mean of {N_RUNS} simulated runs. Accuracy counts each digit equally."
    return ResultTable(title, rows, note)
