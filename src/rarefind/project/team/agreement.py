"""Inter-annotator agreement, overlap sampling, and validation of model labels."""

from collections import Counter
from itertools import combinations
from zlib import crc32

from rarefind.classes import normalise_reply_label
from rarefind.project.results import AgreementReport
from rarefind.project.store.entries import Actor
from rarefind.project.store.state import AnnotationState

MIN_SPOT_CHECKS = 8
"""Model labels are not used until annotators have checked this many."""
MIN_TRUSTED_ACCURACY = 0.68


def compute_agreement(state: AnnotationState) -> AgreementReport:
    votes = state.votes
    pairs = [
        pair
        for item_votes in votes.by_item.values()
        for pair in combinations(item_votes.values(), 2)
    ]
    observed_agreement = sum(a == b for a, b in pairs) / len(pairs) if pairs else None
    chance_agreement = sum(
        (n / 2 / len(pairs)) ** 2 for n in Counter(x for p in pairs for x in p).values()
    )
    return AgreementReport(
        dict(
            Counter(
                votes.format_actor(annotator)
                for item_votes in votes.by_item.values()
                for annotator in item_votes
            )
        ),
        len(pairs),
        observed_agreement,
        None
        if observed_agreement is None or chance_agreement == 1
        else (observed_agreement - chance_agreement) / (1 - chance_agreement),
        len(votes.list_disagreements()),
        sum(model_label.label is not None for model_label in votes.model_labels.values()),
        *count_spot_checks(state),
        is_model_trusted(state),
    )


def count_spot_checks(state: AnnotationState) -> tuple[int, int]:
    """Return the numbers of model labels that annotators have checked and confirmed."""
    model_labels = state.votes.model_labels
    label_pairs = [
        (model_labels[i].label, state.labels.get(i))
        for i in state.votes.spot_checks
        if i in model_labels
    ]
    is_correct = [
        normalise_reply_label(model_label) == normalise_reply_label(label)
        for model_label, label in label_pairs
        if model_label and label
    ]
    return len(is_correct), sum(is_correct)


def is_model_trusted(state: AnnotationState) -> bool:
    checked_count, confirmed_count = count_spot_checks(state)
    is_confirmed = (
        checked_count >= MIN_SPOT_CHECKS
        and (confirmed_count + 1) / (checked_count + 2) >= MIN_TRUSTED_ACCURACY
    )
    return is_confirmed or state.votes.has_inherited_trust


def resolve_model_labels(state: AnnotationState) -> dict[str, str]:
    """Return the model labels of unanswered items, using the annotators' class names.

    A class that the model proposed takes the name that an annotator gave one of its items, unless
    the model also used that name.
    """
    model_labels = {
        item: model_label.label
        for item, model_label in state.votes.model_labels.items()
        if model_label.label
    }
    canonical_names = {normalise_reply_label(name): name for name in state.label_counts}
    used_keys = set(map(normalise_reply_label, model_labels.values()))
    for item, name in model_labels.items():
        if (label := state.labels.get(item)) and normalise_reply_label(label) not in used_keys:
            canonical_names.setdefault(normalise_reply_label(name), label)
    return {
        item: canonical_names.get(normalise_reply_label(name), name)
        for item, name in model_labels.items()
        if state.get_label_status(item) == "unlabelled"
    }


def count_proposed_classes(state: AnnotationState) -> Counter[str]:
    """Count a trusted model's labels in each class that has no human label."""
    names = resolve_model_labels(state).values() if is_model_trusted(state) else ()
    return Counter(name for name in names if name not in state.label_counts)


def select_overlap_items(state: AnnotationState, actor: Actor) -> list[str]:
    """Return single-vote items for `actor` to label, or [] if their overlap quota is met."""
    votes = state.votes
    voted_items = (
        [item_votes for item_votes in votes.by_item.values() if actor in item_votes]
        if votes.overlap
        else []
    )
    if sum(next(iter(item_votes)) != actor for item_votes in voted_items) + 1 > votes.overlap * (
        len(voted_items) + 1
    ):
        return []
    single_vote_ids = (item for item, item_votes in votes.by_item.items() if len(item_votes) == 1)
    candidate_ids = [
        item
        for item in single_vote_ids
        if is_overlap_candidate(state, item, actor) and item not in votes.decisions
    ]
    return sorted(
        candidate_ids, key=lambda item: crc32(f"{actor.name} {item}".encode(errors="replace"))
    )


def is_overlap_candidate(state: AnnotationState, item: str, actor: Actor) -> bool:
    """Return whether only other annotators have labelled `item`, and `actor` has not passed."""
    item_votes = state.votes.by_item.get(item)
    return bool(
        item_votes
        and actor not in item_votes
        and (item, actor) not in state.votes.declined_overlaps
    )
