"""The classes, search, review, map, progress and columns views, in a real browser."""

import polars as pl
from playwright.sync_api import expect

from rarefind.bench.browser import ANSWER_DELAY_MS, wait_for_item
from rarefind.project.review.stopping import StoppingAdvice
from rarefind.web.report import render_report


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def assert_saved(page, text):
    expect(page.locator("#bar[data-state=saved]")).to_contain_text(text)


def test_rename_and_merge_show_label_count_and_support_undo(labelled_project, open_page):
    page, initial_labels = open_page(labelled_project, "classes"), labelled_project.labels
    expect(page.locator(".class").first).to_contain_text("100 predicted")
    for name, expected_preview, expected_message in (
        ("tit", "changes 2 labels", "Renamed"),
        ("CROW", "join the 2", "Merged"),
    ):
        page.get_by_role("button", name="Rename or merge").first.press("Enter")
        page.keyboard.type(name)
        expect(page.get_by_role("dialog")).to_contain_text(expected_preview)
        press_keys(page, "Enter")
        assert_saved(page, expected_message)
        expect(page.locator(".class h2").first).to_have_text(name.lower())
    assert labelled_project.status().classes == {"crow": 4, "swan": 2}
    for expected_message in "Undid: Merged", "Undid: Renamed":
        press_keys(page, "Control+z")
        assert_saved(page, expected_message)
    assert labelled_project.labels == initial_labels


def test_classes_view_sorts_and_filters(labelled_project, open_page):
    page = open_page(labelled_project, "classes")
    page.get_by_label("Order").select_option("Rarest first")
    expect(page.locator(".class h2")).to_have_text(["swan", "crow", "wren"])
    page.keyboard.type("CR")
    press_keys(page, "ArrowDown", "Enter")
    expect(page.get_by_role("heading", name="More like crow")).to_be_visible()


def test_select_all_excludes_items_outside_viewport(labelled_project, open_page):
    page = open_page(labelled_project, "more/wren")
    page.set_viewport_size({"width": 900, "height": 520})
    expect(page.get_by_role("checkbox").first).to_be_focused()
    page.wait_for_timeout(3 * ANSWER_DELAY_MS)
    press_keys(page, "a")
    expect(page.get_by_role("checkbox").first).to_be_checked()
    expect(page.get_by_role("checkbox").last).not_to_be_checked()


def test_more_like_view_labels_selection_in_one_action(labelled_project, open_page):
    page = open_page(labelled_project, "more/crow")
    expect(page.get_by_role("checkbox").first).to_be_focused()
    candidate_ids = page.get_by_role("checkbox").evaluate_all("all => all.map(t => t.dataset.stop)")
    press_keys(page, "Space", "ArrowRight", "ArrowRight", "Space", "Enter")
    assert_saved(page, "Labelled 2 items as crow")
    assert labelled_project.history()[0].ids == [candidate_ids[0], candidate_ids[2]]
    expect(page.get_by_role("checkbox").first).to_be_focused()
    assert page.get_by_role("checkbox").first.get_attribute("data-stop") not in candidate_ids


def test_search_result_can_be_labelled(labelled_project, open_page):
    page = open_page(labelled_project)
    wait_for_item(page)
    press_keys(page, "/")
    expect(page.get_by_role("textbox", name="Search")).to_be_focused()
    page.keyboard.type("habitat=lake\n")
    expect(page.get_by_text("10 matches")).to_be_visible()
    press_keys(page, "ArrowRight", "ArrowRight", "Enter")
    item = wait_for_item(page)
    page.keyboard.type("goose\n")
    assert_saved(page, "as goose")
    assert (labelled_project.labels[item], int(item) >= 130) == ("goose", True)
    expect(page.locator(".tile:focus")).to_contain_text("goose")


def test_review_view_lists_suspected_label_error_and_relabels(labelled_project, open_page):
    labelled_project.teach_many(range(2, 40), "wren")
    labelled_project.teach(50, "swan")
    page = open_page(labelled_project, "review")
    expect(page.locator(".history li")).to_have_count(5)
    press_keys(page, "2")
    expect(page.locator('[data-stop="50"]')).to_contain_text("swanmodel:wren")
    press_keys(page, "1")
    expect(page.locator(".history li")).to_have_count(5)
    press_keys(page, "ArrowDown", "Enter")
    assert wait_for_item(page) == "50"
    page.keyboard.type("wren\n")
    assert_saved(page, "item 50 as wren")
    page.get_by_role("button", name="Undo").and_(page.locator(".history *")).last.click()
    assert_saved(page, "Undid: Labelled 2 items as wren")
    assert (labelled_project.labels["50"], "0" in labelled_project.labels) == ("wren", False)


