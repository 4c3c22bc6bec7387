"""Named features of signal windows: mean, spectrum, waveform, correlations and peak intervals."""

from dataclasses import dataclass, field
from itertools import combinations, pairwise
from typing import Self

import numpy as np
import scipy.fft

from rarefind.sources.signals.settings import SETTINGS
from rarefind.utils.arrays import Floats

_N_FINE_BANDS, _N_WAVEFORM_POINTS = 96, 96
_PEAK_TAPER = np.exp(
    -0.5 * (np.linspace(-0.5, 0.5, _N_WAVEFORM_POINTS) / SETTINGS.peak_taper_sigma) ** 2
)
"""Gaussian weights for a peak-centred window, whose ends contain the neighbouring peaks."""

NamedFeatures = dict[str, Floats]


@dataclass
class SignalFeatureExtractor:
    """Extracts features from windows of shape (n_windows, n_channels, length).

    `edges` bound the fine frequency bands, in Hz. `floor` is each channel's negligible amplitude.
    `usual` and `spread` are the median and the deviation of the log spectrum. If the windows are
    `aligned`, their waveforms are also projected on the principal components `shapes`, about
    `mean_shape`. If they are centred on peaks (`beats`), a window's mean counts only outside its
    channel's `band`, because baselines drift.

    A stream's project stores these fields by name.
    """

    channels: list[str]
    edges: Floats
    floor: Floats
    aligned: bool
    beats: bool
    usual: Floats = field(default_factory=lambda: np.zeros(0))
    spread: Floats = field(default_factory=lambda: np.zeros(0))
    mean_shape: Floats = field(default_factory=lambda: np.zeros(0))
    shapes: Floats = field(default_factory=lambda: np.zeros(0))
    band: Floats = field(default_factory=lambda: np.zeros(0))

    @classmethod
    def fit(
        cls, channels: list[str], batches: list[tuple[Floats, float]], aligned: bool, beats: bool
    ) -> Self:
        """Fit on `batches`, each a pair of windows and their sampling interval."""
        largest_batch, step = max(batches, key=lambda batch: batch[0].size)
        amplitudes = np.concatenate([windows.std(axis=2) for windows, _ in batches])
        lowest_edge = SETTINGS.lowest_band_cycles / _get_frame_length(largest_batch.shape[2])
        edges = np.geomspace(lowest_edge, 0.5, _N_FINE_BANDS + 1) / step
        amplitude = np.quantile(amplitudes, SETTINGS.amplitude_quantile, axis=0)
        floor = SETTINGS.amplitude_floor_ratio * amplitude + 1e-12
        extractor = cls(channels, edges, floor, aligned, beats)
        fine_bands = np.concatenate([extractor._compute_spectra(*batch)[1] for batch in batches])
        extractor.usual = np.median(fine_bands, axis=0)
        deviations = np.abs(fine_bands - extractor.usual)
        spread = np.quantile(deviations, SETTINGS.spectrum_spread_quantile, axis=0)
        extractor.spread = spread + SETTINGS.spectrum_spread_floor
        if aligned:
            waveforms = np.concatenate(
                [extractor._resample_waveforms(windows) for windows, _ in batches]
            )
            extractor.mean_shape = waveforms.mean(axis=0)
            components = np.linalg.svd(waveforms - extractor.mean_shape, full_matrices=False)[2]
            extractor.shapes = components[: SETTINGS.n_waveform_components].T
        if beats:
            means = np.concatenate([windows.mean(axis=2, dtype=float) for windows, _ in batches])
            low, high = np.quantile(means, SETTINGS.baseline_quantiles, axis=0)
            extractor.band = np.array([2 * low - high, 2 * high - low])
        return extractor

    def extract_features(self, windows: Floats, step: float) -> NamedFeatures:
        """Return each feature's values for `windows`, whose sampling interval is `step`."""
        mean = windows.mean(axis=2, dtype=np.float64)
        centred = (windows - mean[..., None]).astype(np.float32)
        rms = np.sqrt(np.mean(centred**2, axis=2)) + self.floor
        channel_features: NamedFeatures = {"the size of {}": np.log(rms)}
        if not self.beats or self.channels == ["sound"]:
            channel_features |= self._extract_texture_features(windows, centred, rms, step)
        else:
            channel_features["a new tone in {}"] = self._standardise_spectrum(
                self._compute_spectra(windows, step)[1]
            ).max(axis=2)
        channel_features["the level of {}"] = mean - mean.clip(*self.band) if self.beats else mean
        features = {
            name_template.format(name): values[:, index]
            for index, name in enumerate(self.channels)
            for name_template, values in channel_features.items()
        }
        features.pop("the level of sound", None)
        if self.aligned:
            waveforms = self._resample_waveforms(windows) - self.mean_shape
            coefficients = np.einsum("np,pk->kn", waveforms, self.shapes)
            features |= {
                f"shape {index + 1}": coefficient for index, coefficient in enumerate(coefficients)
            }
            residual = np.sum(waveforms**2, axis=1) - np.sum(coefficients**2, axis=0)
            features["the strangeness of the shape"] = np.log(
                np.maximum(residual, 0) + SETTINGS.residual_floor
            )
        if self.beats:
            return features
        n_channels, normalised = len(self.channels), centred / rms[..., None]
        for a, b in (
            combinations(range(n_channels), 2)
            if n_channels <= SETTINGS.max_fully_correlated_channels
            else pairwise(range(n_channels))
        ):
            name = f"the link between {self.channels[a]} and {self.channels[b]}"
            features[name] = np.arctanh(
                SETTINGS.correlation_shrinkage
                * np.mean(normalised[:, a] * normalised[:, b], axis=1)
            )
        return features

    def _extract_texture_features(
        self, windows: Floats, centred: Floats, rms: Floats, step: float
    ) -> NamedFeatures:
        bands, fine_bands = self._compute_spectra(windows, step)
        deviations, length = self._standardise_spectrum(fine_bands), windows.shape[2]
        differences = np.diff(windows, axis=2)
        difference_rms = np.sqrt(np.mean(differences**2, axis=2)) + self.floor
        subwindows = np.array_split(
            differences**2,
            min(SETTINGS.n_subwindows, max(length // SETTINGS.min_subwindow_length, 1)),
            axis=2,
        )
        log_rms = np.log(np.sqrt([subwindow.mean(axis=2) for subwindow in subwindows]) + self.floor)
        ramp = np.linspace(-1, 1, length, dtype=np.float32)
        edge_indices = self._get_broad_band_edges()
        return {
            "the peak of {}": np.log(np.abs(centred).max(axis=2) / rms + 1),
            "the largest jump of {}": np.log(np.abs(differences).max(axis=2) / difference_rms + 1),
            "the slope of {}": np.mean(centred * ramp, axis=2),
            "the unevenness of {}": np.ptp(log_rms, axis=0),
            "the flatness of {}": np.mean(differences == 0, axis=2),
            "a new tone in {}": deviations.max(axis=2),
            "a missing tone in {}": -deviations.min(axis=2),
        } | {
            f"{{}} at {self.edges[low]:.2g} to {self.edges[high]:.2g} Hz": bands[..., index]
            for index, (low, high) in enumerate(pairwise(edge_indices))
        }

    def _standardise_spectrum(self, fine_bands: Floats) -> Floats:
        return np.asarray((fine_bands - self.usual) / self.spread)

    def _get_broad_band_edges(self) -> list[int]:
        n_bands = SETTINGS.broad_band_counts[
            min(len(self.channels), len(SETTINGS.broad_band_counts)) - 1
        ]
        n_bands = min(
            n_bands, round(np.log2(self.edges[-1] / self.edges[0]) * SETTINGS.max_bands_per_octave)
        )
        return list(np.linspace(0, _N_FINE_BANDS, max(n_bands, 1) + 1).astype(int).tolist())

    def _compute_spectra(self, windows: Floats, step: float) -> tuple[Floats, Floats]:
        """Return the log amplitude in the broad bands and in the fine bands, by Welch's method."""
        frame_length = min(
            round(SETTINGS.lowest_band_cycles / (self.edges[0] * step)), windows.shape[2]
        )
        frames = np.lib.stride_tricks.sliding_window_view(windows, frame_length, axis=2)[
            :, :, :: max(frame_length // 2, 1)
        ]
        tapered = (frames - frames.mean(axis=3, keepdims=True)) * np.hanning(frame_length + 2)[
            1:-1
        ].astype("f4")
        power = (
            np.mean(np.abs(scipy.fft.rfft(tapered)) ** 2, axis=2, dtype=np.float64)
            / frame_length**2
        )
        cumulative_power = np.pad(power.cumsum(axis=2), [(0, 0), (0, 0), (1, 0)])
        bin_positions = (self.edges * step * frame_length + 0.5).clip(0, power.shape[2] - 1e-9)
        bin_indices = bin_positions.astype(int)
        edge_power = (
            cumulative_power[..., bin_indices]
            + (bin_positions - bin_indices) * power[..., bin_indices]
        )
        power_floor = SETTINGS.power_floor_ratio * self.floor[:, None] ** 2
        broad, fine = (
            np.diff(cumulative).clip(0)
            for cumulative in (edge_power[..., self._get_broad_band_edges()], edge_power)
        )
        return np.log(broad + power_floor) / 2, np.log(fine + power_floor) / 2

    def _resample_waveforms(self, windows: Floats) -> Floats:
        """Return each window resampled, minus its median. For audio, resample the envelope."""
        amplitude = 1 / SETTINGS.amplitude_floor_ratio * self.floor
        length, values = windows.shape[2], windows / amplitude[:, None]
        is_sound = self.channels == ["sound"]
        values = np.abs(values) if is_sound else values - np.median(values, axis=2, keepdims=True)
        starts = np.arange(_N_WAVEFORM_POINTS) * length // _N_WAVEFORM_POINTS
        means = np.add.reduceat(values, starts, axis=2) / np.maximum(
            np.diff(starts, append=length), 1
        )
        means = means * (_PEAK_TAPER if self.beats else 1)
        return np.asarray(means, np.float64).reshape(len(windows), -1)


def extract_interval_features(centres: Floats) -> NamedFeatures:
    """Return the log intervals before and after each peak, relative to their rolling median."""
    log_intervals = np.log(np.diff(centres)) if len(centres) > 1 else np.zeros(1)
    before, after = (
        np.r_[log_intervals[0], log_intervals][: len(centres)],
        np.r_[log_intervals, log_intervals[-1]][: len(centres)],
    )
    neighbourhoods = np.lib.stride_tricks.sliding_window_view(
        np.pad(before, SETTINGS.interval_neighbours, "symmetric"),
        2 * SETTINGS.interval_neighbours + 1,
    )
    local_median = np.median(neighbourhoods, axis=1)
    return {
        "the gap before": before - local_median,
        "the gap after": after - local_median,
        "the usual gap": local_median,
        "the change of gap": after - before,
    }


def _get_frame_length(length: int) -> int:
    minimum = min(length, SETTINGS.min_frame_length)
    return int(np.clip(length // SETTINGS.frames_per_window, minimum, SETTINGS.max_frame_length))
