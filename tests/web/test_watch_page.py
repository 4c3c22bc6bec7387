import threading
from contextlib import ExitStack

import pytest

from rarefind.project.live.run import StreamRunner
from rarefind.project.project import Project
from rarefind.sources.spec import SourceSpec
from rarefind.web.host import serve_in_background
from rarefind.web.server import create_routers, get_template_name


@pytest.fixture
def open_watch_page(open_url, tmp_path):
    with ExitStack() as stack:

        def serve_stream(source, rate):
            stream_project = Project.create_live(
                tmp_path / "w.rarefind", SourceSpec(str(source)), rate=rate
            )
            run = StreamRunner(stack.enter_context(stream_project), lambda _: None, lambda _: None)
            thread = threading.Thread(target=run.watch_to_end, args=(None, True))
            thread.start()
            stack.callback(thread.join)
            stack.callback(run.stop_event.set)
            return stream_project, open_url(
                stack.enter_context(
                    serve_in_background(
                        create_routers(stream_project), get_template_name(stream_project)
                    )
                )
            )

        yield serve_stream


def answer_item(page, item, label, container="main"):
    page.wait_for_selector(f'{container} .desk[aria-busy="false"][data-item="{item}"]')
    page.wait_for_timeout(400)
    page.keyboard.type(label)
    with page.expect_response("**/api/teach*"):
        page.keyboard.press("Enter")


def test_watch_page_shows_questions_and_alarms_for_labelled_classes(open_watch_page, tmp_path):
    (log := tmp_path / "log.csv").touch()
    stream_project, page = open_watch_page(log, rate=1)
    page.get_by_text("No question is waiting").wait_for()
    log.write_text("ms,note\n20,<img src=x>\n900,<b>late</b>\n")
    page.get_by_text("<img src=x>").first.wait_for()
    answer_item(page, 0, "fine")
    answer_item(page, 1, "<i>slow")
    assert page.get_by_label("<i>slow is unusual").is_checked()
    assert not page.get_by_label("fine is unusual").is_checked()

    with log.open("a") as log_file:
        log_file.write("880,<b>late</b>\n")
    page.get_by_role("link", name="Alarms").click()
    page.locator('.tile[data-stop="2"]').click()
    answer_item(page, 2, "fine", container="dialog")
    assert stream_project.labels == {"0": "fine", "1": "<i>slow", "2": "fine"}

    page.get_by_role("link", name="Questions").click()
    with page.expect_response("**/api/mark*"):
        page.get_by_label("<i>slow is unusual").click()
    assert stream_project.annotation_store.state.compute_unusual_flags() == {
        "fine": False,
        "<i>slow": False,
    }
    with page.expect_response("**/api/undo*"):
        page.get_by_role("button", name="Undo").click()
    assert stream_project.annotation_store.state.compute_unusual_flags() == {
        "fine": False,
        "<i>slow": True,
    }
    assert len(stream_project.labels) == 3
    page.get_by_text("Undid: Marked").wait_for()
    page.get_by_role("button", name="Undo").click()
    page.wait_for_selector('.desk[data-item="2"]')


def test_clip_plays_with_anomalous_region_outlined(open_watch_page, video_directory):
    _, page = open_watch_page(video_directory / "take-0.mp4", rate=1)
    page.wait_for_selector(".screen .outline")
    page.get_by_role("button", name="Play").click()
    # The middle frame shows for a tenth of a second, so watch every paint and do not poll.
    assert page.evaluate(
        """async () => {
            for (let paints = 0; paints < 1200; paints++) {
                if (document.querySelector('.screen img[style*="-50%"]')) return true;
                await new Promise(requestAnimationFrame);
            }
        }"""
    )
    assert page.locator(".controls bdi").inner_text() == "0:00 to 0:01 in take-0.mp4"


def test_timeline_lists_events_and_opens_clips(make_project, open_page, video_directory):
    project = make_project(video_directory)
    project.teach_many([f"take-0.mp4@{second}" for second in (0, 1, 2, 3, 6, 7)], "normal")
    project.teach_many(["take-0.mp4@4", "take-0.mp4@5"], "dash")
    page = open_page(project, "timeline")
    page.get_by_text("4 events").wait_for()
    page.locator('[data-clip="take-2.mp4@5"]').click()
    page.wait_for_selector("dialog .outline")
    screen, outline = (
        page.locator(f"dialog {selector}").bounding_box() for selector in (".screen", ".outline")
    )
    assert outline["y"] + outline["height"] < screen["y"] + screen["height"] / 2
    answer_item(page, "take-2.mp4@5", "cyclist", container="dialog")
    assert project.labels["take-2.mp4@5"] == "cyclist"
