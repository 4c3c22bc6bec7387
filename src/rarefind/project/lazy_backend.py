"""The selection of a project's backend, which is deferred until an operation needs the items."""

from rarefind.project.backend import Backend
from rarefind.project.local.backend import LocalBackend
from rarefind.project.store.annotation_store import AnnotationStore


class LazyBackend:
    """Creates one backend on first use, for all threads and all views of a project."""

    def __init__(self, annotation_store: AnnotationStore, scheduler: str | None) -> None:
        self._annotation_store, self._scheduler = annotation_store, scheduler
        self._backend: Backend | None = None

    def get_backend(self) -> Backend:
        if self._backend is None:
            with self._annotation_store.database.lock:
                self._backend = self._backend or self._create_backend()
        return self._backend

    def close(self) -> None:
        if self._backend:
            self._backend.close()

    def _create_backend(self) -> Backend:
        match self._annotation_store.database.settings.backend:
            case "cluster":
                from rarefind.project.cluster.backend import ClusterBackend

                return ClusterBackend(self._annotation_store, self._scheduler)
            case "live":
                from rarefind.project.live.backend import LiveBackend

                return LiveBackend(self._annotation_store)
        return LocalBackend(self._annotation_store)
