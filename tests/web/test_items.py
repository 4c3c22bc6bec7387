"""Each kind of item is rendered correctly, and its content is HTML-escaped."""

import numpy as np
import polars as pl
import pytest
from PIL import Image
from playwright.sync_api import expect

from rarefind.bench.browser import wait_for_item
from rarefind.bench.signals import write_faulty_signal
from rarefind.bench.synthetic import make_panel_image
from rarefind.web.report import render_report

MARKUP = "\"'><img src=x onerror=document.title='ran'><script>document.title='ran'</script>{{7*7}}"
OVERFLOW_CHECK_SCRIPT = "document.querySelector('main').scrollWidth > innerWidth"


def test_row_view_shows_anomalous_cell_first_with_neighbours(make_project, open_page):
    values = np.random.default_rng(0).normal(size=(300, 200)).round(3)
    values[299, 150] = 42.5
    values[299, :150] = values[299, 151:] = 0.25
    project = make_project(pl.DataFrame(values))
    for number in range(80):
        project.teach(number, f"kind {number:02d} of many")
    page = open_page(project)
    item = wait_for_item(page)
    expect(page.get_by_role("option")).to_have_count(81)
    expect(page.get_by_role("button", name="Skip")).to_be_in_viewport()
    page.keyboard.type("ki 79")
    expect(page.get_by_role("option")).to_have_count(2)
    page.keyboard.press("Enter")
    wait_for_item(page, previous_id=item)
    assert project.labels[item] == "kind 79 of many"

    page.keyboard.press("/")
    page.get_by_role("textbox").fill("column_150>40")
    page.keyboard.press("Enter")
    page.locator(".tile").click()
    rows = page.locator(".cells tbody tr")
    expect(rows).to_have_count(8)
    expect(page.locator(".listed dt").first).to_have_text("column_0")
    expect(rows.first).to_contain_text("column_15042.5")
    expect(rows.first.locator(".here")).to_have_count(1)
    expect(rows.first.locator(".near")).to_have_count(3)
    page.keyboard.press("+")
    expect(rows).to_have_count(200)


def test_long_text_is_collapsed_above_nearest_labelled_texts(make_project, open_page):
    rng, words = np.random.default_rng(0), ["my", "card", "was", "lost", "late", "refund", "fee"]
    project = make_project(
        pl.DataFrame({"body": [" ".join(rng.choice(words, 900)) for _ in range(30)]})
    )
    project.teach(0, "complaint")
    page = open_page(project)
    item = wait_for_item(page)
    expect(page.locator(".prose p")).to_have_text(project.item(item).cells[0].value)
    expect(page.locator(".near-texts")).to_be_in_viewport()
    collapsed_height = page.locator(".prose").bounding_box()["height"]
    page.keyboard.press("+")
    assert page.locator(".prose").bounding_box()["height"] > 2 * collapsed_height


def test_image_is_displayed_zoomable_and_embedded_in_report(make_project, open_page, tmp_path):
    (directory := tmp_path / "pictures").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 255, (12, 30, 40, 3))):
        Image.fromarray(pixels.astype("uint8")).save(directory / f"no. {number} & #more.png")
    project = make_project(directory)
    project.teach(project.ask().id, "static")
    page = open_page(project)
    wait_for_item(page)
    assert page.locator(".subject").evaluate("p => p.naturalWidth / p.naturalHeight") == 4 / 3
    expect(page.locator(".pictures li")).to_contain_text("static")
    page.keyboard.press("+")
    initial_width = page.locator(".zoom img").bounding_box()["width"]
    page.keyboard.press("+")
    assert page.locator(".zoom img").bounding_box()["width"] > 1.4 * initial_width
    page.keyboard.press("-")  # zooms out here, and must not mark the item behind as junk
    assert project.status().junk == 0
    assert 'src="data:image/' in render_report(project)


