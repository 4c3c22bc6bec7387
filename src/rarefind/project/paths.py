"""The paths of a project's source and cache. A project can move with or without its source."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from glob import glob
from pathlib import Path
from shutil import rmtree

from rarefind.errors import RarefindError
from rarefind.project.store.database import ProjectDatabase, is_path_unused, read_format_version
from rarefind.project.store.settings import ProjectSettings
from rarefind.sources.binary.signatures import detect_binary_format
from rarefind.sources.spec import SEGMENTATION_OPTIONS, SourceSpec
from rarefind.storage.permissions import make_private, restrict_to_readers

PROJECT_SUFFIX = ".rarefind"
SCHEMA_OPTIONS = (
    "user_ignored",
    "id",
    "labels",
    "ignore",
    "roles",
    "encoder",
    "as_embedding",
    "log",
)
"""The options that define the columns' meaning. The others describe one file's format."""
_PARSER_OPTIONS = "encoding", "separator", "decimal", "date_format", "header", "skip_rows"
_DATABASE_FORMATS = "SQLite", "DuckDB"


def get_cache_directory(project_path: Path) -> Path:
    return project_path.with_name(
        f"{project_path.name.removesuffix(PROJECT_SUFFIX)}{PROJECT_SUFFIX}-cache"
    )


def create_cache(project_path: Path, sources: Iterable[Path]) -> Path:
    """Return the cache directory. A new one gets at most the read permissions of `sources`."""
    if not (directory := get_cache_directory(project_path)).exists():
        with suppress(OSError):  # In a read-only directory, defer the error to a cache write.
            directory.mkdir()
            restrict_to_readers(directory, sources)
    return directory


def list_source_files(spec: SourceSpec) -> list[Path]:
    """Return the local files and directories that a source is read from."""
    roots = [
        root
        for path in _list_data_paths(spec)
        for root in expand_path(make_absolute(path.removeprefix("file://")))
    ]
    return [*roots, *(file for root in roots if root.is_dir() for file in root.rglob("*"))]


def restrict_project(
    project_path: Path, spec: SourceSpec, other_files: Iterable[Path] = ()
) -> None:
    """Make a project and its cache no more readable than its source and `other_files`."""
    restrict_to_readers(project_path, [*list_source_files(spec), *other_files])
    if (directory := get_cache_directory(project_path)).exists():
        restrict_to_readers(directory, [project_path])


def has_file_mode(spec: SourceSpec) -> bool:
    """Return whether a source is in local files, and not a pipe, a camera or remote storage."""
    return spec.path != "-" and "://" not in spec.path.removeprefix("file://")


def make_project_private(project_path: Path) -> None:
    make_private(project_path)
    restrict_to_readers(create_cache(project_path, []), [project_path])


def delete_orphaned_cache(project_path: Path) -> None:
    """Delete the cache after a failed creation, unless another process created the project."""
    if is_path_unused(project_path):
        rmtree(get_cache_directory(project_path), ignore_errors=True)


def is_project_argument(name: str) -> bool:
    """Return whether the command-line argument `name` refers to a project, and not a source."""
    return name.endswith(PROJECT_SUFFIX) or read_format_version(Path(name)) is not None


def get_default_project_path(source: str) -> Path:
    """Return a project path named after `source`.

    It is in the working directory, unless such a project exists only next to the source.
    """
    if SourceSpec(source).is_database_url:  # Any part of the URL may be part of a password.
        return Path(f"database{PROJECT_SUFFIX}")
    path = Path(source).absolute()
    while not path.exists() and set(path.name) & set("*?["):
        path = path.parent
    name = (path.resolve().name.lstrip(".").split(".")[0] or "project") + PROJECT_SUFFIX
    sibling_path = path.with_name(name) if path.name else Path(name)
    return (
        sibling_path
        if not Path(name).exists() and read_format_version(sibling_path)
        else Path(name)
    )


def expand_path(path: str) -> list[Path]:
    """Return the existing paths that match `path`, which may be a glob pattern."""
    return [Path(path)] if Path(path).exists() else list(map(Path, glob(path, recursive=True)))  # noqa: PTH207


def find_missing_path(spec: SourceSpec) -> str | None:
    """Return the first of a source's paths that does not exist."""
    return next((path for path in _list_data_paths(spec) if not expand_path(path)), None)


