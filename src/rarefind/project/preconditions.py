"""Optimistic concurrency control: an action is rejected if the displayed state is stale."""

from dataclasses import dataclass, field

from rarefind.errors import StaleActionError
from rarefind.project.results import LabelStatus
from rarefind.project.store.entries import Actor
from rarefind.project.store.state import AnnotationState
from rarefind.project.team.agreement import is_overlap_candidate


@dataclass
class Preconditions:
    """The state that the page displayed, sent as the `saw` field of a request.

    `project` is the project's path. `items` maps an item id to its label status and label,
    `classes` a class name to its stable id, and `digests` an item id to its content hash.
    """

    project: str | None = None
    items: dict[str, tuple[LabelStatus, str | None]] = field(default_factory=dict)
    classes: dict[str, str] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)

    def check_state(self, project_path: str, author: Actor | None, state: AnnotationState) -> None:
        """Raise an error if `project_path` or `state` differs from what the page displayed."""
        if self.project not in (None, project_path):
            raise StaleActionError("The server now has another project open. Reload the page.")
        for item_id, (expected_status, expected_label) in self.items.items():
            current_status, current_label = (
                state.get_label_status(item_id),
                state.labels.get(item_id),
            )
            if (
                expected_status == "unlabelled"
                and author is not None
                and is_overlap_candidate(state, item_id, author)
            ):
                continue  # The answer is stored as an additional annotator vote.
            if (current_status, current_label) != (
                expected_status,
                expected_label and state.get_current_name(expected_label),
            ):
                descriptions = {"labelled": f"labelled {current_label}", "junk": "marked as junk"}
                item_change = (descriptions | {"unlabelled": "returned to the pool"}).get(
                    current_status, current_status
                )
                raise StaleActionError(
                    f"Item {item_id} was {item_change} elsewhere in the meantime."
                )
        for name, identity in self.classes.items():
            if state.get_class_id(name) != identity:
                matching_names = (
                    other for other in state.label_counts if state.get_class_id(other) == identity
                )
                current_name = next(matching_names, state.former_names.get(name))
                class_change = (
                    f"is now {current_name}"
                    if current_name
                    else "is no longer the class that you saw"
                )
                raise StaleActionError(f"The class {name} {class_change}.")
