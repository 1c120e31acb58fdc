"""A graph of ONNX operators, and its session on ONNX Runtime."""

import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Array

MICROSOFT = "com.microsoft"  # The domain of ONNX Runtime's own operators.
_OPSETS, _IR_VERSION = {"": 17, MICROSOFT: 1}, 8
_ERRORS_ONLY = 3  # A level of ONNX Runtime's log.


class Node(NamedTuple):
    kind: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]


@dataclass
class Graph:
    """Its inputs and outputs are float32, and shaped 1 × rows × columns."""

    inputs: list[str]
    outputs: list[str]
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)
    indices: dict[str, list[int]] = field(default_factory=dict)  # The shapes depend on these.

    def add(
        self, kind: str, *inputs: str | Array, output: str | None = None, **attributes: Any
    ) -> str:
        """Add a node on earlier values or on constants, and give the name of its result."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(Node(kind, names, output or f"value{len(self.nodes)}", attributes))
        return self.nodes[-1].output

    def _constant(self, values: Array) -> str:
        name = f"constant{len(self.constants) + len(self.indices)}"
        if values.dtype == np.int64:
            self.indices[name] = values.tolist()
        else:
            self.constants[name] = values.copy(order="C")
        return name


def runtime() -> Any:
    """Its official builds report to Microsoft, unless they are told not to before they start."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Windows' own tracing ignores the variable.
    return onnxruntime


def session_of(graph: Graph) -> Any:
    """The session copies the constants."""
    library = runtime()
    options = library.SessionOptions()
    options.intra_op_num_threads = 1  # Each of our threads takes an image.
    options.log_severity_level = _ERRORS_ONLY
    values = list(map(library.OrtValue.ortvalue_from_numpy, graph.constants.values()))
    options.add_external_initializers(list(graph.constants), values)
    return library.InferenceSession(_outline(graph), options, ["CPUExecutionProvider"])


def _outline(graph: Graph) -> bytes:
    """The graph in ONNX's format, with the shapes of its constants but not their numbers."""
    from onnx import TensorProto, helper

    nodes = [helper.make_node(n.kind, n.inputs, [n.output], **n.attributes) for n in graph.nodes]
    inputs, outputs = (
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, None, None]) for name in names]
        for names in (graph.inputs, graph.outputs)
    )
    constants = [
        TensorProto(
            name=name,
            data_type=helper.np_dtype_to_tensor_dtype(values.dtype),
            dims=values.shape,
            data_location=TensorProto.EXTERNAL,
            external_data=[{"key": "location", "value": name}],
        )
        for name, values in graph.constants.items()
    ]
    for name, numbers in graph.indices.items():
        constants.append(helper.make_tensor(name, TensorProto.INT64, [len(numbers)], numbers))
    model = helper.make_model(
        helper.make_graph(nodes, "network", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=_IR_VERSION,
    )
    return bytes(model.SerializeToString())
