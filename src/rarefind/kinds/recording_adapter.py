"""The interface between `rarefind events` and a kind whose recordings are weakly labelled."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from rarefind.sources.source import Source
from rarefind.sources.spec import SourceSpec

if TYPE_CHECKING:
    from rarefind.features.vocabularies import TokenWindow, Vocabulary
    from rarefind.storage.archive import ArchivePart
    from rarefind.topics.model import RareTopicModel
    from rarefind.utils.arrays import Floats, Ints


class Recording(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def label(self) -> str | None: ...

    def _replace(self, *, label: str | None) -> Self: ...


class EventLocation(Protocol):
    """The start, end and peak of an event within a window, in seconds or tokens."""

    @property
    def start(self) -> float: ...

    @property
    def end(self) -> float: ...

    @property
    def peak(self) -> float: ...


class RecordingAdapter(ABC):
    """Reads the recordings of one kind, and localises events in them."""

    subject: ClassVar[str]
    """The name of this type of recording in error messages."""
    unit: ClassVar[str] = "tokens"
    view: ClassVar[str]
    """The name of the module and template in `web.events` that render detections."""
    vocabularies: ClassVar[dict[str, type[Vocabulary]]]
    location_columns: ClassVar[tuple[str, ...]]

    @abstractmethod
    def read_files(
        self, spec: SourceSpec, root: Path, files: list[Path], column: str | None, notes: list[str]
    ) -> Iterator[Recording] | None:
        """Return the recordings in `files`, or None if no file is of this kind."""

    @abstractmethod
    def read_items(
        self,
        source: Source,
        items: Sequence[LabelledItemCells],
        column: str | None,
        notes: list[str],
    ) -> Iterator[Recording] | None:
        """Return a project's labelled `items` as recordings, or None for another kind."""

    @abstractmethod
    def slice_recording(self, recording: Any, start: float, end: float) -> Recording:
        """Return the span of `recording` from `start` to `end`, as a label table gives it."""

    @abstractmethod
    def list_vocabularies(self, example: Any, ngrams: int) -> list[str]:
        """Return the names of the vocabularies that support `example`, the default first."""

    @abstractmethod
    def choose_window_length(
        self, sample: Sequence[Any], vocabulary_type: type[Vocabulary]
    ) -> float:
        """Return the default window length for the recordings in `sample`, in `unit`."""

    @abstractmethod
    def locate_event(self, window: TokenWindow, saliency: Floats) -> EventLocation:
        """Localise the event in `window` from the `saliency` of each token, in [0, 1]."""

    @abstractmethod
    def format_locations(self, detections: Sequence[tuple[Any, Any]]) -> Iterator[tuple[Any, ...]]:
        """Yield the `location_columns` values of each (recording, location) pair."""

    def strip_content(self, recording: Any) -> Any:
        """Return `recording` without the content that its detections do not need."""
        return recording

    def build_topic_maps(
        self,
        model: RareTopicModel,
        vocabulary: Any,
        documents: Sequence[tuple[Any, TokenWindow]],
        encoded_documents: Sequence[Ints],
    ) -> ArchivePart:
        """Return the arrays that a model stores to visualise its topics."""
        return {}

    def get_mismatch_warning(self, window: TokenWindow, topic_maps: ArchivePart) -> str | None:
        """Return a warning if `window` is incompatible with the training data, else None."""
        return None


LabelledItemCells = tuple[str, str, dict[str, Any]]
"""An item's id, label and cells."""


def parse_id_and_label(file: Path, root: Path) -> tuple[str, str | None]:
    """Return the path of `file` relative to `root`, and its top-level directory, if any."""
    relative_path = file.relative_to(root).as_posix().encode(errors="replace").decode()
    return relative_path, relative_path.partition("/")[0] if "/" in relative_path else None
