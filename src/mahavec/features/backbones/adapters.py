"""Low-rank adapters (LoRA): what tuning adds to a network's weights."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mahavec.core.arrays import Float32Array


@dataclass(frozen=True, eq=False, repr=False)
class Adapters:
    """By a weight's name, a pair (up, down). The weight W becomes W + up @ down."""

    factors: Mapping[str, tuple[Float32Array, Float32Array]]
    n_steps: int = 0
    symmetry: str = "none"  # How the images were mirrored and turned in those steps.

    def __post_init__(self) -> None:
        for up, down in self.factors.values():
            if up.ndim != 2 or down.ndim != 2 or up.shape[1] != len(down):
                raise ValueError("an adapter's two factors do not fit one another")
            if not (np.isfinite(up).all() and np.isfinite(down).all()):
                raise ValueError("an adapter holds NaN or infinity")

    @cached_property
    def digest(self) -> str:
        found = hashlib.sha256()
        for name, (up, down) in sorted(self.factors.items()):
            found.update(name.encode() + up.tobytes() + down.tobytes())
        return found.hexdigest()[:32]

    def merged(self, weights: Mapping[str, Float32Array]) -> dict[str, Float32Array]:
        """Only the weights that change. In float64, no processor's order of sums shows."""
        changed = {}
        for name, (up, down) in self.factors.items():
            if name not in weights or weights[name].shape != (len(up), down.shape[1]):
                raise ValueError(f"The adapters are for another network: {name} does not fit.")
            changed[name] = (weights[name] + up.astype(np.float64) @ down).astype(np.float32)
        return changed

    def __repr__(self) -> str:
        return f"<adapters {self.digest}>"
