"""A pool in Parquet files that only the workers read."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.pool.classifier import NO_CLASSIFIER_MESSAGE
from rarefind.pool.default import scan
from rarefind.project import export, paths
from rarefind.project.cluster import output, passes, reconcile
from rarefind.project.cluster.background import repeat_in_background
from rarefind.project.cluster.candidate_cache import CandidateCache
from rarefind.project.cluster.dataset import (
    ID_COLUMN,
    POSITION_COLUMN,
    DistributedDataset,
    inspect_files,
)
from rarefind.project.cluster.fetched_source import drop_internal_columns
from rarefind.project.cluster.files import ParquetFileInfo
from rarefind.project.cluster.index_build import build_index
from rarefind.project.cluster.model import ClusterModel
from rarefind.project.cluster.workers import WorkerPool
from rarefind.project.item_keys import find_key_column, group_by_key, normalise_keys
from rarefind.project.local.backend import LocalBackend
from rarefind.project.local.items import ItemIndex
from rarefind.project.local.model import ProjectModel
from rarefind.project.results import Action, Matches, Written
from rarefind.project.review.sampling import draw_audit
from rarefind.project.review.search import SearchQuery
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.project.store.settings import ProjectSettings, SourceMetadata
from rarefind.sources.spec import SourceSpec, update_ignored_columns
from rarefind.storage.caching import (
    build_entry,
    compute_cache_key,
    evict_stale_entries,
    is_valid_entry,
    read_json,
    write_json,
)
from rarefind.utils.column_names import match_columns, normalise_name
from rarefind.utils.redaction import contains_secret, redact_secrets

FULL_SCAN_CANDIDATES, CLASS_SAMPLE_ROWS = 256, 512


class ClusterBackend(LocalBackend):
    """Labels from a local candidate cache, without workers. It never saves `scheduler`."""

    def __init__(self, annotation_store: AnnotationStore, scheduler: str | None = None) -> None:
        super().__init__(annotation_store)
        self.workers = WorkerPool(scheduler)
        self._candidates: CandidateCache | None = None
        self._keyed_dataset: tuple[str, DistributedDataset] | None = None
        self._checked_version = -1

    @staticmethod
    def build_initial_settings(
        path: Path, spec: SourceSpec, method: str, seed: int
    ) -> ProjectSettings:
        _check_options(spec, method)
        return ProjectSettings(
            "cluster", *paths.resolve_source_paths(spec, path), method, seed, token=uuid4().hex
        )

    def close(self) -> None:
        self.workers.close()

    def scan_pool(self) -> int:
        """Score and classify every row, and return the number of new candidates."""
        self.check_source()
        dataset, model = self._get_dataset_and_model(require_labels=True)
        with self.acquire_model():
            predictor, scorer = model.build_predictor(), model.build_scorer()
            key, excluded = model.labels_key, model.list_excluded_positions()
        rows_per_class = CLASS_SAMPLE_ROWS // len(predictor.class_names) + 1
        counts = passes.count_classes(
            dataset, predictor, excluded[:0], rows_per_class, self.annotation_store.state.version
        )
        members = dataset.take(np.concatenate(list(counts.members.values())))
        top_rows = passes.fetch_top_candidates(dataset, scorer, excluded, FULL_SCAN_CANDIDATES)
        rows = model.candidates.add_rows(pl.concat([members, top_rows]))[POSITION_COLUMN].to_numpy()
        model.save_sizes(key, counts.sizes)
        return len(np.setdiff1d(rows, excluded))

    def scan_in_background(self) -> AbstractContextManager[None]:
        """Scan partitions in round-robin order, until all are scanned since the last label."""
        key, remaining_count, next_index = "", 0, len(self.annotation_store.labels)

        def scan_partitions() -> None:
            nonlocal key, remaining_count, next_index
            dataset, model = self._get_dataset_and_model()
            with self.acquire_model():
                if model.labels_key != key:
                    key, remaining_count = model.labels_key, len(dataset.partitions)
                if not (model.labels and remaining_count):
                    return
                scorer, excluded = model.build_scorer(), model.list_excluded_positions()
            n = min(remaining_count, dataset.workers.thread_count)
            partitions = [
                dataset.partitions[(next_index + k) % len(dataset.partitions)] for k in range(n)
            ]
            model.candidates.add_rows(
                passes.fetch_top_candidates(
                    dataset, scorer, excluded, scan.TOP_ROWS_PER_SLICE, partitions
                )
            )
            remaining_count, next_index = remaining_count - n, next_index + n
            self.load_model()  # Prefetch the new rows for the next question.

        return repeat_in_background(scan_partitions)

    def draw_audit_sample(self, size: int) -> dict[str, Any]:
        dataset, model = self._get_dataset_and_model(require_labels=True)
        with self.acquire_model():
            predictor = model.build_predictor()
            answered = model.candidates.get_positions([*model.labels, *model.junk])
        rng = np.random.default_rng([model.seed, self.annotation_store.state.version])
        counts = passes.count_classes(dataset, predictor, answered, size, int(rng.integers(2**62)))
        if not counts.members:
            raise RarefindError("An audit needs some items with labels, and some without.")

        def fetch_ids(rows: list[int]) -> list[str]:
            return (
                model.candidates.add_rows(dataset.take(rows))[ID_COLUMN].cast(pl.String).to_list()
            )

        sizes = [counts.sizes[name] for name in counts.members]
        return draw_audit(counts.members, size, rng, fetch_ids, sizes)

    def search_items(self, text: str, n: int) -> Matches:
        dataset, model = self._get_dataset_and_model()
        query, exact_rows = (
            SearchQuery(text, model.candidates.columns),
            dataset.find_by_id([text.strip()]),
        )
        if key_column := self.database.source_metadata.key_column:
            key_rows = dataset.find_by_key(key_column, [text.strip()])
            exact_rows = pl.concat([key_rows, exact_rows]).unique(
                POSITION_COLUMN, maintain_order=True
            )
        matched_rows, total = passes.search_rows(dataset, query, n)
        total += len(exact_rows) - query.find_rows([drop_internal_columns(exact_rows)], 1)[1]
        rows = model.candidates.add_rows(pl.concat([exact_rows, matched_rows]))
        ids = rows[ID_COLUMN].unique(maintain_order=True).head(n).cast(pl.String).to_list()
        with self.acquire_items(ids), self.acquire_display() as display:
            return display.build_matches(query, list(map(display.items.get_row, ids)), total)

    def find_items(self, column: str | None, keys: Sequence[str]) -> dict[str, list[str]]:
        dataset, _ = self._get_dataset_and_model()
        rows = dataset.find_by_key(column, keys) if column else dataset.find_by_id(keys)
        ids = rows[ID_COLUMN].cast(pl.String)
        return group_by_key(zip(normalise_keys(rows[column]) if column else ids, ids, strict=True))

    def export_rows(self, path: str) -> Written:
        """Write a directory of Parquet files."""
        output.check_output_path(path)
        self.check_source()
        dataset, model = self._get_dataset_and_model()
        exported_answers = export.join_model_labels(
            export.build_answer_frame(self.annotation_store), self.annotation_store, "full"
        )
        with self.acquire_model(exported_answers["rarefind_id"].to_list()):
            predictor = model.build_predictor()
            rows = model.candidates.rows.select(
                POSITION_COLUMN, rarefind_id=pl.col(ID_COLUMN).cast(pl.String)
            )
        answers = exported_answers.join(rows, "rarefind_id")
        note = output.write_predictions(
            dataset, predictor, answers, paths.make_absolute(path), [dataset.url]
        )
        note = f"{export.format_unmatched_note(self.annotation_store)} {note}".strip()
        return Written(redact_secrets(path), len(dataset), note)

    def export_predictions(self, spec: SourceSpec, path: str) -> Written:
        output.check_output_path(path)
        project_spec = paths.locate_source(self.database)
        with self.acquire_model() as model:
            predictor = _require_labels(model).build_predictor()
        url = paths.make_absolute(spec.path)
        files = inspect_files(self.workers, url)
        has_id_column = project_spec.id and normalise_name(project_spec.id) in map(
            normalise_name, files[0].empty_frame.columns
        )
        dataset = DistributedDataset(
            self.workers, url, files, project_spec.id if has_id_column else None
        )
        predictor = output.adapt_predictor(predictor, dataset, spec)
        note = output.write_predictions(
            dataset, predictor, None, paths.make_absolute(path), [project_spec.path, url]
        )
        return Written(redact_secrets(path), len(dataset), note)

    def check_source(self) -> None:
        """Rebuild the index on the workers if any file has changed."""
        self._sync_source(paths.locate_source(self.database))

    def change_source(
        self, store: AnnotationStore, kind: str, spec: SourceSpec, key: str | None
    ) -> Action:
        if kind == "append":
            raise RarefindError(
                "A cluster project takes in new files that are put beside its others. "
                f"Add them there, and run: rarefind scan {self.path}"
            )
        _check_options(spec, "auto")
        self._sync_source(replace(spec, path=paths.make_absolute(spec.path)))
        facts = {"source": spec.display_name, "rows": self.database.source_metadata.items}
        return store.commit_action(kind, lambda _: facts, key)

    def _sync_source(self, spec: SourceSpec) -> None:
        with self.model_lock:
            paths.restrict_project(self.path, spec)
            annotation_store, store, files = (
                self.annotation_store,
                self.database,
                self._list_files(spec.path),
            )
            file_first_ids, roles = (
                reconcile.allocate_first_ids(store, files),
                annotation_store.changed_roles,
            )
            dataset = DistributedDataset(self.workers, spec.path, files, spec.id, file_first_ids)
            key = compute_cache_key(
                [], store.settings.token, file_first_ids, spec.decimal, spec.date_format, roles
            )
            directory, names, previous_facts = (
                self._get_index_directory(key),
                dataset.schema.empty_frame.columns,
                store.source_metadata,
            )
            if previous_facts.stamp:  # Columns added since the project's creation are ignored.
                added_names = [
                    name
                    for name in names
                    if normalise_name(name) not in map(normalise_name, spec.roles)
                ]
                spec = replace(spec, roles={**spec.roles, **dict.fromkeys(added_names, "ignored")})
            else:
                spec = replace(spec, user_ignored=update_ignored_columns((), spec.explicit_roles))
            if not is_valid_entry(directory):
                with build_entry(directory) as temporary_path:
                    build_index(dataset, spec, roles, store.settings.seed, temporary_path)
            candidates, is_changed = self._candidates, key != previous_facts.stamp
            if candidates is None or candidates.directory != directory or is_changed:
                candidates = CandidateCache(annotation_store, spec, directory)
            if is_changed or not set(previous_facts.unmatched).issuperset(
                reconcile.list_missing_ids(annotation_store, candidates)
            ):
                reconcile.fetch_answered_rows(annotation_store, dataset, candidates)
            if is_changed and spec.labels:
                (column,) = match_columns([spec.labels], names, spec.display_name).values()
                reconcile.fetch_labels(annotation_store, dataset, candidates, column)
            initial_roles = {
                name: column.role for name, column in candidates.initial_columns.items()
            }
            with store.transaction():
                paths.save_source(store, replace(spec, roles=initial_roles, ignore=()))
                store.update_section(
                    SourceMetadata,
                    path=spec.path,
                    kind=candidates.items.kind.name,
                    items=len(dataset),
                    stamp=key,
                    in_order=None
                    if spec.id
                    else all(
                        partition.start == partition.first_id for partition in dataset.partitions
                    ),
                    unmatched=reconcile.list_missing_ids(annotation_store, candidates),
                    roles=roles,
                    key_column="" if spec.id else find_key_column(initial_roles),
                )
            self._candidates, self._keyed_dataset = candidates, (key, dataset)
            evict_stale_entries(self.cache_directory, "cluster", [directory])

    def _get_index_directory(self, key: str) -> Path:
        """Rehashing `key` invalidates an index that another release built."""
        return self.cache_directory / f"cluster-{compute_cache_key([], key)}"

    def _list_files(self, url: str) -> list[ParquetFileInfo]:
        listing_path = self.cache_directory / "files.json"
        saved = read_json(listing_path) or []
        known_files = [
            ParquetFileInfo(**file | {"folders": tuple(file["folders"])}) for file in saved
        ]
        files = inspect_files(self.workers, url, known_files)
        write_json(listing_path, list(map(asdict, files)))
        return files

    def _get_dataset_and_model(
        self, require_labels: bool = False
    ) -> tuple[DistributedDataset, ClusterModel]:
        """Return a dataset and a model that agree on every row's position."""
        with self.model_lock:
            if (
                self._keyed_dataset is None
                or self._keyed_dataset[0] != self.database.source_metadata.stamp
            ):
                self.check_source()
            with self.acquire_model() as model:
                assert self._keyed_dataset
                return self._keyed_dataset[1], _require_labels(model) if require_labels else cast(
                    ClusterModel, model
                )

    def _build_model(self, items: ItemIndex) -> ProjectModel:
        assert self._candidates
        model = self._model
        if not isinstance(model, ClusterModel) or model.candidates is not self._candidates:
            return ClusterModel(self._candidates, self.database.settings.seed)
        model.extend_pool()
        return model

    @contextmanager
    def acquire_items(self, required_ids: Sequence[str] = ()) -> Iterator[ItemIndex]:
        """Lock and yield the cached items. Workers fetch only the missing `required_ids`."""
        with self.model_lock:
            facts, annotation_store = self.database.source_metadata, self.annotation_store
            directory = self._get_index_directory(facts.stamp)
            is_loaded = self._candidates and self._candidates.directory == directory
            if facts.roles != annotation_store.changed_roles or not (
                directory.exists() if is_loaded else is_valid_entry(directory)
            ):
                self._candidates = None
                self.check_source()
            elif not is_loaded:
                self._candidates = CandidateCache(
                    annotation_store, paths.locate_source(self.database), directory
                )
            assert self._candidates
            if self._checked_version != (version := annotation_store.state.version):
                unmatched_ids = set(self.database.source_metadata.unmatched)
                if not unmatched_ids.issuperset(
                    reconcile.list_missing_ids(annotation_store, self._candidates)
                ):
                    self.check_source()
                self._checked_version = version
            self._candidates.load_new_rows()
            cached_rows = self._candidates.items.get_rows(required_ids)
            if missing := [item for item in required_ids if item not in cached_rows]:
                fetched_rows = self._get_dataset_and_model()[0].find_by_id(missing)
                self._candidates.add_rows(fetched_rows)
                self._candidates.load_new_rows()
            yield self._candidates.items


def _require_labels(model: ProjectModel) -> ClusterModel:
    if not model.labels:
        raise RarefindError(NO_CLASSIFIER_MESSAGE)
    return cast(ClusterModel, model)


def _check_options(spec: SourceSpec, method: str) -> None:
    if method != "auto":
        raise RarefindError("A cluster runs only the default method. Leave out --method.")
    if spec.embeddings or spec.encoder not in (None, "tfidf"):
        raise RarefindError(
            "A cluster takes no --embeddings or pretrained --encoder. "
            "Save the vectors in a column of the Parquet files."
        )
    if spec.appended:
        raise RarefindError("A cluster reads one folder or pattern. Name one that covers them all.")
    if contains_secret(spec.path):
        raise RarefindError(
            f"The project file would keep the password, token or signature in {spec.path}. "
            "Give it to the workers in fsspec's own configuration instead."
        )
