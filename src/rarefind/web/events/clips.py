"""The report view for video: frames with saliency overlays, and a spatial map of each topic."""

from io import BytesIO
from typing import Any, cast

import numpy as np
from PIL import Image, ImageColor, ImageDraw

from rarefind.features.motion.flow import DIRECTIONS
from rarefind.features.motion.vocabularies import MEAN_SPEED_BIN, VideoExcerpt
from rarefind.kinds.video.events import VideoEventLocation
from rarefind.project.events.model import EventModel
from rarefind.project.events.scan import Detection
from rarefind.sources.media.video import Pixels, VideoReader
from rarefind.utils.arrays import Floats
from rarefind.web.pages import encode_data_url

IMAGE_SIZE = 480
DIRECTION_COLOURS = ("#ffb000", "#ff5fa2", "#38bdf8", "#8ee53f")  # right, down, left, up
LEGEND = list(zip(DIRECTIONS, DIRECTION_COLOURS, strict=True))


def build_detection_context(detection: Detection, colour: str) -> dict[str, Any]:
    location, clip, frames = (
        cast(VideoEventLocation, detection.location),
        cast(VideoExcerpt, detection.recording),
        [],
    )
    for seconds, saliency in location.key_frames:
        if frame := next(VideoReader(clip.file).iter_frames_between(seconds), None):
            box = location.box if seconds == location.peak else None
            frames.append(
                (
                    seconds,
                    render_saliency_overlay(
                        frame.to_pixels(IMAGE_SIZE, colour=True), saliency, colour, box
                    ),
                )
            )
    return {"frames": frames}


def build_topic_context(model: EventModel, topic_index: int) -> dict[str, Any]:
    spatial_counts, speed_counts = (
        model.topic_maps[name][topic_index] for name in ("places", "speeds")
    )
    return {
        "map": render_topic_map(model.topic_maps["backdrop"].tobytes(), spatial_counts),
        "speeds": (speed_counts / max(speed_counts.max(), 1e-9))[
            MEAN_SPEED_BIN - 6 : MEAN_SPEED_BIN + 6
        ],
    }


def render_saliency_overlay(
    pixels: Pixels, saliency: Floats, colour: str, box: tuple[float, ...] | None
) -> str:
    """Tint the salient cells of `pixels`, dim the rest and outline `box`. Return a data URL."""
    image = _resize_image(Image.fromarray(pixels))
    alpha = np.asarray(Image.fromarray(saliency).resize(image.size, Image.Resampling.NEAREST))
    alpha, frame = np.sqrt(alpha[..., None]), np.asarray(image, float)
    tinted_frame = 0.55 * frame + 0.45 * np.array(ImageColor.getrgb(colour))
    image = Image.fromarray(
        (alpha * 1.15 * tinted_frame + (1 - alpha) * 0.8 * frame).clip(0, 255).astype(np.uint8)
    )
    if box:
        corners = np.multiply(box, image.size * 2) + np.array([-3, -3, 2, 2])
        ImageDraw.Draw(image).rounded_rectangle(corners.tolist(), 4, outline=colour, width=2)
    return _encode_data_url(image)


def render_topic_map(background: bytes, spatial_counts: Floats) -> str:
    """Draw `spatial_counts`, shape (n_rows, n_columns, 4), as arrows. Return a data URL."""
    scene = (
        Image.open(BytesIO(background)).point(lambda intensity: 12 + 0.4 * intensity).convert("RGB")
    )
    image = _resize_image(scene, 2 * IMAGE_SIZE)
    draw, cell_size = ImageDraw.Draw(image), np.divide(image.size, spatial_counts.shape[1::-1])
    mass = spatial_counts.max(axis=2)
    strength = np.sqrt(
        np.minimum(1, mass / np.max([np.quantile(mass, 0.99), mass.max() / 4, 1e-9]))
    )
    for row, column in np.argwhere(strength > 0.35):
        direction = int(spatial_counts[row, column].argmax())
        centre = complex(*cell_size * (column + 0.5, row + 0.5))
        vector = 1j**direction * strength[row, column] * cell_size.min() / 2
        arrow = centre + vector * np.array([1, -0.9 + 0.8j, -0.4, -0.9 - 0.8j])
        draw.polygon([(point.real, point.imag) for point in arrow], DIRECTION_COLOURS[direction])
    return _encode_data_url(image.reduce(2))


def _resize_image(image: Image.Image, size: int = IMAGE_SIZE) -> Image.Image:
    width, height = (max(1, round(n * size / max(image.size))) for n in image.size)
    return image.resize((width, height), Image.Resampling.BICUBIC)


def _encode_data_url(image: Image.Image) -> str:
    file = BytesIO()
    image.save(file, "JPEG", quality=82)
    return encode_data_url(file.getvalue())
