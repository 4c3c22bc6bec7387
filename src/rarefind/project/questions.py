"""Question bookkeeping: why each item was queried, who holds it, and what content they saw."""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Literal, Self

from rarefind.errors import SaveError, StaleActionError
from rarefind.project.backend import Backend
from rarefind.project.item_keys import format_title
from rarefind.project.lazy_backend import LazyBackend
from rarefind.project.results import Action, Card, Question
from rarefind.project.review import stopping
from rarefind.project.store.annotation_store import AnnotationStore, validate_class_name
from rarefind.project.store.entries import Actor, AnswerOrigin
from rarefind.project.team.agreement import is_overlap_candidate, select_overlap_items
from rarefind.project.team.leases import QuestionLeases
from rarefind.reasons import AUDIT_DRAW, NO_REASON, SECOND_OPINION, Reason

ItemId = str | int


class QuestionTracker:
    """Selects questions for the actor of `annotation_store`, and submits that actor's answers."""

    def __init__(self, annotation_store: AnnotationStore, lazy_backend: LazyBackend) -> None:
        self._store, self._lazy_backend = annotation_store, lazy_backend
        self._leases = QuestionLeases(lambda: lazy_backend.get_backend().cache_directory)
        self._query_reasons: dict[str, Reason] = {}
        self._shown_digests: dict[tuple[Actor, str], str] = {}
        """The content digest that each actor last saw for an id."""

    def with_store(self, annotation_store: AnnotationStore) -> Self:
        """Return a view that shares the reasons, leases and digests of this tracker."""
        view = copy(self)
        view._store = annotation_store
        return view

    @property
    def backend(self) -> Backend:
        return self._lazy_backend.get_backend()

    def select_questions(self, n: int, record: bool, collect: str | None) -> list[Question]:
        """Select up to `n` questions. With `record`, log their reasons and digests."""
        target_class = None if collect is None else validate_class_name(collect)
        select_questions = partial(
            self.backend.select_questions, collect=target_class, persist=record
        )
        with self._store.database.lock:
            is_shared = self._store.author or self._store.state.votes.is_shared
        with self.backend.model_lock:
            questions = (
                self._select_shared_questions(n, select_questions, target_class)
                if is_shared
                else select_questions(n)
            )
            digests = self._record_shown_digests([question.id for question in questions])
        reasons = {q.id: _get_reason(q) for q in questions if q.criterion != "audit"}
        with self._store.database.lock:
            self._query_reasons |= reasons
            if record and not reasons.items() <= self._store.state.query_reasons.items():
                texts = {item: reason.text for item, reason in reasons.items()}
                codes = {item: reason.code for item, reason in reasons.items()}
                self._store.append_entry(
                    "ask", {"items": texts, "codes": codes}, actor=self._store.actor
                )
            if record:
                self._save_digests(digests)
        return questions

    def submit_answers(
        self,
        kind: Literal["label", "skip", "junk"],
        ids: Iterable[ItemId],
        label: str | None,
        key: str | None,
        is_decision: bool = False,
    ) -> Action:
        """Save one action that answers `ids`, unless their content changed after display."""
        answers = dict.fromkeys(map(str, ids), label)
        with self._store.database.lock:
            actor, shown_digests = (
                self._store.actor,
                ChainMap(self._shown_digests, self._store.state.shown_digests),
            )
            digests = {
                id: shown_digests[actor, id] for id in answers if (actor, id) in shown_digests
            }
        with self.backend.model_lock, self.require_content(digests, key):
            stored_items = self.backend.build_stored_items(list(answers))
            key_column, title = self._store.database.source_metadata.key_column, ""
            if key_column and len(stored_items) == 1:
                ((item, stored_item),) = stored_items.items()
                title = format_title(item, key_column, stored_item.cells)
            with self._store.database.lock:
                origin, reason = self._resolve_origin(list(answers))
                was_queried = any(
                    id in self._query_reasons or id in self._store.state.query_reasons
                    for id in answers
                )
                is_unusual = self.backend.infer_is_unusual(list(answers), was_queried)
                action = self._store.record_answers(
                    kind, answers, stored_items, origin, reason, key, is_unusual, is_decision, title
                )
            for item in answers:
                self._shown_digests.pop((actor, item), None)
            return action

    def skip_item(self, id: str, key: str | None) -> Action:
        """Skip item `id`, or decline a second opinion if only other annotators have labelled it."""
        with self._store.database.lock:
            if is_overlap_candidate(self._store.state, id, self._store.actor):
                return self._store.commit_action("pass", lambda _: {"items": [id]}, key)
        return self.submit_answers("skip", [id], None, key)

    def add_digests[Shown: Card](self, cards: list[Shown]) -> list[Shown]:
        """Return `cards` with their content digests, and record those as shown to the actor."""
        digests = self._record_shown_digests([card.id for card in cards])
        return [replace(card, digest=digests.get(card.id, "")) for card in cards]

    def save_shown_digests(self) -> None:
        """Log the digests of the items shown, so that another process can validate answers."""
        digests = {item: digest for (_, item), digest in self._shown_digests.items()}
        with suppress(SaveError):  # A read-only project accepts no answers to validate.
            self._save_digests(digests)

    @contextmanager
    def require_content(self, digests: Mapping[str, str], key: str | None) -> Iterator[None]:
        """Raise `StaleActionError` unless each item's content matches its value in `digests`.

        The content cannot change within the block. An action that was already saved under `key` is
        not checked again.
        """
        with self.backend.model_lock if digests else nullcontext():
            ids = (
                list(digests)
                if digests and self._store.database.find_entry_number(key) is None
                else []
            )
            for item, digest in self.backend.compute_digests(ids).items():
                if digest != digests[item]:
                    raise StaleActionError(
                        f"Item {item} has other content than when it was shown, because the source "
                        "has changed. Nothing was saved. Look at the item again, or ask anew."
                    )
            yield

    def _record_shown_digests(self, ids: list[str]) -> dict[str, str]:
        digests, actor = self.backend.compute_digests(ids), self._store.actor
        self._shown_digests |= {(actor, item): digest for item, digest in digests.items()}
        return digests

    def _save_digests(self, digests: Mapping[str, str]) -> None:
        with self._store.database.lock:
            actor, logged_digests = (self._store.actor, self._store.state.shown_digests)
            if changed_digests := {
                item: digest
                for item, digest in digests.items()
                if logged_digests.get((actor, item)) != digest
            }:
                self._store.append_entry("show", {"digests": changed_digests}, actor=actor)

    def _select_shared_questions(
        self, n: int, select_questions: Callable[[int], list[Question]], target_class: str | None
    ) -> list[Question]:
        actor = self._store.actor

        def is_unanswered(question: Question) -> bool:
            with self._store.database.lock:
                return self._store.state.get_label_status(question.id) == "unlabelled"

        with self.backend.model_lock:
            with self._store.database.lock:
                state = self._store.state
                overlap_ids = [] if target_class else select_overlap_items(state, actor)[:1]
                cache_key = (
                    target_class,
                    len(state.label_counts),
                    len(state.undone_numbers),
                    bool(stopping.list_pending_audit_ids(state)),
                )
            overlap_questions = [
                Question(id, "overlap", SECOND_OPINION.text, None, None) for id in overlap_ids
            ]
            leased_questions = (
                self._leases.lease_questions(
                    f"{actor.role}:{actor.name}", n, is_unanswered, select_questions, cache_key
                )
                if n > len(overlap_questions) or n < 1
                else []
            )
            return (overlap_questions + leased_questions)[:n]

    def _resolve_origin(self, ids: list[str]) -> tuple[AnswerOrigin, Reason]:
        if len(ids) != 1:
            return "chosen", NO_REASON
        (id,), state = ids, self._store.state
        pending_audit_ids = stopping.list_pending_audit_ids(state)
        if id in pending_audit_ids[: None if state.votes.is_shared else 1]:
            return "audit", AUDIT_DRAW
        reason = self._query_reasons.get(id) or state.query_reasons.get(id)
        if not reason and (text := self.backend.get_query_reason(id)):
            reason = Reason("method", text)
        if (
            reason
            and reason.code == "overlap"
            and is_overlap_candidate(state, id, self._store.actor)
        ):
            return "chosen", reason
        if reason is None or id in state.labels:
            return "chosen", NO_REASON
        return "chosen" if reason.code == "collect" else "question", reason


def _get_reason(question: Question) -> Reason:
    match question.criterion:
        case "overlap" | "model" | "collect" as code:
            return Reason(code, question.reason)
    return Reason("method", question.reason)
