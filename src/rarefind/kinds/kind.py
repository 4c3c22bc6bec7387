"""The base class of item kinds. Its defaults apply to any table row.

Importing a kind is cheap, because it imports the numerical libraries lazily.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import polars as pl

from rarefind.errors import RarefindError
from rarefind.sources.openers import Format
from rarefind.sources.source import Source
from rarefind.sources.spec import SourceSpec, resolve_encoder_names

if TYPE_CHECKING:
    from rarefind.features.prepare import PreparedFeatures
    from rarefind.features.vectors import Vectors
    from rarefind.kinds.recording_adapter import RecordingAdapter
    from rarefind.kinds.stream_reader import StreamReader
    from rarefind.pool.classifier import Classifier
    from rarefind.pool.finder import Finder
    from rarefind.storage.objects import Schema


class LabelledPool(Protocol):
    """A pool and its current labels, keyed by row index."""

    prepared: PreparedFeatures
    finder: Finder
    labels: dict[int, str]
    junk: list[int]

    @property
    def source(self) -> Source: ...

    def get_normal_class(self) -> str | None: ...

    def build_export(self) -> ExportInputs: ...


class ExportInputs(NamedTuple):
    """The items to export. Only a pool has `labels`, and its `classifier` may be None."""

    source: Source
    vectors: Callable[[], Iterable[Vectors]]
    classifier: Classifier | None
    pool_state: Any
    labels: Mapping[int, str]


class Kind:
    """Defines how one kind of item is segmented, encoded, displayed and exported.

    A subclass overrides only what differs from a table row.
    """

    name: ClassVar[str]
    """The name that `status` reports."""
    view: ClassVar[str] = ""
    """The module in `web/static/items` that renders an item. If empty, the cells select it."""
    formats: ClassVar[tuple[Format, ...]] = ()
    """The file formats that this kind parses into rows."""
    has_timeline: ClassVar[bool] = False

    def claims(self, source: Source) -> bool:
        """Return whether a source is of this kind.

        Parameters
        ----------
        source : Source
            The opened source.

        Returns
        -------
        bool
            By default, whether the format of its first table is in `formats`.
        """
        return source.tables[0].format in [format.name for format in self.formats]

    def resolve_spec(self, source: Source) -> SourceSpec:
        """Return the spec of `source` with every inferred option set, for a project to save."""
        has_embeddings = source.tables[0].embeddings is not None
        if has_embeddings or not resolve_encoder_names(source.spec.encoder, source.roles):
            return source.resolve_spec()
        from rarefind.features.prepare import resolve_source_encoders

        return replace(source.resolve_spec(), encoder=resolve_source_encoders(source))

    def encode(self, source: Source, cache: Path | None) -> PreparedFeatures:
        """Encode every item of a source.

        Parameters
        ----------
        source : Source
            The opened source.
        cache : Path or None
            The cache directory, if there is one.

        Returns
        -------
        Prepared
            The feature vectors and the fitted encoding.
        """
        from rarefind.features.prepare import prepare

        return prepare(source, cache)

    def shown(self, source: Source, cells: dict[str, Any]) -> Mapping[str, Any]:
        """Format an item's cells for display.

        Parameters
        ----------
        source : Source
            The item's source.
        cells : dict
            The item's values by column name.

        Returns
        -------
        Mapping
            The values to display, by column name.
        """
        return cells

    def render_sparklines(self, source: Source, row: int) -> Mapping[str, str]:
        """Return named sparklines of the item at `row`, for display in a terminal."""
        return {}

    def get_hint(self, source: Source) -> str | None:
        """Return a message about how `source` was segmented, or about a better option."""
        return None

    def has_pictures(self, source: Source) -> bool:
        return "image" in source.roles.values()

    def picture(self, source: Source, row: int, size: int) -> bytes | None:
        """Render an item as an image.

        Parameters
        ----------
        source : Source
            The item's source.
        row : int
            The item's row index.
        size : int
            The maximum width and height, in pixels.

        Returns
        -------
        bytes or None
            The image file, or None if the item has no image.
        """
        return source.render_png(row, size)

    def details(self, pool: LabelledPool, row: int) -> dict[str, Any]:
        """Return the data that `view` needs in addition to an item's cells.

        Parameters
        ----------
        pool : LabelledPool
            The pool and its labels.
        row : int
            The item's row index.

        Returns
        -------
        dict
            JSON-serialisable values.
        """
        return {}

    def media(self, pool: LabelledPool, row: int) -> bytes | None:
        """Return the media file that `view` plays.

        Parameters
        ----------
        pool : LabelledPool
            The pool and its labels.
        row : int
            The item's row index.

        Returns
        -------
        bytes or None
            The file's content, or None if the item has no media.
        """
        return None

    def build_timeline(self, pool: LabelledPool) -> dict[str, Any]:
        raise RarefindError("This project has no timeline: its items are not ordered in time.")

    def remember(self, pool: LabelledPool) -> Any:
        """Compute the state of a pool that `exported` needs.

        Parameters
        ----------
        pool : LabelledPool
            The pool and its labels.

        Returns
        -------
        object
            The state, which is saved with a classifier and passed as `ExportInputs.pool_state`.
        """
        return None

    def exported(self, export: ExportInputs) -> pl.DataFrame:
        """Compute additional columns for an export or for predictions.

        Parameters
        ----------
        export : ExportInputs
            The source, vectors, classifier, pool state and labels.

        Returns
        -------
        polars.DataFrame
            One row per item, or an empty frame to add no columns.
        """
        return pl.DataFrame()

    def watches(self, spec: SourceSpec) -> bool:
        """Return whether `feed` can stream a source.

        Parameters
        ----------
        spec : SourceSpec
            The source's address and reading options.

        Returns
        -------
        bool
            False by default.
        """
        return False

    def feed(self, spec: SourceSpec, method: str, state: Mapping[str, Any]) -> StreamReader:
        """Create a stream reader for a source that `watches` accepts.

        Parameters
        ----------
        spec : SourceSpec
            The source's address and reading options.
        method : str
            The name of the stream's query strategy.
        state : Mapping
            The result of an earlier reader's `get_state`, or an empty mapping.

        Returns
        -------
        StreamReader
            The reader.
        """
        raise NotImplementedError

    def create_classifier_reader(
        self, classifier: Classifier, spec: SourceSpec, state: Mapping[str, Any]
    ) -> StreamReader | None:
        """Return a reader for `watch --from`, or None to use the generic line or file reader."""
        return None

    def episodes(self) -> RecordingAdapter | None:
        """Return the adapter with which `rarefind events` reads this kind.

        Returns
        -------
        RecordingAdapter or None
            None if the kind does not support event detection.
        """
        return None

    def iterate_schemas(self) -> Iterable[Schema]:
        """Return the schemas of the classes that this kind adds to a saved classifier."""
        return ()

    def read_ground_truth(self, source: Source, file: Path) -> pl.Series | None:
        """Read each item's class from `file`, or return None if it is an ordinary label table."""
        return None
