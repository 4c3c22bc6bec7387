"""Labelling a subset of a large pool while a pretrained model encodes the rest."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread

import numpy as np

from rarefind.errors import RarefindError
from rarefind.features.prepare import PreparedFeatures, get_feature_reader, is_prepared, prepare
from rarefind.project.local.items import ItemIndex
from rarefind.project.local.model import ProjectModel
from rarefind.project.store.settings import ProjectSettings
from rarefind.sources.spec import resolve_encoder_names
from rarefind.utils.arrays import Ints
from rarefind.utils.progress import suppress_progress

INITIAL_ROW_COUNTS = {"text": 8_000, "image": 256}
"""The initial subset size by role: about ten seconds of encoding on two cores."""
_FAST_ENCODERS = ("tfidf", "gradients", "pixels")


class SubsetModel(ProjectModel):
    """A model of a subset, in which each row represents `weight` rows of the pool."""

    weight = 1.0

    def compute_class_sizes(self) -> tuple[dict[str, int], bool]:
        return {
            name: round(self.weight * n) for name, n in super().compute_class_sizes()[0].items()
        }, True


class BackgroundEncoder:
    """Encodes rows in random order on a thread. The queried subset doubles as it progresses."""

    def __init__(
        self, items: ItemIndex, cache: Path, settings: ProjectSettings, initial_count: int
    ) -> None:
        self.items, self.cache, self.settings, self.initial_count = (
            items,
            cache,
            settings,
            initial_count,
        )
        self._order = np.random.default_rng(settings.seed).permutation(len(items.source))
        self._encoded_count = self._subset_count = initial_count
        self._model: SubsetModel | None = None
        self._stop_event = Event()
        self._thread: Thread | None = None

    @classmethod
    def create_if_slow(
        cls, items: ItemIndex, cache: Path, settings: ProjectSettings
    ) -> BackgroundEncoder | None:
        source = items.source
        encoders = (
            resolve_encoder_names(source.spec.encoder, source.roles) if source.spec.encoder else {}
        )
        initial_count = min(
            (INITIAL_ROW_COUNTS[role] for role in encoders if encoders[role] not in _FAST_ENCODERS),
            default=0,
        )
        is_slow = 0 < 2 * initial_count < len(source) and not is_prepared(source, cache)
        return cls(items, cache, settings, initial_count) if is_slow else None

    @property
    def is_finished(self) -> bool:
        return self._thread is not None and not self._thread.is_alive()

    @property
    def advice(self) -> str:
        return (
            f"Keep going. So far, questions come from {self._subset_count:,} of the "
            f"{len(self._order):,} items, while the rest are being encoded."
        )

    def get_model(self, required_ids: Sequence[str]) -> ProjectModel:
        """Return a model of the current subset, extended to include `required_ids`."""
        rows, model = self.items.get_rows(required_ids), self._model
        if (
            not model
            or self._encoded_count >= 2 * self._subset_count
            or len(model.items.get_rows(rows)) < len(rows)
        ):
            self._subset_count = self._encoded_count
            # Including row 0 gives the subset the column formats of the first table.
            model = self._model = self._build_model(
                np.union1d(self._order[: self._subset_count], [0, *rows.values()])
            )
        if self._thread is None:
            self._thread = Thread(target=self._encode_remaining, args=[model.prepared], daemon=True)
            self._thread.start()
        return model

    def stop(self) -> None:
        self._stop_event.set()
        if self._thread:
            self._thread.join()

    def _build_model(self, rows: Ints) -> SubsetModel:
        subset = ItemIndex(self.items.source.select_rows(rows), self.items.id_column.gather(rows))
        prepared = prepare(subset.source, shared_cache=self.cache)
        model = SubsetModel(subset, prepared, self.settings.method, self.settings.seed)
        model.weight = len(self._order) / len(rows)
        return model

    def _encode_remaining(self, prepared: PreparedFeatures) -> None:
        """Fill the cache. Errors are suppressed, since encoding the full pool raises them."""
        reader, encoding = get_feature_reader(self.items.source), prepared.encoding.encoding_
        assert encoding
        with suppress_progress(), suppress(RarefindError, OSError):
            while self._encoded_count < len(self._order) and not self._stop_event.is_set():
                rows = self._order[
                    self._encoded_count : self._encoded_count + self.initial_count // 8
                ]
                encoding.encode(reader.take(rows))
                self._encoded_count += len(rows)
