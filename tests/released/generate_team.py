"""Build the project whose log has every kind of entry of format 2. `generate.py` calls this."""

from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest

from rarefind import Project
from rarefind.project.store.ledger import as_guest
from rarefind.project.team.consulting import NotSent

from .snapshots import GUEST_TOKENS

PROJECT_PATH = Path("team.rarefind")
CLASS_NAMES = ["letter", "box", "tube", "anvil"]


def build_team_project():
    rng = np.random.default_rng(0)
    class_indices = np.repeat(range(4), [120, 50, 20, 10])  # First ids: 0, 120, 170 and 190.
    centres = np.array([[20, 20], [400, 40], [150, 100], [5000, 30]])
    weight, length = (centres[class_indices] * rng.normal(1, 0.05, (200, 2))).round(2).T
    depot = rng.choice(["north", "south"], 200)
    parcels = pl.DataFrame({"weight": weight, "length": length, "depot": depot})
    parcels = pl.concat([parcels, parcels[199]])  # Row 200 is a duplicate of row 199.
    parcels.write_csv("original.csv")
    true_labels = [CLASS_NAMES[index] for index in [*class_indices, 3]]

    with (
        Project.create(PROJECT_PATH, "original.csv") as owner,
        Project.open(PROJECT_PATH, author="Day shift") as day_shift,
        Project.open(PROJECT_PATH, author="day SHIFT") as day_shift_recased,
        Project.open(PROJECT_PATH, author="Night shift") as night_shift,
    ):
        add_basic_entries(owner)
        add_votes(owner, day_shift, day_shift_recased, night_shift, true_labels)
        add_class_edits(owner, night_shift)
        add_model_labels(owner, true_labels)
        add_audits(owner, true_labels)
        owner.teach_many([199, 200], "anvil")
        owner.clear([199])
        # Without rows 0 and 200, the label of 0 is unmatched and that of 200 moves to 199.
        parcels[1:200].reverse().write_csv("parcels.csv")
        owner.relink("parcels.csv")
        Path("original.csv").unlink()
        parcels[[0, 120, 170]].with_columns(pl.col("weight") + 0.5).write_csv("appended.csv")
        owner.append("appended.csv")
        owner.teach(202, "box")


def undo_and_redo(project, action):
    return project.undo(project.undo(action.number).number)


def add_basic_entries(owner):
    owner.teach(0, "letter")
    owner.teach_many([120, 121], " Box ")
    owner.teach(122, "BOX")
    owner.rename("Box", "box")
    owner.teach(170, "tube")
    owner.teach(190, "anvil")
    owner.teach(1, "box", key="request-1")
    owner.teach(1, "letter")
    owner.undo(owner.teach(2, "mistake").number)
    undo_and_redo(owner, owner.teach(3, "letter"))
    for apply_status, first_id in (owner.skip, 4), (owner.junk, 7):
        apply_status(first_id)
        owner.undo(apply_status(first_id + 1).number)
        undo_and_redo(owner, apply_status(first_id + 2))
    owner.teach_many([10, 11, 12], "letter")
    owner.clear([10])
    owner.undo(owner.clear([11]).number)
    undo_and_redo(owner, owner.clear([12]))
    owner.import_labels(
        pl.DataFrame({"id": [0, 13, 123, 171], "label": ["box", "Letter", "box", "tube"]})
    )
    owner.undo(owner.import_labels(pl.DataFrame({"id": [14], "label": ["parcel"]})).number)
    owner.undo(owner.set_role("length", "ignored").number)
    undo_and_redo(owner, owner.set_role("depot", "ignored"))


