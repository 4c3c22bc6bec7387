"""The interface through which `Project` accesses items and their model.

Importing a backend is fast, because its source and model are loaded lazily.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from hashlib import blake2b
from pathlib import Path
from threading import RLock
from typing import TYPE_CHECKING, Any

from rarefind.errors import RarefindError
from rarefind.project.paths import create_cache
from rarefind.project.results import (
    Action,
    Card,
    Item,
    Matches,
    Question,
    Status,
    StreamActivity,
    Written,
)
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.project.store.database import StoredItem
from rarefind.sources.spec import NON_FEATURE_ROLES, Role, Roles, SourceSpec

if TYPE_CHECKING:
    from rarefind.kinds.kind import Kind
    from rarefind.pool.classifier import Classifier
    from rarefind.project.review.display import PoolPresenter
    from rarefind.sources.source import Source

NOT_CLUSTER_MESSAGE = (
    "{} is not a cluster project. To start one, run: rarefind init SOURCE --cluster"
)


class Backend(ABC):
    """The operations of a local, cluster or live project.

    The methods from `source` onwards require a pool, and by default most raise `RarefindError`.
    """

    def __init__(self, annotation_store: AnnotationStore) -> None:
        self.annotation_store, self.database, self.path = (
            annotation_store,
            annotation_store.database,
            annotation_store.path,
        )
        self.model_lock = RLock()
        """Guards the loaded source and model. Acquire it before `database.lock`, never after."""

    @property
    def cache_directory(self) -> Path:
        """The cache directory. If absent, it is created with the project's read permissions."""
        return create_cache(self.path, [self.path])

    @property
    def has_row_numbers(self) -> bool:
        return self.database.source_metadata.in_order is not None

    @property
    def kind(self) -> Kind:
        from rarefind.kinds import get_kind

        return get_kind(self.database.source_metadata.kind)

    @abstractmethod
    def select_questions(self, n: int, collect: str | None, persist: bool) -> list[Question]:
        """Select up to `n` questions. With `persist`, another process can answer them."""

    @abstractmethod
    def build_stored_items(self, ids: Sequence[str]) -> dict[str, StoredItem]:
        """Return the data that the project file must store when `ids` are answered."""

    @abstractmethod
    def find_items(self, column: str | None, keys: Sequence[str]) -> dict[str, list[str]]:
        """Map each of `keys` to the ids whose `column` equals it. None matches on item ids."""

    def compute_digests(self, ids: Sequence[str]) -> dict[str, str]:
        """Return each item's content digest, or {} if an id always refers to the same content."""
        if not ids or self.database.source_metadata.in_order is not None:
            return {}
        spec, digests = self.database.settings.spec, {}
        for item, stored_item in self.build_stored_items(ids).items():
            cells = {
                name: cell
                for name, cell in stored_item.cells.items()
                if cell is not None and self._is_content_column(name, spec)
            }
            text = json.dumps([stored_item.fingerprint, cells], sort_keys=True, default=str)
            digests[item] = blake2b(text.encode(), digest_size=8).hexdigest()
        return digests

    def _is_content_column(self, column: str, spec: SourceSpec) -> bool:
        """Return whether `column` is part of an item's content digest."""
        return spec.roles.get(column, "ignored") not in NON_FEATURE_ROLES

    @abstractmethod
    def get_status(self, wait: bool) -> Status: ...

    @abstractmethod
    def get_item(self, id: str) -> Item: ...

    @abstractmethod
    def get_cards(self, ids: Sequence[str]) -> list[Card]: ...

    @abstractmethod
    def search_items(self, text: str, n: int) -> Matches: ...

    @abstractmethod
    def render_picture(self, id: str, size: int) -> bytes | None: ...

    @abstractmethod
    def get_details(self, id: str) -> dict[str, Any]: ...

    @abstractmethod
    def get_media(self, id: str) -> bytes | None: ...

    @abstractmethod
    def get_roles(self) -> Roles: ...

    @abstractmethod
    def check_role(self, column: str, role: Role) -> None:
        """Raise `RarefindError` if `role` is invalid for `column`."""

    @abstractmethod
    def export_rows(self, path: str) -> Written: ...

    @abstractmethod
    def build_classifier(self) -> Classifier: ...

    def export_predictions(self, spec: SourceSpec, path: str) -> Written:
        from rarefind.project.prediction import write_predictions

        return write_predictions(self.build_classifier(), spec, Path(path))

    def render_sparklines(self, id: str) -> Mapping[str, str]:
        return {}

    def get_query_reason(self, id: str) -> str | None:
        """Return why item `id` is queued as a question, if the backend queued it itself."""
        return None

    def infer_is_unusual(self, ids: Sequence[str], was_queried: bool) -> bool | None:
        """Return the unusual flag for a new class of `ids`, or None if it cannot be inferred."""
        return None

    def get_activity(self) -> StreamActivity | None:
        """Return a stream's counters and status message, or None for a pool."""
        return None

    def list_recent_alarms(self) -> list[dict[str, Any]]:
        return []

    def load_model(self) -> None:  # noqa: B027
        """Load the model eagerly, to reduce the latency of the first question."""

    def check_source(self) -> None:  # noqa: B027
        """Check the source's files for changes, and update the project to match."""

    def close(self) -> None:  # noqa: B027
        """Release all open resources."""

    def scan_pool(self) -> int:
        raise RarefindError(NOT_CLUSTER_MESSAGE.format(self.path))

    def scan_in_background(self) -> AbstractContextManager[None]:
        return nullcontext()

    @property
    def source(self) -> Source:
        raise self._build_no_pool_error()

    def acquire_display(self) -> AbstractContextManager[PoolPresenter]:
        """Lock and yield the pool's views. Other threads block until the context exits."""
        raise self._build_no_pool_error()

    def predict_items(self, ids: Sequence[str]) -> dict[str, tuple[str | None, float | None]]:
        """Return the predicted class and confidence for each of `ids` that is in the source."""
        return {card.id: (card.predicted, card.confidence) for card in self.get_cards(ids)}

    def draw_audit_sample(self, size: int) -> dict[str, Any]:
        raise self._build_no_pool_error()

    def change_source(
        self, store: AnnotationStore, kind: str, spec: SourceSpec, key: str | None
    ) -> Action:
        """Switch to `spec`, as the actor of `store`. `kind` is "append" or "relink"."""
        raise self._build_no_pool_error()

    def undo_append(self, store: AnnotationStore, number: int, key: str | None) -> Action:
        """Undo entry `number`, which is an append or the undo of one."""
        raise self._build_no_pool_error()

    def _build_no_pool_error(self) -> RarefindError:
        return RarefindError(
            f"{self.path} holds labels for a stream, and has no pool of items. "
            f"Go on with: rarefind watch {self.path}"
        )
