"""int8 weights and activations for an exported graph.

Each layer's input has a fixed scale, measured once on the user's texts. A scale taken from each batch would make a
text's answer depend on the others in it, and one taken from each token costs a third of the speed.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import onnx
import onnxruntime

from modeling_globalpointer.text.batches import Batch

from ..runtime.onnx.backend import INPUTS, graph_inputs
from .graph_editing import RUNTIME_DOMAIN, GraphEditor

# With all 8 bits, sums overflow silently on CPUs that lack VNNI, wherever the file may be served.
_LARGEST_WEIGHT, _LARGEST_EMBEDDING, _LARGEST_ACTIVATION = 63, 127, 255
_TINY = 1e-12


class _Range(NamedTuple):
    low: float = 0
    high: float = 0

    @property
    def scale(self) -> np.float32:
        return np.float32((self.high - self.low) / _LARGEST_ACTIVATION + _TINY)

    @property
    def zero(self) -> np.uint8:
        return np.uint8(round(-self.low / self.scale))


class _Error(NamedTuple):
    drift: np.ndarray  # Each output's mean error, which its bias can take back.
    noise: float  # The typical error that is left, against how much an output varies.


class Quantizer:
    """Measures a float32 graph on batches. `layers` names its linear layers, those that int8 harms most first."""

    def __init__(self, model: onnx.ModelProto, batches: Sequence[Batch]) -> None:
        self._graph = graph = GraphEditor(_with_int8_embeddings(model))
        products = (node for node in graph.source.graph.node if node.op_type == "MatMul")
        linear = [node for node in products if node.input[1] in graph.weights and graph.array(node.input[1]).ndim == 2]
        self._ranges = {node.input[0]: _Range() for node in linear}
        inputs: dict[str, np.ndarray] = {}
        for inputs in self._inputs_of_layers(batches):
            for name, (low, high) in self._ranges.items():
                self._ranges[name] = _Range(min(low, inputs[name].min()), max(high, inputs[name].max()))
        self._errors = {node.output[0]: self._error(node, inputs[node.input[0]]) for node in linear}
        self.layers = sorted(self._errors, key=lambda layer: -self._errors[layer].noise)

    def _inputs_of_layers(self, batches: Sequence[Batch]) -> Iterator[dict[str, np.ndarray]]:
        probe = GraphEditor(self._graph.source)
        probe.nodes = list(probe.source.graph.node)
        model = probe.model([onnx.helper.make_empty_tensor_value_info(name) for name in self._ranges])
        session = onnxruntime.InferenceSession(model.SerializeToString(), providers=["CPUExecutionProvider"])
        for batch in batches:
            values = session.run(None, graph_inputs(batch, (each.name for each in session.get_inputs())))
            yield dict(zip(self._ranges, values, strict=True))

    def _error(self, layer: onnx.NodeProto, inputs: np.ndarray) -> _Error:
        inputs, weights = inputs.reshape(-1, inputs.shape[-1]), self._graph.array(layer.input[1])
        step, (steps, scales) = self._ranges[layer.input[0]].scale, _rounded(weights, _LARGEST_WEIGHT, axis=0)
        exact, rounded = inputs @ weights, ((inputs / step).round() * step) @ (steps * scales)
        return _Error((rounded - exact).mean(0), float(np.median((rounded - exact).std(0) / (exact.std(0) + _TINY))))

    def quantized(self, float_layers: Collection[str] = ()) -> onnx.ModelProto:
        graph, nodes = GraphEditor(self._graph.source), self._graph.source.graph.node
        readers = Counter(name for node in nodes for name in node.input)
        sums = {node.input[0]: node for node in nodes if node.op_type == "Add" and node.input[1] in graph.weights}
        rounded_inputs, absorbed = dict[str, str](), set[str]()
        for node in nodes:
            if (output := node.output[0]) not in self.layers or output in float_layers:
                graph.nodes += [] if output in absorbed else [node]
                continue
            source, limits = node.input[0], self._ranges[node.input[0]]
            if source not in rounded_inputs:
                rounded_inputs[source] = graph.add("QuantizeLinear", source, limits.scale, limits.zero)
            steps, scales = _rounded(graph.array(node.input[1]), _LARGEST_WEIGHT, axis=0)
            inputs = [rounded_inputs[source], steps, limits.scale, scales[0], limits.zero]
            if output in sums and readers[output] == 1 and graph.array(sums[output].input[1]).shape == scales[0].shape:
                inputs += ["", graph.array(sums[output].input[1]) - self._errors[output].drift]  # It adds the bias too.
                absorbed.add(output := sums[output].output[0])
            graph.add("MatMulIntegerToFloat", *inputs, output=output, domain=RUNTIME_DOMAIN)
        return graph.model()


def _with_int8_embeddings(model: onnx.ModelProto) -> onnx.ModelProto:
    graph = GraphEditor(model)
    for node in model.graph.node:
        if node.op_type == "Gather" and node.input[0] in graph.weights and node.input[1] == INPUTS[0]:
            steps, scales = _rounded(graph.array(node.input[0]), _LARGEST_EMBEDDING, axis=1)
            rows = graph.add("Cast", graph.add("Gather", steps, INPUTS[0]), to=onnx.TensorProto.FLOAT)
            graph.add("Mul", rows, graph.add("Gather", scales, INPUTS[0]), output=node.output[0])
        else:
            graph.nodes.append(node)
    return graph.model()


def _rounded(weights: np.ndarray, largest: int, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Whole steps, and the size of a step for each row or column."""
    scales = (np.abs(weights).max(axis, keepdims=True) / largest + _TINY).astype(np.float32)
    return (weights / scales).round().astype(np.int8), scales
