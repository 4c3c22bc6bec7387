import json

import numpy as np
import polars as pl
import pytest
from PIL import Image
from scipy.stats import ttest_ind
from typer.testing import CliRunner

from rarefind.bench import tasks
from rarefind.bench.commands import paper as command
from rarefind.bench.paper import figures, speed, trials
from rarefind.bench.paper.published_areas import PUBLISHED_AREAS
from rarefind.bench.paper.ring import make_ring_task, run_ring_task
from rarefind.bench.paper.tables import compute_p_value
from rarefind.simulation import protocol


def make_small_table(name, data_directory):
    labels = np.repeat([0, 1, 2], [30, 12, 6])
    values = np.random.default_rng(0).normal(2 * labels[:, None], size=(48, 3))
    return pl.DataFrame(values), labels


def test_paper_command_writes_outputs_and_reuses_cached_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "load_labelled_table", make_small_table)
    monkeypatch.setattr(command, "QUICK_DATASETS", ("glass",))
    page = tmp_path / "page.md"
    page.write_text("Before\n<!-- Figure 11: density weighting -->\nstale\n<!-- end -->\nAfter\n")
    options = f"paper --quick --seeds 2 --peer-seeds 0 --jobs 1 --json --results {tmp_path}".split()
    first_result = CliRunner().invoke(
        command.app, [*options, "--page", str(page)], catch_exceptions=False
    )
    trials._load_cached_task.cache_clear()

    tables = {table["title"]: table["rows"] for table in json.loads(first_result.stdout)}
    row = next(row for row in tables["Every figure"] if row["method"] == "adaptive")
    areas = [
        protocol.run_protocol(tasks.load_paper_task("glass", s, None), "adaptive", s).area
        for s in range(2)
    ]
    assert (row["area"], row["published"]) == (pytest.approx(np.mean(areas)), 65)
    text = page.read_text()
    assert f"{np.mean(areas):.1f} ± {np.std(areas, ddof=1):.1f} (65 ± 3.6)" in text
    assert "stale" not in text and text.startswith("Before") and text.endswith("After\n")
    assert [Image.open(path).width > 700 for path in tmp_path.glob("paper-*.png")] == [True] * 6

    monkeypatch.setattr(protocol, "run_protocol", lambda *args, **kwargs: pytest.fail("ran again"))
    monkeypatch.setattr(figures, "save_figures", lambda *args: None)
    assert CliRunner().invoke(command.app, options).stdout == first_result.stdout


def test_published_adaptive_areas_average_56():
    assert np.mean([PUBLISHED_AREAS["adaptive", name][0] for name in tasks.PAPER_DATASETS]) == 56


def test_p_value_matches_welch_t_test():
    a, b = np.array([1.0, 2, 4, 3]), np.array([5.0, 9, 4])
    assert compute_p_value(a, b) == pytest.approx(ttest_ind(a, b, equal_var=False).pvalue)
    assert compute_p_value(a[:1], b) is compute_p_value(np.ones(3), np.ones(3)) is None


def test_ring_run_reaches_high_accuracy_and_merges_components():
    snapshots = run_ring_task(make_ring_task(np.random.default_rng(0)), seed=0)
    assert snapshots[0].accuracy == pytest.approx(100 / 6)
    assert not snapshots[0].utilities[1].any()
    assert snapshots[-1].accuracy > 95
    assert snapshots[-1].merged_components


def test_speed_table_has_one_row_per_pool_size(monkeypatch):
    monkeypatch.setattr(
        tasks, "load_paper_task", lambda *args: make_ring_task(np.random.default_rng(0))
    )
    monkeypatch.setattr(speed, "METHODS", ("dirichlet",))
    monkeypatch.setattr(speed, "_RESTORED_LABELS", 200)
    assert [
        row["rows"]
        for row in speed.benchmark_published_methods(None, (1, 2), run_baseline=False).rows
    ] == [1048, 2096]


@pytest.mark.parametrize("name", ["ecoli", "pageblocks"])
def test_adaptive_area_is_close_to_published_value(real_data_directory, name):
    areas = [
        protocol.run_protocol(
            tasks.load_paper_task(name, s, real_data_directory), "adaptive", s
        ).area
        for s in range(4)
    ]
    assert np.mean(areas) == pytest.approx(PUBLISHED_AREAS["adaptive", name][0], abs=5)
