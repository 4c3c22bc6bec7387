"""PNG and JPEG previews of a clip, which a browser displays whatever the video codec."""

from collections.abc import Iterable
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image

from rarefind.errors import RarefindError
from rarefind.sources.media.video import VideoFrame, VideoReader

FILMSTRIP_FRAMES = 12
FILMSTRIP_SIDE = 640


def render_frame(file: Path, seconds: float, side: int) -> bytes | None:
    """Return the frame at `seconds` as PNG bytes, at most `side` pixels on each side."""
    frame = next(VideoReader(file).iter_frames_between(seconds), None)
    return frame and _encode_image(Image.fromarray(frame.to_pixels(side, colour=True)), "PNG")


def render_filmstrip(frames: Iterable[VideoFrame], start: float, end: float) -> bytes:
    """Return a JPEG of `FILMSTRIP_FRAMES` evenly spaced frames, stacked vertically."""
    clip_frames = [frame for frame in frames if frame.seconds < end - 1e-3]
    if not clip_frames:
        raise RarefindError("The frames of this clip can no longer be read.")
    times = np.linspace(start, end, FILMSTRIP_FRAMES, endpoint=False) + 1e-3
    frame_indices = (
        np.searchsorted([frame.seconds for frame in clip_frames], times, "right") - 1
    ).clip(0)
    images = [
        Image.fromarray(clip_frames[index].to_pixels(FILMSTRIP_SIDE, colour=True))
        for index in frame_indices
    ]
    stacked_pixels = np.concatenate([image.resize(images[0].size) for image in images])
    return _encode_image(Image.fromarray(stacked_pixels), "JPEG")


def render_file_filmstrip(file: Path, start: float, end: float) -> bytes:
    return render_filmstrip(VideoReader(file).iter_frames_between(start, end), start, end)


def crop_first_frame(content: bytes) -> bytes:
    image = Image.open(BytesIO(content))
    return _encode_image(image.crop((0, 0, image.width, image.height // FILMSTRIP_FRAMES)), "JPEG")


def _encode_image(image: Image.Image, image_format: str) -> bytes:
    image.save(buffer := BytesIO(), image_format, quality=85, compress_level=1)
    return buffer.getvalue()
