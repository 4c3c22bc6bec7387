"""The dependency through which a route receives its request's view of the project."""

from typing import Annotated

from fastapi import APIRouter, Depends, Request

from rarefind.project.project import Project


def create_project_router(project: Project) -> APIRouter:
    """Return a router whose routes receive `project` as the user that the guard authorised."""

    async def attach_project(request: Request) -> None:
        guest_name = request.state.guest_name
        request.state.project = project if guest_name is None else project.as_guest(guest_name)

    return APIRouter(prefix="/api", dependencies=[Depends(attach_project)])


async def _get_project(request: Request) -> Project:
    project: Project = request.state.project
    return project


RequestProject = Annotated[Project, Depends(_get_project)]
