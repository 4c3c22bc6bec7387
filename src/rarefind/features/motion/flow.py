"""Dense optical flow, frame by frame, in constant memory."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

from rarefind.errors import import_optional
from rarefind.features.motion.settings import SETTINGS
from rarefind.sources.media.video import Pixels, VideoFrame
from rarefind.utils.arrays import Floats, Ints

STEP_SECONDS = 0.1
"""Target interval between compared frames. This step is the time unit of all speeds."""
DIRECTIONS = ("right", "down", "left", "up")

_MIN_FRAME_SIZE = 32  # The flow's image pyramid needs this many pixels on each axis.


class FlowField(NamedTuple):
    """The optical flow that ends at `frame`, whose downscaled greyscale image is `grey`.

    `vectors` has shape (height, width, 2): right and down, in pixels of `grey` per step.
    """

    frame: VideoFrame
    grey: Pixels
    vectors: Floats

    def compute_cell_flow(self, cell_size: int = SETTINGS.flow_cell_size) -> Floats:
        """Return the mean flow in cells of about `cell_size` pixels, shape (rows, columns, 2)."""
        return compute_cell_means(self.vectors, cell_size)


def iter_grey_frames(frames: Iterable[VideoFrame]) -> Iterator[tuple[VideoFrame, Pixels]]:
    """Yield about ten frames per second, each with a small greyscale image of a fixed size."""
    cv2 = import_optional("cv2", "video")
    shape, previous_seconds = None, -np.inf
    for frame in frames:
        if frame.seconds - previous_seconds >= SETTINGS.min_step_fraction * STEP_SECONDS:
            grey = frame.to_pixels(SETTINGS.max_frame_size)
            shape, previous_seconds = (
                shape or tuple(np.maximum(grey.shape, _MIN_FRAME_SIZE)),
                frame.seconds,
            )
            yield frame, grey if grey.shape == shape else cv2.resize(grey, shape[::-1])


def iter_optical_flow(frames: Iterable[VideoFrame]) -> Iterator[FlowField]:
    return iter_pairwise_flow(iter_grey_frames(frames))


def iter_pairwise_flow(grey_frames: Iterable[tuple[VideoFrame, Pixels]]) -> Iterator[FlowField]:
    """Yield the flow at each of `grey_frames` except the first.

    The method is dense inverse search. Displacements are divided by the difference of the
    timestamps, so that speeds are independent of the frame rate.
    """
    cv2 = import_optional("cv2", "video")
    estimator = cv2.DISOpticalFlow_create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(1)
    for (previous_frame, previous_grey), (frame, grey) in pairwise(grey_frames):
        # Backward flow locates each vector at its pixel's current position.
        vectors = estimator.calc(grey, previous_grey, None)
        vectors *= -STEP_SECONDS / (frame.seconds - previous_frame.seconds)
        yield FlowField(frame, grey, vectors)


def compute_cell_means(values: Floats, cell_size: int) -> Floats:
    """Average `values` over a grid of cells of about `cell_size` pixels that covers it exactly."""
    cv2 = import_optional("cv2", "video")
    grid = [max(1, round(length / cell_size)) for length in values.shape[1::-1]]
    return cast(Floats, cv2.resize(values, grid, interpolation=cv2.INTER_AREA))


def quantise_directions(vectors: Floats) -> Ints:
    """Return each vector's index in `DIRECTIONS` by its larger component, or -1 if it is static."""
    right, down = vectors[..., 0], vectors[..., 1]
    heading = np.where(np.abs(right) >= np.abs(down), 2 * (right < 0), 1 + 2 * (down < 0))
    return np.where(right**2 + down**2 >= SETTINGS.min_flow_speed**2, heading, -1)
