"""Supported input sizes. Exceeding a limit raises an error that names a remedy."""

from typing import NamedTuple

from rarefind.errors import RarefindError


class Limit(NamedTuple):
    """A `maximum` size in `unit`, and the `remedy` to print when it is exceeded."""

    maximum: int
    unit: str
    remedy: str

    def check_size(self, size: int, subject: str) -> None:
        """Raise `RarefindError` if `size` exceeds `maximum`. `subject` names the input."""
        if size > self.maximum:
            raise RarefindError(
                f"{subject} has {size:,} {self.unit}; the limit is {self.maximum:,}. {self.remedy}"
            )


ROWS = Limit(20_000_000, "rows", "Split it, or save it as Parquet files and use --cluster.")
SAMPLES = Limit(1_000_000_000, "rows", "Split it into several recordings.")
"""The row limit of a time series, whose rows are samples and not items."""
COLUMNS = Limit(10_000, "columns", "Drop some, or reduce them to an embedding first.")
CLASSES = Limit(1_000, "classes", "Merge some classes.")
CELL_BYTES = Limit(1_000_000, "bytes", "Shorten or split it.")
PIXELS = Limit(200_000_000, "pixels", "Shrink it, or cut it into tiles.")
SHEET_CELLS = Limit(
    2_000_000, "cells, nearly all empty", "Delete the stray cells far from its table."
)
UNPACKED_BYTES = Limit(2_000_000_000, "bytes when unpacked", "Save it as CSV.")
NESTING_DEPTH = Limit(50, "levels of nesting", "Flatten its records.")
SPARSE_KEYS = Limit(1_000, "keys that few records share", "Make the keys that vary into values.")
DENSE_CELLS = Limit(1_000_000_000, "cells", "Reduce it to an embedding first.")
