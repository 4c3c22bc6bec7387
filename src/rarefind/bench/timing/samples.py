"""Synthetic inputs of any size. No parameter was tuned on them."""

from pathlib import Path

import numpy as np
import polars as pl
import soundfile
from PIL import Image

from rarefind.errors import import_optional
from rarefind.utils.arrays import Floats, Ints

FRAME_RATE = 25


def make_clusters(n_rows: int, n_classes: int = 10) -> tuple[Floats, Ints]:
    """Return 18 columns and a long tail of classes, each of three overlapping clusters."""
    rng = np.random.default_rng(0)
    class_weights = np.geomspace(1, 0.01, n_classes)
    classes = rng.choice(n_classes, n_rows, p=class_weights / class_weights.sum())
    centres = 1.5 * rng.normal(size=(n_classes, 3, 18))
    return centres[classes, rng.integers(3, size=n_rows)] + rng.normal(size=(n_rows, 18)), classes


def make_table(n_rows: int, n_classes: int = 10) -> pl.DataFrame:
    """Return the clusters with two columns of categories, and their classes in `label`."""
    values, classes = make_clusters(n_rows, n_classes)
    codes = np.random.default_rng(1).integers(4, size=(2, n_rows))
    return pl.DataFrame(values.round(3)).with_columns(
        site="site " + pl.Series(codes[0] + classes % 3).cast(str),
        shift="shift " + pl.Series(codes[1]).cast(str),
        label="class " + pl.Series(classes).cast(str),
    )


def make_documents(n_documents: int, length: int) -> pl.DataFrame:
    """Return texts on ten topics. In those labelled `event`, a fifth is from an eleventh topic."""
    rng = np.random.default_rng(0)
    vocabulary = np.array(["".join(rng.choice(list("aeioustnrldkm"), 6)) for _ in range(2200)])
    topics = (
        rng.integers(10, size=(n_documents, 1)) + rng.integers(2, size=(n_documents, length))
    ) % 10
    topics[::50, : length // 5] = 10
    tokens = vocabulary[200 * topics + rng.zipf(1.3, (n_documents, length)) % 200]
    labels = np.where(np.arange(n_documents) % 50, "normal", "event")
    return pl.DataFrame({"text": [" ".join(row) for row in tokens.tolist()], "label": labels})


def write_log(file: Path, n_lines: int) -> Path:
    """Write lines from 200 Zipf-distributed templates, each with a time, an address and a size."""
    rng = np.random.default_rng(0)
    templates = make_documents(200, 6)["text"].gather(rng.zipf(1.5, n_lines) % 200)
    times = pl.Series(np.datetime64("2024", "ms") + np.cumsum(rng.integers(2_000, size=n_lines)))
    hosts, sizes = (
        pl.Series(rng.integers(upper_bound, size=n_lines)).cast(str) for upper_bound in (250, 9_000)
    )
    lines = times.cast(str) + " INFO " + templates + " from 10.0.0." + hosts + " size " + sizes
    file.write_text("\n".join(lines) + "\n")
    return file


def write_sound(file: Path, n_samples: int) -> Path:
    """Write a sine wave with noise and ten short pulses."""
    rng = np.random.default_rng(0)
    waveform = 0.2 * np.sin(np.arange(n_samples) / 7) + rng.normal(0, 0.02, n_samples)
    waveform[rng.integers(n_samples - 100, size=(10, 1)) + np.arange(100)] += 0.5
    soundfile.write(file, waveform, 8_000)
    return file


def write_images(directory: Path, n_images: int) -> Path:
    """Write JPEG files of 96 by 96 pixels."""
    directory.mkdir()
    for index, pixels in enumerate(
        np.random.default_rng(0).integers(256, size=(n_images, 6, 6, 3))
    ):
        Image.fromarray(pixels.astype(np.uint8)).resize((96, 96)).save(directory / f"{index}.jpg")
    return directory


def write_video(file: Path, seconds: int) -> Path:
    """Write a 640 x 360 video of patches that move over a static background."""
    av, rng = import_optional("av", "video"), np.random.default_rng(0)
    background = np.array(
        Image.fromarray(rng.integers(256, size=(45, 80), dtype="u1")).resize((640, 360))
    )
    positions, velocities = rng.random((2, 8, 2)) * [[[320, 600]], [[2, 5]]]
    with av.open(str(file), "w") as container:
        stream = container.add_stream("mpeg4", FRAME_RATE, width=640, height=360)
        for step in range(seconds * FRAME_RATE):
            frame = background.copy()
            for top, left in ((positions + step * velocities) % [320, 600]).astype(int):
                frame[top : top + 40, left : left + 40] = 255 - background[:40, :40]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "gray")))
        container.mux(stream.encode())
    return file
