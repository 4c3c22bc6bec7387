"""The anomaly detectors, by name. Each has its own module, and detects one type of anomaly."""

from typing import Any

from rarefind.anomaly.detectors.dense_clusters import DenseClusterDetector
from rarefind.anomaly.detectors.extreme_values import ExtremeValueDetector
from rarefind.anomaly.detectors.isolated_clusters import IsolatedClusterDetector
from rarefind.anomaly.detectors.rare_categories import RareCategoryDetector
from rarefind.anomaly.detectors.relation_violations import RelationViolationDetector
from rarefind.anomaly.protocol import AnomalyDetector

DETECTORS: dict[str, type[AnomalyDetector[Any]]] = {
    detector.name: detector
    for detector in (
        ExtremeValueDetector,
        IsolatedClusterDetector,
        DenseClusterDetector,
        RelationViolationDetector,
        RareCategoryDetector,
    )
}
"""The order breaks ties between groups with equal evidence."""
