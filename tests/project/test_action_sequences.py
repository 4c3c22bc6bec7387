"""Seeded sequences of actions by owners, guests and a model match a simple reference model."""

import random
from collections import Counter
from itertools import count

import polars as pl
import pytest

from rarefind import Project, RarefindError
from rarefind.project.store.entries import Actor

NAMES = "a", "b", "c", "d"
OWNER = "", "owner"
ACTORS = OWNER, OWNER, ("Ann", "owner"), ("ann", "owner"), ("Ann", "guest"), ("cy", "guest")
OPERATIONS = ["teach"] * 7 + ["undo", "undo_number"] * 3 + ["rename", "merge"] * 2
OPERATIONS += ["decide", "decide", "junk", "clear", "import", "append", "guess", "withdraw"]


class ReferenceModel:
    """The acknowledged actions, which refer to classes by identity."""

    def __init__(self):
        self.actions = {}

    def replay_actions(self):
        self.votes, self.decisions, self.junk, self.model_labels = {}, {}, {}, {}
        self.names, self.merges, self.row_count, undone = {}, {}, 6, set()
        for number, (kind, *fields) in sorted(self.actions.items(), reverse=True):
            if kind == "undo" and number not in undone:
                undone.add(fields[0])
        for number, (kind, *fields) in sorted(self.actions.items()):
            if kind == "label":
                self.names.setdefault(*fields[1])
            if number not in undone and kind != "undo":
                getattr(self, f"apply_{kind}")(*fields)

    def resolve_class(self, identity):
        return self.resolve_class(self.merges[identity]) if identity in self.merges else identity

    def apply_label(self, item, label_class, actor, is_decision):
        self.junk.pop(item, None)
        votes = self.votes.setdefault(item, {})
        if is_decision:
            self.decisions[item] = label_class[0], actor
        if not is_decision or set(votes) <= {actor}:
            votes[actor] = label_class[0]

    def apply_clear(self, item):
        for table in self.votes, self.decisions, self.junk:
            table.pop(item, None)

    def apply_junk(self, item, actor):
        self.apply_clear(item)
        self.junk[item] = actor

    def apply_rename(self, identity, name, same_name_class):
        self.names[identity := self.resolve_class(identity)] = name
        if same_name_class:
            self.apply_merge(same_name_class, identity)

    def apply_merge(self, source, target):
        if (source := self.resolve_class(source)) != (target := self.resolve_class(target)):
            self.merges[source] = target

    def apply_append(self):
        self.row_count += 2

    def apply_guess(self, item):
        self.model_labels[item] = None

    def apply_withdraw(self):
        self.model_labels = {}

    def list_votes(self, item):
        return [self.resolve_class(vote) for vote in self.votes.get(item, {}).values()]

    def list_acceptable_labels(self, item):
        """A merge can turn votes into a tie or a majority, which the next vote resolves."""
        if item in self.decisions:
            return {self.names[self.resolve_class(self.decisions[item][0])]}
        votes = self.list_votes(item)
        winners = votes if self.merges else [Counter(votes).most_common(1)[0][0]]
        return {self.names[vote] for vote in winners}

    def is_decision(self, item, actor):
        if item in self.decisions:
            return actor in (OWNER, self.decisions[item][1])
        return actor == OWNER and bool(set(self.votes.get(item, ())) - {OWNER})

    def get_protected_answers(self, actor):
        """Return the answers that `actor` may not change if they are a guest."""
        votes = {(i, a) for i, votes in self.votes.items() for a in votes if a != actor}
        return votes | {("junk", i) for i, a in self.junk.items() if a != actor} | {*self.decisions}


def take_snapshot(project):
    state = project.annotation_store.state
    answers = list(project.labels.items()), list(state.junk), project.disagreements()
    return *answers, project.guesses(), project.build_status().items


def perform_operation(operation, project, actor, reference, rng, frames):
    """Return the action that `project` saved, and the same for the reference model."""
    item, name, other_name = str(rng.randrange(6)), rng.choice(NAMES), rng.choice(NAMES)

    def get_identity(name):
        label_class = project.annotation_store.state.classes.find_by_name(name)
        return label_class and label_class.identity

    match operation:
        case "teach" | "decide":
            is_decision = operation == "decide" or reference.is_decision(item, actor)
            action = (project.decide if operation == "decide" else project.teach)(item, name)
            return action, ("label", item, (get_identity(name), name), actor, is_decision)
        case "import":
            action = project.import_labels(pl.DataFrame({"id": [item], "label": [name]}))
            return action, ("label", item, (get_identity(name), name), actor, False)
        case "junk":
            return project.junk(item), ("junk", item, actor)
        case "clear":
            return project.clear([item]), ("clear", item)
        case "rename":
            is_voted = any(get_identity(other_name) in reference.list_votes(i) for i in "012345")
            fields = get_identity(name), other_name, is_voted and get_identity(other_name)
            return project.rename(name, other_name), ("rename", *fields)
        case "merge":
            fields = get_identity(name), get_identity(other_name)
            return project.merge(name, other_name), ("merge", *fields)
        case "append":
            return project.append(next(frames)), ("append",)
        case "guess":
            project.annotation_store.append_entry(
                "guess", {"items": {item: name}}, "model", None, Actor("m", "model")
            )
            return project.history(1)[0], ("guess", item)
        case "withdraw":
            return project.withdraw_guesses(), ("withdraw",)
    number = rng.choice([*reference.actions] or [0]) if operation == "undo_number" else None
    target = project.annotation_store.find_undo_target(number)
    assert number or (target.author.lower(), target.actor.role) == (actor[0], actor[1])
    return project.undo(number), ("undo", target.number)


@pytest.mark.parametrize("seed", range(10))
def test_action_sequence_matches_reference_model(tmp_path, seed):
    rng, reference, path = random.Random(seed), ReferenceModel(), tmp_path / "p.rarefind"
    frames = (pl.DataFrame({"kg": [index + 0.25, index + 0.75]}) for index in count(100))
    Project.create(path, pl.DataFrame({"kg": [index + 0.5 for index in range(6)]})).close()
    projects = {name: Project.open(path, author=name) for name in ("", "Ann", "ann")}
    reference.replay_actions()
    for _ in range(150):
        (name, role), operation = rng.choice(ACTORS), rng.choice(OPERATIONS)
        project = projects[""].as_guest(name) if role == "guest" else projects[name]
        actor = name.lower(), role
        before, protected = take_snapshot(project), reference.get_protected_answers(actor)
        try:
            action, fields = perform_operation(operation, project, actor, reference, rng, frames)
        except RarefindError:
            assert take_snapshot(project) == before
            continue
        reference.actions[action.number] = fields
        if operation not in ("guess", "undo", "undo_number") and rng.random() < 0.2:
            reference.actions[project.undo().number] = "undo", action.number
            assert take_snapshot(project) == before
        reference.replay_actions()
        assert role != "guest" or protected <= reference.get_protected_answers(actor)
        assert project.labels.keys() == reference.votes.keys()
        for item, label in project.labels.items():
            assert label in reference.list_acceptable_labels(item)
        identities = {vote for item in reference.votes for vote in reference.list_votes(item)}
        assert len({reference.names[identity] for identity in identities}) == len(identities)
        assert project.annotation_store.state.junk.keys() == reference.junk.keys()
        assert project.guesses().keys() == reference.model_labels.keys()
        assert project.build_status().items == reference.row_count
    with Project.open(path) as reopened:
        for project in projects.values():
            assert take_snapshot(project) == take_snapshot(reopened)
            project.close()
