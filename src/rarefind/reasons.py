"""Why a question was asked: a code for logic, and a text for display."""

from typing import Literal, NamedTuple

NEW_KIND = "new kind"
REASONS = {
    NEW_KIND: "unlike anything seen",
    "typical": "a typical item",
    "novelty": "unlike anything labelled",
    "likelihood": "unlike anything labelled",
    "uncertainty": "between classes",
    "votes": "between classes",
    "alarm": "a doubtful alarm",
    "routine": "a routine check",
    "random": "picked at random",
}
ACTIVE_SEARCH_PREFIX = "the likeliest to be"

type ReasonCode = Literal["", "method", "collect", "overlap", "model", "audit"]
"""What selected a question: nothing, the method, an active search for one class, the share of
second opinions, a model's answer, or an audit."""


class Reason(NamedTuple):
    """Logic depends on the `code` alone. The `text` is for display."""

    code: ReasonCode = ""
    text: str = ""


NO_REASON = Reason()
SECOND_OPINION = Reason("overlap", "a second opinion")
AUDIT_DRAW = Reason("audit", "drawn at random for the audit")
