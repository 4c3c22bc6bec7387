"""Synchronising a project with its source, which may have changed since it was last read."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.kinds import get_kind, open_items
from rarefind.project import paths
from rarefind.project.item_keys import find_key_column
from rarefind.project.local.id_migration import migrate_item_ids
from rarefind.project.local.items import ItemIndex
from rarefind.project.local.matching import UNMATCHED, combine_fingerprints, match_rows
from rarefind.project.store.annotation_store import AnnotationStore, canonicalise_labels
from rarefind.project.store.database import ProjectDatabase
from rarefind.project.store.settings import SourceMetadata
from rarefind.project.store.state import AnnotationState
from rarefind.project.table_writer import get_decimal_marks
from rarefind.sources.columns.column import parse_labels
from rarefind.sources.source import Source
from rarefind.sources.spec import NON_FEATURE_ROLES, Roles, SourceSpec
from rarefind.sources.table import DIGEST_COLUMN
from rarefind.sources.text.logs import ENTRY_COLUMN
from rarefind.utils.arrays import Ints
from rarefind.utils.column_names import normalise_name


def open_project_source(spec: SourceSpec, annotation_store: AnnotationStore) -> Source:
    """Open a project's source. Columns added since the project's creation are ignored."""
    # This raises if the kind is not installed, since another kind would give different items.
    get_kind(annotation_store.database.source_metadata.kind)
    paths.restrict_project(annotation_store.path, spec)
    cache = paths.create_cache(annotation_store.path, [annotation_store.path])
    demoted: Roles = dict.fromkeys(list_demoted_columns(annotation_store), "ignored")
    try:
        (source := open_items(spec, cache)).read_values([])
    except RarefindError:
        if not demoted:
            raise
        # A column that the model no longer reads may have been dropped, or may hold anything.
        source = open_items(spec := spec.with_roles(demoted), cache)
    known_names = set(map(normalise_name, spec.roles))
    if added_names := tuple(
        name for name in source.tables[0].names if normalise_name(name) not in known_names
    ):
        return open_items(replace(spec, ignore=added_names), cache)
    return source


def list_demoted_columns(annotation_store: AnnotationStore) -> list[str]:
    """Return the columns that the model read when the project began, and no longer does."""
    first_roles = {
        normalise_name(name): role
        for name, role in annotation_store.database.settings.spec.roles.items()
    }
    unused = (
        name for name, role in annotation_store.changed_roles.items() if role in NON_FEATURE_ROLES
    )
    return sorted(
        name
        for name in unused
        if first_roles.get(normalise_name(name), "ignored") not in NON_FEATURE_ROLES
    )


class Reconciliation:
    """Reads the source in `__init__`, so that `save` needs only a short transaction."""

    def __init__(self, annotation_store: AnnotationStore, source: Source) -> None:
        self.annotation_store, self.store, self.source = (
            annotation_store,
            annotation_store.database,
            source,
        )
        facts, self.source_ids = self.store.source_metadata, source.read_ids()
        self.is_changed = facts.stamp != source.cache_key
        self.demoted_columns = list_demoted_columns(annotation_store)
        self.fingerprints: Ints | None = None
        self.next_fingerprints: Ints | None = None
        """The fingerprints to store in place of the present ones, after a change of role."""
        is_regrouped = self.source_ids is None and self.demoted_columns != facts.demoted_columns
        if is_regrouped or (self.source_ids is None and (self.is_changed or not facts.in_order)):
            self.fingerprints = _compute_fingerprints(source, facts.demoted_columns)
        if is_regrouped:
            self.next_fingerprints = _compute_fingerprints(source, self.demoted_columns)

    def save(self) -> ItemIndex:
        """Assign row ids, move answers to their items' new ids, and import new labels."""
        store, state = self.store, self.annotation_store.state
        items = ItemIndex(
            self.source, self._assign_row_ids() if self.source_ids is None else self.source_ids
        )
        moves = self._find_moved_items(items, state) if self.is_changed else {}
        if store.source_metadata.upgraded:
            moves |= migrate_item_ids(
                store, items, [i for i in state.list_answered_ids() if i not in moves]
            )
        answered = [moves.get(item, item) for item in state.list_answered_ids()]
        present_rows = items.get_rows(answered)
        if moves:
            stored_items = store.read_items(moves)
            store.save_items(
                {new: stored_items[old] for old, new in moves.items() if new not in present_rows}
            )
            store.save_items(
                items.build_stored_items([new for new in moves.values() if new in present_rows])
            )
            self.annotation_store.append_entry("move", {"items": moves})
        if self.is_changed and self.source.spec.labels:
            import_labels(self.annotation_store, items, self.source.column(self.source.spec.labels))
        if self.next_fingerprints is not None:
            known_fingerprints = _load_fingerprints(store).copy()
            known_fingerprints[items.id_column.to_numpy()] = self.next_fingerprints
            store.replace_row_fingerprints(known_fingerprints.tobytes())
        store.update_section(
            SourceMetadata,
            demoted_columns=self.demoted_columns,
            key_column=find_key_column(self.source.roles) if self.source_ids is None else "",
            path=self.source.spec.path,
            kind=items.kind.name,
            items=len(self.source),
            numbers=get_decimal_marks(self.source),
            stamp=self.source.cache_key,
            upgraded=False,
            unmatched=[item for item in answered if item not in present_rows],
        )
        return items

    def _assign_row_ids(self) -> pl.Series:
        """Return each row's id. Matched rows keep theirs, and new rows get the next integers."""
        row_ids: Ints = np.arange(len(self.source))
        if self.fingerprints is not None:
            known_fingerprints = _load_fingerprints(self.store)
            matched_ids = match_rows(known_fingerprints, self.fingerprints)
            is_new = matched_ids == UNMATCHED
            matched_ids[is_new] = len(known_fingerprints) + np.arange(is_new.sum())
            if is_new.any():
                self.store.add_row_fingerprints(self.fingerprints[is_new].astype("<u8").tobytes())
            self.store.update_section(SourceMetadata, in_order=np.array_equal(matched_ids, row_ids))
            row_ids = matched_ids
        return pl.Series(row_ids, dtype=pl.Int64)

    def _find_moved_items(self, items: ItemIndex, state: AnnotationState) -> dict[str, str]:
        """Map old to new ids for answered items whose content now has another id.

        This happens if a file is renamed, or a row is dropped while an exact duplicate remains.
        """
        answered = state.list_answered_ids()
        rows = items.get_rows(answered)
        if self.source.has_line_number_ids:
            return self._find_moved_log_entries(items, answered)
        if self.fingerprints is not None:
            current, known = (
                combine_fingerprints(self.fingerprints),
                combine_fingerprints(_load_fingerprints(self.store)),
            )
            missing = {item: int(known[int(item)]) for item in answered if item not in rows}
        elif items.file_fingerprints is not None:
            current, stored_items = items.file_fingerprints, self.store.read_items(answered)
            stored_fingerprints = {
                item: int(stored.fingerprint, 16)
                for item, stored in stored_items.items()
                if stored.fingerprint
            }
            missing = {
                item_id: stored_fingerprint
                for item_id, stored_fingerprint in stored_fingerprints.items()
                if item_id not in rows or int(current[rows[item_id]]) != stored_fingerprint
            }
        else:
            return {}
        candidate_ids: dict[int, list[str]] = defaultdict(list)
        matched_rows = np.flatnonzero(
            np.isin(current, np.array(list(missing.values()), np.uint64))
        )[::-1]
        for row, item in zip(matched_rows, items.get_ids(matched_rows), strict=True):
            if item in missing or item not in rows:
                candidate_ids[int(current[row])].append(item)
        moves = {
            item: candidate_ids[fingerprint].pop()
            for item, fingerprint in missing.items()
            if candidate_ids[fingerprint]
        }
        return _drop_colliding_moves(moves, set(answered))

    def _find_moved_log_entries(self, items: ItemIndex, answered: list[str]) -> dict[str, str]:
        """Map answered log entries to their ids after a rotation. A lost one gets a suffix."""
        texts = {
            item: stored.cells[ENTRY_COLUMN]
            for item, stored in self.store.read_items(answered).items()
        }
        rows = items.get_rows(answered)
        current_texts = dict(
            zip(rows, self.source.take(list(rows.values()))[ENTRY_COLUMN], strict=True)
        )
        # The last entry may have gained lines.
        missing = [
            item_id
            for item_id in answered
            if not f"{current_texts.get(item_id)}\n".startswith(f"{texts[item_id]}\n")
        ]
        candidate_ids: dict[str, list[str]] = defaultdict(list)
        start, used_ids = 0, set(answered) - set(missing)
        for batch in self.source.iter_batches() if missing else ():
            matched_rows = batch[ENTRY_COLUMN].is_in([texts[item] for item in missing]).arg_true()
            for item, text in zip(
                items.get_ids(matched_rows.to_numpy() + start),
                batch[ENTRY_COLUMN][matched_rows],
                strict=True,
            ):
                candidate_ids[text] += [item] * (
                    item not in used_ids and len(candidate_ids[text]) < len(missing)
                )
            start += len(batch)
        suffix = f" before action {self.annotation_store.state.version}"
        moves = {
            item_id: candidate_ids[texts[item_id]].pop(0)
            if candidate_ids[texts[item_id]]
            else item_id + suffix * (suffix[:8] not in item_id)
            for item_id in missing
        }
        return {old: new for old, new in moves.items() if old != new}


