"""Requesting labels from a model, and logging its answers."""

import warnings
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rarefind.classes import normalise_reply_label
from rarefind.errors import PoolExhausted, RarefindError
from rarefind.pool.finder import Finder
from rarefind.project.store.entries import Actor
from rarefind.project.store.state import AnnotationState
from rarefind.sources.spec import NON_FEATURE_ROLES
from rarefind.utils.limits import CLASSES

if TYPE_CHECKING:
    from rarefind.project.backend import Backend

MAX_CONSECUTIVE_ERRORS = 5
_BATCH_SIZE, _MAX_CELL_LENGTH, _MAX_NAME_LENGTH = 10, 4_000, 60


class RequestNotSentError(RarefindError):
    """A request did not reach the model, for a reason that applies to every item. The run stops."""


class CallError(RarefindError):
    """A call gave no usable answer. The run continues with another item."""

    outcome = "failed"
    counts_as_call = True
    is_retryable = True
    """Whether a later run may send the item again."""


class ReplyLostError(CallError):
    """No reply arrived. The server may still be processing the call, so it is never repeated."""

    is_retryable = False


class ModelRefusalError(CallError):
    """The model, or a content filter on its reply, declined to answer."""

    outcome = "rejected"


class RequestRejectedError(CallError):
    """The server rejected the request without running the model."""

    outcome = "rejected"
    counts_as_call = False


@dataclass(frozen=True)
class LabelRequest:
    """The input to a labeller. Its cells exclude ignored columns and ids.

    `item` has the item's cells, `classes` each class's description, and `nearest` the cells and
    class of the nearest human-labelled items.
    """

    id: str
    item: dict[str, str]
    classes: dict[str, str]
    nearest: list[tuple[dict[str, str], str]]


Labeller = Callable[[LabelRequest], str | None]
"""Returns a known class, the name of a new one, or None or "unsure"."""


def build_first_request(backend: Backend) -> LabelRequest | None:
    """Return the first request of `request_model_labels`, or None if no item is left."""
    item_id = next(_select_items(backend, ()), None)
    return None if item_id is None else _build_request(backend, item_id)


def request_model_labels(
    backend: Backend, labeller: Labeller, name: str, calls: int
) -> Iterator[str | None]:
    """Yield each answer once it is saved, with None for unsure. Warn of each `CallError`.

    A call is logged before it is made, so a crash does not repeat it. After an error the next item
    is drawn at random, so `MAX_CONSECUTIVE_ERRORS` indicate a fault of the server, and not a group
    of similar items at the head of the queue.
    """
    append_model_entry = partial(
        backend.annotation_store.append_entry, "guess", origin="model", actor=Actor(name, "model")
    )
    visited_ids: set[str] = set()
    selected_ids = _select_items(backend, visited_ids)
    errors: list[CallError] = []  # Since the last usable reply.
    has_reply = False
    while calls > 0 and len(errors) < MAX_CONSECUTIVE_ERRORS:
        item_id = _draw_item(backend, visited_ids) if errors else next(selected_ids, None)
        if item_id is None:
            break
        if item_id in visited_ids:
            continue
        visited_ids.add(item_id)
        request = _build_request(backend, item_id)
        with backend.database.transaction():
            state = backend.annotation_store.state
            if (
                item_id in state.votes.model_labels
                or state.get_label_status(item_id) != "unlabelled"
            ):
                continue
            append_model_entry({"items": {item_id: None}})
        try:
            answer = resolve_class_name(labeller(request), request.classes)
        except RequestNotSentError:
            append_model_entry({"items": {}, "unsent": [item_id]})
            raise
        except CallError as error:
            if error.is_retryable:
                append_model_entry({"items": {}, "unsent": [item_id]})
            errors.append(error)
            calls -= error.counts_as_call
            warnings.warn(f"Item {item_id} got no answer. {error}", stacklevel=2)
            continue
        if answer:
            append_model_entry({"items": {item_id: answer}})
        errors, has_reply, calls = [], True, calls - 1
        yield answer
    if len(errors) == MAX_CONSECUTIVE_ERRORS or (errors and not has_reply):
        subject = f"{len(errors)} consecutive items" if len(errors) > 1 else "an item"
        raise RarefindError(
            f"Stopped after no answer for {subject}. {errors[-1]} "
            "Check the server and the model, then consult again."
        )


