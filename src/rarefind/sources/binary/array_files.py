"""NumPy .npy and .npz files of tables, images or embeddings. Pickled arrays are rejected."""

import shutil
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import scipy
from numpy.typing import NDArray

from rarefind.errors import RarefindError
from rarefind.sources.binary.workbooks import select_table_name
from rarefind.sources.cells import compute_rows_per_part
from rarefind.sources.frames import to_frame, to_series
from rarefind.sources.media.images import hash_content
from rarefind.sources.media.intensity import estimate_intensity_range
from rarefind.sources.spec import SourceSpec
from rarefind.utils import limits

ARRAY_SUFFIXES = (".npy", ".npz")
Array = NDArray[Any]


def open_memory_map(file: Path, name: str | None = None) -> Array:
    """Memory-map a .npy file."""
    try:
        array: Array = np.lib.format.open_memmap(file, mode="r")
    except (ValueError, EOFError) as error:
        raise RarefindError(
            f"{name or file.name} is not a plain NumPy array ({error}). "
            "Save numbers with numpy.save, and mixed columns as CSV or Parquet."
        ) from None
    if array.ndim == 0 or array.size == 0:
        raise RarefindError(f"{name or file.name} has no rows of data.")
    limits.ROWS.check_size(len(array), name or file.name)
    return array


def copy_main_array(file: Path, spec: SourceSpec, target: Path) -> dict[str, Array]:
    """Copy the main array of `file` to `target`, and return its side arrays.

    A side array is another member of a .npz archive with one value per row. `file` never stays
    memory-mapped, because overwriting it with a shorter file would crash the process.
    """
    if file.suffix.lower() != ".npz":
        open_memory_map(file)
        shutil.copyfile(file, target)
        return {}
    try:
        with zipfile.ZipFile(file) as archive:
            shapes = {name[:-4]: _read_shape(archive, name) for name in archive.namelist()}
            if {"format", "shape", "data"} <= shapes.keys():
                _copy_sparse_matrix(file, target)
                return {}
            multidimensional_names = [name for name, shape in shapes.items() if len(shape) > 1]
            main_name = select_table_name(
                list(shapes) if spec.sheet else multidimensional_names or list(shapes),
                spec,
                file.name,
                "arrays",
            )
            limits.ROWS.check_size(shapes[main_name][0] if shapes[main_name] else 0, file.name)
            with archive.open(f"{main_name}.npy") as member, target.open("wb") as output_file:
                shutil.copyfileobj(member, output_file)
        with np.load(file) as arrays:
            side_names = [
                name
                for name in shapes
                if name != main_name and shapes[name] == shapes[main_name][:1]
            ]
            return {name: arrays[name] for name in side_names}
    except RarefindError:
        raise
    except (zipfile.BadZipFile, ValueError, EOFError) as error:
        raise RarefindError(f"{file.name} is not an archive of plain arrays: {error}.") from None


def _copy_sparse_matrix(file: Path, target: Path) -> None:
    """Write the SciPy sparse matrix in `file` to `target` as a dense array."""
    with np.load(file) as arrays:
        n_rows, n_columns = map(int, arrays["shape"])
    limits.ROWS.check_size(n_rows, file.name)
    limits.COLUMNS.check_size(n_columns, file.name)
    limits.DENSE_CELLS.check_size(n_rows * n_columns, file.name)
    matrix = scipy.sparse.load_npz(file).tocsr()
    matrix.check_format()
    dense = np.lib.format.open_memmap(target, "w+", matrix.dtype, (n_rows, n_columns))
    for start in range(0, n_rows, step := compute_rows_per_part(n_columns)):
        dense[start : start + step] = matrix[start : start + step].toarray()


def view_as_images(array: Array, source_name: str) -> Array:
    """Return a view of shape (n, height, width) or (n, height, width, 3 or 4)."""
    if array.ndim == 4 and array.shape[3] not in (1, 3, 4):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim == 4 and array.shape[3] == 1:
        array = array[..., 0]
    if array.shape[3:] not in ((), (3,), (4,)) or array.dtype.kind not in "buif":
        raise RarefindError(
            f"{source_name} holds neither a table nor images. Give it the shape (rows, "
            f"columns), or "
            "(images, height, width) with 1, 3 or 4 channels."
        )
    limits.PIXELS.check_size(array.shape[1] * array.shape[2], f"Each image in {source_name}")
    return array


