"""DINOv2 as an ONNX graph, built from the weights in the form that transformers publishes.

The graph takes one image: its patches as rows, and their position embeddings. Each block adds
attention and then a two-layer perceptron to the tokens, each after a layer norm and each times a
learned scale, which is folded into the weights here.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mahavec.core.arrays import Float32Array
from mahavec.features.backbones.backbone import FINAL
from mahavec.runtime.graph import MICROSOFT, Graph

# Without VNNI, a processor adds two products of 8 bits in 16. Weights within ±63 cannot overflow.
_LARGEST_WEIGHT = 63
_FLOAT = 1  # ONNX's number for float32.


def block_names(config: Mapping[str, Any]) -> list[str]:
    return [f"encoder.layer.{index}" for index in range(config["num_hidden_layers"])]


def build_graph(
    weights: Mapping[str, Float32Array], config: Mapping[str, Any], int8: bool
) -> Graph:
    """Its outputs are each block's tokens and the final ones, as 1 × tokens × width."""
    graph = Graph(["patches", "positions"], [*block_names(config), FINAL])
    found = add_network(graph, weights, config, int8, "patches", "positions", standard=False)
    for name, tokens in found.items():
        graph.add("Identity", tokens, output=name)
    return graph


def add_network(
    graph: Graph,
    weights: Mapping[str, Float32Array],
    config: Mapping[str, Any],
    int8: bool,
    patches: str,
    positions: str,
    standard: bool,
) -> dict[str, str]:
    """The names of those outputs. Unless `standard`, it uses ONNX Runtime's operators."""
    layers, found = _Layers(graph, weights, config, int8, standard), {}
    tokens = layers.embedding(patches, positions)
    for name in block_names(config):
        tokens = graph.add("Add", tokens, layers.attention(tokens, name))
        found[name] = tokens = graph.add("Add", tokens, layers.perceptron(tokens, name))
    return found | {FINAL: layers.norm(tokens, "layernorm")}


class _Layers:
    """Each method adds nodes to the graph, and returns the name of their result."""

    def __init__(
        self,
        graph: Graph,
        weights: Mapping[str, Float32Array],
        config: Mapping[str, Any],
        int8: bool,
        standard: bool,
    ) -> None:
        self._standard = standard
        self._add, self._weights, self._config, self._int8 = graph.add, weights, config, int8

    def embedding(self, patches: str, positions: str) -> str:
        """The class token, any registers, and then the patches."""
        weights = self._weights
        kernel, bias = self._layer("embeddings.patch_embeddings.projection")
        matrix = kernel.transpose(2, 3, 1, 0).reshape(-1, len(kernel))
        patches = self._add("Add", self._add("MatMul", patches, matrix), bias)
        leading = [
            weights["embeddings.cls_token"] + weights["embeddings.position_embeddings"][:, :1]
        ]
        if self._config.get("num_register_tokens"):
            leading.append(weights["embeddings.register_tokens"])
        return self._add("Concat", *leading, self._add("Add", patches, positions), axis=1)

    def attention(self, tokens: str, block: str) -> str:
        normed = self.norm(tokens, f"{block}.norm1")
        parts = [f"{block}.attention.attention.{part}" for part in ("query", "key", "value")]
        inputs = [self._linear(normed, *self._layer(part)) for part in parts]
        n_heads = self._config["num_attention_heads"]
        if self._int8 or self._standard:
            mixed = self._attention_by_head(inputs, n_heads)
        else:
            mixed = self._add("MultiHeadAttention", *inputs, num_heads=n_heads, domain=MICROSOFT)
        last = self._layer(f"{block}.attention.output.dense", f"{block}.layer_scale1")
        return self._linear(mixed, *last)

    def _attention_by_head(self, inputs: list[str], n_heads: int) -> str:
        """Attention from plain operators, which give the same bits with AVX2 as with AVX-512.

        The runtime's own softmax adds up in an order that depends on the processor. In 8 bits, the
        last digit of that sum could change an integer, and in the end a label.
        """
        queries, keys, values = inputs
        add, width = self._add, self._config["hidden_size"] // n_heads
        queries, heads = add("Mul", queries, np.array([width**-0.5], np.float32)), []
        for first in range(0, n_heads * width, width):
            span = [np.array([each]) for each in (first, first + width, -1)]
            query, key, value = (add("Slice", each, *span) for each in (queries, keys, values))
            scores = add("MatMul", query, add("Transpose", key, perm=[0, 2, 1]))
            weights = add("Exp", add("Sub", scores, add("ReduceMax", scores, axes=[-1])))
            total = add("ReduceSum", weights, np.array([-1]))
            heads.append(add("Div", add("MatMul", weights, value), total))
        return add("Concat", *heads, axis=-1)

    def perceptron(self, tokens: str, block: str) -> str:
        # The first has a few very large values, and alone would cause over half of the error.
        linear = self._exact_linear if block == block_names(self._config)[0] else self._linear
        hidden = linear(self.norm(tokens, f"{block}.norm2"), *self._layer(f"{block}.mlp.fc1"))
        return linear(self._gelu(hidden), *self._layer(f"{block}.mlp.fc2", f"{block}.layer_scale2"))

    def _gelu(self, x: str) -> str:
        if not self._standard:
            return self._add("Gelu", x, domain=MICROSOFT)
        root, one, half = (np.array(each, np.float32) for each in (2**0.5, 1, 0.5))
        steps = self._add("Add", self._add("Erf", self._add("Div", x, root)), one)
        return self._add("Mul", self._add("Mul", x, steps), half)

    def norm(self, tokens: str, name: str) -> str:
        epsilon = float(self._config.get("layer_norm_eps", 1e-6))
        return self._add("LayerNormalization", tokens, *self._layer(name), epsilon=epsilon)

    def _layer(self, name: str, scale: str | None = None) -> tuple[Float32Array, Float32Array]:
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        if scale is None:
            return weight, bias
        gains = self._weights[f"{scale}.lambda1"]
        return gains[:, None] * weight, gains * bias

    def _exact_linear(self, values: str, weight: Float32Array, bias: Float32Array) -> str:
        return self._add("Add", self._add("MatMul", values, weight.T), bias)

    def _linear(self, values: str, weight: Float32Array, bias: Float32Array) -> str:
        if not self._int8:
            return self._exact_linear(values, weight, bias)
        steps = np.maximum(np.abs(weight).max(axis=1), np.float32(1e-30)) / _LARGEST_WEIGHT
        whole = np.rint(weight / steps[:, None]).astype(np.int8)
        zeros = np.zeros(len(steps), np.int8)
        if self._standard:  # ONNX Runtime joins these into its own operator.
            bytes_ = self._add("DynamicQuantizeLinear", values, n_outputs=3)
            sums = self._add("MatMulInteger", bytes_, whole.T, f"{bytes_}.2", zeros)
            scales = self._add("Mul", f"{bytes_}.1", steps)
            return self._add(
                "Add", self._add("Mul", self._add("Cast", sums, to=_FLOAT), scales), bias
            )
        return self._add(
            "DynamicQuantizeMatMul", values, whole.T, steps, zeros, bias, domain=MICROSOFT
        )
