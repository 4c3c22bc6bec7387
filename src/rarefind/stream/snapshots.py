"""JSON serialisation of the stream state that does not depend on labels."""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any

import numpy as np

from rarefind.features.encoders.stateless import HashedTextEncoder
from rarefind.features.online_encoding import OnlineEncoding
from rarefind.stream.drift import DriftTracker
from rarefind.stream.memory import StreamMemory
from rarefind.stream.novelty import StreamNoveltyDetector
from rarefind.utils.arrays import Floats


def create_snapshot(
    encoder: Any,
    memory: StreamMemory,
    drift_tracker: DriftTracker,
    novelty_detector: StreamNoveltyDetector,
) -> dict[str, Any]:
    outliers = [
        np.frombuffer(row, "f4")
        for row in novelty_detector.outliers
        if len(row) == 4 * memory.n_columns
    ]
    return {
        "format": 2,
        "encoder": encoder,
        "sample": _encode_rows(memory.sample),
        "times": memory.sample_times.tolist(),
        "rare": _encode_rows(np.array(outliers)),
        "recent": _encode_rows(drift_tracker.get_recent_rows()),
        "levels": drift_tracker.to_json(),
    }


def restore_snapshot(
    snapshot: Mapping[str, Any],
    memory: StreamMemory,
    drift_tracker: DriftTracker,
    novelty_detector: StreamNoveltyDetector,
) -> None:
    sample, outliers, recent = (
        _decode_rows(snapshot[key], memory.n_columns) for key in ("sample", "rare", "recent")
    )
    memory.n_sampled = 0
    for row, memory.clock in zip(sample, snapshot["times"], strict=True):
        memory.add_to_sample(row, 0)
    novelty_detector.outliers |= {row.tobytes(): 0 for row in outliers}
    if snapshot["levels"]:
        drift_tracker.load_state(snapshot["levels"], recent)


def migrate_snapshot(snapshot: Mapping[str, Any]) -> Mapping[str, Any]:
    """Convert format 1, which stored only the sample and had no columns for numbers in a text."""
    if "format" in snapshot:
        return snapshot
    encoding = OnlineEncoding.from_json(snapshot["encoder"])
    is_stored = np.ones(encoding.width, bool)
    for block in encoding.blocks:
        if block.kind == "embedding":
            is_stored[block.stop : block.start + HashedTextEncoder.width] = False
    old_sample = _decode_rows(snapshot["sample"], int(is_stored.sum()))
    sample = np.full((len(old_sample), encoding.width), np.nan, np.float32)
    sample[:, is_stored] = old_sample
    new_fields = {"times": [0] * len(old_sample), "rare": "", "recent": "", "levels": None}
    return {**snapshot, "sample": _encode_rows(sample)} | new_fields


def _encode_rows(rows: Floats) -> str:
    return b64encode(rows.astype("<f4").tobytes()).decode()


def _decode_rows(text: str, n_columns: int) -> Floats:
    return np.frombuffer(b64decode(text), "<f4").reshape(-1, n_columns).copy()
