"""Detects extreme values in a single numeric column."""

from collections.abc import Iterator

import numpy as np

from rarefind.anomaly import peaks
from rarefind.anomaly.groups import AnomalyGroup, format_size_suffix
from rarefind.anomaly.histogram import OutlierHistogram
from rarefind.anomaly.protocol import AnomalyDetector, ChunkLoader, RowChunk, TrainingSample
from rarefind.features.vectors import get_feature_names


class ExtremeValueDetector(AnomalyDetector[OutlierHistogram]):
    """Scores both tails: the scores are the numeric columns, followed by their negatives."""

    name = "columns"
    scores_extreme_outliers = is_spatial = True

    def __init__(self, sample: TrainingSample) -> None:
        self.thresholds, self.n_rows = sample.thresholds, sample.n_rows
        self.names = get_feature_names(sample.blocks)

    def summarise_chunk(self, chunk: RowChunk) -> OutlierHistogram:
        thresholds, values = self.thresholds, chunk.values
        indices, columns = np.nonzero((values > thresholds.high) | (values < thresholds.low))
        outliers = values[indices, columns]
        is_below = outliers < thresholds.low[columns]
        score_indices = np.searchsorted(thresholds.columns, columns) + is_below * len(
            thresholds.columns
        )
        scores = np.where(is_below, -outliers, outliers)
        bin_ids = peaks.assign_bins(thresholds.tails, scores, score_indices)
        return OutlierHistogram.from_rows(bin_ids, chunk.rows[indices])

    def find_groups(
        self, histogram: OutlierHistogram, load_chunk: ChunkLoader
    ) -> Iterator[AnomalyGroup]:
        columns = self.thresholds.columns
        for peak in peaks.find_peaks(histogram, self.thresholds.tails, self.n_rows):
            is_below, index = divmod(peak.score_index, len(columns))
            name, side = self.names[columns[index]], "below" if is_below else "above"
            comparison = "every other row" if peak.is_outermost else "its usual range"
            reason = f"{name} is far {side} {comparison}{format_size_suffix(peak.size)}"
            yield AnomalyGroup(self.name, peak.rows, peak.evidence, reason, peak.max_attempts)
