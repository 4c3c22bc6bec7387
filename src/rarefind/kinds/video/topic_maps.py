"""The statistics of training video that an event model stores to visualise its topics."""

from collections.abc import Sequence
from io import BytesIO

import numpy as np
from PIL import Image

from rarefind.features.motion.flow import DIRECTIONS
from rarefind.features.motion.settings import SETTINGS
from rarefind.features.motion.vocabularies import (
    N_SPEED_BINS,
    MotionVocabulary,
    VideoExcerpt,
    get_cell_indices,
)
from rarefind.features.vocabularies import TokenWindow
from rarefind.sources.media.video import VideoReader
from rarefind.storage.archive import ArchivePart
from rarefind.topics.attribution import compute_topic_posteriors
from rarefind.topics.model import RareTopicModel
from rarefind.utils.arrays import Ints

MAX_WINDOWS_PER_CLASS = 100


def build_topic_maps(
    model: RareTopicModel,
    vocabulary: MotionVocabulary,
    documents: Sequence[tuple[VideoExcerpt, TokenWindow]],
    encoded_documents: Sequence[Ints],
) -> ArchivePart:
    """Return a JPEG background ("backdrop") and each topic's expected token counts.

    "places" has shape (n_topics, n_rows, n_columns, n_directions); "speeds" (n_topics, n_speeds).
    """
    n_topics, grid = len(model.alpha_), vocabulary.mean_log_speed.shape
    spatial_counts, speed_counts = (
        np.zeros((*grid, len(DIRECTIONS), n_topics)),
        np.zeros((N_SPEED_BINS, n_topics)),
    )
    window_counts = dict.fromkeys(model.classes_.tolist(), 0)
    for (clip, (_, _, tokens, _)), word_ids in zip(documents, encoded_documents, strict=True):
        window_counts[clip.label] += 1
        if window_counts[clip.label] <= MAX_WINDOWS_PER_CLASS:
            responsibilities, rows = compute_topic_posteriors(model, word_ids, clip.label)
            responsibilities = np.nan_to_num(responsibilities)
            np.add.at(
                spatial_counts,
                (*get_cell_indices(tokens, grid), tokens["direction"]),
                responsibilities[rows[0]],
            )
            np.add.at(speed_counts, vocabulary.quantise_speeds(tokens), responsibilities[rows[0]])
    return {
        "backdrop": np.frombuffer(_render_background(documents[:9]), np.uint8),
        "places": np.moveaxis(spatial_counts, -1, 0).astype(np.float32),
        "speeds": speed_counts.T.astype(np.float32),
    }


def _render_background(documents: Sequence[tuple[VideoExcerpt, TokenWindow]]) -> bytes:
    """Return the median of each document's first frame as a JPEG, to estimate the background."""
    frames = [
        frame.to_pixels(SETTINGS.max_frame_size)
        for clip, window in documents
        if (frame := next(VideoReader(clip.file).iter_frames_between(window.start), None))
    ]
    same_shape_frames = [frame for frame in frames if frame.shape == frames[0].shape]
    file = BytesIO()
    Image.fromarray(np.median(same_shape_frames, axis=0).astype(np.uint8)).save(
        file, "JPEG", quality=80
    )
    return file.getvalue()
