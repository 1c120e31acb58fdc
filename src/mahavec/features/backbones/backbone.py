"""What the rest of the package asks of a network, whichever runtime it is on."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Sequence, Set
from typing import Any, NamedTuple

import numpy as np

from mahavec.core.arrays import Array, Float32Array
from mahavec.exceptions import warn
from mahavec.runtime.text import some_of

# Outputs that are no module's. A module's name cannot start with a dot.
FINAL, POOLED = ".final", ".pooled"
IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
Layer = int | str | None
Normalization = Sequence[Sequence[float]]  # The channels' means, and their deviations.


class LayerNorm(NamedTuple):
    """The gains and biases are tensors if the backbone is on a device."""

    gains: Any = 1.0
    biases: Any = 0.0
    epsilon: float = 1e-6


class Backbone(ABC):
    """A loaded network, with its layers as maps. Threads may share one."""

    fingerprint: str  # Of its weights alone.
    key: list[str]  # All that decides its outputs, for the cache.
    stages: Sequence[str]  # The names of its blocks or stages, from the input on.
    layers: Collection[str]  # The names of all that it can give, the stages among them.
    recorded_normalization: Normalization | None
    n_channels: int
    patch: int  # The side of a transformer's patch, and otherwise 1.
    final_norm: LayerNorm | None
    precision = "float32"
    on_device = False

    @abstractmethod
    def run(
        self, batch: Float32Array, needed: Set[str], optional: Set[str]
    ) -> dict[str, Float32Array]:
        """Layers as B × rows × columns × C, for normalised B × H × W × C pixels.

        An `optional` layer is left out if it does not take this size. The maps are tensors if
        `on_device`, and otherwise arrays.
        """

    def has_fingerprint(self, fingerprint: str) -> bool:
        return fingerprint == self.fingerprint

    def layer_normed(self, values: Float32Array) -> Float32Array:
        """Apply the final layer norm, or if there is none of this width, only standardise."""
        norm = self.final_norm
        gains, biases, epsilon = (
            norm if norm and len(norm.gains) == values.shape[-1] else LayerNorm()
        )
        normed: Float32Array = values - values.mean(axis=-1, keepdims=True)
        normed /= ((normed * normed).mean(axis=-1, keepdims=True) + epsilon) ** 0.5
        normed *= gains
        normed += biases
        return normed

    def layer_name(self, layer: Layer) -> str:
        stages = self.stages
        if isinstance(layer, str):
            if layer and layer in self.layers:
                return layer
        elif layer is None:
            if stages:
                return FINAL
        elif -len(stages) <= layer < len(stages):
            return stages[layer]
        names = stages or [name for name in self.layers if name and name.count(".") < 2]
        numbers = f"a number from 0 to {len(stages) - 1}, or " if stages else ""
        cause = "a module needs layers" if layer is None else f"there is no layer {layer!r}"
        raise ValueError(
            f"{cause}. Give {numbers}a name from the network's named_modules(), such as "
            f"{some_of(reversed(names))}."
        )

    def normalization(self, given: Normalization | None) -> Normalization:
        """The means and deviations that were given, or else the network's own."""
        found = self.recorded_normalization if given is None else given
        if found is None:
            found = IMAGENET
            warn(
                "The backbone does not say how to normalise its input, so ImageNet's values are "
                "used. Put its preprocessor_config.json in its folder, or set normalization."
            )
        if len(found[0]) != self.n_channels and given is None:
            raise ValueError(
                f"The network takes {self.n_channels} channel(s), not RGB. Set normalization "
                "to the (means, deviations) that it was trained with."
            )
        return tuple(tuple(map(float, row)) for row in found)


def fingerprint_of(weights: Iterable[Array]) -> str:
    """A digest of the numbers alone, in any order, since libraries rename their weights."""
    flat = (np.ascontiguousarray(values, np.float32).reshape(-1) for values in weights)
    digests = sorted(hashlib.sha256(values.data).digest() for values in flat)
    return hashlib.sha256(b"".join(digests)).hexdigest()[:32]
