"""Any hub or local model, run by sentence-transformers or transformers.

Only safetensors weights are loaded. Code in a model's repository is never run.
"""

import inspect
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from rarefind.errors import RarefindError, import_optional
from rarefind.features.encoders.projection import normalise_rows
from rarefind.features.networks.hub import cap_timeouts
from rarefind.utils.arrays import Floats

MAX_IMAGE_SIZE = 224
MIN_IMAGE_SIZE = 112


def embed_texts(name: str, texts: Sequence[str]) -> Floats:
    """Return unit vectors, with the pooling, layers, prompt and length that the model declares."""
    vectors = _load_text_model(name).encode(list(texts), show_progress_bar=False)
    return normalise_rows(np.asarray(vectors, np.float32))


def embed_images(name: str, images: Sequence[Image.Image], image_size: int) -> Floats:
    """Return the class token and the mean patch; for a convolutional net, the mean feature map.

    Each image is resized to a square of `image_size` pixels, because a crop could remove an
    anomaly.
    """
    torch, (model, settings) = import_optional("torch", "pretrained"), _load_image_model(name)
    options = {}
    if "interpolate_pos_encoding" in inspect.signature(model.forward).parameters:
        options["interpolate_pos_encoding"] = True
    elif not model.config.model_type.startswith("dino"):
        image_size = getattr(model.config, "image_size", image_size)
    resized = [
        np.asarray(image.resize((image_size, image_size), Image.Resampling.BICUBIC))
        for image in images
    ]
    mean, std = settings.get("image_mean", 0.5), settings.get("image_std", 0.5)
    values = ((np.array(resized) / 255 - mean) / std).transpose(0, 3, 1, 2)
    with torch.inference_mode():
        batch = torch.from_numpy(values.astype(np.float32)).to(model.device)
        states = model(pixel_values=batch, **options).last_hidden_state.float().cpu().numpy()
    if states.ndim == 4:
        return normalise_rows(states.mean(axis=(2, 3)))
    return np.hstack([normalise_rows(states[:, 0]), normalise_rows(states[:, 1:].mean(axis=1))])


@lru_cache(maxsize=1)
def _load_text_model(name: str) -> Any:
    library = import_optional("sentence_transformers", "pretrained")
    with _prepare_model_load(name) as (location, options):
        model = library.SentenceTransformer(
            location, **options, model_kwargs={"use_safetensors": True}
        )
    if "text" not in model.modalities:
        raise RarefindError(f"--encoder {name} is not a model of text.")
    if hasattr(tokenizer := model.tokenizer, "eos_token"):
        tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return model.float()


@lru_cache(maxsize=1)
def _load_image_model(name: str) -> tuple[Any, dict[str, Any]]:
    torch, library = (
        import_optional("torch", "pretrained"),
        import_optional("transformers", "pretrained"),
    )
    with _prepare_model_load(name) as (location, options):
        model = library.AutoModel.from_pretrained(location, **options, use_safetensors=True)
        model = getattr(model, "vision_model", model).float().eval()
        model = model.get_encoder() if getattr(model.config, "is_encoder_decoder", False) else model
        if "pixel_values" not in inspect.signature(model.forward).parameters:
            raise RarefindError(f"--encoder {name} is not a model of images.")
    try:
        settings = library.ImageProcessingMixin.get_image_processor_dict(location, **options)[0]
    except OSError:
        settings = {}  # Many models have no such file.
    return model.to(torch.accelerator.current_accelerator(True) or "cpu"), settings


@contextmanager
def _prepare_model_load(name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the location and options for `model@revision` or a directory, and wrap load errors."""
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"  # Do not request a remote conversion.
    cap_timeouts()
    logging = import_optional("transformers", "pretrained").logging
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    directory = Path(name).expanduser()
    location, _, revision = (str(directory), "", "") if directory.is_dir() else name.partition("@")
    try:
        yield location, {"revision": revision or None, "trust_remote_code": False}
    except RarefindError:
        raise
    except (OSError, ValueError, ImportError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise RarefindError(
            f"--encoder {name} is not a built-in encoder, and did not load as a hub model or a "
            f"directory: {reason}"
        ) from None
