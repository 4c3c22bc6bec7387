"""Appending to a project's source, undoing that, and linking the project to another source."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from rarefind.errors import RarefindError
from rarefind.project import paths
from rarefind.project.local.items import ItemIndex
from rarefind.project.local.reconcile import Reconciliation, open_project_source
from rarefind.project.results import Action
from rarefind.project.store.annotation_store import AnnotationStore
from rarefind.project.store.authorisation import resolve_undo
from rarefind.project.store.state import AnnotationState
from rarefind.sources.source import Source
from rarefind.sources.spec import SourceSpec


def change_source(
    annotation_store: AnnotationStore, kind: str, spec: SourceSpec, key: str | None
) -> Action:
    """Read the items from `spec` from now on. `kind` is "append" or "relink"."""
    source = open_project_source(spec, annotation_store)
    if kind == "append" and annotation_store.database.find_entry_number(key) is None:
        _check_not_duplicate(source)
    tables = source.tables[-1:] if kind == "append" else source.tables
    data = {"source": tables[0].display_name, "rows": sum(len(table.cells) for table in tables)}
    return _switch_source(annotation_store, source, spec, kind, lambda _: data, key)


def undo_append(
    annotation_store: AnnotationStore, items: ItemIndex, number: int, key: str | None
) -> Action:
    """Undo entry `number`: remove the data that it appended, or restore what it removed."""
    spec, entry = (
        paths.locate_source(annotation_store.database),
        annotation_store.find_undo_target(number),
    )
    annotation_store.check_undo(number)
    if resolve_undo(entry, annotation_store.log)[1]:
        path = entry.data["path"]
        candidates = (
            paths.make_absolute(annotation_store.path.parent / entry.data["relative_path"]),
            path,
        )
        path = next(filter(paths.expand_path, candidates), path)
        next_spec, removed_ids = replace(spec, appended=(*spec.appended, path)), []
    else:
        path, next_spec = spec.appended[-1], replace(spec, appended=spec.appended[:-1])
        row_count = len(items.source.tables[-1].cells)
        removed_ids = items.id_column.tail(row_count).cast(str).to_list()
    relative_path = paths.resolve_source_paths(SourceSpec(path), annotation_store.path)[1].get(
        path, path
    )

    def remove_imported_labels(state: AnnotationState) -> dict[str, Any]:
        answered = [item for item in removed_ids if state.get_label_status(item) != "unlabelled"]
        _check_unanswered(annotation_store, answered)
        if answered:
            annotation_store.append_entry("clear", {"items": answered}, "import")
            annotation_store.database.delete_items(answered)
        return {"number": number, "path": path, "relative_path": relative_path}

    source = open_project_source(next_spec, annotation_store)
    if len(next_spec.appended) > len(spec.appended):
        _check_not_duplicate(source)
    return _switch_source(annotation_store, source, next_spec, "undo", remove_imported_labels, key)


def _switch_source(
    annotation_store: AnnotationStore,
    source: Source,
    spec: SourceSpec,
    kind: str,
    build_data: Callable[[AnnotationState], dict[str, Any]],
    key: str | None,
) -> Action:
    """Save `spec`, the ids of its rows and one log entry in one transaction."""
    settings = annotation_store.database.settings
    source.with_roles(annotation_store.changed_roles).read_values(
        []
    )  # Raises if a column is missing.
    reconciliation = Reconciliation(annotation_store, source)

    def save_source(state: AnnotationState) -> dict[str, Any]:
        if annotation_store.database.settings != settings:
            raise RarefindError("The project's source has just been changed. Try again.")
        data = build_data(state)
        paths.save_source(annotation_store.database, spec)
        reconciliation.save()
        return data

    return annotation_store.commit_action(kind, save_source, key)


def _check_unanswered(annotation_store: AnnotationStore, ids: list[str]) -> None:
    """Raise if a person has answered one of `ids`. A label from the source is no answer."""
    state, candidates = annotation_store.state, set(ids)
    for entry in state.training_entries:
        if not entry.is_automatic and entry.kind in ("label", "skip", "junk"):
            for item in filter(candidates.__contains__, entry.item_ids):
                raise RarefindError(
                    f"The append cannot be undone, because action {entry.number} answered its "
                    f"item {item}. Undo that first, or return the item to the pool."
                )


def _check_not_duplicate(source: Source) -> None:
    """Raise if the last table has the same rows as an earlier one, or as all of them together."""
    *starts, end = np.cumsum([0, *(len(table.cells) for table in source.tables)]).tolist()
    spans = {*pairwise(starts), (0, starts[-1])}
    if spans := {(start, stop) for start, stop in spans if stop - start == end - starts[-1]}:
        fingerprints = source.compute_fingerprints()
        appended = np.sort(fingerprints[starts[-1] :])
        if any(np.array_equal(np.sort(fingerprints[a:b]), appended) for a, b in spans):
            raise RarefindError(
                "The rows of that file are in the project already, so it was not added. "
                "To take labels from it, import them."
            )
