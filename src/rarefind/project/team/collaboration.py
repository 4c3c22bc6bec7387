"""The project operations for multiple annotators and for model labels."""

import secrets
from hashlib import sha256
from typing import TYPE_CHECKING

from rarefind.errors import RarefindError
from rarefind.project.results import Action, AgreementReport, AnnotationSummary, ClassDetails
from rarefind.project.store.annotation_store import AnnotationStore, resolve_known_class
from rarefind.project.store.authorisation import authorise_answer
from rarefind.project.team.agreement import compute_agreement, count_proposed_classes
from rarefind.utils.column_names import find_column, normalise_name

if TYPE_CHECKING:
    from rarefind.project.store.state import AnnotationState

_MAX_DESCRIPTION_LENGTH = 200


class Collaboration:
    """Guests, annotator votes and model labels, which `annotation_store` records."""

    def __init__(self, annotation_store: AnnotationStore) -> None:
        self._store = annotation_store

    def invite(self, name: str) -> str:
        """Return a new access token for the guest `name`, revoking any earlier one.

        Only the token's digest is stored, so it cannot be retrieved later.
        """
        if not (name := " ".join(name.split())) or not name.isprintable():
            raise RarefindError("A guest needs a name.")
        token = secrets.token_urlsafe(24)
        self._store.commit_action(
            "invite",
            lambda state: {
                "name": _normalise_guest_name(name, state),
                "digest": _hash_token(token),
            },
        )
        return token

    def uninvite(self, name: str) -> Action:
        """Revoke the access token of the guest `name`. Their answers are retained."""

        def build_data(state: AnnotationState) -> dict[str, str]:
            if (guest := _normalise_guest_name(name, state)) not in (
                guests := state.votes.guest_names.values()
            ):
                raise RarefindError(
                    f"{name!r} has no link. These have: {', '.join(guests) or 'none'}."
                )
            return {"name": guest, "digest": ""}

        return self._store.commit_action("invite", build_data)

    def find_guest_by_token(self, token: str) -> str | None:
        with self._store.database.lock:
            return self._store.state.votes.guest_names.get(_hash_token(token))

    def describe(self, label: str, text: str, key: str | None = None) -> Action:
        """Set the one-line description of the class `label`, which annotators and models see."""
        if len(text := " ".join(text.split())) > _MAX_DESCRIPTION_LENGTH:
            raise RarefindError(f"A description has at most {_MAX_DESCRIPTION_LENGTH} characters.")
        return self._store.commit_action(
            "describe", lambda state: {"name": resolve_known_class(label, state), "text": text}, key
        )

    def set_overlap(self, share: float, key: str | None = None) -> Action:
        """Set the fraction (0 to 1) of each annotator's questions that another has answered."""
        if not 0 <= share <= 1:
            raise RarefindError(f"The overlap is a share from 0 to 1, not {share}.")
        return self._store.commit_action("overlap", lambda _: {"share": share}, key)

    def disagreements(self) -> dict[str, dict[str, str]]:
        """Return the votes by annotator for each item with conflicting votes and no decision."""
        with self._store.database.lock:
            return self._store.state.votes.list_disagreements()

    def can_remove_answers(self, id: str) -> bool:
        """Return whether the actor may mark an item as junk, or return it to the pool."""
        with self._store.database.lock:
            try:
                authorise_answer(self._store.actor, "clear", id, self._store.state)
            except RarefindError:
                return False
        return True

    def summarise_annotations(self) -> AnnotationSummary:
        """Return the classes of the annotators and of a trusted model, from the log alone."""
        with self._store.database.lock:
            state, discoveries = self._store.state, self._store.discovery()
            classes = state.get_label_classes(discovery.name for discovery in discoveries)
            shortcuts, unusual_flags = state.compute_shortcuts(), state.compute_unusual_flags()
            details = [
                ClassDetails(
                    name=(name := discovery.name),
                    id=classes[name].identity,
                    ordinal=classes[name].ordinal,
                    count=state.label_counts.get(name, 0),
                    description=classes[name].description,
                    found_at=discovery.labels,
                    key=shortcuts.get(name),
                    unusual=unusual_flags.get(name, True),
                )
                for discovery in discoveries
            ]
            return AnnotationSummary(
                classes=details,
                proposed_counts=dict(count_proposed_classes(state)),
                former_names=state.former_names,
                is_shared=state.votes.is_shared or bool(state.votes.model_labels),
            )

    def count_imported_labels(self) -> int:
        """Return how many of the labels were imported, and not given in this project."""
        with self._store.database.lock:
            state = self._store.state
            return sum(state.get_origin(item) == "import" for item in state.labels)

    def agreement(self) -> AgreementReport:
        with self._store.database.lock:
            return compute_agreement(self._store.state)

    def guesses(self) -> dict[str, str]:
        """Return the model labels."""
        with self._store.database.lock:
            return {
                id: model_label.label
                for id, model_label in self._store.state.votes.model_labels.items()
                if model_label.label
            }

    def withdraw_guesses(self, key: str | None = None) -> Action:
        """Remove all model labels in one action. Human labels are retained."""

        def build_data(state: AnnotationState) -> dict[str, str]:
            if not state.votes.model_labels:
                raise RarefindError("No model has answered.")
            return {}

        return self._store.commit_action("withdraw", build_data, key)


def _normalise_guest_name(name: str, state: AnnotationState) -> str:
    """Return the invited name that equals `name` case-insensitively, or else `name`."""
    return find_column([normalise_name(name)], list(state.votes.guest_names.values())) or name


def _hash_token(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()