def make_absolute(path: str | Path) -> str:
    if "://" in str(path):
        return str(path)
    return os.path.abspath(Path(path).expanduser())  # noqa: PTH100 (preserves symlinks)


def resolve_source_paths(spec: SourceSpec, project_path: Path) -> tuple[SourceSpec, dict[str, str]]:
    """Return `spec` with absolute paths, and a map from each to its project-relative path."""
    is_local_encoder = spec.encoder and Path(spec.encoder, "config.json").exists()
    paths = [
        *_list_data_paths(spec),
        *([spec.encoder] if spec.encoder and is_local_encoder else []),
    ]
    paths = [path for path in paths if "://" not in path]
    spec = _replace_paths(spec, {path: make_absolute(path) for path in paths})
    same_drive_paths = [
        path
        for path in map(make_absolute, paths)
        if Path(path).drive == project_path.absolute().drive
    ]
    relative_paths = {
        path: Path(os.path.relpath(path, project_path.parent)).as_posix()
        for path in same_drive_paths
    }
    return spec, relative_paths


def save_source(database: ProjectDatabase, spec: SourceSpec) -> None:
    spec, relative_paths = resolve_source_paths(spec, database.path)
    database.update_section(ProjectSettings, spec=spec, relative=relative_paths)


def locate_source(database: ProjectDatabase) -> SourceSpec:
    """Return the source's spec, with each project-relative path that exists."""
    settings = database.settings
    candidate_paths = {
        saved_path: make_absolute(database.path.parent / path)
        for saved_path, path in settings.relative.items()
    }
    existing_paths = {
        saved_path: path for saved_path, path in candidate_paths.items() if expand_path(path)
    }
    return _replace_paths(settings.spec, existing_paths)


def inherit_options(new_spec: SourceSpec, old_spec: SourceSpec) -> SourceSpec:
    """Return `new_spec` with its unset options copied from `old_spec`, where they apply."""
    path, inherited_names = Path(new_spec.path), ["embeddings", *SEGMENTATION_OPTIONS]
    is_same_format = path.suffix.lower() == Path(old_spec.path).suffix.lower()
    is_database = new_spec.is_database_url or (
        path.is_file() and detect_binary_format(path) in _DATABASE_FORMATS
    )
    if (is_same_format or is_database) and not (new_spec.query or new_spec.sheet):
        inherited_names += "query", "sheet"
    if is_same_format:
        inherited_names += _PARSER_OPTIONS
    unset_names = [name for name in inherited_names if getattr(new_spec, name) is None]
    return replace(new_spec, **{name: getattr(old_spec, name) for name in unset_names})


def check_output_path(name: str | os.PathLike[str], sources: list[SourceSpec]) -> None:
    """Raise `RarefindError` if `name` is a project, is in `sources`, or would join one of them."""
    if read_format_version(output := Path(name)) is not None:
        raise RarefindError(f"{output} is a project, and is left as it is. Choose another name.")
    target = Path(make_absolute(output))
    for path in (
        path.removeprefix("file://") for spec in sources for path in _list_data_paths(spec)
    ):
        is_inside_source = Path(path).is_dir() and target.resolve().is_relative_to(
            Path(path).resolve()
        )
        would_join_source = is_inside_source and any(Path(path).rglob(f"*{target.suffix}"))
        is_source_file = target.exists() and any(map(target.samefile, expand_path(path)))
        if would_join_source or is_source_file or target.match(make_absolute(path)):
            raise RarefindError(f"{output} would change the source {path}. Choose another name.")


def _list_data_paths(spec: SourceSpec) -> list[str]:
    return [path for path in (spec.path, spec.embeddings, *spec.appended) if path]


def _replace_paths(spec: SourceSpec, paths: Mapping[str, str]) -> SourceSpec:
    return replace(
        spec,
        path=paths.get(spec.path, spec.path),
        appended=tuple(paths.get(path, path) for path in spec.appended),
        embeddings=paths.get(spec.embeddings or "", spec.embeddings),
        encoder=paths.get(spec.encoder or "", spec.encoder),
    )
