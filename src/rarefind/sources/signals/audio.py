"""Decoding of audio files to mono samples."""

import re
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

import numpy as np

from rarefind.errors import RarefindError
from rarefind.sources.signals.samples import SampleStore, SampleWriter
from rarefind.sources.table import TableMetadata
from rarefind.utils.arrays import Floats
from rarefind.utils.progress import track_progress

AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3", ".aif", ".aiff")
MAX_CLIP_SECONDS = 15
"""If there are several recordings and their median duration is at most this, each is one item."""


def import_audio_files(
    root: Path, files: Sequence[Path], samples: SampleStore, facts: TableMetadata
) -> None:
    samples.channels, samples.sound = ["sound"], True
    with samples.open_writer() as writer:
        for file in track_progress(files, "Reading sound", len(files)):
            name, n_segments = file.relative_to(root).as_posix(), len(samples.runs)
            error_message = _import_audio_file(file, name, writer)
            if not any(segment.length for segment in samples.runs[n_segments:]):
                del samples.runs[n_segments:]
                facts["left_out"].append((name, error_message or "It holds no sound."))
            elif error_message:
                facts["notes"].append(f"{name} is read only as far as it goes. {error_message}")
    if not samples.runs:
        raise RarefindError("{} cannot be read as sound. {}".format(*facts["left_out"][0]))
    durations = [segment.length * segment.step for segment in samples.runs]
    samples.whole = len(durations) > 1 and float(np.median(durations)) <= MAX_CLIP_SECONDS


def encode_wav(values: Floats, sample_rate: float) -> bytes:
    import soundfile

    soundfile.write(
        file := BytesIO(), values.clip(-1, 1), round(sample_rate), "PCM_16", format="WAV"
    )
    return file.getvalue()


def _import_audio_file(file: Path, name: str, writer: SampleWriter) -> str | None:
    """Write the samples of `file` to `writer`, and return an error message or None."""
    import soundfile

    try:
        with soundfile.SoundFile(file) as audio_file:
            writer.start_segment(name, 0.0, 1 / audio_file.samplerate)
            while len(block := audio_file.read(1 << 16, "float32", always_2d=True)):
                writer.append_samples(
                    np.nan_to_num(block.mean(axis=1, keepdims=True), posinf=0, neginf=0)
                )
            return (
                "It is cut short."
                if re.search(r"data : \d+ \(should be", audio_file.extra_info)
                else None
            )
    except soundfile.LibsndfileError as error:
        return str(error.error_string)
