"""Recovery from input errors, stale tabs, lost responses and server restarts."""

import polars as pl
import pytest
from playwright.sync_api import expect

from rarefind.bench.browser import wait_for_item
from rarefind.web.host import serve_in_background
from rarefind.web.server import create_routers, get_template_name


def locate_status_message(page):
    return page.locator("#bar .message")


def locate_selected_option(page):
    return page.locator('[role=option][aria-selected="true"] .chip')


def block_status_polling(page):
    page.route("**/api/status*", lambda route: route.fulfill(status=500))


def test_skip_in_stale_tab_is_rejected_and_next_item_is_shown(labelled_project, open_page):
    page = open_page(labelled_project)
    item = wait_for_item(page)
    block_status_polling(page)
    labelled_project.teach(item, "crow")
    page.keyboard.press("ArrowRight")
    expect(locate_status_message(page)).to_contain_text(f"Item {item} was labelled crow elsewhere")
    assert wait_for_item(page, item) != item and labelled_project.labels[item] == "crow"


def test_stale_shortcut_does_not_recreate_renamed_class(labelled_project, open_page):
    page = open_page(labelled_project)
    item = wait_for_item(page)
    block_status_polling(page)
    labelled_project.rename("crow", "raven")
    page.keyboard.press("2")
    expect(locate_status_message(page)).to_contain_text("The class crow is now raven")
    wait_for_item(page)
    page.wait_for_timeout(1100)
    page.keyboard.press("2")
    wait_for_item(page, item)
    assert (labelled_project.labels[item], labelled_project.status().classes_found) == ("raven", 3)
    labelled_project.merge("raven", "swan")
    page.unroute("**/api/status*")
    expect(page.get_by_role("option", name="raven")).to_have_count(0)
    page.keyboard.press(".")
    expect(page.get_by_role("heading", name="More like swan")).to_be_visible()


def test_selection_and_colours_persist_after_external_merge(labelled_project, open_page):
    page = open_page(labelled_project)
    wait_for_item(page)
    swan = page.locator("[role=option]:not(.suggested)", has_text="swan")
    colour = swan.locator(".swatch").get_attribute("style")
    for _ in range(3):
        page.keyboard.press("ArrowDown")
    labelled_project.merge("wren", "crow")
    expect(page.get_by_role("option", name="wren")).to_have_count(0)
    expect(swan).to_have_attribute("aria-selected", "true")
    expect(swan.locator(".swatch")).to_have_attribute("style", colour)


def test_unassigned_digit_does_not_start_class_name(labelled_project, open_page):
    page = open_page(labelled_project)
    item = wait_for_item(page)
    page.keyboard.type("41\n")
    wait_for_item(page, item)
    assert (labelled_project.labels[item], len(labelled_project.labels)) == ("wren", 7)


def test_undo_after_reload_reverts_only_latest_action_of_tab(labelled_project, open_page):
    page, items = open_page(labelled_project), [None]
    for _ in range(3):
        items.append(wait_for_item(page, items[-1]))
        page.keyboard.press("1")
    wait_for_item(page, items[-1])
    labelled_project.teach(0, "crow")
    page.reload()
    wait_for_item(page)
    page.get_by_role("button", name="Undo").dblclick(delay=150)
    expect(locate_status_message(page)).to_contain_text(f"Undid: Labelled item {items[-1]} as")
    page.wait_for_timeout(300)
    assert (
        list(labelled_project.labels)[6:] == items[1:-1] and labelled_project.labels["0"] == "crow"
    )


def test_lost_response_is_reported_saved_after_confirmation(labelled_project, open_page):
    page = open_page(labelled_project)
    item = wait_for_item(page)
    page.route("**/api/teach*", lambda route: (route.fetch(), route.abort()))
    page.keyboard.press("2")
    page.get_by_role("alertdialog", name="Not confirmed").wait_for()
    page.keyboard.press("Escape")
    expect(locate_status_message(page)).to_contain_text(f"SavedLabelled item {item} as crow")


def test_stalled_request_times_out(labelled_project, open_page):
    page = open_page(labelled_project)
    wait_for_item(page)
    page.evaluate("{ const t = AbortSignal.timeout; AbortSignal.timeout = ms => t(ms / 20) }")
    page.route("**/api/teach*", lambda route: None)
    page.keyboard.press("2")
    page.get_by_role("alertdialog", name="Not confirmed").wait_for()


def test_tab_resumes_after_server_restart(labelled_project, open_url):
    labelled_project.backend.load_model()
    with serve_in_background(
        create_routers(labelled_project), get_template_name(labelled_project)
    ) as old_url:
        item = wait_for_item(page := open_url(old_url))
    page.keyboard.press("2")
    page.get_by_role("alertdialog").wait_for()
    port = int(old_url.split(":")[2].split("/")[0])
    with serve_in_background(
        create_routers(labelled_project), get_template_name(labelled_project), port=port
    ) as new_url:
        expect(page.get_by_role("alertdialog")).to_contain_text("started again")
        assert item not in labelled_project.labels and new_url != old_url
        open_url(new_url)
        wait_for_item(page, item)
        assert (labelled_project.labels[item], page.url) == ("crow", new_url)


