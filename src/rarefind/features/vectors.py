"""Feature matrices and their column metadata, which are the input of the learners."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Literal, NamedTuple

import numpy as np

from rarefind.sources.columns.unreadable import ALL_READABLE, UnreadableCells
from rarefind.utils.arrays import Floats, Ints

MAX_MAGNITUDE = 1e30
"""Values are clipped to this magnitude, so that their sums and differences fit in float32."""

BlockKind = Literal["number", "category", "embedding", "flag"]


class Block(NamedTuple):
    """Adjacent feature columns from one source column, with the `kind` that sets their scaling.

    Numbers are scaled independently. A category's indicators, and an embedding's coordinates, share
    a unit and are scaled together. A flag marks an item as anomalous, and is excluded from
    distances. `feature_names` names each column where `name` is not enough. `is_log_template` marks
    an embedding of log messages.
    """

    name: str
    kind: BlockKind
    start: int
    stop: int
    feature_names: tuple[str, ...] = ()
    is_log_template: bool = False

    def redact(self) -> Block:
        """Return the block without `feature_names`, which quote a category's values."""
        return self._replace(feature_names=())


@dataclass(frozen=True)
class Vectors:
    """Finite, unscaled float32 values, shape (n_items, n_columns), perhaps memory-mapped.

    The `unreadable` cells are encoded as missing values.
    """

    values: Floats
    blocks: tuple[Block, ...]
    unreadable: UnreadableCells = ALL_READABLE

    @classmethod
    def concat(cls, parts: Sequence[Vectors]) -> Vectors:
        starts = accumulate(map(len, parts), initial=0)
        cells = (part.unreadable.shift_rows(next(starts)) for part in parts)
        values = np.concatenate([part.values for part in parts])
        return cls(values, parts[0].blocks, UnreadableCells.concat(cells))

    def __len__(self) -> int:
        return len(self.values)

    def take_rows(self, rows: slice | list[int] | Ints) -> Vectors:
        indices = range(len(self))[rows] if isinstance(rows, slice) else rows
        return Vectors(self.values[rows], self.blocks, self.unreadable.take_rows(indices))


def get_column_indices(blocks: Sequence[Block], *kinds: BlockKind) -> Ints:
    """Return the indices of the columns in blocks of the given `kinds`."""
    return np.array(
        [
            index
            for block in blocks
            if block.kind in kinds
            for index in range(block.start, block.stop)
        ],
        int,
    )


def is_embedding(blocks: Sequence[Block]) -> bool:
    """Whether `blocks` has only embeddings and flags, as for texts or images."""
    return all(block.kind in ("embedding", "flag") for block in blocks)


def get_feature_names(blocks: Sequence[Block]) -> list[str]:
    """Return a display name for each column of `blocks`."""
    return [name for b in blocks for name in b.feature_names or [b.name] * (b.stop - b.start)]
