"""Video stabilisation: compensation for camera shake and abrupt changes of brightness."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rarefind.errors import import_optional
from rarefind.features.motion.settings import SETTINGS
from rarefind.sources.media.video import Pixels, VideoFrame
from rarefind.utils.arrays import Floats


class StabilisedFrame(NamedTuple):
    """`planes` holds median-filtered luma and two chroma channels, at half the size of `grey`."""

    frame: VideoFrame
    grey: Pixels
    planes: Pixels


class _Keyframe:
    """A reference frame for alignment, with corner features spread over its textured areas."""

    def __init__(self, grey: Pixels) -> None:
        self.cv2, self.grey, self.age = import_optional("cv2", "video"), grey, 0
        self.corners = self.cv2.goodFeaturesToTrack(
            grey,
            SETTINGS.max_corners,
            SETTINGS.corner_quality,
            max(grey.shape) / SETTINGS.corner_spacing_divisor,
        )

    def estimate_shift(self, grey: Pixels, subsample: bool) -> Floats | None:
        """Return the translation of `grey` in pixels, or None unless most corners agree.

        With `subsample`, only one call in `shift_interval_steps` measures it. Others return zero.
        """
        self.age += 1
        if subsample and self.age % SETTINGS.shift_interval_steps != 1:
            return np.zeros(2)
        if self.corners is None or len(self.corners) < SETTINGS.min_corners:
            return None
        ends = self.cv2.calcOpticalFlowPyrLK(
            self.grey,
            grey,
            self.corners,
            None,
            winSize=SETTINGS.corner_window,
            maxLevel=SETTINGS.corner_pyramid_levels,
        )[0]
        shifts = (ends - self.corners)[:, 0]
        shift: Floats = np.median(shifts, axis=0)
        is_inlier = np.hypot(*(shifts - shift).T) < SETTINGS.shift_inlier_distance
        return shift if np.mean(is_inlier) > SETTINGS.min_inlier_fraction else None


def stabilise_frames(grey_frames: Iterable[tuple[VideoFrame, Pixels]]) -> Iterator[StabilisedFrame]:
    """Yield stabilised frames. With a static camera and constant lighting, `grey` is unchanged."""
    cv2 = import_optional("cv2", "video")
    keyframe: _Keyframe | None = None
    running_mean, stable_steps = None, SETTINGS.stable_steps
    for frame, grey in grey_frames:
        colours = frame.to_pixels(max(grey.shape) // 2, colour=True)
        sample = grey[4::8, 4::8].astype(np.float32) + 1
        running_mean = (
            sample
            if running_mean is None
            else running_mean + SETTINGS.brightness_learning_rate * (sample - running_mean)
        )
        if abs((gain := float(np.median(running_mean / sample))) - 1) > SETTINGS.gain_tolerance:
            grey = cv2.convertScaleAbs(grey, alpha=gain)
        estimate = (
            keyframe.estimate_shift(grey, subsample=stable_steps >= SETTINGS.stable_steps)
            if keyframe
            else None
        )
        shift = np.zeros(2) if estimate is None else estimate
        stable_steps = 0 if np.hypot(*shift) > SETTINGS.shake_threshold else stable_steps + 1
        if stable_steps < SETTINGS.stable_steps:
            transform = np.column_stack([np.eye(2), -shift])
            grey = cv2.warpAffine(
                grey, transform, grey.shape[::-1], borderMode=cv2.BORDER_REPLICATE
            )
            transform[:, 2] /= 2
            colours = cv2.warpAffine(
                colours, transform, colours.shape[1::-1], borderMode=cv2.BORDER_REPLICATE
            )
        if keyframe is None or keyframe.age > (
            SETTINGS.stable_steps if estimate is None else SETTINGS.keyframe_steps
        ):
            keyframe = _Keyframe(grey)
        half_size = cv2.resize(
            cv2.medianBlur(grey, 3), colours.shape[1::-1], interpolation=cv2.INTER_AREA
        )
        planes = cv2.cvtColor(colours, cv2.COLOR_RGB2YCrCb)
        planes //= 2  # Chroma bleeds in compressed video, so it has half the weight.
        planes[..., 0] = half_size
        yield StabilisedFrame(frame, grey, planes)
