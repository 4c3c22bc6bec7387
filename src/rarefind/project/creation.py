"""Creation of project files. If a block raises, the new file and its cache are deleted."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rarefind.project import paths
from rarefind.project.frames import SourceData, get_server_selection, materialise_source
from rarefind.project.local.backend import LocalBackend
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.project.store.database import ProjectDatabase, check_new_project_path
from rarefind.project.store.settings import SettingsSection
from rarefind.sources.spec import SourceSpec

if TYPE_CHECKING:
    from rarefind.pool.classifier import Classifier


@contextmanager
def create_pool_database(
    path: Path, source: SourceData, method: str, seed: int, is_cluster: bool
) -> Iterator[ProjectDatabase]:
    """Yield a new project file for the pool `source`. A remote URL implies `is_cluster`."""
    with _clean_up_on_failure(path) as cleanup, materialise_source(source, path) as spec:
        build_settings = LocalBackend.build_initial_settings
        if is_cluster or "://" in spec.path:
            from rarefind.project.cluster.backend import ClusterBackend

            build_settings = ClusterBackend.build_initial_settings
        settings = build_settings(path, spec, method, seed)
        settings = replace(settings, server_selection=get_server_selection(source))
        yield _create_database(path, [settings], cleanup)


@contextmanager
def create_stream_database(
    path: Path,
    spec: SourceSpec,
    method: str,
    rate: float,
    seed: int,
    start: Classifier | None,
    start_files: Iterable[Path],
) -> Iterator[ProjectDatabase]:
    """Yield a new project file for the stream `spec`, with the labels of `start` if given."""
    from rarefind.project.live.backend import LiveBackend, import_initial_classifier

    with _clean_up_on_failure(path) as cleanup:
        sections = LiveBackend.build_initial_settings(spec, method, rate, seed, start)
        database = _create_database(path, sections, cleanup)
        paths.restrict_project(path, spec, start_files)  # It is about to hold `start`.
        if start:
            import_initial_classifier(AnnotationStore(database), start)
        yield database


def _create_database(
    path: Path, sections: list[SettingsSection], cleanup: ExitStack
) -> ProjectDatabase:
    database = ProjectDatabase.create(path, sections)
    cleanup.callback(path.unlink)
    cleanup.callback(database.close)
    if paths.has_file_mode(spec := database.settings.spec):
        paths.restrict_project(path, spec)
    else:
        paths.make_project_private(path)
    return database


@contextmanager
def _clean_up_on_failure(path: Path) -> Iterator[ExitStack]:
    check_new_project_path(path)
    with ExitStack() as cleanup:
        if not paths.get_cache_directory(path).exists():
            cleanup.callback(paths.delete_orphaned_cache, path)
        yield cleanup
        cleanup.pop_all()
