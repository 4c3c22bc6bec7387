"""The backend for a pool whose source is read on this machine."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rarefind.errors import RarefindError
from rarefind.project import paths
from rarefind.project.backend import Backend
from rarefind.project.item_keys import group_by_key
from rarefind.project.results import Action, Card, Item, Matches, Question, Status, Written
from rarefind.project.review import stopping
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.project.store.database import StoredItem
from rarefind.project.store.settings import ProjectSettings
from rarefind.reasons import AUDIT_DRAW
from rarefind.sources.spec import Role, Roles, SourceSpec
from rarefind.storage.caching import compute_cache_key, read_json, write_json

if TYPE_CHECKING:
    from rarefind.pool.classifier import Classifier
    from rarefind.project.local.background_encoding import BackgroundEncoder
    from rarefind.project.local.items import ItemIndex
    from rarefind.project.local.model import ProjectModel
    from rarefind.project.review.display import PoolPresenter
    from rarefind.sources.source import Source

_MAX_CACHED_QUESTIONS = 100


class LocalBackend(Backend):
    _items: ItemIndex | None = None
    _model: ProjectModel | None = None
    _display: PoolPresenter | None = None
    _background_encoder: BackgroundEncoder | None = None
    _is_interactive = False

    @staticmethod
    def build_initial_settings(
        path: Path, spec: SourceSpec, method: str, seed: int
    ) -> ProjectSettings:
        """Open the source, and return settings that fix each column's role."""
        from rarefind import kinds

        if method != "auto":  # Checking a name imports every method, which takes a second.
            from rarefind.pool.methods import resolve_method

            resolve_method(method)
        source = kinds.open_items(spec, paths.create_cache(path, paths.list_source_files(spec)))
        resolved_spec = replace(kinds.detect_kind(source).resolve_spec(source), ignore=())
        return ProjectSettings(
            "local", *paths.resolve_source_paths(resolved_spec, path), method, seed
        )

    def select_questions(self, n: int, collect: str | None, persist: bool) -> list[Question]:
        """Select up to `n` questions. The pending items of a running audit take precedence."""
        with self.acquire_model() as model:
            with self.database.lock:
                audit_ids = list(
                    model.items.get_rows(
                        stopping.list_pending_audit_ids(self.annotation_store.state)
                    )
                )[:n]
            audit_questions = [
                Question(id, "audit", AUDIT_DRAW.text, None, None) for id in audit_ids
            ]
            questions = audit_questions or model.select_questions(n, collect)
            if persist:  # The process that answers them then need not open the source.
                stored_items = model.items.build_stored_items(
                    [question.id for question in questions[:_MAX_CACHED_QUESTIONS]]
                )
                write_json(
                    self.cache_directory / "asked.json", [self._compute_source_key(), stored_items]
                )
            return questions

    def build_stored_items(self, ids: Sequence[str]) -> dict[str, StoredItem]:
        cached = None if self._items else read_json(self.cache_directory / "asked.json")
        cached_key, cached_items = cached or (None, dict[str, Any]())
        if (
            all(id in cached_items for id in ids)
            and cached_key
            and cached_key == self._compute_source_key()
        ):
            return {id: StoredItem(*cached_items[id]) for id in ids}
        with self.acquire_items(ids) as items:
            return items.build_stored_items(ids)

    def find_items(self, column: str | None, keys: Sequence[str]) -> dict[str, list[str]]:
        with self.acquire_items() as items:
            if column is None:
                return {item: [item] for item in items.get_rows(keys)}
            rows = items.find_rows(column, keys)
            return group_by_key(zip(rows.values(), items.get_ids(list(rows)), strict=True))

    def get_status(self, wait: bool) -> Status:
        summary = self.annotation_store.build_status()
        wait = wait and summary.advice_code == "unchecked"
        if not summary.labelled or not (wait or self._model) or not self.model_lock.acquire(wait):
            return summary
        try:
            with self.acquire_model() as model:
                if self._background_encoder:
                    return replace(
                        summary, advice=self._background_encoder.advice, advice_code="continue"
                    )
                return self.annotation_store.build_status(model.compute_remainder())
        except RarefindError, OSError:  # The next operation on the source reports the error.
            return summary
        finally:
            self.model_lock.release()

    def get_item(self, id: str) -> Item:
        with self.acquire_display([id]) as display:
            return display.build_item(display.items.get_row(id))

    def get_cards(self, ids: Sequence[str]) -> list[Card]:
        with self.acquire_display(ids) as display:
            return display.build_cards(list(map(display.items.get_row, ids)))

    def predict_items(self, ids: Sequence[str]) -> dict[str, tuple[str | None, float | None]]:
        with self.acquire_model(ids) as model:
            rows = model.items.get_rows(ids)
            return dict(
                zip(
                    rows,
                    map(model.predict_rows([*rows.values()]).get_prediction, range(len(rows))),
                    strict=True,
                )
            )

    def render_picture(self, id: str, size: int) -> bytes | None:
        with self.acquire_items() as items:
            row = items.get_row(id)
        return items.kind.picture(items.source, row, size)

    def render_sparklines(self, id: str) -> Mapping[str, str]:
        with self.acquire_items([id]) as items:
            return items.kind.render_sparklines(items.source, items.get_row(id))

    def get_details(self, id: str) -> dict[str, Any]:
        with self.acquire_model([id]) as model:
            return model.items.kind.details(model, model.items.get_row(id))

    def get_media(self, id: str) -> bytes | None:
        with self.acquire_model() as model:
            row = model.items.get_row(id)
        return model.items.kind.media(model, row)

    def get_roles(self) -> Roles:
        return self.source.roles

    def check_role(self, column: str, role: Role) -> None:
        source = self.source
        first_table, current_role = source.tables[0], source.roles[column]
        if column in first_table.roles or "image" in (role, current_role):
            raise RarefindError(f"The role of {column!r} says what the items are, so it stays.")
        if source.spec.labels and column == first_table.resolve_name(source.spec.labels):
            raise RarefindError(f"Column {column!r} holds labels, so the model must not see it.")
        updated_source = source.with_roles({column: role})
        if not updated_source.feature_roles and first_table.embeddings is None:
            raise RarefindError(f"Without {column!r}, no column would be left to learn from.")
        updated_source.create_reader({column: updated_source.columns[column]}).take([0])

    def export_rows(self, path: str) -> Written:
        from rarefind.project import export

        if missing_path := paths.find_missing_path(paths.locate_source(self.database)):
            note = f"The source {missing_path} is gone, so these are only the answered items."
            return export.export_answered_items(self.annotation_store, Path(path), note)
        with self.model_lock:
            self.check_source()
            with self.acquire_model(require_full=True) as model:
                return export.export_pool(self.annotation_store, model, Path(path))

    def build_classifier(self) -> Classifier:
        with self.acquire_model(require_full=True) as model:
            return model.build_classifier()

    def draw_audit_sample(self, size: int) -> dict[str, Any]:
        with self.acquire_model(require_full=True) as model:
            return model.draw_audit(size)

    def search_items(self, text: str, n: int) -> Matches:
        from rarefind.project.review.search import SearchQuery

        with self.acquire_items() as items:
            query = SearchQuery(text, items.source.columns)
            rows, total = items.search_rows(
                query, text, n, self.database.source_metadata.key_column
            )
            with self.acquire_display(ids := items.get_ids(rows)) as display:
                return display.build_matches(query, list(map(display.items.get_row, ids)), total)

    def scan_in_background(self) -> AbstractContextManager[None]:
        """Within this context, a pool that is slow to encode is encoded in the background."""
        return self._enable_interactive_mode()

    def load_model(self) -> None:
        with self.acquire_display():
            pass

    def check_source(self) -> None:
        from rarefind.project.local.reconcile import (
            Reconciliation,
            list_demoted_columns,
            open_project_source,
        )

        with self.model_lock:
            spec = paths.locate_source(self.database)
            if missing_path := paths.find_missing_path(spec):
                raise RarefindError(
                    f"The source {missing_path} is gone. If it has moved, run: "
                    f"rarefind relink {self.path} NEW-PATH"
                )
            source, facts = (
                open_project_source(spec, self.annotation_store),
                self.database.source_metadata,
            )
            is_current = self._items and source.cache_key == self._items.cache_key == facts.stamp
            if not is_current or facts.demoted_columns != list_demoted_columns(
                self.annotation_store
            ):
                reconciliation = Reconciliation(self.annotation_store, source)
                with self.database.transaction():
                    items = reconciliation.save()
                self._items = items

    def change_source(
        self, store: AnnotationStore, kind: str, spec: SourceSpec, key: str | None
    ) -> Action:
        from rarefind.project.local.source_changes import change_source

        with self.model_lock:
            return change_source(store, kind, spec, key)

    def undo_append(self, store: AnnotationStore, number: int, key: str | None) -> Action:
        from rarefind.project.local.source_changes import undo_append

        with self.acquire_items() as items:
            return undo_append(store, items, number, key)

    @property
    def source(self) -> Source:
        with self.acquire_items() as items:
            return items.source

    @contextmanager
    def acquire_items(self, required_ids: Sequence[str] = ()) -> Iterator[ItemIndex]:
        """Lock and yield the item index, with those `required_ids` that the source has."""
        with self.model_lock:
            items = self._items
            is_cached = items and all(table.entry.exists() for table in items.source.tables)
            if not (items and is_cached and items.cache_key == self.database.source_metadata.stamp):
                self.check_source()
            assert self._items
            self._items = self._items.with_roles(self.annotation_store.changed_roles)
            yield self._items

    @contextmanager
    def acquire_model(
        self, required_ids: Sequence[str] = (), require_full: bool = False
    ) -> Iterator[ProjectModel]:
        """Lock and yield the model, synchronised with the log.

        Unless `require_full` is set, it may cover only a subset that includes `required_ids`.
        """
        with self.acquire_items(required_ids) as items:
            encoder = self._background_encoder
            if encoder and (require_full or encoder.is_finished or encoder.items is not items):
                self._stop_background_encoder()
            if not self._background_encoder and (
                self._model is None or self._model.items is not items
            ):
                if (
                    self._is_interactive
                    and not require_full
                    and not (encoder and encoder.items is items)
                ):
                    from rarefind.project.local.background_encoding import BackgroundEncoder

                    self._background_encoder = BackgroundEncoder.create_if_slow(
                        items, self.cache_directory, self.database.settings
                    )
                self._model = None if self._background_encoder else self._build_model(items)
            if self._background_encoder:
                state = self.annotation_store.state
                answered = [*state.labels, *stopping.list_pending_audit_ids(state)]
                self._model = self._background_encoder.get_model([*required_ids, *answered])
            assert self._model
            with self.database.lock:
                self._model.sync_state(self.annotation_store.state)
            yield self._model

    @contextmanager
    def acquire_display(self, required_ids: Sequence[str] = ()) -> Iterator[PoolPresenter]:
        from rarefind.project.review.display import PoolPresenter

        with self.acquire_model(required_ids) as model:
            if self._display is None or self._display.model is not model:
                self._display = PoolPresenter(model, self.database.source_metadata.key_column)
            yield self._display

    def _compute_source_key(self) -> str:
        """Return a cache key of the source's files and the project's stored source key."""
        spec = paths.locate_source(self.database)
        files = [file for file in map(Path, (spec.path, *spec.appended)) if file.exists()]
        return compute_cache_key(files, self.database.source_metadata.stamp)

    def _build_model(self, items: ItemIndex) -> ProjectModel:
        from rarefind.project.local.model import ProjectModel

        settings, prepared = (
            self.database.settings,
            items.kind.encode(items.source, self.cache_directory),
        )
        return ProjectModel(items, prepared, settings.method, settings.seed)

    @contextmanager
    def _enable_interactive_mode(self) -> Iterator[None]:
        self._is_interactive = True
        try:
            yield
        finally:
            self._is_interactive = False
            self._stop_background_encoder()

    def _stop_background_encoder(self) -> None:
        with self.model_lock:
            if self._background_encoder:
                self._background_encoder.stop()
                self._background_encoder = self._model = None
