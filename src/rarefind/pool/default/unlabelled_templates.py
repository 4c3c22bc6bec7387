"""Selects the log templates that have no answered row, in farthest-first order."""

from collections.abc import Iterator

import numpy as np

from rarefind.features.encoders.log_templates import TEMPLATE_WIDTH, assign_template_ids
from rarefind.features.vectors import Block, Vectors
from rarefind.models.neighbours import compute_distances
from rarefind.utils.arrays import Floats, Ints, Mask

DISTINCT_TEMPLATE_DISTANCE = 0.2
"""Templates this far apart differ by a whole word, and not only by a path or a thread's name."""


class UnlabelledTemplateSelector:
    def __init__(self, pool: Vectors, block: Block) -> None:
        self.template_ids = assign_template_ids(pool.values, block)
        _, self.rows, self.sizes = np.unique(
            self.template_ids, return_index=True, return_counts=True
        )
        self.points = pool.values[self.rows, block.start : block.start + TEMPLATE_WIDTH]
        self._answered_templates: set[int] = set()
        self._min_distances: Floats = np.full(len(self.rows), np.inf, np.float32)

    def iter_farthest_first(
        self, answered_rows: Ints, askable: Mask, min_distance: float = 0
    ) -> Iterator[tuple[int, str]]:
        """Yield a row and a reason per unanswered template, as if each were answered in turn."""
        if (
            not (answered_templates := set(self.template_ids[answered_rows].tolist()))
            >= self._answered_templates
        ):
            self._answered_templates, self._min_distances = (
                set(),
                np.full_like(self._min_distances, np.inf),
            )
        for template in answered_templates - self._answered_templates:
            self._min_distances = np.minimum(self._min_distances, self._compute_distances(template))
        self._answered_templates, min_distances = (
            answered_templates,
            np.where(askable[self.rows], self._min_distances, 0),
        )
        while min_distances[template := int(min_distances.argmax())] > min_distance:
            size = int(self.sizes[template])
            size_text = f"{size:,} entries have it" if size > 1 else "no other entry has it"
            yield int(self.rows[template]), f"a shape of entry that has no label ({size_text})"
            min_distances = np.minimum(min_distances, self._compute_distances(template))

    def _compute_distances(self, template: int) -> Floats:
        template_distances: Floats = compute_distances(self.points[[template]], self.points)[0]
        return template_distances
