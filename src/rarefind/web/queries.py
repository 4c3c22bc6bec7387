"""GET routes that query a project. Items are identified by id, never by path."""

from dataclasses import asdict, replace
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response

from rarefind.errors import PoolExhausted, RarefindError
from rarefind.project.results import (
    Action,
    AgreementReport,
    AuditReport,
    Card,
    ClassSummary,
    Matches,
    Point,
)
from rarefind.web.dependencies import RequestProject
from rarefind.web.overview import Overview, build_overview
from rarefind.web.pages import detect_media_type

CountParameter = Annotated[int, Query(ge=1, le=10_000)]

router = APIRouter()


@router.get("/status")
def get_status(project: RequestProject, tab: str = "") -> Overview:
    return build_overview(project, tab=tab)


@router.get("/audits")
def list_audits(project: RequestProject) -> list[AuditReport]:
    return project.audits()


@router.get("/outcome")
def get_action_by_key(project: RequestProject, key: str) -> Action | None:
    """Return the action saved under the idempotency `key`, to recover from a lost response."""
    return project.find_action(key)


@router.get("/question")
def get_question(project: RequestProject, collect: str | None = None) -> dict[str, Any]:
    try:
        next_question = project.ask(collect)
    except PoolExhausted:
        return {"question": None, "item": None}
    item = project.item(next_question.id)
    if next_question.criterion == "overlap":  # Hide the first annotator's label.
        item = replace(item, standing="unlabelled", label=None, predicted=None, confidence=None)
    return {"question": next_question, "item": item}


@router.get("/disagreements")
def list_disagreements(project: RequestProject, n: CountParameter) -> list[dict[str, Any]]:
    unmatched_ids = set(project.source_metadata.unmatched)
    answers_by_id = {
        id: answers for id, answers in project.disagreements().items() if id not in unmatched_ids
    }
    return [
        {"card": card, "answers": answers_by_id[card.id]}
        for card in project.get_cards(list(answers_by_id)[:n])
    ]


@router.get("/agreement")
def get_agreement(project: RequestProject) -> AgreementReport:
    return project.agreement()


@router.get("/item")
def get_item(project: RequestProject, id: str) -> dict[str, Any]:
    return asdict(project.item(id)) | {"is_removable": project.can_remove_answers(id)}


@router.get("/cards")
def list_cards(project: RequestProject, id: Annotated[list[str], Query()]) -> list[Card]:
    return project.get_cards(id)


@router.get("/picture")
def get_picture(
    project: RequestProject, id: str, size: Annotated[int, Query(ge=8, le=4096)]
) -> Response:
    content = project.render_picture(id, size)
    if content is None:
        raise RarefindError(f"Item {id!r} has no picture.")
    headers = {"Cache-Control": "private, max-age=600"}
    return Response(content, media_type=detect_media_type(content), headers=headers)


@router.get("/details")
def get_details(project: RequestProject, id: str) -> dict[str, Any]:
    return project.get_details(id)


@router.get("/media")
def get_media(project: RequestProject, id: str) -> Response:
    if (content := project.get_media(id)) is None:
        raise RarefindError(f"Item {id!r} has no media, or its file is missing.")
    is_audio = content[8:12] == b"WAVE"
    return Response(content, media_type="audio/wav" if is_audio else detect_media_type(content))


@router.get("/timeline")
def get_timeline(project: RequestProject) -> dict[str, Any]:
    return project.build_timeline()


@router.get("/alarms")
def list_alarms(project: RequestProject) -> list[dict[str, Any]]:
    return project.list_recent_alarms()


@router.get("/roles")
def list_roles(project: RequestProject) -> list[dict[str, str]]:
    return [{"column": column, "role": role} for column, role in project.get_roles().items()]


@router.get("/classes")
def list_classes(project: RequestProject) -> list[ClassSummary]:
    return project.classes(4 if len(project.discovery()) <= 100 else 1)


@router.get("/more-like")
def list_similar_items(project: RequestProject, label: str, n: CountParameter) -> list[Card]:
    return project.more_like(label, n)


@router.get("/search")
def search_items(project: RequestProject, text: str, n: CountParameter) -> Matches:
    return project.find_matches(text, n)


@router.get("/map")
def get_pool_map(project: RequestProject) -> list[Point]:
    return project.map()


@router.get("/history")
def list_history(project: RequestProject, n: CountParameter) -> list[Action]:
    return project.history(n)


@router.get("/doubts")
def list_suspected_label_errors(project: RequestProject) -> list[Card]:
    return project.doubts()


@router.get("/marked")
def list_answered_items(
    project: RequestProject,
    standing: Literal["labelled", "skipped", "junk"],
    n: CountParameter,
    label: str | None = None,
) -> list[Card]:
    return project.marked(standing, n, label)
