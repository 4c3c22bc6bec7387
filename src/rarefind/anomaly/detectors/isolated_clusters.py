"""Detects rows that are far from every large cluster, though no single column is extreme."""

from collections.abc import Iterator
from math import log

import numpy as np

from rarefind.anomaly import peaks
from rarefind.anomaly.groups import AnomalyGroup, format_size_suffix
from rarefind.anomaly.histogram import OutlierHistogram
from rarefind.anomaly.pareto_tails import ParetoTails, compute_significance_cutoff
from rarefind.anomaly.protocol import AnomalyDetector, ChunkLoader, RowChunk, TrainingSample
from rarefind.models.neighbours import (
    compute_distances,
    compute_nearest_distances,
    sample_kmeans_plusplus,
)

MAX_CENTRES, MIN_CLUSTER_SHARE = 96, 0.002
MAX_GROUPED_ROWS, MAX_GROUPS = 2048, 48


class IsolatedClusterDetector(AnomalyDetector[OutlierHistogram]):
    """Scores a row by its distance to the nearest of the pool's k-means centres."""

    name = "islands"
    is_spatial = True

    def __init__(self, sample: TrainingSample) -> None:
        self.n_rows, rng = sample.n_rows, np.random.default_rng(sample.seed)
        training, held_out = sample.points[::2], sample.points[1::2]
        self.centres = sample_kmeans_plusplus(
            training, min(MAX_CENTRES, 1 + len(training) // 50), rng
        )
        for _ in range(3):
            assignments = compute_distances(training, self.centres).argmin(axis=1)
            sizes = np.bincount(assignments)
            large_clusters = np.flatnonzero(
                sizes >= min(max(MIN_CLUSTER_SHARE * len(training), 8), int(sizes.max()))
            )
            self.centres = np.array(
                [training[assignments == cluster].mean(axis=0) for cluster in large_clusters]
            )
        self.tails = ParetoTails.fit(compute_nearest_distances(self.centres, held_out)[:, None])
        self.threshold = self.tails.compute_thresholds(compute_significance_cutoff(self.n_rows))[0]

    def summarise_chunk(self, chunk: RowChunk) -> OutlierHistogram:
        pairwise = compute_distances(self.centres, chunk.points)
        rows = np.flatnonzero(pairwise.min(axis=0) > self.threshold)
        outlier_distances = pairwise[:, rows]
        bins = peaks.assign_bins(
            self.tails, outlier_distances.min(axis=0), np.zeros(len(rows), int)
        )
        bin_ids = outlier_distances.argmin(axis=0) * peaks.N_BINS + bins
        return OutlierHistogram.from_rows(bin_ids, chunk.rows[rows])

    def find_groups(
        self, histogram: OutlierHistogram, load_chunk: ChunkLoader
    ) -> Iterator[AnomalyGroup]:
        """Cluster the flagged rows. Bins are sampled round-robin, so no one cluster dominates."""
        if not len(histogram.rows):
            return
        rank_in_bin = np.arange(len(histogram.bin_ids)) - np.searchsorted(
            histogram.bin_ids, histogram.bin_ids
        )
        rows = np.sort(histogram.rows[np.argsort(rank_in_bin, kind="stable")[:MAX_GROUPED_ROWS]])
        points = load_chunk(rows).points
        centre_distances = compute_nearest_distances(self.centres, points)
        score_indices = np.zeros(len(rows), int)
        neg_log_proba = self.tails.compute_neg_log_proba(
            self.tails.compute_exceedances(
                centre_distances.clip(min=self.threshold), score_indices
            ),
            score_indices,
        )
        pairwise = compute_distances(points, points)
        is_close = (
            pairwise < np.maximum(1.5 * self.tails.tail_start[0], 0.5 * centre_distances)[:, None]
        )
        is_ungrouped, groups = np.ones(len(rows), bool), []
        for seed in np.argsort(-is_close.sum(axis=1), kind="stable"):
            if is_ungrouped[seed]:
                members = np.flatnonzero(is_close[seed] & is_ungrouped)
                is_ungrouped[members] = False
                members = members[np.argsort(pairwise[seed, members], kind="stable")]
                row_evidence = min(float(np.median(neg_log_proba[members])) - log(self.n_rows), 12)
                size = len(members)
                evidence = max(row_evidence, 1) * min(size, 4) / (1 + log(size) / 4)
                reason = f"apart from the other rows{format_size_suffix(size)}"
                groups.append(AnomalyGroup(self.name, rows[members], evidence, reason))
        yield from sorted(groups, key=lambda group: -group.evidence)[:MAX_GROUPS]
