"""Plain values and arrays in one .npz file, with no pickle."""

import json
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from io import BytesIO
from os import PathLike
from pathlib import Path
from typing import IO, Any
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.lib.format import read_array

from rarefind.errors import RarefindError
from rarefind.storage.atomic import write_bytes

FORMAT = 1
_DAMAGE = BadZipFile, ZlibError, EOFError, OSError, LookupError, TypeError, ValueError, RuntimeError

ArchivePart = dict[str, Any]


def write(
    path: str | Path,
    parts: Mapping[str, ArchivePart],
    compress: bool = True,
    sources: Iterable[Path] = (),
) -> None:
    """Save named groups of values atomically, no more readable than `sources`."""
    write_bytes(Path(path), to_bytes(parts, compress), sources)


def to_bytes(parts: Mapping[str, ArchivePart], compress: bool = True) -> bytes:
    arrays: ArchivePart = {}
    plain: ArchivePart = {name: {} for name in parts}
    for name, values in parts.items():
        for key, value in values.items():
            if isinstance(value, np.ndarray):
                arrays[f"{name}.{key}"] = value
            else:
                plain[name][key] = value
    header = json.dumps({"format": FORMAT, "parts": plain}, default=lambda number: number.item())
    save = np.savez_compressed if compress else np.savez
    save(file := BytesIO(), rarefind=np.frombuffer(header.encode(), np.uint8), **arrays)
    return file.getvalue()


def read(path: str | Path | IO[bytes], name: str | None = None) -> dict[str, ArchivePart]:
    """Return what `write` saved. `name` is what messages call it."""
    name = name or str(path)
    try:
        with ExitStack() as stack:
            file = (
                stack.enter_context(Path(path).open("rb")) if isinstance(path, str | Path) else path
            )
            members = stack.enter_context(ZipFile(file))
            # Reading a whole member verifies its CRC before NumPy parses the array's header.
            arrays = {
                member.removesuffix(".npy"): read_array(BytesIO(members.read(member)))
                for member in members.namelist()
            }
            header = json.loads(arrays["rarefind"].tobytes())
            parts: dict[str, ArchivePart] = header["parts"]
            is_newer = header["format"] > FORMAT
            for part, _, key in (entry.partition(".") for entry in arrays if "." in entry):
                parts[part][key] = arrays[f"{part}.{key}"]
    except FileNotFoundError:
        raise RarefindError(f"There is no model at {name}.") from None
    except PermissionError:
        raise
    except _DAMAGE:
        raise RarefindError(f"{name} is not a rarefind model, or is damaged.") from None
    if is_newer:
        raise RarefindError(f"{name} was saved by a later rarefind. Upgrade to read it.")
    return parts


def has_part(path: str | PathLike[str], part: str) -> bool:
    """Whether a file is a sound archive with that part."""
    try:
        return part in read(Path(path))
    except RarefindError:
        return False
