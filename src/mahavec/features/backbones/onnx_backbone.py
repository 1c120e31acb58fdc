"""DINOv2 on ONNX Runtime, which needs no torch."""

import json
import threading
from collections.abc import Set
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from mahavec.core.arrays import Float32Array, Float64Array
from mahavec.features.backbones.adapters import Adapters
from mahavec.features.backbones.backbone import FINAL, POOLED, Backbone, LayerNorm, fingerprint_of
from mahavec.features.backbones.dinov2_graph import add_network, block_names, build_graph
from mahavec.features.backbones.weight_files import CONFIG, WEIGHTS, recorded_normalization
from mahavec.io.resampling_graph import BICUBIC, cubic, resized
from mahavec.runtime.files import version_of
from mahavec.runtime.graph import runtime, session_of
from mahavec.runtime.graph_values import Value

_NEEDED_AT_ONCE = (
    "layernorm.weight",
    "layernorm.bias",
    "embeddings.patch_embeddings.projection.weight",
    "embeddings.position_embeddings",
)
_KEPT_GRIDS = 16  # Position embeddings, for the shapes that were seen last.


class OnnxBackbone(Backbone):
    def __init__(
        self, folder: Path, precision: str, fingerprint: str | None, adapters: Adapters | None
    ) -> None:
        """The fingerprint is given for weights that have been checked against a digest."""
        self._adapters = adapters
        self._file = (folder / WEIGHTS).absolute()
        self._version = version_of(self._file)
        self.config = config = json.loads((folder / CONFIG).read_text("utf-8"))
        self.fingerprint = fingerprint or fingerprint_of(self.weights().values())
        self.key = [self.fingerprint, json.dumps(config), precision, runtime().__version__]
        self.key += [adapters.digest] if adapters else []
        self.precision = precision
        self.stages = self.layers = block_names(config)
        self.recorded_normalization = recorded_normalization(str(folder))
        with safetensors.safe_open(self._file, "numpy") as file:
            gains, biases, kernel, positions = map(file.get_tensor, _NEEDED_AT_ONCE)
        self.final_norm = LayerNorm(gains, biases, config.get("layer_norm_eps", 1e-6))
        _, self.n_channels, self.patch, _ = kernel.shape
        learned = positions[0, 1:]
        self._learned = learned.reshape(side := round(len(learned) ** 0.5), side, -1)
        self.positions = lru_cache(_KEPT_GRIDS)(self._resized_positions)
        self._lock, self._built = threading.Lock(), None

    @property
    def _session(self) -> Any:
        """It is built on first use, which never comes if all the features are in the cache."""
        with self._lock:
            if self._built is None:
                graph = build_graph(self._adapted(), self.config, self.precision == "int8")
                self._built = session_of(graph)
            return self._built

    def _adapted(self) -> dict[str, Float32Array]:
        weights = self.weights()
        return weights | (self._adapters.merged(weights) if self._adapters else {})

    @property
    def n_leading(self) -> int:
        """The tokens before the patches'."""
        return 1 + int(self.config.get("num_register_tokens", 0))

    def in_graph(self, pixels: Value) -> dict[str, Value]:
        """Each block's tokens and the final ones, as tokens × width, for normalised pixels."""
        patch, rows, columns = self.patch, *(pixels.side(axis) / self.patch for axis in (0, 1))
        patches = pixels.reshape(rows, patch, columns, -1).transpose(0, 2, 1, 3)
        kernel = BICUBIC if self._is_smooth else cubic(-0.75, antialias=False)
        positions = resized(pixels.like(self._learned).astype(np.float64), rows, columns, kernel)
        inputs = (
            each.astype(np.float32).reshape(1, rows * columns, -1).name
            for each in (patches, positions)
        )
        patches_name, positions_name = inputs
        graph, int8 = pixels.graph, self.precision == "int8"
        found = add_network(
            graph, self._adapted(), self.config, int8, patches_name, positions_name, standard=True
        )
        return {name: Value(graph, own, pixels.dtype).take(0) for name, own in found.items()}

    @property
    def _is_smooth(self) -> bool:
        """Whether its position embeddings are resized with anti-aliasing."""
        return bool(self.config["model_type"] == "dinov2_with_registers")

    def weights(self) -> dict[str, Float32Array]:
        if version_of(self._file) != self._version:
            raise OSError(f"{self._file} changed during the run. Repeat the run.")
        return safetensors.numpy.load_file(self._file)

    def run(
        self, batch: Float32Array, needed: Set[str], optional: Set[str]
    ) -> dict[str, Float32Array]:
        # One image at a time: in 8 bits, the steps of the integers depend on all that passes.
        wanted = needed | optional
        found = [self._maps(pixels, wanted) for pixels in batch]
        return {name: np.stack([maps[name] for maps in found]) for name in wanted}

    def _maps(self, pixels: Float32Array, wanted: Set[str]) -> dict[str, Float32Array]:
        patch, names = self.patch, sorted(wanted - {POOLED} | {FINAL})
        rows, columns = (side // patch for side in pixels.shape[:2])
        inputs = {"patches": patches_of(pixels, patch), "positions": self.positions(rows, columns)}
        tokens = dict(zip(names, self._session.run(names, inputs), strict=True))
        maps = {k: v[0, -rows * columns :].reshape(rows, columns, -1) for k, v in tokens.items()}
        return maps | {POOLED: tokens[FINAL][:, :1]}

    def _resized_positions(self, rows: int, columns: int) -> Float32Array:
        down, across = (_bicubic(len(self._learned), n, self._is_smooth) for n in (rows, columns))
        # In float64, so that the order of a processor's sums does not reach the result.
        resized = across @ np.tensordot(down, self._learned, axes=1)
        return np.asarray(resized.reshape(1, rows * columns, -1), np.float32)


def patches_of(pixels: Float32Array, patch: int) -> Float32Array:
    """1 × patches × their values, from H × W × C pixels."""
    rows, columns = (side // patch for side in pixels.shape[:2])
    return pixels.reshape(rows, patch, columns, -1).swapaxes(1, 2).reshape(1, rows * columns, -1)


def _bicubic(old: int, new: int, antialias: bool) -> Float64Array:
    """The new × old matrix of torch's bicubic interpolation, which the networks were trained with.

    That is Keys's kernel, with a = −0.75 and the edges repeated. Anti-aliasing takes a = −0.5,
    widens the kernel when it shrinks, and leaves out what lies beyond the edges.
    """
    a, width, margin = (-0.5, max(old / new, 1), 0) if antialias else (-0.75, 1, 2)
    sources = np.arange(-margin, old + margin)
    x = np.abs((np.arange(new)[:, None] + 0.5) * old / new - 0.5 - sources) / width
    near, far = ((a + 2) * x - (a + 3)) * x**2 + 1, a * (((x - 5) * x + 8) * x - 4)
    weights = np.select([x < 1, x < 2], [near, far]) @ np.eye(old)[sources.clip(0, old - 1)]
    return np.asarray(weights / weights.sum(axis=1, keepdims=True))
