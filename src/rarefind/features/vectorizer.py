"""Feature extraction as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import polars as pl
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from rarefind.errors import RarefindError
from rarefind.features.in_memory import InMemoryEncoding
from rarefind.features.vectors import get_feature_names
from rarefind.sources.columns.unreadable import warn_unreadable
from rarefind.sources.frames import is_numeric_array
from rarefind.utils.arrays import Floats
from rarefind.utils.column_names import make_unique_names


class Vectorizer(InMemoryEncoding, TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Convert an array, a pandas or Polars frame, records or images to float32 vectors.

    The values are finite and unscaled, and `blocks_` maps them to their source columns. After
    fitting, a frame's columns are matched by name.

    Parameters
    ----------
    embedding : bool, default=False
        Whether the number columns form one vector with a common unit.
    roles : dict, optional
        Role of each named column. The other roles are inferred, as for a file.
    encoder : str, optional
        Encoder for texts or images. By default, it is selected from a sample of the data.

    Examples
    --------
    >>> import polars as pl
    >>> frame = pl.DataFrame({"id": [7, 8, 9], "kg": [1.5, 4.0, 2.0], "pet": ["cat", "dog", "cat"]})
    >>> vectorizer = Vectorizer().fit(frame)
    >>> vectorizer.roles_
    {'id': 'identifier', 'kg': 'number', 'pet': 'category'}
    >>> vectorizer.transform([{"Pet": "dog", "kg": None}, {"pet": "emu", "kg": 40}])
    array([[ 2.,  0.,  1.],
           [40.,  0.,  0.]], dtype=float32)
    """

    def fit(self, X: Any, y: Any = None) -> Self:
        """Infer the role of each column, and fit its encoder.

        Parameters
        ----------
        X : array, frame or list of records
            The training data.
        y : None
            Ignored.

        Returns
        -------
        Vectorizer
            This instance.
        """
        super().fit(X := _check_numeric_array(X))
        self.n_features_in_ = len(self.roles_) or self.blocks_[-1].stop
        self.__dict__.pop("feature_names_in_", None)
        if (
            self.has_names_
            and not self.signal_extractor_
            and all(isinstance(n, str) for n in _get_column_names(X))
        ):
            self.feature_names_in_ = np.array(_get_column_names(X) or [*self.roles_], object)
        return self

    def transform(self, X: Any) -> Floats:
        """Encode `X`. Unreadable cells are imputed, with a warning.

        Parameters
        ----------
        X : array, frame, record or list of records
            Data with the columns that `fit` received.

        Returns
        -------
        ndarray of shape (n_items, n_features_out)
            Finite float32 values.
        """
        check_is_fitted(self)
        X = _check_numeric_array(X)
        if isinstance(X, np.ndarray) and X.ndim == 2 and not self.signal_extractor_:
            _check_feature_count(X.shape[1], self.n_features_in_)
        vectors = self.vectorize(X)
        warn_unreadable(vectors.unreadable)
        return vectors.values

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> NDArray[Any]:
        """Return a distinct name for each output column.

        Parameters
        ----------
        input_features : array-like of str, optional
            Names of the input columns. They must equal `feature_names_in_` if that is set.

        Returns
        -------
        ndarray of shape (n_features_out,)
            The names, as strings.
        """
        check_is_fitted(self)
        names = [*self.roles_] if input_features is None else np.asarray(input_features).tolist()
        if input_features is not None:
            self._check_input_features(names)
        renamed = dict(zip(self.roles_, map(str, names), strict=False))
        features = (
            feature_name.replace(block.name, renamed.get(block.name, block.name), 1)
            for block in self.blocks_
            for feature_name in get_feature_names([block])
        )
        return np.array(make_unique_names(features), object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _check_input_features(self, names: list[Any]) -> None:
        if names != list(getattr(self, "feature_names_in_", names)):
            raise RarefindError("input_features is not equal to feature_names_in_. Leave it out.")
        if len(names) != self.n_features_in_:
            raise RarefindError(
                f"input_features should have length equal to the {self.n_features_in_} input "
                f"columns, not {len(names)}."
            )


def _check_numeric_array(X: Any) -> Any:
    """Validate a numeric array as scikit-learn does. Other inputs are returned unchanged."""
    if not is_numeric_array(X):
        return X
    try:
        return check_array(
            X, dtype=None, ensure_all_finite=False, allow_nd=True, ensure_min_samples=0
        )
    except ValueError as error:
        raise RarefindError(" ".join(str(error).split())) from None


def _check_feature_count(count: int, expected: int) -> None:
    if count != expected:
        raise RarefindError(
            f"X has {count} features, but Vectorizer is expecting {expected} features as input."
        )


def _get_column_names(X: Any) -> list[Any]:
    """Return a frame's column labels as they were given. Records have none."""
    return list(X.collect_schema() if isinstance(X, pl.LazyFrame) else getattr(X, "columns", []))
