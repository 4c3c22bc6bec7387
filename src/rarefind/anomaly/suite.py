"""Runs anomaly detectors together, in one pass over a pool."""

from collections.abc import Callable, Iterable, Sequence
from itertools import compress

import numpy as np

from rarefind.anomaly.detectors import DETECTORS
from rarefind.anomaly.groups import STRONG_EVIDENCE, AnomalyGroup
from rarefind.anomaly.protocol import ChunkLoader, ChunkSummary, RowChunk, TrainingSample
from rarefind.features import scaling
from rarefind.features.vectors import Block, Vectors
from rarefind.models.neighbours import compute_distances
from rarefind.utils.arrays import Floats, Ints, sample_rows
from rarefind.utils.parallel import limit_blas_threads, map_chunks
from rarefind.utils.progress import track_progress

MIN_DETECTION_ROWS = 40
CHUNK_CELLS = 2**18

Summaries = dict[str, ChunkSummary]
"""Each detector's summary of the same rows, by the detector's name."""


class DetectorSuite:
    """The detectors called `names`, fitted on a `sample` of a pool of `n_rows` rows."""

    def __init__(
        self,
        sample: Floats,
        blocks: Sequence[Block],
        n_rows: int,
        seed: int,
        names: Iterable[str] = DETECTORS,
    ) -> None:
        with limit_blas_threads():
            training = TrainingSample(sample, blocks, n_rows, seed)
            self.detectors = {name: DETECTORS[name](training) for name in names}
        self.thresholds, self.scaler = training.thresholds, training.scaler

    def summarise_rows(self, values: Floats, first_row: int) -> Summaries:
        """Summarise the consecutive pool rows that start at `first_row`, in parallel."""

        def summarise_slice(span: slice) -> Summaries:
            return self._summarise_chunk(np.asarray(values[span]), first_row + span.start)

        chunk_size = 2048 + CHUNK_CELLS // values.shape[1]
        return merge_summaries(map_chunks(summarise_slice, max(len(values), 1), chunk_size))

    def find_groups(
        self, summaries: Summaries, get_vectors: Callable[[Ints], Floats]
    ) -> list[AnomalyGroup]:
        """Return the pool's groups. `get_vectors` maps row indices to their unscaled vectors."""

        def load_chunk(rows: Ints) -> RowChunk:
            return RowChunk(get_vectors(rows), rows, self.scaler)

        spatial_groups, other_groups = list[AnomalyGroup](), list[AnomalyGroup]()
        for name, detector in self.detectors.items():
            groups = spatial_groups if detector.is_spatial else other_groups
            groups += detector.find_groups(summaries[name], load_chunk)
        if self.scaler.gain.any():  # Otherwise all points are equal, and all groups would merge.
            spatial_groups = _merge_nearby_groups(spatial_groups, load_chunk)
        return spatial_groups + other_groups

    def _summarise_chunk(self, values: Floats, first_row: int) -> Summaries:
        chunk = RowChunk(values, np.arange(len(values)) + first_row, self.scaler)
        is_inlier = ~self.thresholds.flag_extreme_outliers(values)
        inliers = RowChunk(values[is_inlier], chunk.rows[is_inlier], self.scaler)
        return {
            name: detector.summarise_chunk(chunk if detector.scores_extreme_outliers else inliers)
            for name, detector in self.detectors.items()
        }


def merge_summaries(parts: Sequence[Summaries]) -> Summaries:
    """Merge the summaries of one or more consecutive ranges of rows."""
    return {
        name: summary.merge_parts(part[name] for part in parts)
        for name, summary in parts[0].items()
    }


def _merge_nearby_groups(groups: list[AnomalyGroup], load_chunk: ChunkLoader) -> list[AnomalyGroup]:
    """Merge strong groups that are close together relative to their distance from the centre."""
    groups = sorted(groups, key=lambda group: -group.evidence)
    if not (strong_groups := [group for group in groups if group.evidence >= STRONG_EVIDENCE]):
        return groups
    points = load_chunk(np.array([group.rows[0] for group in strong_groups])).points
    is_close = compute_distances(points, points) <= 0.5 * np.linalg.norm(points, axis=1)
    merged, is_unmerged = [], np.ones(len(strong_groups), bool)
    for index, group in enumerate(strong_groups):
        if is_unmerged[index]:
            rows = np.concatenate(
                [member.rows for member in compress(strong_groups, is_close[index] & is_unmerged)]
            )
            merged.append(group._replace(rows=rows[np.sort(np.unique(rows, return_index=True)[1])]))
            is_unmerged &= ~is_close[index]
    return merged + groups[len(strong_groups) :]


def detect_anomaly_groups(
    pool: Vectors, seed: int, names: Iterable[str] = DETECTORS
) -> list[AnomalyGroup]:
    """Return the groups that the detectors called `names` find in an in-memory `pool`."""
    values, chunk_size = pool.values, 2**18
    if len(values) < MIN_DETECTION_ROWS:
        return []
    sample = values[sample_rows(len(values), scaling.FIT_SAMPLE_SIZE)]
    suite = DetectorSuite(sample, pool.blocks, len(values), seed, names)
    starts = (
        track_progress(range(0, len(values), chunk_size), "Looking for odd rows")
        if len(values) > chunk_size
        else [0]
    )
    summaries = merge_summaries(
        [suite.summarise_rows(values[start : start + chunk_size], start) for start in starts]
    )
    return suite.find_groups(summaries, values.__getitem__)
