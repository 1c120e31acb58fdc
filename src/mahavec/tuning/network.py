"""DINOv2 in torch, with frozen weights and low-rank adapters on every linear layer of its blocks.

It is the network of `dinov2_graph`, and reads the same file.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from mahavec.core.arrays import Array, Float32Array
from mahavec.features.backbones.dinov2_graph import block_names
from mahavec.features.backbones.maps import channel_views, normalised
from mahavec.features.backbones.onnx_backbone import OnnxBackbone, patches_of

RANK = 8
# The layers that each adapter serves. The query, the key and the value are one product.
_LAYERS = {
    "inputs": [f"attention.attention.{part}" for part in ("query", "key", "value")],
    "output": ["attention.output.dense"],
    "fc1": ["mlp.fc1"],
    "fc2": ["mlp.fc2"],
}
Parameters = dict[str, Tensor]


class TunableNetwork:
    """Threads may share it, since the adapters are passed in."""

    def __init__(self, backbone: OnnxBackbone, normalization: Any, device: torch.device) -> None:
        self._backbone, self._normalization, self.device = backbone, normalization, device
        self._blocks, self.patch = block_names(backbone.config), backbone.patch
        weights = {name: torch.from_numpy(each) for name, each in backbone.weights().items()}
        for block in self._blocks:
            for name, parts in _LAYERS.items():
                for kind in ("weight", "bias"):
                    own = [weights.pop(f"{block}.{part}.{kind}") for part in parts]
                    weights[f"{block}.{name}.{kind}"] = torch.cat(own)
        self._weights = {name: each.to(device) for name, each in weights.items()}

    def new_adapters(self, rng: np.random.Generator) -> dict[str, Array]:
        """They change nothing yet. Each array has the blocks along its first axis."""
        adapters, n_blocks = {}, len(self._blocks)
        for name in _LAYERS:
            n_out, n_in = self._weights[f"{self._blocks[0]}.{name}.weight"].shape
            adapters[f"{name}.down"] = rng.uniform(-1, 1, (n_blocks, RANK, n_in)) / n_in**0.5
            adapters[f"{name}.up"] = np.zeros((n_blocks, n_out, RANK))
        return adapters

    def factors(self, adapters: dict[str, Array]) -> dict[str, tuple[Float32Array, Float32Array]]:
        """The same, by the names of the file's weights."""
        return {
            f"{block}.{part}.weight": (up, adapters[f"{name}.down"][number])
            for number, block in enumerate(self._blocks)
            for name, parts in _LAYERS.items()
            for part, up in zip(
                parts, np.split(adapters[f"{name}.up"][number], len(parts)), strict=True
            )
        }

    def features(self, images: Sequence[Array], adapters: Parameters | None) -> Tensor:
        """A row for each image: the class token and the mean patch token, of each of its views."""
        views = [view for each in images for view in channel_views(each, self._backbone.n_channels)]
        sequences = [self._embedded(normalised(view, self._normalization)) for view in views]
        tokens = pad_sequence(sequences, batch_first=True)
        places = torch.arange(tokens.shape[1], device=self.device)
        is_real = places < torch.tensor(list(map(len, sequences)), device=self.device)[:, None]
        by_block = {name: each.unbind() for name, each in (adapters or {}).items()}
        for number, block in enumerate(self._blocks):
            own = {name: each[number] for name, each in by_block.items()}
            tokens = self._block(tokens, is_real, block, own)
        tokens = self._norm(tokens, "layernorm")
        n_leading = 1 + self._backbone.config.get("num_register_tokens", 0)
        is_patch = (is_real & (places >= n_leading))[..., None]
        means = (tokens * is_patch).sum(dim=1) / is_patch.sum(dim=1)
        return torch.cat([tokens[:, 0], means], dim=1).reshape(len(images), -1)

    def _embedded(self, pixels: Float32Array) -> Tensor:
        weights, grid = self._weights, (side // self.patch for side in pixels.shape[:2])
        patches, positions = (
            torch.tensor(each[0], device=self.device)
            for each in (patches_of(pixels, self.patch), self._backbone.positions(*grid))
        )
        layer = "embeddings.patch_embeddings.projection"
        kernel = weights[f"{layer}.weight"].permute(0, 2, 3, 1).flatten(1)
        first = weights["embeddings.cls_token"][0] + weights["embeddings.position_embeddings"][0, 0]
        registers = weights.get("embeddings.register_tokens", first[None, :0])[0]
        embedded = functional.linear(patches, kernel, weights[f"{layer}.bias"]) + positions
        return torch.cat([first, registers, embedded])

    def _block(self, tokens: Tensor, is_real: Tensor, block: str, adapters: Parameters) -> Tensor:
        def linear(name: str, values: Tensor) -> Tensor:
            rows = values.flatten(0, 1)
            found = functional.linear(rows, *self._layer(f"{block}.{name}"))
            if adapters:
                found = found.addmm_(rows @ adapters[f"{name}.down"].T, adapters[f"{name}.up"].T)
            return found.view(*values.shape[:2], -1)

        n_heads = self._backbone.config["num_attention_heads"]
        inputs = linear("inputs", self._norm(tokens, f"{block}.norm1"))
        by_head = inputs.view(*tokens.shape[:2], 3, n_heads, -1).unbind(2)
        queries, keys, values = (each.transpose(1, 2) for each in by_head)
        mask = is_real[:, None, None]
        mixed = functional.scaled_dot_product_attention(queries, keys, values, mask)
        attended = linear("output", mixed.transpose(1, 2).flatten(2))
        tokens = tokens.addcmul(attended, self._weights[f"{block}.layer_scale1.lambda1"])
        hidden = functional.gelu(linear("fc1", self._norm(tokens, f"{block}.norm2")))
        return tokens.addcmul(linear("fc2", hidden), self._weights[f"{block}.layer_scale2.lambda1"])

    def _norm(self, tokens: Tensor, name: str) -> Tensor:
        epsilon = self._backbone.config.get("layer_norm_eps", 1e-6)
        return functional.layer_norm(tokens, tokens.shape[-1:], *self._layer(name), eps=epsilon)

    def _layer(self, name: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
