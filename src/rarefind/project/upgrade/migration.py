"""Migration of projects in earlier formats. A migrated copy in memory replaces the original."""

import json
import sqlite3
from contextlib import closing, suppress
from hashlib import sha256
from pathlib import Path
from shutil import rmtree
from typing import Any

from rarefind.classes import normalise_label
from rarefind.errors import RarefindError
from rarefind.project.live.item_buffer import BufferedItem, ItemQueue, StreamCache
from rarefind.project.paths import create_cache, get_cache_directory
from rarefind.project.store.database import (
    APPLICATION_ID,
    BUSY_TIMEOUT_SECONDS,
    FORMAT_VERSION,
    SCHEMA,
    ProjectDatabase,
    StoredItem,
    check_schema,
    read_format_version,
)
from rarefind.project.store.entries import ActionEntry
from rarefind.project.store.settings import (
    ProjectSettings,
    SettingsSection,
    SourceMetadata,
    StreamMetadata,
    StreamProgress,
)
from rarefind.project.store.state import AnnotationState
from rarefind.project.upgrade.log_conversion import convert_log
from rarefind.sources.spec import SourceSpec

FORMAT_1_SCHEMA = (
    "CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE log (number INTEGER PRIMARY KEY, time TEXT NOT NULL, kind TEXT NOT NULL,"
    " origin TEXT NOT NULL, key TEXT UNIQUE, data TEXT NOT NULL)",
    "CREATE TABLE items (id TEXT PRIMARY KEY, fingerprint TEXT, cells TEXT NOT NULL)",
    "CREATE TABLE rows (chunk INTEGER PRIMARY KEY, fingerprints BLOB NOT NULL)",
)

_NO_LOG = {"log": False}
"""Format 1 parsed a log file as a table or as texts, and migration must preserve its items."""


def open_database(path: Path) -> ProjectDatabase:
    """Open a project of any format. A read-only old project is migrated in memory only."""
    if read_format_version(path) not in (1, 2):
        return ProjectDatabase.open(path)
    try:
        with closing(
            sqlite3.connect(path, timeout=BUSY_TIMEOUT_SECONDS, isolation_level=None)
        ) as connection:
            copy = _migrate_database(connection, path)
    except sqlite3.Error as error:
        raise RarefindError(f"Could not upgrade {path}: {error}. It is left as it was.") from None
    except LookupError, TypeError, json.JSONDecodeError:
        raise RarefindError(f"{path} is damaged. Restore it from a copy.") from None
    return copy or ProjectDatabase.open(path)


def _migrate_database(connection: sqlite3.Connection, path: Path) -> ProjectDatabase | None:
    """Migrate the file in place and return None, or return an in-memory copy if it is read-only."""
    connection.execute("PRAGMA trusted_schema = OFF")
    connection.execute("PRAGMA synchronous = EXTRA")
    is_writable = _lock_exclusively(connection)
    (old_format,) = connection.execute("PRAGMA user_version").fetchone()
    if old_format >= FORMAT_VERSION:  # Another process has migrated it.
        return None
    copy = _copy_format_1(connection, path) if old_format == 1 else _copy_format_2(connection, path)
    if not is_writable:
        return copy.make_read_only()
    copy.copy_to_connection(connection)
    copy.close()
    rmtree(get_cache_directory(path) / "clips", ignore_errors=True)
    return None


def _copy_format_2(connection: sqlite3.Connection, path: Path) -> ProjectDatabase:
    check_schema(connection, path, SCHEMA)
    copy = ProjectDatabase.copy_to_memory(path, connection)
    copy.replace_log(convert_log(copy.read_entries()))
    return copy


def _copy_format_1(connection: sqlite3.Connection, path: Path) -> ProjectDatabase:
    check_schema(connection, path, FORMAT_1_SCHEMA)
    old_settings = {
        name: json.loads(value) for name, value in connection.execute("SELECT * FROM settings")
    }
    log = connection.execute("SELECT * FROM log ORDER BY number")
    entries = convert_log([ActionEntry(*head, json.loads(data)) for *head, data in log])  # type: ignore[call-arg]
    stored_items = {
        id: StoredItem(fingerprint, json.loads(cells))
        for id, fingerprint, cells in connection.execute("SELECT * FROM items")
    }
    row_fingerprints = b"".join(
        row for (row,) in connection.execute("SELECT fingerprints FROM rows ORDER BY chunk")
    )
    state_before, is_stream = AnnotationState(entries), old_settings.get("kind") == "stream"

    copy = ProjectDatabase.create_in_memory(
        path,
        _build_stream_sections(old_settings) if is_stream else _build_pool_sections(old_settings),
    )
    with copy.transaction():
        if is_stream:
            stored_items = _move_unanswered_to_cache(path, old_settings, entries, stored_items)
        copy.replace_log(entries)
        copy.save_items(stored_items)
        copy.add_row_fingerprints(row_fingerprints)
        if is_stream and (
            unusual_flags := _infer_unusual_flags(old_settings, entries, state_before)
        ):
            class_ids = {name: state_before.get_class_id(name) for name in unusual_flags}
            copy.append("mark", {"classes": unusual_flags, "class_ids": class_ids}, "migration")

    state_after = AnnotationState(copy.read_entries())
    if (
        copy.read_entries()[: len(entries)] != entries
        or (state_after.labels, state_after.skipped, state_after.junk)
        != (state_before.labels, state_before.skipped, state_before.junk)
        or not copy.read_items(state_before.list_answered_ids()).keys()
        >= stored_items.keys() & state_before.list_answered_ids()
        or copy.read_row_fingerprints() != row_fingerprints
    ):
        raise RarefindError(f"Could not upgrade {path}: its copy differs. It is left as it was.")
    return copy


