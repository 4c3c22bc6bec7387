"""A hash of each row's values, which matches labels to rows after a source changes.

Projects store these hashes, so they use only fixed algorithms and must never change. They are
invariant to column order, empty cells, and the formatting of numbers and dates.
"""

from hashlib import blake2b

import numpy as np
import polars as pl

from rarefind.sources.columns.column import cast_to_text
from rarefind.utils.arrays import Hashes, mix_bits
from rarefind.utils.column_names import normalise_name

_INTEGRAL_FLOAT_PATTERN = r"^(-?\d+)\.0+$"


def hash_rows(values: pl.DataFrame) -> Hashes:
    """Return the fingerprint of each row.

    Parameters
    ----------
    values : polars.DataFrame
        Parsed values, shape (n_rows, n_columns).

    Returns
    -------
    ndarray of uint64, shape (n_rows,)
        The sum, modulo 2**64, of a hash of each non-missing value and its column name.
    """
    row_hashes = np.zeros(values.height, np.uint64)
    for cells in values:
        if cells.dtype.is_float():
            cells = cells.fill_nan(None)
            bits = (cells.cast(pl.Float64).fill_null(0).to_numpy() + 0.0).view(np.uint64)
        elif cells.dtype == pl.Datetime:
            bits = cells.dt.epoch("us").fill_null(0).to_numpy().view(np.uint64)
        else:
            cells = cast_to_text(cells).str.strip_chars().replace("", None)
            bits = _hash_strings(cells.fill_null(""))
        row_hashes += (
            mix_bits(bits ^ _hash_bytes([normalise_name(cells.name).encode()]))
            * cells.is_not_null().to_numpy()
        )
    return row_hashes


def _hash_strings(cells: pl.Series) -> Hashes:
    distinct = cells.unique()
    normalised = distinct.str.normalize("NFC").str.replace(_INTEGRAL_FLOAT_PATTERN, "${1}")
    normalised = normalised.str.to_lowercase().zip_with(
        normalised.str.contains("(?i)^(true|false)$"), normalised
    )
    hashes = pl.Series(_hash_bytes(normalised.cast(pl.Binary).to_list()))
    return cells.replace_strict(distinct, hashes, return_dtype=pl.UInt64).to_numpy()


def _hash_bytes(texts: list[bytes]) -> Hashes:
    digests = b"".join([blake2b(text, digest_size=8).digest() for text in texts])
    return np.frombuffer(digests, ">u8").astype(np.uint64)
