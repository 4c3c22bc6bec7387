"""The project report, a self-contained HTML page."""

from collections import defaultdict
from datetime import date
from pathlib import Path

from rarefind.project.project import Project
from rarefind.project.results import Point
from rarefind.web.overview import build_overview
from rarefind.web.pages import encode_data_url, render_page

THUMBNAIL_SIZE = 192
MAP_WIDTH, MAP_HEIGHT = 900, 420


def render_report(project: Project) -> str:
    """Return the classes with examples, the discovery curve, the map and the audit, as HTML."""
    classes, status = project.classes(), build_overview(project, wait=True)
    thumbnail_urls = {
        card.id: encode_data_url(image_bytes)
        for summary in classes
        for card in summary.examples
        if card.has_picture and (image_bytes := project.render_picture(card.id, THUMBNAIL_SIZE))
    }
    return render_page(
        "report.html",
        status=status,
        source=Path(status.source).name,
        audits=project.audits(),
        agreement=project.agreement(),
        imported_count=project.count_imported_labels(),
        today=date.today(),
        classes=sorted(classes, key=lambda summary: -summary.predicted),
        found={proposed.name: proposed for proposed in status.proposed_classes}
        | {details.name: details for details in status.classes},
        pictures=thumbnail_urls,
        layers=_build_map_layers(project.map()) if classes else [],
        map_size=(MAP_WIDTH, MAP_HEIGHT),
    )


def _build_map_layers(points: list[Point]) -> list[tuple[str | None, str]]:
    """Return (class name, SVG path) pairs, largest first so that rare classes are drawn on top."""
    segments_by_class = defaultdict(list)
    for point in points:
        segment = f"M{MAP_WIDTH * point.x:.0f} {MAP_HEIGHT * point.y:.0f}h0"
        segments_by_class[point.label or point.predicted].append(segment)
    return [
        (name, "".join(segments_by_class[name]))
        for name in sorted(segments_by_class, key=lambda n: -len(segments_by_class[n]))
    ]
