import pytest

from rarefind import Project, RarefindError
from rarefind.bench.timing.profiler import FeatureProfiler
from rarefind.bench.timing.suite import benchmark_all_features


def test_profiler_times_calls_commands_and_requests(parcels_csv, tmp_path):
    pytest.importorskip("psutil")
    profiler, path = FeatureProfiler(), tmp_path / "p.rarefind"
    profiler.time_call("create", lambda: Project.create(path, parcels_csv).close())
    with profiler.serve_page(path) as (time_request, request):
        assert time_request("teach", lambda: request("teach", {"id": "0", "label": "a"}))["action"]
    profiler.time_command("undo", "undo", path)
    with pytest.raises(RarefindError, match="failed"):
        profiler.time_command("undo", "undo", path)
    assert [t.interface for t in profiler.timings[:4]] == ["library", "page", "page", "command"]
    assert all(t.seconds > 0 and t.megabytes > 10 for t in profiler.timings)


def test_unknown_group_error_lists_valid_groups():
    with pytest.raises(RarefindError, match="cold-start"):
        benchmark_all_features(["warm-start"])
