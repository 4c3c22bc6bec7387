"""The default image model: DINOv2, small (Oquab et al. 2023)."""

from functools import cache

import numpy as np
from PIL import Image

from rarefind.features.encoders.projection import normalise_rows
from rarefind.features.networks.hub import get_model_directory
from rarefind.features.networks.transformer import (
    HIDDEN_SIZE,
    TransformerGraphBuilder,
    read_weights,
)
from rarefind.utils.arrays import Floats

PATCH_SIZE = 14
_TEXTURE_LAYER = 8
"""Layer of the patch embeddings. Later layers encode object identity, and lose surface defects."""
_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


class VisionModel:
    def __init__(self, name: str) -> None:
        weights = read_weights(get_model_directory(name))
        graph = TransformerGraphBuilder(weights, n_heads=6, epsilon=1e-6)
        kernel, bias = graph.get_layer_weights("embeddings.patch_embeddings.projection")
        positions = weights["embeddings.position_embeddings"][0]
        class_token = weights["embeddings.cls_token"][0] + positions[:1]
        self._get_position_embeddings = cache(
            lambda grid_size: np.vstack(
                [class_token, _resample_positions(positions[1:], grid_size) + bias]
            )
        )
        x = graph.add_node("MatMul", "x", kernel.transpose(2, 3, 1, 0).reshape(-1, HIDDEN_SIZE))
        layers = [x := graph.add_node("Add", x, "positions")]
        for prefix in (f"encoder.layer.{index}" for index in range(12)):
            normed = graph.add_layer_norm(x, f"{prefix}.norm1")
            attended = graph.add_attention(
                normed, f"{prefix}.attention.attention", f"{prefix}.attention.output.dense"
            )
            x = graph.add_node(
                "Add", x, graph.add_node("Mul", attended, weights[f"{prefix}.layer_scale1.lambda1"])
            )
            normed = graph.add_layer_norm(x, f"{prefix}.norm2")
            feed_forward = graph.add_feed_forward(normed, f"{prefix}.mlp.fc1", f"{prefix}.mlp.fc2")
            x = graph.add_node(
                "Add",
                x,
                graph.add_node("Mul", feed_forward, weights[f"{prefix}.layer_scale2.lambda1"]),
            )
            layers.append(x)
        outputs = [
            graph.add_layer_norm(layers[index], "layernorm") for index in (-1, _TEXTURE_LAYER)
        ]
        self._session = graph.build_session(["x", "positions"], outputs)

    def embed_image(self, image: Image.Image, grid_size: int) -> tuple[Floats, Floats]:
        """Return unit vectors: one global, and one for each of `grid_size` squared patches.

        The image is resized to a square, because a crop could remove an anomaly.
        """
        resized = image.resize(
            (PATCH_SIZE * grid_size, PATCH_SIZE * grid_size), Image.Resampling.BICUBIC
        )
        values = (np.asarray(resized, np.float32) / 255 - _MEAN) / _STD
        patches = (
            values.reshape(grid_size, PATCH_SIZE, grid_size, -1)
            .swapaxes(1, 2)
            .reshape(1, grid_size * grid_size, -1)
        )
        inputs = {
            "x": np.pad(patches, [(0, 0), (1, 0), (0, 0)]),
            "positions": self._get_position_embeddings(grid_size)[None],
        }
        last_layer, texture_layer = self._session.run(None, inputs)
        return normalise_rows(last_layer[0, :1])[0], normalise_rows(texture_layer[0, 1:])


def _resample_positions(positions: Floats, grid_size: int) -> Floats:
    """Resample the grid of `positions` to `grid_size`, bicubically as in training."""
    trained_size = round(len(positions) ** 0.5)
    centres = (np.arange(grid_size)[:, None] + 0.5) * trained_size / grid_size - 0.5
    neighbours = np.floor(centres) + np.arange(-1, 3)
    d = np.abs(neighbours - centres)
    cubic = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    taps = np.zeros((grid_size, trained_size), np.float32)
    np.add.at(
        taps,
        (np.arange(grid_size)[:, None], neighbours.clip(0, trained_size - 1).astype(int)),
        cubic,
    )
    rows = np.einsum(
        "ya,abd->ybd", taps, positions.reshape(trained_size, trained_size, HIDDEN_SIZE)
    )
    return np.asarray(np.einsum("xb,ybd->yxd", taps, rows)).reshape(-1, HIDDEN_SIZE)


load_vision_model = cache(VisionModel)
