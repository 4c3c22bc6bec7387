"""Rendering of a signal window as a plot, a spectrogram, audio or sparklines."""

from io import BytesIO
from itertools import takewhile
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from rarefind.sources.signals.audio import encode_wav
from rarefind.sources.signals.samples import SampleStore
from rarefind.sources.signals.windows import WINDOW_INDEX_COLUMNS
from rarefind.sources.source import Source
from rarefind.utils.arrays import Floats

_CONTEXT_WINDOWS, _MAX_PLOT_POINTS, _MAX_CHANNELS = 2, 500, 8
_MAX_SAMPLES = 1 << 22
_SPARKLINE_CHARACTERS = "▁▂▃▄▅▆▇█"


class SignalWindowView:
    """Samples `start` to `stop` of a run, with up to two windows of context on each side."""

    def __init__(self, source: Source, row: int) -> None:
        table = source.get_table(row)
        row_offset = sum(
            len(other.cells) for other in takewhile(lambda other: other is not table, source.tables)
        )
        run_index, _, self.start, stop = table.cells.read_rows(
            [row - row_offset], WINDOW_INDEX_COLUMNS
        ).row(0)
        self.samples, self.stop = (
            SampleStore.load(table.entry),
            min(stop, self.start + _MAX_SAMPLES),
        )
        self.run, margin = self.samples.runs[run_index], _CONTEXT_WINDOWS * (self.stop - self.start)
        self.context_start, self.context_stop = (
            max(self.start - margin, 0),
            min(self.stop + margin, self.run.length),
        )

    def read_samples(self) -> Floats:
        return self.samples.read_samples(self.run, self.start, self.stop)

    def get_details(self) -> dict[str, Any]:
        """Return the view data. Each channel is a min-max envelope, which preserves spikes."""
        values, n_samples = (
            self.samples.read_samples(self.run, self.context_start, self.context_stop),
            self.context_stop - self.context_start,
        )
        envelopes = (
            np.stack(_compute_envelope(values, _MAX_PLOT_POINTS), axis=-1)
            .swapaxes(0, 1)
            .astype(float)
        )
        return {
            "channels": dict(zip(self.samples.channels, envelopes.tolist(), strict=True)),
            "own": [
                (self.start - self.context_start) / n_samples,
                (self.stop - self.context_start) / n_samples,
            ],
            "seconds": n_samples * self.run.step,
            "sound": self.samples.sound,
        }

    def render_audio(self) -> bytes | None:
        """Return WAV audio with 0.5 s of context on each side, so that a click is audible."""
        if not self.samples.sound:
            return None
        margin = round(0.5 / self.run.step)
        start, stop = max(self.start - margin, 0), min(self.stop + margin, self.run.length)
        return encode_wav(self.samples.read_samples(self.run, start, stop), 1 / self.run.step)

    def render_picture(self, size: int) -> bytes:
        shape = min(size, 1024), max(min(size, 1024) // 2, 4)
        image = (
            _plot_spectrogram(self.read_samples()[:, 0]).resize(shape)
            if self.samples.sound
            else _plot_waveforms(self.read_samples(), shape)
        )
        image.save(file := BytesIO(), "PNG", compress_level=1)
        return file.getvalue()

    def render_sparklines(self) -> dict[str, str]:
        minima, maxima = _compute_envelope(values := self.read_samples(), 48)
        median = np.median(values, axis=0)
        extrema = np.where(maxima - median > median - minima, maxima, minima)
        heights = (
            (extrema - minima.min(0))
            / (maxima.max(0) - minima.min(0) + 1e-30)
            * (len(_SPARKLINE_CHARACTERS) - 0.01)
        )
        lines = (
            "".join(_SPARKLINE_CHARACTERS[int(height)] for height in channel_heights)
            for channel_heights in heights.T[:_MAX_CHANNELS]
        )
        return dict(zip(self.samples.channels, lines, strict=False))


def _compute_envelope(values: Floats, max_bins: int) -> tuple[Floats, Floats]:
    starts = np.unique(np.arange(max_bins) * len(values) // max_bins)
    return np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)


def _plot_waveforms(values: Floats, size: tuple[int, int]) -> Image.Image:
    width, height = 2 * size[0], 2 * size[1]
    image, envelopes = (
        Image.new("RGB", (width, height), "white"),
        _compute_envelope(values[:, :_MAX_CHANNELS], width),
    )
    channel_height = height / envelopes[0].shape[1]
    for channel, envelope in enumerate(np.stack(envelopes, axis=-1).swapaxes(0, 1)):
        y = channel_height * (
            channel + 0.95 - 0.9 * (envelope.ravel() - envelope.min()) / (np.ptp(envelope) or 1)
        )
        x = np.repeat(np.linspace(0, width, len(envelope)), 2)
        ImageDraw.Draw(image).line(np.column_stack([x, y]).ravel().tolist(), "#146c64", 3)
    return image.reduce(2)


def _plot_spectrogram(values: Floats) -> Image.Image:
    """Plot a spectrogram with a square-root frequency axis and a dynamic range of 70 dB."""
    values = np.pad(values, (0, max(512 - len(values), 0)))
    frames = np.lib.stride_tricks.sliding_window_view(values, 512)[:: max(len(values) // 600, 16)]
    decibels = 20 * np.log10(np.abs(np.fft.rfft(frames * np.hanning(512))) + 1e-9).T
    rows = np.rint(np.linspace(1, 0, 256) ** 2 * 256).astype(int)
    intensity = ((decibels[rows] - max(decibels.max(), -60)) / 70 + 1).clip(0, 1) * 255
    return ImageOps.colorize(
        Image.fromarray(intensity.astype(np.uint8)), "#10102a", "#fff3b0", "#b8377a"
    )