def test_embedding_items_display_companion_table_row(make_project, open_page, tmp_path):
    np.save(tmp_path / "vectors.npy", np.random.default_rng(0).normal(size=(20, 16)))
    titles = pl.DataFrame({"title": [f"paper-{n}" for n in range(20)], "year": range(2000, 2020)})
    page = open_page(make_project(titles, embeddings=str(tmp_path / "vectors.npy")))
    expect(page.locator(".stage")).to_contain_text(f"paper-{wait_for_item(page)}")


def test_user_text_is_escaped_and_fits_narrow_viewport(make_project, open_page, tmp_path):
    rows = {
        "id": [f"{MARKUP}{n}" for n in range(30)],
        f"column {MARKUP}": [f"cell {n % 3}{MARKUP}" for n in range(30)],
        "__proto__": np.random.default_rng(0).normal(size=30),
    }
    pl.DataFrame(rows).write_parquet(tmp_path / "odd.parquet")
    project = make_project(
        tmp_path / "odd.parquet", id="id", roles={f"column {MARKUP}": "category"}
    )
    for name in f"class/#%{MARKUP}", "constructor":
        project.teach(project.ask().id, name)
    project.start_audit(10)
    project.teach(project.ask().id, "constructor")
    page = open_page(project)
    page.set_viewport_size({"width": 390, "height": 800})

    def assert_escaped(expected_text):
        expect(page.locator("body")).to_contain_text(expected_text)
        assert page.locator("body script, img[src=x]").count() == 0
        assert page.title() != "ran"

    for text in f"column {MARKUP}", f"class/#%{MARKUP}", f"Item {MARKUP}":
        assert_escaped(text)
    for view in "Classes", "Map", "Review", "Progress", "Classes":
        page.get_by_role("link", name=view, exact=True).click()
        assert_escaped(f"class/#%{MARKUP}")
        assert not page.evaluate(OVERFLOW_CHECK_SCRIPT)
    page.get_by_role("button", name="More like this").first.click()
    assert_escaped(f"More like class/#%{MARKUP}")
    (report := tmp_path / "report.html").write_text(render_report(project), "utf-8")
    page.goto(report.as_uri())
    assert_escaped(f"class/#%{MARKUP}")


def test_anomalous_image_region_is_highlighted(open_page, make_project, tmp_path):
    (directory := tmp_path / "panels").mkdir()
    for index in range(16):
        image, defect_position = make_panel_image(index == 15, index)
        image.resize((1000, 750)).save(directory / f"{index}.jpg")
    project = make_project(directory)
    project.teach_many([f"{index}.jpg" for index in range(15)], "sound")
    page = open_page(project)
    expect(page.locator(".region")).to_be_visible()
    region_box, image_box = (
        page.locator(selector).bounding_box() for selector in (".region", ".subject")
    )
    scale = min(image_box["width"] / 1000, image_box["height"] / 750)
    for axis, dimension, pixels, fraction in zip(
        "xy", ("width", "height"), (1000, 750), defect_position, strict=True
    ):
        defect_coordinate = (
            image_box[axis] + image_box[dimension] / 2 + (fraction - 0.5) * pixels * scale
        )
        assert region_box[axis] < defect_coordinate < region_box[axis] + region_box[dimension]


@pytest.mark.parametrize("task", ["telemetry", "sound"])
def test_signal_window_is_plotted_and_events_are_listed(open_page, make_project, tmp_path, task):
    spec, truth = write_faulty_signal(task, 0, tmp_path)
    project = make_project(spec.path, signal=spec.signal)
    names = project.backend.kind.read_ground_truth(project.source, truth)
    classes = dict(zip(project.source.column("stretch"), names, strict=True))
    for _ in range(10):
        project.teach(id := project.ask().id, classes[id])
    page = open_page(project)
    expect(page.locator(".traces polyline")).to_have_count(1 if task == "sound" else 3)
    if task == "sound":
        page.wait_for_function("() => document.querySelector('audio').duration > 1")
    page.get_by_role("link", name="Timeline").click()
    expect(page.get_by_text("the model's finds first")).to_be_visible()
