import re

import pytest

from rarefind.project.results import Discovery
from rarefind.web.overview import build_discovery_curve
from rarefind.web.pages import format_percent
from rarefind.web.report import render_report


def extract_text(html):
    return " ".join(re.sub(r"(?s)<style.*</style>|<[^>]*>", " ", html).split())


def test_report_is_self_contained_and_omits_directory_paths(labelled_project, tmp_path):
    html = render_report(labelled_project)
    assert not re.search(r"<script|<link|url\(|(src|href)=\"(?!data:)", html)
    assert str(tmp_path) not in html


def test_report_lists_classes_and_stopping_advice(labelled_project):
    text = extract_text(render_report(labelled_project))
    for row in "wren 1 2 100 71%", "crow 3 2 30 21%", "swan 5 2 10 7.1%":
        assert row in text
    assert "No audit has checked them" in text
    assert labelled_project.status().advice.split(":")[0] in text


def test_report_includes_audit_upper_bound(labelled_project):
    labelled_project.start_audit(20)
    for question in labelled_project.questions(20):
        labelled_project.teach(question.id, labelled_project.item(question.id).predicted)
    assert (
        f"At most {format_percent(labelled_project.audit().unfound_share)} of the pool"
        in extract_text(render_report(labelled_project))
    )


def test_report_renders_without_labels(project):
    assert "No labels yet" in render_report(project)


def test_discovery_curve_steps_up_at_each_discovery():
    geometry = build_discovery_curve(
        [Discovery(1, 1, "wren", "0"), Discovery(5, 2, "swan", "9")], label_count=8
    )
    assert geometry.dots == [(10, 75), (50, 50)]
    assert geometry.path == "M0 100H10.0V75.0H50.0V50.0H80.00"


@pytest.mark.parametrize(
    ("share", "text"),
    [(0, "0%"), (0.1, "10%"), (1, "100%"), (0.99999, "99.9%"), (5e-8, "0.000005%")],
)
def test_format_percent_does_not_round_to_0_or_100(share, text):
    assert format_percent(share) == text
