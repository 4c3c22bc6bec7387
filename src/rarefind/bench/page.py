"""Latency of the labelling page, from the key press until the next item is painted."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rarefind.bench import datasets
from rarefind.bench.browser import launch_chromium, wait_for_item
from rarefind.project.project import Project
from rarefind.sources.spec import SourceSpec
from rarefind.utils.progress import track_progress
from rarefind.utils.result_table import ResultTable
from rarefind.web.host import serve_in_background
from rarefind.web.server import create_routers, get_template_name

# `data-item` changes just before a frame is painted, so a timer set then fires just after it.
LATENCY_SCRIPT = """() => {
    const desk = document.querySelector(".desk");
    let pressed;
    window.waits = [];
    addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
    new MutationObserver(() => setTimeout(() => waits.push(performance.now() - pressed)))
        .observe(desk, { attributeFilter: ["data-item"] });
}"""


def benchmark_page_latency(name: str, data_directory: Path | None, budget: int) -> ResultTable:
    """Answer `budget` questions with the true labels, through the page and through Python."""
    true_labels = [f"class {label}" for label in datasets.load_table(name, data_directory)["label"]]
    spec = SourceSpec(
        str(datasets.locate_dataset(f"tables/{name}.csv.gz", data_directory)), ignore=("label",)
    )
    rows: list[dict[str, str | int | float | None]] = []
    for interface, measure_latency in (
        ("The page", measure_page_latency),
        ("Python, with no page", measure_library_latency),
    ):
        with (
            TemporaryDirectory() as directory,
            Project.create(Path(directory) / "p.rarefind", spec) as project,
        ):
            median, p95, maximum = np.percentile(
                measure_latency(project, true_labels, budget), [50, 95, 100]
            )
        rows.append(
            {"Through": interface, "Median": median, "95th percentile": p95, "Worst": maximum}
        )
    title = f"Milliseconds from an answer to the next item: {name}, {budget} labels"
    return ResultTable(
        title, rows, "Each wait includes saving the label, learning from it and asking."
    )


def measure_page_latency(project: Project, true_labels: list[str], budget: int) -> list[float]:
    project.backend.load_model()
    with (
        serve_in_background(create_routers(project), get_template_name(project)) as url,
        launch_chromium() as browser,
    ):
        page = browser.new_page()
        page.goto(url)
        item_id = wait_for_item(page)
        page.evaluate(LATENCY_SCRIPT)
        for _ in track_progress(range(budget), "Labelling in the browser"):
            page.keyboard.insert_text(true_labels[int(item_id)])
            page.wait_for_timeout(30)  # Let the typed text be painted before the key press.
            page.keyboard.press("Shift+Enter")
            item_id = wait_for_item(page, previous_id=item_id)
        latencies_ms: list[float] = page.evaluate("waits")
    return latencies_ms


def measure_library_latency(project: Project, true_labels: list[str], budget: int) -> list[float]:
    item, latencies_ms = project.item(project.ask().id), []
    for _ in range(budget):
        start = time.perf_counter()
        project.teach(item.id, true_labels[int(item.id)])
        item = project.item(project.ask().id)
        latencies_ms.append(1000 * (time.perf_counter() - start))
    return latencies_ms
