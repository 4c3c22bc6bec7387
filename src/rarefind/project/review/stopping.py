"""The stopping advice and the audit report, from a project's log and its unlabelled pool."""

from collections import Counter
from math import inf
from typing import NamedTuple

from rarefind.pool.audit import SIGNIFICANCE_LEVEL, Stratum, estimate_count
from rarefind.pool.default import forecast
from rarefind.pool.default.settings import DEFAULT_SETTINGS
from rarefind.project.results import AdviceCode, AuditReport, ClassAudit
from rarefind.project.store.state import AnnotationState, AuditSample

JUNK = ""
"""The sentinel for junk among an audit's answers; no class can have this name."""
COULD_STOP = (
    "You could stop: no odd or unfamiliar group is left to look at, and a further class is "
    "unlikely. More labels still sharpen these."
)


class PoolRemainder(NamedTuple):
    """The (id, reason) of each unexplained anomaly, and features that predict further classes."""

    unasked: list[tuple[str, str]]
    features: dict[str, float]


class StoppingAdvice(NamedTuple):
    """`probability` is the probability that the next questions discover a new class."""

    probability: float | None
    code: AdviceCode
    text: str


def compute_stopping_advice(
    state: AnnotationState, unanswered_count: int | None, remainder: PoolRemainder | None
) -> StoppingAdvice:
    """Return whether to continue. `remainder` is None if the pool has not been checked."""
    if unanswered_count == 0:
        return StoppingAdvice(0.0, "stop", "Stop: every item has been answered.")
    labels = list(state.labels.values())
    is_queried = [state.origins[item] == "question" for item in state.labels]
    probability, history_features = (
        forecast.predict_new_class_probability(labels, is_queried),
        forecast.compute_history_features(labels, is_queried),
    )
    if remainder and remainder.unasked:
        (item, reason), anomaly_count = remainder.unasked[0], len(remainder.unasked)
        subject = "something odd is" if anomaly_count == 1 else f"{anomaly_count} odd things are"
        text = f"Go on: {subject} left to look at, such as item {item}: {reason}."
        return StoppingAdvice(probability, "continue", text)
    if probability is None or history_features is None:
        return StoppingAdvice(None, "continue", "Go on: it is too early to tell.")
    if probability >= forecast.CONTINUE_THRESHOLD or _has_recent_discovery(state):
        text = "Go on: a new class came up lately, so there may well be more to find."
        return StoppingAdvice(probability, "continue", text)
    if sum(is_queried) < min(
        DEFAULT_SETTINGS.min_questions, 3 * unanswered_count if unanswered_count else inf
    ):
        text = "Go on: too few questions have been answered to rule out a further class."
        return StoppingAdvice(probability, "continue", text)
    if remainder is None:
        text = "Go on for now: new classes have become rare, but the pool has not been checked."
        return StoppingAdvice(probability, "unchecked", text)
    if (
        forecast.predict_undiscovered_probability(history_features | remainder.features)
        >= DEFAULT_SETTINGS.max_undiscovered_probability
    ):
        text = (
            "Go on: nothing plainly odd is left, but much of the pool is still far from any "
            "label or hard to classify, and a class could hide there."
        )
        return StoppingAdvice(probability, "continue", text)
    return StoppingAdvice(probability, "could_stop", COULD_STOP)


def _has_recent_discovery(state: AnnotationState) -> bool:
    """Return whether a class got its first label, of any origin, in the last 25 questions."""
    question_count = 0
    for entry in reversed(state.training_entries):
        if state.effects[entry.number].new_class:
            return True
        question_count += entry.kind == "label" and entry.origin == "question"
        if question_count == forecast.HORIZON_QUESTIONS:
            break
    return False


def list_pending_audit_ids(state: AnnotationState) -> list[str]:
    """Return the items that a running audit has yet to ask about, in order."""
    if not (state.latest_audit_sample and state.latest_audit_sample.is_running):
        return []
    return [
        item
        for item in state.latest_audit_sample.items
        if state.get_label_status(item) == "unlabelled"
    ]


def build_current_audit_report(state: AnnotationState) -> AuditReport | None:
    return (
        build_audit_report(state.latest_audit_sample, state) if state.latest_audit_sample else None
    )


def build_audit_report(sample: AuditSample, state: AnnotationState) -> AuditReport:
    """Compare the answers to `sample` with the predictions stored when it was drawn."""
    # Only the answered prefix is a random sample. Later items that were labelled through a
    # search would bias their classes' counts upwards.
    answers: list[list[str | None]] = [[] for _ in sample.strata]
    for item, stratum in sample.items.items():
        if state.get_label_status(item) == "unlabelled":
            break
        answers[stratum].append(JUNK if item in state.junk else state.labels.get(item))
    strata = [
        (name, Stratum(size, labels))
        for (name, size), labels in zip(sample.strata, answers, strict=True)
    ]
    all_strata = [stratum for _, stratum in strata]
    prior_counts = Counter(
        state.labels[item] for item in sample.labelled_ids if item in state.labels
    )
    observed_classes = dict.fromkeys(label for labels in answers for label in labels if label)

    def audit_class(name: str) -> ClassAudit:
        class_strata = [stratum for predicted, stratum in strata if predicted == name]
        size, checked_count = (
            sum(s.size for s in class_strata),
            sum(len(s.labels) for s in class_strata),
        )
        precision = (
            estimate_count(class_strata, name.__eq__).divide_by(size) if checked_count else None
        )
        total = estimate_count(all_strata, name.__eq__).add_offset(prior_counts[name])
        return ClassAudit(
            name, size, checked_count, precision, total, bool(checked_count or not size)
        )

    undiscovered = estimate_count(
        all_strata,
        lambda label: label != JUNK and label not in prior_counts,
        tail_probability=SIGNIFICANCE_LEVEL,
    )
    pending_count = len(list_pending_audit_ids(state)) if sample is state.latest_audit_sample else 0
    return AuditReport(
        size=len(sample.items),
        answered=sum(map(len, answers)),
        running=pending_count > 0,
        classes=sorted(
            map(audit_class, {**prior_counts, **observed_classes}), key=lambda c: -c.count.estimate
        ),
        new_classes=[name for name in observed_classes if name not in prior_counts],
        unfound_share=undiscovered.high / (sum(s.size for s in all_strata) + prior_counts.total()),
        left=pending_count,
        labels=len(sample.labelled_ids),
        time=sample.time,
    )