def resolve_class_name(reply: Any, classes: Mapping[str, str]) -> str | None:
    """Return the known class that `reply` matches, a valid new name, or None for unsure."""
    if reply is None:
        return None
    if not isinstance(reply, str):
        raise CallError(f"The answer is of type {type(reply).__name__}, and not a class name.")
    if reply in classes and reply != "unsure":
        return reply
    if (key := normalise_reply_label(reply)) in ("", "unsure"):
        return None
    if known_name := next((name for name in classes if normalise_reply_label(name) == key), None):
        return known_name
    name = reply.strip().strip(".\"'`*")
    if len(name) > _MAX_NAME_LENGTH or not name.isprintable():
        raise CallError(
            f"The new class name is not one line of up to {_MAX_NAME_LENGTH} characters."
        )
    if len(classes) >= CLASSES.maximum:
        raise CallError(f"A new class would exceed the limit of {CLASSES.maximum:,} classes.")
    return name


def _select_items(backend: Backend, visited_ids: Collection[str]) -> Iterator[str]:
    """Yield the ids that a person would be asked, had they given the model's answers so far.

    The caller may add to `visited_ids`, which later batches exclude.
    """
    with backend.acquire_display() as display:
        model = display.model
        if display.has_pictures:
            raise RarefindError("A model is sent text and cells, so it cannot label these items.")
        finder = Finder(model.vectors, seed=model.seed)
    while True:
        with backend.acquire_display(), backend.database.lock:
            model_labels, labels = backend.annotation_store.state.votes.model_labels, model.labels
            rows = {
                row: model_labels[item].label
                for item, row in model.items.get_rows(model_labels).items()
            }
            visited_rows = model.items.get_rows(visited_ids).values()
        model_labelled_rows = {
            row: name for row, name in rows.items() if name and row not in model.junk
        }
        skipped_rows = {*rows, *visited_rows, *model.skipped}.difference(
            model_labelled_rows, labels, model.junk
        )
        finder.restore({**model_labelled_rows, **labels}, skipped_rows, model.junk)
        try:
            yield from model.items.get_ids(finder.ask_batch(_BATCH_SIZE))
        except PoolExhausted:
            return


def _draw_item(backend: Backend, visited_ids: Collection[str]) -> str | None:
    """Return the id of a random unanswered item. It is unseeded, so that each run tries others."""
    with backend.acquire_display() as display, backend.database.lock:
        model, model_labels = display.model, backend.annotation_store.state.votes.model_labels
        visited_rows = model.items.get_rows([*model_labels, *visited_ids]).values()
        is_candidate = np.ones(len(model.vectors), bool)
        is_candidate[[*visited_rows, *model.labels, *model.skipped, *model.junk]] = False
        if not is_candidate.any():
            return None
        return model.items.get_ids(
            [int(np.random.default_rng().choice(is_candidate.nonzero()[0]))]
        )[0]


def _build_request(backend: Backend, item_id: str) -> LabelRequest:
    item = backend.get_item(item_id)
    columns = [
        cell.column for cell in item.cells if cell.role not in (*NON_FEATURE_ROLES, "embedding")
    ]

    def select_cells(values: Mapping[str, str | None]) -> dict[str, str]:
        return {name: value[:_MAX_CELL_LENGTH] for name in columns if (value := values.get(name))}

    with backend.database.lock:
        classes = _get_class_descriptions(backend.annotation_store.state)
    nearest = [(select_cells(other.values), str(other.label)) for other in item.neighbours]
    return LabelRequest(
        item_id, select_cells({cell.column: cell.value for cell in item.cells}), classes, nearest
    )


def _get_class_descriptions(state: AnnotationState) -> dict[str, str]:
    """Return the descriptions of the known and model-proposed classes, so that names are reused."""
    descriptions = {
        name: label_class.description
        for name, label_class in state.get_label_classes(state.label_counts).items()
    }
    keys, model_labels = (
        set(map(normalise_reply_label, descriptions)),
        state.votes.model_labels.items(),
    )
    proposed_names = (
        model_label.label
        for item, model_label in model_labels
        if model_label.label and item not in state.labels
    )
    return descriptions | {
        name: "" for name in proposed_names if normalise_reply_label(name) not in keys
    }
