"""The project file: one SQLite database, with the schema that docs/format.md describes."""

import json
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple, Self, cast

from rarefind.errors import RarefindError, SaveError
from rarefind.project.store.entries import ActionEntry
from rarefind.project.store.settings import ProjectSettings, SettingsSection, SourceMetadata

FORMAT_VERSION = 3
APPLICATION_ID = int.from_bytes(b"rare")
BUSY_TIMEOUT_SECONDS = 60
SCHEMA = (
    "CREATE TABLE settings (section TEXT PRIMARY KEY, fields TEXT NOT NULL,"
    " CHECK (section IN ('project', 'source', 'progress', 'shape')))",
    "CREATE TABLE log (number INTEGER PRIMARY KEY, time TEXT NOT NULL, kind TEXT NOT NULL,"
    " origin TEXT NOT NULL, key TEXT UNIQUE, data TEXT NOT NULL, author TEXT NOT NULL)",
    "CREATE TABLE items (id TEXT PRIMARY KEY, fingerprint TEXT, cells TEXT NOT NULL, media BLOB)",
    "CREATE TABLE start (classifier BLOB NOT NULL)",
    "CREATE TABLE rows (chunk INTEGER PRIMARY KEY, fingerprints BLOB NOT NULL)",
)
CHUNK_BYTES = 1 << 24
ALREADY_EXISTS_MESSAGE = "{} already exists, and is left as it is. Choose another name."


class StoredItem(NamedTuple):
    """The stored data of an answered item, used for matching, export and playback.

    In a stream, `fingerprint` is the item's sequence number.
    """

    fingerprint: str | None
    cells: dict[str, Any]
    media: bytes | None = None


def read_format_version(path: Path) -> int | None:
    """Return a project's format version, or None if `path` is not a project.

    Only SQLite may open a project: closing any other handle releases this process's locks on it.
    """
    if not path.is_file():
        return None
    uri = f"{path.absolute().as_uri()}?mode=rw"
    try:
        with closing(sqlite3.connect(uri, timeout=BUSY_TIMEOUT_SECONDS, uri=True)) as connection:
            application_id, version = (
                connection.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version")
            )
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB:
            return None
        raise RarefindError(f"Could not read {path}: {error}.") from None
    return version if application_id == APPLICATION_ID else None


def is_path_unused(path: Path) -> bool:
    """Return whether `path` is absent, or is the empty file of an interrupted creation."""
    return not path.exists() or (
        not read_format_version(path) and path.is_file() and not path.stat().st_size
    )


def check_new_project_path(path: Path) -> None:
    if not is_path_unused(path):
        raise RarefindError(ALREADY_EXISTS_MESSAGE.format(path))
    if not path.parent.is_dir():
        raise RarefindError(f"There is no folder {path.parent} to hold the project. Make it first.")