def test_dialog_keeps_label_on_skip_shows_errors_and_supports_undo(labelled_project, open_page):
    page = open_page(labelled_project, "search/130")
    page.locator(".tile").first.click()
    wait_for_item(page)
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("dialog")).to_have_count(0)
    page.locator(".tile").first.click()
    wait_for_item(page)
    page.keyboard.type("x" * 201 + "\n")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("limit is 200")
    assert labelled_project.labels["130"] == "swan"
    labelled_project.teach(130, "crow", key="page-other:1")
    expect(page.get_by_role("dialog")).to_contain_text("Labelled crow")
    expect(page.locator(".next-undo")).to_have_attribute(
        "title", "Undo “Labelled item 130 as crow”"
    )
    page.keyboard.press("Control+z")
    expect(page.get_by_role("dialog")).to_contain_text("Labelled swan")


def test_select_all_labels_items_and_undo_restores_selection(labelled_project, open_page):
    page = open_page(labelled_project, "more/swan")
    page.get_by_role("checkbox").first.wait_for()
    page.wait_for_timeout(300)
    page.get_by_role("button", name="Tick all in view").click()
    selected_count = page.get_by_role("checkbox", checked=True).count()
    page.keyboard.press("Enter")
    expect(page.locator(".known .tile")).to_have_count(4)
    assert len(labelled_project.labels) == 6 + selected_count > 6
    page.keyboard.press("Control+z")
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(selected_count)


def test_search_paginates_and_persists_after_reload(labelled_project, open_page):
    page = open_page(labelled_project, "search")
    page.get_by_role("textbox").fill("habitat=hedge")
    page.keyboard.press("Enter")
    page.get_by_text("The first 60 of 100 matches").wait_for()
    page.reload()
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".tile", has_text="hedge")).to_have_count(100)
    page.get_by_role("textbox").fill("gramms>5")
    page.keyboard.press("Enter")
    page.get_by_text("Did you mean 'grams'?").wait_for()


def test_double_click_ends_audit_once_and_keeps_completed_audits(labelled_project, open_page):
    for _ in range(2):
        labelled_project.start_audit(9)
        labelled_project.teach(labelled_project.ask().id, "wren")
    page = open_page(labelled_project, "progress")
    page.get_by_role("button", name="End the audit").dblclick(delay=200)
    expect(locate_status_message(page)).to_contain_text("Ended the audit")
    expect(page.get_by_role("heading", name="1 answer, on the model of")).to_have_count(2)
    expect(page.get_by_text("not estimated")).to_have_count(4)
    assert labelled_project.history(1)[0].kind == "end_audit"


def test_uploaded_data_and_labels_are_exported_with_predictions(
    labelled_project, open_page, tmp_path
):
    page = open_page(labelled_project)
    for title, text, expected_message in [
        ("More data", "grams,span,habitat\n9.5,14,hedge\n", "(1 items)"),
        ("More data", "colour\nred\n", "Not saved"),
        ("Labels", "ID;Label\n140;wren\n0;crow\n", "Imported 1 label, and skipped 1 answered"),
    ]:
        page.reload()
        page.get_by_role("button", name="Add").click()
        file = {"name": "../new.csv", "mimeType": "text/csv", "buffer": text.encode()}
        page.locator(".upload", has_text=title).locator("input").first.set_input_files(file)
        expect(locate_status_message(page)).to_contain_text(expected_message)
    assert len([*tmp_path.glob("*new.csv")]) == 1
    page.get_by_role("button", name="Export").click()
    page.get_by_label("Only the rows").check()
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    rows = pl.read_csv(download.value.path())
    assert len(rows) == 7 and rows["rarefind_label"].equals(rows["rarefind_predicted"])


@pytest.mark.parametrize("size", [(640, 360), (360, 640), (640, 400)])
def test_item_and_long_class_names_fit_small_viewport(labelled_project, open_page, size):
    labelled_project.rename(
        "crow", name := "a very long name for a class that differs only at its end: B"
    )
    page = open_page(labelled_project)
    page.set_viewport_size(dict(zip(["width", "height"], size, strict=True)))
    wait_for_item(page)
    stage, answers = (page.locator(selector).bounding_box() for selector in (".stage", ".answers"))
    assert stage["height"] > 200
    assert (
        stage["x"] + stage["width"] <= answers["x"] or stage["y"] + stage["height"] <= answers["y"]
    )
    fits_width_script = "e => e.scrollWidth <= e.clientWidth"
    assert page.get_by_role("option").get_by_text(name).last.evaluate(fits_width_script)
    assert page.locator("html").evaluate(fits_width_script)
