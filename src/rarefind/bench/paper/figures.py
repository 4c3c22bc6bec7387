"""The paper's Figures 3 to 6 and 11, plotted from the reproduced runs."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from rarefind.bench.paper.claims import get_checkpoint_accuracies
from rarefind.bench.paper.ring import plot_ring_figure
from rarefind.bench.paper.trials import TITLES, WEIGHTED_METHODS, PaperResults

_STYLES: dict[str, dict[str, Any]] = {
    "s-r": {"color": "#999999", "ls": ":"},
    "g-g": {"color": "#009e73"},
    "s-s": {"color": "#0072b2"},
    "s-gsmix": {"color": "#56b4e9", "ls": "--"},
    "s-gsonline": {"color": "#e69f00", "ls": "--"},
    "s-gsadapt": {"color": "#cc79a7"},
    "adaptive": {"color": "#d55e00", "lw": 2.4},
    "dirichlet": {"color": "#6a3d9a", "ls": "-."},
    "margin": {"color": "#555555", "ls": "--"},
    "auto": {"color": "black", "lw": 1.8},
}
_MIXTURE_COLOUR, _SVM_COLOUR, _SELECTED_COLOUR = (
    _STYLES[method]["color"] for method in ("g-g", "s-s", "adaptive")
)


def save_figures(results: PaperResults, output_directory: Path) -> None:
    """Write each figure to `output_directory` as paper-NAME.png."""
    figures = {
        "accuracy": _plot_panels(
            results, "Mean per-class accuracy, %", partial(_plot_curves, "accuracy")
        ),
        "discovery": _plot_panels(results, "Classes found, %", partial(_plot_curves, "found")),
        "weights": _plot_panels(results, "Weight of the likelihood criterion", _plot_weights),
        "switching": _plot_panels(
            results, "Accuracy, %, and entropy, % of its range", _plot_switching
        ),
        "density": _plot_density_weighting(results),
        "ring": plot_ring_figure(),
    }
    output_directory.mkdir(parents=True, exist_ok=True)
    for name, figure in figures.items():
        path = output_directory / f"paper-{name}.png"
        figure.savefig(path, dpi=90)
        with Image.open(path) as image:
            quantised_image = image.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
        quantised_image.save(path, optimize=True)


def _plot_panels(
    results: PaperResults, label: str, plot_panel: Callable[[PaperResults, str, Axes], None]
) -> Figure:
    n_columns = min(4, len(results.datasets))
    n_rows = -(-len(results.datasets) // n_columns)
    figure = Figure((12, 1 + 2.7 * n_rows), layout="constrained")
    for index, name in enumerate(results.datasets, 1):
        axes = figure.add_subplot(n_rows, n_columns, index, title=name)
        axes.spines[["top", "right"]].set_visible(False)
        plot_panel(results, name, axes)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=5, frameon=False
    )
    figure.supxlabel("Questions")
    figure.supylabel(label)
    return figure


def _plot_curves(field: str, results: PaperResults, name: str, axes: Axes) -> None:
    for method in results.filter_methods([*_STYLES]):
        curve = results.get_series(method, name, field).mean(axis=0)
        style: dict[str, Any] = {"lw": 1.2} | _STYLES[method]
        axes.plot(np.arange(len(curve)) + 1, curve, label=TITLES[method], **style)


def _plot_weights(results: PaperResults, name: str, axes: Axes) -> None:
    weights = results.get_series("adaptive", name, "weights")[..., 0]
    steps = np.arange(weights.shape[1]) + 1
    axes.axhline(0.5, color="#999999", ls=":", label="Equal to uncertainty's")
    axes.plot(steps, weights[0], color=_MIXTURE_COLOUR, lw=0.8, alpha=0.6, label="The first run")
    axes.plot(steps, weights.mean(axis=0), color=_SELECTED_COLOUR, lw=2, label="Mean of the runs")
    axes.set_ylim(0, 1)


def _plot_switching(results: PaperResults, name: str, axes: Axes) -> None:
    checkpoints, accuracies = get_checkpoint_accuracies(results, name)
    entropies = 100 * results.get_series("adaptive", name, "entropies").mean(axis=0)
    for k, (title, colour) in enumerate([("Mixture", _MIXTURE_COLOUR), ("SVM", _SVM_COLOUR)]):
        axes.plot(checkpoints, accuracies[:, k], color=colour, label=f"{title}: accuracy")
        axes.plot(checkpoints, entropies[:, k], color=colour, ls=":", label=f"{title}: entropy")
    axes.plot(
        checkpoints,
        accuracies[:, 2],
        color=_SELECTED_COLOUR,
        lw=2,
        ls="--",
        label="Selected: accuracy",
    )


def _plot_density_weighting(results: PaperResults) -> Figure:
    figure = Figure((9, 3.2), layout="constrained")
    axes = figure.add_subplot(ylabel="Change in area, ± standard error")
    positions = np.arange(len(results.datasets))
    for method, offset, colour in zip(
        WEIGHTED_METHODS, (-0.2, 0.2), (_MIXTURE_COLOUR, _SVM_COLOUR), strict=True
    ):
        area_differences = np.array(
            [
                results.compute_areas(method, n) - results.compute_areas("adaptive", n)
                for n in results.datasets
            ]
        )
        standard_errors = area_differences.std(axis=1) / np.sqrt(
            max(area_differences.shape[1] - 1, 1)
        )
        axes.bar(
            positions + offset,
            area_differences.mean(axis=1),
            0.4,
            yerr=standard_errors,
            color=colour,
            label=TITLES[method],
        )
    axes.axhline(0, color="black", lw=0.8)
    axes.set_xticks(positions, results.datasets)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure
