"""The interface of an anomaly detector, and its inputs."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Protocol, Self

import numpy as np

from rarefind.anomaly.discrete_factors import find_factors
from rarefind.anomaly.groups import AnomalyGroup
from rarefind.anomaly.spatial_scaler import SpatialScaler
from rarefind.anomaly.tail_thresholds import TailThresholds
from rarefind.features.vectors import Block
from rarefind.utils.arrays import Floats, Ints

SAMPLE_ROWS, SAMPLE_CELLS = 16_384, 2**21


class TrainingSample:
    """A random sample of a pool of `n_rows` rows, and the preprocessing that detectors share.

    `values` omits the extreme outliers, unless they are most of the sample.
    """

    def __init__(self, sample: Floats, blocks: Sequence[Block], n_rows: int, seed: int) -> None:
        self.blocks, self.n_rows, self.seed = blocks, n_rows, seed
        sample_size = np.clip(SAMPLE_CELLS // sample.shape[1], 1024, SAMPLE_ROWS)
        sample = sample[np.random.default_rng(seed).permutation(len(sample))[:sample_size]]
        self.thresholds = TailThresholds(sample, blocks, n_rows)
        inliers = sample[~self.thresholds.flag_extreme_outliers(sample)]
        self.values = inliers if len(inliers) >= len(sample) / 2 else sample
        self.factors = list(find_factors(self.values, blocks))
        discrete_columns = np.array([factor.columns.start for factor in self.factors], int)
        self.scaler = SpatialScaler(self.values, blocks, self.thresholds, discrete_columns)
        self.points = self.scaler(self.values)


@dataclass
class RowChunk:
    """The unscaled `values` of the pool rows with indices `rows`. It may be empty."""

    values: Floats
    rows: Ints
    scaler: SpatialScaler

    @cached_property
    def points(self) -> Floats:
        """The rows in the space of `TrainingSample.points`."""
        return self.scaler(self.values)


ChunkLoader = Callable[[Ints], RowChunk]
"""Loads the pool rows with the given indices."""


class ChunkSummary(Protocol):
    """What a detector retains of some rows, in bounded memory."""

    @classmethod
    def merge_parts(cls, parts: Iterable[Self]) -> Self:
        """Return the summary of consecutive chunks. The operation is associative."""


class AnomalyDetector[Summary: ChunkSummary](Protocol):
    """Fits on a sample, summarises each chunk of the pool, and finds groups in the merged summary.

    The groups depend on the sample and the pool, and not on the chunk boundaries. Chunks are
    summarised concurrently, on threads or a cluster's workers, so a detector is picklable and is
    not mutated after construction.
    """

    name: ClassVar[str]
    """The value of `AnomalyGroup.detector`, which `Settings.detectors` and a cluster index hold."""
    scores_extreme_outliers: ClassVar[bool] = False
    """Whether chunks include the rows with an extreme outlier, which may be a corrupt value."""
    is_spatial: ClassVar[bool] = False
    """Whether each group is a region of `points`. Such groups are merged if they are close."""

    def __init__(self, sample: TrainingSample) -> None: ...

    def summarise_chunk(self, chunk: RowChunk) -> Summary:
        """Score the rows of `chunk`, and return what `find_groups` needs of them."""

    def find_groups(self, summary: Summary, load_chunk: ChunkLoader, /) -> Iterator[AnomalyGroup]:
        """Yield the anomaly groups. This may consume `summary`, which covers the whole pool."""
