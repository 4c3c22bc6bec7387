"""Annotators' votes, owners' decisions and model labels, each stored separately."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from rarefind.project.store.classes import LabelClass
from rarefind.project.store.entries import Actor
from rarefind.utils.column_names import normalise_name


class ModelLabel(NamedTuple):
    """A model's label. `label` is None if the model was unsure, or if no reply arrived.

    `label_class` is None for a class that only the model has proposed.
    """

    label: str | None
    model: str
    label_class: LabelClass | None = None


class LabelDecision(NamedTuple):
    label_class: LabelClass
    actor: Actor


@dataclass
class AnnotatorVotes:
    """`by_item` has each labelled item's votes by annotator, earliest first.

    `spot_checks` has the model-labelled items that an annotator labelled in answer to a query
    selected independently of the model label.
    """

    by_item: dict[str, dict[Actor, LabelClass]] = field(default_factory=dict)
    decisions: dict[str, LabelDecision] = field(default_factory=dict)
    declined_overlaps: set[tuple[str, Actor]] = field(default_factory=set)
    model_labels: dict[str, ModelLabel] = field(default_factory=dict)
    spot_checks: dict[str, None] = field(default_factory=dict)
    guest_names: dict[str, str] = field(default_factory=dict)
    """Each guest's name, by the digest of their link's token."""
    overlap: float = 0
    is_shared: bool = False
    has_inherited_trust: bool = False
    """Whether the model was trusted in the project that warm-started this one."""
    _actors: dict[Actor, Actor] = field(default_factory=dict)

    def register_actor(self, actor: Actor) -> None:
        self._actors.setdefault(Actor(normalise_name(actor.name), actor.role), actor)

    def normalise_actor(self, actor: Actor) -> Actor:
        """Return `actor` with the first logged form of its name, so that it has one vote."""
        return self._actors.get(Actor(normalise_name(actor.name), actor.role), actor)

    def format_actor(self, actor: Actor) -> str:
        """Return the name of `actor`, with its role if an owner has the same name."""
        is_ambiguous = actor.role != "owner" and Actor(normalise_name(actor.name)) in self._actors
        return f"{actor.name} ({actor.role})" if is_ambiguous else actor.name

    def add_vote(
        self, item: str, label_class: LabelClass, actor: Actor, is_decision: bool
    ) -> LabelClass:
        """Add a vote. Return the decided class, or else the most voted; the earliest in a tie."""
        votes = self.by_item.setdefault(item, {})
        if is_decision:
            self.decisions[item] = LabelDecision(label_class, actor)
        if not (is_decision and votes.keys() - {actor}):
            votes[actor] = label_class
        if item in self.decisions:
            return self.decisions[item].label_class
        return label_class if len(votes) == 1 else Counter(votes.values()).most_common(1)[0][0]

    def clear_item(self, item: str) -> None:
        self.by_item.pop(item, None)
        self.decisions.pop(item, None)

    def list_other_annotators(self, item: str, actor: Actor) -> list[Actor]:
        """Return the annotators of `item` other than `actor`."""
        deciders = [self.decisions[item].actor] if item in self.decisions else []
        return [other for other in (*self.by_item.get(item, ()), *deciders) if other != actor]

    def list_authors(self, item: str, label: str) -> list[Actor]:
        """Return the actor who decided `item`, or else those who voted for `label`."""
        if item in self.decisions:
            return [self.decisions[item].actor]
        return [actor for actor, vote in self.by_item.get(item, {}).items() if vote.name == label]

    def list_disagreements(self) -> dict[str, dict[str, str]]:
        return {
            item: {self.format_actor(actor): vote.name for actor, vote in votes.items()}
            for item, votes in self.by_item.items()
            if item not in self.decisions and len(set(votes.values())) > 1
        }

    def collect_classes(self) -> set[LabelClass]:
        """Return the classes that a vote or a decision refers to."""
        voted_classes = {vote for votes in self.by_item.values() for vote in votes.values()}
        return voted_classes | {decision.label_class for decision in self.decisions.values()}

    def replace_class(self, old: LabelClass, old_name: str, new: LabelClass) -> None:
        """Make every answer with `old` refer to `new`, which is the same class after a rename."""
        for votes in self.by_item.values():
            votes.update({actor: new for actor, vote in votes.items() if vote is old})
        for item, decision in self.decisions.items():
            if decision.label_class is old:
                self.decisions[item] = LabelDecision(new, decision.actor)
        for item, model_label in self.model_labels.items():
            if model_label.label_class is old or (
                not model_label.label_class and model_label.label == old_name
            ):
                self.model_labels[item] = ModelLabel(new.name, model_label.model, new)

    def move_items(self, moves: Mapping[str, str]) -> None:
        for name in "by_item", "decisions", "model_labels", "spot_checks":
            setattr(self, name, rekey_items(getattr(self, name), moves))


def rekey_items[Value](table: Mapping[str, Value], moves: Mapping[str, str]) -> dict[str, Value]:
    return {moves.get(item, item): value for item, value in table.items()}
