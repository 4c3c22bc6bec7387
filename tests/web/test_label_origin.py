"""The page names items by the table's id, and shows where each label came from."""

import polars as pl
import pytest
from playwright.sync_api import expect

from rarefind import Project
from rarefind.bench.browser import wait_for_item


def test_page_displays_id_column_first(make_project, open_page):
    table = pl.DataFrame({"id": range(1, 61), "kg": [index * 37 % 41 + 0.5 for index in range(60)]})
    page = open_page(make_project(table))
    row = int(wait_for_item(page))
    expect(page.locator(".stage header")).to_contain_text(f"id {row + 1} (row {row})")
    page.keyboard.type("light\n")
    expect(page.locator("#bar")).to_contain_text(f"Labelled id {row + 1} (row {row}) as light")
    page.evaluate("location.hash = 'search/25'")
    expect(page.locator(".tile .id").first).to_have_text("id 25 (row 24)")


def test_answer_to_rotated_log_is_rejected(make_project, open_page, tmp_path):
    def write_log(day):
        lines = (f"2026-03-0{day} 10:00:{n:02} INFO request {n} ok\n" for n in range(60))
        (tmp_path / "app.log").write_text("".join(lines))

    write_log(1)
    page = open_page(project := make_project(tmp_path / "app.log"))
    item = wait_for_item(page)
    write_log(2)
    project.backend.check_source()
    project.item(item)  # Another tab has seen the new content.
    page.keyboard.type("disk error\n")
    expect(page.locator("#bar")).to_contain_text("has other content")
    assert project.labels == {}


def test_undo_key_reverts_upload(project, open_page, tmp_path):
    (tmp_path / "labels.csv").write_text("id,label\n100,crow\n101,crow\n")
    (tmp_path / "data-2.csv").write_text("grams,span,habitat\n9.5,14.5,hedge\n")
    page = open_page(project)
    item = wait_for_item(page)
    page.keyboard.type("wren\n")
    wait_for_item(page, previous_id=item)
    for index, name, text in (0, "data-2.csv", "Appended"), (1, "labels.csv", "Imported 2 labels"):
        page.get_by_role("button", name="Add").click()
        page.locator("input[type=file]").nth(index).set_input_files(tmp_path / name)
        expect(page.locator("#bar")).to_contain_text(text)
        wait_for_item(page)
        page.keyboard.press("Control+z")
        expect(page.locator("#bar")).to_contain_text(f"Undid: {text}")
        assert (project.labels, project.build_status().items) == ({item: "wren"}, 140)


def test_proposed_class_is_shown_until_the_model_is_withdrawn(project, open_page):
    truth = ["wren"] * 100 + ["crow"] * 30 + ["goose"] * 10
    project.consult(lambda request: truth[int(request.id)], 50, "tiny")
    for item, label in [pair for pair in project.guesses().items() if pair[1] != "goose"][:12]:
        project.annotation_store.record_answers("label", {item: label})
    page = open_page(project)
    expect(page.get_by_role("option").filter(has_text="goose").last).to_contain_text("proposed")
    page.evaluate("location.hash = 'classes'")
    expect(page.locator(".class", has_text="goose")).to_contain_text("Proposed by the model")
    page.evaluate("location.hash = 'map'")
    expect(page.locator(".legend")).to_contain_text("goose")
    page.evaluate("location.hash = 'review'")
    answer = page.locator(".history li", has_text="tiny (model)").first
    expect(answer.locator("s")).to_have_count(0)
    project.withdraw_guesses()
    expect(answer.locator("s")).to_have_count(1)


@pytest.mark.parametrize("width", [1280, 1000, 360])
def test_author_name_is_not_clipped(project, open_page, width):
    with Project.open(project.path, author="Night shift") as named:
        page = open_page(named)
        page.set_viewport_size({"width": width, "height": 800})
        wait_for_item(page)
        assert page.locator("#identity bdi").evaluate("e => e.scrollWidth <= e.clientWidth")
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
