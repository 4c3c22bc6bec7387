"""Signals such as sensor traces, heartbeats and audio, segmented into windows."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from rarefind.errors import RarefindError
from rarefind.kinds.kind import ExportInputs, Kind, LabelledPool
from rarefind.kinds.stream_reader import StreamReader
from rarefind.sources.directories import list_files
from rarefind.sources.signals.samples import SampleStore
from rarefind.sources.signals.windows import SIGNAL_FORMAT, WINDOW_ID_COLUMN
from rarefind.sources.source import Source
from rarefind.sources.spec import Roles, SourceSpec

if TYPE_CHECKING:
    from rarefind.features.prepare import PreparedFeatures
    from rarefind.kinds.signal.rendering import SignalWindowView
    from rarefind.pool.classifier import Classifier


class SignalKind(Kind):
    name = view = "signal"
    formats = (SIGNAL_FORMAT,)
    has_timeline = True

    def resolve_spec(self, source: Source) -> SourceSpec:
        samples = SampleStore.load(source.tables[0].entry)
        ignored_roles: Roles = dict.fromkeys([*source.names, *source.spec.ignore], "ignored")
        roles = {**source.spec.roles, **ignored_roles}
        return replace(
            source.spec,
            roles=roles,
            series=samples.series,
            window=samples.window,
            beats=samples.beats,
        )

    def encode(self, source: Source, cache: Path | None) -> PreparedFeatures:
        from rarefind.kinds.signal.preparation import prepare_windows

        return prepare_windows(source, cache or source.scratch_directory.path)

    def render_sparklines(self, source: Source, row: int) -> Mapping[str, str]:
        return _create_view(source, row).render_sparklines()

    def get_hint(self, source: Source) -> str:
        samples = SampleStore.load(source.tables[0].entry)
        alignment = "centred on beats that come every" if samples.beats else "of"
        description = (
            "Each recording is an item"
            if samples.whole
            else f"Items are stretches {alignment} {samples.window:g} s"
        )
        return (
            f"{description}; --window sets another length. The channels: "
            f"{', '.join(samples.channels)}."
        )

    def has_pictures(self, source: Source) -> bool:
        return True

    def picture(self, source: Source, row: int, size: int) -> bytes:
        return _create_view(source, row).render_picture(size)

    def details(self, pool: LabelledPool, row: int) -> dict[str, Any]:
        return _create_view(pool.source, row).get_details()

    def media(self, pool: LabelledPool, row: int) -> bytes | None:
        return _create_view(pool.source, row).render_audio()

    def build_timeline(self, pool: LabelledPool) -> dict[str, Any]:
        from rarefind.kinds.timeline import build_tracks

        source = pool.source
        series = [source.column(name) for name in ("file", "series") if name in source.names]
        start, end = source.column("start"), source.column("end")
        is_temporal = start.dtype.is_temporal()
        times = [column.dt.epoch("ms") / 1000 if is_temporal else column for column in (start, end)]
        items = self.exported(pool.build_export()).with_columns(
            *times,
            id=source.column(WINDOW_ID_COLUMN),
            file=series[0] if series else pl.lit(source.spec.display_name),
        )
        return {
            "usual": pool.get_normal_class(),
            "dated": is_temporal,
            "tracks": build_tracks(pool, items),
        }

    def remember(self, pool: LabelledPool) -> Any:
        return {"usual": pool.get_normal_class()}

    def exported(self, export: ExportInputs) -> pl.DataFrame:
        """Return each window's `class`, and as `score` its probability of not being normal."""
        _, vectors, classifier, pool_state, labels = export
        if pool_state is None:  # A stream has no pool to define the normal class.
            return pl.DataFrame()
        (windows,), normal_class = vectors(), pool_state["usual"]
        if classifier is None or len(classifier.classes_) < 2:
            deviations = np.abs(windows.values - np.median(windows.values, axis=0))
            max_deviation = (deviations / (np.quantile(deviations, 0.9, axis=0) + 1e-9)).max(axis=1)
            classes, scores = (
                np.full(len(windows), normal_class, object),
                max_deviation**2 / (max_deviation**2 + 25),
            )
        else:
            probabilities = classifier.predict_proba(windows)
            classes = classifier.predict(windows).astype(object)
            scores = probabilities[:, classifier.classes_ != normal_class].sum(axis=1)
        for row, name in labels.items():
            classes[row], scores[row] = name, name != normal_class
        columns = {"class": classes.tolist(), "score": scores.astype(float).clip(0, 1).round(4)}
        return pl.DataFrame(columns, {"class": pl.String, "score": pl.Float64})

    def watches(self, spec: SourceSpec) -> bool:
        assert SIGNAL_FORMAT.find_files
        path = Path(spec.path)
        has_files = path.is_file() or (path.is_dir() and any(path.iterdir()))
        return has_files and bool(SIGNAL_FORMAT.find_files(spec, list_files(spec.path)[1]))

    def feed(self, spec: SourceSpec, method: str, state: Mapping[str, Any]) -> StreamReader:
        from rarefind.kinds.signal.stream_reader import SignalStreamReader

        return SignalStreamReader(spec, state)

    def create_classifier_reader(
        self, classifier: Classifier, spec: SourceSpec, state: Mapping[str, Any]
    ) -> StreamReader:
        from rarefind.kinds.signal.stream_reader import SignalStreamReader

        if not (self.watches(spec) or Path(spec.path).is_dir()):
            raise RarefindError(f"This classifier is for signals, which {spec.path} is not.")
        return SignalStreamReader(spec, {}, classifier)

    def read_ground_truth(self, source: Source, file: Path) -> pl.Series | None:
        from rarefind.kinds.signal.ground_truth import read_window_labels

        return read_window_labels(file, source)


def _create_view(source: Source, row: int) -> SignalWindowView:
    from rarefind.kinds.signal.rendering import SignalWindowView

    return SignalWindowView(source, row)
