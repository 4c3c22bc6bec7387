"""File uploads from the labelling page."""

import re
from pathlib import Path

from fastapi import Request

from rarefind.utils.limits import Limit

UPLOAD_SIZE_LIMIT = Limit(
    2_000_000_000, "bytes", "Add it from the command line, with rarefind append."
)


async def save_request_body(request: Request, directory: Path, filename: str) -> Path:
    """Write the body of `request` to `directory` under a sanitised `filename`. Return its path."""
    UPLOAD_SIZE_LIMIT.check_size(int(request.headers.get("content-length", 0)), "The file")
    with (
        path := directory / (re.sub(r"[^\w.-]+", "-", filename)[-80:].strip(".-") or "data")
    ).open("wb") as file:
        async for chunk in request.stream():
            file.write(chunk)
            UPLOAD_SIZE_LIMIT.check_size(file.tell(), "The file")
    return path
