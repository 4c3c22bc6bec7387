"""Gait energy images: silhouettes aligned and averaged over one gait cycle.

As used by Hospedales, Gong and Xiang (2013), section 4.3, after Han and Bhanu (2006).
"""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from rarefind.errors import RarefindError
from rarefind.utils.arrays import Floats, Mask

HEIGHT, WIDTH = 64, 48
LEG_ROWS = slice(HEIGHT // 2, HEIGHT)
"""The rows of an aligned silhouette that contain the legs."""

_MIN_STEP_FRAMES = 5  # frames


def compute_gait_energy(silhouettes: Iterable[Mask]) -> Floats:
    """Return the mean of the middle gait cycle, shape (HEIGHT, WIDTH), ignoring empty frames.

    >>> frame = np.zeros((100, 100), dtype=bool)
    >>> frame[20:84, 10:18] = True
    >>> float(compute_gait_energy([frame, np.roll(frame, 30, axis=1)]).sum())
    512.0
    """
    frames = np.array([align_silhouette(frame) for frame in silhouettes if frame.any()])
    if not len(frames):
        raise RarefindError("Every frame in `silhouettes` is empty.")
    length = estimate_cycle_length(frames)
    start = (len(frames) - length) // 2  # At either end the subject is partly out of view.
    return np.asarray(frames[start : start + length].mean(axis=0))


def align_silhouette(silhouette: Mask) -> Floats:
    """Scale `silhouette` to `HEIGHT`, and centre it on its upper half, which moves least."""
    rows = np.flatnonzero(silhouette.any(axis=1))
    body = silhouette[rows[0] : rows[-1] + 1]
    centre = np.nonzero(body[: (len(body) + 1) // 2])[1].mean() + 0.5
    half_width = len(body) * WIDTH / HEIGHT / 2
    margin = int(half_width) + 1
    padded_image = Image.fromarray(np.pad(body, ((0, 0), (margin, margin))).astype(np.float32))
    box = (margin + centre - half_width, 0, margin + centre + half_width, len(body))
    return np.asarray(padded_image.resize((WIDTH, HEIGHT), Image.Resampling.BOX, box))


def estimate_cycle_length(frames: Floats) -> int:
    """Return the number of frames in two steps, or `len(frames)` if no period is found.

    A step is the first lag at a clear local minimum of the leg region's mean squared difference.
    """
    leg_pixels = frames[:, LEG_ROWS].reshape(len(frames), -1)
    lag_errors = [
        np.mean((leg_pixels[lag:] - leg_pixels[:-lag]) ** 2)
        for lag in range(1, len(leg_pixels) // 2 + 1)
    ]
    for step in range(_MIN_STEP_FRAMES, len(lag_errors)):
        previous_error, current_error, next_error = lag_errors[step - 2 : step + 1]
        if previous_error > current_error <= next_error and current_error < 0.8 * max(
            lag_errors[:step]
        ):
            return 2 * step
    return len(frames)
