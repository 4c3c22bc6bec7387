"""The hyperparameters of signal segmentation and features."""

from dataclasses import dataclass


@dataclass(frozen=True)
class SignalSettings:
    """Hyperparameters of the resampling, segmentation and features of signals.

    Saved classifiers do not store these values, so changing one can change their predictions.
    """

    # Resampling.
    max_interpolated_steps: int = 10
    """A longer interval without samples starts a new segment."""
    max_step_ratio: float = 1.75
    """The sampling interval is the mean of the intervals below this multiple of their median."""

    # Period estimation.
    period_sample_size: int = 1 << 17
    """The number of samples from which the period is estimated."""
    envelope_log2_widths: tuple[int, int] = (2, 13)
    """The half-open range of the log2 envelope widths that are tried, in samples."""
    min_sample_to_width_ratio: int = 200
    """An envelope width is tried only if the sample is this many times as long."""
    period_to_width_ratio: int = 10
    """The period divided by the smoothing width of the envelope."""
    min_period_to_width_ratio: float = 5
    """The lower bound of an estimated period, in envelope widths."""
    max_period_to_width_ratio: float = 30
    """The upper bound of an estimated period, in envelope widths."""
    min_peak_intervals: int = 20
    """A periodic signal has at least this many intervals between peaks."""
    min_peak_prominence: float = 3.5
    """A periodic signal's median peak is at least this multiple of its median envelope."""
    min_periodic_coverage: float = 0.6
    """The fraction of the sample that the intervals must cover, each at their median length."""
    interval_quantiles: tuple[float, float, float] = (0.2, 0.5, 0.8)
    """The lower, central and upper quantiles from which the intervals' spread is computed."""
    max_interval_spread: float = 0.45
    """A periodic signal's half-range of intervals is below this fraction of their median."""

    # Peak detection.
    peak_radius_divisor: int = 3
    """A peak is the maximum within the period divided by this."""
    peak_spacing_divisor: int = 4
    """A maximum is dropped if it follows another within the period divided by this."""
    peak_neighbours: int = 7
    """The number of maxima on each side with which a maximum is compared."""
    min_relative_peak_height: float = 0.3
    """A peak is higher than this fraction of its neighbours' `peak_height_quantile`."""
    peak_height_quantile: float = 0.7
    """The quantile of the neighbours' heights with which a maximum is compared."""
    chunk_margin_periods: int = 8
    """The number of periods by which chunks overlap on each side."""
    max_pause_periods: float = 2.8
    """An interval of more periods than this without a peak is filled with windows."""

    # Contiguous windows.
    long_audio_window_seconds: float = 1.0
    """The window duration for a long audio recording."""
    long_audio_seconds: float = 200
    """The duration above which an audio recording is long."""
    short_audio_window_seconds: float = 0.5
    """The window duration for any other audio recording."""
    window_log2_bounds: tuple[int, int] = (4, 13)
    """The bounds of the log2 window length, which is near the square root of the sample count."""
    min_windows_per_segment: int = 4
    """Windows are shortened until the longest segment holds this many."""

    # Features.
    fit_window_count: int = 2_000
    """The approximate maximum number of windows on which the feature extractor is fitted."""
    amplitude_floor_ratio: float = 1e-3
    """A channel's negligible amplitude, as a fraction of its `amplitude_quantile`."""
    amplitude_quantile: float = 0.9
    """The quantile of the windows' standard deviations that is a channel's amplitude."""
    frames_per_window: int = 4
    """The window length divided by the length of a frame in Welch's method."""
    min_frame_length: int = 32
    """The minimum frame length in samples, unless the window is shorter."""
    max_frame_length: int = 2048
    """The maximum frame length in samples."""
    lowest_band_cycles: float = 0.75
    """The lowest band edge, in cycles per frame."""
    power_floor_ratio: float = 1e-3
    """The power added to each band, as a fraction of the squared negligible amplitude."""
    spectrum_spread_quantile: float = 0.8
    """A band's scale is this quantile of the absolute deviations of its log amplitude."""
    spectrum_spread_floor: float = 0.05
    """The amount added to a band's scale."""
    broad_band_counts: tuple[int, ...] = (12, 6, 4, 4, 2)
    """The number of broad bands by channel count, from 1. The last applies to all higher counts."""
    max_bands_per_octave: float = 1.3
    """The maximum number of broad bands per octave."""
    n_subwindows: int = 8
    """The number of subwindows between which a window's unevenness is measured."""
    min_subwindow_length: int = 8
    """The minimum number of samples in a subwindow."""
    n_waveform_components: int = 8
    """The number of principal components of aligned waveforms."""
    residual_floor: float = 1e-3
    """The amount added to a waveform's squared residual before its logarithm is taken."""
    peak_taper_sigma: float = 0.15
    """The width of a peak-centred window's Gaussian taper, as a fraction of the window."""
    baseline_quantiles: tuple[float, float] = (0.1, 0.9)
    """The quantiles of the windows' means from which the baseline range is extended."""
    max_fully_correlated_channels: int = 5
    """With more channels than this, only adjacent pairs are correlated."""
    correlation_shrinkage: float = 0.99
    """The factor that keeps a correlation's Fisher transform finite."""
    interval_neighbours: int = 10
    """The number of intervals on each side in the rolling median of peak intervals."""


SETTINGS = SignalSettings()
