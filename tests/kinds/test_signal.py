import io
import threading
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import welch

import rarefind
from rarefind import Project, kinds
from rarefind.bench.signals import simulate_signal_labelling, write_faulty_signal
from rarefind.errors import RarefindError
from rarefind.features.signal_features import SignalFeatureExtractor
from rarefind.features.vectorizer import Vectorizer
from rarefind.kinds.signal import SignalKind
from rarefind.kinds.stream_reader import ReaderPosition
from rarefind.project.live.run import StreamRunner
from rarefind.simulation.sources import simulate_source
from rarefind.sources.spec import SourceSpec

RNG = np.random.default_rng(0)
TIMES = np.arange(8000) / 100
TRACE = pl.DataFrame({"seconds": TIMES, "g": np.sin(9 * TIMES) + RNG.normal(0, 0.1, len(TIMES))})


def open_trace(tmp_path, frame, name="a.csv", **options):
    frame.write_csv(tmp_path / name)
    return kinds.open_items(SourceSpec(tmp_path / name, **{"signal": "seconds", **options}))


def compute_features(source):
    return kinds.detect_kind(source).encode(source, None).vectors.values


@pytest.mark.parametrize("task", ["vibration", "telemetry", "sound"])
def test_all_fault_classes_are_discovered_within_15_queries(tmp_path, task):
    assert len(set(simulate_signal_labelling(*write_faulty_signal(task, 0, tmp_path), 15))) == 5


def test_windows_are_centred_on_peaks_and_cover_pause(tmp_path):
    peak_times = np.cumsum(RNG.uniform(0.7, 0.9, 95))
    peak_times = peak_times[(peak_times < 40) | (peak_times > 45)]
    pulse = np.exp(-(((TIMES[:, None] - peak_times) / 0.03) ** 2)).sum(axis=1) + RNG.normal(
        0, 0.01, len(TIMES)
    )
    source = open_trace(tmp_path, TRACE.with_columns(g=pulse))
    starts, ends = (source.column(name).to_numpy() for name in ("start", "end"))
    assert np.median(np.abs((starts + ends)[:, None] / 2 - peak_times).min(axis=0)) < 0.04
    assert len(np.unique(np.searchsorted(ends, peak_times))) == len(peak_times)
    assert (starts[1:] == ends[:-1]).all() and (ends - starts).max() < 2


def test_features_are_invariant_to_row_order_duplicates_and_datetimes(tmp_path):
    expected = compute_features(open_trace(tmp_path, TRACE))
    shuffled = pl.concat([TRACE, TRACE[::7]]).sample(fraction=1, shuffle=True, seed=0)
    source = open_trace(tmp_path, shuffled)
    np.testing.assert_allclose(compute_features(source), expected, atol=1e-3)
    assert "repeat a time" in source.notes[0]
    timestamps = [datetime(2026, 1, 2) + timedelta(seconds=t) for t in TIMES.tolist()]
    source = open_trace(tmp_path, TRACE.with_columns(seconds=pl.Series(timestamps)))
    assert compute_features(source).shape == expected.shape
    assert source.column("start")[0] == datetime(2026, 1, 2)


def test_windows_do_not_span_missing_interval_or_series(tmp_path):
    partial_trace = TRACE.filter(~pl.col("seconds").is_between(30, 50))
    source = open_trace(
        tmp_path, pl.concat(partial_trace.with_columns(pump=pl.lit(name)) for name in "ab")
    )
    rows = source.take(range(len(source)))
    assert set(rows["series"]) == {"a", "b"}
    assert not rows.filter(pl.col("start") < 49.9, pl.col("end") > 30.1).height


@pytest.mark.parametrize("constant", [0.0, None, 1e30])
def test_constant_channel_gives_finite_features(tmp_path, constant):
    assert np.isfinite(
        compute_features(open_trace(tmp_path, TRACE.with_columns(dead=pl.lit(constant, float))))
    ).all()


