"""Answering questions in a real browser, by keyboard."""

import polars as pl
from playwright.sync_api import expect

from rarefind.bench.browser import wait_for_item
from rarefind.errors import RarefindError, SaveError


def answer_item(page, item, *keys, text=""):
    """Type `text` and press `keys` to answer `item`. Return the id of the next item."""
    page.keyboard.type(text)
    for key in keys:
        page.keyboard.press(key)
    return wait_for_item(page, previous_id=item)


def test_keyboard_creates_searches_and_assigns_classes(project, open_page):
    page = open_page(project)
    items = [wait_for_item(page)]
    expect(page.get_by_text("No classes yet")).to_be_visible()
    for text, key in [
        ("House sparrow", "Enter"),  # a new class
        ("spar", "Enter"),  # matched by a word prefix
        (" house SPARROW ", "Shift+Enter"),  # the same class after normalisation
        ("House", "Shift+Enter"),  # new, although a prefix of another name
        ("", "2"),
        ("row", "Enter"),  # new: the middle of a word is no match
    ]:
        items.append(answer_item(page, items[-1], key, text=text))
    names = ["House sparrow"] * 3 + ["House"] * 2 + ["row"]
    assert project.labels == dict(zip(items, names, strict=False))
    expect(page.locator(".tally")).to_contain_text("3classes found")
    expect(page.locator("#bar")).to_contain_text(f"SavedLabelled item {items[-2]} as rowNew class")


def test_shortcuts_accept_suggestion_skip_junk_and_undo(labelled_project, open_page):
    page, question = open_page(labelled_project), labelled_project.ask()
    assert wait_for_item(page) == question.id
    expect(page.locator(".stage h2")).to_contain_text(question.reason, ignore_case=True)
    skipped = answer_item(page, question.id, "Enter")
    assert labelled_project.labels[question.id] == question.suggested
    junk = answer_item(page, skipped, "ArrowRight")
    last = answer_item(page, junk, "Delete")
    assert [card.standing for card in labelled_project.get_cards([skipped, junk])] == [
        "skipped",
        "junk",
    ]
    assert answer_item(page, last, "ArrowLeft") == junk
    assert answer_item(page, junk, "Control+z") == skipped
    assert (
        labelled_project.status().skipped,
        labelled_project.status().junk,
        labelled_project.status().labelled,
    ) == (0, 0, 7)


def test_digit_class_name_gets_matching_shortcut(project, open_page):
    page = open_page(project)
    item = wait_for_item(page)
    for text, keys in ("7", ["Enter"]), ("", ["7", "Enter"]), (" 70", ["Enter"]), ("7", ["Enter"]):
        item = answer_item(page, item, *keys, text=text)
    assert list(project.labels.values()) == ["7", "7", "70", "7"]


def test_shortcut_is_reassigned_only_to_much_more_frequent_class(project, open_page):
    for row, name in enumerate("abcdefghijk"):
        project.teach(row, name)
    page = open_page(project)
    shortcut_names = page.locator(".picker li:has(kbd) bdi")
    expect(shortcut_names).to_have_text(list("abcdefghij"))
    project.teach_many([20, 21, 22], "k")
    project.teach_many([30, 31], "a")
    expect(page.locator(".tally")).to_contain_text("16labels")
    expect(shortcut_names).to_have_text(list("abcdefghij"))
    project.teach(23, "k")
    expect(shortcut_names).to_have_text(list("akcdefghij"))
    expect(page.locator(".picker")).to_contain_text("Key 2 no longer gives b")


def test_key_auto_repeat_saves_one_label(labelled_project, open_page):
    page = open_page(labelled_project)
    item = wait_for_item(page)
    for _ in range(3):
        page.keyboard.down("1")
        wait_for_item(page, previous_id=item)
    assert list(labelled_project.labels.items())[6:] == [(item, "wren")]


def test_input_before_item_is_displayed_does_not_label_it(labelled_project, open_page):
    page = open_page(labelled_project)
    first, pending_routes = wait_for_item(page), []
    page.route("**/api/question*", lambda route: pending_routes.append(route))
    with page.expect_request("**/api/question*"):
        page.keyboard.press("1")
    page.keyboard.type("23\ncrow")
    pending_routes.pop().continue_()
    second = wait_for_item(page, previous_id=first)
    page.keyboard.press("Enter")
    expect(page.locator(".early")).to_contain_text("before this item appeared")
    assert list(labelled_project.labels)[6:] == [first]
    page.wait_for_timeout(600)  # The page ignores Enter within 500 ms of a digit.
    with page.expect_request("**/api/question*"):
        page.keyboard.press("Enter")
    assert labelled_project.labels[second] == "crow"


