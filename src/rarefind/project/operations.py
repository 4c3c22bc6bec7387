"""Actions that must update both the annotation store and the backend."""

from contextlib import suppress
from dataclasses import replace
from os import PathLike
from typing import Any

from rarefind.errors import RarefindError
from rarefind.project import paths
from rarefind.project.backend import Backend
from rarefind.project.frames import SourceData, get_server_selection, materialise_source
from rarefind.project.lazy_backend import LazyBackend
from rarefind.project.results import Action
from rarefind.project.store.annotation_store import AnnotationStore, canonicalise_labels
from rarefind.project.store.authorisation import resolve_undo
from rarefind.project.store.settings import ProjectSettings
from rarefind.project.store.state import AnnotationState
from rarefind.sources.spec import Role, SourceSpec, check_roles, to_source_spec
from rarefind.utils.column_names import match_columns, normalise_name


def set_role(
    store: AnnotationStore, backend: Backend, column: str, role: Role, key: str | None
) -> Action:
    """Validate and log the new `role` of `column`."""
    check_roles({column: role})
    if store.database.find_entry_number(key) is None:
        (column,) = match_columns(
            [column], list(roles := backend.get_roles()), "The source"
        ).values()
        user_chosen_columns = {*store.database.settings.spec.user_ignored, *store.changed_roles}
        is_inferred = role == "ignored" and normalise_name(column) not in map(
            normalise_name, user_chosen_columns
        )
        if roles[column] == role and not is_inferred:
            raise RarefindError(f"Column {column!r} has the role {role} already.")
        backend.check_role(column, role)
    action = store.commit_action("role", lambda _: {"column": column, "role": role}, key)
    _apply_role_change(backend)
    return action


def undo_action(
    store: AnnotationStore, lazy_backend: LazyBackend, number: int | None, key: str | None
) -> Action:
    """Undo action `number`, with its effect on the source if it appended data or set a role."""
    if store.database.find_entry_number(key) is not None:
        return store.undo(number, key)
    with store.database.lock:
        target = store.find_undo_target(number)
        kind = resolve_undo(target, store.log)[0].kind
    if kind == "append":
        return lazy_backend.get_backend().undo_append(store, target.number, key)
    action = store.undo(target.number, key)
    if kind == "role":
        _apply_role_change(lazy_backend.get_backend())
    return action


def append_source(
    store: AnnotationStore, backend: Backend, source: SourceData, key: str | None
) -> Action:
    """Add the items of `source` to the pool."""
    with materialise_source(source, store.path) as added_spec:
        spec, added_path = (
            paths.locate_source(store.database),
            paths.make_absolute(added_spec.path),
        )
        if (
            added_path in (spec.path, *spec.appended)
            and store.database.find_entry_number(key) is None
        ):
            raise RarefindError(
                f"{added_spec.path} is in the project already; "
                "rows added to it are picked up on opening."
            )
        extended_spec = replace(spec, appended=(*spec.appended, added_path))
        return backend.change_source(store, "append", extended_spec, key)


def import_labels(
    store: AnnotationStore, backend: Backend, source: SourceData, key: str | None
) -> Action:
    """Log the labels and junk marks in `source` for the items that have no answer."""
    from rarefind.project.label_import import read_answers

    def build_import(state: AnnotationState) -> dict[str, Any]:
        unanswered_items = {
            id: stored_items[id]
            for id in stored_items
            if state.get_label_status(id) == "unlabelled"
        }
        if not unanswered_items:
            raise RarefindError("Every item in that file has an answer already.")
        store.database.save_items(unanswered_items)
        new_labels = canonicalise_labels(
            {id: labels[id] for id in labels if id in unanswered_items}, state
        )
        new_junk = [id for id in junk if id in unanswered_items]
        data = {"items": new_labels, "passed": len(stored_items) - len(unanswered_items)}
        return data | ({"junk": new_junk} if new_junk else {})

    with backend.model_lock:
        backend.check_source()
        with materialise_source(source, None) as spec:
            labels, junk = read_answers(spec, backend)
        stored_items = backend.build_stored_items([*labels, *junk])
        return store.commit_action("label", build_import, key, "import")


def relink_source(store: AnnotationStore, backend: Backend, source: SourceData) -> Action:
    """Replace the source with `source`, keeping the reading options that still apply."""
    selection: dict[str, Any] = store.database.settings.server_selection
    old_spec = replace(paths.locate_source(store.database), **selection)
    schema_options = {name: getattr(old_spec, name) for name in paths.SCHEMA_OPTIONS}
    if isinstance(source, str | PathLike | SourceSpec):
        source = paths.inherit_options(to_source_spec(source), old_spec)
    with materialise_source(source, store.path) as new_spec:
        action = backend.change_source(store, "relink", replace(new_spec, **schema_options), None)
    store.database.update_section(ProjectSettings, server_selection=get_server_selection(source))
    return action


def _apply_role_change(backend: Backend) -> None:
    """Fingerprint the rows by the columns now in use, before the source can be edited."""
    if backend.database.settings.backend == "local":
        with suppress(RarefindError, OSError):  # The next read of the source reports it.
            backend.check_source()
