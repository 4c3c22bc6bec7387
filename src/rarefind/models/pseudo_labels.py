"""Pseudo-labelling, which estimates within-class variation while a class has few labels.

With one label per class, any column in which two labels differ could be discriminative. Unlabelled
items that are much closer to one label vary in the irrelevant columns, which rules those out.
"""

import numpy as np

from rarefind.models.neighbours import compute_distances
from rarefind.utils.arrays import Floats, Ints

PSEUDO_LABEL_SAMPLE_SIZE, FEW_LABELS_THRESHOLD = 64, 8
TARGET_CLASS_SIZE = 24
"""A class receives pseudo-labels until it has this many items."""


def assign_pseudo_labels(
    labelled: Floats, classes: Ints, sample: Floats, margin: float
) -> tuple[Ints, Ints]:
    """Return the indices of the rows of `sample` that receive a pseudo-label, and their classes.

    A row qualifies if it is over `margin` times closer to a labelled item of one class than to any
    labelled item of another.

    >>> labelled, sample = np.array([[0.0], [9]]), np.array([[1.0], [5], [-1]])
    >>> assign_pseudo_labels(labelled, np.array([0, 1]), sample, 2)
    (array([0, 2]), array([0, 0]))
    """
    if not classes.any() or not len(sample):
        return np.arange(0), np.arange(0)
    pairwise = compute_distances(labelled, sample)
    nearest_distance, nearest_class = pairwise.min(axis=0), classes[pairwise.argmin(axis=0)]
    other_class_distance = np.where(classes[:, None] == nearest_class, np.inf, pairwise).min(axis=0)
    rows = np.flatnonzero(
        (other_class_distance > margin * nearest_distance) & (nearest_distance > 0)
    )
    ranks = np.tril(nearest_class[rows][:, None] == nearest_class[rows]).sum(axis=1)
    rows = rows[ranks + np.bincount(classes)[nearest_class[rows]] <= TARGET_CLASS_SIZE]
    return rows, nearest_class[rows]
