"""The paper's claims, each evaluated on every data set."""

import numpy as np

from rarefind.bench.paper.trials import (
    MAIN_METHODS,
    SEQUENTIAL_METHODS,
    WEIGHTED_METHODS,
    PaperResults,
)
from rarefind.utils.arrays import Floats, Mask
from rarefind.utils.result_table import ResultTable


def evaluate_claims(results: PaperResults) -> ResultTable:
    area = {
        method: results.compute_mean_areas(method)
        for method in MAIN_METHODS + SEQUENTIAL_METHODS + WEIGHTED_METHODS
    }
    discovery = {method: results.compute_mean_areas(method, "found") for method in MAIN_METHODS}
    fixed_switch_areas = [
        area[method] for method in SEQUENTIAL_METHODS if method.startswith("s-gsseq")
    ]
    early_accuracy, final_accuracy, mean_accuracy, weights = _summarise_traces(results)
    switching_gain = mean_accuracy[:, 2] - mean_accuracy[:, :2].max(axis=1)
    claim_masks: dict[str, Mask] = {
        "adaptive is the best of Table 2's six": area["adaptive"]
        >= _max_over_methods([area[m] for m in MAIN_METHODS]),
        "adaptive beats every fixed switch point": area["adaptive"]
        > _max_over_methods(fixed_switch_areas),
        "Switching classifiers beats the SVM alone (S/GSadapt)": area["adaptive"]
        > area["s-gsadapt"],
        "Switching is within 1 point of the better classifier": switching_gain > -1,
        "Switching beats both classifiers on the same labels": switching_gain > 1e-6,
        "The mixture is the better classifier at 10 labels": early_accuracy[:, 0]
        > early_accuracy[:, 1],
        "The SVM is the better classifier at the end": final_accuracy[:, 1] > final_accuracy[:, 0],
        "S/GSadapt beats alternating (S/GSmix)": area["s-gsadapt"] > area["s-gsmix"],
        "S/GSadapt beats the bandit (S/GSonline)": area["s-gsadapt"] > area["s-gsonline"],
        "S/GSadapt beats every fixed switch point": area["s-gsadapt"]
        > _max_over_methods(fixed_switch_areas),
        "Likelihood weighs more in the first 20 questions than the last 20": weights[:, 0]
        > weights[:, 1],
        "G/G discovers fastest of the six": discovery["g-g"]
        >= _max_over_methods([*discovery.values()]),
        "S/S discovers slowest of the six": -discovery["s-s"]
        >= _max_over_methods([-f for f in discovery.values()]),
        "Density-weighted uncertainty does harm": area["adaptive-dwu"] < area["adaptive"],
        "Density-weighted likelihood does harm": area["adaptive-dwl"] < area["adaptive"],
    }
    dataset_names = np.array(results.datasets)
    dwl, dwu = (
        np.mean(
            [results.get_series(method, name, "weights")[..., 2].mean() for name in dataset_names]
        )
        for method in WEIGHTED_METHODS
    )
    return ResultTable(
        "The paper's claims",
        [
            {
                "claim": claim,
                "holds on": f"{holds.sum()} of {len(dataset_names)}",
                "not on": ", ".join(dataset_names[~holds]),
            }
            for claim, holds in claim_masks.items()
        ],
        f"These compare means, significant or not. The mean weight was {dwl:.2f} for DWL and "
        f"{dwu:.2f} for DWU (published: 0.19 and 0.25; an even share is 0.33).",
    )


def get_checkpoint_accuracies(results: PaperResults, name: str) -> tuple[Floats, Floats]:
    """Return the checkpoint steps, and the accuracy of the mixture, SVM and selected classifier."""
    checkpoints = results.get_series("adaptive", name, "tested")[0]
    selected_accuracy = results.get_series("adaptive", name, "accuracy").mean(axis=0)[
        checkpoints - 1
    ]
    classifier_accuracies = results.get_series("adaptive", name, "accuracies").mean(axis=0)
    return checkpoints, np.column_stack([classifier_accuracies, selected_accuracy])


def _max_over_methods(scores: list[Floats]) -> Floats:
    return np.asarray(np.max(scores, axis=0))


def _summarise_traces(results: PaperResults) -> list[Floats]:
    """Return per data set: accuracies at 10 labels, final and mean; early and late weights."""
    rows = []
    for name in results.datasets:
        checkpoints, accuracies = get_checkpoint_accuracies(results, name)
        weight = results.get_series("adaptive", name, "weights")[..., 0].mean(axis=0)
        mean_accuracy = np.trapezoid(accuracies, checkpoints, axis=0) / np.ptp(checkpoints)
        early_accuracy = accuracies[checkpoints <= 10][-1]
        rows.append(
            (
                early_accuracy,
                accuracies[-1],
                mean_accuracy,
                [weight[:20].mean(), weight[-20:].mean()],
            )
        )
    return [np.array(column) for column in zip(*rows, strict=True)]
