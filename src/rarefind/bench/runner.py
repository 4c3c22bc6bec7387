"""Parallel execution of trials, with results cached on disk so that a run can resume."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from joblib import Parallel, delayed

from rarefind.storage.atomic import write_bytes
from rarefind.utils.progress import track_progress

TrialKey = tuple[str | int, ...]


def run_trials(
    trials: Mapping[TrialKey, Callable[[], Any]], results_directory: Path, n_jobs: int = -1
) -> dict[TrialKey, Any]:
    """Return each trial's result as JSON data, running only those not in `results_directory`.

    The key ("auto", "glass", 3) is saved as auto/glass/3.json. Delete a file to rerun its trial.
    """
    paths = {
        key: results_directory / ("/".join(quote(str(k), "") for k in key) + ".json")
        for key in trials
    }
    pending_trials = [
        delayed(_run_and_save)(trials[key], path)
        for key, path in paths.items()
        if not path.exists()
    ]
    for _ in track_progress(
        Parallel(n_jobs, return_as="generator_unordered")(pending_trials),
        "Running",
        len(pending_trials),
    ):
        pass
    return {key: json.loads(path.read_text()) for key, path in paths.items()}


def _run_and_save(trial: Callable[[], Any], path: Path) -> None:
    result = json.dumps(trial(), default=lambda array: array.tolist())
    path.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(path, result.encode())
