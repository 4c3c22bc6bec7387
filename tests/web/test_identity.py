"""Each tab keeps and displays one identity, and offers only the controls that it may use."""

from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from rarefind import Project
from rarefind.bench.browser import wait_for_item
from rarefind.web.host import serve_in_background
from rarefind.web.server import create_routers, get_template_name


def serve_project(project, port=0):
    project.backend.load_model()
    return serve_in_background(
        create_routers(project),
        get_template_name(project),
        port=port,
        resolve_guest=project.find_guest_by_token,
    )


def get_guest_url(address, token):
    return f"{address.partition('?')[0]}?token={token}"


def wait_for_polls(page, poll_count=2):
    for _ in range(poll_count):
        page.wait_for_event("response", lambda response: "api/status" in response.url)


def test_owner_tab_takes_only_the_owner_token_after_a_restart(labelled_project, open_url):
    with serve_project(labelled_project) as old_address:
        guest = open_url(guest_url := get_guest_url(old_address, labelled_project.invite("Bo")))
        wait_for_item(guest)
        item = wait_for_item(owner := open_url(old_address))
    with serve_project(labelled_project, urlsplit(old_address).port) as new_address:
        expect(owner.locator(".offline")).to_contain_text("started again")
        wait_for_polls(owner)
        assert owner.url == old_address
        open_url(new_address)
        expect(owner).to_have_url(new_address)
        owner.keyboard.type("rook\n")
        wait_for_item(owner, previous_id=item)
        assert (labelled_project.labels[item], labelled_project.history(1)[0].author) == (
            "rook",
            "",
        )
        assert guest.url == guest_url


def test_owner_tab_rejects_the_token_of_another_author(labelled_project, open_url):
    with serve_project(labelled_project) as old_address:
        wait_for_item(old_tab := open_url(old_address))
    with (
        Project.open(labelled_project.path, author="Ann") as named_project,
        serve_project(named_project, urlsplit(old_address).port) as new_address,
    ):
        expect(open_url(new_address).locator("#identity")).to_have_text("Annowner")
        wait_for_polls(old_tab)
        assert old_tab.url == old_address
        expect(old_tab.locator(".offline")).to_contain_text("the same name")


def test_revoked_guest_receives_no_token_and_sees_error(labelled_project, open_url):
    with serve_project(labelled_project) as address:
        wait_for_item(open_url(address))
        wait_for_item(open_url(get_guest_url(address, labelled_project.invite("Cy"))))
        wait_for_item(
            guest := open_url(guest_url := get_guest_url(address, labelled_project.invite("Bo")))
        )
        labelled_project.uninvite("Bo")
        expect(guest.get_by_role("main")).to_contain_text("Your link no longer works")
        wait_for_polls(guest)
        assert guest.url == guest_url
        expect(guest.locator("body")).not_to_contain_text("started again")
        expect(guest.locator(".desk, nav a")).to_have_count(0)
        guest.reload()
        expect(guest.get_by_role("main")).to_contain_text("link no longer works")


def test_revoked_guest_cannot_retry_label(labelled_project, open_url):
    with serve_project(labelled_project) as address:
        item = wait_for_item(
            guest := open_url(get_guest_url(address, labelled_project.invite("Bo")))
        )
        guest.route("**/api/status*", lambda route: route.fulfill(status=500))
        labelled_project.uninvite("Bo")
        guest.keyboard.type("rook\n")
        expect(guest.locator("#bar .message")).to_contain_text(
            f"Not savedLabel item {item} as rook. Your link no longer works"
        )
        expect(guest.get_by_role("alertdialog")).to_have_count(0)


@pytest.mark.parametrize("width", [1280, 900, 360])
def test_badge_names_the_author_once_the_project_is_shared(labelled_project, open_url, width):
    with serve_project(labelled_project) as address:
        wait_for_item(owner := open_url(address))
        expect(owner.locator("#identity")).to_be_hidden()
        name = "Bartholomew Featherstonehaugh the Third"
        guest = open_url(get_guest_url(address, labelled_project.invite(name)))
        for page, expected_text in (owner, "Owner"), (guest, f"{name}guest"):
            page.set_viewport_size({"width": width, "height": 700})
            expect(page.locator("#identity")).to_have_text(expected_text)
            expect(page.locator("#identity")).to_be_in_viewport(ratio=1)
            assert page.locator("html").evaluate("e => e.scrollWidth <= e.clientWidth")


def test_guest_sees_no_owner_control_in_any_view(labelled_project, open_url):
    guest_token = labelled_project.invite("Bo")
    labelled_project.skip(50, key="page-owner:1")
    controls_by_view = {
        "classes": ["Rename or merge", "Key of wren", "Description of wren", "Add", "Export"],
        "columns": ["Role of span"],
        "review/skipped": ["Return them all to the pool"],
        "progress": ["Export or report", "Start an audit"],
        "review/history": ["Undo"],
    }
    with serve_project(labelled_project) as address:
        owner, guest = open_url(address), open_url(get_guest_url(address, guest_token))
        for view, names in controls_by_view.items():
            for page in owner, guest:
                page.evaluate("view => (location.hash = view)", view)
                page.locator(f".{view.partition('/')[0]}-view :is(.panel, .tile)").first.wait_for()
            for name in names:
                selector = f':is(button:text-is("{name}"), [aria-label="{name}"]):enabled:visible'
                expect(owner.locator(selector)).not_to_have_count(0)
                expect(guest.locator(selector)).to_have_count(0)
        expect(owner.locator("#bar button")).to_be_enabled()
        expect(guest.locator("#bar button")).to_be_disabled()
