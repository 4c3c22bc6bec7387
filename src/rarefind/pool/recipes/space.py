"""The feature space of the published methods, and its unsupervised estimates."""

from functools import cached_property

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.extmath import randomized_svd

from rarefind.features.scaling import Scaler
from rarefind.features.vectors import Block, Vectors
from rarefind.models.bandwidth import select_kernel_variance
from rarefind.models.mixture import Mixture
from rarefind.utils.arrays import Floats, Ints, sample_rows

DEFAULT_MAX_COMPONENTS = 128
"""Full covariances cost O(n_columns^3). The paper's data has at most 25 columns."""

_CHUNK_CELLS = 2**24  # Values scaled per chunk.
_SAMPLE_ROWS = 2**14  # Rows from which the kernel width and the density are estimated.


class RecipeTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Standardise, keep up to `max_components` principal components, and set mean variance to 1."""

    def __init__(
        self, blocks: tuple[Block, ...], max_components: int = DEFAULT_MAX_COMPONENTS, seed: int = 0
    ) -> None:
        self.blocks = blocks
        self.max_components = max_components
        self.seed = seed

    def fit(self, X: Floats, y: object = None) -> RecipeTransformer:
        self.scaler_ = Scaler(self.blocks, compress=False).fit(X)
        rows = sample_rows(len(X), _CHUNK_CELLS // X.shape[1], np.random.default_rng(self.seed))
        sample = self.scaler_.transform(X[rows])
        is_varying = np.ptp(sample, axis=0) > 0
        # A column that is constant in a subsample may still identify a rare class.
        self.column_indices_ = np.flatnonzero(is_varying | (len(rows) < len(X)) | ~is_varying.any())
        sample = sample[:, self.column_indices_]
        self.components_ = None
        if len(self.column_indices_) > self.max_components:
            centred = sample - sample.mean(axis=0)
            self.components_ = randomized_svd(
                centred, self.max_components, random_state=self.seed % 2**32
            )[2].T
            sample = sample @ self.components_
        self.scale_ = float(np.sqrt(sample.var(axis=0, dtype=np.float64).mean())) or 1.0
        return self

    def transform(self, X: Floats) -> Floats:
        points = self.scaler_.transform(X)[:, self.column_indices_]
        if self.components_ is not None:
            points = points @ self.components_
        return np.ascontiguousarray(points / self.scale_, dtype=np.float32)


class RecipeSpace:
    """A pool under a `RecipeTransformer`, with a lazily estimated kernel width and density."""

    def __init__(
        self, pool: Vectors, seed: int, max_components: int = DEFAULT_MAX_COMPONENTS
    ) -> None:
        self.pool = pool
        self.seed = seed
        self.transformer = RecipeTransformer(pool.blocks, max_components, seed).fit(pool.values)
        self.n_columns = self.transform_rows(np.arange(1)).shape[1]

    def transform_rows(self, rows: Ints) -> Floats:
        values = self.pool.values
        chunks = np.array_split(rows, 1 + len(rows) * values.shape[1] // _CHUNK_CELLS)
        return np.concatenate([self.transformer.transform(values[chunk]) for chunk in chunks])

    @cached_property
    def variance(self) -> float:
        """The kernels' variance: step 2 of Algorithm 1."""
        rng = np.random.default_rng(self.seed)
        points = self.transform_rows(sample_rows(len(self.pool), _SAMPLE_ROWS, rng))
        return select_kernel_variance(points, rng)

    @cached_property
    def density(self) -> Mixture:
        """The unconditional density p(x): step 1 of Algorithm 1, sampling a large or wide pool."""
        rng = np.random.default_rng(self.seed)
        sample_size = np.clip(
            _SAMPLE_ROWS * 32**3 // self.n_columns**3, 512, _SAMPLE_ROWS
        )  # About 1 s.
        points = self.transform_rows(sample_rows(len(self.pool), int(sample_size), rng))
        return Mixture.create_empty(self.n_columns, self.variance).with_points(
            rng.permutation(points)
        )
