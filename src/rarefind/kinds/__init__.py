"""The kinds of item. Each defines how its items are segmented, encoded, displayed and exported.

No code outside this package branches on the kind. docs/architecture.md shows how to add one.
"""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rarefind import plugins
from rarefind.errors import MissingExtraError, RarefindError
from rarefind.kinds.embedding import EmbeddingKind
from rarefind.kinds.image import ImageKind
from rarefind.kinds.kind import Kind
from rarefind.kinds.log import LogKind
from rarefind.kinds.recording_adapter import RecordingAdapter
from rarefind.kinds.sequence import SequenceKind
from rarefind.kinds.signal import SignalKind
from rarefind.kinds.stream_reader import StreamReader
from rarefind.kinds.table import LineStreamReader, TableKind
from rarefind.kinds.text import TextKind
from rarefind.kinds.video import VideoKind
from rarefind.sources.directories import list_files
from rarefind.sources.open import detect_format, open_source
from rarefind.sources.source import Source
from rarefind.sources.spec import SourceSpec

if TYPE_CHECKING:
    from rarefind.pool.classifier import Classifier

ENTRY_POINT_GROUP = "rarefind.kinds"

KINDS: list[Kind] = [
    SignalKind(),
    VideoKind(),
    EmbeddingKind(),
    ImageKind(),
    LogKind(),
    SequenceKind(),
    TextKind(),
    TableKind(),
]
"""The first kind whose `claims` accepts a source is used, so the most general kind is last."""


def list_kinds() -> list[Kind]:
    """Return the kinds of the installed plug-ins, followed by `KINDS`."""
    return [*map(_load_plugin_kind, plugins.find_plugins(ENTRY_POINT_GROUP)), *KINDS]


@functools.cache
def _load_plugin_kind(name: str) -> Kind:
    kind_class = plugins.load_plugin(ENTRY_POINT_GROUP, name)
    try:
        kind = kind_class()
    except Exception as error:
        raise plugins.build_plugin_error(ENTRY_POINT_GROUP, name, repr(error)) from error
    if not isinstance(kind, Kind) or getattr(kind, "name", None) != name:
        problem = f"expected a subclass of Kind with name = {name!r}"
        raise plugins.build_plugin_error(ENTRY_POINT_GROUP, name, problem)
    if name in [builtin.name for builtin in KINDS]:
        raise plugins.build_plugin_error(ENTRY_POINT_GROUP, name, "a built-in kind has that name")
    return kind


def open_items(spec: SourceSpec, cache: Path | None = None) -> Source:
    """Open `spec` with the file formats of all kinds."""
    return open_source(
        spec, cache, [format for kind in list_kinds()[::-1] for format in kind.formats]
    )


def detect_kind(source: Source) -> Kind:
    return next(kind for kind in list_kinds() if kind.claims(source))


def get_kind(name: str) -> Kind:
    """Return the kind called `name`. An empty `name` means a table."""
    for kind in KINDS:
        if kind.name == (name or TableKind.name):
            return kind
    if name not in plugins.find_plugins(ENTRY_POINT_GROUP):
        raise MissingExtraError(
            f"The kind {name!r} is not installed. Install the plug-in that provides it."
        )
    return _load_plugin_kind(name)


def get_classifier_kind(classifier: Classifier) -> Kind:
    """Return the input kind of `classifier`. One that was fitted in memory stores no name."""
    default_name = SignalKind.name if classifier.vectorizer_.signal_extractor_ else ""
    return get_kind(classifier.metadata_.get("kind", default_name))


def detect_file_kind(spec: SourceSpec) -> Kind:
    """Detect the kind from the file format alone. Every tabular format gives `TableKind`."""
    kind_by_format = {format: kind for kind in list_kinds()[::-1] for format in kind.formats}
    return kind_by_format[detect_format(spec, list_files(spec.path)[1], list(kind_by_format))[0]]


def detect_stream_kind(spec: SourceSpec) -> Kind:
    """Return the first kind that can stream `spec`."""
    address = spec.path
    for kind in list_kinds():
        if kind.watches(spec):
            return kind
    if not Path(address).exists():
        raise RarefindError(f"There is no file or folder at {address}.")
    raise RarefindError(
        f"Cannot watch {address}. Name video, sound, a log, or a CSV or JSON Lines file."
    )


def list_recording_adapters() -> list[RecordingAdapter]:
    return [adapter for kind in list_kinds() if (adapter := kind.episodes())]


def create_classifier_reader(
    classifier: Classifier, spec: SourceSpec, state: Mapping[str, Any]
) -> StreamReader:
    """Return a stream reader for the kind of item that `classifier` accepts."""
    from rarefind.kinds.file_reader import FileStreamReader

    kind = get_classifier_kind(classifier)
    if kind_reader := kind.create_classifier_reader(classifier, spec, state):
        return kind_reader
    is_tabular = "image" not in classifier.vectorizer_.roles_.values() and not spec.embeddings
    if is_tabular and TableKind().watches(spec):
        reader = LineStreamReader(spec, "auto", state)
        reader.preserves_lists = True
        return reader
    if not Path(spec.path).exists():
        raise RarefindError(f"There is no file or folder at {spec.path}.")
    return FileStreamReader(spec, kind, classifier)
