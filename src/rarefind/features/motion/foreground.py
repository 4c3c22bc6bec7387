"""Background subtraction, which detects moving blobs and stationary blobs."""

from collections.abc import Sequence

import numpy as np

from rarefind.errors import import_optional
from rarefind.features.motion.settings import SETTINGS
from rarefind.sources.media.video import Pixels
from rarefind.utils.arrays import Floats, Mask, jit_compile


class BackgroundSubtractor:
    """The background starts as the median of `initial_frames`, and adapts to slow changes."""

    def __init__(self, initial_frames: Sequence[Pixels]) -> None:
        self.cv2 = import_optional("cv2", "video")
        background = np.median(initial_frames, axis=0).astype(np.float32)
        self.state = np.stack([background, background, 0 * background])
        self.size = np.array(background.shape[1::-1])

    def detect_blobs(self, planes: Pixels) -> tuple[Floats, Floats]:
        """Return the moving and the stationary blobs, as x, y, width, height, area in pixels."""
        is_moving, is_stationary = _update_background(
            self.state,
            planes,
            pixel_change_threshold=SETTINGS.pixel_change_threshold,
            foreground_threshold=SETTINGS.foreground_threshold,
            stationary_steps=SETTINGS.stationary_steps,
            background_learning_rate=SETTINGS.background_learning_rate,
            background_steps=SETTINGS.background_steps,
            foreground_absorption=SETTINGS.foreground_absorption,
        )
        return self._extract_blobs(is_moving, SETTINGS.min_blob_area), self._extract_blobs(
            is_stationary, 2 * SETTINGS.min_blob_area
        )

    def _extract_blobs(self, mask: Mask, min_area: int) -> Floats:
        if not min_area <= np.count_nonzero(mask) <= mask.size / 2:
            return np.zeros((0, 5))
        cv2 = self.cv2
        closed = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
        _, _, boxes, centres = cv2.connectedComponentsWithStats(closed, ltype=cv2.CV_16U)
        blobs = np.column_stack([centres + 0.5, boxes[:, 2:]])[1:]
        return np.asarray(blobs[(blobs[:, 4] >= min_area) & (blobs[:, 2:4].min(axis=1) > 1)])


@jit_compile
def _update_background(
    state: Floats,
    planes: Pixels,
    pixel_change_threshold: int,
    foreground_threshold: int,
    stationary_steps: int,
    background_learning_rate: float,
    background_steps: int,
    foreground_absorption: float,
) -> tuple[Mask, Mask]:
    """Update `state` (background, stable value, its age). Return the masks (moving, stationary)."""
    background, stable_value, stable_steps = state[0], state[1], state[2]
    is_moving, is_stationary = (
        np.zeros(planes.shape[:2], np.bool_),
        np.zeros(planes.shape[:2], np.bool_),
    )
    for y in range(planes.shape[0]):
        for x in range(planes.shape[1]):
            change = distance = np.float32(0)
            for c in range(3):
                change = max(change, abs(planes[y, x, c] - stable_value[y, x, c]))
                distance = max(distance, abs(planes[y, x, c] - background[y, x, c]))
            stable_steps[y, x, 0] = steps = (
                np.float32(1)
                if change > pixel_change_threshold
                else stable_steps[y, x, 0] + np.float32(1)
            )
            if distance > foreground_threshold:
                is_stationary[y, x], is_moving[y, x] = (
                    steps >= stationary_steps,
                    steps < stationary_steps,
                )
            learning_rate = (
                background_learning_rate
                if distance <= foreground_threshold
                else 1.0
                if steps > background_steps
                else foreground_absorption / distance
            )
            for c in range(3):
                background[y, x, c] += learning_rate * (planes[y, x, c] - background[y, x, c])
                if change > pixel_change_threshold:
                    stable_value[y, x, c] = planes[y, x, c]
    return is_moving, is_stationary
