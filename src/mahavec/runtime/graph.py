"""A graph of ONNX operators, and its session on ONNX Runtime."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Array

MICROSOFT = "com.microsoft"  # The domain of ONNX Runtime's own operators.
_OPSETS, _IR_VERSION = {"": 17, MICROSOFT: 1}, 8
_ERRORS_ONLY = 3  # A level of ONNX Runtime's log.
Ports = Mapping[str, tuple[Any, Sequence[int | str | None]]]  # Each one's type and shape.


class Node(NamedTuple):
    kind: str
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any]


@dataclass
class Graph:
    inputs: list[str]
    outputs: list[str]
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)

    def add(
        self,
        kind: str,
        *inputs: str | Array,
        output: str | None = None,
        n_outputs: int = 1,
        **attributes: Any,
    ) -> str:
        """Add a node on earlier values or on constants, and give the name of its first result."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = output or f"value{len(self.nodes)}"
        outputs = [output, *(f"{output}.{number}" for number in range(1, n_outputs))]
        self.nodes.append(Node(kind, names, outputs, attributes))
        return output

    def constant(self, values: Array) -> str:
        """Equal ones are kept once."""
        values = values.copy(order="C")
        digest = hashlib.sha1(f"{values.dtype}{values.shape}".encode(), usedforsecurity=False)
        digest.update(values.reshape(-1).data)
        self.constants.setdefault(name := f"constant-{digest.hexdigest()[:16]}", values)
        return name

    def as_model(self, inputs: Ports, outputs: Ports, left_out: Sequence[str] = ()) -> Any:
        """In ONNX's format. The constants that are `left_out` have only their shapes there."""
        from onnx import TensorProto, helper, numpy_helper

        def tensor(name: str, values: Array) -> Any:
            if name not in left_out:
                return numpy_helper.from_array(values, name)
            return TensorProto(
                name=name,
                data_type=helper.np_dtype_to_tensor_dtype(values.dtype),
                dims=values.shape,
                data_location=TensorProto.EXTERNAL,
                external_data=[{"key": "location", "value": name}],
            )

        def described(ports: Ports) -> list[Any]:
            return [
                helper.make_tensor_value_info(
                    name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
                )
                for name, (dtype, shape) in ports.items()
            ]

        nodes = [helper.make_node(n.kind, n.inputs, n.outputs, **n.attributes) for n in self.nodes]
        used = {name for node in self.nodes for name in node.inputs}
        constants = [tensor(name, each) for name, each in self.constants.items() if name in used]
        return helper.make_model(
            helper.make_graph(nodes, "mahavec", described(inputs), described(outputs), constants),
            opset_imports=[
                helper.make_opsetid(d, _OPSETS[d]) for d in sorted({n.domain for n in nodes})
            ],
            ir_version=_IR_VERSION,
        )


def runtime() -> Any:
    """Its official builds report to Microsoft, unless they are told not to before they start."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()  # Windows' own tracing ignores the variable.
    return onnxruntime


def session_of(graph: Graph) -> Any:
    """For inputs and outputs of float32, shaped 1 × rows × columns. It copies the constants."""
    library = runtime()
    options = library.SessionOptions()
    options.intra_op_num_threads = 1  # Each of our threads takes an image.
    options.log_severity_level = _ERRORS_ONLY
    # The shapes depend on the integers, so those must lie in the graph itself.
    weights = {name: each for name, each in graph.constants.items() if each.dtype != np.int64}
    values = list(map(library.OrtValue.ortvalue_from_numpy, weights.values()))
    options.add_external_initializers(list(weights), values)
    inputs, outputs = (
        dict.fromkeys(names, (np.float32, [1, None, None]))
        for names in (graph.inputs, graph.outputs)
    )
    outline = graph.as_model(inputs, outputs, list(weights)).SerializeToString()
    return library.InferenceSession(outline, options, ["CPUExecutionProvider"])
