"""Routes that modify a project. Each responds after the change is committed to disk.

Each request has a client-generated idempotency `key`, so a retry has no further effect. Its `saw`
field holds preconditions on the project's state, and the response is 409 if one of them fails.
"""

from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, Literal, NamedTuple

from fastapi import APIRouter, Body, Depends, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.encoders import jsonable_encoder
from fastapi.responses import JSONResponse

from rarefind.errors import StaleActionError
from rarefind.project.preconditions import Preconditions
from rarefind.project.project import Project
from rarefind.project.results import Action
from rarefind.sources.spec import Role
from rarefind.web.dependencies import RequestProject
from rarefind.web.overview import Overview, build_overview
from rarefind.web.uploads import save_request_body

BodyText = Annotated[str, Body(embed=True)]
BodyIds = Annotated[list[str], Body(embed=True)]
ActionResponse = Any


class ActionContext(NamedTuple):
    project: Project
    key: str
    preconditions: Preconditions


def _parse_action_context(
    project: RequestProject, key: BodyText, saw: Annotated[Preconditions | None, Body()] = None
) -> ActionContext:
    return ActionContext(project, key, saw or Preconditions())


ActionContextDependency = Annotated[ActionContext, Depends(_parse_action_context)]

router = APIRouter()


def apply_action(
    sent: ActionContext, operation: Callable[..., Action], *arguments: Any
) -> ActionResponse:
    """Call the `Project` method `operation`, and return its action and the resulting status."""
    allow_overlap = operation in (Project.teach, Project.skip)
    try:
        with sent.project.require_preconditions(
            sent.preconditions, sent.key, allow_overlap
        ) as view:
            action = operation(view, *arguments, key=sent.key)
    except StaleActionError as error:
        return JSONResponse(
            {"error": str(error), "status": jsonable_encoder(get_tab_status(sent))}, 409
        )
    return {"action": action, "status": get_tab_status(sent)}


def get_tab_status(sent: ActionContext) -> Overview:
    return build_overview(sent.project, tab=sent.key.rpartition(":")[0])


@router.post("/teach")
def label_item(id: BodyText, label: BodyText, sent: ActionContextDependency) -> ActionResponse:
    return apply_action(sent, Project.teach, id, label)


@router.post("/teach-many")
def label_items(ids: BodyIds, label: BodyText, sent: ActionContextDependency) -> ActionResponse:
    return apply_action(sent, Project.teach_many, ids, label)


@router.post("/decide")
def resolve_disagreement(
    id: BodyText, label: BodyText, sent: ActionContextDependency
) -> ActionResponse:
    return apply_action(sent, Project.decide, id, label)


@router.post("/describe")
def set_class_description(
    label: BodyText, text: BodyText, sent: ActionContextDependency
) -> ActionResponse:
    return apply_action(sent, Project.describe, label, text)


@router.post("/withdraw")
def withdraw_model_labels(sent: ActionContextDependency) -> ActionResponse:
    return apply_action(sent, Project.withdraw_guesses)


@router.post("/skip")
def skip_item(id: BodyText, sent: ActionContextDependency) -> ActionResponse:
    return apply_action(sent, Project.skip, id)


@router.post("/junk")
def mark_junk(id: BodyText, sent: ActionContextDependency) -> ActionResponse:
    return apply_action(sent, Project.junk, id)


@router.post("/clear")
def clear_answers(ids: BodyIds, sent: ActionContextDependency) -> ActionResponse:
    return apply_action(sent, Project.clear, ids)


@router.post("/revisit")
def restore_skipped_items(sent: ActionContextDependency) -> ActionResponse:
    return apply_action(sent, Project.revisit)


@router.post("/undo")
def undo_action(
    sent: ActionContextDependency, number: Annotated[int | None, Body()] = None
) -> ActionResponse:
    return apply_action(sent, Project.undo, number)


@router.post("/rename")
def rename_class(old: BodyText, new: BodyText, sent: ActionContextDependency) -> ActionResponse:
    return apply_action(sent, Project.rename, old, new)


@router.post("/merge")
def merge_classes(old: BodyText, into: BodyText, sent: ActionContextDependency) -> ActionResponse:
    return apply_action(sent, Project.merge, old, into)


@router.post("/mark")
def mark_class(
    label: BodyText, unusual: Annotated[bool, Body()], sent: ActionContextDependency
) -> ActionResponse:
    return apply_action(sent, Project.mark, label, unusual)


@router.post("/assign-key")
def assign_key(label: BodyText, digit: BodyText, sent: ActionContextDependency) -> ActionResponse:
    return apply_action(sent, Project.assign_shortcut, label, digit)


@router.post("/set-role")
def set_role(
    column: BodyText, role: Annotated[Role, Body()], sent: ActionContextDependency
) -> ActionResponse:
    return apply_action(sent, Project.set_role, column, role)


@router.post("/start-audit")
def start_audit(size: Annotated[int, Body()], sent: ActionContextDependency) -> ActionResponse:
    return apply_action(sent, Project.start_audit, size)


@router.post("/end-audit")
def end_audit(sent: ActionContextDependency) -> ActionResponse:
    return apply_action(sent, Project.end_audit)


@router.post("/upload/{purpose}")
async def upload_file(
    project: RequestProject,
    purpose: Literal["data", "labels"],
    name: str,
    key: str,
    project_seen: Annotated[str, Query(alias="project")],
    request: Request,
) -> ActionResponse:
    """Append data or import labels. The request body is the file's raw content."""
    operation = Project.append_copy if purpose == "data" else Project.import_labels
    with TemporaryDirectory(prefix="rarefind-") as directory:
        upload_path = await save_request_body(request, Path(directory), name)
        return await run_in_threadpool(
            apply_action,
            ActionContext(project, key, Preconditions(project_seen)),
            operation,
            upload_path,
        )
