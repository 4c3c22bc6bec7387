"""Typed text is saved as typed, and neither it nor a double click acts as a shortcut."""

import pytest
from playwright.sync_api import expect

from rarefind.bench.browser import wait_for_item

SHORTCUT_NAMES = ["-1", "1", "1st", "+", "-", "?x", "2 b", "[1]", "]", "/tmp", ".5", "=0"]


def get_descriptions(project):
    traits = project.annotation_store.state.get_label_classes(["wren", "crow"])
    return [trait.description for trait in traits.values()]


@pytest.mark.parametrize("quick_keys", [False, True])
def test_name_that_starts_with_a_shortcut_is_saved_as_typed(
    labelled_project, open_page, quick_keys
):
    page = open_page(labelled_project, quick_keys=quick_keys)
    expected_labels, item = dict(labelled_project.labels), wait_for_item(page)
    for name in SHORTCUT_NAMES:
        if quick_keys:
            page.keyboard.press("Space")
        page.keyboard.type(f"{name}\n")
        expected_labels[item] = name
        item = wait_for_item(page, previous_id=item)
    assert (labelled_project.labels, labelled_project.status().junk) == (expected_labels, 0)


@pytest.mark.parametrize("view", ["label", "search/50"])
@pytest.mark.parametrize("quick_keys", [False, True])
def test_slow_typing_with_the_focus_outside_the_box_is_text(
    labelled_project, open_page, view, quick_keys
):
    page = open_page(labelled_project, view, quick_keys)
    if view != "label":
        page.locator(".tile").first.click()
    item = wait_for_item(page)
    page.locator(".stage h2").click()
    page.keyboard.type("-1\n", delay=700)
    expect(page.locator("#bar")).to_contain_text(f"Labelled item {item} as -1")
    assert labelled_project.status().junk == 0


def test_quick_keys_act_in_one_stroke_once_turned_on(labelled_project, open_page):
    page = open_page(labelled_project, quick_keys=False)
    first_item = wait_for_item(page)
    page.keyboard.press("2")
    expect(page.locator(".picker")).to_contain_text("For 2 to give crow, turn on the quick keys")
    page.keyboard.press("F2")
    page.keyboard.press("2")
    second_item = wait_for_item(page, previous_id=first_item)
    expect(page.get_by_role("combobox")).not_to_be_focused()
    page.keyboard.press("Delete")
    wait_for_item(page, previous_id=second_item)
    assert (labelled_project.labels[first_item], labelled_project.item(second_item).standing) == (
        "crow",
        "junk",
    )


def test_first_character_of_a_known_class_is_not_a_quick_key(labelled_project, open_page):
    names = ["-1", "1st", "?x"]
    for row, name in enumerate(names, 10):
        labelled_project.teach(row, name)
    page = open_page(labelled_project)
    expected_labels, item = dict(labelled_project.labels), wait_for_item(page)
    for name in names:
        page.keyboard.type(f"{name}\n")
        expected_labels[item] = name
        item = wait_for_item(page, previous_id=item)
    assert labelled_project.labels == expected_labels


def test_consecutive_descriptions_are_saved_as_typed(labelled_project, open_page):
    page = open_page(labelled_project, "classes")
    expected_texts = ["[tiny] and brown, with a cocked tail", "? black / grey, and loud in a field"]
    for name, text in zip(["wren", "crow"], expected_texts, strict=True):
        page.get_by_label(f"Description of {name}").click()
        page.keyboard.type(text, delay=20)
    page.keyboard.press("Enter")
    expect(page.locator("#bar[data-state=saved]")).to_contain_text("crow")
    assert get_descriptions(labelled_project) == expected_texts


def test_description_is_queued_behind_a_save_in_flight(labelled_project, open_page):
    page, pending_routes = open_page(labelled_project, "classes"), []
    page.route("**/api/describe*", lambda route: pending_routes.append(route), times=1)
    for name, text in ("wren", "small"), ("crow", "black"):
        page.get_by_label(f"Description of {name}").click()
        page.keyboard.type(text)
    page.get_by_label("Find a class").click()
    pending_routes.pop().continue_()
    expect(page.locator("#bar[data-state=saved]")).to_contain_text("crow")
    assert get_descriptions(labelled_project) == ["small", "black"]


def test_description_keeps_its_caret_through_a_rename_and_a_failed_refresh(
    labelled_project, open_page
):
    page = open_page(labelled_project, "classes")
    page.get_by_label("Description of wren").click()
    page.keyboard.type("ad")
    page.keyboard.press("ArrowLeft")
    labelled_project.rename("wren", "tit")
    expect(page.locator(".class h2").first).to_have_text("tit")
    page.keyboard.type("b")
    page.route("**/api/classes*", lambda route: route.fulfill(status=500), times=1)
    labelled_project.teach(102, "crow")
    expect(page.locator("#bar")).to_contain_text("The server met a fault")
    page.keyboard.type("c\n")
    expect(page.locator("#bar[data-state=saved]")).to_contain_text("tit")
    assert (
        labelled_project.annotation_store.state.get_label_classes(["tit"])["tit"].description
        == "abcd"
    )


def test_inspector_keeps_typed_text_when_its_item_changes(labelled_project, open_page):
    page = open_page(labelled_project, "search/130")
    page.locator(".tile").first.click()
    wait_for_item(page)
    page.keyboard.type("gose")
    for _ in range(2):
        page.keyboard.press("ArrowLeft")
    labelled_project.teach(130, "crow")
    expect(page.get_by_role("dialog")).to_contain_text("Labelled crow")
    page.keyboard.type("o")
    expect(page.get_by_role("combobox")).to_have_value("goose")


def test_chosen_role_survives_the_change_of_another(labelled_project, open_page):
    page = open_page(labelled_project, "columns")
    choice = page.get_by_label("Role of span")
    choice.focus()
    choice.select_option("ignored")
    labelled_project.set_role("habitat", "ignored")
    expect(page.get_by_label("Role of habitat")).to_have_value("ignored")
    expect(choice).to_have_value("ignored")
    expect(choice).to_be_focused()


@pytest.mark.parametrize("is_ticked", [False, True])
def test_double_click_opens_a_tile_and_leaves_its_tick(labelled_project, open_page, is_ticked):
    page = open_page(labelled_project, "more/crow")
    tile = page.get_by_role("checkbox").first
    if is_ticked:
        tile.press("Space")
    tile.dblclick(delay=50)
    assert wait_for_item(page) == page.locator(".tile[role=checkbox]").first.get_attribute(
        "data-stop"
    )
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(int(is_ticked))


@pytest.mark.parametrize("view", ["classes", "members/crow", "search/habitat=lake"])
def test_double_click_on_a_tile_opens_it_once_and_saves_nothing(labelled_project, open_page, view):
    page, initial_history = open_page(labelled_project, view), labelled_project.history()
    page.locator(".tile").last.dblclick(delay=200)
    wait_for_item(page)
    expect(page.get_by_role("dialog")).to_have_count(1)
    assert labelled_project.history() == initial_history