def check_embeddings(array: Array, source_name: str) -> None:
    if array.ndim != 2 or array.dtype.kind not in "buif":
        raise RarefindError(
            f"{source_name} has shape {array.shape} and type {array.dtype}. "
            "Embeddings are numbers, with one row an item."
        )
    limits.COLUMNS.check_size(array.shape[1], source_name)


def iter_row_slices(array: Array) -> Iterator[slice]:
    step = max(min(compute_rows_per_part(array[0].size), 50_000_000 // array[0].size), 1)
    return (slice(start, start + step) for start in range(0, len(array), step))


def estimate_stack_range(images: Array) -> tuple[float, float]:
    """Return one intensity range, (black, white), for all `images`."""
    if images.dtype.kind in "ui" and images.min() >= 0 and 128 <= images.max() <= 255:
        return 0, 255
    return estimate_intensity_range(
        images[:: 1 + len(images) // 64], (images[rows] for rows in iter_row_slices(images))
    )


def iter_table_batches(array: Array, source_name: str) -> Iterator[pl.DataFrame]:
    limits.COLUMNS.check_size(array[0].size, source_name)
    table = array if array.dtype.names else array.reshape(len(array), -1)
    return (to_frame(np.asarray(table[rows])) for rows in iter_row_slices(table))


def iter_digest_batches(
    array: Array, index_column: str, digest_column: str
) -> Iterator[pl.DataFrame]:
    """Yield each item's index in `index_column` and its digest in `digest_column`."""
    for rows in iter_row_slices(array):
        digests = [hash_content(item.tobytes()) for item in np.asarray(array[rows])]
        yield pl.DataFrame(
            {index_column: np.arange(len(digests)) + rows.start, digest_column: digests}
        )


def add_array_columns(
    batches: Iterator[pl.DataFrame], arrays: dict[str, Array]
) -> Iterator[pl.DataFrame]:
    """Add a column for each of `arrays`."""
    start = 0
    for batch in batches:
        rows = slice(start, start := start + batch.height)
        yield batch.with_columns(
            to_series(array[rows]).alias(name) for name, array in arrays.items()
        )


def _read_shape(archive: zipfile.ZipFile, name: str) -> tuple[int, ...]:
    with archive.open(name) as member:
        is_version_1 = np.lib.format.read_magic(member) == (1, 0)
        read_header = (
            np.lib.format.read_array_header_1_0
            if is_version_1
            else np.lib.format.read_array_header_2_0
        )
        return read_header(member)[0]


def is_series_shape(shape: tuple[int, ...]) -> bool:
    """Whether `shape` suggests long time series with few channels, and not images.

    >>> list(map(is_series_shape, [(500, 1000, 3), (500, 2, 128), (500, 28, 28)]))
    [True, True, False]
    """
    return (
        len(shape) == 3 and min(shape[1:]) <= 16 and max(shape[1:]) >= max(64, 8 * min(shape[1:]))
    )


def has_series_array(file: Path, spec: SourceSpec) -> bool:
    """Whether `file` has an array shaped as time series. The array reader reports errors."""
    with suppress(OSError, ValueError, EOFError, zipfile.BadZipFile):
        if not zipfile.is_zipfile(file):
            return is_series_shape(np.load(file, mmap_mode="r").shape)
        with zipfile.ZipFile(file) as archive:
            names = [
                name
                for name in archive.namelist()
                if spec.sheet in (None, name.removesuffix(".npy"))
            ]
            return any(is_series_shape(_read_shape(archive, name)) for name in names)
    return False


def view_as_series(array: Array, source_name: str) -> Array:
    """Return a view of shape (n_series, n_samples, n_channels). Time is the longer axis."""
    if array.ndim > 3 or array.dtype.kind not in "buif":
        raise RarefindError(
            f"{source_name} has shape {array.shape}, so it holds no series of numbers."
        )
    array = np.atleast_3d(array)
    return array.swapaxes(1, 2) if array.shape[2] > array.shape[1] else array


def make_channel_names(n_channels: int) -> list[str]:
    return [f"channel {index + 1}" for index in range(n_channels)]


def fill_nonfinite(samples: Array) -> Array:
    """Return `samples` as float32, with 0 for each value that is NaN or overflows."""
    with np.errstate(over="ignore"):
        return np.nan_to_num(samples.astype(np.float32), copy=False, posinf=0, neginf=0)
