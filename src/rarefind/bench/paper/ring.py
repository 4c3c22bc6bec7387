"""The paper's Figure 2: a ring-shaped majority class, with five rare classes around and inside."""

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.random import Generator

from rarefind.bench.paper.trace import get_learner_state
from rarefind.pool.criteria import scale_min_max
from rarefind.pool.finder import Finder
from rarefind.simulation import protocol
from rarefind.simulation.metrics import compute_mean_recall
from rarefind.simulation.task import SimulationTask, split_task
from rarefind.utils.arrays import Floats, Ints

PANEL_ITERATIONS = (1, 4, 7, 13, 32, 64)
"""The paper's iterations; it gives no number for the fifth. Iteration 1 has the initial label."""

_COLOURS = np.array(["#999999", "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00"])
_MARKERS = "o^sDvP"


class RingSnapshot(NamedTuple):
    """The learner's state after one label. `points` are in the learner's coordinates."""

    accuracy: float
    weights: Floats
    points: Floats
    utilities: list[Floats]  # for each criterion, from 0 to 1
    predictions: Ints
    labelled_rows: Ints
    merged_components: list[tuple[Floats, Floats]]  # mean and covariance


def make_ring_task(rng: Generator) -> SimulationTask:
    """Return the ring task. The paper gives the layout but no sizes, centres or variances."""
    angles, radii = rng.uniform(0, 2 * np.pi, 1600), rng.normal(1, 0.12, 1600)
    parts = [radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])]
    centres = [(1.2, 1.2), (-1.2, 1.2), (-1.2, -1.2), (1.2, -1.2), (0, 0)]
    parts += [rng.normal(centre, 0.15, (256 >> k, 2)) for k, centre in enumerate(centres)]
    labels = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return split_task("ring", np.vstack(parts), labels, rng)


def run_ring_task(task: SimulationTask, seed: int) -> list[RingSnapshot]:
    finder = protocol.initialise_finder(task, "adaptive", seed)
    snapshots = [_take_snapshot(finder, task)]
    while len(snapshots) < PANEL_ITERATIONS[-1]:
        row = finder.ask()
        finder.teach(row, task.pool_labels[row])
        snapshots.append(_take_snapshot(finder, task))
    return snapshots


def plot_ring_figure(seed: int = 0) -> Figure:
    task = make_ring_task(np.random.default_rng(seed))
    snapshots = run_ring_task(task, seed)
    figure = Figure((13, 9), layout="constrained")
    grid = figure.subplots(4, len(PANEL_ITERATIONS))
    for letter, iteration, column in zip("abcdef", PANEL_ITERATIONS, grid.T, strict=True):
        snapshot = snapshots[iteration - 1]
        _plot_progress(column[0], snapshots[:iteration])
        column[0].set_title(f"({letter}) iteration {iteration}")
        for axes, utility in zip(column[1:3], snapshot.utilities[::-1], strict=True):
            order = np.argsort(utility)
            axes.scatter(
                *snapshot.points[order].T, c=utility[order], s=6, cmap="YlOrRd", vmin=-0.1, vmax=1
            )
        _plot_classes(column[3], snapshot, task.pool_labels)
        for axes in column[1:]:
            axes.set(xticks=[], yticks=[], xlim=(-2.5, 2.5), ylim=(-2.5, 2.5), aspect="equal")
    row_titles = ["Accuracy and weights", "Uncertainty (dark: high)", "Low likelihood (dark)"]
    for axes, label in zip(grid[:, 0], [*row_titles, "Predicted class (colour)"], strict=True):
        axes.set_ylabel(label)
    figure.legend(
        *grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False
    )
    return figure


def _take_snapshot(finder: Finder, task: SimulationTask) -> RingSnapshot:
    learner, history, _ = get_learner_state(finder)
    weights, context = learner.compute_weights(history), learner.get_context(history)
    merged_components = [
        (mixture.means[c], mixture.covariances[c])
        for mixture in learner.fit_classifier(learner.recipe.classifiers[0], history).mixtures_
        for c in np.flatnonzero(mixture.counts > 1)
    ]
    accuracy = compute_mean_recall(task.test_labels, finder.predict(task.test))
    utilities = [scale_min_max(criterion(context)) for criterion in learner.recipe.criteria]
    return RingSnapshot(
        accuracy,
        weights,
        context.points,
        utilities,
        finder.predict(),
        history.rows,
        merged_components,
    )


def _plot_progress(axes: Axes, snapshots: list[RingSnapshot]) -> None:
    lines = np.array([[snapshot.accuracy / 100, *snapshot.weights] for snapshot in snapshots]).T
    colours = {
        "Accuracy": "black",
        "Likelihood's weight": "#009e73",
        "Uncertainty's weight": "#0072b2",
    }
    for line, (name, colour) in zip(lines, colours.items(), strict=True):
        axes.plot(
            np.arange(len(line)) + 1, line, "o-", markevery=[-1], ms=4, color=colour, label=name
        )
    axes.set(xlim=(0, max(8, 1.05 * len(snapshots))), ylim=(0, 1.04))


def _plot_classes(axes: Axes, snapshot: RingSnapshot, true_labels: Ints) -> None:
    """Plot labelled items with large markers, and outline the merged mixture components."""
    x, y = snapshot.points.T
    for label, marker in enumerate(_MARKERS):
        class_rows, labelled_rows = (
            np.flatnonzero(true_labels == label),
            snapshot.labelled_rows[true_labels[snapshot.labelled_rows] == label],
        )
        colours = _COLOURS[snapshot.predictions[class_rows]]
        axes.scatter(x[class_rows], y[class_rows], s=7, c=colours, marker=marker, lw=0, alpha=0.7)
        axes.scatter(
            x[labelled_rows],
            y[labelled_rows],
            s=34,
            c=_COLOURS[label],
            marker=marker,
            ec="black",
            zorder=3,
        )
    angles = np.linspace(0, 2 * np.pi, 50)
    for mean, covariance in snapshot.merged_components:
        outline = 2 * np.linalg.cholesky(covariance) @ [np.cos(angles), np.sin(angles)]
        axes.plot(*(mean[:, None] + outline), color="black", lw=0.6, zorder=4)
