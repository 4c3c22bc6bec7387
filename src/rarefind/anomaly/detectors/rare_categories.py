"""Detects a rare value in a discrete column, or a rare pair of common values."""

from collections.abc import Iterator
from math import log

import numpy as np

from rarefind.anomaly.discrete_factors import MAX_RARE_SHARE
from rarefind.anomaly.groups import AnomalyGroup, format_size_suffix
from rarefind.anomaly.histogram import OutlierHistogram
from rarefind.anomaly.protocol import AnomalyDetector, ChunkLoader, RowChunk, TrainingSample
from rarefind.utils.arrays import Ints, Mask

MAX_PAIRED_FACTORS, MAX_PAIRS, MAX_GROUPS = 128, 48, 48
_LEVEL_RADIX = 1 << 12  # More than the levels of any column.


class RareCategoryDetector(AnomalyDetector[OutlierHistogram]):
    """Bins rows by a level of one factor, or by a pair of levels of two factors."""

    name = "levels"

    def __init__(self, sample: TrainingSample) -> None:
        self.n_rows, self.factors = sample.n_rows, sample.factors
        levels = [factor.encode_levels(sample.values) for factor in self.factors]
        self.shares = [
            np.bincount(factor_levels, minlength=len(factor.descriptions)) / len(factor_levels)
            for factor_levels, factor in zip(levels, self.factors, strict=True)
        ]
        # The pair (a, a) represents the rare levels of factor a alone.
        self.rare_masks: dict[tuple[int, int], Mask] = {
            (a, a): np.diag(shares <= MAX_RARE_SHARE)
            for a, shares in enumerate(self.shares)
            if shares[shares <= MAX_RARE_SHARE].sum() <= MAX_RARE_SHARE
            and (shares <= MAX_RARE_SHARE).any()
        }
        self.rare_masks |= self._find_rare_pairs(levels)
        self.pairs = list(self.rare_masks)

    def summarise_chunk(self, chunk: RowChunk) -> OutlierHistogram:
        levels = {
            index: self.factors[index].encode_levels(chunk.values)
            for index in set().union(*self.pairs)
        }
        bin_ids, rows = [np.arange(0)], [np.arange(0)]
        for pair_index, (a, b) in enumerate(self.pairs):
            rows.append(rare_rows := np.flatnonzero(self.rare_masks[a, b][levels[a], levels[b]]))
            bin_ids.append(
                (pair_index * _LEVEL_RADIX + levels[a][rare_rows]) * _LEVEL_RADIX
                + levels[b][rare_rows]
            )
        return OutlierHistogram.from_rows(np.concatenate(bin_ids), chunk.rows[np.concatenate(rows)])

    def find_groups(
        self, histogram: OutlierHistogram, load_chunk: ChunkLoader
    ) -> Iterator[AnomalyGroup]:
        bin_ids, sizes = (part.tolist() for part in histogram.count_rows())
        scored_bins = [
            (*self._score_bin(bin_id, size), bin_id)
            for bin_id, size in zip(bin_ids, sizes, strict=True)
        ]
        for evidence, reason, bin_id in sorted(scored_bins, reverse=True)[:MAX_GROUPS]:
            yield AnomalyGroup(self.name, histogram.get_rows([bin_id]), evidence, reason)

    def _score_bin(self, bin_id: int, size: int) -> tuple[float, str]:
        (a, b), level_a, level_b = (
            self.pairs[bin_id // _LEVEL_RADIX**2],
            bin_id // _LEVEL_RADIX % _LEVEL_RADIX,
            bin_id % _LEVEL_RADIX,
        )
        factor_a, factor_b = self.factors[a], self.factors[b]
        if a == b:
            rare_share = max(
                self.shares[a][self.shares[a] <= MAX_RARE_SHARE].sum(), size / self.n_rows
            )
            rarity, reason = (
                -log(rare_share) / 2,
                f"{factor_a.descriptions[level_a]}, which is rare",
            )
        else:
            rarity = log(self.n_rows * self.shares[a][level_a] * self.shares[b][level_b] / size)
            reason = (
                f"{factor_a.descriptions[level_a]} and {factor_b.descriptions[level_b]}, a rare "
                f"pair"
            )
        return rarity * min(size, 5) ** 0.7, reason + format_size_suffix(size)

    def _find_rare_pairs(self, levels: list[Ints]) -> dict[tuple[int, int], Mask]:
        """Mask the level pairs with at most a quarter of the count expected under independence."""
        varying_factors = [
            index for index, shares in enumerate(self.shares) if shares.max() < 1 - MAX_RARE_SHARE
        ]
        rare_pairs, varying_factors = {}, varying_factors[:MAX_PAIRED_FACTORS]
        for position, a in enumerate(varying_factors):
            for b in varying_factors[:position]:
                expected = len(levels[a]) * np.outer(self.shares[b], self.shares[a])
                observed = np.bincount(
                    levels[b] * len(self.shares[a]) + levels[a], None, expected.size
                )
                observed = observed.reshape(expected.shape)
                is_rare = (expected >= 20) & (observed <= expected / 4)
                if is_rare.any():
                    rare_pairs[b, a] = (
                        (bool(observed[is_rare].any()), expected[is_rare].max()),
                        is_rare,
                    )
        ranked = sorted(rare_pairs, key=lambda pair: rare_pairs[pair][0], reverse=True)
        return {pair: rare_pairs[pair][1] for pair in ranked[:MAX_PAIRS]}