def test_map_opens_item_by_click_or_key(labelled_project, open_page):
    page = open_page(labelled_project, "map")
    box = page.locator("canvas").bounding_box()
    point = labelled_project.map()[-1]
    x, y = 18 + point.x * (box["width"] - 36), 18 + point.y * (box["height"] - 36)
    page.locator("canvas").click(position={"x": x, "y": y})
    clicked_item = wait_for_item(page)
    assert labelled_project.item(clicked_item).predicted == point.predicted
    press_keys(page, "Escape", "ArrowLeft" if point.x > 0.5 else "ArrowRight", "Enter")
    assert wait_for_item(page, previous_id=clicked_item) != clicked_item


def test_export_dialog_downloads_labels_and_report(labelled_project, open_page):
    page = open_page(labelled_project)
    page.get_by_role("button", name="Export").click()
    page.get_by_label("Only the rows that you have answered").check()
    with page.expect_download() as labels:
        page.get_by_role("button", name="CSV").click()
    assert labels.value.suggested_filename == "birds-labels.csv"
    assert pl.read_csv(labels.value.path())["rarefind_label"].to_list() == [
        *labelled_project.labels.values()
    ]
    with page.expect_download() as report:
        page.get_by_role("button", name="Report").click()
    assert "swan" in report.value.path().read_text()


def test_discovery_forecast_appears_in_page_and_report(labelled_project, open_page, monkeypatch):
    monkeypatch.setattr(
        "rarefind.project.review.stopping.compute_stopping_advice",
        lambda *_: StoppingAdvice(0.042, "could_stop", "You may stop."),
    )
    page = open_page(labelled_project)
    expect(page.locator(".tally")).to_contain_text("You may stop.")
    page.locator(".tally").click()
    expect(page.locator(".outlook")).to_contain_text("You may stop.4.2%chance that the next 25")
    assert "<b>4.2%</b>" in render_report(labelled_project)


def test_every_view_renders_without_labels(project, open_page):
    page = open_page(project)
    wait_for_item(page)
    for text in (
        "No classes yet",
        "140 items",
        "Find any item",
        "Nothing has happened",
        "Your labels stay when a role changes",
        "Am I done?",
    ):
        press_keys(page, "]")
        expect(page.locator("main")).to_contain_text(text)
    press_keys(page, "?")
    expect(page.get_by_role("dialog", name="Keys")).to_be_visible()


def test_active_search_targets_one_class_until_stopped(labelled_project, open_page):
    page = open_page(labelled_project, "classes")
    page.locator('[data-stop="Collect swan"]').click()
    expect(page.locator(".stage h2")).to_have_text("The likeliest to be swan")
    expect(page.locator(".aim")).to_contain_text("Collecting swan2 so far.")
    expect(page.locator(".desk")).to_have_attribute(
        "data-item", labelled_project.ask(collect="swan").id
    )
    labelled_project.teach(139, "swan")
    expect(page.locator(".aim")).to_contain_text("3 so far.")
    page.get_by_role("button", name="Stop collecting").click()
    expect(page.locator(".aim")).to_have_count(0)
    expect(page.locator(".desk")).to_have_attribute("data-item", labelled_project.ask().id)


def test_columns_view_changes_role_and_supports_undo(labelled_project, open_page):
    page, labels = open_page(labelled_project, "columns"), labelled_project.labels
    page.get_by_label("Role of span").select_option("ignored")
    page.get_by_role("button", name="Change").click()
    page.get_by_text("Changed the role of span to ignored").wait_for()
    assert (labelled_project.get_roles()["span"], labelled_project.labels) == ("ignored", labels)
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_label("Role of span")).to_have_value("number")


def test_assigned_shortcut_persists_across_tabs(labelled_project, open_page):
    name = labelled_project.discovery()[0].name
    open_page(labelled_project, "classes").get_by_label(f"Key of {name}").select_option("7")
    other_tab = open_page(labelled_project, "classes")
    expect(other_tab.get_by_label(f"Key of {name}")).to_have_value("7")
