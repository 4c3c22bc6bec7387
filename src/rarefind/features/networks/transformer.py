"""Transformer layers with 8-bit weights, run by ONNX Runtime.

The default models are published as weights without an ONNX graph, so the graph is built here. Each
token is quantised to 8 bits with a separate scale. ONNX Runtime's quantiser uses one scale per
batch, which would make an item's vector depend on the other items in its batch.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rarefind.errors import RarefindError
from rarefind.utils.arrays import Floats

HIDDEN_SIZE = 384
Weights = Mapping[str, Floats]
_MICROSOFT_DOMAIN = "com.microsoft"


def read_weights(directory: Path) -> dict[str, Floats]:
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    try:
        return dict(load_file(directory / "model.safetensors"))
    except SafetensorError as error:
        raise RarefindError(f"The model in {directory} is damaged ({error}). Delete it.") from None


class TransformerGraphBuilder:
    """Builds an ONNX graph. The `add_` methods take and return tensor names."""

    def __init__(self, weights: Weights, n_heads: int, epsilon: float) -> None:
        self.weights, self.n_heads, self.epsilon = weights, n_heads, epsilon
        self._nodes: list[Any] = []
        self._constants: dict[str, Any] = {}

    def add_node(self, op_type: str, *inputs: Any, **options: Any) -> str:
        from onnx import helper

        names = [value if isinstance(value, str) else self._add_constant(value) for value in inputs]
        output = f"t{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, names, [output], **options))
        return output

    def get_layer_weights(self, name: str) -> tuple[Floats, Floats]:
        return self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]

    def add_layer_norm(self, x: str, name: str) -> str:
        return self.add_node(
            "LayerNormalization", x, *self.get_layer_weights(name), epsilon=self.epsilon
        )

    def add_linear(self, x: str, *names: str) -> list[str]:
        """Apply each named linear layer to `x`."""
        token_scale = self.add_node("ReduceMax", self.add_node("Abs", x), np.array([-1]))
        step, zero_point = np.float32(1 / 127), np.uint8(128)
        quantised_input = self.add_node(
            "QuantizeLinear", self.add_node("Div", x, token_scale), step, zero_point
        )
        outputs = []
        for weight, bias in map(self.get_layer_weights, names):
            # Processors without VNNI add two products in 16 bits, which leaves 7 for a weight.
            weight_steps = np.maximum(np.abs(weight).max(axis=1), 1e-12) / 63
            quantised_weight = np.rint(weight.T / weight_steps).astype(np.int8)
            product = self.add_node(
                "MatMulIntegerToFloat",
                quantised_input,
                quantised_weight,
                step,
                weight_steps,
                zero_point,
                domain=_MICROSOFT_DOMAIN,
            )
            outputs.append(self.add_node("Add", self.add_node("Mul", product, token_scale), bias))
        return outputs

    def add_attention(self, x: str, qkv_prefix: str, output_layer: str) -> str:
        projections = self.add_linear(
            x, *(f"{qkv_prefix}.{suffix}" for suffix in ("query", "key", "value"))
        )
        attended = self.add_node(
            "MultiHeadAttention", *projections, num_heads=self.n_heads, domain=_MICROSOFT_DOMAIN
        )
        return self.add_linear(attended, output_layer)[0]

    def add_feed_forward(self, x: str, up_layer: str, down_layer: str) -> str:
        return self.add_linear(
            self.add_node("Gelu", *self.add_linear(x, up_layer), domain=_MICROSOFT_DOMAIN),
            down_layer,
        )[0]

    def build_session(self, inputs: Sequence[str], outputs: Sequence[str]) -> Any:
        """Return an inference session. Its tensors have shape (n_items, n_tokens, width)."""
        import onnxruntime
        from onnx import TensorProto, helper, numpy_helper

        def make_value_info(name: str) -> Any:
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, [None] * 3)

        constants = [
            numpy_helper.from_array(array, name) for name, array in self._constants.items()
        ]
        graph = helper.make_graph(
            self._nodes,
            "stack",
            list(map(make_value_info, inputs)),
            list(map(make_value_info, outputs)),
            constants,
        )
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_MICROSOFT_DOMAIN, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        onnxruntime.disable_telemetry_events()  # For a caller that imported it before rarefind.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Parallelism across batches is faster than within one.
        return onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )

    def _add_constant(self, value: Any) -> str:
        name = f"c{len(self._constants)}"
        self._constants[name] = np.asarray(value)
        return name
