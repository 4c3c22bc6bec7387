"""Selection of the default text and image encoders from a sample of the data."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any
from warnings import warn

import numpy as np

from rarefind.features.networks.hub import MODEL_RELEASES, ModelUnavailable, get_model_directory
from rarefind.sources.media.images import LazyImage, compute_median_side
from rarefind.sources.spec import OFFLINE_ENCODERS, Role, Roles, resolve_encoder_names

SELECTION_SAMPLE_SIZE = 300
_NON_ENGLISH_FRACTION = 0.05
_MIN_LOG_LIKELIHOOD_RATIO = 12
"""Log-likelihood ratio against English above which a text counts as another language."""


def select_encoders(
    encoder: str | None, roles: Roles, sample_column: Callable[[str, int], Any]
) -> str | None:
    """Return `encoder`, completed with an encoder name for each text or image role in `roles`.

    `sample_column(name, size)` returns up to `size` cells of a column. If a selected model is
    unavailable, warn and select the offline encoder.
    """

    def select_for_role(role: Role) -> str:
        columns = [
            sample_column(name, SELECTION_SAMPLE_SIZE) for name in roles if roles[name] == role
        ]
        name = _select_text_encoder(columns) if role == "text" else _select_image_encoder(columns)
        try:
            if name in MODEL_RELEASES:
                get_model_directory(name)
        except ModelUnavailable as error:
            name = OFFLINE_ENCODERS[role]
            warn(f"Using the weaker encoder {name}. {error}", stacklevel=2)
        return name

    return ",".join(resolve_encoder_names(encoder, roles, select_for_role).values()) or None


def _select_text_encoder(columns: list[Sequence[str]]) -> str:
    fractions = (np.mean([_is_non_english(text) for text in texts] or 0) for texts in columns)
    return "multilingual" if max(fractions) > _NON_ENGLISH_FRACTION else "minilm"


def _is_non_english(text: str) -> bool:
    """Classify `text`, ignoring words with digits or symbols, such as codes and addresses."""
    words = (word.strip(".,;:!?") for word in text[:400].lower().split())
    prose = " ".join(word for word in words if word.isalpha() or not word.isascii())
    scores = dict(_load_language_ranker()(prose))
    return bool(max(scores.values()) - scores["en"] > _MIN_LOG_LIKELIHOOD_RATIO)


@cache
def _load_language_ranker() -> Any:
    from py3langid import rank

    return rank


def _select_image_encoder(columns: list[list[LazyImage]]) -> str:
    """Select "gradients" for small drawings on a blank background, where it beats DINOv2."""
    images = [image for column in columns for image in column[:: 1 + len(column) // 20]]
    if images and compute_median_side(images) > 64:
        return "dinov2"
    grey_images = (np.asarray(image.decode_image(64).convert("L")).ravel() for image in images)
    background_fractions = [np.bincount(grey // 8).max() / grey.size for grey in grey_images]
    return "gradients" if np.median(background_fractions or 1) > 0.35 else "dinov2"
