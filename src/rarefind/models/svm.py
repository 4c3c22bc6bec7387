"""Incremental one-vs-rest support vector machines with a Gaussian kernel.

Hospedales, Gong and Xiang (2013), Eq. 15. Each new example warm-starts the solver from the previous
solution. It costs a few steps, and none for a class whose margin it does not violate.
"""

from typing import Any

import numpy as np

from rarefind.models.incremental import IncrementalClassifier
from rarefind.models.neighbours import compute_squared_distances
from rarefind.utils.arrays import Floats, Ints, jit_compile

_TOLERANCE = 1e-3  # The maximum violation of the KKT conditions at convergence.


class SupportVectorClassifier(IncrementalClassifier):
    """A one-vs-rest support vector classifier with a Gaussian kernel.

    The posterior is a softmax of the margins f. The paper couples pairwise estimates fitted by
    cross-validation, which is impossible for a class with one example. With the estimates 1 / (1 +
    exp(f_j - f_i)), which need no fitting, the softmax is that coupling's exact solution.

    Parameters
    ----------
    C : float, default=1.0
        Penalty on margin violations.
    gamma : float or None, default=None
        Coefficient in the kernel exp(-gamma * distance ** 2). None means 1 / n_columns.

    Examples
    --------
    >>> model = SupportVectorClassifier().fit([[0.0], [4.0], [8.0]], ["low", "middle", "top"])
    >>> model.predict([[0.5], [4.5], [7.5]]).tolist()
    ['low', 'middle', 'top']
    """

    columns_: Floats  # (n_columns, n_labels): the labelled points
    labels_: Ints  # (n_labels,)
    weights_: Floats  # (n_classes, n_labels): Eq. 15's alpha, negative for the other classes
    outputs_: Floats  # (n_classes, n_labels): the margins without the intercept
    intercepts_: Floats  # (n_classes,)

    def __init__(self, C: float = 1.0, gamma: float | None = None) -> None:
        self.C = C
        self.gamma = gamma

    def compute_kernel(self, example_index: int, columns: Floats) -> Floats:
        """Return the kernel between example `example_index` and `columns`, shape (n_points,)."""
        exponents = compute_squared_distances(self.columns_[:, example_index].copy(), columns)
        exponents *= np.float32(-self._resolve_gamma())
        # The floor avoids subnormal numbers, which slow every later product.
        return np.exp(np.maximum(exponents, np.float32(-50), out=exponents), out=exponents)

    def compute_margins(self, kernels: Floats) -> Floats:
        """Return Eq. 15, shape (n_classes, n_points), from `kernels` (n_labels, n_points)."""
        margins: Floats = self.weights_.astype(np.float32) @ kernels
        margins += self.intercepts_.astype(np.float32)[:, None]
        return margins

    def compute_scores(self, columns: Floats) -> Floats:
        return self.compute_margins(
            np.array([self.compute_kernel(i, columns) for i in range(len(self.labels_))])
        )

    def _resolve_gamma(self) -> float:
        return 1 / len(self.columns_) if self.gamma is None else float(self.gamma)

    def _create_initial_state(self, n_columns: int) -> dict[str, Any]:
        return {
            "columns_": np.zeros((n_columns, 0), dtype=np.float32),
            "labels_": np.arange(0),
            "weights_": np.zeros((0, 0)),
            "outputs_": np.zeros((0, 0)),
            "intercepts_": np.zeros(0),
        }

    def _compute_next_state(self, point: Floats, label: int) -> dict[str, Any]:
        n_classes, n = self.weights_.shape
        weights, outputs = np.zeros((2, max(n_classes, label + 1), n + 1))
        weights[:n_classes, :n], outputs[:n_classes, :n] = self.weights_, self.outputs_
        columns = np.empty((len(point), n + 1), dtype=np.float32)
        columns[:, :n], columns[:, n] = self.columns_, point
        labels = np.append(self.labels_, label)
        intercepts = _solve_smo(
            columns, labels, float(self.C), self._resolve_gamma(), weights, outputs
        )
        return {
            "columns_": columns,
            "labels_": labels,
            "weights_": weights,
            "outputs_": outputs,
            "intercepts_": intercepts,
        }


@jit_compile
def _compute_gram_row(columns: Floats, i: int, gamma: float) -> Floats:
    row: Floats = np.exp(-gamma * compute_squared_distances(columns[:, i].copy(), columns))
    return row


@jit_compile
def _solve_smo(
    columns: Floats, labels: Ints, C: float, gamma: float, weights: Floats, outputs: Floats
) -> Floats:
    """Update `weights` and `outputs` for the last example, and return the intercepts.

    Each step of sequential minimal optimisation (SMO) moves weight to the point with the largest
    residual, from the point that reduces the objective most. Kernel rows are computed on demand, so
    no n x n matrix is stored.
    """
    n = len(labels)
    last_gram_row = _compute_gram_row(columns, n - 1, gamma)
    intercepts = np.zeros(len(weights))
    for c in range(len(weights)):
        weight, output = weights[c], outputs[c]
        output[-1] = np.sum(weight * last_gram_row)
        target = np.where(labels == c, 1.0, -1.0)
        low, high = C * np.minimum(target, 0), C * np.maximum(target, 0)
        for _ in range(1000 + 100 * n):
            i, max_residual, min_residual = 0, -np.inf, np.inf
            for k in range(n):
                residual = target[k] - output[k]
                if weight[k] < high[k] and residual > max_residual:
                    i, max_residual = k, residual
                if weight[k] > low[k]:
                    min_residual = min(min_residual, residual)
            if max_residual - min_residual < _TOLERANCE:
                break
            row = _compute_gram_row(columns, i, gamma)
            j, best_gain, step = 0, -1.0, 0.0
            for k in range(n):
                violation = max_residual - (target[k] - output[k])
                if weight[k] > low[k] and violation > 0:
                    newton_step = violation / max(2 - 2 * row[k], 1e-12)
                    if violation * newton_step > best_gain:
                        j, best_gain, step = k, violation * newton_step, newton_step
            max_step_i, max_step_j = high[i] - weight[i], weight[j] - low[j]
            step = min(step, max_step_i, max_step_j)
            weight[i] = high[i] if step == max_step_i else weight[i] + step
            weight[j] = low[j] if step == max_step_j else weight[j] - step
            output += step * (row - _compute_gram_row(columns, j, gamma))
        intercepts[c] = (max_residual + min_residual) / 2 if len(weights) > 1 else 1.0
    return intercepts
