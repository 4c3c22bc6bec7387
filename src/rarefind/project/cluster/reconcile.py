"""Keeping answers attached to their rows when files are added, removed or rewritten."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import polars as pl

from rarefind.project.cluster.candidate_cache import CandidateCache
from rarefind.project.cluster.dataset import ID_COLUMN, DistributedDataset
from rarefind.project.cluster.fetched_source import FINGERPRINT_COLUMN, add_fingerprints
from rarefind.project.cluster.files import ParquetFileInfo
from rarefind.project.local.reconcile import import_labels, list_demoted_columns
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.project.store.database import ProjectDatabase
from rarefind.project.store.settings import SourceMetadata
from rarefind.sources.columns.column import Column, parse_labels
from rarefind.sources.frames import to_frame
from rarefind.utils.limits import Limit

IMPORTED_LABEL_LIMIT = Limit(
    100_000, "labels", "Keep a sample of each class, or leave --labels out."
)
MAX_DUPLICATES = 16


def allocate_first_ids(store: ProjectDatabase, files: Sequence[ParquetFileInfo]) -> list[int]:
    """Return each file's first id. Its content gets a permanent range, so no id is reused."""
    with store.transaction():
        id_ranges = dict(store.source_metadata.files)
        next_id = max(
            (first_id + row_count for first_id, row_count in id_ranges.values()), default=0
        )
        copy_counts, file_first_ids = Counter[str](), []
        for file in files:
            copy_counts[file.digest] += 1
            if (key := f"{file.digest}-{copy_counts[file.digest]}") not in id_ranges:
                id_ranges[key], next_id = [next_id, file.rows], next_id + file.rows
            file_first_ids.append(id_ranges[key][0])
        store.update_section(SourceMetadata, files=id_ranges)
    return file_first_ids


def list_missing_ids(annotation_store: AnnotationStore, candidates: CandidateCache) -> list[str]:
    """Return the answered and audited ids that `candidates` lacks."""
    with annotation_store.database.lock:
        state = annotation_store.state
        required_ids = list(
            dict.fromkeys(
                [
                    *state.list_answered_ids(),
                    *(state.latest_audit_sample.items if state.latest_audit_sample else ()),
                ]
            )
        )
    candidates.load_new_rows()
    cached_rows = candidates.items.get_rows(required_ids)
    return [item for item in required_ids if item not in cached_rows]


def fetch_answered_rows(
    annotation_store: AnnotationStore, dataset: DistributedDataset, candidates: CandidateCache
) -> None:
    """Fetch the answered rows by id or, without an id column, by fingerprint."""
    if missing_ids := list_missing_ids(annotation_store, candidates):
        candidates.add_rows(dataset.find_by_id(missing_ids))
    stored_items = annotation_store.database.read_items(
        list_missing_ids(annotation_store, candidates)
    )
    fingerprints = {
        item: int(stored.fingerprint, 16)
        for item, stored in stored_items.items()
        if stored.fingerprint
    }
    if not fingerprints or dataset.schema.id:
        return
    demoted = {
        name: candidates.initial_columns[name] for name in list_demoted_columns(annotation_store)
    }
    columns = {
        name: column for name, column in candidates.initial_columns.items() if name not in demoted
    }
    if demoted:  # A fingerprint is a sum over columns, so these can be subtracted from it.
        terms = add_fingerprints(
            demoted, to_frame([stored_items[item].cells for item in fingerprints])
        )[FINGERPRINT_COLUMN]
        fingerprints = {
            item_id: (full_fingerprint - term) % 2**64
            for (item_id, full_fingerprint), term in zip(fingerprints.items(), terms, strict=True)
        }
    target_fingerprints = pl.Series(list(fingerprints.values()), dtype=pl.UInt64)
    matched_rows = pl.concat(
        dataset.map_batches(
            "Following labels", _filter_by_fingerprint, columns, target_fingerprints
        )
    )
    candidates.add_rows(matched_rows := _limit_duplicates(matched_rows))
    with annotation_store.database.transaction():
        answered, candidate_ids = set(annotation_store.state.list_answered_ids()), defaultdict(list)
        for fingerprint, item in zip(
            matched_rows[FINGERPRINT_COLUMN][::-1],
            matched_rows[ID_COLUMN].cast(pl.String)[::-1],
            strict=True,
        ):
            if item not in answered:
                candidate_ids[fingerprint].append(item)
        if moves := {
            item: candidate_ids[fingerprint].pop()
            for item, fingerprint in fingerprints.items()
            if candidate_ids[fingerprint]
        }:
            annotation_store.database.save_items(
                {new: stored_items[old] for old, new in moves.items()}
            )
            annotation_store.append_entry("move", {"items": moves})


def fetch_labels(
    annotation_store: AnnotationStore,
    dataset: DistributedDataset,
    candidates: CandidateCache,
    column: str,
) -> None:
    """Import the labels in the source's `column`."""
    batches, label_count = [], 0
    for rows in dataset.map_batches("Reading labels", _filter_labelled, column):
        batches.append(rows)
        IMPORTED_LABEL_LIMIT.check_size(
            label_count := label_count + len(rows), f"Column {column!r}, as far as it was read,"
        )
    if label_count:
        rows = add_fingerprints(candidates.initial_columns, pl.concat(batches))
        with annotation_store.database.transaction():
            import_labels(annotation_store, candidates.build_items(rows), rows[column])
            candidates.add_rows(rows)


def _filter_by_fingerprint(
    columns: dict[str, Column], target_fingerprints: pl.Series, batch: pl.DataFrame
) -> pl.DataFrame:
    return _limit_duplicates(
        add_fingerprints(columns, batch).filter(
            pl.col(FINGERPRINT_COLUMN).is_in(target_fingerprints.implode())
        )
    )


def _limit_duplicates(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.int_range(pl.len()).over(FINGERPRINT_COLUMN) < MAX_DUPLICATES)


def _filter_labelled(column: str, batch: pl.DataFrame) -> pl.DataFrame:
    return batch.filter(parse_labels(batch[column]).is_not_null()).head(
        IMPORTED_LABEL_LIMIT.maximum + 1
    )
