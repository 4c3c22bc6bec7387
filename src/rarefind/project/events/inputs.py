"""The input recordings of event training and scanning."""

from collections.abc import Iterator
from pathlib import Path

from rarefind import kinds
from rarefind.errors import RarefindError
from rarefind.kinds.recording_adapter import Recording, RecordingAdapter
from rarefind.project.project import Project
from rarefind.project.store.database import read_format_version
from rarefind.sources.directories import list_files
from rarefind.sources.spec import SourceSpec


class RecordingSource:
    """The recordings in a file, directory, glob or project, re-read on each iteration.

    Memory use is bounded. A file's label is its directory's name, and a row's label is in the
    column `spec.labels` or `label`. `column` names the column of tokens or text.
    `excluded_file` is skipped if it is among the files.
    """

    def __init__(
        self, spec: SourceSpec, column: str | None = None, excluded_file: Path | None = None
    ) -> None:
        self.spec, self.column, self.excluded_file = spec, column, excluded_file
        self.notes: list[str] = []
        self.is_project = read_format_version(Path(spec.path)) is not None
        self.adapter = self._open_recordings()[0]

    def __iter__(self) -> Iterator[Recording]:
        return self._open_recordings()[1]

    def _open_recordings(self) -> tuple[RecordingAdapter, Iterator[Recording]]:
        adapters = kinds.list_recording_adapters()
        if self.is_project:
            with Project.open(self.spec.path) as project:
                source, cells = (
                    project.source,
                    project.annotation_store.get_stored_cells(labels := project.labels),
                )
            items = [(id, label, cells[id]) for id, label in labels.items()]
            candidates = (
                candidate.read_items(source, items, self.column, self.notes)
                for candidate in adapters
            )
        else:
            root, files = list_files(self.spec.path)
            files = [
                file
                for file in files
                if not (self.excluded_file and file.samefile(self.excluded_file))
            ]
            candidates = (
                candidate.read_files(self.spec, root, files, self.column, self.notes)
                for candidate in adapters
            )
        for adapter, recordings in zip(adapters, candidates, strict=True):
            if recordings is not None:
                return adapter, recordings
        subjects = ", ".join(adapter.subject for adapter in adapters)
        raise RarefindError(f"{self.spec.path} holds no {subjects}.")