def _drop_colliding_moves(moves: Mapping[str, str], answered: set[str]) -> dict[str, str]:
    """Drop each move onto an id in `answered`, unless that id's answer also moves."""
    valid_moves = {old: new for old, new in moves.items() if new in moves or new not in answered}
    return (
        valid_moves
        if len(valid_moves) == len(moves)
        else _drop_colliding_moves(valid_moves, answered)
    )


def import_labels(annotation_store: AnnotationStore, items: ItemIndex, column: pl.Series) -> None:
    """Import the labels in `column` for items that have never been answered."""
    names = parse_labels(column)
    rows = names.is_not_null().arg_true().to_numpy()
    labels = dict(zip(items.get_ids(rows), names.drop_nulls(), strict=True))
    for item in annotation_store.database.read_items(labels):
        del labels[item]
    if labels:
        annotation_store.append_entry(
            "label", {"items": canonicalise_labels(labels, annotation_store.state)}, "import"
        )
        annotation_store.database.save_items(items.build_stored_items(list(labels)))


def _compute_fingerprints(source: Source, demoted_columns: list[str]) -> Ints:
    """Return shape (n_rows, 2): hashes of the used columns and of the other initial columns."""
    spec = source.spec
    excluded_names = {normalise_name(name) for name in (*spec.ignore, spec.labels) if name}
    initial_names = set(map(normalise_name, spec.roles)) - excluded_names
    roles = {
        name: role for name, role in source.roles.items() if normalise_name(name) in initial_names
    }
    demoted = (
        set()
        if DIGEST_COLUMN in source.tables[0].cells.names
        else set(map(normalise_name, demoted_columns))
    )
    unused_names = [
        name
        for name, role in roles.items()
        if role in NON_FEATURE_ROLES or normalise_name(name) in demoted
    ]
    content = source.compute_fingerprints([name for name in roles if name not in unused_names])
    return np.column_stack(
        [content, source.compute_fingerprints(unused_names) if unused_names else 0 * content]
    )


def _load_fingerprints(store: ProjectDatabase) -> Ints:
    return np.frombuffer(store.read_row_fingerprints(), "<u8").reshape(-1, 2)
