"""The buffer of stream items that can still be answered, at most a few hundred.

They have no answer, so they are stored in the cache and never in the project file.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, Self

from rarefind.sources.spec import Roles
from rarefind.storage.caching import read_file, read_json, write_file, write_json

QUEUE_CAPACITY = 100
"""The limit on each of: the newest questions, the highest-priority questions, and alarms."""
MAX_DISPLAYED_ITEMS = 50
VECTOR_CELL = "\x1evector"
"""A hidden cell: the initial classifier's vector. Its imported examples have no other cell."""
UNREADABLE_CELL = "\x1eunreadable"
"""A hidden cell: the text of each cell that the initial classifier could not parse."""
MAX_ISSUED_ITEMS = 1000
"""The limit on cached items that `rarefind ask` has printed."""


class BufferedItem(NamedTuple):
    """A question or an alarm.

    `why` is a question's criterion, and `score` is its priority or an alarm's p(unusual). `number`
    is the item's index in the stream, `size` an incident's alarm count, and `fields` the columns
    that an alarm is attributed to.
    """

    id: str
    cells: dict[str, Any]
    why: str
    score: float
    time: str
    label: str | None = None
    number: int | None = None
    size: int = 1
    fields: Sequence[str] = ()


def drop_hidden_cells(cells: dict[str, Any]) -> dict[str, Any]:
    return {
        name: cell for name, cell in cells.items() if name not in (VECTOR_CELL, UNREADABLE_CELL)
    }


@dataclass
class ItemQueue:
    """The buffered items. Each list runs from oldest to newest.

    `held` contains the items last displayed, and `listed` the alarms last listed. Both remain
    answerable after eviction from `asked` and `alarms`.
    """

    asked: list[BufferedItem] = field(default_factory=list)
    alarms: list[BufferedItem] = field(default_factory=list)
    held: list[BufferedItem] = field(default_factory=list)
    listed: list[BufferedItem] = field(default_factory=list)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> Self:
        return cls(**{name: [BufferedItem(*row) for row in rows] for name, rows in saved.items()})

    def to_json(self) -> dict[str, Any]:
        return {name: list(rows) for name, rows in vars(self).items()}

    def update_items(self, questions: list[BufferedItem], alarms: list[BufferedItem]) -> None:
        """Replace the questions and append `alarms`, evicting old items of low priority."""
        self.asked = [
            questions[index]
            for index in select_retained_indices([item.score for item in questions])
        ]
        self.alarms = list({alarm.id: alarm for alarm in self.alarms + alarms}.values())[
            -QUEUE_CAPACITY:
        ]

    def retain_displayed(self, items: list[BufferedItem]) -> None:
        ids = {item.id for item in items}
        self.held = ([item for item in self.held if item.id not in ids] + items)[
            -MAX_DISPLAYED_ITEMS:
        ]

    def find_item(self, id: str) -> BufferedItem | None:
        return next((item for item in self.iter_items() if item.id == id), None)

    def iter_items(self) -> Iterable[BufferedItem]:
        return chain(reversed(self.held), reversed(self.asked), reversed(self.alarms), self.listed)


class StreamCache:
    """A stream's files in the cache directory."""

    def __init__(self, cache: Path) -> None:
        self._directory = cache / "stream"

    def load_queue(self) -> tuple[ItemQueue, str]:
        """Return the saved queue, and the text that was read but not yet parsed."""
        queue, unparsed_text = read_json(self._directory / "queue.json") or ({}, "")
        return ItemQueue.from_json(queue), unparsed_text

    def save_queue(self, queue: ItemQueue, unparsed_text: str) -> None:
        write_json(self._directory / "queue.json", [queue.to_json(), unparsed_text])

    def load_snapshot(self, roles: Roles) -> tuple[Any, dict[str, Any]]:
        """Return the finder's snapshot and recent rows, if they were saved with `roles`."""
        saved_roles, snapshot, recent_rows = read_json(self._directory / "sample.json") or (
            None,
            None,
            {},
        )
        return (snapshot, recent_rows) if saved_roles == roles else (None, {})

    def save_snapshot(self, roles: Roles, snapshot: Any, recent_rows: dict[str, Any]) -> None:
        write_json(self._directory / "sample.json", [roles, snapshot, recent_rows])

    def save_issued_items(self, items: Iterable[BufferedItem]) -> None:
        """Save `items`, so that another process can answer them after any delay."""
        for item in items:
            write_json(self._get_path("lent", item.id), item)
        files = sorted(self._directory.glob("lent/[!.]*"), key=lambda file: file.stat().st_mtime)
        for file in files[:-MAX_ISSUED_ITEMS]:
            file.unlink(missing_ok=True)

    def load_issued_item(self, id: str) -> BufferedItem | None:
        saved = read_json(self._get_path("lent", id))
        return BufferedItem(*saved) if saved else None

    def load_media(self, id: str) -> bytes | None:
        return read_file(self._get_path("media", id))

    def save_media(self, id: str, media: bytes) -> None:
        write_file(self._get_path("media", id), media)

    def evict_media(self, queue: ItemQueue) -> None:
        retained_names = {self._get_path("media", item.id).name for item in queue.iter_items()}
        for file in self._directory.glob("media/[!.]*"):
            if (
                file.name not in retained_names
                and not (self._directory / "lent" / file.name).exists()
            ):
                file.unlink(missing_ok=True)

    def _get_path(self, kind: str, id: str) -> Path:
        return self._directory / kind / sha256(id.encode(errors="replace")).hexdigest()[:20]


def select_retained_indices(priorities: list[float]) -> list[int]:
    """Return the sorted indices of the last and of the highest `QUEUE_CAPACITY` priorities."""
    indices = range(len(priorities))
    return sorted(
        {
            *indices[-QUEUE_CAPACITY:],
            *sorted(indices, key=lambda index: -priorities[index])[:QUEUE_CAPACITY],
        }
    )
