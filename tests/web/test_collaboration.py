from playwright.sync_api import expect

from rarefind import Project
from rarefind.web.host import serve_in_background
from rarefind.web.server import create_routers, get_template_name


def test_overlap_question_is_blind_and_owner_resolves_disagreement(project, open_url):
    with Project.open(project.path, author="ann") as ann:
        ann.teach(100, "crow")
    project.describe("crow", "<b>Black</b> all over")
    project.set_overlap(1)
    project.backend.load_model()
    with serve_in_background(
        create_routers(project),
        get_template_name(project),
        resolve_guest=project.find_guest_by_token,
    ) as address:
        guest = open_url(f"{address.partition('?')[0]}?token={project.invite('bo')}")
        expect(guest.get_by_role("heading", name="A second opinion")).to_be_visible()
        expect(guest.get_by_text("<b>Black</b> all over")).to_be_visible()
        expect(guest.get_by_role("button", name="Export")).to_be_hidden()
        guest.wait_for_timeout(600)  # The page briefly ignores key presses on a new item.
        guest.keyboard.type("rook")
        guest.keyboard.press("Enter")
        expect(guest.get_by_text("kept for review").first).to_be_visible()
        owner = open_url(address)
        owner.get_by_role("link", name="Review").click()
        owner.get_by_role("link", name="Agreement").click()
        owner.get_by_role("listitem").filter(has_text="bo").get_by_role("button").click()
        expect(owner.get_by_text("No disagreement is open")).to_be_visible()
    assert project.labels == {"100": "rook"}
