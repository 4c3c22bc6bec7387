"""Video, segmented into one-second clips with motion features."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import polars as pl

from rarefind.errors import RarefindError
from rarefind.kinds.kind import ExportInputs, Kind, LabelledPool
from rarefind.kinds.recording_adapter import RecordingAdapter
from rarefind.kinds.stream_reader import StreamReader
from rarefind.kinds.video.clips import VIDEO
from rarefind.sources.media.thumbnails import FILMSTRIP_FRAMES, render_file_filmstrip, render_frame
from rarefind.sources.media.video import is_live, list_video_files
from rarefind.sources.source import Source
from rarefind.sources.spec import SourceSpec

if TYPE_CHECKING:
    from rarefind.features.prepare import PreparedFeatures
    from rarefind.pool.classifier import Classifier
    from rarefind.storage.objects import Schema


class VideoKind(Kind):
    name = "video"
    view = "clip"
    formats = (VIDEO,)
    has_timeline = True

    def resolve_spec(self, source: Source) -> SourceSpec:
        return replace(source.resolve_spec(), encoder=None)

    def encode(self, source: Source, cache: Path | None) -> PreparedFeatures:
        from rarefind.kinds.video.recordings import prepare_clips

        return prepare_clips(source, cache or source.scratch_directory.path)

    def iterate_schemas(self) -> Iterable[Schema]:
        from rarefind.kinds.video.schemas import iterate_schemas

        return iterate_schemas()

    def has_pictures(self, source: Source) -> bool:
        return True

    def picture(self, source: Source, row: int, size: int) -> bytes | None:
        file, start = source.take([row]).select("file", "start").row(0)
        return render_frame(source.get_table(row).root / file, start, size)

    def details(self, pool: LabelledPool, row: int) -> dict[str, Any]:
        from rarefind.kinds.video.recordings import PreparedClips

        assert isinstance(pool.prepared, PreparedClips)
        cells = pool.source.take([row]).select("file", "start", "end").row(0, named=True)
        clip = pool.prepared.extract_features(row)
        return cells | {"box": clip.box, "path": clip.path, "frames": FILMSTRIP_FRAMES}

    def media(self, pool: LabelledPool, row: int) -> bytes:
        file, start, end = pool.source.take([row]).select("file", "start", "end").row(0)
        return render_file_filmstrip(pool.source.get_table(row).root / file, start, end)

    def build_timeline(self, pool: LabelledPool) -> dict[str, Any]:
        from rarefind.kinds.timeline import build_tracks

        cells = map(pool.source.column, ("file", "start", "end"))
        clips = self.exported(pool.build_export()).with_columns(
            *cells, id=pool.source.column("clip")
        )
        return {"usual": pool.get_normal_class(), "tracks": build_tracks(pool, clips)}

    def remember(self, pool: LabelledPool) -> Any:
        from rarefind.kinds.video.scores import fit_scoring

        return fit_scoring(pool.prepared.vectors, pool.labels, pool.get_normal_class())

    def exported(self, export: ExportInputs) -> pl.DataFrame:
        from rarefind.kinds.video.scores import classify_clips

        return classify_clips(export)

    def watches(self, spec: SourceSpec) -> bool:
        path = Path(address := spec.path)
        is_video_file = path.exists() and path.suffix.lower() in VIDEO.suffixes
        return is_live(address) or (
            bool(list_video_files(path)) or not any(path.iterdir())
            if path.is_dir()
            else is_video_file
        )

    def feed(self, spec: SourceSpec, method: str, state: Mapping[str, Any]) -> StreamReader:
        from rarefind.kinds.video.stream_reader import VideoStreamReader

        return VideoStreamReader(spec, method, state)

    def create_classifier_reader(
        self, classifier: Classifier, spec: SourceSpec, state: Mapping[str, Any]
    ) -> StreamReader:
        """Initialise the scene from the camera in `classifier` that has the most motion."""
        if not self.watches(spec):
            raise RarefindError(f"This classifier is for video, which {spec.path} is not.")
        _, history, traffic = max(
            vars(classifier.vectorizer_)["scenes"], key=lambda scene: scene[1].sum()
        )
        return self.feed(spec, "auto", state or {"history": history, "traffic": traffic})

    def episodes(self) -> RecordingAdapter:
        from rarefind.kinds.video.events import VideoAdapter

        return VideoAdapter()
