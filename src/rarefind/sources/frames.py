"""Conversion of in-memory data to Polars frames. pandas input does not need pyarrow."""

import json
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from rarefind.utils.column_names import make_unique_names


def is_record(item: object) -> bool:
    """Whether `item` maps column names to one row's values, and is not a dict of columns."""
    column_types = (list, np.ndarray, pl.Series)
    return (
        isinstance(item, Mapping)
        and has_column_names(item)
        and not all(isinstance(value, column_types) for value in item.values())
    )


def has_column_names(data: Any) -> bool:
    """Whether `data` is a frame, a dict of columns or a list of records, and not a bare array."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is not None
    if isinstance(data, list | tuple):
        return bool(data) and isinstance(data[0], Mapping)
    if hasattr(data, "toarray"):  # SciPy's DOK sparse matrix is a dict.
        return False
    return isinstance(data, Mapping | pl.LazyFrame) or hasattr(data, "columns")


def is_numeric_array(data: Any) -> bool:
    """Whether `data` is an array of numbers, and not a frame, records or texts."""
    is_array = not has_column_names(data) and hasattr(data, "__array__")
    return is_array and np.asarray(data).dtype.kind not in "OSU"


def to_frame(data: Any) -> pl.DataFrame:
    """Convert a frame of any library, records, a dict of columns, or a two-dimensional array."""
    import narwhals as nw

    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        frame = data.collect() if isinstance(data, pl.LazyFrame) else data
        frame = frame.rename(
            dict(zip(frame.columns, make_unique_names(frame.columns), strict=True))
        )
        object_columns = [name for name, dtype in frame.schema.items() if dtype == pl.Object]
        return frame.with_columns(
            to_series(frame[name].to_list()).alias(name) for name in object_columns
        )
    names: Sequence[object]
    if nw.dependencies.is_pandas_dataframe(data):
        names, columns = (
            list(data.columns),
            [_convert_pandas_series(cells) for _, cells in data.items()],
        )
    elif is_record(data):
        return to_frame([data])
    elif isinstance(data, Mapping):
        names, columns = list(data), [to_series(cells) for cells in data.values()]
    elif isinstance(data, np.ndarray):
        fields = data.dtype.names
        names = fields or [None] * data.shape[1]
        columns = [
            to_series(cells) for cells in (map(data.__getitem__, fields) if fields else data.T)
        ]
    elif isinstance(data, list | tuple):
        names = list({name: None for record in data for name in record})
        columns = [to_series([record.get(name) for record in data]) for name in names]
    else:
        return to_frame(nw.from_native(data, eager_only=True).to_polars())
    return pl.DataFrame(dict(zip(make_unique_names(names), columns, strict=True)))


def to_series(cells: Any) -> pl.Series:
    """Convert `cells` to a series. Mixed types become strings, and NaN objects become null."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind != "O":
        dtype_by_kind = {"M": "datetime64[us]", "m": "timedelta64[us]", "S": "U", "c": "U"}
        return pl.Series(
            cells.astype(dtype_by_kind.get(cells.dtype.kind, cells.dtype.newbyteorder("=")))
        )
    cells = [None if isinstance(cell, float) and cell != cell else cell for cell in cells]
    cell_types = set(map(type, cells)) - {type(None)}
    try:
        if cell_types == {int, float}:
            return pl.Series(cells, dtype=pl.Float64)
        if cell_types == {np.ndarray} or cell_types == {list}:
            lists = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]
            series = pl.Series(lists, strict=False)
        else:
            series = pl.Series(cells) if len(cell_types) <= 1 else pl.Series(dtype=pl.Object)
        if series.dtype != pl.Object:
            return series
    except TypeError, OverflowError, pl.exceptions.PolarsError:
        pass  # Polars has no dtype for these cells.
    return pl.Series([None if cell is None else str(cell) for cell in cells], dtype=pl.String)


def _convert_pandas_series(cells: Any) -> pl.Series:
    if getattr(cells.dtype, "tz", None) is not None:
        cells = cells.dt.tz_convert(None)
    if isinstance(cells.dtype, np.dtype) and cells.dtype.kind != "O":
        series = to_series(cells.to_numpy())
        return series.fill_nan(None) if series.dtype.is_float() else series
    values = cells.astype(object).to_numpy(na_value=None)
    series = (
        pl.Series(values.tolist(), dtype=pl.String) if cells.dtype == "str" else to_series(values)
    )
    return series.cast(pl.String).cast(pl.Categorical) if cells.dtype == "category" else series


def flatten_structs(batch: pl.DataFrame) -> pl.DataFrame:
    """Expand each struct field to a column named `outer.inner`, and normalise the dtypes."""
    batch = _normalise_dtypes(batch)
    while struct_columns := [
        name for name, dtype in batch.schema.items() if isinstance(dtype, pl.Struct)
    ]:
        batch = _normalise_dtypes(batch.unnest(struct_columns, separator="."))
    return batch


def _normalise_dtypes(batch: pl.DataFrame) -> pl.DataFrame:
    """Cast the columns of `batch` to dtypes that can be displayed and exported."""
    special_dtypes = (pl.BaseExtension, pl.Binary, pl.Map, pl.List, pl.Datetime)
    special_columns = [
        name for name, dtype in batch.schema.items() if isinstance(dtype, special_dtypes)
    ]
    return (
        batch.with_columns(_normalise_dtype(batch[name]).alias(name) for name in special_columns)
        if special_columns
        else batch
    )


def _normalise_dtype(cells: pl.Series) -> pl.Series:
    dtype = cells.dtype
    if isinstance(dtype, pl.BaseExtension):
        cells = cells.ext.storage()
        unit = re.search(r'"freq": "([YQMDh])', dtype.ext_metadata() or "")
        if dtype.ext_name() == "pandas.period" and unit:
            period_counts = cells.fill_null(0).to_numpy() * (3 if unit[1] == "Q" else 1)
            period_starts = period_counts.astype(f"datetime64[{unit[1].replace('Q', 'M')}]")
            return to_series(period_starts).set(cells.is_null(), None)
        return _normalise_dtype(cells)
    if isinstance(dtype, pl.Datetime) and re.match("[-+]", dtype.time_zone or ""):
        return cells.to_physical().cast(pl.Datetime(dtype.time_unit, "UTC"))
    if dtype == pl.Binary and cells.count() and (cells.bin.size() == 16).all():
        return cells.bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    if isinstance(dtype, pl.Map) and dtype.key != pl.String:
        cells = cells.map.entries()
    if cells.dtype.is_nested() and "Binary" in str(cells.dtype):
        format_json = partial(
            json.dumps,
            default=lambda value: (
                b64encode(value).decode() if isinstance(value, bytes) else str(value)
            ),
        )
        return pl.Series(
            [None if cell is None else format_json(cell) for cell in cells.to_list()],
            dtype=pl.String,
        )
    return cells
