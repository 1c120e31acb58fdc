"""Values in an ONNX graph, on which a formula can be written as it would be in NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from mahavec.runtime.graph import Graph


class ExportError(ValueError):
    """A model has a step that no ONNX file can hold. The text says which."""

    def __init__(self, cause: str, command: str = "serve") -> None:
        super().__init__(cause)
        self.command = command  # This runs the model in its place.


@dataclass(frozen=True, eq=False)
class Value:
    """Whatever meets it in an operation becomes a constant of its type."""

    graph: Graph
    name: str
    dtype: Any

    __array_ufunc__ = None  # An array on the left leaves the operation to this class.

    def op(self, kind: str, *others: Any, dtype: Any = None, **attributes: Any) -> "Value":
        """The operator on this value and then the others. Arrays among those stay as they are."""
        inputs = (each.name if isinstance(each, Value) else np.asarray(each) for each in others)
        name = self.graph.add(kind, self.name, *inputs, **attributes)
        return Value(self.graph, name, dtype or self.dtype)

    def like(self, other: Any, dtype: Any = None) -> "Value":
        if isinstance(other, Value):
            return other
        constant = np.asarray(other, dtype or self.dtype)
        return Value(self.graph, self.graph.constant(constant), constant.dtype)

    def astype(self, dtype: Any) -> "Value":
        from onnx.helper import np_dtype_to_tensor_dtype

        if np.dtype(dtype) == self.dtype:
            return self
        return self.op("Cast", to=np_dtype_to_tensor_dtype(np.dtype(dtype)), dtype=np.dtype(dtype))

    def __add__(self, other: Any) -> "Value":
        return self.op("Add", self.like(other))

    def __sub__(self, other: Any) -> "Value":
        return self.op("Sub", self.like(other))

    def __rsub__(self, other: Any) -> "Value":
        return self.like(other) - self

    def __mul__(self, other: Any) -> "Value":
        return self.op("Mul", self.like(other))

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Any) -> "Value":
        return self.op("Div", self.like(other))

    def __rtruediv__(self, other: Any) -> "Value":
        return self.like(other) / self

    def __pow__(self, power: float) -> "Value":
        if power == 2:
            return self * self
        return self.op("Sqrt") if power == 0.5 else self.op("Pow", self.like(power))

    def __matmul__(self, other: Any) -> "Value":
        return self.op("MatMul", self.like(other))

    def __rmatmul__(self, other: Any) -> "Value":
        return self.like(other) @ self

    def __gt__(self, other: Any) -> "Value":
        return self.op("Greater", self.like(other), dtype=np.dtype(bool))

    def __lt__(self, other: Any) -> "Value":
        return self.op("Less", self.like(other), dtype=np.dtype(bool))

    def where(self, condition: "Value", otherwise: Any) -> "Value":
        return condition.op("Where", self, self.like(otherwise), dtype=self.dtype)

    def maximum(self, other: Any) -> "Value":
        return self.op("Max", self.like(other))

    def minimum(self, other: Any) -> "Value":
        return self.op("Min", self.like(other))

    def reduce(self, how: str, *axes: int, keep: bool = False) -> "Value":
        """`how` is Sum, Mean, Max or Min. Without axes, it is over all."""
        if how == "Sum":
            return self.op("ReduceSum", *[np.array(axes)] * bool(axes), keepdims=int(keep))
        return self.op(f"Reduce{how}", **({"axes": axes} if axes else {}), keepdims=int(keep))

    def argmax(self) -> "Value":
        return self.op("ArgMax", axis=0, keepdims=0, dtype=np.dtype(np.int64))

    def highest(self, count: "Value") -> "Value":
        """So many along the last axis, in descending order."""
        return self.op("TopK", self.listed([count]), n_outputs=2)

    def unit(self) -> "Value":
        """At length 1, unless it is zero."""
        return self / ((self**2).reduce("Sum") ** 0.5).maximum(1e-30)

    def side(self, axis: int) -> "Value":
        """As a float64, for the arithmetic of sizes."""
        return self.op("Shape", dtype=np.dtype(np.int64)).take(axis).astype(np.float64)

    def range(self) -> "Value":
        """From 0 up to this number."""
        whole = self.astype(np.int64)
        return whole.like(0).op("Range", whole, whole.like(1)).astype(self.dtype)

    def take(self, indices: Any, axis: int = 0) -> "Value":
        return self.op("Gather", self.like(indices, np.int64).astype(np.int64), axis=axis)

    def reshape(self, *shape: Any) -> "Value":
        return self.op("Reshape", self.listed(shape))

    def transpose(self, *axes: int) -> "Value":
        return self.op("Transpose", perm=axes)

    def listed(self, numbers: Sequence[Any]) -> "Value":
        """A list of integers, of which some may be values."""
        if not any(isinstance(each, Value) for each in numbers):
            return self.like(numbers, np.int64)
        return joined([self.like(each, np.int64).astype(np.int64).reshape(1) for each in numbers])


def joined(values: Sequence[Value], axis: int = 0) -> Value:
    return values[0].op("Concat", *values[1:], axis=axis) if values[1:] else values[0]
