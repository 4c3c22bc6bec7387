"""Label propagation on a nearest-neighbour graph, after Zhou et al. (2004).

Labels propagate within dense clusters of unlabelled data, and seldom cross low-density regions.
"""

import numpy as np
import scipy

from rarefind.models.neighbours import Neighbours
from rarefind.utils.arrays import Floats

N_STEPS = 20
DAMPING = 0.96


def build_transition_matrix(graph: Neighbours) -> scipy.sparse.csr_array:
    """Return the transition matrix of `graph`, with locally scaled Gaussian edge weights."""
    n, k = graph.rows.shape
    bandwidth = np.maximum(graph.distances.max(axis=1, initial=0), 1e-6)
    weights = np.exp(-4 * graph.distances**2 / (bandwidth[:, None] * bandwidth[graph.rows]))
    edges = scipy.sparse.csr_array(
        (weights.ravel(), graph.rows.ravel(), k * np.arange(n + 1)), (n, n)
    )
    edges += edges.T
    return (scipy.sparse.diags_array(1 / (edges.sum(axis=1) + 1e-9)) @ edges).astype(np.float32)


def propagate_labels(transitions: scipy.sparse.csr_array, sources: Floats) -> Floats:
    """Return the damped sum of `sources` over `N_STEPS` random-walk steps, one row per node."""
    visits = 0.1 * sources
    for _ in range(N_STEPS):
        sources = DAMPING * (transitions @ sources)
        visits += sources
    return visits


def compute_neighbour_weights(neighbours: Neighbours) -> Floats:
    """Return row-normalised weights that interpolate new items from their `neighbours`."""
    bandwidth = np.maximum(neighbours.distances.max(axis=1, keepdims=True), 1e-6)
    weights = np.exp(-4 * (neighbours.distances / bandwidth) ** 2)
    normalised_weights: Floats = weights / weights.sum(axis=1, keepdims=True)
    return normalised_weights
