"""The interface of stream readers, which yield the items of a stream in batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from queue import Empty, SimpleQueue
from threading import Event, Thread
from typing import Any, NamedTuple

import polars as pl

from rarefind.errors import RarefindError
from rarefind.features.vectors import Vectors
from rarefind.sources.columns.column import Column
from rarefind.sources.spec import SourceSpec
from rarefind.sources.transports import StatusCallback


class ReaderPosition(NamedTuple):
    """A checkpoint: the JSON read position, and text before it that is not yet an item."""

    place: dict[str, Any]
    unread: str = ""


class ReaderBatch(NamedTuple):
    """Items of a stream, and the reader's position after them.

    `render_media` takes an index in the batch and returns media that cannot be read again later.
    `starts_file` marks a file's first batch. `vectors` is set if `cells` alone cannot be encoded.
    """

    cells: pl.DataFrame
    position: ReaderPosition
    malformed: tuple[str, ...] = ()
    render_media: Callable[[int], bytes | None] | None = None
    is_viewable: bool = True
    starts_file: bool = False
    vectors: Vectors | None = None


class StreamReader(ABC):
    """A stream of one kind of item. `state` is the result of an earlier reader's `get_state`."""

    has_pictures = False
    has_fixed_roles = False
    incident_interval = 20
    """Similar alarms form one incident until this many items pass without another."""

    def __init__(self, spec: SourceSpec, method: str, state: Mapping[str, Any]) -> None:
        self.spec = spec

    @abstractmethod
    def read_batches(
        self,
        address: str,
        start: ReaderPosition,
        follow: bool,
        stop: Event,
        report_status: StatusCallback,
    ) -> Iterator[ReaderBatch]:
        """Yield batches from `start` to the end, or with `follow` until `stop` is set."""

    @abstractmethod
    def infer_column(self, cells: pl.Series) -> Column | None:
        """Infer the schema of a new column, or return None if `cells` do not determine it."""

    @property
    def id_column(self) -> str | None:
        return self.spec.id

    def get_state(self) -> dict[str, Any]:
        """Return the JSON state that the features depend on. It must contain no item."""
        return {}

    def get_region_state(self, choice: str) -> dict[str, Any]:
        """Return the reader state for the scene regions that the user gave as `choice`."""
        raise RarefindError("--regions is for video, with a --method such as adaptive.")

    def select_alarm_fields(self, cells: pl.DataFrame) -> pl.DataFrame:
        """Return the fields that an alarm reports for each row of `cells`."""
        return cells.to_struct("item").to_frame()

    def format_location(self, cells: Mapping[str, Any]) -> str:
        """Return the item's location as text, or "" if its id is sufficient."""
        return ""

    def build_encoding(self, fitted_encoding: Any) -> Any:
        """Return the encoding to save with a classifier, given the encoding of the cells."""
        return fitted_encoding

    def get_read_options(self) -> dict[str, Any]:
        """Return the file-reading options to save with a classifier that has none."""
        return {}

    def get_details(self, cells: Mapping[str, Any]) -> dict[str, Any]:
        return {}

    def read_media(self, cells: Mapping[str, Any]) -> bytes | None:
        """Read an item's media from the source, or return None if it is unavailable."""
        return None

    def extract_picture(self, media: bytes) -> bytes:
        return media


def prefetch_iterator[Part](
    items: Iterator[Part], timeout: float | None = None
) -> Iterator[Part | None]:
    """Yield `items`, reading the next in a daemon thread while the caller uses this one.

    Yield None each time that `timeout` seconds pass without an item.
    """
    results: SimpleQueue[Part | BaseException | None] = SimpleQueue()

    def read_next() -> None:
        try:
            results.put(next(items, None))
        except BaseException as error:
            results.put(error)

    Thread(target=read_next, daemon=True).start()
    while True:
        try:
            item = results.get(timeout=timeout)
        except Empty:
            yield None
            continue
        if item is None:
            return
        if isinstance(item, BaseException):
            raise item
        Thread(target=read_next, daemon=True).start()
        yield item
