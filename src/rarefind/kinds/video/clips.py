"""Recorded video as a table with one row per clip of about a second."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl

from rarefind.errors import RarefindError, import_optional
from rarefind.sources.media.video import CLIP_SECONDS, VIDEO_SUFFIXES, VideoReader
from rarefind.sources.openers import Format, cache_key
from rarefind.sources.spec import Roles, SourceSpec
from rarefind.sources.table import DIGEST_COLUMN, Table, TableMetadata, cached_table
from rarefind.utils.progress import track_progress

ROLES: Roles = {"file": "ignored", "start": "ignored", "end": "ignored", "clip": "identifier"}


def compute_clip_boundaries(seconds: float) -> list[float]:
    """Return clip boundaries in seconds. A remainder under half a clip joins the last clip.

    >>> compute_clip_boundaries(2.4), compute_clip_boundaries(2.6)
    ([0.0, 1.0, 2.4], [0.0, 1.0, 2.0, 2.6])
    """
    starts = np.arange(max(1, round(seconds / CLIP_SECONDS))) * CLIP_SECONDS
    return [*starts.tolist(), round(seconds, 3)]


def open_video(spec: SourceSpec, root: Path, files: list[Path], cache: Path) -> Table:
    def read_batches(_: Path, metadata: TableMetadata) -> Iterator[pl.DataFrame]:
        metadata |= {"id": "clip", "roles": dict(ROLES)}
        return read_clip_batches(root, files, metadata)

    return cached_table(cache, spec, root, cache_key(spec, root, files, "video"), read_batches)


VIDEO = Format("video", tuple(sorted(VIDEO_SUFFIXES)), open_video, weight=9)


def read_clip_batches(
    root: Path, files: list[Path], metadata: TableMetadata
) -> Iterator[pl.DataFrame]:
    """Yield each file's clips, and record skipped and truncated files in `metadata`."""
    import_optional("av", "video")
    for file in track_progress(files, "Reading video", len(files)):
        name, video = file.relative_to(root).as_posix(), VideoReader(file)
        try:
            boundaries = compute_clip_boundaries(video.measure_duration())
            next(video.iter_frames_between(0), None) or next(
                video.iter_frames()
            )  # Raises if no frame decodes.
        except RarefindError as error:
            metadata["left_out"].append((name, str(error)))
            continue
        metadata["notes"] += filter(None, [video.error_message])
        with file.open("rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()[:20]
        starts = [f"{start:.0f}" for start in boundaries[:-1]]
        yield pl.DataFrame(
            {
                "file": name,
                "start": boundaries[:-1],
                "end": boundaries[1:],
                "clip": [f"{name}@{start}" for start in starts],
                DIGEST_COLUMN: [f"{digest}@{start}" for start in starts],
            }
        )
    if len(metadata["left_out"]) == len(files):
        raise RarefindError(metadata["left_out"][0][1])