def _lock_exclusively(connection: sqlite3.Connection) -> bool:
    """Hold an exclusive lock until `connection` closes. Return False if the file is read-only."""
    try:
        connection.execute("BEGIN EXCLUSIVE")
        connection.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    except sqlite3.Error as error:
        connection.rollback()
        if not error.sqlite_errorname.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
            raise
        connection.execute("BEGIN")
        return False
    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
    connection.rollback()
    return True


def _build_pool_sections(old_settings: dict[str, Any]) -> list[SettingsSection]:
    spec, token = (
        SourceSpec.from_json(old_settings["spec"] | _NO_LOG),
        old_settings.get("cluster", ""),
    )
    options = spec, old_settings["relative"], old_settings["method"], old_settings["seed"]
    names = "kind", "items", "stamp", "in_order", "numbers", "unmatched", "files"
    return [
        ProjectSettings("cluster" if token else "local", *options, token=token),
        SourceMetadata(
            old_settings.get("source", ""),
            **{n: old_settings[n] for n in names if n in old_settings},
            upgraded=True,
        ),
    ]


def _build_stream_sections(old_settings: dict[str, Any]) -> list[SettingsSection]:
    spec, checkpoint = (
        SourceSpec.from_json(old_settings["reading"] | _NO_LOG),
        old_settings.get("place", {}),
    )
    if not old_settings["video"] and checkpoint:
        separator, names = checkpoint["lines"].get("separator"), checkpoint["lines"]["names"]
        splitter_options = {"separator": separator, "names": names, "growing": True}
        splitter_options = {} if separator == "json" else splitter_options
        table = {"splitter": splitter_options if separator else None, "names": names}
        checkpoint = {"file": checkpoint.get("file", {}) if separator else {}, "table": table}
    return [
        ProjectSettings(
            "live",
            spec,
            {},
            old_settings["method"],
            old_settings["seed"],
            float(old_settings["rate"]),
        ),
        SourceMetadata(old_settings["source"], "video" if old_settings["video"] else "table"),
        StreamProgress(checkpoint, **old_settings.get("counts", {})),
        StreamMetadata(old_settings.get("columns", {}), old_settings.get("scene", {})),
    ]


def _move_unanswered_to_cache(
    path: Path,
    old_settings: dict[str, Any],
    entries: list[ActionEntry],
    stored_items: dict[str, StoredItem],
) -> dict[str, StoredItem]:
    """Move unanswered items to the cache. Return the answered items with their cached clips."""

    def read_clip(id: str) -> bytes | None:
        file = get_cache_directory(path) / "clips" / f"{sha256(id.encode()).hexdigest()[:20]}.jpg"
        return file.read_bytes() if file.exists() else None

    answered_ids = {id for entry in entries for id in entry.data.get("items", ())}
    item_buffer, queue = (
        StreamCache(create_cache(path, [path])),
        ItemQueue.from_json(old_settings.get("waiting", {})),
    )
    queried_items = [
        BufferedItem(id, stored_items[id].cells, "", 0.0, "")
        for id in stored_items
        if id not in answered_ids
    ]
    lines = {} if old_settings["video"] else old_settings.get("place", {}).get("lines", {})
    unread_lines = lines.get("waiting", []) if lines.get("separator") else []
    with suppress(OSError):  # In a read-only directory, the queued questions are lost.
        item_buffer.save_queue(queue, "".join(f"{line}\n" for line in unread_lines))
        item_buffer.save_snapshot({}, old_settings.get("sample"), old_settings.get("recent", {}))
        item_buffer.save_issued_items(queried_items)
        for item in [*queue.iter_items(), *queried_items]:
            if media := read_clip(item.id):
                item_buffer.save_media(item.id, media)
    return {
        id: item._replace(media=read_clip(id))
        for id, item in stored_items.items()
        if id in answered_ids
    }


def _infer_unusual_flags(
    old_settings: dict[str, Any], entries: list[ActionEntry], state: AnnotationState
) -> dict[str, bool]:
    """Return whether each class is unusual, from its saved flag or else the rule of format 1."""
    flags = dict(old_settings.get("marks", {}))
    for entry in entries:
        is_after_marking = entry.number > old_settings.get("marked_at", 0)
        if is_after_marking and entry.kind == "rename" and entry.data["old"] in flags:
            flags[entry.data["new"]] = flags[entry.data["old"]]
    flags_by_key = {normalise_label(name): is_unusual for name, is_unusual in flags.items()}
    normal_class = state.get_canonical_name("normal") or next(iter(state.labels.values()), None)
    return {
        name: flags_by_key.get(normalise_label(name), name != normal_class)
        for name in state.label_counts
    }
