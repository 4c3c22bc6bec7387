"""Streaming of any file format, for a classifier that already has an encoding for it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path
from threading import Event

import polars as pl

from rarefind.kinds.kind import Kind
from rarefind.kinds.stream_reader import ReaderBatch, ReaderPosition, StreamReader
from rarefind.pool.classifier import Classifier
from rarefind.sources.attachments import attach_embeddings, attach_images
from rarefind.sources.columns.column import Column
from rarefind.sources.columns.roles import infer_stream_column
from rarefind.sources.directories import list_files
from rarefind.sources.open import FORMATS, detect_format
from rarefind.sources.openers import IMAGE_FORMAT, TEXT_FORMAT, Format
from rarefind.sources.source import Source
from rarefind.sources.spec import SourceSpec
from rarefind.sources.text.decoding import get_format_suffix
from rarefind.sources.transports import StatusCallback
from rarefind.sources.transports.directory_checkpoints import RowCheckpoint
from rarefind.sources.transports.directory_poller import DirectoryPoller, PolledFile
from rarefind.storage.caching import ScratchDirectory

FILES_PER_BATCH = 256
PICTURE_SIZE = 640


class FileStreamReader(StreamReader):
    """Parses a file, or the files of a polled directory, in any format."""

    def __init__(self, spec: SourceSpec, kind: Kind, classifier: Classifier) -> None:
        super().__init__(spec, "auto", {})
        self.kind, self.classifier = kind, classifier
        self.has_pictures = "image" in classifier.vectorizer_.roles_.values()

    def infer_column(self, cells: pl.Series) -> Column | None:
        role = self.classifier.vectorizer_.roles_.get(cells.name, "ignored")
        return infer_stream_column(cells, "identifier" if role == "image" else role)

    def read_batches(
        self,
        address: str,
        start: ReaderPosition,
        follow: bool,
        stop: Event,
        report_status: StatusCallback,
    ) -> Iterator[ReaderBatch]:
        checkpoint = RowCheckpoint(start.place)
        poller = DirectoryPoller(
            address,
            _list_existing_files,
            checkpoint,
            follow,
            stop,
            report_status,
            interval_seconds=0.5,
        )
        for pending_files in poller.iter_polls():
            for format, files in self._group_by_format(address, pending_files):
                with poller.skip_unreadable(files[0].path.name):
                    yield from self._read_files(format, files, checkpoint, report_status)
                checkpoint.record_complete(files)
                yield ReaderBatch(pl.DataFrame(), ReaderPosition(checkpoint.to_json()))

    def _group_by_format(
        self, address: str, files: Iterable[PolledFile]
    ) -> Iterator[tuple[Format, Sequence[PolledFile]]]:
        """Yield the `files` of known formats, in groups that are each opened as one source."""
        formats = [*self.kind.formats, *FORMATS]
        known_suffixes = {suffix for format in formats for suffix in format.suffixes}
        remaining = {
            file.path: file
            for file in files
            if get_format_suffix(file.path) in known_suffixes or file.path == Path(address)
        }
        while remaining:
            format, paths = detect_format(replace(self.spec, path=address), [*remaining], formats)
            batch_size = FILES_PER_BATCH if format in (TEXT_FORMAT, IMAGE_FORMAT) else 1
            for group in batched(map(remaining.pop, paths), batch_size, strict=False):
                yield format, group

    def _open_source(self, format: Format, root: Path, files: list[Path]) -> Source:
        table = format.open(self.spec, root, files, (scratch := ScratchDirectory()).path)
        table.format = format.name
        if self.spec.embeddings:
            return Source(
                self.spec, [attach_embeddings(table, Path(self.spec.embeddings))], scratch
            )
        return Source(self.spec, [attach_images(table, scratch.path)], scratch)

    def _read_files(
        self,
        format: Format,
        files: Sequence[PolledFile],
        checkpoint: RowCheckpoint,
        report_status: StatusCallback,
    ) -> Iterator[ReaderBatch]:
        """Yield the batches of `files`. A single file resumes at its row in `checkpoint`."""
        source = self._open_source(format, files[0].root, [file.path for file in files])
        for name, reason in source.skipped_items:
            report_status(f"Left out {name}: {reason}")
        offset, resume_row = 0, checkpoint.get_row_count(files[0]) if len(files) == 1 else 0
        for vectors in self.classifier.vectorizer_.vectorize_source(source):
            rows = range(max(offset, resume_row), offset + len(vectors))
            new_vectors, offset = vectors.take_rows(slice(rows.start - offset, None)), rows.stop
            render_media: Callable[[int], bytes | None] = partial(
                self._render_picture, source, rows.start
            )
            if rows:
                if offset == len(source):
                    checkpoint.record_complete(files)
                else:
                    checkpoint.record_row_count(files[0], offset)
                yield ReaderBatch(
                    source.take(rows),
                    ReaderPosition(checkpoint.to_json()),
                    (),
                    render_media if self.has_pictures else None,
                    vectors=new_vectors,
                )

    def _render_picture(self, source: Source, offset: int, index: int) -> bytes | None:
        return self.kind.picture(source, offset + index, PICTURE_SIZE)


def _list_existing_files(address: str) -> tuple[Path, list[Path]]:
    return list_files(address) if Path(address).exists() else (Path(address), [])
