"""Cached feature extraction for the windows of a signal source."""

from pathlib import Path

from rarefind.features.encoders.numbers import NumberEncoder
from rarefind.features.encoding import TableEncoding
from rarefind.features.in_memory import InMemoryEncoding
from rarefind.features.prepare import PreparedFeatures
from rarefind.features.signal_features import SignalFeatureExtractor
from rarefind.features.signal_windows import (
    extract_window_features,
    fit_signal_extractor,
    load_segment_windows,
)
from rarefind.features.vectors import Vectors
from rarefind.sources.source import Source
from rarefind.storage import archive
from rarefind.storage.caching import (
    build_entry,
    compute_cache_key,
    evict_stale_entries,
    is_valid_entry,
)


def prepare_windows(source: Source, cache: Path) -> PreparedFeatures:
    evict_stale_entries(
        cache,
        "vectors",
        [entry := cache / f"vectors-{compute_cache_key([], source.cache_key, 'windows')}"],
    )
    if not is_valid_entry(entry):
        with build_entry(entry) as temporary_path:
            frame = extract_window_features(
                extractor := fit_signal_extractor(segments := load_segment_windows(source)),
                segments,
            )
            features = {"names": frame.columns, "values": frame.to_numpy()}
            sections = {"extractor": vars(extractor), "features": features}
            archive.write(temporary_path / "all.npz", sections, compress=False)
    sections = archive.read(entry / "all.npz")
    encoder = NumberEncoder.fit(sections["features"]["names"], sections["features"]["values"])
    extractor = SignalFeatureExtractor(**sections["extractor"])
    encoding = InMemoryEncoding.from_table_encoding(
        TableEncoding.from_number_encoder(encoder), signal_extractor=extractor
    )
    return PreparedFeatures(
        Vectors(encoder.encode_array(sections["features"]["values"]), encoding.blocks_), encoding
    )