def check_schema(connection: sqlite3.Connection, path: Path, schema: Iterable[str]) -> None:
    """Raise unless the schema equals `schema`. A foreign trigger or view would execute code."""
    rows = connection.execute("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
    if {sql for (sql,) in rows} != set(schema):
        raise RarefindError(f"{path} has tables, views or triggers that rarefind did not make.")


class ProjectDatabase:
    """An open project file. `lock` synchronises threads, and SQLite's locks synchronise processes.

    It uses a rollback journal, not a write-ahead log, so that the one file always holds every
    committed label and can be copied on its own.
    """

    def __init__(self, path: Path, address: str | None = None) -> None:
        self.path = path
        self.lock = RLock()
        self.rollback_count = 0
        """The number of transactions that were rolled back after appending to the log."""
        self._has_uncommitted_entry = False
        self._section_cache: dict[str, tuple[str, SettingsSection]] = {}
        try:
            self._connection = sqlite3.connect(
                address or path,
                timeout=BUSY_TIMEOUT_SECONDS,
                isolation_level=None,
                check_same_thread=False,
            )
        except sqlite3.Error as error:
            raise RarefindError(f"Could not open {path}: {error}. Check its permissions.") from None
        self._execute_sql("PRAGMA trusted_schema = OFF")
        self._execute_sql("PRAGMA synchronous = EXTRA")
        self._execute_sql(
            "PRAGMA fullfsync = ON"
        )  # On macOS, a plain fsync leaves data in the drive's cache.
        self._execute_sql("PRAGMA temp_store = MEMORY")

    @classmethod
    def create(cls, path: Path, sections: Iterable[SettingsSection]) -> Self:
        check_new_project_path(path)
        return cls(path)._initialise_schema(sections)

    @classmethod
    def create_in_memory(cls, path: Path, sections: Iterable[SettingsSection]) -> Self:
        """Create an empty in-memory database that stands in for the project at `path`."""
        return cls(path, ":memory:")._initialise_schema(sections)

    @classmethod
    def copy_to_memory(cls, path: Path, connection: sqlite3.Connection) -> Self:
        """Copy `connection` into memory, and set the copy's version to `FORMAT_VERSION`."""
        project_database = cls(path, ":memory:")
        connection.backup(project_database._connection)
        project_database._execute_sql(f"PRAGMA user_version = {FORMAT_VERSION}")
        return project_database

    @classmethod
    def open(cls, path: Path) -> ProjectDatabase:
        if is_path_unused(path):
            raise RarefindError(f"There is no project {path}. Start one with: rarefind init SOURCE")
        if (version := read_format_version(path)) is None:
            raise RarefindError(
                f"{path} is not a rarefind project. To start one, run: rarefind init {path}"
            )
        if version > FORMAT_VERSION:
            raise RarefindError(
                f"{path} has format {version}, and this rarefind reads format {FORMAT_VERSION}. "
                "Upgrade rarefind; the file has not been touched."
            )
        project_database = cls(path)
        with ExitStack() as on_failure:
            on_failure.callback(project_database.close)
            project_database._execute_sql(
                "SELECT count(*) FROM sqlite_master"
            )  # Raises if the file is corrupt.
            check_schema(project_database._connection, path, SCHEMA)
            on_failure.pop_all()
        return project_database

    def make_read_only(self) -> Self:
        """Reject new log entries, which an in-memory copy would not persist."""
        self._execute_sql(
            "CREATE TEMP TRIGGER frozen BEFORE INSERT ON log "
            "BEGIN SELECT RAISE(ABORT, 'the file is read-only'); END"
        )
        return self

    def copy_to_connection(self, connection: sqlite3.Connection) -> None:
        """Overwrite the database of `connection` with this one, in one transaction."""
        self._connection.backup(connection)

    def close(self) -> None:
        with self.lock:
            self._connection.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Run the block in a write transaction. A nested call joins the outer transaction."""
        with self.lock:
            if self._connection.in_transaction:
                yield
                return
            try:
                self._connection.execute("BEGIN IMMEDIATE")
                yield
                self._connection.execute("COMMIT")
                self._has_uncommitted_entry = False
            except sqlite3.Error as error:
                raise SaveError(
                    f"Could not save to {self.path}: {error}. Earlier labels are safe; "
                    "check the disk's space and the file's permissions, then try again."
                ) from None
            finally:
                self._connection.rollback()
                self.rollback_count += self._has_uncommitted_entry
                self._has_uncommitted_entry = False

    @property
    def settings(self) -> ProjectSettings:
        return self.load_section(ProjectSettings)

    @property
    def source_metadata(self) -> SourceMetadata:
        return self.load_section(SourceMetadata)

    def load_section[One: SettingsSection](self, section_type: type[One]) -> One:
        """Return the settings section of `section_type`, or its defaults if it is absent."""
        rows = self._execute_sql("SELECT fields FROM settings WHERE section = ?", section_type.name)
        if not rows:
            return section_type()
        ((text,),) = rows
        if (cached := self._section_cache.get(section_type.name)) is None or cached[0] != text:
            cached = self._section_cache[section_type.name] = (
                text,
                self._decode_json(text, section_type.from_json),
            )
        return cast(One, cached[1])

    def save_section(self, section: SettingsSection) -> None:
        with self.transaction():
            values = section.name, json.dumps(asdict(section))
            self._execute_sql("REPLACE INTO settings VALUES (?, ?)", *values)

    def update_section(self, section_type: type[SettingsSection], /, **changes: Any) -> None:
        if (section := self.load_section(section_type)) != replace(section, **changes):
            with self.transaction():
                self.save_section(replace(self.load_section(section_type), **changes))

    def read_entries(self, after: int = 0) -> list[ActionEntry]:
        rows = self._execute_sql("SELECT * FROM log WHERE number > ? ORDER BY number", after)
        return [
            ActionEntry._make([*head, self._decode_json(data), author])
            for *head, data, author in rows
        ]

    def replace_log(self, entries: Iterable[ActionEntry]) -> None:
        """Replace the log with `entries`, preserving their numbers and times."""
        with self.transaction():
            self._execute_sql("DELETE FROM log")
            for *head, data, author in entries:
                self._execute_sql(
                    "INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?)", *head, json.dumps(data), author
                )

    def find_entry_number(self, key: str | None) -> int | None:
        """Return the number of the entry with the idempotency `key`, or None."""
        rows = self._execute_sql("SELECT number FROM log WHERE key = ?", key)
        return rows[0][0] if rows else None

    def append(
        self,
        kind: str,
        data: Mapping[str, Any],
        origin: str = "",
        key: str | None = None,
        author: str = "",
    ) -> int:
        time = datetime.now(UTC).isoformat(timespec="seconds")
        with self.transaction():
            self._has_uncommitted_entry = True
            values = time, kind, origin, key, json.dumps(data), author
            self._execute_sql("INSERT INTO log VALUES (NULL, ?, ?, ?, ?, ?, ?)", *values)
            return int(self._execute_sql("SELECT last_insert_rowid()")[0][0])

    def save_items(self, items: Mapping[str, StoredItem]) -> None:
        with self.transaction():
            for item, (fingerprint, cells, media) in items.items():
                values = item, fingerprint, json.dumps(cells, default=str), media
                self._execute_sql("REPLACE INTO items VALUES (?, ?, ?, ?)", *values)

    def delete_items(self, ids: Iterable[str]) -> None:
        with self.transaction():
            for item in ids:
                self._execute_sql("DELETE FROM items WHERE id = ?", item)

    def read_media(self, item: str) -> bytes | None:
        rows = self._execute_sql("SELECT media FROM items WHERE id = ?", item)
        return rows[0][0] if rows else None

    def read_items(self, ids: Iterable[str]) -> dict[str, StoredItem]:
        """Return the stored items among `ids`, without their media."""
        return {
            item: StoredItem(fingerprint, self._decode_json(cells))
            for item in ids
            for fingerprint, cells in self._execute_sql(
                "SELECT fingerprint, cells FROM items WHERE id = ?", item
            )
        }

    def read_initial_classifier(self) -> bytes | None:
        """Return the saved classifier that warm-started a stream, or None."""
        rows = self._execute_sql("SELECT classifier FROM start")
        return rows[0][0] if rows else None

    def save_initial_classifier(self, classifier: bytes) -> None:
        with self.transaction():
            self._execute_sql("INSERT INTO start VALUES (?)", classifier)

    def read_row_fingerprints(self) -> bytes:
        """Return the concatenated fingerprints of all rows ever assigned an id, in id order."""
        chunks = self._execute_sql("SELECT fingerprints FROM rows ORDER BY chunk")
        return b"".join(chunk for (chunk,) in chunks)

    def add_row_fingerprints(self, fingerprints: bytes) -> None:
        with self.transaction():
            for start in range(0, len(fingerprints), CHUNK_BYTES):
                chunk = fingerprints[start : start + CHUNK_BYTES]
                self._execute_sql("INSERT INTO rows VALUES (NULL, ?)", chunk)

    def replace_row_fingerprints(self, fingerprints: bytes) -> None:
        with self.transaction():
            self._execute_sql("DELETE FROM rows")
            self.add_row_fingerprints(fingerprints)

    def _initialise_schema(self, sections: Iterable[SettingsSection]) -> Self:
        with ExitStack() as on_failure:
            on_failure.callback(self.close)
            with self.transaction():
                if self._execute_sql(
                    "SELECT name FROM sqlite_master"
                ):  # Another process created it.
                    raise RarefindError(ALREADY_EXISTS_MESSAGE.format(self.path))
                self._execute_sql(f"PRAGMA application_id = {APPLICATION_ID}")
                self._execute_sql(f"PRAGMA user_version = {FORMAT_VERSION}")
                for table in SCHEMA:
                    self._execute_sql(table)
                for section in sections:
                    self.save_section(section)
            on_failure.pop_all()
        return self

    def _execute_sql(self, statement: str, *values: object) -> list[Any]:
        with self.lock:
            in_transaction = self._connection.in_transaction
            try:
                return self._connection.execute(statement, values).fetchall()
            except sqlite3.Error as error:
                if in_transaction:
                    raise
                raise RarefindError(f"Could not read {self.path}: {error}.") from None

    def _decode_json(self, text: str, build: Callable[[Any], Any] = lambda value: value) -> Any:
        try:
            return build(json.loads(text))
        except LookupError, TypeError, ValueError:
            raise RarefindError(f"{self.path} is damaged. Restore it from a copy.") from None
