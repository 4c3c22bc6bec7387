"""Embeddings of texts and images, cached by content digest.

Embeddings are slow to compute. With the cache, an interrupted run, an appended file or a changed
option embeds only the new items.
"""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rarefind.errors import RarefindError
from rarefind.features.encoders import pixels
from rarefind.features.networks import external, patches
from rarefind.features.networks.hub import MODEL_RELEASES
from rarefind.features.networks.sentences import load_sentence_model
from rarefind.features.networks.vision import load_vision_model
from rarefind.sources.media.images import LazyImage, hash_content
from rarefind.storage.caching import compute_cache_key, prepend_checksum, verify_checksum
from rarefind.utils.parallel import limit_blas_threads, map_in_threads
from rarefind.utils.progress import track_progress

OFFLINE_EMBEDDERS = {"pixels": pixels.embed_pixels, "gradients": pixels.embed_gradients}
_BATCH_SIZES = {str: 1024, LazyImage: 32}
_MEMORY_CACHE_BYTES = 40_000_000
_memory_cache: dict[str, bytes] = {}
"""Used without a `cache_path`, so that `fit` and `transform` do not both embed the same items."""


def embed_items(
    model: str, image_size: int, items: Sequence[Any], cache_path: Path | None
) -> NDArray[Any]:
    """Return one embedding per item. `image_size` is the input size of `model`, in pixels."""
    prefix = f"{compute_model_key(model)} {image_size} "
    keys = [
        prefix + (item.digest if isinstance(item, LazyImage) else hash_content(item.encode()))
        for item in items
    ]
    try:
        embeddings = _load_or_compute_embeddings(
            model, image_size, dict(zip(keys, items, strict=True)), cache_path
        )
    except sqlite3.Error as error:
        if cache_path and error.sqlite_errorname in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
            cache_path.unlink(missing_ok=True)
            return embed_items(model, image_size, items, cache_path)
        raise RarefindError(
            f"The cache {cache_path} failed: {error}. Free some space, or delete it."
        ) from None
    buffer = b"".join(embeddings[key] for key in keys)
    if model == "dinov2":
        return np.frombuffer(buffer, patches.DESCRIPTOR_DTYPE)
    return np.frombuffer(buffer, np.float16).reshape(len(keys), -1).astype(np.float32)


def compute_model_key(model: str) -> str:
    """Return a cache key for `model`. That of a local directory changes with its files."""
    directory = Path(model).expanduser()
    is_local = model not in OFFLINE_EMBEDDERS and model not in MODEL_RELEASES and directory.is_dir()
    return (
        compute_cache_key(sorted(filter(Path.is_file, directory.rglob("*"))))
        if is_local
        else compute_cache_key([], model)
    )


def _load_or_compute_embeddings(
    model: str, image_size: int, items: dict[str, Any], cache_path: Path | None
) -> dict[str, bytes]:
    """Return the embedding of each key in `items`. Cache misses are computed and saved by batch."""
    # diskcache took three times as long to write and then read 20,000 vectors.
    with closing(sqlite3.connect(cache_path or ":memory:", timeout=60)) as connection:
        connection.execute("PRAGMA synchronous = OFF")  # Corrupt rows are recomputed.
        connection.execute(
            "CREATE TABLE IF NOT EXISTS described (key TEXT PRIMARY KEY, vector BLOB)"
        )
        query = "SELECT key, vector FROM described WHERE key = ?"
        cached_rows = (row for key in items for row in connection.execute(query, [key]))
        embeddings = {
            key: payload for key, vector in cached_rows if (payload := verify_checksum(vector))
        }
        embeddings |= {
            key: cached for key in items if not cache_path and (cached := _memory_cache.get(key))
        }
        # Batches are most efficient when their texts have similar lengths.
        missing_keys = sorted(
            (key for key in items if key not in embeddings), key=lambda key: len(items[key])
        )
        batch_size = _BATCH_SIZES[type(next(iter(items.values())))]
        for start in track_progress(
            range(0, len(missing_keys), batch_size), f"Encoding with {model!r}"
        ):
            keys = missing_keys[start : start + batch_size]
            rows = _run_model(model, image_size, [items[key] for key in keys])
            computed = {key: row.tobytes() for key, row in zip(keys, rows, strict=True)}
            with connection:
                pairs = zip(computed, map(prepend_checksum, computed.values()), strict=True)
                connection.executemany("REPLACE INTO described VALUES (?, ?)", pairs)
            embeddings |= computed
    if not cache_path and missing_keys:
        if len(_memory_cache) * len(embeddings[missing_keys[0]]) > _MEMORY_CACHE_BYTES:
            _memory_cache.clear()
        _memory_cache.update(embeddings)
    return embeddings


def _run_model(model: str, image_size: int, items: list[Any]) -> Sequence[Any] | NDArray[Any]:
    if model == "dinov2":
        load_vision_model(model)  # Load the model once, before the threads start.
        with limit_blas_threads():
            return map_in_threads(
                lambda item: patches.compute_descriptor(
                    model, item.decode_image(patches.SEARCH_IMAGE_SIZE), image_size
                ),
                items,
            )
    if model in MODEL_RELEASES:
        vectors = load_sentence_model(model).embed_texts(items)
    elif isinstance(items[0], str):
        vectors = external.embed_texts(model, items)
    else:
        images: list[Image.Image] = map_in_threads(
            lambda picture: picture.decode_image(2 * image_size), items
        )
        offline_embedder = OFFLINE_EMBEDDERS.get(model)
        vectors = (
            offline_embedder(images)
            if offline_embedder
            else external.embed_images(model, images, image_size)
        )
    return vectors.astype(np.float16)