@pytest.mark.parametrize(
    ("frame", "options", "message"),
    [
        (TRACE, {"signal": "secs"}, "no column 'secs'"),
        (TRACE, {"window": 0.01}, "--window must be from 0.08"),
        (TRACE.with_columns(seconds=pl.lit("x")), {}, "needs a column of times"),
        (TRACE.with_columns(g=pl.lit("x")), {}, "no column of numbers"),
        (TRACE.with_columns(seconds=1), {}, "no run of 4 samples"),
    ],
)
def test_invalid_trace_raises_rarefind_error(tmp_path, frame, options, message):
    with pytest.raises(RarefindError, match=message):
        open_trace(tmp_path, frame, **options)


def test_table_hint_suggests_signal_option_for_time_series(tmp_path):
    source = open_trace(tmp_path, TRACE, signal=None)
    assert "--signal seconds" in kinds.detect_kind(source).get_hint(source)
    source = open_trace(tmp_path, TRACE.sample(fraction=1, shuffle=True, seed=0), signal=None)
    assert kinds.detect_kind(source).get_hint(source) is None


@given(st.integers(0, 99), st.sampled_from([128, 500, 4096]))
def test_band_power_matches_welch(seed, length):
    windows = np.random.default_rng(seed).normal(size=(3, 1, length)).astype(np.float32)
    extractor, frame_length = (
        SignalFeatureExtractor.fit(["g"], [(windows, 1.0)], False, False),
        max(length // 4, 32),
    )
    actual = np.exp(2 * extractor._compute_spectra(windows, 1.0)[0]).sum(axis=2)
    expected = welch(
        windows,
        window=np.hanning(frame_length + 2)[1:-1],
        noverlap=frame_length - frame_length // 2,
    )[1]
    np.testing.assert_allclose(actual, expected.mean(axis=2) / 2 * 3 / 16, rtol=0.15)


def test_audio_directory_supports_mixed_formats_and_sample_rates(tmp_path):
    for index in range(24):
        name, rate = ("hum", "whistle")[index >= 20], (8000, 16000)[index % 2]
        t = np.arange(int(rate * RNG.uniform(0.8, 1.2))) / rate
        tone = 0.3 * np.sin(2 * np.pi * (200, 1800)[index >= 20] * t) + RNG.normal(0, 0.01, len(t))
        (directory := tmp_path / "calls" / name).mkdir(parents=True, exist_ok=True)
        soundfile.write(
            directory / f"{index}.{('wav', 'flac', 'ogg', 'mp3')[index % 4]}", tone, rate
        )
    (directory / "broken.wav").write_bytes(b"RIFF")
    assert simulate_source(SourceSpec(tmp_path / "calls"), "folder", 6)["classes_found"] == 2
    soundfile.write(directory / "silent.wav", np.zeros(8000), 8000)
    with Project.create(tmp_path / "a.rarefind", tmp_path / "calls") as project:
        assert (len(project.source), len(project.source.skipped_items)) == (25, 1)
        project.teach_many(["hum/0.wav", "hum/1.flac", "hum/2.ogg", "hum/3.mp3"], "normal")
        project.teach_many(["whistle/20.wav", "whistle/21.flac"], "whistle")
        assert soundfile.info(io.BytesIO(project.backend.get_media("hum/0.wav"))).duration > 0.7
        class_by_file = dict(project.predict(tmp_path / "calls").select("file", "class").rows())
        assert {class_by_file[f] for f in ("whistle/22.ogg", "whistle/23.mp3")} == {"whistle"}


def test_truncated_recording_is_read_up_to_truncation(tmp_path):
    soundfile.write(file := tmp_path / "a.wav", RNG.normal(0, 0.1, 160_000), 8000)
    file.write_bytes(file.read_bytes()[:160_044])
    source = kinds.open_items(SourceSpec(file))
    assert source.column("end")[-1] == 10 and "as far as it goes" in source.notes[0]


def test_series_array_is_detected_as_signal(tmp_path):
    series = np.sin(np.arange(200) / 9) + RNG.normal(0, 0.1, (400, 2, 200))
    series[7, 1, 90:110] += 3
    np.savez(tmp_path / "runs.npz", x=series, y=np.arange(400) == 7)
    with Project.create(tmp_path / "a.rarefind", tmp_path / "runs.npz") as project:
        project.teach(project.ask().id, "normal")
        assert (project.status().kind, project.ask().id) == ("signal", "7")
        assert set(project.backend.render_sparklines("7")["channel 2"]) > {"█"}


@pytest.mark.parametrize("channel", ["force", "heat"])
def test_finder_separates_peaks_with_shifted_baseline(tmp_path, channel):
    rng, t = np.random.default_rng(0), np.arange(60_000) / 100
    pulses = 10 * np.exp(-(((t % 1 - 0.5) / 0.04) ** 2))
    values = {"force": pulses + rng.normal(0, 0.1, len(t)), "heat": 60 + np.sin(t / 20) + pulses}
    values[channel] += 8 * np.interp(t % 200, [100, 101, 107, 108], [0, 1, 1, 0])
    source = open_trace(tmp_path, pl.DataFrame({"seconds": t, **values}))
    starts = source.column("start").to_numpy() % 200
    is_shifted, is_unambiguous = (
        (starts > 99.5) & (starts < 107.5),
        abs(abs(starts - 103.5) - 3.5) > 1,
    )
    finder = rarefind.Finder(vectors := SignalKind().encode(source, None).vectors)
    for _ in range(15):
        finder.teach(row := finder.ask(), "raised" if is_shifted[row] else "normal")
    assert "beats" in SignalKind().get_hint(source)
    assert np.array_equal(
        (finder.predict(vectors) == "raised")[is_unambiguous], is_shifted[is_unambiguous]
    )


def generate_series(seed):
    """Return random-phase series and their labels: 280 normal, and five of each of four faults."""
    rng, t = np.random.default_rng(seed), np.arange(256)
    x = np.sin(t[:, None] / 5 + rng.uniform(0, 7, (300, 1, 3))) + rng.normal(0, 0.2, (300, 256, 3))
    x[:5, :, 0] += 0.5 * np.sin(1.3 * t)
    x[5:10, :, 1] *= 0.3
    x[range(10, 15), rng.integers(20, 230, 5), 2] += 6
    x[15:20, :, 2] += 2
    return x, np.repeat(["tone", "weak", "spike", "raised", "normal"], [5, 5, 5, 5, 280])


@pytest.mark.parametrize("interface", ["finder", "project"])
def test_series_classifier_accepts_arrays_and_files(tmp_path, interface):
    (x, y), (x_test, y_test) = generate_series(0), generate_series(1)
    for name, array in {"a": x, "later": x_test, "one": x_test[:1]}.items():
        np.save(tmp_path / f"{name}.npy", array)
    if interface == "finder":
        finder = rarefind.Finder(x)
        for _ in range(20):
            finder.teach(row := finder.ask(), y[row])
        finder.save(tmp_path / "model")
    else:
        with Project.create(tmp_path / "a.rarefind", tmp_path / "a.npy") as project:
            for _ in range(20):
                project.teach(id := project.ask().id, y[int(id)])
            project.save(tmp_path / "model")
    model = rarefind.load(tmp_path / "model")
    for data in (x_test, x_test.swapaxes(1, 2), tmp_path / "later.npy"):
        assert model.predict(data).tolist() == y_test.tolist()
    assert model.predict(tmp_path / "one.npy").tolist() == ["tone"]
    assert not len(model.predict(x_test[:0]))
    with pytest.raises(RarefindError, match="2 channels, but the model takes 3"):
        model.predict(x_test[..., :2])
    spec, alarms = SourceSpec(str(tmp_path / "later.npy")), []
    with Project.create_live(tmp_path / "live.rarefind", spec, start=model) as live:
        StreamRunner(live, alarms.extend, lambda _: None, grouped=False).watch_to_end()
    assert [line["class"] for line in alarms] == y_test[:20].tolist()


def test_spectrum_classifier_accepts_array_rows(tmp_path):
    peaks = np.where(np.arange(60) < 5, 70, 30)[:, None]
    spectra = np.exp(-(((np.arange(100) - peaks) / 5) ** 2)) + RNG.normal(0, 0.01, (60, 100))
    np.save(file := tmp_path / "a.npy", spectra)
    with Project.create(tmp_path / "a.rarefind", SourceSpec(str(file), signal="rows")) as project:
        project.teach("0", "moved")
        project.teach("9", "normal")
        project.save(tmp_path / "model")
    assert rarefind.load(tmp_path / "model").predict(spectra[4:6]).tolist() == ["moved", "normal"]


def test_window_classifier_rejects_array_input(tmp_path):
    TRACE.write_csv(file := tmp_path / "a.csv")
    with Project.create(
        tmp_path / "a.rarefind", SourceSpec(str(file), signal="seconds")
    ) as project:
        project.teach(project.ask().id, "normal")
        project.save(tmp_path / "model")
    with pytest.raises(RarefindError, match="Pass it a file"):
        rarefind.load(tmp_path / "model").predict(np.zeros((3, 200, 1)))


def test_vectorizer_with_encoder_treats_narrow_arrays_as_images():
    strips = RNG.random((20, 8, 128))
    assert Vectorizer(encoder="pixels").fit(strips).roles_ == {"image": "image"}
    assert "the level of channel 8" in Vectorizer().fit(strips).roles_


def test_simulation_reads_ground_truth_from_column_or_event_table(tmp_path):
    is_anomalous = (TIMES % 20 > 7) & (TIMES % 20 < 9)
    trace = TRACE.with_columns(
        g=TRACE["g"] * (1 + 3 * is_anomalous), state=np.where(is_anomalous, "loud", "ok")
    )
    trace.write_csv(tmp_path / "a.csv")
    (tmp_path / "events.csv").write_text(
        "start,end,kind\n7,9,loud\n27,29,loud\n47,49,loud\n67,69,loud"
    )
    for truth in "state", str(tmp_path / "events.csv"):
        result = simulate_source(SourceSpec(tmp_path / "a.csv", signal="seconds"), truth, 15)
        assert result["classes_found"] == 2 and result["final_accuracy"] > 85


def test_stream_reader_yields_each_window_of_growing_file_once(tmp_path):
    spec, start_times, position = (
        SourceSpec(tmp_path / "a.csv", signal="seconds"),
        [],
        ReaderPosition({}),
    )
    reader, stop = SignalKind().feed(spec, "auto", {}), threading.Event()
    for n_rows in 4000, 6000, 8000:
        TRACE[:n_rows].write_csv(spec.path)
        batch = next(reader.read_batches(spec.path, position, n_rows < 8000, stop, print))
        start_times, position = start_times + batch.cells["start"].to_list(), batch.position
        reader = SignalKind().feed(spec, "auto", reader.get_state())
    assert (
        start_times == pytest.approx(np.arange(len(start_times)) * start_times[1])
        and start_times[-1] > 79
    )


def test_classifier_saved_from_stream_predicts_source(tmp_path):
    spec, truth = write_faulty_signal("vibration", 1, tmp_path)
    names = SignalKind().read_ground_truth(source := kinds.open_items(spec), truth)
    classes = dict(zip(source.column("stretch"), names, strict=True))
    with Project.create_live(tmp_path / "w.rarefind", spec, rate=0.05) as live:
        StreamRunner(live, lambda _: None, print).watch_to_end()
        for question in live.questions(60):
            (cell,) = (
                candidate
                for candidate in live.item(question.id).cells
                if candidate.column == "stretch"
            )
            live.teach(question.id, classes[cell.value])
        live.save(tmp_path / "model")
    assert np.mean(rarefind.load(tmp_path / "model").predict(spec.path) == names.to_numpy()) > 0.95
