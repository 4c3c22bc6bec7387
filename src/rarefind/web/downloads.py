"""Routes that return a file for download: the export and the report."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal
from urllib.parse import quote

from fastapi import APIRouter
from fastapi.responses import FileResponse, HTMLResponse
from starlette.background import BackgroundTask

from rarefind.web.dependencies import RequestProject
from rarefind.web.report import render_report

router = APIRouter()


@router.get("/export")
def download_export(
    project: RequestProject, format: Literal["csv", "parquet", "jsonl"], labelled_only: bool = False
) -> FileResponse:
    directory = TemporaryDirectory(prefix="rarefind-")
    path = Path(directory.name) / f"export.{format}"
    export_result = project.export_answered_items(path) if labelled_only else project.export(path)
    headers = {"Rarefind-Note": quote(export_result.note)}
    cleanup_task = BackgroundTask(directory.cleanup)
    return FileResponse(path, headers=headers, filename=path.name, background=cleanup_task)


@router.get("/report")
def download_report(project: RequestProject) -> HTMLResponse:
    return HTMLResponse(render_report(project), headers={"Content-Disposition": "attachment"})
