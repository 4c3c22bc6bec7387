"""The paper's gait task (section 4.3): classify the view angle from the leg region."""

from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.decomposition import PCA

from rarefind.bench.paper.gait import LEG_ROWS, compute_gait_energy
from rarefind.errors import RarefindError
from rarefind.simulation.task import MAX_TEST_ROWS, SimulationTask
from rarefind.utils.arrays import Floats, Ints
from rarefind.utils.progress import track_progress

VIEW_ANGLES = tuple(range(18, 163, 18))
POOL_SIZES = np.geomspace(200, 12, len(VIEW_ANGLES))


def read_gait_sequences(directory: Path) -> tuple[Floats, Ints]:
    """Return each sequence's flattened gait energy leg region, and its view angle in degrees.

    `directory` contains CASIA-B silhouettes as SUBJECT/nm-01/ANGLE/*.png. Each subject's first two
    normal sequences are read, which approximates the paper's count of 2,353.
    """
    names = {f"{view:03}" for view in VIEW_ANGLES}
    sequences = [
        sequence for sequence in sorted(directory.glob("**/nm-0[12]/*")) if sequence.name in names
    ]
    leg_features, views = [], []
    for sequence in track_progress(sequences, "Reading walks", len(sequences)):
        try:
            frames = [
                np.asarray(Image.open(p).convert("L")) > 127 for p in sorted(sequence.glob("*.png"))
            ]
        except OSError as error:
            raise RarefindError(f"An image in {sequence} cannot be read: {error}") from None
        if any(frame.any() for frame in frames):
            leg_features.append(compute_gait_energy(frames)[LEG_ROWS].ravel())
            views.append(int(sequence.name))
    if any(views.count(view) < 2 for view in VIEW_ANGLES):
        raise RarefindError(
            f"{directory} needs at least two sequences at each angle from 018 to 162, "
            "unpacked as SUBJECT/nm-01/ANGLE/*.png."
        )
    return np.array(leg_features), np.array(views)


def make_gait_task(leg_features: Floats, views: Ints, seed: int) -> SimulationTask:
    """Return a pool of 200 sequences at 18 degrees down to 12 at 162, and test on the rest.

    A smaller data set keeps those proportions. Features are 25 principal components.
    """
    rng = np.random.default_rng(seed)
    groups = [rng.permutation(np.flatnonzero(views == view)) for view in VIEW_ANGLES]
    scale = min(1, *((len(rows) - 1) / size for rows, size in zip(groups, POOL_SIZES, strict=True)))
    sizes = np.maximum(np.round(POOL_SIZES * scale), 1).astype(int)
    pool = np.concatenate([rows[:n] for rows, n in zip(groups, sizes, strict=True)])
    test = np.concatenate([rows[n:][:MAX_TEST_ROWS] for rows, n in zip(groups, sizes, strict=True)])
    pca = PCA(min(25, len(pool)), random_state=seed).fit(leg_features[pool])
    pool_values, test_values = pca.transform(leg_features[pool]), pca.transform(leg_features[test])
    return SimulationTask(
        "gait", pool_values, views[pool], test_values, views[test], embedding=True
    )
