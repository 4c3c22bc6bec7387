"""A self-contained HTML page with a scan's detections and the model's topics."""

from collections import Counter
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from rarefind.project.events.model import EventModel
from rarefind.project.events.scan import ScanResult
from rarefind.web.colours import get_class_colour
from rarefind.web.pages import render_page

N_FEATURED = 12  # Detections displayed in detail, in addition to the top few of each class.
N_FEATURED_PER_CLASS = 2
MAX_TABLE_ROWS = 200


def render_scan_report(scan: ScanResult) -> str:
    model = scan.model
    view = import_module(f"rarefind.web.events.{model.adapter.view}")
    colours = {name: get_class_colour(index) for index, name in enumerate(model.event_classes, 1)}
    colours[model.typical] = get_class_colour(0)
    rows, class_counts, featured_rows = scan.rows(), Counter[str](), []
    for row, detection in zip(rows, scan.detections, strict=True):
        class_counts[detection.label] += 1
        if row["rank"] <= N_FEATURED or class_counts[detection.label] <= N_FEATURED_PER_CLASS:
            featured_rows.append(
                row | view.build_detection_context(detection, colours[detection.label])
            )
    return render_page(
        "events/report.html",
        scan=scan,
        model=model,
        name=Path(scan.source).resolve().name,
        colours=colours,
        featured_rows=featured_rows,
        table_rows=rows[:MAX_TABLE_ROWS],
        topics=_build_topic_contexts(model, view),
        view_name=model.adapter.view,
        legend=view.LEGEND,
        format_timestamp=format_timestamp,
    )


def format_timestamp(seconds: float) -> str:
    """Format `seconds` as [h:]m:ss.s.

    >>> format_timestamp(4.26), format_timestamp(59.97), format_timestamp(3725)
    ('0:04.3', '1:00.0', '1:02:05.0')
    """
    minutes, tenths = divmod(round(10 * seconds), 600)
    prefix = f"{minutes // 60}:{minutes % 60:02}" if minutes >= 60 else minutes
    return f"{prefix}:{tenths / 10:04.1f}"


def _build_topic_contexts(model: EventModel, view: Any) -> list[dict[str, Any]]:
    """Return template data for the event topics, then the typical topics by descending size."""
    topic_model = model.topic_model
    sizes = topic_model.topic_sizes_[: topic_model.n_topics]
    order = [*range(len(sizes), len(topic_model.alpha_)), *np.argsort(-sizes)[: np.sum(sizes >= 1)]]
    contexts = []
    for k in order:
        is_event = k >= len(sizes)
        topic = {
            "label": model.event_classes[k - len(sizes)] if is_event else model.typical,
            "share": None if is_event else sizes[k] / sizes.sum(),
        }
        contexts.append(topic | view.build_topic_context(model, k))
    return contexts
