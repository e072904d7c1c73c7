"""Rewriting an ONNX graph, a node at a time."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

RUNTIME_DOMAIN = "com.microsoft"  # ONNX Runtime's own fused operators.


class GraphEditor:
    """The caller walks `model`'s nodes in order, and keeps each or adds others in its place."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self.source, self.nodes = model, list[onnx.NodeProto]()
        self.weights = {weight.name: weight for weight in model.graph.initializer}
        self._prefix = f"edit{len(model.graph.node)}"

    def array(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self.weights[name])

    def add(self, operator: str, *inputs: Any, output: str | None = None, **attributes: Any) -> str:
        """Inputs are names, or arrays that become weights. It returns the name of the output."""
        names = [value if isinstance(value, str) else self._add_weight(value) for value in inputs]
        output = output or f"{self._prefix}_value{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _add_weight(self, value: Any) -> str:
        name = f"{self._prefix}_weight{len(self.weights)}"
        self.weights[name] = numpy_helper.from_array(np.asarray(value), name)
        return name

    def model(self, outputs: Any = None) -> onnx.ModelProto:
        """The new model, with only the weights that it uses."""
        graph, used = self.source.graph, {name for node in self.nodes for name in node.input}
        weights = [weight for name, weight in self.weights.items() if name in used]
        versions = {entry.domain: entry.version for entry in self.source.opset_import} | {RUNTIME_DOMAIN: 1}
        model = helper.make_model(
            helper.make_graph(self.nodes, graph.name, graph.input, outputs or graph.output, weights),
            opset_imports=[helper.make_opsetid(*entry) for entry in versions.items()],
            ir_version=self.source.ir_version,
        )
        model.metadata_props.extend(self.source.metadata_props)
        return model
