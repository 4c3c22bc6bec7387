"""The default models, each at a pinned revision, from the Hugging Face hub or a local directory."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

from rarefind.errors import RarefindError

MODEL_DIRECTORY_VARIABLE = "RAREFIND_MODELS"
_ETAG_TIMEOUT_SECONDS, _MAX_TIMEOUT_SECONDS = 10, 86_400


class ModelUnavailable(RarefindError):
    """A model has no local copy, and its download failed."""


class ModelRelease(NamedTuple):
    repository: str
    revision: str
    megabytes: int
    files: tuple[str, ...] = ("model.safetensors", "tokenizer.json")


MODEL_RELEASES = {
    "minilm": ModelRelease(
        "sentence-transformers/all-MiniLM-L6-v2", "1110a243fdf4706b3f48f1d95db1a4f5529b4d41", 91
    ),
    "multilingual": ModelRelease(
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
        480,
    ),
    "dinov2": ModelRelease(
        "facebook/dinov2-small",
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        88,
        ("model.safetensors",),
    ),
}


def get_model_directory(name: str) -> Path:
    """Return the directory of the model `name`. Download its files on first use."""
    release, local_root = MODEL_RELEASES[name], os.environ.get(MODEL_DIRECTORY_VARIABLE)
    if not local_root:
        return _download_model(release)
    directory = Path(local_root).expanduser() / Path(release.repository).name
    for file in release.files:
        if not (directory / file).is_file():
            raise ModelUnavailable(
                f"{MODEL_DIRECTORY_VARIABLE} is set, but there is no file at {directory / file}."
            )
    return directory


def cap_timeouts() -> None:
    """Limit the hub's timeouts. Users set years to disable them, but over 24 days overflows."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)


@cache
def _download_model(release: ModelRelease) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    cap_timeouts()
    repository, revision = release.repository, release.revision
    cached_paths = [
        try_to_load_from_cache(repository, file, revision=revision) for file in release.files
    ]
    if all(isinstance(file, str) for file in cached_paths):
        return Path(str(cached_paths[0])).parent
    print(f"Fetching {repository} ({release.megabytes} MB), once.", file=sys.stderr)
    try:
        for file in release.files:
            path = hf_hub_download(
                repository, file, revision=revision, token=False, etag_timeout=_ETAG_TIMEOUT_SECONDS
            )
    except Exception as error:  # The hub's client does not wrap its HTTP library's errors.
        reason = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise ModelUnavailable(
            f"{repository} could not be fetched ({reason}). Connect once, or put a copy of it in "
            f"the directory that {MODEL_DIRECTORY_VARIABLE} names."
        ) from None
    return Path(path).parent