def add_votes(owner, day_shift, day_shift_recased, night_shift, true_labels):
    # Item 20: authors that differ only in case disagree. Item 21: they form a majority.
    day_shift.teach(20, "letter")
    day_shift_recased.teach(20, "box")
    night_shift.teach(21, "box")
    day_shift.teach(21, "letter")
    day_shift_recased.teach(21, "letter")
    # Items 22 to 25: a decision that holds, is erased by a later vote, is undone, is redone.
    for item_id in range(22, 27):
        day_shift.teach(item_id, "box")
        night_shift.teach(item_id, "letter")
    owner.decide(22, "letter")
    owner.decide(23, "letter")
    day_shift_recased.teach(23, "tube")
    owner.undo(owner.decide(24, "letter").number)
    undo_and_redo(night_shift, night_shift.decide(25, "letter"))
    owner.teach(26, "letter")  # An unnamed owner decides by relabelling.

    with patch("secrets.token_urlsafe", side_effect=GUEST_TOKENS):
        owner.invite("Guest A")
        owner.invite("Guest B")
    with as_guest("Guest A"):
        owner.teach(124, "box")
        owner.teach(170, "box")
        owner.teach(27, "anvil")
        owner.undo()
    with as_guest("Guest B"):
        owner.teach(124, "box")
    owner.uninvite("Guest B")

    owner.undo(owner.set_overlap(0.5).number)
    undo_and_redo(owner, owner.set_overlap(1))
    for _ in range(2):
        (question,) = night_shift.questions(1, record=True)
        assert question.criterion == "overlap"
        night_shift.teach(question.id, true_labels[int(question.id)])
    night_shift.undo(night_shift.skip(night_shift.ask().id).number)
    undo_and_redo(night_shift, night_shift.skip(night_shift.ask().id))
    owner.set_overlap(0)


def add_class_edits(owner, night_shift):
    # A rename releases "tube", which then names a second class that is merged into the first.
    owner.describe("tube", "A rolled poster")
    owner.rename("tube", "cylinder")
    night_shift.teach(172, "tube")
    owner.describe("tube", "The second class of this name")
    owner.merge("tube", "cylinder")
    owner.teach(173, "tube")
    owner.undo(owner.merge("tube", "letter").number)
    # An undone rename also applies to the later entries that used the new name.
    rename = owner.rename("anvil", "ingot")
    owner.teach(191, "ingot")
    owner.mark("ingot", True)
    owner.undo(rename.number)
    owner.teach(192, "ingot")
    undo_and_redo(owner, owner.rename("ingot", "bar"))
    owner.teach(125, "crate")
    undo_and_redo(owner, owner.merge("crate", "box"))
    # An undone merge leaves later labels in the target class.
    owner.teach(126, "carton")
    merge = owner.merge("carton", "box")
    owner.teach(127, "box")
    owner.undo(merge.number)

    owner.mark("box", False)
    owner.undo(owner.mark("cylinder", False).number)
    undo_and_redo(owner, owner.mark("carton", False))
    owner.assign_key("anvil", 9)
    owner.undo(owner.assign_key("box", 8).number)
    undo_and_redo(owner, owner.assign_key("cylinder", 1))
    owner.describe("letter", "Flat, and under 100 g")
    owner.undo(owner.describe("letter", "A replaced description").number)
    undo_and_redo(owner, owner.describe("anvil", "Über 1 kg"))


def add_model_labels(owner, true_labels):
    def reject_request(request):
        raise NotSent("The endpoint is unavailable.")

    def label_request(request):
        return None if request.id.endswith("7") else true_labels[int(request.id)]

    owner.consult(lambda request: "wrong", calls=3, name="first model")
    undo_and_redo(owner, owner.withdraw_guesses())
    with pytest.raises(NotSent):
        owner.consult(reject_request, calls=1, name="second model")
    owner.consult(label_request, calls=30, name="second model")
    owner.undo(owner.withdraw_guesses().number)
    while not owner.agreement().trusted:
        (question,) = owner.questions(1, record=True)
        owner.teach(question.id, true_labels[int(question.id)])


def add_audits(owner, true_labels):
    owner.undo(owner.start_audit(20).number)
    undo_and_redo(owner, owner.start_audit(20))
    for _ in range(8):
        question = owner.ask()
        owner.teach(question.id, true_labels[int(question.id)])
    owner.undo(owner.end_audit().number)
    undo_and_redo(owner, owner.end_audit())
