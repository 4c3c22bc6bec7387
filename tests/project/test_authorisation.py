"""What an owner, a guest and a model may change."""

import polars as pl
import pytest

from rarefind import Project, RarefindError
from rarefind.errors import StaleActionError
from rarefind.project.preconditions import Preconditions
from rarefind.project.store.entries import Actor


@pytest.fixture
def project(parcels_csv):
    with Project.create(parcels_csv.with_suffix(".rarefind"), parcels_csv) as project:
        yield project


def teach_as_author(project, author, item, label):
    with Project.open(project.path, author=author) as other:
        return other.teach(item, label)


def export_authors(project):
    project.export(path := project.path.with_name("out.csv"), labelled_only=True)
    return pl.read_csv(path).select("rarefind_id", "rarefind_author").rows()


@pytest.mark.parametrize("later_label", ["box", "tube", "anvil"])
def test_decision_survives_later_answers(project, later_label):
    teach_as_author(project, "Ann", 1, "box")
    project.decide(1, "tube")
    action = teach_as_author(project, "Bob", 1, later_label)
    project.as_guest("cy").teach(1, later_label)
    assert (project.labels, project.disagreements()) == ({"1": "tube"}, {})
    assert ("decision on it stands" in action.text) == (later_label != "tube")
    assert project.teach(1, "letter").text == "Decided item 1 as letter"
    assert project.labels == {"1": "letter"}


def test_decision_without_other_answers_survives_a_majority(project):
    project.decide(1, "tube")
    teach_as_author(project, "Ann", 1, "box"), teach_as_author(project, "Bob", 1, "box")
    with (
        Project.open(project.path, author="Bob") as bob,
        pytest.raises(RarefindError, match="decided"),
    ):
        bob.junk(1)
    assert project.labels == {"1": "tube"}


@pytest.mark.parametrize("method", ["teach", "skip", "junk", "clear"])
def test_guest_cannot_change_junk_of_owner(project, method):
    project.junk(1)
    arguments = {"teach": (1, "box"), "clear": ([1],)}.get(method, (1,))
    with pytest.raises(RarefindError, match="as junk"):
        getattr(project.as_guest("cy"), method)(*arguments)
    assert project.item(1).standing == "junk"


def test_guest_cannot_redo_junk_over_label_of_owner(project):
    owner_undo = project.teach(1, "box") and project.undo()
    guest = project.as_guest("cy")
    guest_undo = guest.junk(1) and guest.undo()
    project.teach(1, "box")
    for number in guest_undo.number, owner_undo.number:
        with pytest.raises(RarefindError, match="guest"):
            guest.undo(number)
    assert project.labels == {"1": "box"}


def test_guest_is_rejected_for_every_owner_action(project, tmp_path):
    project.teach(1, "box"), project.teach(2, "tube")
    guest = project.as_guest("cy")
    actions = [
        lambda: guest.append(pl.read_csv(guest.locate_source().path).head(3)),
        lambda: guest.decide(3, "box"),
        lambda: guest.rename("box", "crate"),
        lambda: guest.merge("box", "tube"),
        lambda: guest.mark("box", True),
        lambda: guest.describe("box", "square"),
        lambda: guest.set_role("depot", "ignored"),
        lambda: guest.set_overlap(0.5),
        lambda: guest.invite("dee"),
        lambda: guest.import_labels(pl.DataFrame({"id": [5], "label": ["box"]})),
    ]
    for action in actions:
        with pytest.raises(RarefindError, match="A guest cannot"):
            action()
    assert len(project.history()) == 2


def test_model_can_only_add_its_answers(project):
    with pytest.raises(RarefindError, match="A model cannot"):
        project.annotation_store.append_entry(
            "label", {"items": {"1": "box"}}, "model", actor=Actor("m", "model")
        )


def test_guest_with_name_of_owner_is_another_actor(project):
    with Project.open(project.path, author="Olga") as olga:
        action = olga.teach(1, "box")
        guest = olga.as_guest("Olga")
        for number in None, action.number:
            with pytest.raises(RarefindError, match=r"nothing to undo|only their own"):
                guest.undo(number)
        guest.teach(1, "tube")
    assert project.disagreements() == {"1": {"Olga": "box", "Olga (guest)": "tube"}}


def test_names_that_differ_in_case_have_one_vote(project):
    teach_as_author(project, "Bob", 1, "box")
    teach_as_author(project, "Ann", 1, "tube"), teach_as_author(project, "ANN", 1, "tube")
    assert project.disagreements() == {"1": {"Bob": "box", "Ann": "tube"}}
    assert project.labels == {"1": "box"}
    project.invite("Cy"), project.uninvite("cy")
    assert not project.annotation_store.state.votes.guest_names


def test_export_names_the_unnamed_owner(project):
    project.teach(1, "box"), project.teach(2, "box"), project.junk(3)
    teach_as_author(project, "Ann", 2, "box")
    assert export_authors(project) == [(1, "owner"), (2, "owner, Ann"), (3, "owner")]


def test_guest_view_has_its_own_actor_and_shares_the_backend(project):
    guest = project.as_guest("cy")
    assert project.teach(1, "box").author_role == "owner"
    assert (project.status(wait=False).can_undo, guest.status(wait=False).can_undo) == (True, False)
    assert guest.teach(2, "tube").author == "cy"
    assert guest.backend is project.backend and guest.labels == project.labels


@pytest.mark.parametrize("operation", ["rename", "append", "undo_append"])
def test_preconditions_apply_only_to_their_view(project, parcels_csv, operation):
    rows = pl.read_csv(parcels_csv)
    project.teach(1, "box"), project.append(rows.head(2))
    perform_action = {
        "rename": lambda view: view.rename("box", "crate"),
        "append": lambda view: view.append(rows.tail(3)),
        "undo_append": lambda view: view.undo(),
    }[operation]
    stale = Preconditions(items={"1": ("unlabelled", None)})
    with project.require_preconditions(stale, None) as view:
        with pytest.raises(StaleActionError, match="Item 1 was labelled box"):
            perform_action(view)
        assert perform_action(project).number == 3
