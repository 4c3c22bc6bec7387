"""Detects rows that violate a linear or nonlinear relation between columns."""

from collections.abc import Iterator
from itertools import combinations

import numpy as np

from rarefind.anomaly import peaks
from rarefind.anomaly.groups import AnomalyGroup, format_size_suffix
from rarefind.anomaly.histogram import OutlierHistogram
from rarefind.anomaly.pareto_tails import ParetoTails, compute_significance_cutoff
from rarefind.anomaly.protocol import AnomalyDetector, ChunkLoader, RowChunk, TrainingSample
from rarefind.features.vectors import get_column_indices, get_feature_names
from rarefind.utils.arrays import Floats, Ints, Mask

MAX_TRAINING_ROWS, MIN_TRAINING_ROWS = 4096, 200
MAX_COLUMNS, MAX_TARGETS, MAX_RELATIONS = 256, 24, 10
MAX_RELATIVE_ERROR = 0.4
"""A relation is kept if its residual is less than this share of the target's spread."""
_KNOTS = np.linspace(0, 1, 12)[1:-1]


class ColumnRegression:
    """Regresses one standardised column on the others: linear in all, nonlinear in `predictors`.

    Arrays have shape (n_columns, n_items).
    """

    def __init__(self, sample: Floats, target: int, slopes: Floats, predictors: Ints) -> None:
        self.target, self.slopes, self.predictors = target, slopes.astype(np.float32), predictors
        self.knots = np.quantile(sample[predictors], _KNOTS, axis=1).T.astype(np.float32)
        self.low, self.high = np.quantile(sample[predictors], [0.002, 0.998], axis=1, keepdims=True)
        sample = sample[:, self._is_in_range(sample)]
        terms, target_values = self._build_design_matrix(sample).astype(np.float64), sample[target]
        sample_weights = np.ones(len(target_values))
        for _ in range(3):  # Iteratively reweighted least squares, for robustness to outliers.
            weighted_terms = terms * sample_weights
            gram = weighted_terms @ terms.T
            gram += np.diag(1e-9 * np.diag(gram) + 1e-12)
            self.weights = np.linalg.solve(gram, weighted_terms @ target_values).astype(np.float32)
            fitted = self.weights @ terms
            self.fitted_medians, self.residual_scales = _estimate_residual_scales(
                fitted, np.abs(target_values - fitted)
            )
            residual_scale = np.interp(fitted, self.fitted_medians, self.residual_scales)
            sample_weights = 1 / (residual_scale**2 + ((target_values - fitted) / 3) ** 2)
            sample_weights /= sample_weights.mean()
        target_scale = np.median(np.abs(target_values - np.median(target_values)))
        self.relative_error = float(np.median(self.residual_scales) / max(target_scale, 1e-9))
        self.important_columns = self._find_important_columns(sample[:, :256])

    def compute_residuals(self, columns: Floats) -> Floats:
        """Return each item's scaled residual, or 0 where the fit would extrapolate."""
        fitted = self.weights @ self._build_design_matrix(columns)
        residual_scale = np.interp(fitted, self.fitted_medians, self.residual_scales)
        return np.where(
            self._is_in_range(columns), (columns[self.target] - fitted) / residual_scale, 0
        )

    def _is_in_range(self, columns: Floats) -> Mask:
        predictors = columns[self.predictors]
        return np.asarray(((predictors >= self.low) & (predictors <= self.high)).all(axis=0))

    def _build_design_matrix(self, columns: Floats) -> Floats:
        predictors, linear = columns[self.predictors], self.slopes @ columns
        hinges = np.maximum(predictors[:, None] - self.knots[:, :, None], 0)
        products = [a * b for a, b in combinations(predictors, 2)]
        powers = predictors, predictors**2, predictors**2 * predictors
        return np.vstack([np.ones_like(linear), linear, *powers, *products, *hinges])

    def _find_important_columns(self, sample: Floats) -> list[int]:
        """Return up to three columns with the highest permutation importance."""
        fitted, importances = self.weights @ self._build_design_matrix(sample), {}
        for column in {*self.predictors.tolist(), *np.argsort(-abs(self.slopes))[:3].tolist()}:
            shuffled = sample.copy()
            shuffled[column] = np.roll(sample[column], len(fitted) // 2)
            importances[column] = np.abs(
                self.weights @ self._build_design_matrix(shuffled) - fitted
            ).mean()
        ranked = sorted(importances, key=lambda column: -importances[column])
        return [
            column for column in ranked[:3] if importances[column] >= 0.25 * importances[ranked[0]]
        ]


class RelationViolationDetector(AnomalyDetector[OutlierHistogram]):
    """Scores a row by its absolute scaled residual under each `ColumnRegression`."""

    name = "relations"

    def __init__(self, sample: TrainingSample) -> None:
        self.n_rows, values, blocks = sample.n_rows, sample.values, sample.blocks
        names = get_feature_names(blocks)
        numeric_columns = get_column_indices(blocks, "number")
        usable_columns = np.concatenate([numeric_columns, get_column_indices(blocks, "category")])
        usable_columns = usable_columns[np.ptp(values[:, usable_columns], axis=0) > 0]
        self.columns = usable_columns[: min(MAX_COLUMNS, len(values) // 8)]
        block_names = {
            index: block.name for block in blocks for index in range(block.start, block.stop)
        }
        self.names = [
            names[index] if index in numeric_columns else block_names[index]
            for index in self.columns
        ]
        selected_values = values[:, self.columns].astype(np.float64)
        self.centre, self.spread = selected_values.mean(axis=0), selected_values.std(axis=0)
        columns = self._standardise_columns(values)
        self.relations: list[ColumnRegression] = []
        if len(values) >= MIN_TRAINING_ROWS and len(self.columns) > 1:
            subsample = columns[:, :: -(-len(values) // MAX_TRAINING_ROWS)]
            self.relations = _fit_best_relations(
                subsample, int(np.isin(self.columns, numeric_columns).sum())
            )
        if self.relations:
            self.tails = ParetoTails.fit(self._compute_scores(columns).T)

    def summarise_chunk(self, chunk: RowChunk) -> OutlierHistogram:
        """Bin each violating row by its largest violation."""
        if not self.relations:
            return OutlierHistogram.from_rows(np.arange(0), np.arange(0))
        scores = self._compute_scores(self._standardise_columns(chunk.values))
        threshold_ratios = (
            scores
            / self.tails.compute_thresholds(compute_significance_cutoff(self.n_rows))[:, None]
        )
        rows = np.flatnonzero(threshold_ratios.max(axis=0) > 1)
        score_indices = threshold_ratios[:, rows].argmax(axis=0)
        bin_ids = peaks.assign_bins(self.tails, scores[score_indices, rows], score_indices)
        return OutlierHistogram.from_rows(bin_ids, chunk.rows[rows])

    def find_groups(
        self, histogram: OutlierHistogram, load_chunk: ChunkLoader
    ) -> Iterator[AnomalyGroup]:
        for peak in peaks.find_peaks(histogram, self.tails, self.n_rows) if self.relations else ():
            relation = self.relations[peak.score_index]
            *leading_names, last_name = dict.fromkeys(
                self.names[column] for column in relation.important_columns
            )
            predictor_text = (
                f"{', '.join(leading_names)} and {last_name}" if leading_names else last_name
            )
            reason = (
                f"{self.names[relation.target]} is odd for its "
                f"{predictor_text}{format_size_suffix(peak.size)}"
            )
            yield AnomalyGroup(self.name, peak.rows, peak.evidence, reason, peak.max_attempts)

    def _standardise_columns(self, values: Floats) -> Floats:
        scaled = (values[:, self.columns] - self.centre) / self.spread
        return np.ascontiguousarray(scaled.clip(-1e6, 1e6).T, np.float32)

    def _compute_scores(self, columns: Floats) -> Floats:
        return np.abs([relation.compute_residuals(columns) for relation in self.relations])


def _fit_best_relations(sample: Floats, n_numeric: int) -> list[ColumnRegression]:
    """Regress the most predictable of the first `n_numeric` columns, and keep the best fits."""
    correlation = np.corrcoef(sample + np.linspace(0, 1e-6, sample.shape[1]))
    precision = np.linalg.inv(correlation + 1e-7 * np.eye(len(sample)))
    slopes = np.eye(len(sample)) - precision / np.diag(precision)[:, None]
    dependences = compute_dependence(sample[:n_numeric])
    predictability = np.maximum(
        1 - 1 / np.diag(precision)[:n_numeric], 2 * dependences.sum(axis=1).clip(max=0.45)
    )
    targets = [
        int(index)
        for index in np.argsort(-predictability, kind="stable")
        if predictability[index] > 0.3 and len(np.unique(sample[index])) > 12
    ]
    fitted = []
    for target in targets[:MAX_TARGETS]:
        predictors = np.argsort(-dependences[target], kind="stable")[:3]
        fitted.append(
            ColumnRegression(
                sample, target, slopes[target], predictors[dependences[target, predictors] > 0]
            )
        )
    distinct: dict[frozenset[int], ColumnRegression] = {}
    for relation in sorted(fitted, key=lambda relation: relation.relative_error):
        if relation.relative_error < MAX_RELATIVE_ERROR:
            distinct.setdefault(frozenset([relation.target, *relation.important_columns]), relation)
    return list(distinct.values())[:MAX_RELATIONS]


def compute_dependence(columns: Floats) -> Floats:
    """Return the nonlinear dependence between each pair of columns, or 0 if it is insignificant.

    This sums the squared correlations between the first four cosines of the columns' ranks.
    """
    n_columns, n = columns.shape
    ranks = np.array([np.searchsorted(np.sort(column), column) / n for column in columns], "f")
    basis = np.cos(np.pi * np.arange(1, 5, dtype="f")[:, None] * ranks.reshape(n_columns, 1, n))
    basis = (basis - basis.mean(axis=2, keepdims=True)).reshape(4 * n_columns, n)
    basis /= np.linalg.norm(basis, axis=1, keepdims=True) + 1e-3
    dependences = ((basis @ basis.T) ** 2).reshape(n_columns, 4, n_columns, 4).sum(axis=(1, 3))
    return np.where((dependences > 60 / n) & ~np.eye(n_columns, dtype=bool), dependences, 0)


def _estimate_residual_scales(fitted: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """Return the median fitted value and error in each octile of `fitted` (heteroscedasticity).

    A floor of 0.001 standard deviations allows for rounding.
    """
    groups = np.argsort(fitted)[: len(fitted) // 8 * 8].reshape(8, -1)
    return np.median(fitted[groups], axis=1), np.median(errors[groups], axis=1) + 1e-3
