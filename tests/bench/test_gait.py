import numpy as np
import pytest
from PIL import Image, ImageDraw

from rarefind import RarefindError
from rarefind.bench.paper.casia import VIEW_ANGLES, make_gait_task, read_gait_sequences
from rarefind.bench.paper.gait import (
    LEG_ROWS,
    align_silhouette,
    compute_gait_energy,
    estimate_cycle_length,
)
from rarefind.models.mixture import MixtureClassifier


def generate_silhouettes(n_frames=50, cycle=24, height=80, left=30, view=90):
    """Yield silhouettes of a walking figure. `view` sets its stride and the lean of its legs."""
    for t in range(n_frames):
        image = Image.new("1", (200, 140))
        canvas, x, hip = ImageDraw.Draw(image), left + 2 * t, 10 + height / 2
        canvas.rectangle([x - height // 12, 10, x + height // 12, hip], fill=1)
        swing = np.sin(2 * np.pi * t / cycle) * np.sin(np.radians(view)) * height / 4
        lean = np.cos(np.radians(view)) * height / 8
        for foot in (x + swing + lean, x - swing + lean):
            canvas.polygon(
                [
                    (x - height / 20, hip),
                    (x + height / 20, hip),
                    (foot + height / 20, 10 + height),
                    (foot - height / 20, 10 + height),
                ],
                fill=1,
            )
        yield np.asarray(image)


@pytest.mark.parametrize("cycle", [16, 24, 30])
def test_cycle_length_spans_two_steps(cycle):
    assert (
        estimate_cycle_length(
            np.array([align_silhouette(frame) for frame in generate_silhouettes(60, cycle)])
        )
        == cycle
    )


def test_cycle_length_of_short_sequence_is_frame_count():
    assert (
        estimate_cycle_length(
            np.array([align_silhouette(frame) for frame in generate_silhouettes(9)])
        )
        == 9
    )


def test_gait_energy_ignores_position_scale_speed_and_empty_frames():
    reference = compute_gait_energy(generate_silhouettes())
    same_view = compute_gait_energy(
        [np.zeros((140, 200), bool), *generate_silhouettes(cycle=20, height=120, left=50)]
    )
    other_view = compute_gait_energy(generate_silhouettes(view=18))
    assert (
        np.abs(reference - same_view)[LEG_ROWS].mean()
        < np.abs(reference - other_view)[LEG_ROWS].mean() / 4
    )


def test_gait_energy_is_one_on_torso_and_fractional_on_legs():
    energy = compute_gait_energy(generate_silhouettes())
    assert energy[10, 22:26] == pytest.approx(1)
    assert 0 < energy[LEG_ROWS][-2].max() < 0.6


def test_casia_directory_yields_learnable_view_task(tmp_path):
    for subject, height in enumerate([70, 80, 90, 100]):
        for view in (0, *VIEW_ANGLES):
            directory = tmp_path / "silhouettes" / f"{subject:03}" / "nm-01" / f"{view:03}"
            directory.mkdir(parents=True)
            for t, frame in enumerate(generate_silhouettes(10, 10, height, view=view)):
                Image.fromarray(frame).save(directory / f"{t:03}.png")
    (tmp_path / "silhouettes" / "009" / "nm-01" / "018").mkdir(parents=True)
    leg_features, views = read_gait_sequences(tmp_path)
    assert views.tolist() == list(VIEW_ANGLES) * 4
    task = make_gait_task(leg_features, views, seed=0)
    model = MixtureClassifier().fit(task.pool, task.pool_labels)
    assert np.abs(model.predict(task.test) - task.test_labels).mean() < 9


def test_gait_task_matches_published_class_sizes():
    leg_features = np.random.default_rng(0).random((248 * 9, 40))
    task = make_gait_task(leg_features, np.tile(VIEW_ANGLES, 248), seed=0)
    assert np.unique(task.pool_labels, return_counts=True)[1][[0, -1]].tolist() == [200, 12]
    assert task.pool.shape[1] == 25


def test_read_gait_sequences_raises_on_empty_directory(tmp_path):
    with pytest.raises(RarefindError, match="SUBJECT/nm-01/ANGLE"):
        read_gait_sequences(tmp_path)
