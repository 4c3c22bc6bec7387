"""Empirical coverage of an audit's intervals."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean, median

from numpy.random import Generator, default_rng

from rarefind.project.review.sampling import draw_audit
from rarefind.project.review.stopping import build_current_audit_report
from rarefind.project.store.entries import ActionEntry
from rarefind.project.store.state import AnnotationState
from rarefind.simulation.protocol import initialise_finder
from rarefind.simulation.task import SimulationTask
from rarefind.utils.result_table import ResultTable

CoverageChecks = dict[str, list[tuple[bool, float]]]
"""Maps each interval type to a list of (contains the true value, width)."""


def check_audits(
    true_labels: Sequence[str],
    predictions: Sequence[str],
    labelled_rows: Iterable[int],
    sample_size: int,
    n_repeats: int,
    rng: Generator,
) -> CoverageChecks:
    """Audit `predictions` `n_repeats` times, using the same event log as a project.

    Count widths and the bound on undiscovered classes are fractions of the pool size.
    """
    known_labels = {str(row): true_labels[row] for row in labelled_rows}
    class_sizes, correct_counts = Counter(true_labels), Counter[str]()
    strata = defaultdict(list)
    for row, name in enumerate(predictions):
        if str(row) not in known_labels:
            strata[name].append(row)
            correct_counts[name] += true_labels[row] == name
    undiscovered_fraction = sum(
        n for name, n in class_sizes.items() if name not in known_labels.values()
    ) / len(true_labels)
    checks: CoverageChecks = {"precision": [], "count": [], "unfound share": []}
    for _ in range(n_repeats):
        audit = draw_audit(strata, sample_size, rng, lambda rows: list(map(str, rows)))
        answers = {item: true_labels[int(item)] for item in audit["items"]}
        log = [("label", {"items": known_labels}), ("audit", audit), ("label", {"items": answers})]
        report = build_current_audit_report(
            AnnotationState(ActionEntry(n, "", k, "", None, d) for n, (k, d) in enumerate(log))
        )
        assert report is not None
        checks["unfound share"].append(
            (undiscovered_fraction <= report.unfound_share, report.unfound_share)
        )
        for name, precision, count in ((c.name, c.precision, c.count) for c in report.classes):
            is_covered = count.low <= class_sizes[name] <= count.high
            checks["count"].append((is_covered, (count.high - count.low) / len(true_labels)))
            if precision:
                true_precision = correct_counts[name] / len(strata[name])
                is_covered = precision.low - 1e-9 <= true_precision <= precision.high + 1e-9
                checks["precision"].append((is_covered, precision.high - precision.low))
    return checks


def benchmark_audit_coverage(
    tasks: Iterable[SimulationTask], n_labels: int, sample_size: int, n_repeats: int, seed: int = 0
) -> ResultTable:
    """Label each task with the default method, then audit its predictions for the pool."""
    rows: list[dict[str, str | int | float | None]] = []
    for task in tasks:
        finder = initialise_finder(task, "auto", seed)
        for _ in range(min(n_labels, len(finder) // 3)):
            row = finder.ask()
            finder.teach(row, task.pool_labels[row])
        true_labels, predictions = (list(map(str, a)) for a in (task.pool_labels, finder.predict()))
        checks = check_audits(
            true_labels, predictions, finder.labels, sample_size, n_repeats, default_rng(seed)
        )
        rows.append({"task": task.name, "items": len(finder)})
        for name, results in checks.items():
            rows[-1][f"{name}: covered"] = 100 * fmean(is_covered for is_covered, _ in results)
            rows[-1][f"{name}: width"] = 100 * median(width for _, width in results)
    note = (
        f"In percent; {n_repeats} audits of {sample_size} items each, after at most {n_labels} "
        f"labels."
    )
    return ResultTable("How often the audit's 95% intervals cover the truth", rows, note)
