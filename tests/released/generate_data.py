"""Write small synthetic sources for the fixtures.

Each `write_*` function takes an output stem, a class index for each item and a generator, and
returns the path that it wrote. Class 0 is common, 1 and 2 are rare, and 3 is never labelled.
"""

import json
from datetime import datetime, timedelta
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import polars as pl
import soundfile
from PIL import Image, ImageDraw

SENTENCES = [
    "please send my new bank card by post to my home address today",
    "fire alarm and thick smoke in the server room evacuate now E4012",
    "the recipe needs flour butter sugar eggs and a hot oven",
    "penguins migrate across antarctic glaciers during polar winter storms",
]
SYSTEM_CALLS = [
    ["open", "read", "seek", "close"],
    ["fork", "exec", "chmod", "connect"],
    ["mmap", "brk", "munmap", "mprotect"],
    ["reboot", "mount", "swapon", "ptrace"],
]
LOG_TEMPLATES = [
    "INFO sent {} bytes to 10.0.0.{} status 200",
    "ERROR disk {} has failed in bay {}",
    "WARN certificate {} expires within {} hours",
    "FATAL kernel panic while unmounting volume {} of {}",
]
CENTRES = np.array([[20, 20], [400, 40], [150, 100], [9000, 900]])


def create_directory(stem):
    (directory := Path(stem)).mkdir(parents=True, exist_ok=True)
    return directory


def sample_sentence(class_index, rng):
    return " ".join(rng.permutation(SENTENCES[class_index].split())[:8])


def sample_log_entry(class_index, second, rng):
    timestamp = datetime(2026, 1, 2, 10) + timedelta(seconds=second)
    return f"{timestamp} {LOG_TEMPLATES[class_index].format(*rng.integers(100, 200, 2))}\n"


def sample_parcels(classes, rng):
    weight, length = (CENTRES[classes] * rng.normal(1, 0.05, (len(classes), 2))).round(2).T
    depot = rng.choice(["north", "south"], len(classes))
    return pl.DataFrame({"weight": weight, "length": length, "depot": depot})


def write_parcels(stem, classes, rng):
    sample_parcels(classes, rng).write_csv(path := f"{stem}.csv")
    return path


def write_parquet(stem, classes, rng):
    directory, parcels = create_directory(stem), sample_parcels(classes, rng)
    for index, part in enumerate(parcels.iter_slices(len(parcels) // 2)):
        part.write_parquet(directory / f"part-{index}.parquet")
    return stem


def write_table(stem, classes, rng):
    """Write every column role of a table, with missing values and a decimal comma."""
    row_count = len(classes)
    minutes = rng.integers(500_000, size=row_count).tolist()
    sample_parcels(classes, rng).with_columns(
        ticket=pl.Series([f"T-{index:04}" for index in range(row_count)]),
        price=pl.Series([None if i % 9 == 4 else rng.lognormal(3) for i in range(row_count)]),
        postcode=pl.Series([f"0{code}" for code in rng.integers(100, 130, row_count)]),
        sent=pl.Series([datetime(2026, 1, 1) + timedelta(minutes=m) for m in minutes]),
        note=pl.Series([sample_sentence(index, rng) for index in classes]),
        comment=pl.Series(rng.choice(["checked", "unchecked"], row_count)),
    ).write_csv(
        path := f"{stem}.csv",
        separator=";",
        decimal_comma=True,
        float_precision=2,
        datetime_format="%d.%m.%Y %H:%M",
    )
    return path


def write_log(stem, classes, rng):
    entries = (sample_log_entry(index, second, rng) for second, index in enumerate(classes))
    Path(path := f"{stem}.log").write_text("".join(entries))
    return path


def write_texts(stem, classes, rng):
    texts = [sample_sentence(index, rng) for index in classes]
    pl.DataFrame({"text": texts}).write_csv(path := f"{stem}.csv")
    return path


def write_sequences(stem, classes, rng):
    records = ({"calls": rng.choice(SYSTEM_CALLS[index], 12).tolist()} for index in classes)
    Path(path := f"{stem}.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in records))
    return path


def write_images(stem, classes, rng, side=32):
    directory = create_directory(stem)
    for index, class_index in enumerate(classes):
        image = Image.new("RGB", (side, side), "yellow" if class_index == 3 else "black")
        canvas = ImageDraw.Draw(image)
        left, top, right, bottom = side * (rng.uniform(-0.05, 0.05, 4) + np.repeat([0.2, 0.8], 2))
        colour = tuple((np.roll([200, 40, 40], class_index) + rng.integers(40, size=3)).tolist())
        if class_index == 0:
            canvas.ellipse([left, top, right, bottom], colour)
        elif class_index == 1:
            canvas.rectangle([left, top, right, bottom], colour)
        elif class_index == 2:
            canvas.polygon([left, bottom, right, bottom, side / 2, top], colour)
        else:
            for x in range(0, side, side // 8):
                canvas.line([x, 0, side - x, side], colour)
        image.save(directory / f"{index:02}.png")
    return stem


def sample_embeddings(classes, rng):
    centres = 4 * np.random.default_rng(1).normal(size=(4, 16))
    return (centres[classes] + rng.normal(size=(len(classes), 16))).astype(np.float32)


def write_embeddings(stem, classes, rng):
    np.save(path := f"{stem}.npy", sample_embeddings(classes, rng))
    return path


def write_embedding_column(stem, classes, rng):
    vectors = pl.Series("vector", sample_embeddings(classes, rng).tolist())
    sample_parcels(classes, rng).with_columns(vectors).write_parquet(path := f"{stem}.parquet")
    return path


def sample_tones(classes, rng, sample_count):
    """Return shape (n_items, sample_count): a base tone, and another for each class but 0."""
    phase = 2 * np.pi * np.arange(sample_count) / sample_count
    classes = np.array(classes)[:, None]
    tones = np.sin(10 * phase) + classes * np.sin((15 + 15 * classes) * phase)
    return tones + rng.normal(0, 0.1, tones.shape)


def write_trace(stem, classes, rng):
    samples = sample_tones(classes, rng, 128).ravel()
    trace = pl.DataFrame({"seconds": np.arange(len(samples)) / 128, "g": samples.round(2)})
    trace.write_csv(path := f"{stem}.csv")
    return path


def write_sound(stem, classes, rng):
    soundfile.write(path := f"{stem}.wav", sample_tones(classes, rng, 500).ravel() / 5, 2000)
    return path


def write_series(stem, classes, rng):
    np.save(path := f"{stem}.npy", sample_tones(classes, rng, 128)[..., None].astype(np.float32))
    return path


def write_video(stem, classes, rng):
    """Write a second for each item. Two squares move slowly; outside class 0 a fast one joins."""

    def create_texture(seed, shape):
        pixels = np.random.default_rng(seed).integers(0, 255, shape, np.uint8)
        return cv2.resize(pixels, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)

    background, sprite = create_texture(0, (24, 40)) // 4 + 90, create_texture(99, (5, 5))
    offset, fast_distance = rng.integers(70), 0
    with av.open(path := f"{stem}.mp4", "w") as container:
        stream = container.add_stream("libx264", 10, width=160, height=96)
        for index, class_index in enumerate(np.repeat(classes, 10)):
            positions = [(50, offset + index), (72, offset + index + 70)]
            if class_index:
                positions.append((10, fast_distance := fast_distance + 4))
            pixels = background.copy()
            for top, distance in positions:
                pixels[top : top + 20, distance % 140 : distance % 140 + 20] = sprite
            frame = av.VideoFrame.from_ndarray(pixels, "gray")
            frame.pts, frame.time_base = index, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