def test_failed_write_is_reported_unsaved_until_retried(labelled_project, open_page, monkeypatch):
    def raise_disk_full(*_):
        raise SaveError("The disk is full.")

    page = open_page(labelled_project)
    item = wait_for_item(page)
    with monkeypatch.context() as patch:
        patch.setattr(labelled_project.annotation_store.database, "append", raise_disk_full)
        page.keyboard.press("2")
        expect(page.get_by_role("alertdialog")).to_contain_text("The disk is full.")
        expect(page.locator("#bar")).to_contain_text(f"Not savedLabel item {item} as crow")
        assert item not in labelled_project.labels
    answer_item(page, item, "Enter")
    assert labelled_project.labels[item] == "crow"


def test_retry_after_lost_response_is_idempotent(labelled_project, open_page):
    page = open_page(labelled_project)
    item = wait_for_item(page)
    handlers = [lambda route: (route.fetch(), route.abort()), lambda route: route.continue_()]
    page.route("**/api/teach*", lambda route: handlers.pop(0)(route))
    page.keyboard.press("3")
    expect(page.get_by_role("alertdialog")).to_contain_text("does not answer")
    answer_item(page, item, "Enter")
    assert [action.ids for action in labelled_project.history()].count([item]) == 1


def test_concurrent_clients_neither_lose_nor_duplicate_labels(
    labelled_project, open_page, open_url
):
    first_tab = open_page(labelled_project)
    second_tab = open_url(first_tab.url)
    first_item = wait_for_item(first_tab)
    assert wait_for_item(second_tab) == first_item
    second_item = answer_item(first_tab, first_item, "1")
    assert wait_for_item(second_tab, previous_id=first_item) == second_item
    expect(second_tab.locator("#bar")).to_contain_text("answered elsewhere")

    other_item = next(item for item in ("50", "51", "52") if item not in (first_item, second_item))
    labelled_project.teach(other_item, "tit")
    expect(first_tab.get_by_role("option", name="tit")).to_be_visible()
    assert (
        wait_for_item(first_tab) == second_item
    )  # An external label does not replace the displayed item.
    first_tab.keyboard.press("ArrowLeft")
    expect(first_tab.locator("#bar")).to_contain_text(f"Undid: Labelled item {first_item}")
    assert list(labelled_project.labels.items())[6:] == [(other_item, "tit")]


def test_question_error_is_retryable_and_exhausted_pool_is_reported(
    make_project, open_page, monkeypatch
):
    def raise_missing_source(collect):
        raise RarefindError("The source has gone.")

    project = make_project(pl.DataFrame({"grams": [9.5, 480.5, 11.5], "span": [15.5, 90.5, 14.5]}))
    project.teach_many([0, 2], "wren")
    with monkeypatch.context() as patch:
        patch.setattr(project, "ask", raise_missing_source)
        page = open_page(project)
        expect(page.get_by_text("The source has gone.")).to_be_visible()
    page.get_by_role("button", name="Try again").click()
    assert wait_for_item(page) == "1"
    page.keyboard.press("ArrowRight")
    expect(page.get_by_text("Nothing is left to ask")).to_be_visible()
    page.get_by_role("button", name="Revisit 1 skipped item").click()
    assert wait_for_item(page) == "1"


def test_audit_hides_suggestion_and_reports_intervals(labelled_project, open_page):
    page = open_page(labelled_project, "progress")
    expect(page.locator(".outlook")).to_contain_text(labelled_project.status().advice)
    page.get_by_label("Items to check").fill("100")
    page.get_by_role("button", name="Start an audit").click()
    item = wait_for_item(page)
    expect(page.locator(".tally")).to_contain_text("0 of 100")
    expect(page.locator(".suggested")).to_have_count(0)
    for _ in range(3):
        item = answer_item(page, item, "1" if int(item) < 100 else "2" if int(item) < 130 else "3")
    page.keyboard.press("[")
    expect(page.locator(".audit")).to_contain_text("3 answers, on the model of 6 labels")
    expect(page.locator(".audit tbody tr")).to_have_count(3)
    page.get_by_role("button", name="End the audit").click()
    expect(page.get_by_role("button", name="Start an audit")).to_be_visible()
    assert not labelled_project.audit().running
