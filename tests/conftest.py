import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def real_data_directory():
    """The directory of real data sets."""
    if "RAREFIND_DATA" not in os.environ:
        pytest.skip("RAREFIND_DATA is not set to a directory of data sets")
    return Path(os.environ["RAREFIND_DATA"])


@pytest.fixture
def parcels_csv(tmp_path):
    """A CSV file of 400 rows whose column `kind` holds four classes, two of them rare."""
    import numpy as np
    import polars as pl

    rng = np.random.default_rng(0)
    class_indices = rng.permutation(np.repeat(range(4), [300, 76, 20, 4]))
    centres = np.array([[20, 20], [400, 40], [150, 100], [5000, 30]])
    weight, length = (centres[class_indices] * rng.normal(1, 0.08, (400, 2))).round(2).T
    columns = {"weight": weight, "length": length, "depot": rng.choice(["north", "south"], 400)}
    columns["kind"] = np.array(["letter", "box", "tube", "anvil"])[class_indices]
    pl.DataFrame(columns).write_csv(tmp_path / "parcels.csv")
    return tmp_path / "parcels.csv"


@pytest.fixture(scope="session")
def write_video():
    """Return a function that writes a video of slow squares moving along the bottom.

    During the interval `dash`, a fast square moves along the top. `times` gives the frame
    timestamps in seconds, `since` the scene's time offset, and `view` the background's seed.
    """
    av = pytest.importorskip("av")
    cv2 = pytest.importorskip("cv2")
    from fractions import Fraction

    import numpy as np

    def make_texture(seed, *shape):
        noise = np.random.default_rng(seed).integers(0, 255, shape, np.uint8)
        return cv2.resize(noise, None, fx=4, fy=4, interpolation=cv2.INTER_CUBIC)

    def write_frames(
        path, seconds=4, dash=(0, 0), fps=10, times=None, since=0, view=0, codec="libx264"
    ):
        background, square_texture = make_texture(view, 24, 40) // 4 + 90, make_texture(99, 5, 5)
        with av.open(str(path), "w") as file:
            stream = file.add_stream(codec, fps, width=160, height=96, options={"g": "10"})
            if times is not None:
                stream.codec_context.time_base = Fraction(1, 1000)
            for t in np.arange(seconds * fps) / fps if times is None else times:
                squares = [(50, 10 * (t + since)), (72, 70 + 10 * (t + since))]
                squares += [(10, 40 * (t - dash[0]))] * bool(dash[0] <= t < dash[1])
                pixels = background.copy()
                for top, distance in squares:
                    left = round(distance) % 140
                    pixels[top : top + 20, left : left + 20] = square_texture
                frame = av.VideoFrame.from_ndarray(pixels, "gray")
                frame.pts, frame.time_base = round(1000 * t), Fraction(1, 1000)
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
        return path

    return write_frames


@pytest.fixture(scope="session")
def video_directory(write_video, tmp_path_factory):
    """A directory with four 8 s videos, each with a dash from 4 s to 6 s, and events.csv."""
    directory = tmp_path_factory.mktemp("footage")
    for index in range(4):
        write_video(directory / f"take-{index}.mp4", 8, dash=(4, 6), since=(0, 3, 1.5, 4.5)[index])
    events = [f"take-{index}.mp4,40,60,dash\n" for index in range(4)]
    (directory / "events.csv").write_text("file,start_frame,end_frame,kind\n" + "".join(events))
    return directory
