"""Early validation of output paths, which must be writable and must not replace an input."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from rarefind.errors import RarefindError
from rarefind.project import table_writer
from rarefind.project.paths import check_output_path
from rarefind.sources.spec import SourceSpec
from rarefind.storage import archive


def check_model_path(path: Path) -> None:
    """Raise unless `path` can be written and is either new or an existing model."""
    _check_output_path(path)
    if path.exists():
        try:
            archive.read(path)
        except RarefindError:
            raise RarefindError(f"{path} exists and is not a model. Choose another name.") from None


def check_table_path(path: Path, *inputs: str | Path) -> None:
    _check_output_path(path, *inputs)
    with TemporaryDirectory() as directory:  # The writer validates the file extension.
        table_writer.write_table([pl.DataFrame({"rank": [1]})], Path(directory, path.name))


def check_report_path(path: Path, *inputs: str | Path) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise RarefindError(f"The report is a web page. End its name with .html, not {path.name}.")
    _check_output_path(path, *(input_path for input_path in inputs if Path(input_path).is_file()))


def _check_output_path(path: Path, *inputs: str | Path) -> None:
    if path.is_dir() or not path.parent.is_dir():
        raise RarefindError(f"Cannot write {path}: name a file in an existing directory.")
    check_output_path(path, [SourceSpec(str(input_path)) for input_path in inputs])
